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

from metareason_rl.avr import region_encoder  # noqa: F401 (the small model's encoder must be known too)
from rollouts.errors import UserError

_IMAGE = "<|image_pad|>"
SPECIAL = ("<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", _IMAGE)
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
    pool: int = 3
    """How many of the encoder's vectors become one token."""


class Connector(LlavaMultiModalProjector):
    def __init__(self, config: PhysVLMConfig) -> None:
        super().__init__(config)
        self._pool = config.pool

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Projects and pools (pictures, patches, encoder width) to (pictures, patches / pool, decoder width).

        Neighbours in a row pool.
        """
        return max_pool1d(super().forward(features).transpose(1, 2), self._pool, ceil_mode=True).transpose(1, 2)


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


def join(encoder: Any, decoder: Any, images: Any, tokenizer: Any, vectors: int, folder: Path, pool: int = 3) -> Any:
    """Builds an untrained model from an encoder's and a decoder's configs, and saves its processor.

    The encoder gives `vectors` for a picture.
    """
    tokens, side = -(-vectors // pool), images.size["height"]
    LlavaProcessor(
        images,
        tokenizer,
        patch_size=side,  # so that it counts one token for a picture, and then the additional ones
        num_additional_image_tokens=tokens - 1,
        vision_feature_select_strategy="full",
        chat_template=_TEMPLATE,
        image_token=_IMAGE,
    ).save_pretrained(folder)
    config = PhysVLMConfig(
        pool=pool,
        tie_word_embeddings=decoder.tie_word_embeddings,
        vision_config=encoder,
        text_config=decoder,
        image_token_index=tokenizer.convert_tokens_to_ids(_IMAGE),
        image_seq_length=tokens,
        vision_feature_layer=-1,
        vision_feature_select_strategy="full",
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return AutoModelForImageTextToText.from_config(config, dtype=decoder.dtype)


def build(encoder: str, decoder: str, folder: Path) -> None:
    """Joins two pretrained models with a new connector, and saves the whole with its processor."""
    _part_config("avr.encoder", encoder, "siglip")
    _part_config("avr.decoder", decoder, "qwen2")
    tokenizer = AutoTokenizer.from_pretrained(decoder)
    for token in SPECIAL:
        if token not in tokenizer.get_added_vocab():
            raise UserError(f"avr.decoder: the tokenizer of {decoder} lacks {token}, which Qwen2.5's has")
    vision, language = SiglipVisionModel.from_pretrained(encoder), AutoModelForCausalLM.from_pretrained(decoder)
    vision.config.vision_use_head = False  # it pools a picture into one vector, which is of no use here
    patches = (vision.config.image_size // vision.config.patch_size) ** 2
    model = join(
        vision.config, language.config, AutoImageProcessor.from_pretrained(encoder), tokenizer, patches, folder
    )
    kept = {name: weight for name, weight in vision.state_dict().items() if "head" not in name.split(".")}
    model.model.vision_tower.load_state_dict(kept)
    model.model.language_model.load_state_dict(language.model.state_dict())
    model.lm_head.load_state_dict(language.lm_head.state_dict())
    model.save_pretrained(folder)
