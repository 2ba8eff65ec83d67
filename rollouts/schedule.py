"""When groups are sampled, and which finished groups make a batch.

A group admitted under weights v must be trained on by version v + max_staleness. A batch takes the most urgent
finished groups, and waits if a slow one would otherwise miss its turn. So no token is ever too old, and no group
is dropped for being long.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rollouts.sampler import Draw, Sampler
from rollouts.trajectory import Group


@dataclass(frozen=True)
class Cursor:
    """What a run has consumed: all that its sampler has drawn, except `pending`."""

    sampler: Mapping[str, Any] = field(default_factory=dict)
    pending: Sequence[Draw] = ()
    hints: Mapping[str, int] = field(default_factory=dict)
    """The level of each problem that has needed a hint."""


@dataclass
class Ticket:
    number: int
    """Tickets are numbered as they are admitted."""
    draw: Draw
    deadline: int
    """The last version of the weights that may train on the group."""
    group: Group | None = None
    again: bool = False
    """The group takes its place in a batch, but its problem is not consumed."""


class Schedule:
    def __init__(
        self, sampler: Sampler, cursor: Cursor, batch_size: int, max_staleness: int, max_steps: int, step: int
    ) -> None:
        self._batch_size, self._max_staleness, self._max_steps = batch_size, max_staleness, max_steps
        self._step = step  # batches taken, which is also the version that trains on the next one
        sampler.restore(cursor.sampler)
        self._sampler, self._again = sampler, [Draw(*d) for d in cursor.pending if Draw(*d) in sampler.problems]
        self._numbers = itertools.count()
        self._tickets: dict[int, Ticket] = {}

    @property
    def cursor(self) -> Cursor:
        return Cursor(self._sampler.state(), [*(ticket.draw for ticket in self._tickets.values()), *self._again])

    def admit(self, version: int) -> list[Ticket]:
        """Returns the groups that may start, now that every engine holds `version`."""
        deadline = version + self._max_staleness
        room = (min(deadline + 1, self._max_steps) - self._step) * self._batch_size - len(self._tickets)
        admitted = []
        for _ in range(room):
            draw = self._again.pop(0) if self._again else self._sampler.draw()
            admitted.append(Ticket(next(self._numbers), draw, deadline))
        self._tickets.update((ticket.number, ticket) for ticket in admitted)
        return admitted

    def withdraw(self, ticket: Ticket) -> None:
        """Counts the problem as consumed without training on it, which makes room for another."""
        del self._tickets[ticket.number]

    def take(self) -> list[Group] | None:
        """Returns the next batch, or None if it must wait."""
        tickets = sorted(self._tickets.values(), key=lambda ticket: (ticket.deadline, ticket.number))
        chosen = {ticket.number: ticket.group for ticket in tickets if ticket.group}
        chosen = dict(list(chosen.items())[: self._batch_size])
        rest = [ticket for ticket in tickets if ticket.number not in chosen]
        late = any(self._step + 1 + place // self._batch_size > ticket.deadline for place, ticket in enumerate(rest))
        if late or len(chosen) < self._batch_size:
            return None
        self._again += [self._tickets[number].draw for number in chosen if self._tickets[number].again]
        self._tickets = {ticket.number: ticket for ticket in rest}
        self._step += 1
        return list(chosen.values())
