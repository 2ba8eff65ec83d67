"""Methods that vLLM mixes into the processes that hold its model."""

import logging
from typing import Any

import torch

from rollouts.weights import checksum, read_tensors


class _Omissions(logging.Handler):
    """vLLM only warns about a tensor that a reload left out."""

    def emit(self, record: logging.LogRecord) -> None:
        if "were not loaded" in record.getMessage():
            raise RuntimeError(record.getMessage())


class _Rewinding(torch.Generator):
    """When a seeded prompt is read in pieces, vLLM takes back its draw by an offset, which only CUDA's generator has.

    Nothing has been kept from the generator by then, so it can start again.
    """

    def get_offset(self) -> int:
        return 0

    def set_offset(self, offset: int) -> torch.Generator:
        return self.manual_seed(self.initial_seed())


class WeightLoader:
    def allow_seeds_on_cpu(self) -> None:
        torch.Generator = _Rewinding

    def load_folder(self: Any, path: str) -> int:
        logger, handler = logging.getLogger("vllm.model_executor.model_loader.reload.inplace"), _Omissions()
        logger.setLevel(logging.WARNING)
        logger.addHandler(handler)
        try:
            self.reload_weights(weights_iterator=read_tensors(path))
        finally:
            logger.removeHandler(handler)
        return checksum(self.model_runner.get_model().parameters())

    def adapter_checksum(self: Any, number: int) -> int:
        """Covers only the layers that the model will really apply."""
        adapters = self.model_runner.lora_manager._adapter_manager
        layers = [layer for name, layer in adapters.get_adapter(number).loras.items() if name in adapters.modules]
        matrices = [layer.lora_b if layer.is_packed else [layer.lora_b] for layer in layers]
        return checksum(matrix for packed in matrices for matrix in packed if matrix is not None)

    def answer_ping(self) -> None:
        pass
