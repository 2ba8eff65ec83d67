"""The one answer to "is this still the same work?", for runs, evaluations, journals and caches.

A fingerprint maps the name of each thing that the work depends on to its value or, for a file, a model or problems,
to a digest of its content. So a change can be named, and files may move.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from metareason_rl.config.declarations import Work
from metareason_rl.config.keys import affecting, flatten, path_kind
from metareason_rl.config.schema import Config
from metareason_rl.config.secrets import for_fingerprint
from metareason_rl.data.confidence import CONFIDENCE, DOUBTS
from metareason_rl.runs import model_folders
from rollouts.plugins import code_of
from rollouts.trajectory import Problem

Fingerprint = dict[str, Any]
UNKNOWN = "?"
"""The value of an entry that could not be known, such as the revision of a model that was not yet downloaded."""
JUDGE_ALWAYS = "judge: always"
SCORED = "the set of held-out problems that count"
NO_TOOLS = "--no-tools"
MEASURING = (Work.SAMPLING, Work.LIMITS, Work.GRADING, Work.PREPARING)
"""The parts of a job that decide how held-out problems are scored."""
KEYS = {
    "grpo": affecting(Work.LEARNING, Work.GRPO, *MEASURING),
    "sft": affecting(Work.LEARNING),
    "eval": affecting(Work.EVALUATION, *MEASURING),
}
"""What each kind of run depends on, besides its problems and how they are shown."""

MODEL_FILES = ("*.safetensors", "*model*.bin", "*config.json", "tokenizer*", "chat_template*", "vocab*", "merges*")


def of_settings(config: Config | Mapping[str, Any], keys: Iterable[str]) -> Fingerprint:
    """Returns the fingerprint of these keys of a config. A key that names a section stands for all the keys in it."""
    tree = config.model_dump(mode="json") if isinstance(config, Config) else dict(config)
    if tree.get("converter") and not tree.get("figure_judge"):  # the converter's model then judges too
        tree["figure_judge"] = tree["converter"] | {"prompt": None}
    found: Fingerprint = {}
    for key in keys:
        value: Any = tree
        for name in key.split("."):
            value = value.get(name) if isinstance(value, Mapping) else None
        # These may gain or lose keys, so a change is named best by their whole values.
        for name, leaf in [(key, value)] if key in ("options", "model.lora") else flatten(value, key):
            remote = path_kind(name.split(".")) == "model" and (tree.get(name.partition(".")[0]) or {}).get("url")
            found |= {name: for_fingerprint(leaf, name)} if remote else _of_value(name, leaf)
    return found


def _of_value(key: str, value: Any) -> Fingerprint:
    kind = path_kind(key.split(".")) if value else None
    if kind == "model":
        return of_model(key, value)
    if kind == "text":
        return {key: of_files([Path(value)]) if os.path.isfile(value) else UNKNOWN}
    if key == "rewards":
        found = {
            key: [
                for_fingerprint(term, key) | {"name": os.path.basename(term["name"]), "timeout": None} for term in value
            ]
        }
        always: Fingerprint = {JUDGE_ALWAYS: any(term.get("judge") == "always" for term in value)}
        return found | always | _of_code("reward", [term["name"] for term in value])
    if key == "geometry.tools":
        return {key: list(map(os.path.basename, value))} | _of_code("tool", value)
    if kind == "code":
        return {key: os.path.basename(value)} | _of_code(key, [value])
    return {key: for_fingerprint(value, key.rpartition(".")[2])}


def _of_code(kind: str, names: Iterable[str]) -> Fingerprint:
    codes = {os.path.basename(name): code_of(name) for name in names if ":" in name}
    return {f"the code of the {kind} {name}": digest(code) for name, code in codes.items() if code}


def of_model(key: str, name: str) -> Fingerprint:
    folder = Path(name)
    if os.path.isdir(name):
        manifest = model_folders.manifest(folder)  # which holds the checksums of a checkpoint's files
        places = [folder, *filter(None, [model_folders.adapter_of(folder)])]
        files = sorted({file for place in places for pattern in MODEL_FILES for file in place.glob(pattern)})
        content = json.dumps(manifest["files"], sort_keys=True) if manifest else of_files(filter(Path.is_file, files))
        base = model_folders.base_of(folder)
        return {key: digest([content, *(_known(of_model(key, base)) if base and Path(base) != folder else ())])}
    from huggingface_hub.constants import HF_HUB_CACHE

    revision = Path(HF_HUB_CACHE, "--".join(["models", *name.split("/")]), "refs", "main")
    return {key: name, f"the revision of {key}": revision.read_text() if os.path.isfile(revision) else UNKNOWN}


def _known(work: Fingerprint) -> list[str]:
    return [value for value in work.values() if value != UNKNOWN]


def entries_of_problems(key: str) -> set[str]:
    """Returns the names under which a fingerprint holds the problems of `key`."""
    return set(of_problems(key, ()))


def of_problems(key: str, problems: Sequence[Problem]) -> Fingerprint:
    def rest(problem: Problem) -> str:
        # A field that names a file holds its absolute path, which may change.
        files = [k for k, v in problem.extra.items() if isinstance(v, str) and v[:1] == "/" and os.path.isfile(v)]
        extra = {**problem.extra, "figure": None} | {k: of_files([Path(problem.extra[k])]) for k in files}
        for name in (CONFIDENCE, DOUBTS):  # which only put figures in order for a person
            extra.pop(name, None)
        if "turns" in extra:  # A generated problem is to scale whether it says so or not.
            extra.pop("to_scale", None)
        return json.dumps([problem.solution, problem.level, problem.category, extra], sort_keys=True, default=str)

    return {
        key: digest(json.dumps([p.id, p.question, p.answer, p.choices]) for p in problems),
        f"a picture of {key}": digest(of_files([Path(p.image)] if p.image else []) for p in problems),
        f"a figure of {key}": digest(json.dumps(p.extra.get("figure"), sort_keys=True) for p in problems),
        f"another field of {key}": digest(map(rest, problems)),
    }


def of_scored(problems: Iterable[tuple[str, str]]) -> Fingerprint:
    """Returns the entry for the held-out problems that can be graded, each given as its id and its question."""
    return {SCORED: digest(map(json.dumps, sorted(problems)))}


def digest(texts: Iterable[str]) -> str:
    total = hashlib.blake2b(digest_size=8)
    for text in texts:
        total.update(text.encode())
    return f"#{total.hexdigest()}"


def of_files(paths: Iterable[Path]) -> str:
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(digests)


def changes(before: Fingerprint, now: Fingerprint) -> dict[str, str]:
    """Returns a phrase for each entry that differs. One that only one side has is null on the other."""
    phrases = {}
    for key in now | before:
        old, new = before.get(key), now.get(key)
        if old == new or UNKNOWN in (old, new):
            continue
        if str(old).startswith("#") or str(new).startswith("#"):
            phrases[key] = f"{key} has changed"
        else:
            phrases[key] = f"{key} was {json.dumps(old)} and is now {json.dumps(new)}"
    return phrases
