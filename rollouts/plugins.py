"""Finds a function in a user's file or module."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rollouts.errors import UserError, describe


def load_function(name: str) -> Callable[..., Any]:
    """`name` is `file.py:function` or `package.module:function`."""
    source, _, attribute = name.rpartition(":")
    if source.endswith(".py") and not Path(source).is_file():
        raise UserError(f"{name}: there is no file {source} in {Path.cwd()}")
    try:
        module = load_file(Path(source).resolve()) if source.endswith(".py") else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise UserError(f"{name}: importing {source} raised {describe(error)}") from error
    if not callable(function := getattr(module, attribute, None)):
        raise UserError(f"{name}: {source} has no function {attribute}")
    return function


def load_file(path: Path, name: str = "") -> Any:
    """By default under a private name, so that the file hides no package, whatever it is called."""
    name = name or f"_user_{hashlib.blake2b(bytes(path), digest_size=6).hexdigest()}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # last, so that it finds its neighbours and they hide nothing either
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
