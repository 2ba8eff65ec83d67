"""Counts the votes of several answers to one problem. The reference is never consulted."""

from collections import defaultdict
from collections.abc import Sequence

from rewards.answers.checker import check
from rollouts.sandbox import Sandbox

Votes = tuple[tuple[int, ...], ...]
"""For each distinct answer, the places of the episodes that gave it. The commonest answer comes first."""


async def vote(
    answers: Sequence[tuple[str, ...]], choices: Sequence[str] | None, sandbox: Sandbox, question: str = ""
) -> Votes:
    """Groups the answers that the checker finds equal. Each answer is an episode's boxes, and an empty one has no vote.

    Of answers that are equally common, the one that was given first comes first.
    """

    async def passes_for(boxes: tuple[str, ...], other: tuple[str, ...]) -> bool:
        reference = other[0] if len(other) == 1 else other
        return (await check(boxes, reference, choices, sandbox, question)).score == 1

    spellings = defaultdict[tuple[str, ...], list[int]](list)
    for place, boxes in enumerate(answers):
        if any(boxes):
            spellings[boxes].append(place)
    if len(spellings) < 2:
        return tuple(map(tuple, spellings.values()))

    readable: dict[tuple[str, ...], list[int]] = {}
    unreadable = []
    # Rounding makes equality intransitive, so each answer is compared with the commonest spelling of a group.
    for boxes, places in sorted(spellings.items(), key=lambda item: -len(item[1])):
        if not await passes_for(boxes, boxes):  # An answer that is too costly to read costs its deadline only once.
            unreadable.append(places)
            continue
        for other in readable:
            if await passes_for(boxes, other) and await passes_for(other, boxes):
                readable[other] += places
                break
        else:
            readable[boxes] = places
    groups = [tuple(sorted(places)) for places in (*readable.values(), *unreadable)]
    return tuple(sorted(groups, key=lambda places: (-len(places), places[0])))
