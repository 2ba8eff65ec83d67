"""The published sizes of the presets' Qwen models, so that a run can be planned with no network."""

from typing import Any, NamedTuple

from transformers import Qwen3_5Config, Qwen3_5MoeConfig, Qwen3VLConfig


class Size(NamedTuple):
    width: int
    inner: int
    layers: int
    heads: int
    tied: bool
    """Whether the head shares the weights of the embeddings."""
    tower: tuple[int, int, int, tuple[int, ...]] = (1024, 4096, 24, (5, 11, 17))
    """Its width, inner width and layers, and those that feed the language model."""


SIZES = {
    "Qwen/Qwen3-VL-2B-Instruct": Size(2048, 6144, 28, 16, True),
    "Qwen/Qwen3-VL-4B-Instruct": Size(2560, 9728, 36, 32, True),
    "Qwen/Qwen3-VL-8B-Instruct": Size(4096, 12288, 36, 32, False, (1152, 4304, 27, (8, 16, 24))),
}


_QWEN3_5 = {  # each with the value heads of its linear attention, and the key heads of its full attention
    "Qwen/Qwen3.5-2B": (Size(2048, 6144, 24, 8, True), 16, 2),
    "Qwen/Qwen3.5-4B": (Size(2560, 9216, 32, 16, True), 32, 4),
    "Qwen/Qwen3.5-9B": (Size(4096, 12288, 32, 16, False, (1152, 4304, 27, ())), 32, 4),
}


def published_config(model: str) -> Any:
    """Returns the transformers config of a preset's model, and None for any other."""
    if size := SIZES.get(model.replace("-Thinking", "-Instruct")):
        return config_of(size)
    if model == "Qwen/Qwen3.5-35B-A3B":  # whose sizes are transformers' defaults
        return Qwen3_5MoeConfig(vision_config={"out_hidden_size": 2048})
    if model not in _QWEN3_5:
        return None
    size, value_heads, key_heads = _QWEN3_5[model]
    text = {"hidden_size": size.width, "intermediate_size": size.inner, "num_hidden_layers": size.layers}
    heads = {"num_attention_heads": size.heads, "num_key_value_heads": key_heads, "linear_num_value_heads": value_heads}
    tower = dict(zip(("hidden_size", "intermediate_size", "depth"), size.tower[:3], strict=True))
    return Qwen3_5Config(
        text_config=text | heads, vision_config=tower | {"out_hidden_size": size.width}, tie_word_embeddings=size.tied
    )


def config_of(size: Size) -> Any:
    text = {"hidden_size": size.width, "intermediate_size": size.inner, "num_hidden_layers": size.layers}
    rope = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20], "mrope_interleaved": True}
    heads = {"num_attention_heads": size.heads, "num_key_value_heads": 8, "head_dim": 128, "rope_parameters": rope}
    tower = dict(
        zip(("hidden_size", "intermediate_size", "depth", "deepstack_visual_indexes"), size.tower, strict=True)
    )
    return Qwen3VLConfig(
        text_config={**text, **heads, "vocab_size": 151_936},
        vision_config={**tower, "num_heads": 16, "out_hidden_size": size.width, "num_position_embeddings": 2304},
        tie_word_embeddings=size.tied,
    )
