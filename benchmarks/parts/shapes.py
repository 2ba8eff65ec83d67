"""Qwen3-VL with random weights, in its published sizes and in smaller ones."""

from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

PLACES = [Path(__file__).parents[up] / "shared" / "data" / "qwen3-vl" for up in (2, 3)]
_TEXT = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads")
_VISION = ("hidden_size", "intermediate_size", "depth", "num_heads", "deepstack_visual_indexes")
SHAPES = {
    "2b": ((2048, 6144, 28, 16, 8), (1024, 4096, 24, 16, [5, 11, 17]), True),
    "8b-lora": ((4096, 12288, 36, 32, 8), (1152, 4304, 27, 16, [8, 16, 24]), False),
    "8b-cut": ((4096, 12288, 9, 32, 8), (1152, 4304, 27, 16, [8, 16, 24]), False),
    "0.3b": ((768, 3072, 20, 8, 4), (64, 128, 1, 2, [0]), True),
}
"""The language model, the tower, and whether the head is tied. A whole 8B learner needs more than one card, so it has
LoRA or, like one of four ranks, a quarter of its layers."""


def write(name: str, source: Path, folder: Path) -> None:
    config, (text, vision, tied) = AutoConfig.from_pretrained(source), SHAPES[name]
    config.text_config.update(dict(zip(_TEXT, text, strict=True)) | {"tie_word_embeddings": tied})
    config.vision_config.update(dict(zip(_VISION, vision, strict=True)) | {"out_hidden_size": text[0]})
    config.tie_word_embeddings = tied
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    processor = AutoProcessor.from_pretrained(source)
    processor.image_processor.size["shortest_edge"] = 32 * 32
    processor.save_pretrained(folder)
