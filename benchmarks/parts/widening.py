"""Gives a `tiny` network the width of Qwen3-VL-2B, and leaves what it computes as it was.

So a policy that has learned to draw and to stop costs what real layers cost, with no long warm-up. Units are repeated,
and the weights that read them are divided. A head's 32 values go to every fourth place of its 128, where the rotary
frequencies are the same.
"""

from pathlib import Path

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from metareason_rl.learner.qwen_sizes import SIZES

_SIZE = SIZES["Qwen/Qwen3-VL-2B-Instruct"]
_HEAD, _KEY_HEADS = 128, 8


def widen(source: Path, folder: Path) -> None:
    narrow = AutoModelForImageTextToText.from_pretrained(source)
    config = type(narrow.config).from_pretrained(source)
    text, old = config.text_config, narrow.config.text_config
    stride = _HEAD // old.head_dim
    text.update({"hidden_size": _SIZE.width, "intermediate_size": _SIZE.inner, "head_dim": _HEAD})
    text.update({"num_attention_heads": _SIZE.heads, "num_key_value_heads": _KEY_HEADS})
    text.rope_parameters["mrope_section"] = [stride * part for part in old.rope_parameters["mrope_section"]]
    config.vision_config.out_hidden_size = _SIZE.width
    wide = AutoModelForImageTextToText.from_config(config)

    def as_heads(weight: torch.Tensor, size: int) -> torch.Tensor:
        """Widens the first axis, which is made of heads."""
        heads = weight.unflatten(0, (-1, old.head_dim))
        heads = heads.repeat_interleave(size // _HEAD // len(heads), 0)
        spread = heads.new_zeros(len(heads), _HEAD, *weight.shape[1:])
        spread[:, ::stride] = heads
        return spread.flatten(0, 1)

    weights = {}
    for name, weight in narrow.state_dict().items():
        shape, part = wide.state_dict()[name].shape, name.split(".")[-2]
        if part in ("q_proj", "k_proj", "v_proj", "q_norm", "k_norm"):
            weight = as_heads(weight, shape[0])
        elif part == "o_proj":
            weight = as_heads(weight.T, shape[1]).T * old.num_attention_heads / _SIZE.heads
        repeats = [new // size for new, size in zip(shape, weight.shape, strict=True)]
        weight = weight.tile(repeats)
        if weight.ndim == 2 and part != "embed_tokens":
            weight = weight / repeats[1]
        if (
            part == "q_norm"
        ):  # Its zeros make a normed query and key each larger, by more than attention's scale undoes.
            weight = weight / stride**0.5
        weights[name] = weight
    wide.load_state_dict(weights)

    ids = torch.arange(10, 200)[None]
    torch.testing.assert_close(wide(input_ids=ids).logits, narrow(input_ids=ids).logits, atol=0.02, rtol=0)
    wide.save_pretrained(folder)
    AutoProcessor.from_pretrained(source).save_pretrained(folder)
