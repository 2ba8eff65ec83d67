"""Builds one problem's SFT traces. Each is played through the real environment and graded before it is kept."""

import asyncio
import contextlib
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from metareason_rl.config.environments import GeometryOptions
from metareason_rl.data.pictures import load_original
from metareason_rl.data.traces import Trace, replay
from metareason_rl.figures.figure import Figure, FigureError
from metareason_rl.geometry import converter
from metareason_rl.geometry.environment import GeometryEnvironment
from metareason_rl.geometry.point_names import free_names, mentions
from metareason_rl.geometry.traces.chinese_constructions import Irregular
from metareason_rl.geometry.traces.written_construction import turns_of
from metareason_rl.task import FALSE_CLAIM, SetAside
from rewards.claims import check_claims
from rewards.grading import grade
from rewards.judge import Judge
from rollouts.errors import BadProblem, UserError
from rollouts.messages import CALL_OPEN, Picture
from rollouts.policy import Sampling, Unavailable
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Problem, StopReason, Trajectory

NEEDS_JUDGE = "a proof needs a judge; set judge.model"
Teach = Callable[["Builder", Figure | None, Picture | None], Awaitable[None]]


class Rejected(Exception):
    """Raised when a stage gives nothing fit to train on.

    `reason` is the same for all its kind, so that it can be counted.
    """

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.reason, self.detail = reason, detail


@dataclass(frozen=True)
class TraceSettings:
    """What a trace depends on, besides its problem."""

    options: GeometryOptions
    limits: Sampling
    """The tokens and turns that an episode may have."""
    converter_prompt: str
    rewrite_prompt: str
    keep_false_claims: bool = False


