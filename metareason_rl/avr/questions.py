"""The six kinds of question, and the answers that are still possible while some spots are unseen."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from metareason_rl.avr.scene import VALUES, Colour, Shape, Spot, Thing
from metareason_rl.config.environments import Attribute, Kind

THINGS = [Thing(colour, shape) for colour in VALUES["colour"] for shape in VALUES["shape"]]  # type: ignore[arg-type]


@dataclass(frozen=True)
class Sort:
    """The small objects of a colour, a shape or both."""

    colour: Colour | None = None
    shape: Shape | None = None

    def holds(self, thing: Thing | None) -> bool:
        """Returns whether an object is of this colour and shape."""
        return thing is not None and self.colour in (None, thing.colour) and self.shape in (None, thing.shape)

    def __str__(self) -> str:
        return " ".join(filter(None, ("small", self.colour, self.shape or "object")))


@dataclass(frozen=True)
class Question:
    """A question about a scene's small objects.

    A query asks for an attribute of one object. Every other kind is about a sum over all the small objects.
    """

    kind: Kind
    first: Sort = Sort()
    second: Sort | None = None
    sign: Literal[1, -1] = 1
    """Of the second sort in the sum."""
    exceeds: int | None = None
    """If set, the question is whether the sum is greater than this."""
    attribute: Attribute | None = None
    spot: int | None = None
    """The spot that a query names. Without one, it is about the only object of the first sort."""

    def text(self, spots: Sequence[Spot]) -> str:
        """Returns the question in words."""
        first, second = self.first, self.second
        total = f"the number of {first}s {'plus' if self.sign > 0 else 'minus'} the number of {second}s"
        cover = None if self.spot is None else spots[self.spot].cover
        return {
            "query": f"What {self.attribute} is the {first}{f' {cover.where}' if cover else ''}?",
            "exist": f"Is there a {first}?",
            "counting": f"How many {first}s are there?",
            "compare": f"Are there more {first}s than {second}s?",
            "math_counting": f"What is {total}?",
            "math_compare": f"Is {total} greater than {self.exceeds}?",
        }[self.kind]

    def possible(self, spots: Sequence[Spot], seen: Collection[int]) -> set[str]:
        """Returns the answers that some filling of the unseen spots would give. Empty if a query has no one subject."""
        unseen = [index for index in range(len(spots)) if index not in seen and self.is_about(index)]
        if self.attribute:
            found = [spots[index].thing for index in seen if self.is_about(index)]
            values = [getattr(thing, self.attribute) for thing in found if self.first.holds(thing)]
            return set(values if len(values) == 1 else VALUES[self.attribute] if unseen and not values else ())
        sums = {sum(self._weight(spots[index].thing) for index in seen)}
        for _ in unseen:  # no sort holds every thing, so an empty spot adds no further case
            sums = {total + weight for total in sums for weight in _weights(self)}
        return {str(total) if self.exceeds is None else "yes" if total > self.exceeds else "no" for total in sums}

    def is_about(self, spot: int) -> bool:
        """Returns whether what a spot holds can bear on the answer."""
        return self.spot in (None, spot)

    def _weight(self, thing: Thing | None) -> int:
        return self.first.holds(thing) + (self.sign if self.second and self.second.holds(thing) else 0)


@lru_cache(maxsize=64)
def _weights(question: Question) -> set[int]:
    return set(map(question._weight, THINGS))


def draw_question(
    kind: Kind, attributes: Sequence[Attribute], most: int, hidden: bool, rng: random.Random
) -> tuple[Question, list[str]]:
    """Returns a random question with its candidate answers, for a scene that is yet to be made.

    No count is above `most`.
    """
    attribute = rng.choice(attributes)
    other: dict[str, Any] = {name: rng.choice(VALUES[name]) for name in attributes if name != attribute}
    if kind == "query":
        spot = 0 if hidden and (not other or rng.random() < 0.5) else None
        subject = Sort(**other) if spot is None else Sort()
        return Question(kind, subject, attribute=attribute, spot=spot), rng.sample(VALUES[attribute], 3)
    both = other if rng.random() < 0.3 else {}
    values: list[Any] = rng.sample(VALUES[attribute], 2)
    first, second = (Sort(**both, **{attribute: value}) for value in values)
    sign: Any = rng.choice((1, -1))
    size = min(3, most + 1)
    low = rng.randint(0, most + 1 - size)
    counts, yes_no = [str(count) for count in range(low, low + size)], ["yes", "no"]
    return {
        "exist": (Question(kind, first, exceeds=0), yes_no),
        "counting": (Question(kind, first), counts),
        "compare": (Question(kind, first, second, -1, exceeds=0), yes_no),
        "math_counting": (Question(kind, first, second, sign), counts),
        "math_compare": (Question(kind, first, second, sign, exceeds=rng.randrange(min(3, most))), yes_no),
    }[kind]
