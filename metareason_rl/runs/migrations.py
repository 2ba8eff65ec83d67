"""Brings what earlier releases stored up to date. No other code knows an old format.

| Format        | Version 1                                  | Version 2                              |
|---------------|--------------------------------------------|----------------------------------------|
| run directory | `run.json` has a digest of the data        | it has the whole fingerprint, `work`   |
| checkpoint    | pending work is places in the data's order | it is problems, by their source and id |
| journal       | its first line has a recipe of its own     | it has a fingerprint                   |
"""

import hashlib
import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from metareason_rl.config.loading import flatten
from metareason_rl.config.schema import ENVIRONMENTS
from metareason_rl.files.writing import write_file
from metareason_rl.runs import fingerprint
from metareason_rl.runs.fingerprint import Fingerprint
from rollouts.sampler import Sampler
from rollouts.trajectory import Problem


def config(tree: Mapping[str, Any], about: Mapping[str, Any]) -> dict[str, Any]:
    """A run's saved config, in which the old value is written wherever a default has changed."""
    tree = dict(tree)
    if about.get("version") == 1 and about["kind"] == "eval":
        # The model that was evaluated also converted pictures and judged the figures, unless another was named.
        own = {"model": tree["model"]["name"], "url": tree["model"]["url"], "gpus": tree["rollout"]["gpus"]}
        own |= {"engine": tree["rollout"]["engine"], "key_variable": tree["model"]["key_variable"]}
        tree |= {role: tree[role] or dict(own) for role in ("converter", "figure_judge")}
    elif about.get("version") == 1:  # Training never asked them.
        tree |= {"converter": None, "figure_judge": None} if about["kind"] == "grpo" else {}
    return tree


def run(folder: Path, about: dict[str, Any]) -> dict[str, Any]:
    """The content of `run.json`. Files that the run names are taken to be as they were when it began."""
    if about.get("version") != 1:
        return about
    for unfinished in ("checkpoints/partial", "final.partial"):
        shutil.rmtree(folder / unfinished, ignore_errors=True)
    tree = config(about["config"], about)
    sections = [name for name in ENVIRONMENTS if name in tree]
    work = fingerprint.of_settings(tree, ["environment", *sections, *fingerprint.KEYS[about["kind"]]])
    data = {"grpo": "data.train", "eval": "data.eval", "sft": "sft.data"}[about["kind"]]
    return about | {"version": 2, "config": tree, "work": work | {data: f"#{about['data']}"}}


def checkpoints(folder: Path, sampler: Sampler) -> None:
    """Rewrites the manifests of a GRPO run's checkpoints. `sampler` has the problems that the run began with."""
    for path in folder.glob("step-*/checkpoint.json"):
        try:
            manifest = json.loads(path.read_text())
            places = manifest["state"]["cursor"] if manifest["version"] == 1 else None
        except (ValueError, KeyError):
            continue  # a damaged one, which the learner will name
        if places:
            pending = [sampler.at(place) for place in places["pending"]]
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
    work = {key: value for key, value in flatten(recipe) if not key.endswith("prompt")}
    for key in [key for key, name in work.items() if key.endswith(".model") and name]:
        work |= fingerprint.of_model(key, work[key])
    return work | ({} if total.hexdigest() == recipe["problems"] else {"data": "#other"})