@dataclass
class Builder:
    problem: Problem
    settings: TraceSettings
    sandbox: Sandbox
    judge: Judge | None = None
    traces: list[Trace] = field(default_factory=list)
    set_aside: list[SetAside] = field(default_factory=list)

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Runs one stage of building traces, and records why it failed if it does.

        A rejection ends the stage and is recorded. What was kept before it stays.
        """
        try:
            yield
        except Rejected as error:
            self.reject(name, error)
        except BadProblem as error:
            self.reject(name, Rejected("the picture or figure cannot be shown", str(error)))

    def reject(self, stage: str, error: Rejected) -> None:
        """Records why a stage gave no trace."""
        self.set_aside.append(SetAside(self.problem.id, stage, error.reason, error.detail))

    async def build(self, teach: Teach | None = None) -> None:
        """Builds and checks all of the problem's traces.

        Leaves at least one trace for the reasoner, or the reason why there is none.
        """
        with self.stage("source"):
            figure, picture = await self._shown()
            if figure and picture:
                self._add_pair(figure, picture)
            if "turns" in self.problem.extra:
                await self._add_scripted()
            elif not (self.problem.solution or "").strip():
                raise Rejected("there is no written solution")
            elif not teach and figure and self.settings.options.tools and self.problem.extra.get("auxiliary_text"):
                await self._add_construction(figure, str(self.problem.extra["auxiliary_text"]))
            elif not teach:
                raise Rejected("a written solution needs a teacher; set teacher.model")
            else:
                await teach(self, figure, picture)

    async def _add_scripted(self) -> None:
        """Adds the traces of a problem that brings its own `turns`."""
        turns = self.problem.extra["turns"]
        if not (isinstance(turns, list | tuple) and turns and all(isinstance(turn, str) for turn in turns)):
            raise Rejected("`turns` is not a list of texts")
        with self.stage("replay"):
            # Turns that draw nothing are kept too, or a policy would learn to call a tool whenever it has one.
            if self.settings.options.tools or not (self.problem.solution or any(CALL_OPEN in turn for turn in turns)):
                await self.add(turns)
        if self.problem.solution:
            with self.stage("replay"):
                await self.add([with_answer(self.problem.solution, self.problem.answer)], tools=False)

    async def _add_construction(self, figure: Figure, text: str) -> None:
        """Adds the traces of a written solution whose construction is given apart from it."""
        problem, options = self.problem, self.settings.options
        words = f"{problem.question} {text} {problem.solution}"
        # The solution gives its own names to new points, so the letters that we wrote must make way.
        clashing = [
            name
            for name in figure.written
            if name[0] in re.findall("[A-Z](?![a-z])", words) and name not in mentions(problem.question).points
        ]
        figure = figure.renamed(dict(zip(clashing, free_names(figure.points, words), strict=False)))
        ending = with_answer(str(problem.solution), problem.answer)
        with self.stage("construct"):
            try:
                turns = turns_of(text, figure, options)
            except Irregular as error:
                raise Rejected(*str(error).split(": ", 1)) from None
            await self.add([*turns, ending], figure=figure)
            await self.add([ending], tools=False, figure=figure)

    def _add_pair(self, figure: Figure, picture: Picture) -> None:
        problem = self.problem
        try:
            self.traces.append(
                converter.pair(
                    problem.id, problem.question, picture, figure.as_printed(), self.settings.converter_prompt
                )
            )
        except FigureError as error:
            self.reject("pair", Rejected("the converter cannot write this figure", str(error)))

    async def _shown(self) -> tuple[Figure | None, Picture | None]:
        """Returns the problem's figure, and its own picture or else the figure's render."""
        problem, options = self.problem, self.settings.options
        try:
            figure = GeometryEnvironment(problem, self.sandbox, options).figure
            if problem.image:
                return figure, await asyncio.to_thread(load_original, problem, options.max_picture_size)
        except UserError as error:
            raise Rejected("the picture or figure cannot be read", str(error)) from None
        return figure, await self.render(figure) if figure else None

    async def render(self, figure: Figure) -> Picture:
        """Returns a figure's picture as the environment would show it."""
        problem = replace(
            self.problem, image=self.problem.image if figure.picture else None, extra={"figure": figure.to_json()}
        )
        return (await GeometryEnvironment(problem, self.sandbox, self.settings.options).open()).messages[-1].pictures[0]

    async def add(self, turns: Sequence[str], *, tools: bool = True, figure: Figure | None = None) -> None:
        """Keeps the trace of `turns` if it has only the mistakes in `refused_turns`. `figure` replaces its own."""
        problem, options = self.problem, self.settings.options
        if figure:
            problem = replace(problem, tools=True, extra={**problem.extra, "figure": figure.to_json()})
        if not tools:
            problem = problem.without_tools()
        trace, trajectory = await replay(problem, GeometryEnvironment(problem, self.sandbox, options), turns)
        meant = problem.extra.get("refused_turns") or ()
        calls = (call for number, turn in enumerate(trajectory.turns) if number not in meant for call in turn.calls)
        if refused := next((call for call in calls if not call.ok), None):
            raise Rejected("a call was refused", f"{refused.name}: {refused.message}")
        if len(trajectory.turns) != len(turns):
            raise Rejected("the episode does not end with the last turn", f"it ends in turn {len(trajectory.turns)}")
        await self._check_answer(trajectory)
        if not self.settings.keep_false_claims and (false := (await check_claims(trajectory, self.sandbox)).false):
            raise Rejected(FALSE_CLAIM, false[0].text)
        self.traces.append(trace)

    async def _check_answer(self, trajectory: Trajectory) -> None:
        if trajectory.stop_reason != StopReason.ANSWERED:
            raise Rejected("there is no boxed answer", trajectory.response[-200:])
        graded = await grade(trajectory, self.sandbox, self.judge)
        if graded.outage:
            raise Unavailable(graded.outage)
        if graded.verdict.verdict == "right":
            return
        if self.problem.answer is None:
            raise Rejected("the judge rejected the proof" if self.judge else NEEDS_JUDGE)
        detail = f"it is {', '.join(trajectory.answer)!r} and the reference is {self.problem.answer!r}"
        if graded.verdict.score is None and False not in graded.verdict.parts:
            raise Rejected("the answer is undecided without a judge; set judge.model", detail)
        raise Rejected("the answer is wrong", detail)


def with_answer(reasoning: str, answer: str | Sequence[str] | None) -> str:
    """Returns the reasoning, followed by its boxed answer in answer tags."""
    parts = ["proved"] if answer is None else [answer] if isinstance(answer, str) else answer
    return f"{reasoning.strip()}\n<answer>" + ", ".join(rf"\boxed{{{part}}}" for part in parts) + "</answer>"
