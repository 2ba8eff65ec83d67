"""Small random models of each newer family, each with its real chat template and a tokenizer trained on the spot."""

import re
from collections import Counter
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
import transformers
import trl

from metareason_rl.config.schema import Config
from metareason_rl.launch import tiny_policy
from metareason_rl.launch.models import WARMUP_SEED
from metareason_rl.launch.tasks import load_task
from rollouts.transcript import ChatFormat

FAMILIES = ("qwen3.5", "qwen3.5-moe", "qwen3-vl-moe", "gemma4")
CAUSAL_GEMMA = "gemma4-causal"
"""A Gemma 4 in which a picture's tokens do not see the later ones of that picture."""
_GEMMA_TOKENS = {
    "bos_token": "<bos>",
    "eos_token": "<eos>",
    "pad_token": "<|endoftext|>",  # Its id is 0, as in the published models, which vLLM takes for granted.
    "image_token": "<|image|>",
    "boi_token": "<|image>",
    "eoi_token": "<image|>",
    "audio_token": "<|audio|>",
    "boa_token": "<|audio>",
    "eoa_token": "<audio|>",
}
_GEMMA_MARKUP = ["<|turn>", "<turn|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>", '<|"|>']
_GEMMA_MARKUP += ["<|channel>", "<channel|>", "<|tool>", "<tool|>", "<|think|>"]


def real_template(name: str) -> str:
    return (Path(trl.__file__).with_name("chat_templates") / f"{name}.jinja").read_text()


def write(family: str, folder: Path, tokenizer: Any = None, spread: float = 0.08) -> None:
    """Writes a model and its processor. `spread` is the deviation of its weights. The default tokenizer has bytes."""
    tokenizer = tokenizer or tiny_policy.train_tokenizer((), ())
    if family.startswith("gemma4"):
        processor, config = _gemma(tokenizer.backend_tokenizer, spread)
        if family == CAUSAL_GEMMA:
            config.text_config.use_bidirectional_attention = None
    else:
        processor = tiny_policy.processor_of(tokenizer)
        processor.chat_template = real_template("qwen3_vl" if family == "qwen3-vl-moe" else "qwen3_5_think")
        config = _qwen(family, tiny_policy.config_of(tokenizer), spread)
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config)
    if family.startswith("gemma4"):
        for layer in model.get_decoder().layers:
            layer.layer_scalar.fill_(0.8)  # In a published model it is not 1, so losing it would show.
    else:
        tiny_policy.prime_tower(model.model.visual)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)


def write_for_task(family: str, folder: Path, config: Config) -> None:
    """Writes a model that is ready to learn a task: as in `tiny`, each phrase between two names is one token."""
    write(family, folder)
    chat, task = ChatFormat.load(str(folder)), load_task(config)
    special = "|".join(re.escape(token.content) for token in chat.tokenizer.added_tokens_decoder.values())
    phrases: Counter[str] = Counter()
    for trace in task.sft_traces(task.problems(60, WARMUP_SEED, "train")):
        tokens = trace.tokens(chat)
        for _, run in groupby(zip(tokens.ids, tokens.loss_mask, strict=True), key=lambda pair: pair[1]):
            text = chat.tokenizer.decode([token for token, _ in run])
            phrases.update(re.split(rf"{special}|\b[A-Z]{{1,2}}\b|(?<=boxed\{{)|(?=\}}</answer>)", text))
    # transformers gives Qwen3.5 its own rule for splitting words, so phrases can only be added tokens.
    tokenizer = tiny_policy.train_tokenizer((), ())
    tokenizer.add_tokens(sorted(phrase for phrase in phrases if len(phrase) > 1))
    write(family, folder, tokenizer, spread=0.02)


def _qwen(family: str, tiny: Any, spread: float) -> Any:
    """Returns the config of the `tiny` policy, with the family's own kinds of layer."""
    settings = {key: value for key, value in tiny.to_diff_dict().items() if key != "model_type"}
    text, vision = settings["text_config"], settings["vision_config"]
    del text["model_type"], vision["model_type"]
    text["initializer_range"] = spread
    if family.endswith("moe"):
        text |= {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 96}
    if family == "qwen3-vl-moe":
        return transformers.Qwen3VLMoeConfig(**settings)
    text |= {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_num_key_heads": 1,
        "linear_num_value_heads": 2,
    }
    text["rope_parameters"] |= {"partial_rotary_factor": 0.5, "mrope_section": [3, 3, 2]}
    text["partial_rotary_factor"] = 0.5
    del vision["deepstack_visual_indexes"]
    if family == "qwen3.5":
        return transformers.Qwen3_5Config(**settings)
    return transformers.Qwen3_5MoeConfig(**settings | {"text_config": text | {"shared_expert_intermediate_size": 96}})


def _gemma(vocabulary: Any, spread: float) -> tuple[Any, Any]:
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=vocabulary, **_GEMMA_TOKENS)
    tokenizer.add_tokens(_GEMMA_MARKUP, special_tokens=True)
    processor = transformers.Gemma4Processor(
        transformers.Gemma4AudioFeatureExtractor(),
        transformers.Gemma4ImageProcessor(max_soft_tokens=70),
        tokenizer,
        transformers.Gemma4VideoProcessor(),
        chat_template=real_template("gemma4_v10"),
    )
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 64}
    text = {"vocab_size": len(tokenizer), "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, **heads}
    text |= {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 96, "global_head_dim": 64}
    text |= {
        "vocab_size_per_layer_input": len(tokenizer),
        "hidden_size_per_layer_input": 16,
        "initializer_range": spread,
    }
    text |= {"final_logit_softcapping": 30.0, "use_bidirectional_attention": "vision"}
    text |= {f"{kind}_token_id": getattr(tokenizer, f"{kind}_token_id") for kind in ("bos", "eos", "pad")}
    vision = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "position_embedding_size": 256}
    vision |= {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 32, "default_output_length": 70}
    ids = {
        f"{kind}_token_id": getattr(tokenizer, f"{kind}_token_id") for kind in ("image", "boi", "eoi", "audio", "boa")
    }
    ids |= {"video_token_id": processor.video_token_id, "eoa_token_index": tokenizer.eoa_token_id}
    return processor, transformers.Gemma4Config(text_config=text, vision_config=vision, initializer_range=spread, **ids)
