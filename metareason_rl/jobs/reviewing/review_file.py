"""The file under review. Every change writes all of it again, so it is always a whole file of problems."""

import json
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from metareason_rl.data import decisions
from metareason_rl.data.confidence import CONFIDENCE, DOUBTS, least_sure_first
from metareason_rl.data.decisions import REJECTED_FIGURE, VERDICT, Row, verdict_of
from metareason_rl.data.pictures import load_original, under_figure, upright
from metareason_rl.data.problems import write_problems
from metareason_rl.figures.figure import Figure
from metareason_rl.files.writing import write_rows
from metareason_rl.runs.fingerprint import digest
from rollouts.errors import BadProblem, UserError
from rollouts.messages import Picture
from rollouts.trajectory import Problem

_LONGEST = 2048  # pixels of a picture's longer side


def can_be_reviewed(problem: Problem) -> bool:
    """Returns whether a problem has a picture, and either no figure or one that lies on it."""
    return bool(problem.image) and ("figure" not in problem.extra or "picture" in problem.extra["figure"])


class ReviewFile:
    """Problems are known by their places in the file. Any thread may call a method."""

    def __init__(self, problems: Sequence[Problem], path: Path, warnings: Callable[[Problem], list[str]]) -> None:
        write_problems(problems, path)
        self.path, self._problems, self._warnings = path, problems, warnings
        self._stamp = self._stamp_now()
        self._rows: list[Row] = [json.loads(line) for line in path.read_bytes().splitlines()]
        self._earlier: defaultdict[int, list[Row]] = defaultdict(list)
        self._lock = threading.Lock()
        self.order = sorted(
            (index for index, problem in enumerate(problems) if can_be_reviewed(problem)),
            key=lambda index: (bool(verdict_of(problems[index])), least_sure_first(problems[index])),
        )
        """The problems to review: the least sure first, and last those that an earlier review has decided."""

    def listing(self) -> list[dict[str, Any]]:
        """Returns a few fields of each problem to review, in order."""
        return [{"index": i, "id": self._rows[i]["id"], "verdict": self._rows[i].get(VERDICT)} for i in self.order]

    def entry(self, index: int) -> dict[str, Any]:
        """Returns all that the page shows of a problem, but for its picture."""
        row, problem = self._rows[index], self._problems[index]
        figure = row.get("figure") or row.get(REJECTED_FIGURE)
        try:
            if not figure:
                figure = {"points": {}, "picture": upright(problem, _LONGEST).size}
            warnings = self._warnings(replace(problem, extra={"figure": figure})) if row.get("figure") else []
        except BadProblem as error:
            warnings = [str(error)]
        return {
            "index": index,
            "id": problem.id,
            "question": problem.question,
            "figure": figure or {"points": {}, "picture": [1, 1]},
            "verdict": row.get(VERDICT),
            "confidence": row.get(CONFIDENCE),
            "note": row.get(DOUBTS) if row.get("figure") or row.get(VERDICT) else row.get("solver_reason"),
            "warnings": warnings,
            "version": _version(row),
        }

    def picture(self, index: int) -> Picture:
        return load_original(self._problems[index], _LONGEST)

    def change(self, index: int, version: str, action: str, figure: object = None) -> None:
        """Applies `accept`, `reject`, `correct` or `undo` to a problem as it was at `version`, and saves the file."""
        with self._lock:
            before = self._rows[index]
            if version != _version(before):
                raise UserError("this problem was changed in another window, and is now shown as it is")
            if self._stamp_now() != self._stamp:
                raise UserError(f"something else has changed {self.path}; start `data review` again")
            rows = list(self._rows)
            rows[index] = self._changed(index, action, figure)
            write_rows(self.path, rows)
            self._rows, self._stamp = rows, self._stamp_now()
            if action == "undo":
                self._earlier[index].pop()
            else:
                self._earlier[index].append(before)

    def _changed(self, index: int, action: str, figure: object) -> Row:
        row = self._rows[index]
        if action == "reject":
            return decisions.rejected(row)
        if action == "undo":
            if not self._earlier[index]:
                raise UserError("there is nothing to undo in this problem")
            return self._earlier[index][-1]
        if action == "accept":
            row = decisions.accepted(row)
            self._checked(index, row["figure"])
            return row
        return decisions.corrected(row, self._checked(index, figure).to_json())

    def _checked(self, index: int, figure: object) -> Figure:
        """Reads a figure, and raises a `UserError` if a later command would refuse it."""
        checked = Figure.from_json(figure)
        if not under_figure(self._problems[index], checked, _LONGEST, 0):
            raise UserError("the figure must lie on the problem's picture")
        return checked

    def _stamp_now(self) -> tuple[int, ...]:
        if not os.path.exists(self.path):
            return ()
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


def _version(row: Row) -> str:
    return digest([json.dumps(row)])
