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

from metareason_rl.config.loading import flatten
from metareason_rl.config.schema import REFERENCES, Config
from metareason_rl.config.secrets import without_secrets
from rollouts.trajectory import Problem

Fingerprint = dict[str, Any]
PREPARING = ("converter.model", "converter.prompt", "figure_judge.model", "figure_judge.prompt")
GRADING = ("judge.model", "judge.prompt")
LIMITS = ("rollout.max_tokens", "rollout.max_turns")
_MODEL = ("seed", "model.name", "model.freeze", "model.lora")
KEYS = {
    "grpo": (*_MODEL, "warmup", "rewards", "rollout.group_size", "rollout.temperature", *PREPARING),
    "sft": _MODEL,
    "eval": ("seed", "model.name", "rewards", "eval.samples", "eval.temperature", *LIMITS, *GRADING, *PREPARING),
}
"""What each kind of run depends on, besides its problems and how they are shown."""


def of_settings(config: Config | Mapping[str, Any], keys: Iterable[str]) -> Fingerprint:
    """A key that names a section stands for all the keys in it."""
    tree = without_secrets(config.model_dump(mode="json") if isinstance(config, Config) else config)
    if tree.get("converter") and not tree.get("figure_judge"):  # the converter's model then judges too
        tree["figure_judge"] = {"model": tree["converter"]["model"]}
    found: Fingerprint = {}
    for key in keys:
        value: Any = tree
        for name in key.split("."):
            value = value.get(name) if isinstance(value, Mapping) else None
        # These may gain or lose keys, and only what two fingerprints both have is compared.
        for name, leaf in [(key, value)] if key in ("options", "model.lora") else flatten(value, key):
            found |= _of_value(name, leaf)
    return found


def _of_value(key: str, value: Any) -> Fingerprint:
    kind = REFERENCES.get(key) if value else None
    if kind == "model":
        return of_model(key, value)
    if kind == "text":
        return {key: _of_files([Path(value)])} if os.path.isfile(value) else {}
    if key == "rewards":
        return {key: [term | {"name": os.path.basename(term["name"])} for term in value]}
    return {key: os.path.basename(value) if kind == "code" else value}


def of_model(key: str, name: str) -> Fingerprint:
    if not os.path.isdir(name):
        return {key: name}
    manifest = Path(name, "checkpoint.json")  # which holds the checksums of its files
    files = [manifest] if manifest.is_file() else sorted(Path(name).glob("*.safetensors"))
    return {key: _of_files(files)}


def of_problems(key: str, problems: Sequence[Problem]) -> Fingerprint:
    def rest(problem: Problem) -> str:
        # A field that names a picture holds its absolute path, which may change.
        extra = {k: os.path.basename(v) if str(v).startswith("/") else v for k, v in problem.extra.items()}
        fields = [problem.solution, problem.level, problem.category, extra | {"figure": None}]
        return json.dumps(fields, sort_keys=True, default=str)

    return {
        key: digest(json.dumps([p.id, p.question, p.answer, p.choices]) for p in problems),
        f"a picture of {key}": digest(_of_files([Path(p.image)] if p.image else []) for p in problems),
        f"a figure of {key}": digest(json.dumps(p.extra.get("figure"), sort_keys=True) for p in problems),
        f"another field of {key}": digest(map(rest, problems)),
    }


def digest(texts: Iterable[str]) -> str:
    total = hashlib.blake2b(digest_size=8)
    for text in texts:
        total.update(text.encode())
    return f"#{total.hexdigest()}"


def _of_files(paths: Iterable[Path]) -> str:
    digests = []
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(digests)


def changes(before: Fingerprint, now: Fingerprint) -> list[str]:
    """A phrase for each part that differs. A part that only one of them has is unknown, as in an earlier release."""

    def phrase(key: str) -> str:
        if any(str(value).startswith("#") for value in (before[key], now[key])):
            return f"{key} has changed"
        return f"{key} was {json.dumps(before[key])} and is now {json.dumps(now[key])}"

    return [phrase(key) for key in now if key in before and before[key] != now[key]]
