"""The environment in which a policy solves a geometry problem by drawing."""

import asyncio
import json
import string
from collections.abc import Mapping
from typing import Any

from async_lru import alru_cache

from metareason_rl.config.environments import GeometryOptions
from metareason_rl.data.pictures import load_original, under_figure, upright
from metareason_rl.figures import toolbox, worker
from metareason_rl.figures.figure import Figure, FigureError
from metareason_rl.figures.printing import Print
from metareason_rl.figures.view import LARGEST_SIZE, SMALLEST_SIZE, RenderStyle, View
from metareason_rl.files.reading import read_prompt
from metareason_rl.geometry.prompts import PROMPTS
from metareason_rl.geometry.tool_calls import WrittenCall, parse_calls
from rewards.answers.extraction import extract
from rollouts.environment import Opening, Step
from rollouts.errors import BadProblem, RunError
from rollouts.messages import CALL_OPEN, Message, Picture, spoken
from rollouts.sandbox import Sandbox, SandboxError, SandboxTimeout
from rollouts.trajectory import Call, Problem, StopReason

PRELOAD = ("metareason_rl.figures.worker", "metareason_rl.figures.render")


def system_prompt(options: GeometryOptions, drawing: bool) -> str:
    """Returns the system prompt for a policy with the drawing tools, or without them."""
    return read_prompt(options.system_prompt, PROMPTS / ("reasoner.txt" if drawing else "reasoner_text.txt"))


def question(problem: Problem) -> str:
    """Returns a problem's question as the policy reads it, with its choices and the number of its parts."""
    choices = zip(string.ascii_uppercase, problem.choices or (), strict=False)
    lines = [problem.question.strip(), *(f"{letter}. {choice}" for letter, choice in choices)]
    if problem.parts > 1:
        lines.append(f"This problem has {problem.parts} parts. Give one \\boxed{{}} for each part, in order.")
    return "\n".join(lines)


@alru_cache(maxsize=128, key=lambda problem, longest, sandbox: (problem.image, longest, sandbox))
async def _original(problem: Problem, longest: int, sandbox: Sandbox) -> Picture:
    """Loads a problem's own picture, through a cache.

    The episodes of a group load their picture once. A job has one sandbox, so no job gets another's picture.
    """
    return await asyncio.to_thread(load_original, problem, longest)


def _key(*arguments: Any) -> str:
    return repr([argument.digest if isinstance(argument, Picture) else argument for argument in arguments])


@alru_cache(maxsize=128, key=lambda problem, figure, *rest: _key(problem.image, figure.picture, *rest))
async def _ground(problem: Problem, figure: Figure, longest: int, least: int, sandbox: Sandbox) -> Picture | None:
    return await asyncio.to_thread(under_figure, problem, figure, longest, least)


@alru_cache(maxsize=128, key=_key)
async def render(figure: Figure, style: RenderStyle, sandbox: Sandbox, ground: Picture | None = None) -> Picture:
    return Picture(await sandbox.run(worker.draw, figure, style, View.of(figure, style), ground))


@alru_cache(maxsize=128, key=_key)
async def _apply_and_draw(sandbox: Sandbox, *arguments: Any) -> Any:
    """Applies tool calls and renders the figure in the sandbox, through a cache.

    The episodes of a group often make the same calls, and at the same time.
    """
    return await sandbox.run(worker.apply_and_draw, *arguments)


@alru_cache(maxsize=128, key=_key)
async def _show_print(printed: Print, style: RenderStyle, longest: int, sandbox: Sandbox) -> tuple[Picture, Picture]:
    ground, shown = await sandbox.run(worker.show_print, printed, style, longest)
    return Picture(ground), Picture(shown)


@alru_cache(maxsize=128, key=lambda problem, *rest: _key(problem.image, *rest))
async def _saved_print(problem: Problem, figure: Figure, sandbox: Sandbox) -> Print | None:
    """Returns the print of the figure that the problem's picture is, if it is one, as a generated problem's is."""
    image = await asyncio.to_thread(upright, problem, LARGEST_SIZE)
    for size in (None, max(*image.size, SMALLEST_SIZE)):
        printed = Print.of(figure, size)
        if (printed.view.width, printed.view.height) == image.size:
            picture = Picture(await sandbox.run(worker.draw_print, printed))
            if picture.open().tobytes() == image.tobytes():
                return printed
    return None


