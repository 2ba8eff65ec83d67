"""Writes the paper's three kinds of SFT trace, from the ground truth of one episode of the oracle."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from metareason_rl.avr import tally_traces
from metareason_rl.avr.environment import AVREnvironment, listing
from metareason_rl.avr.scripted_agents import best_option, boxed
from metareason_rl.avr.state import Option, State, View
from metareason_rl.config.environments import AVROptions
from metareason_rl.data.traces import Trace, replay
from rollouts.errors import BadProblem
from rollouts.messages import Message, Picture
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Problem


async def traces_of(problem: Problem, sandbox: Sandbox, options: AVROptions) -> list[Trace]:
    """Plays the oracle's episode of a problem, and returns its caption, views and decision traces."""
    environment = AVREnvironment(problem, sandbox, options)
    decisions, trajectory = await replay(problem, environment, _decisions(environment))
    system = tuple(message for message in trajectory.prompt if message.role == "system")
    if options.reasons == "tally":
        captions = [tally_traces.caption(state, view) for state, view in environment.history]
    else:
        captions = [_caption(*random.Random(problem.id).choice(environment.history))]
    return [
        *(Trace(problem.id, "caption", caption) for caption in captions),
        Trace(problem.id, "views", system + _views(environment)),
        replace(decisions, kind="decision"),
    ]


def _listed(items: Iterable[object], nothing: str = "nothing") -> str:
    *first, last = [str(item) for item in items if item] or [nothing]
    return f"{', '.join(first)} and {last}" if first else last


def _things(state: State, spots: Iterable[int]) -> str:
    things = (state.scene.spots[index].thing for index in spots)
    return _listed(sorted(map(str, filter(None, things))), "no small object")


def _places(state: State, spots: Iterable[int]) -> str:
    covers = (state.scene.spots[index].cover for index in spots)
    return _listed(sorted(f"what is {cover.where}" for cover in covers if cover))


def _caption(state: State, view: View) -> tuple[Message, ...]:
    shown = [body for body in state.bodies() if body.size != "small" or body.spot in view.spots]
    names = sorted(f"a {body.size} {body.colour} {body.shape}" for body in shown)
    return Message("user", (view.picture, "Describe the scene.")), Message("assistant", (f"I see {_listed(names)}.",))


def _views(environment: AVREnvironment) -> tuple[Message, ...]:
    """Returns an exchange that shows all the views at once, and then asks the question."""
    (first, opening), *later = environment.history
    shown: list[str | Picture] = [opening.picture]
    findings, seen = [f"The first view shows {_things(first, first.seen)}."], first.seen
    for number, (option, (state, view)) in enumerate(zip(environment.actions, later, strict=True), 2):
        shown += [f"\n{option.text}\n", view.picture]
        findings.append(f"View {number} adds {_things(state, state.seen - seen)}.")
        seen = state.seen
    options = environment.view.options
    answer = best_option(environment.state, options)
    reasons = _styled(
        environment.options, environment.state, answer, f"{' '.join(findings)} So the answer is {answer.text}.\n"
    )
    asked = f"{environment.problem.question}\n{listing(options)}"
    return Message("user", (*shown, asked)), Message("assistant", (reasons + boxed(answer),))


def _decisions(environment: AVREnvironment) -> Iterator[str]:
    while True:
        state, options = environment.state, environment.view.options
        option = best_option(state, options)
        if option.action and not option.exposes & state.wanted:
            raise BadProblem(f"problem {environment.problem.id}: no action on offer reveals what the question needs")
        yield _styled(environment.options, state, option, _reasons(state, options, option)) + boxed(option)


def _styled(options: AVROptions, state: State, choice: Option, sentences: str) -> str:
    if options.reasons == "tally":
        return tally_traces.reasons(state, choice)
    return sentences if options.reasons else ""


def _reasons(state: State, options: Sequence[Option], choice: Option) -> str:
    """Returns reasoning in sentences: what is uncertain, what each action would reveal, and the choice."""
    lines = [f"So far I have seen {_things(state, state.seen)}."]
    if not state.wanted:
        return f"{lines[0]} Nothing unseen could change the answer, so I choose {choice.letter}.\n"
    lines[0] += f" I have not seen {_places(state, state.wanted)}, so the answer is still open."
    lines += [
        f"{option.letter} would show {_places(state, option.exposes) if option.exposes else 'nothing new'}."
        for option in options
        if option.action
    ]
    return "\n".join([*lines, f"{choice.letter} reveals the most of what I need.\n"])
