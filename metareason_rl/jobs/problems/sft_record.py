"""Records which problems an SFT run trained on, and finds them again among others, whatever their ids."""

import asyncio
import base64
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from metareason_rl.config.schema import Config
from metareason_rl.data.duplicates import plain_text
from metareason_rl.data.picture_copies import DETAIL, is_copy
from metareason_rl.data.pictures import upright
from metareason_rl.data.traces import TraceFiles, holds_traces, in_batches
from metareason_rl.files.reading import read_json_lines
from metareason_rl.files.writing import write_rows
from metareason_rl.jobs.problems.preparing import prepared
from metareason_rl.runs import migrations
from metareason_rl.runs.directory import RunDirectory, run_of
from metareason_rl.task import Task
from rollouts.trajectory import Problem

_KEY = 24
"""Traces are looked up by this many characters at the start of their question."""

_ROW_NUMBER = re.compile(r"(?:row-)?\d+")
"""Other files have such an id too, so it does not show that two problems are the same."""


def record(run: RunDirectory, trace_files: Sequence[str]) -> None:
    """Writes what each trace asks in the run's `seen.jsonl`, which outlasts the files of traces."""
    write_rows(run.seen, _rows(trace_files))


def seen_by(config: Config, task: Task, problems: Sequence[Problem]) -> set[str]:
    """Returns the ids of the problems that the config's model, or a model that it descends from, saw in SFT."""
    by_start: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for run in _ancestors(config.model.name):
        for row in _recorded(run):
            by_start[row["text"][:_KEY]].append(row)
    alike = {problem.id: list(_with_the_question(problem, by_start)) for problem in problems}
    if not (suspects := [problem for problem in problems if alike[problem.id]]):
        return set()

    async def was_seen(problem: Problem) -> bool:
        rows = alike[problem.id]
        ids = (problem.id, problem.id.removeprefix(f"{problem.source}/"))
        if not _ROW_NUMBER.fullmatch(ids[1]) and any(row["id"] in ids for row in rows):
            return True
        opening = await task.environment(problem, sandbox).open()
        forms = [picture.open() for message in opening.messages for picture in message.pictures]
        forms += [upright(problem, 2 * DETAIL)] if problem.image else []
        if not forms:
            return any(not row["picture"] for row in rows)
        recorded = (_decoded(row["picture"]) for row in rows if row["picture"])
        return any(is_copy(form, picture) for picture in recorded for form in forms)

    with task.sandbox() as sandbox:
        seen = asyncio.run(in_batches(map(was_seen, prepared(config, task, suspects, ask=False))))
    return {problem.id for problem, yes in zip(suspects, seen, strict=True) if yes}


def _with_the_question(problem: Problem, by_start: dict[str, list[dict[str, Any]]]) -> Iterator[dict[str, Any]]:
    """Yields the traces that ask the problem's question. Its choices may follow it there."""
    question = plain_text(problem.question)
    starts = [question[:_KEY]] if len(question) >= _KEY else [key for key in by_start if key.startswith(question)]
    for start in starts:
        for row in by_start.get(start, ()):
            rest = row["text"].removeprefix(question)
            if row["text"].startswith(question) and (not rest or rest.startswith((" A. ", " This problem has"))):
                yield row


def _ancestors(model: str) -> Iterator[RunDirectory]:
    """Yields the run that made a model, the run that made that run's starting model, and so on."""
    visited = set()
    while (run := run_of(model)) and run.path not in visited:
        visited.add(run.path)
        yield from (run, *map(RunDirectory, sorted(run.path.glob("stage-*"))))
        model = run.saved_config()["model"]["name"]


def _recorded(run: RunDirectory) -> Iterable[dict[str, Any]]:
    if run.seen.exists():
        return (row for _, row in read_json_lines(run.seen))
    return _rows([name for name in migrations.unrecorded_traces(run.path, run.read("run")) if holds_traces(Path(name))])


def _rows(trace_files: Sequence[str]) -> Iterator[dict[str, Any]]:
    written = set()
    for name in trace_files:
        if all(row.get("kind") == "converter" for _, row in read_json_lines(Path(name))):
            continue
        for trace in TraceFiles([name]):
            asked = next(message for message in trace.messages if message.role == "user")
            if (key := (trace.id, asked.text, *(picture.digest for picture in asked.pictures[:1]))) not in written:
                written.add(key)
                picture = _encoded(asked.pictures[0].open()) if asked.pictures else None
                yield {"id": trace.id, "text": plain_text(asked.text), "picture": picture}


def _encoded(image: Image.Image) -> str:
    image, buffer = image.convert("RGB"), io.BytesIO()
    image.thumbnail((DETAIL, DETAIL), Image.Resampling.BILINEAR)
    image.save(buffer, "JPEG", quality=75)
    return base64.b64encode(buffer.getvalue()).decode()


def _decoded(text: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(text)))
