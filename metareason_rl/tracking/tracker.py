"""Follows a run directory, and sends what is new in it. However long the run, what is sent has a bound."""

import json
import math
import time
from collections.abc import Mapping
from typing import Any

from metareason_rl.config.schema import Config
from metareason_rl.config.secrets import without_secrets
from metareason_rl.console import say
from metareason_rl.runs.directory import KILLED, RunDirectory
from metareason_rl.runs.tail import Tail
from metareason_rl.runs.trajectory_files import read_trajectories
from metareason_rl.tracking.run_description import open_run, supersede_run
from metareason_rl.tracking.store import legal, open_store, page_of
from metareason_rl.tracking.trajectories import log_table, log_traces
from rollouts.errors import describe

DENSE_STEPS = 5000
"""Every step is sent up to this one, then every tenth up to ten times as many, and so on."""
TRACED_STEPS = 100
"""At most this many steps of a run have traces: the best and the worst of the trajectories saved for each."""
TABLES = 20
"""Evaluations that have a table, besides the first and the last."""
_SYNC_SECONDS = 5
_ROWS_AT_ONCE = 10  # few enough for one request, so that a kill leaves no step half sent
# A step and its evaluation count as sent apart, since a resumed run may evaluate a step that was sent without one.
_MARKS = ("time/step", "eval/problems")
_STATUS = {"finished": "FINISHED", "stopped": "KILLED", "failed": "FAILED"}


class Tracker:
    def __init__(self, config: Config, run: RunDirectory, kind: str, max_steps: int) -> None:
        self._config, self._run, self._kind, self._max_steps = config, run, kind, max_steps
        self._trace_every = -(-max_steps // TRACED_STEPS)
        self._table_every = config.eval.every * -(-max_steps // (config.eval.every * TABLES))
        self._tail = Tail(run.metrics)
        self._unsent: list[dict[str, Any]] = []
        self._client: Any = None
        self._failing = self._stopping = False
        self._announced = ""
        self._due = 0.0

    def follow(self) -> None:
        """Syncs when it is time, and at once on a request to stop, after which this process may soon be killed."""
        if not self._stopping and self._run.stop_request.exists():
            self._stopping = True
            self.sync({"status": "stopped"})
        elif time.monotonic() > self._due:
            self.sync()
            self._due = time.monotonic() + _SYNC_SECONDS

    def sync(self, summary: Mapping[str, Any] | None = None) -> bool:
        """Sends what is new and, given a summary, ends the MLflow run. False if MLflow could not be reached."""
        self._unsent += filter(self._is_sent, map(json.loads, self._tail.lines()))
        try:
            if self._client is None or self._tail.replaced:
                self._open()
            self._send()
            if summary:
                self._end(summary)
        except Exception as error:  # noqa: BLE001 (MLflow's stores raise their own errors; none may stop training)
            if not self._failing:
                say(f"warning: MLflow failed, and will get the metrics later: {without_secrets(describe(error))}")
            self._client, self._failing = None, True
        else:
            self._failing = False
        return not self._failing

    def _is_sent(self, row: Mapping[str, Any]) -> bool:
        stride = 10 ** max(0, math.ceil(math.log10(row["step"] / DENSE_STEPS)))
        return row["step"] % stride == 0 or row["step"] == self._max_steps or "eval/problems" in row

    def _open(self) -> None:
        client, self._experiment = open_store(self._config)
        self._id = open_run(client, self._experiment, self._config, self._run, self._kind)
        self._tail = Tail(self._run.metrics)
        self._unsent = list(filter(self._is_sent, map(json.loads, self._tail.lines())))
        rows = {row["step"]: row for row in [{"step": 0, **self._run.read("run").get("before", {})}, *self._unsent]}
        logged = [m for mark in (*_MARKS, "eval/accuracy") for m in client.get_metric_history(self._id, mark)]
        if any(rows.get(metric.step, {}).get(metric.key) != metric.value for metric in logged):
            self._id, logged = (
                supersede_run(client, self._experiment, self._id, self._config, self._run, self._kind),
                [],
            )
        if self._announced != self._id and self._kind != "warm-up":
            say(f"watch     {page_of(self._config, self._experiment, self._id)}")
        self._sent = {mark: {metric.step for metric in logged if metric.key == mark} for mark in _MARKS}
        self._client, self._announced = client, self._id

    def _send(self) -> None:
        from mlflow.entities import Metric

        if self._unsent and (before := self._run.read("run").get("before")):
            self._unsent.insert(0, {"step": 0, **before})
        while self._unsent:
            now, rows = int(time.time() * 1000), {row["step"]: self._news(row) for row in self._unsent[:_ROWS_AT_ONCE]}
            if metrics := [
                Metric(legal(k), v, now, step) for step, numbers in rows.items() for k, v in numbers.items()
            ]:
                self._client.log_batch(self._id, metrics=metrics)
            del self._unsent[:_ROWS_AT_ONCE]
            for mark, steps in self._sent.items():
                steps.update(step for step, numbers in rows.items() if mark in numbers)
            for step, numbers in rows.items():
                if "time/step" in numbers and (step - 1) % self._trace_every == 0:
                    self._send_traces(step)
                if "eval/problems" in numbers:
                    self._send_table(step)

    def _news(self, row: Mapping[str, Any]) -> dict[str, float]:
        def is_new(key: str) -> bool:
            evaluation = key.startswith("eval/") or key == "time/evaluate"
            return row["step"] not in self._sent["eval/problems" if evaluation else "time/step"]

        return {k: v for k, v in row.items() if isinstance(v, int | float) and k != "step" and is_new(k)}

    def _send_traces(self, step: int) -> None:
        if (path := self._run.trajectories_of(step)).exists():
            saved = sorted(read_trajectories(path), key=lambda trajectory: trajectory.score.total or 0)
            chosen = saved if self._kind == "eval" else saved[:1] + saved[1:][-1:]
            log_traces(self._client, self._experiment, self._id, chosen, step)

    def _send_table(self, step: int) -> None:
        results = self._run.results if self._kind == "eval" else self._run.results_of(step)
        if results.exists() and (step % self._table_every == 0 or step == self._max_steps):
            log_table(self._client, self._id, results, f"evaluations/step-{step:06d}.json")

    def _end(self, summary: Mapping[str, Any]) -> None:
        self._client.log_dict(self._id, dict(summary), "summary.json")
        for path in (self._run.report, self._run.path / "config.yaml"):
            if path.exists():
                self._client.log_artifact(self._id, str(path))
        for key in {"error", "model"} & summary.keys():
            self._client.set_tag(self._id, key, str(summary[key])[:2000])
        if "error" not in summary and "error" in self._client.get_run(self._id).data.tags:
            self._client.delete_tag(self._id, "error")  # of an attempt that has since been resumed
        self._client.set_terminated(
            self._id, "KILLED" if summary.get("error") == KILLED else _STATUS[summary["status"]]
        )
