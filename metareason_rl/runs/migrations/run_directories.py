"""Migrates a run's config, fingerprint, results and checkpoints."""

import copy
import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from metareason_rl.config.schema import ENVIRONMENTS, ROLES
from metareason_rl.config.secrets import HIDDEN
from metareason_rl.files.reading import read_json, read_json_lines
from metareason_rl.files.writing import write_file
from metareason_rl.runs import fingerprint
from metareason_rl.runs.fingerprint import UNKNOWN, Fingerprint
from metareason_rl.runs.migrations.models import as_once_shown
from rollouts.sampler import Shuffled


def config(tree: Mapping[str, Any], saved: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a run's saved config, with the old value written wherever a default has changed."""
    tree = copy.deepcopy(dict(tree))
    if saved.get("version") == 1:
        _config_from_version_1(tree, saved["kind"])
    if saved.get("version") in (1, 2):
        _config_from_version_2(tree)
    return tree


def _config_from_version_2(tree: dict[str, Any]) -> None:
    tree["data"].setdefault("hold_out_by", "exact")
    tree["data"].setdefault("keep_false_claims", True)
    tree["model"].setdefault("train_routers", False)
    tree["rewards"] = _with_old_length_limits(tree["rewards"])
    if "geometry" in tree:
        tree["geometry"] |= as_once_shown(tree["geometry"])
        if not tree["geometry"]["tools"]:  # They were never asked.
            tree |= {"converter": None, "figure_judge": None}


def _with_old_length_limits(terms: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"soft": 3072, "hard": 4096} | term if term["name"] == "length_penalty" else term for term in terms]


def _config_from_version_1(tree: dict[str, Any], kind: str) -> None:
    for section in filter(None, map(tree.get, ("model", *ROLES))):
        if section.get("key_variable") == "OPENAI_API_KEY":  # That default sent the key to any host, and is not kept.
            section["key_variable"] = None
    if tree["model"].get("lora"):
        tree["model"]["lora"].setdefault("targets", [])
    data = tree["data"]
    data.setdefault("encoding", None)
    if "geometry" in tree:  # Only Geometry3K's folders came with figures, which are now found in their pictures.
        tree["geometry"].setdefault("digitise", any(map(_is_geometry3k, filter(None, (data["train"], data["eval"])))))
    if kind == "eval":
        # The model that was evaluated also converted pictures and judged the figures, unless another was named.
        policy = {"model": tree["model"]["name"], "url": tree["model"]["url"], "gpus": tree["rollout"]["gpus"]}
        policy |= {"engine": tree["rollout"]["engine"], "key_variable": tree["model"]["key_variable"]}
        tree |= {role: tree[role] or dict(policy) for role in ("converter", "figure_judge")}
        tree["eval"] |= {"problems": None} if data["eval"] else {}  # A file was evaluated whole.
    elif kind == "grpo":  # Training never asked them.
        tree |= {"converter": None, "figure_judge": None}
    if data["train"]:  # It was never split, and nothing was taken out of it.
        generator = data["generator"] if tree["environment"] == "geometry" else "generated"
        data |= {"eval": data["eval"] or generator, "train_on_eval": True}


def _is_geometry3k(source: str) -> bool:
    return any(next(Path(source).glob(f"{'*/' * depth}logic_form.json"), None) for depth in range(3))


def about(saved: dict[str, Any]) -> dict[str, Any]:
    """Returns the content of `run.json`. Files that the run names are taken to be as they were when it began."""
    if saved.get("version") not in (1, 2):
        return saved
    tree = config(saved["config"], saved)
    work = _work_of_version_1(tree, saved) if saved["version"] == 1 else saved["work"]
    work = current_entries(work)
    if "geometry.tools" in work:
        work |= {f"geometry.{key}": value for key, value in as_once_shown(tree["geometry"]).items()}
    if saved["kind"] != "eval":
        work |= {"data.hold_out_by": "exact", "data.keep_false_claims": True}
    if saved["kind"] == "eval":  # `--no-tools` was saved as an empty list of tools.
        has_tools = tree.get("geometry", {}).get("tools", True)
        work = work | {fingerprint.NO_TOOLS: False if has_tools else UNKNOWN}
    return saved | {"version": 3, "config": tree, "work": work}


