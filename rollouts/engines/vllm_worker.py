"""Methods that vLLM mixes into the processes that hold its model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import torch
from vllm.distributed.weight_transfer import base, factory
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead
from vllm.model_executor.model_loader.reload import finalize_layerwise_reload, initialize_layerwise_reload
from vllm.model_executor.models.qwen3_vl_moe import Qwen3VLMoeForConditionalGeneration

from rollouts.broadcast import Receiver
from rollouts.families import as_published
from rollouts.weights import Weights, checksum


def _names(model: Any) -> set[str]:
    return {name.replace(".base_layer.", ".") for name, _ in model.named_parameters()}


def _check_all_loaded(expected: set[str], loaded: Iterable[str]) -> None:
    """Raises unless every expected tensor was loaded.

    vLLM only warns about a tensor that a reload left out, or says nothing.
    """
    if missing := expected - {name.replace(".base_layer.", ".") for name in loaded}:
        raise RuntimeError(f"these weights were not loaded: {sorted(missing)}")


def _pack_again_for_the_cpu(model: Any) -> None:
    """Puts new weights in the order that vLLM's CPU kernels read.

    After a reload vLLM does that itself, except for experts and for a head that shares the embeddings' weights.
    """
    for layer in model.modules():
        kernel = getattr(getattr(layer, "quant_method", None), "moe_kernel", None)
        if kernel and hasattr(layer, "w13_weight") and layer.w13_weight.is_cpu:
            kernel.fused_experts.process_weights_after_loading(layer)
        elif isinstance(layer, ParallelLMHead) and layer.weight.is_cpu:
            layer.quant_method.process_weights_after_loading(layer)


@dataclass
class _Update(base.WeightTransferUpdateInfo):
    weights: dict[str, Any]


class _Broadcast(base.WeightTransferEngine):
    """A backend of vLLM's transfer API. It makes its groups when it first needs them, so it has nothing to set up."""

    init_info_cls, update_info_cls = base.WeightTransferInitInfo, _Update

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._receiver = Receiver()

    def init_transfer_engine(self, init_info: Any) -> None:
        pass

    def start_weight_update(self) -> None:
        self._expected = _names(self.model)
        initialize_layerwise_reload(self.model)

    def update_weights(self, update_info: dict[str, Any]) -> None:
        """Receives and loads the weights.

        vLLM's own then waits for an accelerator, which a CPU lacks. The checksum that follows waits for it.
        """
        self.receive_weights(self.parse_update_info(update_info))

    def receive_weights(self, update_info: _Update) -> None:
        tensors = self._receiver.tensors(Weights(**update_info.weights))
        _check_all_loaded(self._expected, self.model.load_weights(tensors))

    def finish_weight_update(self) -> None:
        finalize_layerwise_reload(self.model, self.model_config)
        _pack_again_for_the_cpu(self.model)

    def shutdown(self) -> None:
        pass


factory.WeightTransferEngineFactory.register_engine("metareason", _Broadcast)


def _read_experts_in_either_layout(model_class: Any) -> None:
    """Lets vLLM load Qwen3-VL's experts as transformers holds them, and saves them, too."""
    load = model_class.load_weights

    def load_weights(model: Any, weights: Iterable[tuple[str, torch.Tensor]]) -> Any:
        return load(model, ((name, as_published(model.config, name, tensor)) for name, tensor in weights))

    model_class.load_weights = load_weights


_read_experts_in_either_layout(Qwen3VLMoeForConditionalGeneration)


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

    def load_folder(self: Any, weights: dict[str, Any]) -> None:
        model, loaded = self.model_runner.get_model(), set[str]()
        load, expected = model.load_weights, _names(model)

        def recording(tensors: Any) -> set[str]:
            loaded.update(load(tensors))
            return loaded

        model.load_weights = recording  # `reload_weights` keeps the names to itself
        try:
            self.reload_weights(weights_iterator=Receiver().tensors(Weights(**weights)))
        finally:
            del model.load_weights
        _check_all_loaded(expected, loaded)
        _pack_again_for_the_cpu(model)

    def model_checksum(self: Any) -> int:
        return checksum(self.model_runner.get_model().parameters())

    def adapter_checksum(self: Any, number: int) -> int:
        """Returns a checksum of an adapter, and raises unless the model applies all of it."""
        adapters = self.model_runner.lora_manager._adapter_manager
        loras = adapters.get_adapter(number).loras
        if ignored := loras.keys() - adapters.modules.keys():
            raise RuntimeError(f"vLLM would ignore the adapter of {min(ignored)}; leave it out of model.lora.targets")
        layers = list(loras.values())
        matrices = [layer.lora_b if layer.is_packed else [layer.lora_b] for layer in layers]
        return checksum(matrix for packed in matrices for matrix in packed if matrix is not None)

    def answer_ping(self) -> None:
        pass
