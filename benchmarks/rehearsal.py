"""Runs a GPU preset on a CPU through `ray job submit`, with a random model and only devices and amounts changed.

    python benchmarks/rehearsal.py 2b | 8b | --small [key=value ...]

bf16, compilation, the KL term, vLLM, and Qwen's tokenizer and template stay as they are. It fails unless every step
changes the weights, the log-prob gap is within its limit, and `final/` loads. `ratio` is that limit over the worst gap.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch
from parts import shapes
from parts.jobs import ROOT
from parts.local_cluster import LocalCluster
from transformers import AutoModelForImageTextToText, AutoProcessor

from metareason_rl.config.presets import read_preset
from metareason_rl.learner.step_metrics import GAP_LIMITS
from metareason_rl.runs.directory import RunDirectory

PARTS = ROOT / "benchmarks" / "parts" / "rehearsal"
GEOMETRY3K = ROOT.parent / "shared" / "data" / "parquet" / "verl_geometry3k.parquet"
AMOUNTS = (
    "rollout.gpus=0",
    "rollout.workers=1",
    "rollout.group_size=2",
    "rollout.max_tokens=12",
    "rollout.patience=1800",
    "train.gpus=0",
    "train.batch_size=1",
    "train.max_steps=3",
    "eval.problems=1",
    "data.generated=8",
    "geometry.max_picture_size=128",
    "geometry.render.size=128",
)


class Form(NamedTuple):
    preset: str
    shape: str
    settings: tuple[str, ...]
    """`{model}` and `{data}` stand for their paths."""


FORMS = {
    "2b": Form("qwen3vl-2b-1gpu", "2b", ("data.train={data}", f"rollout.vllm.kv_cache_memory_bytes={400 << 20}")),
    "8b": Form(
        "qwen3vl-8b",
        "8b-slice",
        (
            "train.workers=2",
            "judge.model={model}",
            "judge.gpus=0",
            "judge.timeout=1800",
            *(f"{key}.vllm.kv_cache_memory_bytes={128 << 20}" for key in ("rollout", "judge")),
        ),
    ),
    "small": Form(
        "qwen3vl-8b", "narrow", ("train.workers=2", "judge=null", f"rollout.vllm.kv_cache_memory_bytes={64 << 20}")
    ),
}


def submit(words: list[str], address: str, variables: dict[str, str]) -> float:
    """Runs the job to its end. Returns the most memory that the machine had in use, in GiB."""
    environment = {"env_vars": {"PYTHONPATH": f"{PARTS}{os.pathsep}{ROOT}"}}
    command = [str(Path(sys.executable).with_name("ray")), "job", "submit", f"--address={address}"]
    command += [f"--runtime-env-json={json.dumps(environment)}", "--", sys.executable, "-m", "metareason_rl.train"]
    peak = 0
    with subprocess.Popen([*command, *words], env=variables, stdout=sys.stderr) as job:
        while job.poll() is None:
            peak = max(peak, psutil.virtual_memory().used)
            time.sleep(0.5)
    if job.returncode:
        sys.exit("the job failed")
    return peak / 2**30


def changed_tensors(start: Path, final: Path) -> int:
    """Loads `final` as a user would, and counts the tensors that differ from those of `start`."""
    AutoProcessor.from_pretrained(final)
    trained, report = AutoModelForImageTextToText.from_pretrained(final, output_loading_info=True)
    if any(report.values()):
        sys.exit(f"{final} does not load whole: {report}")
    before = AutoModelForImageTextToText.from_pretrained(start).state_dict()
    return sum(not torch.equal(after, before[name].to(after.dtype)) for name, after in trained.state_dict().items())


def rehearse(form: Form, folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    model, run = folder / "model", RunDirectory(folder / "run")
    if not model.exists():
        with ProcessPoolExecutor(1) as builder:  # whose memory is free again before the job starts
            builder.submit(shapes.write, form.shape, args.tokenizer, model).result()
    rewards = [*read_preset(form.preset)["rewards"], f"{PARTS / 'noise.py'}:noise"]
    words = ["--config", form.preset, f"model.name={model}", f"output_dir={run.path}", f"rewards={json.dumps(rewards)}"]
    words += [*AMOUNTS, *(setting.format(model=model, data=args.data) for setting in form.settings), *args.settings]
    began = time.monotonic()
    if args.address:
        peak = submit(words, args.address, dict(os.environ))
    else:
        with LocalCluster() as cluster:
            cluster.variables["METAREASON_HOME"] = str(folder / "home")
            cluster.variables["RAY_worker_niceness"] = "0"  # or any other work on the machine would starve the job
            peak = submit(words, cluster.add_head_for_jobs(), cluster.variables)
    rows = run.rows()
    return {
        "seconds": time.monotonic() - began,
        "peak_memory_gib": peak,
        "logprob_gaps": [row["policy/logprob_gap"] for row in rows],
        "weights_changed": [bool(row["train/weights_changed"]) for row in rows],
        "step_seconds": [row["time/step"] for row in rows],
        "sampling_seconds": [row["time/learner_idle"] for row in rows],
        "changed_tensors": changed_tensors(model, run.final),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="2b | 8b | key=value", help="the form, and further settings")
    parser.add_argument("--small", action="store_true", help="the 8B preset on a narrow model, with no judge")
    parser.add_argument("--tokenizer", type=Path, default=next((path for path in shapes.PLACES if path.is_dir()), None))
    parser.add_argument("--data", type=Path, default=GEOMETRY3K, help="verl's Geometry3K file, for 2b")
    parser.add_argument("--address", help="a cluster's dashboard on this machine. Unset, a cluster is started")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the model and the run")
    args = parser.parse_intermixed_args()
    name, *args.settings = ["small", *args.words] if args.small else args.words or [""]
    if name not in FORMS:
        parser.error("give 2b, 8b or --small")
    if not args.tokenizer:
        parser.error("give --tokenizer, a copy of any Qwen3-VL's files without its weights")
    args.data = args.data.resolve()
    with ExitStack() as stack:
        folder = args.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        found = rehearse(FORMS[name], folder.resolve(), args)
    ratio = GAP_LIMITS["bfloat16"] / max(found["logprob_gaps"])
    print(json.dumps({"ratio": ratio, **found}))
    if ratio < 1:
        sys.exit("the log-prob gap is over its limit")
    if not (all(found["weights_changed"]) and found["changed_tensors"]):
        sys.exit("a step left the weights as they were")


if __name__ == "__main__":
    main()
