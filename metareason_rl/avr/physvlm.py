"""The PhysVLM-AVR model: a SigLIP encoder, a connector that max-pools three tokens into one, and a Qwen2.5 decoder.

It is LLaVA with that connector. Importing this module makes it known to the Auto classes of transformers.
"""

from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import max_pool1d
from transformers import (
    AutoConfig,
    AutoImageProcessor,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    LlavaConfig,
    LlavaForConditionalGeneration,
    LlavaProcessor,
    SiglipVisionModel,
)
from transformers.models.llava.modeling_llava import LlavaMultiModalProjector

from rollouts.errors import UserError

POOL = 3
_IMAGE = "<|image_pad|>"
# Qwen2.5's layout. Its own template knows no pictures, and it has no role for a tool.
_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ 'user' if message.role == 'tool' else message.role }}\n"
    "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}"
    "{% if part.type == 'text' %}{{ part.text }}{% else %}<|vision_start|><|image_pad|><|vision_end|>{% endif %}"
    "{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


class PhysVLMConfig(LlavaConfig):
    model_type = "physvlm"


class Connector(LlavaMultiModalProjector):
    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """(pictures, patches, encoder width) to (pictures, patches / 3, decoder width). Neighbours in a row pool."""
        return max_pool1d(super().forward(features).transpose(1, 2), POOL, ceil_mode=True).transpose(1, 2)


class PhysVLMForConditionalGeneration(LlavaForConditionalGeneration):
    config_class = PhysVLMConfig

    def __init__(self, config: PhysVLMConfig) -> None:
        super().__init__(config)
        self.model.multi_modal_projector = Connector(config)
        self.post_init()


AutoConfig.register(PhysVLMConfig.model_type, PhysVLMConfig)
AutoModelForImageTextToText.register(PhysVLMConfig, PhysVLMForConditionalGeneration)


def _part_config(key: str, name: str, family: str) -> Any:
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UserError(f"{key}: cannot load {name!r}: {str(error).splitlines()[0]}") from error
    if config.model_type.removesuffix("_vision_model") != family:
        raise UserError(f"{key}: {name} is a {config.model_type} model, and must be a {family} one")
    return config


def build(encoder: str, decoder: str, folder: Path) -> None:
    """Joins two pretrained models with a new connector, and saves the whole with its processor."""
    _part_config("avr.encoder", encoder, "siglip")
    _part_config("avr.decoder", decoder, "qwen2")
    tokenizer = AutoTokenizer.from_pretrained(decoder)
    for token in ("<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", _IMAGE):
        if token not in tokenizer.get_added_vocab():
            raise UserError(f"avr.decoder: the tokenizer of {decoder} lacks {token}, which Qwen2.5's has")
    vision, language = SiglipVisionModel.from_pretrained(encoder), AutoModelForCausalLM.from_pretrained(decoder)
    vision.config.vision_use_head = False  # it pools a picture into one vector, which is of no use here
    patches = (vision.config.image_size // vision.config.patch_size) ** 2
    tokens = -(-patches // POOL)
    config = PhysVLMConfig(
        vision_config=vision.config,
        text_config=language.config,
        image_token_index=tokenizer.convert_tokens_to_ids(_IMAGE),
        image_seq_length=tokens,
        vision_feature_layer=-1,
        vision_feature_select_strategy="full",
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = AutoModelForImageTextToText.from_config(config, dtype=language.dtype)
    kept = {name: weight for name, weight in vision.state_dict().items() if "head" not in name.split(".")}
    model.model.vision_tower.load_state_dict(kept)
    model.model.language_model.load_state_dict(language.model.state_dict())
    model.lm_head.load_state_dict(language.lm_head.state_dict())
    model.save_pretrained(folder)
    LlavaProcessor(
        AutoImageProcessor.from_pretrained(encoder),
        tokenizer,
        patch_size=vision.config.patch_size,
        vision_feature_select_strategy="full",
        chat_template=_TEMPLATE,
        image_token=_IMAGE,
        num_additional_image_tokens=tokens - patches,  # negative: the connector takes tokens away
    ).save_pretrained(folder)
