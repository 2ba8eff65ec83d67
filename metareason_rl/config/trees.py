"""Merges nested settings, and assigns to their dotted keys.

OmegaConf is not used for this, because it would read every `${…}` in a prompt or a LaTeX option as a reference.
"""

from typing import Any

from rollouts.errors import UserError


def merged(base: Any, over: Any) -> Any:
    """Returns `over` laid on `base`. Mappings merge key by key, and anything else replaces what was there."""
    if isinstance(over, dict):  # always a copy: YAML anchors make two sections one object
        base = base if isinstance(base, dict) else {}
        return base | {key: merged(base.get(key), value) for key, value in over.items()}
    return over


def assign(tree: Any, key: str, value: Any, above: str = "") -> None:
    """Merges `value` into `tree` at a dotted key, in which a number is an entry of a list."""
    name, _, rest = key.partition(".")
    slot: Any = name
    if isinstance(tree, list):
        if not name.isdecimal() or int(name) >= len(tree):
            raise UserError(f"{above}{key}: expected an index into a list of {len(tree)}")
        slot = int(name)
    old = tree[slot] if isinstance(tree, list) else tree.get(slot)
    if rest:
        tree[slot] = old if isinstance(old, dict | list) else {}
        assign(tree[slot], rest, value, f"{above}{name}.")
    else:
        tree[slot] = merged(old, value)
