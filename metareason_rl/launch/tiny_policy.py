"""Builds an untrained Qwen3-VL of about a million parameters, with its tokenizer and processor."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from torch.nn.functional import interpolate
from transformers import (
    PreTrainedTokenizerFast,
    Qwen2VLImageProcessor,
    Qwen3VLConfig,
    Qwen3VLForConditionalGeneration,
    Qwen3VLProcessor,
    Qwen3VLVideoProcessor,
)

_SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>"]
_SPECIAL += ["<|image_pad|>", "<|video_pad|>"]
_VOCABULARY = 512
# Never part of a phrase: a point's name, a digit and a boxed word.
_SINGLE = r"[A-Z](?![a-z])|\d|(?<=\\boxed\{)\w+"
# Qwen's layout, but tools are only named: their schemas would be most of every sequence, and mean nothing to it.
_TEMPLATE = (
    "{% if tools %}<|im_start|>tools\n{{ tools | map(attribute='function.name') | join(' ') }}<|im_end|>\n{% endif %}"
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content or [] %}"
    "{% if part.type == 'text' %}{{ part.text }}{% else %}<|vision_start|><|image_pad|><|vision_end|>{% endif %}"
    "{% endfor %}{% endif %}"
    "{% for call in message.tool_calls or [] %}{{ '\n' if message.content or not loop.first }}"
    "<tool_call>\n{{ call.function | tojson }}\n</tool_call>{% endfor %}"
    "<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def train_tokenizer(texts: Iterable[str], words: Iterable[str]) -> Any:
    """Trains the tokenizer.

    Byte-level, so it takes any text. It learns whole phrases, so a call is a few tokens, but keeps names single.
    """
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex("|".join([_SINGLE, *(rf" {word}\b" for word in words)])), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=_VOCABULARY, special_tokens=_SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|im_end|>", pad_token="<|endoftext|>")


def config_of(tokenizer: Any) -> Any:
    """Returns the transformers config of the network."""
    ids = dict(zip(_SPECIAL, tokenizer.convert_tokens_to_ids(_SPECIAL), strict=True))
    return Qwen3VLConfig(
        text_config={
            "vocab_size": len(tokenizer),
            "hidden_size": 128,
            "intermediate_size": 256,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 4,
            "head_dim": 32,
            "max_position_embeddings": 32_768,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 10_000.0,
                "mrope_section": [6, 5, 5],
                "mrope_interleaved": True,
            },
            "eos_token_id": ids["<|im_end|>"],
        },
        vision_config={
            "hidden_size": 64,
            "intermediate_size": 128,
            "depth": 1,
            "num_heads": 2,
            "out_hidden_size": 128,
            "num_position_embeddings": 36,
            "deepstack_visual_indexes": [0],
        },
        image_token_id=ids["<|image_pad|>"],
        video_token_id=ids["<|video_pad|>"],
        vision_start_token_id=ids["<|vision_start|>"],
        vision_end_token_id=ids["<|vision_end|>"],
        tie_word_embeddings=False,
    )


def prime_tower(tower: Any) -> None:
    """Gives an untrained vision tower first weights from which it learns to see quickly."""
    with torch.no_grad():
        # From white noise, a tower this small is slow to find thin lines. Smooth filters, most of them blind to
        # grey, see a red stroke from the first step, and stronger position embeddings say where it is.
        filters = interpolate(0.02 * torch.randn(64, 3, 2, 2), size=16, mode="bilinear")
        filters[:48] -= filters[:48].mean(1, keepdim=True)
        tower.patch_embed.proj.weight.copy_(filters[:, :, None])
        tower.pos_embed.weight.mul_(10)


def build(folder: Path, texts: Iterable[str], words: Iterable[str] = ()) -> None:
    """Writes the model, its tokenizer and its processor in `folder`.

    `texts` are samples of what the policy will read and write. Each of `words` stays a token of its own.
    """
    tokenizer = train_tokenizer([*texts, *["tools\n", "user\n", "assistant\n", "tool\n"] * 1000], words)
    processor_of(tokenizer).save_pretrained(folder)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = Qwen3VLForConditionalGeneration(config_of(tokenizer))
        prime_tower(model.model.visual)
        model.save_pretrained(folder)


def processor_of(tokenizer: Any) -> Any:
    """Returns the processor, with the chat template."""
    # White is zero, so that only ink excites the tower. With the usual mean of 0.5 it does not learn.
    pixels = {"patch_size": 16, "image_mean": [1.0] * 3, "image_std": [0.5] * 3}
    size = {"shortest_edge": 32 * 32, "longest_edge": 256 * 256}
    return Qwen3VLProcessor(
        Qwen2VLImageProcessor(size=size, **pixels),
        tokenizer,
        Qwen3VLVideoProcessor(size=size, **pixels),
        chat_template=_TEMPLATE,
    )
