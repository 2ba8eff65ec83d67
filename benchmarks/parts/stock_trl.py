"""The baseline of `throughput.py` and `learner.py`: TRL's own `GRPOTrainer`, with our toolbox as its tools.

Where there is a choice, it has the cheaper part. It draws in its own process, with no sandbox and no PNG, gets its
first pictures ready-made, compares answers as strings, and saves, evaluates and logs nothing.
"""

import itertools
import json
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from datasets import Dataset
from parts import workload
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor, PrinterCallback
from trl import GRPOConfig, GRPOTrainer
from trl.chat_template_utils import qwen3_template
from trl.generation import vllm_generation

from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import Figure
from metareason_rl.figures.render import render
from metareason_rl.figures.view import View
from metareason_rl.geometry.environment import system_prompt
from rollouts.trajectory import Problem

GEOMETRY = workload.config("tiny").geometry
_GAP = "sampling/sampling_logp_difference/mean"


class Board:
    """TRL makes tools of the public methods, and needs their docstrings in this form."""

    def reset(self, figure: str, **_: Any) -> None:
        self._figure = Figure.from_json(json.loads(figure))
        self._view = View.of(self._figure, GEOMETRY.render)

    def _apply(self, name: str, **arguments: Any) -> Any:
        self._figure, ok, message = toolbox.apply(self._figure, {"name": name, "arguments": arguments})
        if not ok:
            return message
        picture = render(self._figure, GEOMETRY.render, self._view)
        return [{"type": "text", "text": message}, {"type": "image", "image": picture}]

    def draw_segment(self, start: str, end: str) -> Any:
        """Joins two points.

        Args:
            start: A point.
            end: Another.
        """
        return self._apply("draw_segment", start=start, end=end)

    def draw_intersection_point(self, first: dict, second: dict, name: str) -> Any:
        """Marks where two linears meet.

        Args:
            first: A linear.
            second: Another.
            name: The new point.
        """
        return self._apply("draw_intersection_point", first=first, second=second, name=name)

    def draw_perpendicular_to_linear(self, point: str, linear: dict, name: str) -> Any:
        """Drops a perpendicular.

        Args:
            point: Where it starts.
            linear: Where it ends.
            name: Its foot.
        """
        return self._apply("draw_perpendicular_to_linear", point=point, linear=linear, name=name)


def reward(completions: Sequence[Any], answer: Sequence[str], **_: Any) -> list[float]:
    return [
        (f"\\boxed{{{right}}}" in str(messages[-1].get("content"))) * (1.15 + 0.05 * (len(messages) > 1))
        for messages, right in zip(completions, answer, strict=True)
    ]


class CountingTrainer(GRPOTrainer):
    counts = dict.fromkeys(("tokens", "sampled", "pictures"), 0)

    def _send_telemetry(self) -> None:
        pass

    def _generate_and_score_completions(self, inputs: Any) -> Any:
        batch = super()._generate_and_score_completions(inputs)
        new = {
            "tokens": batch["prompt_mask"].sum() + batch["completion_mask"].sum(),
            "sampled": (batch["completion_mask"] * batch["tool_mask"]).sum(),
            "pictures": sum(batch["num_images"]) - 2 * len(inputs),
        }
        self.counts = {key: self.counts[key] + int(value) for key, value in new.items()}
        return batch


def _adapt_vllm_to_the_cpu() -> None:
    """Gives TRL's colocated vLLM the arguments that our engines have on a CPU, and a weight update that works there.

    The CPU build repacks its weights after loading them, so they cannot be overwritten in place as TRL does.
    """
    arguments = {"dtype": "float32", "enforce_eager": True, "kv_cache_memory_bytes": 1 << 30, "block_size": 32}
    arguments |= {"skip_mm_profiling": True, "limit_mm_per_prompt": {"video": 0}, "enable_prefix_caching": True}
    vllm_generation.LLM = partial(vllm_generation.LLM, **arguments)

    def sync_weights(self: Any) -> None:
        worker = self.llm.llm_engine.model_executor.driver_worker
        worker.reload_weights(weights_iterator=self._iter_named_params())
        self.llm.reset_prefix_cache()

    vllm_generation.VLLMGeneration.sync_weights = sync_weights


def _send_one_placeholder_a_picture(placeholder: int) -> None:
    """Spares TRL a fault. It sends vLLM a picture's whole run of placeholders, and vLLM expands the first again."""
    generate = vllm_generation.VLLMGeneration.generate

    def compact(ids: list[int]) -> list[int]:
        return [token for before, token in itertools.pairwise([None, *ids]) if not before == token == placeholder]

    def with_compact_prompts(self: Any, prompts: list[list[int]], **more: Any) -> Any:
        return generate(self, list(map(compact, prompts)), **more)

    vllm_generation.VLLMGeneration.generate = with_compact_prompts


def trainer(
    model: Path, problems: Sequence[Problem], batch: int, rows: int, vllm: bool, **more: Any
) -> CountingTrainer:
    """`batch` is the problems of a step, `rows` the size of a micro-batch, and `more` are for `GRPOConfig`."""
    network = AutoModelForImageTextToText.from_pretrained(model, dtype="float32")
    network.model.visual.requires_grad_(False)
    processor = AutoProcessor.from_pretrained(model, padding_side="left")
    processor.tokenizer.response_template = qwen3_template
    system = {"role": "system", "content": system_prompt(GEOMETRY, drawing=True)}
    data = [
        {
            "prompt": [system, {"role": "user", "content": problem.question}],
            "images": [Image.open(problem.image), render(Figure.from_json(problem.extra["figure"]), GEOMETRY.render)],
            "figure": json.dumps(problem.extra["figure"]),
            "answer": problem.answer,
        }
        for problem in problems
    ]
    arguments = {
        "use_cpu": True,
        "bf16": False,
        "gradient_checkpointing": False,
        "per_device_train_batch_size": rows,
        "gradient_accumulation_steps": batch * workload.GROUP // rows,
        "num_generations": workload.GROUP,
        "max_steps": len(problems) // batch,
        "max_completion_length": workload.MAX_TOKENS,
        "max_tool_calling_iterations": workload.MAX_TURNS - 1,
        # One sampled placeholder would end its run.
        "generation_kwargs": {"suppress_tokens": [processor.image_token_id, processor.video_token_id]},
        "scale_rewards": "none",
        "save_strategy": "no",
        "report_to": [],
        "disable_tqdm": True,
    }
    if vllm:
        _adapt_vllm_to_the_cpu()
        _send_one_placeholder_a_picture(processor.image_token_id)
        arguments |= {"use_vllm": True, "vllm_mode": "colocate", "vllm_max_model_length": 2048 + workload.MAX_TOKENS}
        arguments["generation_kwargs"] = {
            "logit_bias": {processor.image_token_id: -100, processor.video_token_id: -100}
        }
    built = CountingTrainer(
        network,
        reward,
        GRPOConfig(tempfile.gettempdir(), **arguments | more),
        Dataset.from_list(data),
        processing_class=processor,
        environment_factory=Board,
    )
    built.remove_callback(PrinterCallback)
    return built


def train(model: Path, problems: Sequence[Problem], **options: Any) -> dict[str, float]:
    built = trainer(model, problems, **options)
    start = time.monotonic()
    built.train()
    found = built.counts | {"seconds": time.monotonic() - start}
    gaps = [row[_GAP] for row in built.state.log_history if _GAP in row]
    return found | ({"logprob_gap": max(gaps)} if gaps else {})
