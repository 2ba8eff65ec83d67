"""Builds what the agent observes in a state: its picture, the spots in view, and its options."""

import random
import string

from metareason_rl.avr import simulator
from metareason_rl.avr.state import Action, Option, State, View
from rollouts.messages import Picture

SEEN_AREA = 0.9
"""A spot is seen once this much of a block there is in view, in faces: about two thirds of its outline."""


def look(state: State, pixels: int) -> View:
    """Renders a state, and returns its picture, the spots in view and the options."""
    image = simulator.render(state.bodies(), state.camera, state.scene.table, pixels)
    return View(Picture.of(image), spots_in_view(state) if state.steps else state.seen, options(state))


def spots_in_view(state: State) -> frozenset[int]:
    """Returns the spots that the camera can see."""
    bodies = state.bodies(probes=True)
    areas = simulator.visible_areas(bodies, state.camera, state.scene.table)
    return frozenset(b.spot for b, area in zip(bodies, areas, strict=True) if b.size == "small" and area >= SEEN_AREA)


def options(state: State) -> tuple[Option, ...]:
    """Returns a step's options, shuffled: the right answer, three to five distractors, and one or two leads.

    A distractor is a wrong answer, or an action that exposes nothing. A lead exposes a spot, and the first one a spot
    that bears on the question. Where too few leads are left, idle actions fill in: a shorter list would tell the agent
    when to stop.
    """
    rng = random.Random(f"{state.scene.seed}/{state.steps}")
    idle_count, lead_count = rng.randint(3, 5) - (len(state.candidates) - 1), rng.randint(1, 2)
    actions, wanted = state.actions(), state.wanted
    rng.shuffle(actions)
    all_seen = len(state.seen) == len(state.scene.spots)
    idle: list[tuple[Action, frozenset[int]]] = []
    leads: list[tuple[Action, frozenset[int]]] = []
    for action in actions:
        futile = all_seen or action.target is None
        exposes = frozenset() if futile else spots_in_view(state.after(action)) - state.seen
        (leads if exposes else idle).append((action, exposes))
        leads.sort(key=lambda lead: not lead[1] & wanted)
        if len(idle) >= idle_count and len(leads) >= lead_count and (not wanted or leads[0][1] & wanted):
            break
    ranked = leads[:lead_count] + idle + leads[lead_count:]
    rows = [(action.text, action, exposes) for action, exposes in ranked[: idle_count + lead_count]]
    mixed = [*rows, *((answer, None, frozenset[int]()) for answer in state.candidates)]
    rng.shuffle(mixed)
    return tuple(Option(letter, *row) for letter, row in zip(string.ascii_uppercase, mixed, strict=False))
