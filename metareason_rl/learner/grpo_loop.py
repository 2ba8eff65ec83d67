"""The learner's side of GRPO: take a batch, train, publish. The rest happens in the background."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import closing
from dataclasses import asdict
from functools import partial
from typing import Any

from metareason_rl.files.writing import write_rows
from metareason_rl.learner import heartbeat, ranks
from metareason_rl.learner.base_loop import Loop
from metareason_rl.learner.grpo import GRPOLearner
from metareason_rl.learner.publishing import publish
from metareason_rl.learner.specs import GRPOSpec
from metareason_rl.runs import episode_metrics, evaluation
from metareason_rl.runs.collapse import CollapseDetector
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.eval_set import EvalSet
from metareason_rl.runs.hangs import WAITING_FOR_ROLLOUTS
from metareason_rl.runs.trajectory_files import outcome, write_trajectories
from rewards.compose import labels
from rollouts import distillation
from rollouts.broadcast import Sender
from rollouts.errors import RunError
from rollouts.pool import Batch, Pool
from rollouts.schedule import Cursor
from rollouts.weights import Weights

MAX_UNSCORED_STEPS = 3


class GRPOLoop(Loop):
    learner: GRPOLearner

    def __init__(self, spec: GRPOSpec, run: RunDirectory, pool: Pool, eval_set: EvalSet) -> None:
        super().__init__(run)
        self.spec = spec
        self.learner = GRPOLearner(spec)
        self._pool, self._eval_set = pool, eval_set
        self._sender: Sender | None = None
        self._unscored_steps = 0
        self._idle_terms: set[str] = set()

    def train(self) -> None:
        if self.spec.train.transfer == "files":
            return super().train()
        self._sender = Sender(self.run.weights / self.learner.new_name("store"), ranks.rank())
        with closing(self._sender):
            super().train()

    def begin(self) -> None:
        ranks.on_first(self._start_collapse_detector)
        weights = self._published = publish(self.learner, self.step, self.run.weights, self._sender).result()
        cursor = Cursor(**self.state.get("cursor", {}))
        ranks.on_first(lambda: self._wait_for(self._pool.begin(weights, cursor), self.check))
        if self.step == 0:
            ranks.on_first(lambda: self.run.update("run", before=self._evaluate(0)))
        elif self.step == self.spec.train.max_steps:
            ranks.on_first(self._evaluate_last_step)

    def _start_collapse_detector(self) -> None:
        self._collapse = CollapseDetector(
            self.spec.train, self.spec.rollout, self.spec.model, self.spec.rewards, self.run.rows()
        )

    def take_step(self, step: int) -> None:
        with self.timed("learner_idle"):
            batch = ranks.on_first(lambda: self._wait_for(self._pool.batch(), self.check))
        with self.timed("learn"), heartbeat.activity("computing the gradient"):
            row = episode_metrics.of_batch(batch, step - 1) | episode_metrics.by_source(batch, self.spec.source_names)
            row |= self.learner.step(batch.groups, step)
        self.step, self.state = step, {"cursor": asdict(batch.cursor)}
        with self.timed("publish"):
            weights = publish(self.learner, step, self.run.weights, self._sender)
        if self.first:
            self.learner.background.steps.submit(partial(self._finish_step, weights, batch, self.with_times(row)))
        self._check_terms(row)
        self._check_judge(batch, row)

    def saves(self, step: int) -> bool:
        return super().saves(step) or self._evaluates(step)  # or the best policy might have no checkpoint

    def _evaluates(self, step: int) -> bool:
        return step % self.spec.eval.every == 0 or step == self.spec.train.max_steps

    def _finish_step(self, handed: Future[Weights], batch: Batch, row: dict[str, Any]) -> None:
        step, weights = row["step"], handed.result()
        row["train/weights_changed"], self._published = float(weights.checksum != self._published.checksum), weights
        try:
            self._wait_for(self._pool.publish(weights), lambda: None)
            for problem, reason in batch.set_aside.items():
                self.run.note(f"warning: problem {problem} was set aside: {reason}")
            for cause in batch.losses:
                self.run.note(f"warning: a rollout worker was replaced, and its groups issued again: {cause}")
            for warning in self._collapse.after(row):
                self.run.note(f"warning: {warning}")
            write_rows(self.run.outcomes_of(step), map(outcome, batch.groups))
            if kept := [t for group in batch.groups[: self.spec.saved_groups] for t in group.trajectories]:
                write_trajectories(kept, self.run.trajectories_of(step))
            if self._evaluates(step):
                start = time.monotonic()
                row |= self._evaluate(step) | {"time/evaluate": time.monotonic() - start}
        finally:
            self.run.record(row)  # the step was trained and will be in the checkpoint, even if its evaluation failed

    def _check_terms(self, row: dict[str, Any]) -> None:
        idle = {label for label in labels(self.spec.rewards) if f"reward/{label}" not in row}
        if self.first and row["reward/mean"] is not None:
            for label in sorted(idle - self._idle_terms):
                self.run.note(f"warning: the reward {label} returned None for every episode of step {self.step}")
            self._idle_terms = idle

    def _check_judge(self, batch: Batch, row: dict[str, Any]) -> None:
        causes = [t.score.outage for group in batch.groups for t in group.trajectories if t.score.outage]
        if causes and self.first:
            self.run.note(f"warning: {len(causes)} trajectories of step {self.step} are unscored: {causes[0]}")
        outage = causes and not row.get("grading/judged")
        if causes and distillation.OUTAGE in causes[0]:
            outage = not any(group.scored for group in batch.groups)
        self._unscored_steps = self._unscored_steps + 1 if outage else 0
        if self._unscored_steps >= min(MAX_UNSCORED_STEPS, self.spec.train.max_steps):
            fault = distillation.OUTAGE if distillation.OUTAGE in causes[0] else "the judge gave no verdict"
            cause = causes[0].removeprefix(f"{fault}: ")
            raise RunError(f"{fault} for {self._unscored_steps} steps ({cause}). Mend it, then resume.")

    def _evaluate_last_step(self) -> None:
        """Evaluates the last step, if it has no evaluation yet.

        For a run that was cut short in its last evaluation, or that now ends at a step which had none.
        """
        last = self.run.rows()[-1]
        if last.get("eval/accuracy") is None:
            last |= self._evaluate(self.step)
            self.run.rewind(self.step - 1, last)

    def _evaluate(self, step: int) -> dict[str, Any]:
        settings, workers = self.spec.eval, self.spec.rollout.workers
        work = evaluation.sample_groups(
            self._pool, self._eval_set.tries, settings.samples, self.spec.eval_sampling, workers
        )
        groups, failed = self._wait_for(work, self.check_stop)
        if failed:  # An accuracy over the rest would not be one of the same problems.
            problem, reason = next(iter(failed.items()))
            self.run.note(f"warning: the evaluation of step {step} has no accuracy. Problem {problem}: {reason}")
            return {"eval/accuracy": None}
        groups = asyncio.run(evaluation.with_votes(groups))
        write_rows(self.run.results_of(step), sorted(self._eval_set.results(groups), key=lambda row: row["id"]))
        return self._eval_set.measure(groups)

    def _wait_for(self, work: Awaitable[Any], check: Callable[[], None]) -> Any:
        """Waits for the pool's `work`, unless `check` raises first. The pool's progress counts as this rank's."""

        async def follow_pool() -> None:
            while True:
                await asyncio.sleep(1)
                heartbeat.mark(("pool", await self._pool.progress()))

        async def wait() -> Any:
            task, following = asyncio.ensure_future(work), asyncio.ensure_future(follow_pool())
            while not task.done():
                check()
                await asyncio.wait([task], timeout=0.2)
            following.cancel()
            return task.result()

        with heartbeat.activity(WAITING_FOR_ROLLOUTS):
            return asyncio.run(wait())
