"""Lets PyPI's torchvision import beside PyTorch's CPU build, which is what pip leaves on a machine that has that build.

Its compiled operators need the CUDA build. It copes with their absence everywhere except where it describes two of them
to torch, so those two are declared here. Processors use only its transforms, which are plain torch, and calling a
missing operator still raises.
"""

import sys

_UNGUARDED = ("nms", "qnms")


class MissingOperators:
    """Finds nothing. It acts during torchvision's import, so that importing our packages does not load torch."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "torchvision._meta_registrations":
            torch = sys.modules["torch"]
            for operator in _UNGUARDED:
                if not hasattr(torch.ops.torchvision, operator):
                    schema = "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
                    torch.library.define(f"torchvision::{operator}", schema)
