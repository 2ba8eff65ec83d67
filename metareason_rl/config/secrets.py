"""Keeps keys and passwords out of saved configs, messages and MLflow.

Whatever is hidden here is also added to the console's `SECRETS`, and so is taken out of every later message.
"""

import hashlib
import os
import re
from collections.abc import Mapping
from typing import Any

from metareason_rl.console import SECRETS
from rollouts.errors import UserError

HIDDEN = "***"
VARIABLE = re.compile(r"\$\{env:(\w+)\}")
_SHORTEST = 6  # a shorter value is a stand-in, such as EMPTY, which messages may well hold
_SECRET_NAME = re.compile(
    r"passw(or)?d|passphrase|secret|credential|authorization|cookie|webhook|(api|access|private|auth)(key|token)"
    r"|(^|_)(pass|pwd?|pin|auth|bearer|sig|signature|sas|jwt|pat|dsn|creds?|connection_string)$"
)
# A `key` or a `token` is a secret, unless the word before it says that it belongs to the data or the tokenizer.
_KEY_NAME = re.compile(r"(^|_)(keys?|token)(_id|_\d+)?$")
_OTHER_KEY_NAME = re.compile(
    r"(^|_)(answer|question|prompt|solution|label|target|truth|input|output|response|reward|score|metric|sort|group"
    r"|column|field|data|json|dict|cache|level|category|eos|bos|pad|unk|sep|stop|start|end|special|think|image|per)"
    r"_(keys?|token)(_id)?$"
)
_KNOWN_SHAPE = re.compile(r"\b(sk-|hf_|gh[pousr]_|github_pat_|xox[a-z]-|AKIA|AIza|eyJ)[\w.-]{16,}|\bBearer \S{8,}")
_USER_AND_PASSWORD = re.compile(r"(?<=://)([^/\s:]*:[^\n]*|[^/\s]+)(?=@)")
_QUERY = re.compile(r"(?<=[?&;])([\w.-]+)=([^&;\s]+)")
_PLAIN_QUERY = re.compile(r"(?i).*(version|mode|timeout|charset|driver|uri|host|port|options)")

_written: dict[str, str] = {}
"""For each setting that named a variable, its value and how it was written."""


def with_variables(text: str, key: str) -> str:
    """Returns a setting with each `${env:NAME}` replaced by the value of that environment variable."""

    def value(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise UserError(f"{key}: the environment variable {match[1]} is not set")
        if not _is_path(os.environ[match[1]]):  # Hiding a folder would garble every message that names a file in it.
            _hidden(os.environ[match[1]])
        return os.environ[match[1]]

    if (filled := VARIABLE.sub(value, text)) != text:
        _written[filled] = text
    return filled


def _is_path(value: str) -> bool:
    folder = os.path.dirname(value)
    return os.path.isabs(value) and (os.path.exists(value) or (folder != "/" and os.path.isdir(folder)))


def remember_environment() -> None:
    for name, value in os.environ.items():
        if _is_secret(name) and not value.startswith("/"):
            _hidden(value)


def without_secrets(tree: Any, key: str = "") -> Any:
    """Returns a copy that is fit to be saved. A setting that named a variable is given as it was written."""
    if isinstance(tree, Mapping):
        return {name: without_secrets(v, key if _is_secret(key) else str(name)) for name, v in tree.items()}
    if isinstance(tree, list):
        return [without_secrets(value, key) for value in tree]
    if type(tree) is int and _is_secret(key) and not key.endswith("_id"):
        return _hidden(str(tree))
    if not isinstance(tree, str) or not tree:
        return tree
    text = _written.get(tree, tree)
    if _is_secret(key):
        return _hidden(text)
    text = _KNOWN_SHAPE.sub(lambda match: _hidden(match[0]), text)
    if "://" not in text:
        return text
    text = _USER_AND_PASSWORD.sub(lambda match: _hidden(match[0]), text)
    return _QUERY.sub(lambda m: m[0] if _PLAIN_QUERY.fullmatch(m[1]) else f"{m[1]}={_hidden(m[2])}", text)


def for_fingerprint(value: Any, key: str) -> Any:
    """Returns a setting as a fingerprint holds it. No secret counts, and a variable counts by a digest of its value."""
    if isinstance(value, Mapping):
        return {name: for_fingerprint(v, key if _is_secret(key) else str(name)) for name, v in value.items()}
    if isinstance(value, list):
        return [for_fingerprint(entry, key) for entry in value]

    def counted(match: re.Match[str]) -> str:
        if _is_secret(key) or _is_secret(match[1]) or _KNOWN_SHAPE.search(os.environ.get(match[1], "")):
            return HIDDEN
        return "#" + hashlib.sha256(os.environ.get(match[1], "").encode(errors="replace")).hexdigest()[:16]

    saved = without_secrets(value, key)
    if not isinstance(saved, str):
        return saved
    return VARIABLE.sub(counted, _USER_AND_PASSWORD.sub(HIDDEN, saved) if "://" in saved else saved)


def _is_secret(name: str) -> bool:
    name = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower()
    return bool(_SECRET_NAME.search(name) or (_KEY_NAME.search(name) and not _OTHER_KEY_NAME.search(name)))


def _hidden(secret: str) -> str:
    if VARIABLE.search(secret):
        return secret
    # A message may quote only the password of `user:password`, or the token of `Bearer token`.
    SECRETS.update(part for part in (secret, re.split("[: ]", secret, maxsplit=1)[-1]) if len(part) >= _SHORTEST)
    return HIDDEN
