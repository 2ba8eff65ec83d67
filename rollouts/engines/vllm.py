"""vLLM's async engine, fed token ids and pictures."""

from __future__ import annotations

import asyncio
import importlib.util
import itertools
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

from rollouts.engines import LOOPBACK, Completion, EngineSpec, Request
from rollouts.errors import RunError
from rollouts.families import check_vllm_runs_it_on_a_cpu, settings_that_vllm_needs
from rollouts.weights import Weights, adapter_config, own_adapter

if TYPE_CHECKING:
    from rollouts.transcript import ChatFormat
    from rollouts.vision import Vision

GPU_SHARE = 0.9
"""The part of its GPU memory that an engine takes."""
_TRIES = 3
"""When its two picture caches drift apart, vLLM ends a request with an error and expects it again."""
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # the sizes that vLLM accepts


def engine_arguments(spec: EngineSpec, vision: Vision) -> dict[str, Any]:
    context = spec.max_prompt_tokens + spec.max_tokens
    arguments: dict[str, Any] = {
        "model": spec.model,
        "dtype": spec.dtype,
        "seed": spec.seed,
        "max_model_len": context,
        # The default is the log-probability before temperature, which is not what the token was drawn from.
        "logprobs_mode": "processed_logprobs",
        "generation_config": "vllm",
        "enable_prefix_caching": True,
        "scheduling_policy": "priority",
        "limit_mm_per_prompt": {"video": 0, "audio": 0},
        "hf_overrides": _with_what_vllm_needs,
        # vLLM sets memory aside for the processor's largest picture, which for Qwen has 16 megapixels.
        "mm_processor_kwargs": vision.options | vision.size_limit(context),
        "mm_processor_cache_gb": 4 if spec.gpus else 1,  # It should hold the pictures of every episode in flight.
        "structured_outputs_config": {"backend": "xgrammar", "disable_any_whitespace": True},
        "disable_log_stats": True,
        "use_tqdm_on_load": False,
        "worker_extension_cls": "rollouts.engines.vllm_worker.WeightLoader",
        "tensor_parallel_size": max(1, int(spec.gpus)),
        "distributed_executor_backend": "mp" if spec.gpus > 1 else "uni",
    }
    if spec.gpus:
        arguments["gpu_memory_utilization"] = GPU_SHARE * min(1, spec.gpus)
    else:
        arguments |= {"enforce_eager": True, "kv_cache_memory_bytes": 1 << 30, "skip_mm_profiling": True}
        arguments["block_size"] = 32  # only whole blocks of a prefix are shared, and the default here is 128
    if spec.broadcast:
        arguments["weight_transfer_config"] = {"backend": "metareason"}
    if rank := adapter_config(adapter)["r"] if (adapter := own_adapter(spec.model)) else spec.lora_rank:
        arguments |= {"enable_lora": True, "max_lora_rank": next(r for r in _LORA_RANKS if r >= rank)}
    return arguments | dict(spec.vllm)


def _with_what_vllm_needs(config: Any) -> Any:
    if hasattr(config, "text_config"):  # vLLM also calls this on an empty config, to learn its model type.
        config.get_text_config().update(settings_that_vllm_needs(config))
    return config


