"""Defines, reads and writes traces, which are whole conversations for SFT."""

from __future__ import annotations

import asyncio
import itertools
import json
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from metareason_rl.data.messages import PictureFolder, messages_from_json, messages_to_json
from metareason_rl.files.reading import read_json_lines
from metareason_rl.files.writing import write_rows
from rollouts.environment import Environment, Opening
from rollouts.episode import run_episode
from rollouts.errors import UserError
from rollouts.messages import Message
from rollouts.policy import Reply, Sampling
from rollouts.trajectory import Problem, StopReason, Tokens, Trajectory

if TYPE_CHECKING:
    from rollouts.transcript import ChatFormat

VERSION = 1


@dataclass(frozen=True)
class Trace:
    id: str
    kind: str
    messages: tuple[Message, ...]
    tools: tuple[Mapping[str, Any], ...] = ()
    untaught: tuple[int, ...] = ()
    """The places in `messages` of replies that carry no loss, such as a mistake that the trace recovers from."""

    @classmethod
    def of(cls, episode: Trajectory, tools: Sequence[Mapping[str, Any]], refused: Collection[int] = ()) -> Trace:
        """Returns an episode as a trace. `refused` numbers the turns whose calls are not to be learned."""
        messages, untaught = list(episode.prompt), []
        for number, turn in enumerate(episode.turns):
            if number in refused and turn.calls:
                untaught.append(len(messages))
            messages += [Message("assistant", (turn.text,)), *turn.observation]
        kind = "interleaved" if len(episode.turns) > 1 else "text"
        return cls(episode.problem.id, kind, tuple(messages), tuple(tools), tuple(untaught))

    def tokens(self, chat: ChatFormat) -> Tokens:
        """Returns exactly the ids and loss mask of a rollout in which the policy writes the same text."""
        from rollouts.transcript import Transcript

        replies = [index for index, message in enumerate(self.messages) if message.role == "assistant"]
        transcript = Transcript(chat.opening(Opening(self.messages[: replies[0]], self.tools)))
        for index, following in zip(replies, [*replies[1:], None], strict=True):
            given, ids = chat.lesson(self.messages[index].text, transcript.in_thought)
            transcript.write(given, [0.0] * len(given), version=-1)
            transcript.write(ids, [0.0] * len(ids), version=-1 if index in self.untaught else 0)
            if following is not None:
                transcript.read(chat.observation(self.messages[index + 1 : following], self.messages[index].text))
        return transcript.tokens()

    def to_json(self, pictures: PictureFolder) -> dict[str, Any]:
        messages = messages_to_json(self.messages, pictures)
        for index in self.untaught:
            messages[index]["weight"] = 0
        return {"version": VERSION, "id": self.id, "kind": self.kind, "messages": messages, "tools": self.tools}


class _Script:
    """A policy that says given turns."""

    def __init__(self, turns: Iterable[str]) -> None:
        self._turns = iter(turns)
        self.said = 0
        self.tools: tuple[Mapping[str, Any], ...] = ()

    def converse(self, opening: Opening, sampling: Sampling) -> _Script:
        self.tools = opening.tools
        return self

    async def reply(self) -> Reply:
        text = next(self._turns, None)
        if text is None:
            return Reply("", StopReason.NO_ANSWER)
        self.said += 1
        return Reply(text)

    def observe(self, messages: Sequence[Message]) -> bool:
        return True

    def tokens(self) -> Tokens:
        return Tokens()


async def replay(problem: Problem, environment: Environment, turns: Iterable[str]) -> tuple[Trace, Trajectory]:
    """Plays `turns` through the real environment, so that the trace holds what a rollout would have been shown.

    Each turn is taken only when it is due, so a generator can look at the environment first.
    """
    script = _Script(turns)
    trajectory = await run_episode(problem, environment, script, Sampling(max_turns=sys.maxsize))
    refused = problem.extra.get("refused_turns") or ()
    trace = Trace.of(replace(trajectory, turns=trajectory.turns[: script.said]), script.tools, refused)
    return trace, trajectory


def picture_folder(path: Path) -> PictureFolder:
    """Returns the folder for the pictures of a file of traces."""
    return PictureFolder(path.parent, f"{path.stem}-pictures")


def write_traces(traces: Iterable[Trace], path: Path) -> None:
    pictures = picture_folder(path)
    write_rows(path, (trace.to_json(pictures) for trace in traces))