def current_entries(work: Fingerprint) -> Fingerprint:
    """Returns the entries of a fingerprint of version 2 as they are written now."""
    # The value of an environment variable did not count.
    work = {key: UNKNOWN if HIDDEN in json.dumps(value) else value for key, value in work.items()}
    if isinstance(work.get("rewards"), list):
        work["rewards"] = _with_old_length_limits(work["rewards"])
    if work.get("geometry.tools") == []:  # No figure was looked for, whatever these were.
        work |= {key: UNKNOWN for key in work if key.startswith(("geometry.digitise", "converter.", "figure_judge."))}
    return work


def _work_of_version_1(tree: Mapping[str, Any], saved: Mapping[str, Any]) -> Fingerprint:
    kind = saved["kind"]
    sections = [name for name in ENVIRONMENTS if name in tree]
    if tree["environment"] in ENVIRONMENTS:  # The other environment's settings were saved too, and did not count.
        sections = [tree["environment"]]
    keys = [
        key for key in fingerprint.KEYS[kind] if key not in ("model.url", "data.train_on_eval", "eval.without_tools")
    ]
    work = fingerprint.of_settings(tree, ["environment", *sections, *keys])
    work = {key: value for key, value in work.items() if not str(value).startswith("/")}  # models that are gone
    # The number of problems that SFT generated followed its steps, so their digest says nothing.
    files = tree["sft"]["data"] or tree["data"]["train"]
    if kind != "sft" or all(files or stage["data"] for stage in tree["sft"]["stages"] or [{"data": ()}]):
        work[{"grpo": "data.train", "eval": "data.eval", "sft": "sft.data"}[kind]] = f"#{saved['data']}"
    return work


def run(folder: Path, saved: dict[str, Any], now: Fingerprint) -> dict[str, Any]:
    """Returns the content of `run.json`, for a job that goes on in the folder and whose fingerprint is `now`."""
    if saved.get("version") not in (1, 2):
        return saved
    migrated = about(saved)
    if saved["version"] == 1:
        for unfinished in ("checkpoints/partial", "final.partial"):
            shutil.rmtree(folder / unfinished, ignore_errors=True)
        ending = read_json(folder / "summary.json") if (folder / "summary.json").exists() else {}
        if ending.get("status") == "finished":
            migrated["exported"] = ending.get("step")
    # These versions left out whatever they did not know.
    return migrated | {"work": dict.fromkeys(now, UNKNOWN) | _problems_scored(folder, saved) | migrated["work"]}


def _problems_scored(folder: Path, saved: Mapping[str, Any]) -> Fingerprint:
    """Returns the entry for the problems that a training run scored, from its last evaluation.

    A correction may have changed them, as it has for a run that scored proofs with no judge.
    """
    since = saved.get("measured_since", 0)
    evaluations = sorted((folder / "evaluations").glob("step-??????.jsonl"))
    if saved["kind"] != "grpo" or not evaluations or (since and int(evaluations[-1].stem[5:]) <= since):
        return {}
    return fingerprint.of_scored((row["id"], row["question"]) for _, row in read_json_lines(evaluations[-1]))


def results(path: Path, saved: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Returns the lines of an evaluation's results.

    A proof that no judge read was marked wrong, and has no mark now.
    """
    unjudged = saved["version"] == 1 and not saved["config"]["judge"]
    rows = (row for _, row in read_json_lines(path))
    return [row | {"accuracy": None} if unjudged and row.get("reference", "") is None else row for row in rows]


def checkpoints(folder: Path, order: Shuffled) -> None:
    """Rewrites the manifests of a GRPO run's checkpoints. `order` has the problems that the run began with."""
    for path in folder.glob("step-*/checkpoint.json"):
        try:
            manifest = json.loads(path.read_text())
            places = manifest["state"]["cursor"] if manifest["version"] == 1 else None
        except (ValueError, KeyError):
            continue  # a damaged one, which the learner will name
        if places:
            pending = [order.at(place) for place in places["pending"]]
            manifest["state"]["cursor"] = {"sampler": {"drawn": places["next"]}, "pending": pending}
            write_file(path, json.dumps(manifest | {"version": 2}, indent=1))


def unrecorded_traces(folder: Path, saved: Mapping[str, Any]) -> list[str]:
    """Returns the files that an SFT run trained on, which earlier releases kept no record of."""
    if saved.get("kind") != "sft":
        return []
    return [*saved["config"]["sft"]["data"], *map(str, sorted((folder / "traces").glob("*.jsonl")))] + [
        name for stage in saved["config"]["sft"]["stages"] for name in stage["data"]
    ]
