"""Shows a run's steps, evaluations and notes in the terminal, from its directory."""

import json
import time
from collections import deque
from statistics import fmean
from typing import Any

from metareason_rl.console import Progress, duration, say
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.episode_metrics import grading_warnings
from metareason_rl.runs.tail import Tail

_SILENCE_SECONDS = 60
_FLAT_STEPS = 10
_SHOWN = {
    "reward/mean": "reward {:.2f}",
    "grading/accuracy": "accuracy {:.0%}",
    "tools/use_rate": "tool use {:.0%}",
    "policy/logprob_gap": "gap {:.0e}",
}


def evaluation_line(row: dict[str, Any]) -> str:
    if row.get("eval/accuracy") is None:
        return "no accuracy, since not every problem could be sampled and graded"
    bounds = f"{row['eval/accuracy_low']:.0%} to {row['eval/accuracy_high']:.0%}"
    tools = "no tools" if row["eval/tool_use"] is None else f"tool use {row['eval/tool_use']:.0%}"
    sets = [key for key in row if key.endswith("/left_out") and key.count("/") == 2]
    more = [f"; {key.split('/')[1]} {row[key.replace('/left_out', '/accuracy')]:.1%}" for key in sets]
    if "eval/tool_gain" in row:
        more.append(
            "; gain from tools {:+.1%} ({:+.1%} to {:+.1%})".format(
                *(row[f"eval/tool_gain{end}"] for end in ("", "_low", "_high"))
            )
        )
    return f"accuracy {row['eval/accuracy']:.1%} ({bounds}, {row['eval/problems']} problems), {tools}" + "".join(more)


class RunProgress:
    def __init__(self, run: RunDirectory, kind: str, max_steps: int) -> None:
        self._run, self._kind, self._max_steps = run, kind, max_steps
        self._metrics, self._notes = Tail(run.metrics), Tail(run.notes)
        self._notes.lines()  # those of an earlier attempt
        self._seen = set(self._metrics.lines())  # a restarted learner rewrites the file
        self._unshown: list[dict[str, Any]] = []
        self._seconds: deque[float] = deque(maxlen=50)
        self._flat = self._quiet_until = 0
        self._steps = Progress(f"{kind:<9} step", max_steps)
        self._before = run.read("run").get("before")
        self._started = self._said = time.monotonic()

    def show(self) -> None:
        for note in self._notes.lines():
            say(note)
        if not self._seconds and (before := self._run.read("run").get("before")) != self._before:
            self._before = before
            self._say(f"held-out  before: {evaluation_line(before or {})}")
        for line in self._metrics.lines():
            if line not in self._seen:
                self._seen.add(line)
                self._step(json.loads(line))
        if time.monotonic() - self._said > _SILENCE_SECONDS:
            doing = "working on a step or an evaluation" if self._seconds else "loading models, then the first step"
            self._say(f"{self._kind:<9} {doing} ({duration(time.monotonic() - self._started)} so far)")

    def _step(self, row: dict[str, Any]) -> None:
        self._unshown.append(row)
        self._seconds.append(row["time/step"])
        step, evaluated = row["step"], "eval/accuracy" in row
        shown = _SHOWN if self._kind == "grpo" else {"train/loss": "loss {:.3f}"} | _SHOWN
        columns = {key: [r[key] for r in self._unshown if r.get(key) is not None] for key in shown}
        figures = "  ".join(shown[key].format(fmean(values)) for key, values in columns.items() if values)
        always = evaluated or step in (1, self._max_steps)
        if self._steps.reach(step, figures, always=always, pace=fmean(self._seconds)):
            self._unshown, self._said = [], time.monotonic()
        if evaluated:
            self._say(f"held-out  step {step}: {evaluation_line(row)}")
        self._warn_if_flat(row)
        self._warn_of_grading(row)

    def _warn_if_flat(self, row: dict[str, Any]) -> None:
        teaches_nothing = row.get("reward/equal_groups") == 1 and "policy/teacher_kl" not in row
        self._flat = self._flat + 1 if teaches_nothing else 0
        if self._flat % (10 * _FLAT_STEPS) == _FLAT_STEPS:
            self._say(
                f"warning: for {self._flat} steps, the episodes of each problem have all had the same reward "
                f"(now {row['reward/mean']:.2f} on average), so the rewards teach nothing. The problems may be too "
                f"hard or too easy, or a reward may be constant. See the episodes in {self._run.path / 'trajectories'}."
            )

    def _warn_of_grading(self, row: dict[str, Any]) -> None:
        """Tells of every evaluation whose grading failed, and of training's at most once in a hundred steps."""
        warnings = grading_warnings(row, "eval/")
        if row["step"] >= self._quiet_until and (of_training := grading_warnings(row, "grading/")):
            warnings, self._quiet_until = warnings + of_training, row["step"] + 100
        for warning in warnings:
            self._say(f"warning: at step {row['step']}, {warning}")

    def _say(self, line: str) -> None:
        say(line)
        self._said = time.monotonic()
