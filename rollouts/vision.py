"""Turns pictures into a model's inputs. The only code that knows how model families differ in this."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache
from PIL import Image
from qwen_vl_utils import smart_resize
from transformers.modeling_outputs import BaseModelOutputWithPooling

from rollouts.messages import Picture

# One (tokens, width) tensor for the embeddings, then one for each of Qwen3-VL's deepstack layers.
Features = tuple[torch.Tensor, ...]
_DECODED = 1024
"""About as many pictures as an engine has in flight. Each turn of an episode needs its earlier ones again."""
_LAYOUTS = 256
"""Rotary positions are kept for this many arrangements of text and pictures."""


@dataclass
class _Encoded(BaseModelOutputWithPooling):
    pooler_output: Any = None
    deepstack_features: Any = None


class Vision:
    """A processor's view of a picture: its size, its placeholder tokens and its pixels."""

    def __init__(self, processor: Any) -> None:
        self._processor = processor
        self._images = processor.image_processor
        # Qwen's models take a picture at its own size; for the others, the processor chooses the size.
        self._native_size = hasattr(self._images, "merge_size")
        self.options: dict[str, Any] = {}
        """What every user of the processor, vLLM included, must pass it to get the same tokens."""
        if self._native_size:
            self.options["do_resize"] = False
        elif hasattr(self._images, "do_image_splitting"):
            self.options["do_image_splitting"] = self._images.do_image_splitting = False
        self.placeholder: int = processor.tokenizer.convert_tokens_to_ids(processor.image_token)
        self._runs: dict[tuple[int, int], list[int]] = {}
        self.image = lru_cache(maxsize=_DECODED)(self._image)
        self._size = lru_cache(maxsize=_DECODED)(self._measure)

    def size_limit(self, tokens: int) -> dict[str, Any]:
        """Returns the processor option that declares no picture to be larger than `tokens`. It resizes none."""
        if not self._native_size:
            return {}
        pixels = tokens * (self._images.patch_size * self._images.merge_size) ** 2
        return {"size": {edge: min(self._images.size[edge], pixels) for edge in ("shortest_edge", "longest_edge")}}

    def _measure(self, picture: Picture) -> tuple[int, int]:
        width, height = picture.open().size
        if self._native_size:
            bounds = self._images.size
            factor = self._images.patch_size * self._images.merge_size
            height, width = smart_resize(height, width, factor, bounds["shortest_edge"], bounds["longest_edge"])
        return width, height

    def _image(self, picture: Picture) -> Image.Image:
        return picture.open().convert("RGB").resize(self._size(picture))

    def grid(self, picture: Picture) -> tuple[int, int, int]:
        """Frames, rows and columns of patches, for a model that takes pictures at their own size."""
        width, height = self._size(picture)
        return 1, height // self._images.patch_size, width // self._images.patch_size

    def run(self, picture: Picture) -> list[int]:
        """Returns the tokens that one placeholder expands to."""
        if self._native_size:
            _, rows, columns = self.grid(picture)
            return [self.placeholder] * (rows * columns // self._images.merge_size**2)
        if (size := self._size(picture)) not in self._runs:
            self._runs[size] = self._processed([picture])["input_ids"][0].tolist()
        return self._runs[size]

    def plain_inputs(self, ids: torch.Tensor, pictures: Sequence[Picture]) -> dict[str, Any]:
        """Returns what the processor would give the model beside `ids` (1, tokens), on their device."""
        if not pictures:
            return {}
        inputs = dict(self._processed(pictures).to(ids.device))
        expanded = inputs.pop("input_ids")
        inputs.pop("attention_mask", None)
        for name in inputs.keys() & {"mm_token_type_ids", "token_type_ids"}:
            inputs[name] = torch.isin(ids, expanded[inputs[name] == 1]).to(inputs[name].dtype)
        return inputs

    def _processed(self, pictures: Sequence[Picture]) -> Any:
        text, images = self._processor.image_token * len(pictures), list(map(self.image, pictures))
        return self._processor(
            text=[text], images=[images], add_special_tokens=False, return_tensors="pt", **self.options
        )

    def pixels(self, pictures: Sequence[Picture], device: torch.device) -> Any:
        """Returns the processor's tensors for the pictures.

        Pictures go to `device` as bytes, and are normalised there.
        """
        images = [self.image(picture) for picture in pictures]
        return self._images(images, return_tensors="pt", device=device, **self.options).to(device)


def _one_patch_each(convolution: Any, patches: torch.Tensor) -> torch.Tensor:
    """Applies a convolution whose kernel is a whole patch.

    Qwen's first layer as the matrix product that it is. cuDNN is slow at it as a convolution, or has no backward.
    """
    return torch.nn.functional.linear(patches.flatten(1), convolution.weight.flatten(1), convolution.bias)


class Encoder:
    """Runs a model's vision tower once for each distinct picture, and lays out rotary positions."""

    BATCH = 64
    """Pictures in one pass of the tower, and pictures whose features are kept."""

    def __init__(self, model: Any, vision: Vision) -> None:
        self._backbone = model.base_model
        self._vision = vision
        for module in model.modules():
            if isinstance(module, torch.nn.Conv3d) and module.stride == module.kernel_size:
                module.forward = partial(_one_patch_each, module)
        self._kept: LRUCache[Picture, Features] = LRUCache(self.BATCH)
        self._rotary_positions = lru_cache(_LAYOUTS)(self._rotary_positions_of)
        self.counts: Counter[str] = Counter()

    def forget(self) -> None:
        """Drops the cached features. Call when the tower's weights change."""
        self._kept.clear()

    def inputs(self, pictures: Sequence[Picture], *, trainable: bool = False) -> dict[str, Any]:
        """Returns the keyword arguments that give the model `pictures`, in the order of their placeholders."""
        if not pictures:
            return {}
        known = {picture: self._kept[picture] for picture in pictures if picture in self._kept}
        missing = [picture for picture in dict.fromkeys(pictures) if picture not in known]
        self.counts.update(picture_queries=len(pictures), picture_hits=len(pictures) - len(missing))
        with torch.set_grad_enabled(trainable):
            for start in range(0, len(missing), self.BATCH):
                batch = missing[start : start + self.BATCH]
                known.update(zip(batch, self._encode(batch), strict=True))
        if not trainable:
            self._kept.update(known)
        embeddings, *deepstack = zip(*(known[picture] for picture in pictures), strict=True)
        stacked = self._backbone.config.model_type in ("idefics3", "smolvlm")
        output = _Encoded(
            pooler_output=torch.stack(embeddings) if stacked else embeddings, deepstack_features=deepstack
        )
        return {"mm_encoder_outputs": {"image": output}}

    def _encode(self, pictures: Sequence[Picture]) -> list[Features]:
        pixels = self._vision.pixels(pictures, self._backbone.device)
        output = self._backbone.get_image_features(**pixels, return_dict=True)
        return list(zip(output.pooler_output, *(getattr(output, "deepstack_features", None) or ()), strict=True))

    def positions(self, ids: Sequence[int], pictures: Sequence[Picture]) -> torch.Tensor:
        """Returns the rotary positions of one sequence: (3, tokens) where pictures have rows and columns, else
        (tokens,).
        """
        if not hasattr(self._backbone, "get_rope_index"):
            return torch.arange(len(ids))
        is_picture = np.equal(ids, self._vision.placeholder).tobytes()
        return self._rotary_positions(is_picture, tuple(map(self._vision.grid, pictures)))

    def _rotary_positions_of(self, is_picture: bytes, grids: tuple[tuple[int, int, int], ...]) -> torch.Tensor:
        kinds = torch.tensor([list(is_picture)], dtype=torch.int)
        positions, _ = self._backbone.get_rope_index(
            input_ids=kinds.long() * self._vision.placeholder,
            mm_token_type_ids=kinds,
            image_grid_thw=torch.tensor(grids) if grids else None,
        )
        return positions[:, 0]
