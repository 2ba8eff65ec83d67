"""Takes this machine's paths and addresses out of what is to be shared."""

import os
import re
from collections.abc import Mapping
from typing import Any

_WHOLE_PATH = re.compile(r"~?/[^/\n]+/[^\n]*")
_FOLDERS = re.compile(r"(?<![\w/<.)}\]-])~?/(?:[\w.@+-]+/)+")
_ADDRESS = re.compile(r"\b[a-z][\w+]*://\S+")


def without_local_paths(tree: Any) -> Any:
    """Returns a copy of some JSON in which every absolute path is cut to its last name, and no address is left."""
    if isinstance(tree, Mapping):
        return {key: without_local_paths(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return [without_local_paths(value) for value in tree]
    if not isinstance(tree, str):
        return tree
    if _WHOLE_PATH.fullmatch(tree):
        return os.path.basename(tree.rstrip("/"))
    return _FOLDERS.sub("", _ADDRESS.sub("(an address)", tree))
