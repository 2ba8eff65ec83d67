"""A small encoder that cuts a picture into regions of one hue by a fixed rule, and learns what each region is.

An encoder that must also learn to find the objects needs far more pictures than a CPU can show it. This one suits
plainly coloured objects on a grey ground, and nothing else. Importing the module makes it known to transformers.
"""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
import torch
from torch import nn
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

HUES = 6
"""Equal sectors of the colour wheel."""
VECTORS = HUES + 1
"""For a picture: one that adds up the regions of each hue, and one that adds up all of them."""
_SIDE, _KINDS, _LEAST_SATURATION = 12, 32, 0.2
_LOOK = _SIDE**2 + 3


def regions(image: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each region of one hue, with its look: its shading, its width and height, and how low it lies."""
    angle, saturation, brightness = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2HSV))
    hues = (angle * (HUES / 360) + 0.5).astype(np.uint8)
    hues[hues == HUES] = 0
    hues[saturation < _LEAST_SATURATION] = HUES
    for hue in range(HUES):
        if not (of_hue := hues == hue).any():
            continue
        _, labels = cv2.connectedComponents(of_hue.view(np.uint8))
        for label in range(1, labels.max() + 1):
            x, y, width, height = cv2.boundingRect((region := labels == label).view(np.uint8))
            box = np.s_[y : y + height, x : x + width]
            shading = brightness[box] * region[box]
            square = cv2.resize(shading / shading.max(), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
            sizes = 3 * np.log(10 * np.array([width, height]) / len(image))
            yield hue, np.concatenate([2 * square.ravel() - 1.4, sizes, [4 * y / len(image) - 2]], dtype=np.float32)


class RegionsConfig(PreTrainedConfig):
    model_type = "metareason_regions"
    hidden_size: int = 96


class Regions(PreTrainedModel):
    config_class = RegionsConfig
    main_input_name = "pixel_values"
    _supports_sdpa = True  # it has no attention, and so does not mind which kind the decoder uses

    def __init__(self, config: RegionsConfig) -> None:
        super().__init__(config)
        self.recogniser = nn.Sequential(
            nn.Linear(_LOOK, 128), nn.GELU(), nn.Linear(128, 128), nn.GELU(), nn.Linear(128, _KINDS), nn.Sigmoid()
        )
        self.reader = nn.Linear(_KINDS + VECTORS, config.hidden_size)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear):
            nn.init.kaiming_normal_(module.weight)
            nn.init.zeros_(module.bias)

    def forward(self, pixel_values: torch.Tensor, **_: Any) -> BaseModelOutput:
        """Encodes (pictures, 3, height, width), from 0 to 1, as (pictures, VECTORS, width)."""
        images = pixel_values.permute(0, 2, 3, 1).float().contiguous().cpu().numpy()
        found = [(n * HUES + hue, look) for n, image in enumerate(images) for hue, look in regions(image)]
        places = torch.tensor([place for place, _ in found], dtype=torch.long, device=self.device)
        looks = torch.from_numpy(np.array([look for _, look in found], np.float32).reshape(-1, _LOOK))
        kinds = self.recogniser(looks.to(self.device, self.dtype))  # (regions, kinds)
        by_hue = kinds.new_zeros(len(images) * HUES, _KINDS).index_add(0, places, kinds).unflatten(0, (-1, HUES))
        sums = torch.cat([by_hue, by_hue.sum(1, keepdim=True)], 1)
        names = 3 * torch.eye(VECTORS).to(sums).expand(len(images), -1, -1)
        states = self.reader(torch.cat([sums, names], -1))
        return BaseModelOutput(last_hidden_state=states, hidden_states=(states,))


AutoConfig.register(RegionsConfig.model_type, RegionsConfig)
AutoModel.register(RegionsConfig, Regions)
