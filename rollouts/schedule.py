"""Which problems are sampled when, and which finished groups make a batch.

A group admitted under weights v must be trained on by version v + max_staleness. A batch takes the most urgent
finished groups, and waits if a slow one would otherwise miss its turn. So no token is ever too old, and no group
is dropped for being long.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from rollouts.trajectory import Group


@lru_cache(maxsize=4)
def _order(size: int, seed: int, epoch: int) -> list[int]:
    return random.Random(f"{seed}/{epoch}").sample(range(size), size)


def shuffled_index(position: int, size: int, seed: int) -> int:
    """The item at `position` in an endless stream that shuffles the data anew for each epoch."""
    epoch, offset = divmod(position, size)
    return _order(size, seed, epoch)[offset]


@dataclass(frozen=True)
class Cursor:
    """What has been consumed of the stream: every position before `next`, except `pending`."""

    next: int = 0
    pending: Sequence[int] = ()


@dataclass
class Ticket:
    position: int
    deadline: int
    """The last version of the weights that may train on the group."""
    group: Group | None = None
    again: bool = False
    """The group takes its place in a batch, but its problem is not consumed."""


class Schedule:
    def __init__(self, batch_size: int, max_staleness: int, max_steps: int, step: int, cursor: Cursor) -> None:
        self._batch_size, self._max_staleness, self._max_steps = batch_size, max_staleness, max_steps
        self._step = step  # batches taken, which is also the version that trains on the next one
        self._next, self._again = cursor.next, list(cursor.pending)
        self._tickets: dict[int, Ticket] = {}

    @property
    def cursor(self) -> Cursor:
        return Cursor(self._next, sorted([*self._tickets, *self._again]))

    def admit(self, version: int) -> list[Ticket]:
        """The groups that may start, now that every engine holds `version`."""
        deadline = version + self._max_staleness
        room = (min(deadline + 1, self._max_steps) - self._step) * self._batch_size - len(self._tickets)
        admitted = []
        for _ in range(room):
            if not self._again:
                self._again.append(self._next)
                self._next += 1
            admitted.append(Ticket(self._again.pop(0), deadline))
        self._tickets.update((ticket.position, ticket) for ticket in admitted)
        return admitted

    def withdraw(self, ticket: Ticket) -> None:
        """Counts the problem as consumed without training on it, which makes room for another."""
        del self._tickets[ticket.position]

    def take(self) -> list[Group] | None:
        """The next batch, or None if it must wait."""
        tickets = sorted(self._tickets.values(), key=lambda ticket: (ticket.deadline, ticket.position))
        chosen = {ticket.position: ticket.group for ticket in tickets if ticket.group}
        chosen = dict(list(chosen.items())[: self._batch_size])
        rest = [ticket for ticket in tickets if ticket.position not in chosen]
        late = any(self._step + 1 + place // self._batch_size > ticket.deadline for place, ticket in enumerate(rest))
        if late or len(chosen) < self._batch_size:
            return None
        self._again += [position for position in chosen if self._tickets[position].again]
        self._tickets = {ticket.position: ticket for ticket in rest}
        self._step += 1
        return list(chosen.values())