class VllmEngine:
    def __init__(self, spec: EngineSpec, chat: ChatFormat) -> None:
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
        # An engine stays within one node, so its processes need listen nowhere else.
        for name, value in LOOPBACK.items():
            os.environ.setdefault(name, value)
        if not spec.gpus:
            from transformers import AutoConfig

            check_vllm_runs_it_on_a_cpu(spec.model, AutoConfig.from_pretrained(spec.model))
            os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")
            os.environ.setdefault("VLLM_CPU_OMP_THREADS_BIND", "nobind")
            # Even in eager mode, its sampler would be compiled: a long stall at the start and at each new shape.
            os.environ.setdefault("TORCH_COMPILE_DISABLE", "1")
        from vllm import AsyncEngineArgs
        from vllm.lora.request import LoRARequest
        from vllm.usage.usage_lib import UsageContext
        from vllm.v1.engine.async_llm import AsyncLLM

        # With no context, vLLM takes 128 sequences and 2,048 tokens a batch, however large the GPU.
        arguments = AsyncEngineArgs(**engine_arguments(spec, chat.vision))
        self._llm = AsyncLLM.from_engine_args(arguments, usage_context=UsageContext.LLM_CLASS)
        self._vision, self._takes_seeds = chat.vision, bool(spec.gpus)
        self._decoder = ThreadPoolExecutor(1)  # with more, a group's episodes would each decode their shared picture
        self._counts: Counter[str] = Counter()
        self._version = 0
        self._numbers = itertools.count(1)
        adapter = own_adapter(spec.model)
        self._adapter = LoRARequest("own", next(self._numbers), str(adapter)) if adapter else None
        self._running: set[str] = set()
        self._accepting = asyncio.Event()
        self._accepting.set()

    async def _prompt(self, request: Request) -> dict[str, Any]:
        prompt: dict[str, Any] = {"prompt_token_ids": list(request.compact)}
        if request.pictures:
            images = await asyncio.wrap_future(self._decoder.submit(list, map(self._vision.image, request.pictures)))
            prompt["multi_modal_data"] = {"image": images}
            prompt["multi_modal_uuids"] = {"image": [picture.digest for picture in request.pictures]}
        return prompt

    async def logprobs(self, request: Request, places: Sequence[int]) -> list[float]:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        sampling = SamplingParams(
            max_tokens=1, prompt_logprobs=0, detokenize=False, output_kind=RequestOutputKind.FINAL_ONLY
        )
        stream = self._llm.generate(
            await self._prompt(request), sampling, str(next(self._numbers)), lora_request=self._adapter
        )
        [result] = [result async for result in stream]
        if tuple(result.prompt_token_ids) != request.ids:
            raise RunError(
                "vLLM read other tokens than it was asked to score. Check teacher.vllm for processor options."
            )
        return [result.prompt_logprobs[place][request.ids[place]].logprob for place in places]

    async def generate(self, request: Request) -> Completion:
        prompt = await self._prompt(request)
        if request.seed is not None and not self._takes_seeds:
            await self._llm.collective_rpc("allow_seeds_on_cpu")
            self._takes_seeds = True
        for _ in range(_TRIES):
            result, version = await self._sample(prompt, request)
            [output] = result.outputs
            if output.finish_reason in ("stop", "length", "abort"):
                break
        else:
            raise RuntimeError(f"vLLM ended a request with {output.finish_reason!r} {_TRIES} times")
        if output.token_ids:  # or it was interrupted before its prompt was read
            self._counts.update(prefix_queries=len(request.ids), prefix_hits=result.num_cached_tokens)
        logprobs = [choices[token].logprob for token, choices in zip(output.token_ids, output.logprobs, strict=True)]
        return Completion(tuple(result.prompt_token_ids), tuple(output.token_ids), tuple(logprobs), version)

    async def _sample(self, prompt: dict[str, Any], request: Request) -> tuple[Any, int]:
        while not self._accepting.is_set():
            await self._accepting.wait()
        name, version = str(next(self._numbers)), self._version
        self._running.add(name)
        try:
            sampling = _sampling_params(request)
            stream = self._llm.generate(prompt, sampling, name, lora_request=self._adapter, priority=request.priority)
            [result] = [result async for result in stream]
        finally:
            self._running.discard(name)
        return result, version

    async def load(self, weights: Weights) -> int:
        from vllm.distributed.weight_transfer.base import WeightTransferUpdateRequest
        from vllm.lora.request import LoRARequest

        self._accepting.clear()
        # A request that is still being prepared misses an abort, and would run on the new weights under the old
        # version. So abort until none is left. Each returns the tokens that it has.
        while self._running:
            await self._llm.abort(list(self._running))
            await asyncio.sleep(0.005)
        await self._llm.pause_generation(mode="abort", clear_cache=True)
        if weights.adapter:
            if self._adapter:
                await self._llm.remove_lora(self._adapter.lora_int_id)
            # vLLM serves the old adapter under an old id, and its cached prefixes under an old name.
            number = next(self._numbers)
            self._adapter = LoRARequest(f"policy-{number}", number, weights.path)
            await self._llm.add_lora(self._adapter)
            checksums = await self._llm.collective_rpc("adapter_checksum", args=(number,))
        else:
            if weights.store:
                await self._llm.start_weight_update()
                await self._llm.update_weights(WeightTransferUpdateRequest({"weights": asdict(weights)}))
                await self._llm.finish_weight_update()
            else:
                await self._llm.collective_rpc("load_folder", args=(asdict(weights),))
            checksums = await self._llm.collective_rpc("model_checksum")
        await self._llm.resume_generation()
        self._version = weights.version
        self._accepting.set()
        return sum(checksums)

    async def ping(self) -> None:
        # `check_health` passes while the engine hangs; a call that its model process must answer does not.
        await self._llm.collective_rpc("answer_ping")

    def cache_counts(self) -> Mapping[str, int]:
        counts, self._counts = self._counts, Counter()
        if pictures := self._llm.renderer.stat_mm_cache():
            counts.update(picture_queries=pictures.queries, picture_hits=pictures.hits)
        return dict(counts)

    def close(self) -> None:
        self._llm.shutdown()


def _sampling_params(request: Request) -> Any:
    from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

    return SamplingParams(
        temperature=request.temperature,
        max_tokens=request.max_tokens,
        stop_token_ids=list(request.stop),
        ignore_eos=request.schema is None,  # a grammar ends on the model's own end token
        logprobs=0,
        detokenize=False,
        output_kind=RequestOutputKind.FINAL_ONLY,
        structured_outputs=StructuredOutputsParams(json=dict(request.schema)) if request.schema else None,
        seed=request.seed,
        **request.filters,
    )


def unknown_arguments(arguments: Mapping[str, Any]) -> list[str]:
    """Returns those of a user's engine arguments that vLLM lacks. Where vLLM is not installed, none is known to be."""
    if not importlib.util.find_spec("vllm"):
        return []
    from vllm import AsyncEngineArgs

    return sorted(arguments.keys() - {field.name for field in fields(AsyncEngineArgs)})


def unknown_architecture(config: Any) -> bool:
    """Whether vLLM is installed, and has no code for the model of this transformers config."""
    if not (importlib.util.find_spec("vllm") and config.architectures):
        return False
    from vllm import ModelRegistry

    return set(config.architectures).isdisjoint(ModelRegistry.get_supported_archs())
