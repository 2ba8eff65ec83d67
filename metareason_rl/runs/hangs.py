"""Notices from the ranks' heartbeats that a learner hangs, and says who waits for what."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from metareason_rl.console import duration

WAITING_FOR_ROLLOUTS = "waiting for the rollout workers"

STALL = 10
"""A job hangs after this many times its patience, or its slowest recent step, with no progress."""
FIRST_STALL = 30
"""The same multiple of its patience, until a step has shown how long one takes."""


@dataclass(frozen=True)
class Heartbeat:
    """What one rank last said of itself."""

    rank: int
    host: str
    node: str
    """Ray's id of its node."""
    pid: int
    created: float
    """When its process started, which tells it from a later one with the same pid."""
    sent: float
    """By the rank's own clock. It matters only that it changes."""
    progress: int
    """A count that rises whenever the rank gets anywhere."""
    slowest_step: float | None
    """The seconds of the slowest of its last steps."""
    training: str
    """What its training thread is doing."""
    background: list[str]
    """What its other threads are doing."""
    stacks: str

    @staticmethod
    def path(folder: Path, rank: int) -> Path:
        return folder / f"rank-{rank}.json"

    def write(self, folder: Path) -> None:
        """Replaces the rank's file. Once the job has removed the folder, this fails and does not make it again."""
        draft = folder / f"draft-{self.rank}"
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(self.path(folder, self.rank))

    @classmethod
    def read_all(cls, folder: Path) -> list[Self]:
        beats = []
        for path in folder.glob("rank-*.json"):
            with contextlib.suppress(OSError):  # The rank has just ended, or is replacing its file.
                beats.append(cls(**json.loads(path.read_text())))
        return sorted(beats, key=lambda beat: beat.rank)

    @property
    def waits_for_rollouts(self) -> bool:
        return any(WAITING_FOR_ROLLOUTS in doing for doing in (self.training, *self.background))


@dataclass(frozen=True)
class Hang:
    cause: str
    beats: Sequence[Heartbeat]
    in_rollouts: bool
    """Whether the learner is well and waits for the rollout workers, so that restarting it would not help."""
    silent: Sequence[Heartbeat] = ()
    """The ranks whose heartbeats have stopped."""

    def report(self) -> str:
        """Returns the cause, and then every thread's stack on every rank."""
        ranks = [f"=== Rank {b.rank}, pid {b.pid} on {b.host}: {b.training}\n\n{b.stacks}" for b in self.beats]
        return "\n\n".join([self.cause, *ranks]) + "\n"


class HangDetector:
    """Counts how long each rank has been silent, and how long the job has made no progress."""

    def __init__(self, ranks: int, patience: float, rollout_patience: float = 0) -> None:
        self._ranks, self._patience, self._rollout_patience = ranks, patience, rollout_patience
        self._last: dict[int, Heartbeat] = {}
        self._silent: dict[int, float] = {}
        self._stalled = 0.0

    def look(self, beats: Sequence[Heartbeat], elapsed: float) -> Hang | None:
        """Takes the newest heartbeats, `elapsed` seconds after the last look, and returns the hang if there is one."""
        self._stalled = self._stalled + elapsed if beats else 0
        for beat in beats:
            last = self._last.get(beat.rank)
            self._silent[beat.rank] = self._silent[beat.rank] + elapsed if last == beat else 0
            if not last or (last.pid, last.progress) != (beat.pid, beat.progress):
                self._stalled = 0
            self._last[beat.rank] = beat

        if frozen := [beat for beat in beats if self._silent[beat.rank] > self._patience]:
            causes = [
                f"rank {beat.rank} (pid {beat.pid} on {beat.host}) is frozen: it has been silent for "
                f"{duration(self._silent[beat.rank])}, and was last {beat.training}"
                for beat in frozen
            ]
            return Hang(_sentences([*causes, *(_state(b) for b in beats if b not in frozen)]), beats, False, frozen)

        in_rollouts = len(beats) == self._ranks and any(beat.waits_for_rollouts for beat in beats)
        if self._stalled > self._stall_limit(beats, in_rollouts):
            absent = sorted(set(range(self._ranks)) - {beat.rank for beat in beats})
            states = [*map(_state, beats), *(f"rank {rank} is not running" for rank in absent)]
            return Hang(_sentences([f"no progress for {duration(self._stalled)}", *states]), beats, in_rollouts)
        return None

    def excuse_silence(self, ranks: Sequence[Heartbeat]) -> None:
        """Counts these ranks' silence anew. The limit on a job that makes no progress still holds for them."""
        for beat in ranks:
            self._silent[beat.rank] = 0

    def _stall_limit(self, beats: Sequence[Heartbeat], in_rollouts: bool) -> float:
        steps = [beat.slowest_step for beat in beats if beat.slowest_step is not None]
        limit = STALL * max(self._patience, *steps) if steps else FIRST_STALL * self._patience
        if in_rollouts:  # The pool must have had time to replace a silent engine.
            return max(limit, 2 * self._rollout_patience)
        return limit


def _state(beat: Heartbeat) -> str:
    background = f" (in the background: {'; '.join(beat.background)})" if beat.background else ""
    return f"rank {beat.rank} is {beat.training}{background}"


def _sentences(parts: Sequence[str]) -> str:
    return ". ".join(part[0].upper() + part[1:] for part in parts) + "."
