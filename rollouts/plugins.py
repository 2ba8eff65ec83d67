"""Finds a function in a user's file or module, and the code that it depends on."""

import ast
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rollouts.errors import UserError, describe

_OURS = ("metareason_rl", "rewards", "rollouts")


def load_function(name: str) -> Callable[..., Any]:
    """Imports a user's function. `name` is `file.py:function` or `package.module:function`."""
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


def code_of(name: str) -> list[str]:
    """Returns the code, less comments and layout, of a function's file and of the files beside it that it imports."""
    source = name.rpartition(":")[0]
    top = None if source.endswith(".py") else importlib.util.find_spec(source.partition(".")[0])
    if top:
        root = Path(next(iter(top.submodule_search_locations or ()), str(top.origin))).parent
        waiting = _files_of(root, source.split("."))
    else:
        root, waiting = Path(source).parent, [Path(source)]
    found: dict[Path, str] = {}
    while waiting:
        if (path := waiting.pop()) in found or not path.is_file():
            continue
        try:
            tree = ast.parse(path.read_bytes())
        except SyntaxError:
            continue  # importing it will say so
        found[path] = ast.unparse(tree)
        for node in ast.walk(tree):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                parts = f"{getattr(node, 'module', None) or ''}.{alias.name}".strip(".").split(".")
                if level := getattr(node, "level", 0):
                    waiting += _files_of(path.parents[level - 1], parts)
                elif parts[0] not in _OURS and (not top or parts[0] == top.name or root.name != "site-packages"):
                    waiting += _files_of(root, parts)
    return [found[path] for path in sorted(found)]


def _files_of(root: Path, parts: list[str]) -> list[Path]:
    """Returns the files that importing a dotted name may run."""
    places = [root.joinpath(*parts[:length]) for length in range(1, len(parts) + 1)]
    return [file for place in places for file in (place.with_name(f"{place.name}.py"), place / "__init__.py")]


def load_file(path: Path, name: str = "") -> Any:
    """Imports a Python file as a module.

    By default under a private name, so that the file hides no package, whatever it is called.
    """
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