def holds_traces(path: Path) -> bool:
    """Returns whether a file's first row is a trace and not a problem."""
    try:
        _, row = next(read_json_lines(path), (0, {})) if path.is_file() else (0, {})
    except (UserError, OSError):
        return False  # another format, or a fault that the importers will name
    return "messages" in row and not row.keys() & {"answer", "ground_truth", "reward_model"}


class TraceFiles(Sequence[Trace]):
    """One role's traces in several files. Rows are checked at once; pictures are read when a trace is asked for."""

    def __init__(self, paths: Iterable[str], role: str = "reasoner", kinds: Collection[str] = ()) -> None:
        """Reads and checks the rows. With `kinds`, it keeps only traces of those kinds."""
        self.rows: list[tuple[PictureFolder, dict[str, Any]]] = []
        tools: dict[str, Any] = {}
        for path in map(Path, paths):
            pictures, before = picture_folder(path.absolute()), len(self.rows)
            for number, row in read_json_lines(path):
                if fault := next(_faults(row, pictures), None):
                    raise UserError(f"{path}, line {number}: {fault}")
                # Every row repeats the same schemas, which would otherwise be most of the memory.
                row["tools"] = tools.setdefault(json.dumps(row.get("tools")), tuple(row.get("tools") or ()))
                if (row.get("kind") == "converter") == (role == "converter"):
                    self.rows.append((pictures, {"id": f"{path.stem}-{number}", "kind": "text"} | row))
            if len(self.rows) == before:
                raise UserError(f"{path}: holds no traces for the {role}")
        check_kinds(kinds, [row["kind"] for _, row in self.rows])
        self.rows = [(pictures, row) for pictures, row in self.rows if not kinds or row["kind"] in kinds]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        pictures, row = self.rows[index]
        untaught = tuple(place for place, message in enumerate(row["messages"]) if message.get("weight") == 0)
        return Trace(row["id"], row["kind"], messages_from_json(row["messages"], pictures), row["tools"], untaught)


def check_kinds(wanted: Collection[str], present: Iterable[object]) -> None:
    """Raises a `UserError` if a wanted kind of trace is not present."""
    found = sorted(set(map(str, present)))
    if missing := [kind for kind in wanted if kind not in found]:
        raise UserError(f"sft.kinds: there are no traces of the kind {missing[0]!r}, only {', '.join(found)}")


def _faults(row: Mapping[str, Any], pictures: PictureFolder) -> Iterator[str]:
    if row.get("version", VERSION) != VERSION:
        yield f"this trace has version {row['version']}; this release reads version {VERSION}"
    messages = row.get("messages")
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        yield "a trace needs `messages`, a list of objects with `role` and `content`"
        return
    roles = [message.get("role") for message in messages]
    if any(role not in ("system", "user", "assistant", "tool") for role in roles):
        yield "a role must be system, user, assistant or tool"
    if "user" not in roles or roles[-1] != "assistant" or roles.index("assistant") < roles.index("user"):
        yield "a trace must open with the user and end with the assistant"
    if messages and messages[-1].get("weight") == 0:
        yield "the last reply must be taught, so it cannot have a weight of 0"
    for message in messages:
        if message.get("weight") not in (None, 0, 1):
            yield "a message's weight is 0 or 1"
        content = message.get("content")
        if message.get("tool_calls"):
            yield "write calls in the assistant's text, between <tool_call> tags, not in `tool_calls`"
        for part in content if isinstance(content, list) else [{"type": "text", "text": content}]:
            kind = part.get("type") if isinstance(part, dict) else None
            if kind not in ("text", "image") or not isinstance(part.get(kind), str):
                yield 'content is text, or a list of {"type": "text", "text": …} and {"type": "image", "image": …}'
            elif kind == "image" and message["role"] in ("assistant", "system"):
                yield "only user and tool messages can hold pictures"
            elif kind == "image" and not (pictures.root / part["image"]).is_file():
                yield f"the picture {part['image']} is not a file"


async def in_batches(work: Iterable[Any], size: int = 256) -> list[Any]:
    """Awaits coroutines a few hundred at a time, and returns their results in order."""
    results: list[Any] = []
    coroutines = iter(work)
    while batch := list(itertools.islice(coroutines, size)):
        results += await asyncio.gather(*batch)
    return results
