"""Brings what earlier releases stored up to date. No other code knows an old format.

| Format        | Version 1                                  | Version 2                              |
|---------------|--------------------------------------------|----------------------------------------|
| run directory | `run.json` has a digest of the data        | it has the whole fingerprint, `work`   |
| checkpoint    | pending work is places in the data's order | it is problems, by their source and id |
| journal       | its first line has a recipe of its own     | it has a fingerprint                   |
"""

import copy
import hashlib
import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from metareason_rl.config.loading import flatten
from metareason_rl.config.schema import ENVIRONMENTS, ROLES
from metareason_rl.files.reading import read_json, read_json_lines
from metareason_rl.files.writing import write_file
from metareason_rl.runs import fingerprint, stored
from metareason_rl.runs.fingerprint import Fingerprint
from rollouts.sampler import Shuffled
from rollouts.trajectory import Problem


def config(tree: Mapping[str, Any], about: Mapping[str, Any]) -> dict[str, Any]:
    """A run's saved config, in which the old value is written wherever a default has changed."""
    tree = copy.deepcopy(dict(tree))
    if about.get("version") != 1:
        return tree
    for section in filter(None, map(tree.get, ("model", *ROLES))):
        if section.get("key_variable") == "OPENAI_API_KEY":  # That default sent the key to any host, and is not kept.
            section["key_variable"] = None
    if tree["model"].get("lora"):
        tree["model"]["lora"].setdefault("targets", [])
    data = tree["data"]
    if "geometry" in tree:  # Only Geometry3K's folders came with figures, which are now found in their pictures.
        tree["geometry"].setdefault("digitise", any(map(_is_geometry3k, filter(None, (data["train"], data["eval"])))))
    if about["kind"] == "eval":
        # The model that was evaluated also converted pictures and judged the figures, unless another was named.
        own = {"model": tree["model"]["name"], "url": tree["model"]["url"], "gpus": tree["rollout"]["gpus"]}
        own |= {"engine": tree["rollout"]["engine"], "key_variable": tree["model"]["key_variable"]}
        tree |= {role: tree[role] or dict(own) for role in ("converter", "figure_judge")}
        tree["eval"] |= {"problems": None} if data["eval"] else {}  # A file was evaluated whole.
    elif about["kind"] == "grpo":  # Training never asked them.
        tree |= {"converter": None, "figure_judge": None}
    if data["train"]:  # It was never split, and nothing was taken out of it.
        generator = data["generator"] if tree["environment"] == "geometry" else "generated"
        data |= {"eval": data["eval"] or generator, "train_on_eval": True}
    return tree


def _is_geometry3k(source: str) -> bool:
    return any(next(Path(source).glob(f"{'*/' * depth}logic_form.json"), None) for depth in range(3))


def about(saved: dict[str, Any]) -> dict[str, Any]:
    """The content of `run.json`. Files that the run names are taken to be as they were when it began."""
    if saved.get("version") != 1:
        return saved
    tree, kind = config(saved["config"], saved), saved["kind"]
    sections = [name for name in ENVIRONMENTS if name in tree]
    keys = [
        key for key in fingerprint.KEYS[kind] if key not in ("model.url", "data.train_on_eval", "eval.without_tools")
    ]
    work = fingerprint.of_settings(tree, ["environment", *sections, *keys])
    work = {key: value for key, value in work.items() if not str(value).startswith("/")}  # models that are gone
    # The number of problems that SFT generated followed its steps, so their digest says nothing.
    files = tree["sft"]["data"] or tree["data"]["train"]
    if kind != "sft" or all(files or stage["data"] for stage in tree["sft"]["stages"] or [{"data": ()}]):
        work[{"grpo": "data.train", "eval": "data.eval", "sft": "sft.data"}[kind]] = f"#{saved['data']}"
    return saved | {"version": 2, "config": tree, "work": work}


def run(folder: Path, saved: dict[str, Any]) -> dict[str, Any]:
    """As `about`, for a job that goes on in the folder."""
    if saved.get("version") != 1:
        return saved
    for unfinished in ("checkpoints/partial", "final.partial"):
        shutil.rmtree(folder / unfinished, ignore_errors=True)
    ending = read_json(folder / "summary.json") if (folder / "summary.json").exists() else {}
    return about(saved) | ({"exported": ending.get("step")} if ending.get("status") == "finished" else {})


def exact_model(folder: Path) -> Path:
    """The first release merged LoRA into a `final/` in bf16, which rounded it. The adapter beside it is the policy."""
    adapter, run = folder.with_name("adapter"), folder.parent
    if folder.name != "final" or (folder / stored.CARD).exists() or not stored.adapter_of(adapter):
        return folder
    base = Path(str(stored.base_of(adapter)))
    # A base that is gone, or that another run may have replaced, is of no use.
    lost = base.is_absolute() and base.parent != run and (not base.is_dir() or (base.parent / "run.json").exists())
    return folder if lost or read_json(folder / "config.json").get("dtype") != "bfloat16" else adapter


def results(path: Path, saved: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The lines of an evaluation's results. A proof that no judge read was marked wrong, and has no mark now."""
    unjudged = saved["version"] == 1 and not saved["config"]["judge"]
    rows = (row for _, row in read_json_lines(path))
    return [row | {"accuracy": None} if unjudged and row.get("reference", "") is None else row for row in rows]


def is_done(result: Any) -> bool:
    """Whether a journal's line holds a result. Version 1 also recorded the problems that failed."""
    return not (isinstance(result, dict) and "failed" in result and result.get("trajectories") == [])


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


def journal(heading: Mapping[str, Any], problems: Sequence[Problem]) -> Fingerprint:
    """The fingerprint in a journal's first line. `problems` are the ones that are now to be worked on."""
    if heading["journal"] != 1:
        return heading["work"]
    recipe, total = heading["recipe"], hashlib.blake2b(digest_size=16)
    for problem in problems:
        total.update(json.dumps(vars(problem) | {"image": None, "extra": dict(problem.extra)}, default=str).encode())
        total.update(Path(problem.image).read_bytes() if problem.image else b"")
    work = {key: value for key, value in flatten(recipe) if not key.endswith(("prompt", "show_original"))}
    for key in [key for key, name in work.items() if key.endswith(".model") and name]:
        work |= fingerprint.of_model(key, work[key])
    return work | ({} if total.hexdigest() == recipe["problems"] else {"data": "#other"})