class GeometryEnvironment:
    def __init__(self, problem: Problem, sandbox: Sandbox, options: GeometryOptions) -> None:
        self.problem, self.sandbox, self.options = problem, sandbox, options
        figure = problem.extra.get("figure")
        try:
            self.figure = None if figure is None else Figure.from_json(figure)
        except FigureError as error:
            raise FigureError(f"problem {problem.id}: figure: {error}") from None
        self.tools = worker.Tools(options.tools if self.figure and problem.tools else ())
        self._view: View | None = None
        self._ground: Picture | None = None
        self._print: Print | None = None
        self._calls = 0

    async def open(self) -> Opening:
        """Returns the episode's first messages, with the problem's pictures, and its tools."""
        problem, options = self.problem, self.options
        try:
            pictures = await self._pictures()
        except SandboxError as error:
            raise BadProblem(f"problem {problem.id}: its figure could not be rendered: {error}") from error
        prompt = system_prompt(options, drawing=bool(self.tools))
        system = [Message("system", (prompt,))] if prompt else []
        return Opening((*system, Message("user", (*pictures, question(problem)))), toolbox.schemas(self.tools))

    async def _pictures(self) -> list[Picture]:
        """Returns the pictures that open an episode, which are the same with tools and without.

        There are two only if the problem has a figure, and a picture that the figure is not on.
        """
        problem, figure, options, sandbox = self.problem, self.figure, self.options, self.sandbox
        longest = options.max_picture_size
        if not figure:
            return [await _original(problem, longest, sandbox)] if problem.image else []
        if figure.picture and problem.image:
            self._ground = await _ground(problem, figure, longest, options.render.size, sandbox)
            return [await render(figure, options.render, sandbox, self._ground)]

        saved = await _saved_print(problem, figure, sandbox) if problem.image else None
        if options.redraw:
            drawn = await render(figure, options.render, sandbox)
        else:
            self._print = saved or Print.of(figure, options.print_size)
            self._ground, drawn = await _show_print(self._print, options.render, longest, sandbox)
        show_original = saved is None if options.show_original is None else options.show_original
        return [await _original(problem, longest, sandbox), drawn] if problem.image and show_original else [drawn]

    async def step(self, text: str) -> Step:
        """Carries out a turn's tool calls and returns the new picture, or ends the episode if there are none."""
        if CALL_OPEN not in (text := spoken(text)):
            answer = extract(text, self.problem.parts)
            return Step(stop=StopReason.ANSWERED if answer else StopReason.NO_ANSWER, answer=answer)
        left = max(self.options.max_calls - self._calls, 0)
        requests = parse_calls(text, left + 1)
        self._calls += len(requests)
        if len(requests) > left:
            # The policy would never see the result, so nothing is drawn.
            reason = f"The limit is {self.options.max_calls} calls for a problem."
            calls = tuple(Call(request.name, request.arguments, False, reason) for request in requests)
            return Step(stop=StopReason.CALL_LIMIT, calls=calls)

        faults = [self._why_refused(index, request) for index, request in enumerate(requests)]
        outcomes, picture = await self._apply([r for r, fault in zip(requests, faults, strict=True) if not fault])
        calls = tuple(
            Call(request.name, request.arguments, *((False, fault) if fault else outcomes.pop(0)))
            for request, fault in zip(requests, faults, strict=True)
        )
        messages = [Message("tool", (call.message,)) for call in calls]
        if not (picture and self.figure):
            return Step(tuple(messages), calls=calls)
        messages[-1] = Message("tool", (calls[-1].message, picture))
        return Step(tuple(messages), calls=calls, info={"figure": self.figure.to_json()})

    def metrics(self) -> Mapping[str, float]:
        return {}

    def _why_refused(self, index: int, request: WrittenCall) -> str:
        """Returns why a call may not be run, or nothing if it may."""
        if not self.tools:
            return "There are no tools for this problem. Go on in text."
        if index >= self.options.max_calls_per_turn:
            return f"Not drawn: the limit is {self.options.max_calls_per_turn} calls in a turn."
        return request.fault

    async def _apply(self, requests: list[WrittenCall]) -> tuple[list[tuple[bool, str]], Picture | None]:
        """Applies the calls in order, in one trip to the sandbox. There is a picture if the figure changed."""
        if not (requests and self.figure):
            return [], None
        style = self.options.render
        self._view = View.of(self.figure, style, self._view)
        calls = [{"name": request.name, "arguments": request.arguments} for request in requests]
        try:
            outcomes, figure, png = await _apply_and_draw(
                self.sandbox, self.figure, calls, self.tools, style, self._view, self._ground, self._print
            )
        except SandboxError as error:
            tried = f"problem {self.problem.id}: drawing {json.dumps(calls)[:300]} failed: {error}"
            if any(entry.endswith(f":{request.name}") for entry in self.tools for request in requests):
                raise RunError(f"geometry.tools: in {tried}") from error
            if not isinstance(error, SandboxTimeout):
                raise BadProblem(tried) from error
            return [(False, "That took too long to draw, and the figure is unchanged.")] * len(requests), None
        if figure is None:
            return list(outcomes), None
        self.figure = Figure.from_json(figure)
        return list(outcomes), Picture(png)
