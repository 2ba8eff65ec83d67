"""What the GRPO and SFT loops share: resuming, stepping until the end or a stop, timing, and saving."""

import contextlib
import shutil
import time
from collections.abc import Iterator
from typing import Any

import psutil
import torch

from metareason_rl.learner import checkpoints, flops, heartbeat, ranks
from metareason_rl.learner.base_learner import Learner
from metareason_rl.learner.endings import RESUMABLE_ERRORS, Stopped
from metareason_rl.learner.exporting import export
from metareason_rl.runs.directory import RunDirectory
from rollouts.errors import UserError, describe


class Loop:
    learner: Learner

    def __init__(self, run: RunDirectory) -> None:
        self.run = run
        self.first = ranks.rank() == 0
        self.step = self._saved = 0
        self.state: dict[str, Any] = {}
        self._times: dict[str, float] = {}

    def begin(self) -> None:
        """Comes after any checkpoint has been restored, and before the first step."""

    def take_step(self, step: int) -> None:
        """Trains one step.

        Must set `self.step`, and a new `self.state` that goes with it, as soon as the weights have changed.
        """
        raise NotImplementedError

    def saves(self, step: int) -> bool:
        return step % self.learner.settings.save_every == 0

    def train(self) -> None:
        last = self.learner.settings.max_steps
        with heartbeat.activity("reading its checkpoint"):
            self.step, self.state = checkpoints.restore(self.learner, self.run)
        self._saved = self.step
        if self.step > last:
            raise UserError(f"max_steps is {last}, but {self.run.path} is already at step {self.step}")
        ranks.on_first(self._rewind)
        try:
            self.begin()
            psutil.cpu_percent()  # each reading covers the time since the one before
            self._began = time.monotonic()
            while self.step < last:
                self._run_step(self.step + 1)
            self._save()
            ranks.on_first(self.learner.background.finish)
        except RESUMABLE_ERRORS as error:
            with heartbeat.activity(f"saving before it ends ({describe(error)})"):
                self._save()
                self._finish_background()
            raise
        except Exception:
            # Other ranks may never join the writes that are under way, so several ranks cannot wait for them.
            if ranks.count() == 1:
                self._finish_background()
            raise
        self._finish_background()
        if not ranks.on_first(lambda: self.run.has_exported(last)):
            with heartbeat.activity("writing the final model"):
                export(self.learner, self.run.path)
            ranks.on_first(lambda: self.run.update("run", exported=last))

    def _rewind(self) -> None:
        if self.run.read("run").get("exported", 0) > self.step:  # What is trained now will not descend from `final/`.
            self.run.update("run", exported=0)
        self.run.rewind(self.step)
        if self.step:
            self.run.note(f"resuming after step {self.step}")

    def _run_step(self, step: int) -> None:
        began = time.monotonic()
        with heartbeat.activity(f"at step {step}"):
            ranks.on_first(self.check)
            if not self.first:
                self.learner.background.check()
            self.take_step(step)
            if self.saves(step):
                self._save()
        heartbeat.end_step(time.monotonic() - began)

    def _finish_background(self) -> None:
        with contextlib.suppress(*RESUMABLE_ERRORS):  # the run is already ending for an earlier reason
            self.learner.background.finish()

    def check(self) -> None:
        self.learner.background.check()
        self.check_stop()

    def check_stop(self) -> None:
        if self.run.stop_request.exists():
            raise Stopped

    @contextlib.contextmanager
    def timed(self, name: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self._times[f"time/{name}"] = time.monotonic() - start

    def with_times(self, row: dict[str, Any]) -> dict[str, Any]:
        """Returns the step's line of metrics. A step lasts from the one before, so the steps add up to the run."""
        began, self._began = self._began, time.monotonic()
        times, self._times = self._times | {"time/step": self._began - began}, {}
        times["time/writing"] = self.learner.background.take_seconds_waited()
        rates = {
            f"{kind}/tokens_per_second": row[f"{kind}/tokens"] / times["time/step"]
            for kind in ("train", "rollout")
            if f"{kind}/tokens" in row
        }
        if "train/flops" in row:
            rates |= flops.rates(row["train/flops"] / ranks.count() / times["time/learn"], self.learner.device)
        return {"step": self.step, **row, **times, **rates, **self._system()}

    def _system(self) -> dict[str, float]:
        """Returns the use of CPU, memory and disk on this rank's machine."""
        metrics = {
            "system/cpu_percent": psutil.cpu_percent(),
            "system/memory_gib": psutil.virtual_memory().used / 2**30,
            "system/disk_free_gib": shutil.disk_usage(self.run.path).free / 2**30,
        }
        if self.learner.device.type == "cuda":
            free, total = torch.cuda.mem_get_info(self.learner.device)
            metrics["system/gpu_memory_gib"] = (total - free) / 2**30
        return metrics

    def _save(self) -> None:
        if self.step > self._saved:
            with self.timed("checkpoint"):
                checkpoints.save(self.learner, self.run, self.step, self.state)
            self._saved = self.step
