"""The functions of the lmms-eval task in `toy.yaml`."""

from typing import Any

from PIL import Image


def pictures(problem: dict[str, Any]) -> list[Image.Image]:
    return [Image.open(problem["image"]).convert("RGB")]


def score(problem: dict[str, Any], replies: list[str]) -> dict[str, float]:
    return {"accuracy": float(f"\\boxed{{{problem['answer']}}}" in replies[0])}
