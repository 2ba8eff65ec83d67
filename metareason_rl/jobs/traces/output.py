"""Writes the files of `data traces`, and counts what they hold."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from metareason_rl.data.traces import Trace, picture_folder
from metareason_rl.files.writing import write_rows
from metareason_rl.task import SetAside
from rollouts.errors import UserError

Result = dict[str, Any]
"""What one problem gave, as JSON: its `traces`, and what was `set_aside`."""


@dataclass
class Summary:
    kinds: Counter[str] = field(default_factory=Counter)
    reasons: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By stage and reason."""
    problems: Counter[str] = field(default_factory=Counter)
    """By whether they gave all their traces, some, or none."""


def set_aside_path(output: Path) -> Path:
    return output.with_suffix(".set-aside.jsonl")


def result_of(traces: Iterable[Trace], set_aside: Iterable[SetAside], output: Path) -> Result:
    """Saves the traces' pictures beside `output`, and returns the problem's result."""
    pictures = picture_folder(output)
    return {"traces": [trace.to_json(pictures) for trace in traces], "set_aside": [one._asdict() for one in set_aside]}


def write_results(results: Iterable[Result], output: Path) -> Summary:
    """Writes `output`, unless there is no trace for it, and the set-aside file."""
    summary, set_aside = Summary(), []

    def traces() -> Iterator[dict[str, Any]]:
        for result in results:
            messages = (message for trace in result["traces"] for message in trace["messages"])
            for picture in picture_folder(output).named_in(messages):
                if not picture.is_file():
                    raise UserError(f"{picture}: is gone; delete the journals beside {output} to start again")
            summary.kinds.update(trace["kind"] for trace in result["traces"])
            summary.reasons.update((failure["stage"], failure["reason"]) for failure in result["set_aside"])
            summary.problems["none" if not result["traces"] else "some" if result["set_aside"] else "all"] += 1
            set_aside.extend(result["set_aside"])
            yield from result["traces"]

    rows = traces()
    if first := next(rows, None):
        write_rows(output, itertools.chain([first], rows))
    write_rows(set_aside_path(output), set_aside)
    return summary
