"""Writes traces for `avr.reasons=tally`: counts in place of sentences, for a policy that knows no language."""

from metareason_rl.avr.questions import THINGS, Sort
from metareason_rl.avr.scene import VALUES
from metareason_rl.avr.state import Option, State, View
from rollouts.messages import Message

BROAD = [Sort(**{name: value}) for name, values in VALUES.items() for value in values]  # type: ignore[arg-type]
NARROW = [Sort(thing.colour, thing.shape) for thing in THINGS]
COVERS = [
    f"{size} {colour} {shape}"
    for size in ("tall", "flat")
    for colour in VALUES["colour"]
    for shape in ("block", "cylinder")
]
LOOKING, ANSWERING = "I look further.\n", "I answer now.\n"
COUNT = "Count the objects."


def _line(name: object, count: int) -> str:
    return f"{name}: {count}\n"


def caption(state: State, view: View) -> tuple[Message, ...]:
    """Returns a captioning exchange that counts a view's small objects by shape and colour, then the large ones."""
    things = [state.scene.spots[index].thing for index in view.spots]
    colours = {thing.colour for thing in things if thing}
    sorts = [*BROAD, *(sort for sort in NARROW if sort.colour in colours)]
    lines = [_line(sort, sum(map(sort.holds, things))) for sort in sorts]
    covers = [body for body in state.bodies() if body.size != "small"]
    covers.sort(key=lambda body: VALUES["colour"].index(body.colour))
    lines += [_line("large object", len(covers)), *(_line(f"{b.size} {b.colour} {b.shape}", 1) for b in covers)]
    return Message("user", (view.picture, COUNT)), Message("assistant", ("".join(lines),))


def reasons(state: State, choice: Option) -> str:
    """Returns reasoning as counts: the objects in question that were seen, and the spots still unseen."""
    question, spots = state.question, state.scene.spots
    about = set(filter(question.is_about, range(len(spots))))
    things = [spots[index].thing for index in about & state.seen]
    if question.attribute:
        found = [getattr(thing, question.attribute) for thing in things if thing and question.first.holds(thing)]
        lines = [_line(found[0] if found else question.first, len(found))]
    else:
        sorts = [sort for sort in (question.first, question.second) if sort]
        counts = [sum(map(sort.holds, things)) for sort in sorts]
        lines = list(map(_line, sorts, counts))
        if question.second:
            lines.append(_line("result", counts[0] + question.sign * counts[1]))
    return "".join([*lines, _line("unseen", len(about - state.seen)), LOOKING if choice.action else ANSWERING])
