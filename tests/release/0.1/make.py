"""Writes `files/` and `names.json` with the code of release 0.1. Check out 4d433e1, and run this from its root:

    PYTHONPATH=. python PATH/TO/tests/release/0.1/make.py

The paths and the endpoint's address become placeholders, which the tests fill in.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from metareason_rl.configure import keys, preset_names
from metareason_rl.tiny.model import build
from tests.metareason_rl.solver.stand_ins import playing, save_triangle
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

import metareason_rl
from metareason_rl.cli import COMMANDS
from rewards.builtins import BUILTINS
from tests.mock_endpoint import MockEndpoint, failure

HERE, ROOT = Path(__file__).parent, Path(tempfile.mkdtemp()).resolve()
COMMAND = [sys.executable, "-m", "metareason_rl"]
OPTIONS = {"cwd": ROOT, "env": os.environ | {"METAREASON_HOME": str(ROOT), "PYTHONPATH": os.getcwd()}}


def run(words, status=0):
    result = subprocess.run([*COMMAND, *words.split()], capture_output=True, text=True, **OPTIONS)
    assert result.returncode == status, result.stderr
    return result.stdout


def write_model():
    """The `tiny` network, narrowed to a size that is fit to commit."""
    build(ROOT / "wide", ["Does segment AB cross the circle?"])
    config = AutoConfig.from_pretrained(ROOT / "wide")
    text, vision = config.text_config, config.vision_config
    text.update({"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 8})
    text.update({"num_attention_heads": 1, "num_key_value_heads": 1})
    text.rope_parameters["mrope_section"] = [2, 1, 1]
    vision.update({"hidden_size": 4, "intermediate_size": 4, "num_heads": 1, "out_hidden_size": 8})
    torch.manual_seed(0)
    AutoModelForImageTextToText.from_config(config).save_pretrained(ROOT / "model")
    AutoProcessor.from_pretrained(ROOT / "wide").save_pretrained(ROOT / "model")


def write_runs():
    run("data generate --config tiny -n 12 -o problems.jsonl")
    run("data traces --config tiny problems.jsonl -o traces.jsonl")
    model = f"--config tiny model.name={ROOT}/model model.lora.rank=1"
    run(f"sft {model} sft.data=traces.jsonl sft.max_steps=2 sft.batch_size=2 output_dir=sft")
    words = f"train {model} data.train=problems.jsonl output_dir=grpo train.batch_size=2 rollout.group_size=2"
    words += " rollout.max_staleness=1 rollout.max_tokens=8 rollout.engine=transformers eval.problems=2"
    job = subprocess.Popen([*COMMAND, *words.split()], **OPTIONS)
    while not (ROOT / "grpo/metrics.jsonl").exists() or not (ROOT / "grpo/metrics.jsonl").read_text():
        assert job.poll() is None
        time.sleep(0.01)
    job.send_signal(signal.SIGINT)
    assert job.wait() == 130


def write_journals(endpoint):
    """Each is cut short by a refusal of the last problem."""
    save_triangle(ROOT / "t.png")
    rows = [{"id": name, "question": name, "answer": "12", "image": "t.png"} for name in ("first", "last")]
    (ROOT / "pictures.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    run(f"data convert pictures.jsonl -o converted.jsonl converter.model=m converter.url={endpoint.url}", 1)
    run(f"eval pictures.jsonl model.name=m model.url={endpoint.url} output_dir=eval", 1)


def refusing_the_last(request):
    if "last" not in request.text:
        return playing()(request)
    time.sleep(5)
    return failure(401)


def write_names():
    flags = {name: sorted(set(re.findall(r"(?<= )--?[a-z][\w-]*", run(f"{name} --help")))) for name in COMMANDS}
    names = {"commands": flags, "keys": [key for key, _ in keys()], "presets": preset_names()}
    names |= {"rewards": list(BUILTINS), "public": metareason_rl.__all__}
    (HERE / "names.json").write_text(json.dumps(names, indent=1) + "\n")


write_model()
write_runs()
with MockEndpoint(refusing_the_last) as endpoint:
    write_journals(endpoint)
write_names()
shutil.rmtree(HERE / "files", ignore_errors=True)
left_out = shutil.ignore_patterns("wide", "cache", "ml*", ".lock", "stop", "README.md")
shutil.copytree(ROOT, HERE / "files", ignore=left_out)
for path in (HERE / "files").rglob("*"):
    if path.suffix in (".json", ".jsonl", ".yaml", ".journal"):
        path.write_text(path.read_text().replace(str(ROOT), "/ROOT").replace(endpoint.url, "http://ENDPOINT"))
