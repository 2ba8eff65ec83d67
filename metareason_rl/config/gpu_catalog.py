"""GPUs by name, with their makers' figures."""

import re
from typing import NamedTuple

from rollouts.errors import UserError


class Card(NamedTuple):
    gib: float
    """The memory that it reports."""
    tflops: float | None = None
    """Its peak for dense bf16 matrix products."""
    bandwidth: float | None = None
    """Of its memory, in GB a second."""
    reported_as: str = ""
    """A pattern for the name that CUDA gives it."""


# Where two patterns match a name, the first counts.
CARDS = {
    "L4": Card(22.5, 121, 300, "L4"),
    "A10": Card(22.5, 125, 600, "A10"),
    "A10G": Card(22.5, 70, 600, "A10G"),
    "RTX3090": Card(24, 71, 936, "RTX 3090"),
    "RTX4090": Card(24, 165, 1008, "RTX 4090"),
    "RTX5090": Card(31.8, 210, 1792, "RTX 5090"),
    "L40S": Card(45, 362, 864, "L40S"),
    "A6000": Card(48, 155, 768, "RTX A6000"),
    "A100": Card(80, 312, 2039, "A[18]00"),
    "A100-40": Card(40, 312, 1555),
    "A100-80": Card(80, 312, 2039),
    "H100-PCIE": Card(79.6, 756, 2000, "H[18]00 PCIe"),
    "H100-NVL": Card(93.6, 835, 3900, "H[12]00 NVL"),
    "H100": Card(79.6, 989, 3350, "H[18]00"),
    "H100-80": Card(79.6, 989, 3350),
    "H200": Card(140.4, 989, 4800, "H200"),
    "B200": Card(179, 2250, 8000, "B200"),
}


def cards_in(text: str) -> list[Card]:
    """Returns each GPU in a text such as `4xH100`, `A100-40GB` or `2x48GB`."""
    words = re.fullmatch(r"(?:([1-9]\d{0,3})[X×*])?(.*?)(GI?B)?", re.sub(r"\s", "", text).upper())
    assert words
    count, name, unit = words.groups()
    card = CARDS.get(name)
    if unit and re.fullmatch(r"\d{1,4}(\.\d+)?", name) and float(name):
        card = Card(float(name))
    if not card:
        raise UserError(f"--gpus {text}: write it as 4xH100 or 2x48GB. The cards are {', '.join(CARDS)}")
    return [card] * int(count or 1)


def peak(device_name: str) -> float | None:
    """Returns the operations a second of the GPU that CUDA gives this name, if it is known."""
    for card in CARDS.values():
        if card.tflops and card.reported_as and re.search(rf"\b{card.reported_as}\b", device_name):
            return 1e12 * card.tflops
    return None
