"""What differs between families of models, read from a model's transformers config."""

from typing import Any

from rollouts.errors import UserError

_KNOWN_LAYOUTS = (
    *("qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe", "qwen3_5", "qwen3_5_moe"),
    *("idefics3", "smolvlm", "physvlm"),
)
_STACKED_EXPERTS = {"experts.gate_up_proj": 1, "experts.down_proj": 2}
"""For Qwen3-VL's experts as they are published, the axis of each tensor that has the model's width."""


def layer_kinds(config: Any) -> list[str]:
    """Returns the kind of attention in each layer of the language model."""
    text = config.get_text_config()
    of_all_layers = "sliding_attention" if getattr(text, "sliding_window", None) else "full_attention"
    return list(getattr(text, "layer_types", None) or [of_all_layers] * text.num_hidden_layers)


def has_known_layout(config: Any) -> bool:
    """Whether we can place this model's pictures and positions ourselves, and know that its tokens look only back.

    Sequences can then be batched, and what they share can be computed once. Any other model is run as its own code
    expects, one sequence at a time.
    """
    return config.model_type in _KNOWN_LAYOUTS and set(layer_kinds(config)) <= {"full_attention", "linear_attention"}


def expert_count(config: Any) -> int:
    """Returns the number of experts in a layer, which is 0 in a dense model."""
    text = config.get_text_config()
    return max(getattr(text, key, None) or 0 for key in ("num_experts", "num_local_experts", "n_routed_experts"))


def as_published(config: Any, name: str, tensor: Any) -> Any:
    """Returns a tensor in the layout of the family's published files, which is the one that vLLM reads.

    Qwen3-VL's experts are published transposed. transformers turns them as it loads, but not back as it saves, so both
    layouts are found on disk, and only the shape tells them apart.
    """
    if config.model_type == "qwen3_vl_moe":
        for ending, axis in _STACKED_EXPERTS.items():
            if name.endswith(ending) and tensor.shape[axis] != config.get_text_config().hidden_size:
                return tensor.transpose(1, 2)
    return tensor


def settings_that_vllm_needs(config: Any) -> dict[str, Any]:
    """Returns the keys of the text config that transformers takes for granted, and vLLM must be told."""
    text, needed = config.get_text_config(), dict[str, Any]()
    if config.model_type == "qwen3_vl_moe":
        needed["norm_topk_prob"] = True
    if config.model_type in ("qwen3_5", "qwen3_5_moe"):  # Without these, vLLM gives pictures the positions of text.
        needed["rope_parameters"] = {"mrope_section": [11, 11, 10], **text.rope_parameters, "mrope_interleaved": True}
    return needed


def check_vllm_runs_it_on_a_cpu(model: str, config: Any) -> None:
    """Refuses a model that vLLM's CPU kernels would run wrongly, with no error."""
    if getattr(config.get_text_config(), "use_bidirectional_attention", None) == "vision":
        raise UserError(
            f"in {model} the tokens of a picture all see each other, and on a CPU vLLM's attention only looks back. "
            "Set the engine to transformers, as in rollout.engine=transformers."
        )
