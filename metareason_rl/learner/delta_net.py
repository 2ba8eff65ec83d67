"""Runs Qwen3.5's gated delta nets on a pack, in which each row goes on from the state of the prefix that it shares.

The layer's own code would carry its convolution and its recurrent state on from one row of the pack into the next.
"""

import sys
from functools import partial
from typing import Any

import torch
from torch.nn.functional import pad, softplus

from metareason_rl.learner.packing import Layout


def share_prefixes(model: Any) -> None:
    """Makes each of the model's delta nets, if it has any, follow the layout of a pack when it is given one."""
    for module in model.get_decoder().modules():
        if type(module).__name__.endswith("GatedDeltaNet"):
            module.forward = partial(_forward, module, module.forward)


def _forward(layer: Any, plain: Any, hidden_states: torch.Tensor, layout: Layout | None = None, **inputs: Any) -> Any:
    if layout is None:
        return plain(hidden_states, **inputs)
    _, tokens, _ = hidden_states.shape  # (1, computed, width)
    mixed = _convolved(layer, layer.in_proj_qkv(hidden_states), layout)
    query, key, value = mixed.split([layer.key_dim, layer.key_dim, layer.value_dim], -1)
    query, key = (
        states.reshape(1, tokens, -1, layer.head_k_dim).repeat_interleave(layer.num_v_heads // layer.num_k_heads, 2)
        for states in (query, key)
    )
    value = value.reshape(1, tokens, -1, layer.head_v_dim)
    rate = layer.in_proj_b(hidden_states).sigmoid()
    log_decay = -layer.A_log.float().exp() * softplus(layer.in_proj_a(hidden_states).float() + layer.dt_bias)
    read = _delta_rule(layer, (query, key, value, log_decay, rate), layout)
    gate = layer.in_proj_z(hidden_states).reshape(-1, layer.head_v_dim)
    return layer.out_proj(layer.norm(read.reshape(-1, layer.head_v_dim), gate).reshape(1, tokens, -1))


def _convolved(layer: Any, states: torch.Tensor, layout: Layout) -> torch.Tensor:
    """Applies the short causal convolution along each token's own path."""
    taps = layer.conv1d.weight[:, 0].float()  # (channels, kernel), the last of which is for the token itself
    padded = pad(states[0], (0, 0, 0, 1))  # The extra row of zeros stands before the start of a path.
    total, earlier = padded * taps[:, -1], padded
    for back in range(2, taps.shape[1] + 1):
        earlier = earlier.index_select(0, layout.previous)
        total = total + earlier * taps[:, -back]
    return torch.nn.functional.silu(total[None, :-1]).to(states.dtype)


@torch.compiler.disable
def _delta_rule(layer: Any, inputs: tuple[torch.Tensor, ...], layout: Layout) -> torch.Tensor:
    """Runs the recurrence over each stretch of the pack, from the final state of the stretch that it follows."""
    # This is the kernel of flash-linear-attention where that is installed.
    rule = sys.modules[type(layer).__module__].torch_chunk_gated_delta_rule
    pieces = zip(*(tensor.split(layout.stretches, 1) for tensor in inputs), strict=True)
    outputs, states = [], list[torch.Tensor]()
    for (query, key, value, log_decay, rate), parent in zip(pieces, layout.parents, strict=True):
        output, state = rule(
            query,
            key,
            value,
            g=log_decay,
            beta=rate,
            initial_state=None if parent is None else states[parent],
            output_final_state=True,
            use_qk_l2norm_in_kernel=True,
        )
        outputs.append(output)
        states.append(state)
    return torch.cat(outputs, 1)
