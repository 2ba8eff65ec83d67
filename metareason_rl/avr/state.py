"""A scene in the middle of an episode: what has been moved, what has been seen, and what can be done next."""

import random
from dataclasses import dataclass, replace
from typing import Literal, Self

from metareason_rl.avr.camera import HIGH, LOW, TURN, Camera
from metareason_rl.avr.questions import Question
from metareason_rl.avr.scene import HEIGHTS, VALUES, Body, Scene
from rollouts.messages import Picture


@dataclass(frozen=True)
class Action:
    name: Literal["pick", "move_object", "move_viewer", "rotate_viewer"]
    text: str
    target: Camera | int | None
    """Where the viewer goes, or the spot whose cover is handled, or None if there is no such object."""


@dataclass(frozen=True)
class Option:
    letter: str
    text: str
    action: Action | None = None
    """None for an answer."""
    exposes: frozenset[int] = frozenset()
    """The unseen spots that the action would bring into view."""


@dataclass(frozen=True)
class View:
    picture: Picture
    spots: frozenset[int]
    """Those in view."""
    options: tuple[Option, ...]


@dataclass(frozen=True)
class State:
    scene: Scene
    question: Question
    candidates: tuple[str, ...]
    """The answers on offer."""
    camera: Camera
    seen: frozenset[int]
    picked: tuple[int, ...] = ()
    moved: tuple[int, ...] = ()
    steps: int = 0

    @classmethod
    def first(cls, scene: Scene, question: Question, candidates: tuple[str, ...]) -> Self:
        plain = frozenset(index for index, spot in enumerate(scene.spots) if not spot.cover)
        return cls(scene, question, candidates, Camera(), plain)

    @property
    def possible(self) -> list[str]:
        """The candidates that agree with all that has been seen."""
        answers = self.question.possible(self.scene.spots, self.seen)
        return [candidate for candidate in self.candidates if candidate in answers]

    @property
    def wanted(self) -> frozenset[int]:
        """The unseen spots that bear on the answer. There are none once the agent has seen enough."""
        unseen = set(range(len(self.scene.spots))) - self.seen
        return frozenset(filter(self.question.is_about, unseen if len(self.possible) > 1 else ()))

    def bodies(self, probes: bool = False) -> list[Body]:
        """Returns the objects as they now stand.

        With `probes`, a block stands for whatever a spot holds, so that what comes of it tells nothing of that.
        """
        bodies, places = [], dict(zip(self.moved, self.scene.free, strict=False))
        for index, spot in enumerate(self.scene.spots):
            if probes:
                bodies.append(Body(index, "small", "red", "block", spot.at))
            elif spot.thing:
                bodies.append(Body(index, "small", spot.thing.colour, spot.thing.shape, spot.at))
            if (cover := spot.cover) and index not in self.picked:
                above = HEIGHTS["small"] if cover.size == "flat" and index not in places else 0
                bodies.append(Body(index, cover.size, cover.colour, cover.shape, places.get(index, cover.at), above))
        return bodies

    def actions(self) -> list[Action]:
        """Returns the actions that the agent can take now."""
        camera = self.camera
        height, way = (HIGH, "up") if camera.elevation == LOW else (LOW, "down")
        actions = [
            Action("move_viewer", f"Move the viewer {way}", replace(camera, elevation=height)),
            Action("move_viewer", "Move the viewer closer", replace(camera, closeness=camera.closeness + 1)),
            Action("move_viewer", "Move the viewer back", replace(camera, closeness=camera.closeness - 1)),
            Action("rotate_viewer", "Rotate the viewer left", replace(camera, azimuth=camera.azimuth - TURN)),
            Action("rotate_viewer", "Rotate the viewer right", replace(camera, azimuth=camera.azimuth + TURN)),
        ]
        for name, spot in self._names():
            actions.append(Action("pick", f"Pick the {name}", spot))
            if len(self.moved) < len(self.scene.free):
                actions.append(Action("move_object", f"Move the {name} aside", spot))
        return actions

    def after(self, action: Action, exposed: frozenset[int] = frozenset()) -> Self:
        """Returns the state after an action that exposes these spots."""
        state, target = replace(self, seen=self.seen | exposed, steps=self.steps + 1), action.target
        if isinstance(target, Camera):
            return replace(state, camera=target)
        if target is None:
            return state
        if action.name == "pick":
            return replace(state, picked=(*self.picked, target))
        return replace(state, moved=(*self.moved, target))

    def _names(self) -> list[tuple[str, int | None]]:
        """Returns a large object of each colour, with its spot, or None if it is not on the table.

        So the words do not say what the scene holds. No action names a small object, which might be the answer.
        """
        rng = random.Random(self.scene.seed)
        names: dict[str, tuple[str, int | None]] = {
            colour: (f"{rng.choice(('tall', 'flat'))} {colour} {rng.choice(('block', 'cylinder'))}", None)
            for colour in VALUES["colour"]
        }
        for index, spot in enumerate(self.scene.spots):
            if spot.cover:
                names[spot.cover.colour] = str(spot.cover), None if index in self.picked else index
        return list(names.values())
