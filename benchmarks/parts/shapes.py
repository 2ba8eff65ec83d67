"""Qwen3-VL with random weights, in its published sizes and in smaller ones."""

import json
from pathlib import Path
from typing import Any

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
    "8b-slice": _8B._replace(layers=1, tower=(1152, 4304, 2, (0,))),
    "narrow": qwen_sizes.Size(64, 128, 2, 8, False, (512, 128, 1, (0,))),
}
"""A whole 8B learner needs more than one card. So it has LoRA or, like one of four ranks, a quarter of its layers."""
VOCABULARIES = {"8b-slice": 8192}
"""Shapes that keep only Qwen's commonest tokens. To train all of the 8B's embeddings and head alone takes 20 GB."""


def write(name: str, source: Path, folder: Path) -> None:
    """`source` has the tokenizer and the processor."""
    config = qwen_sizes.config_of(SHAPES[name])
    processor = AutoProcessor.from_pretrained(source)
    if name in VOCABULARIES:
        processor = _with_fewer_tokens(processor, config, VOCABULARIES[name], folder)
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    processor.image_processor.size["shortest_edge"] = 32 * 32
    processor.save_pretrained(folder)


def _with_fewer_tokens(processor: Any, config: Any, size: int, folder: Path) -> Any:
    """Returns `processor` with only its first merges and its added tokens, and gives `config` their new ids."""
    processor.save_pretrained(folder)
    saved = json.loads((folder / "tokenizer.json").read_text())
    ordinary, model = size - len(saved["added_tokens"]), saved["model"]
    model["vocab"] = {token: number for token, number in model["vocab"].items() if number < ordinary}
    model["merges"] = [pair for pair in model["merges"] if {*pair, "".join(pair)} <= model["vocab"].keys()]
    ids = {}
    for number, token in enumerate(saved["added_tokens"], ordinary):
        ids[token["id"]], token["id"] = number, number
    (folder / "tokenizer.json").write_text(json.dumps(saved))
    config.text_config.vocab_size = size
    for key in "image_token_id", "video_token_id", "vision_start_token_id", "vision_end_token_id":
        setattr(config, key, ids[getattr(config, key)])
    return AutoProcessor.from_pretrained(folder)
