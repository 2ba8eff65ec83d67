"""What each learner rank runs under Ray Train."""

from __future__ import annotations

import asyncio
import contextlib
import re
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import torch

from metareason_rl import evaluation, measures
from metareason_rl.config import Config
from metareason_rl.data.traces import TraceFiles
from metareason_rl.learner import checkpoints, ranks
from metareason_rl.learner.base import Learner
from metareason_rl.learner.grpo import GRPOLearner
from metareason_rl.learner.publishing import export, publish
from metareason_rl.learner.sft import SFTLearner
from metareason_rl.records import write_trajectories
from metareason_rl.run_directory import RunDirectory
from rollouts.errors import RunError, UserError, describe
from rollouts.pool import Batch
from rollouts.schedule import Cursor, shuffled_index
from rollouts.trajectory import Problem

MAX_UNSCORED_STEPS = 3


class Stopped(Exception):
    """The user asked the job to stop."""


class _Loop:
    """Resumes, takes steps until the end or a stop, saves, and says in the summary how it ended."""

    learner: Learner

    def __init__(self, config: Config, run: RunDirectory) -> None:
        self.config, self.run = config, run
        self.first = ranks.rank() == 0
        self.step = self._saved = 0
        self.state: dict[str, Any] = {}
        self._times: dict[str, float] = {}

    def begin(self) -> None:
        raise NotImplementedError

    def take_step(self, step: int) -> None:
        """Must set `self.step`, and the state that goes with it, as soon as the weights have changed."""
        raise NotImplementedError

    def train(self) -> None:
        settings = self.learner.settings
        self.step, self.state = checkpoints.restore(self.learner, self.run)
        self._saved = self.step
        if self.step > settings.max_steps:
            raise UserError(f"max_steps is {settings.max_steps}, but {self.run.path} is already at step {self.step}")
        if self.first:
            self.run.rewind(self.step)
            if self.step:
                self.run.note(f"resuming after step {self.step}")
        try:
            self.begin()
            while self.step < settings.max_steps:
                self._began, self._times = time.monotonic(), {}
                self.take_step(self.step + 1)
                if self.step % settings.save_every == 0:
                    self._save()
                if self.on_first(self.run.stop_request.exists):
                    raise Stopped
        except (RunError, UserError, Stopped):
            self._save()
            raise
        self._save()
        export(self.learner, self.run.path)

    def on_first(self, work: Callable[[], Any]) -> Any:
        """Runs `work` on rank 0. Every rank gets its result or its error, so that they all go the same way."""
        result = None
        if self.first:
            try:
                result = work()
            except (RunError, UserError, Stopped) as error:
                result = error
        result = ranks.from_first(result)
        if isinstance(result, Exception):
            raise result
        return result

    @contextlib.contextmanager
    def timed(self, name: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._times[f"time/{name}"] = time.monotonic() - start

    def record(self, row: dict[str, Any]) -> None:
        seconds = time.monotonic() - self._began
        rate = row.get("train/tokens", 0) / (seconds - self._times.get("time/evaluate", 0))
        if self.first:
            self.run.record(
                {"step": self.step, **row, **self._times, "time/step": seconds, "train/tokens_per_second": rate}
            )

    def _save(self) -> None:
        if self.step > self._saved:
            checkpoints.save(self.learner, self.run, self.step, self.state)
            self._saved = self.step


class GRPOLoop(_Loop):
    learner: GRPOLearner

    def __init__(self, config: Config, run: RunDirectory, pool: Any, held_out: Sequence[Problem]) -> None:
        super().__init__(config, run)
        self.learner = GRPOLearner(config)
        self._pool, self._held_out = pool, held_out
        self._unscored_steps = 0

    def begin(self) -> None:
        weights = publish(self.learner, self.step, self.run.weights)
        cursor = Cursor(**self.state.get("cursor", {}))
        self.on_first(lambda: asyncio.run(self._pool.begin(weights, cursor)))
        if self.step == 0:
            self.on_first(lambda: self.run.update("run", before=self._evaluate()))
        elif self.step == self.config.train.max_steps:
            self.on_first(self._evaluate_last_step)

    def _evaluate_last_step(self) -> None:
        """For a run that was cut short in its last evaluation, or that now ends at a step which had none."""
        last = self.run.rows()[-1]
        if "eval/accuracy" not in last:
            last |= self._evaluate()
            self.run.rewind(self.step - 1)
            self.run.record(last)

    def take_step(self, step: int) -> None:
        with self.timed("learner_idle"):
            batch = self.on_first(lambda: asyncio.run(self._pool.batch()))
        with self.timed("learn"):
            row = measures.of_batch(batch, step - 1) | self.learner.step(batch.groups, step)
        self.step, self.state = step, {"cursor": asdict(batch.cursor)}
        try:
            with self.timed("publish"):
                weights = publish(self.learner, step, self.run.weights)
                self.on_first(lambda: asyncio.run(self._pool.publish(weights)))
            self.on_first(lambda: self._keep(batch))
            if step % self.config.eval.every == 0 or step == self.config.train.max_steps:
                with self.timed("evaluate"):
                    row |= self.on_first(self._evaluate)
                self.state["accuracy"] = row["eval/accuracy"] or 0
        finally:
            self.record(row)  # the step was trained and will be in the checkpoint, even if its evaluation failed
        causes = [t.score.outage for group in batch.groups for t in group.trajectories if t.score.outage]
        if causes and self.first:
            self.run.note(f"warning: {len(causes)} trajectories of step {step} are unscored: {causes[0]}")
        outage = causes and not row.get("grading/judged")
        self._unscored_steps = self._unscored_steps + 1 if outage else 0
        if self._unscored_steps >= min(MAX_UNSCORED_STEPS, self.config.train.max_steps):
            raise RunError(
                f"the judge gave no verdict for {self._unscored_steps} steps ({causes[0]}). Mend it, then resume."
            )

    def _keep(self, batch: Batch) -> None:
        for problem, reason in batch.set_aside.items():
            self.run.note(f"warning: problem {problem} was set aside: {reason}")
        if kept := [t for group in batch.groups[: self.config.tracking.groups] for t in group.trajectories]:
            write_trajectories(kept, self.run.trajectories / f"step-{self.step:06d}.jsonl")

    def _evaluate(self) -> dict[str, Any]:
        settings, workers = self.config.eval, self.config.rollout.workers
        sampling = self.config.sampling(settings.temperature)
        work = evaluation.sample_groups(self._pool, self._held_out, settings.samples, sampling, workers)
        groups, failed = asyncio.run(work)
        for problem, reason in failed.items():
            self.run.note(f"warning: problem {problem} was left out of the evaluation: {reason}")
        return evaluation.measure(groups, len(failed))


class SFTLoop(_Loop):
    learner: SFTLearner

    def __init__(self, config: Config, run: RunDirectory) -> None:
        super().__init__(config, run)
        self.learner = SFTLearner(config)
        self._traces = TraceFiles(config.sft.data, config.sft.role)

    def begin(self) -> None:
        self.state.setdefault("position", 0)

    def take_step(self, step: int) -> None:
        start, size = self.state["position"], self.config.sft.batch_size
        traces = [self._traces[shuffled_index(start + i, len(self._traces), self.config.seed)] for i in range(size)]
        with self.timed("learn"):
            row = self.learner.step([trace.tokens(self.learner.chat) for trace in traces], step)
        self.step, self.state = step, {"position": start + size}
        self.record({"problem_ids": [trace.id for trace in traces], **row})


def run_rank(kind: str, config: Config, run: RunDirectory, *arguments: Any) -> None:
    """Errors that would only happen again end the job through the summary. Ray Train restarts a rank that dies."""
    outcome: dict[str, Any] = {"status": "finished"}
    try:
        {"grpo": GRPOLoop, "sft": SFTLoop}[kind](config, run, *arguments).train()
    except Stopped:
        outcome = {"status": "stopped"}
    except (RunError, UserError) as error:
        outcome = {"status": "failed", "error": str(error), "mistake": isinstance(error, UserError)}
    except Exception as error:
        cause = f"the learner raised {describe(error)}. Its traceback is in {run.path / 'learner-error.log'}"
        if re.search("No space left|quota exceeded", str(error)):
            run.free_space()
            cause = f"the disk that holds {run.path} is full. Make room, then resume the run."
        else:
            (run.path / "learner-error.log").write_text(traceback.format_exc())
            if isinstance(error, torch.OutOfMemoryError):
                cause = "the learner ran out of GPU memory. Lower micro_batch_tokens, or set gradient_checkpointing."
        if ranks.count() > 1:  # the other ranks wait in a collective, and only Ray Train can end them
            raise RunError(cause) from error
        outcome = {"status": "failed", "error": cause}
    if ranks.rank() == 0:
        run.write("summary", outcome)
