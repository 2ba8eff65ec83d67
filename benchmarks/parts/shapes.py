"""Qwen3-VL with random weights, in its published sizes and in smaller ones."""

from pathlib import Path

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from metareason_rl.learner import qwen_sizes

PLACES = [Path(__file__).parents[up] / "shared" / "data" / "qwen3-vl" for up in (2, 3)]
_2B, _8B = qwen_sizes.SIZES["Qwen/Qwen3-VL-2B-Instruct"], qwen_sizes.SIZES["Qwen/Qwen3-VL-8B-Instruct"]
SHAPES = {
    "2b": _2B,
    "8b-lora": _8B,
    "8b-cut": _8B._replace(layers=9),
    "0.3b": qwen_sizes.Size(768, 3072, 18, 8, True, (64, 128, 1, (0,))),
}
"""A whole 8B learner needs more than one card. So it has LoRA or, like one of four ranks, a quarter of its layers."""


def write(name: str, source: Path, folder: Path) -> None:
    """`source` has the tokenizer and the processor."""
    config = qwen_sizes.config_of(SHAPES[name])
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    processor = AutoProcessor.from_pretrained(source)
    processor.image_processor.size["shortest_edge"] = 32 * 32
    processor.save_pretrained(folder)
