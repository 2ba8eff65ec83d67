"""Keeps keys and passwords out of saved configs, logs and MLflow."""

import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "***"
_SECRET = r"((api|access|secret|private)[_-]?key|password|secret|authorization|(^|(hf|auth|access|api)[_-])token)$"


def without_secrets(tree: Any, key: str = "") -> Any:
    if isinstance(tree, Mapping):
        return {name: without_secrets(value, str(name)) for name, value in tree.items()}
    if isinstance(tree, list):
        return [without_secrets(value, key) for value in tree]
    if type(tree) in (str, int) and re.search(_SECRET, key, re.IGNORECASE):
        return HIDDEN
    if not isinstance(tree, str):
        return tree
    tree = re.sub(r"(?<=://)[^/\s]+(?=@)", HIDDEN, tree)
    return re.sub(r"(?i)([?&][\w-]*(?:key|token|password|secret)=)[^&\s]+", rf"\1{HIDDEN}", tree)
