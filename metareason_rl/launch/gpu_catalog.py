"""GPUs by name, for planning a run on hardware that is not at hand."""

import re

from rollouts.errors import UserError

CARDS = {"L4": 22.5, "A10": 22.5, "A10G": 22.5, "RTX3090": 24, "RTX4090": 24, "RTX5090": 31.8, "L40S": 45, "A6000": 48}
CARDS |= {"A100-40": 40, "A100": 80, "A100-80": 80, "H100": 79.6, "H100-80": 79.6, "H200": 140.4, "B200": 179}
"""The GiB that each reports."""


def memory_of(cards: str) -> list[float]:
    """Returns the GiB of each GPU in a text such as `4xH100`, `A100-40GB` or `2x48GB`."""
    words = re.fullmatch(r"(?:([1-9]\d{0,3})[X×*])?(.*?)(GI?B)?", re.sub(r"\s", "", cards).upper())
    assert words
    count, name, unit = words.groups()
    if not (size := CARDS.get(name) or (float(name) if unit and re.fullmatch(r"\d{1,4}(\.\d+)?", name) else 0)):
        raise UserError(f"--gpus {cards}: write it as 4xH100 or 2x48GB. The cards are {', '.join(CARDS)}")
    return [size] * int(count or 1)
