"""Has a teacher model write traces as in the paper: extract the figure, rewrite the solution, inject tool calls.

The teacher only says where calls go. So the interleaved trace has the words of the text-only one, already checked.
"""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from metareason_rl.config.environments import GeometryOptions
from metareason_rl.data.importers.row_to_problem import NO_FIGURE
from metareason_rl.data.traces import Trace
from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import Figure
from metareason_rl.files.reading import read_prompt
from metareason_rl.geometry import converter
from metareason_rl.geometry.environment import question
from metareason_rl.geometry.prompts import PROMPTS
from metareason_rl.geometry.run_digitiser import laid_on_ink
from metareason_rl.geometry.tool_calls import format_call
from metareason_rl.geometry.traces.builder import NEEDS_JUDGE, Builder, Rejected, TraceSettings, with_answer
from metareason_rl.task import Services, SetAside
from rewards.answers.extraction import extract
from rollouts.errors import UserError
from rollouts.helper_model import Model
from rollouts.messages import Message, Picture, spoken
from rollouts.policy import PromptTooLong, Sampling
from rollouts.trajectory import Problem

REWRITE, INJECT = PROMPTS / "teacher_rewrite.txt", PROMPTS / "teacher_inject.txt"
_LEAST_LETTERS = 16  # more than "The answer is"
_MARKUP = re.compile(r"<\|[^<>]{1,60}\|>|</?(?:tool_call|tool_response|think|image|end_of_utterance)>")


async def checked_traces(
    problem: Problem, services: Services, settings: TraceSettings
) -> tuple[list[Trace], list[SetAside]]:
    """Returns a problem's traces that pass the checks, and the reasons that others were set aside."""
    builder, model = Builder(problem, settings, services.sandbox, services.judge), services.models.get("teacher")
    await builder.build(None if model is None else Teacher(model, settings.rewrite_prompt).teach)
    return builder.traces, builder.set_aside


@dataclass(frozen=True)
class Teacher:
    model: Model
    rewrite: str
    """The instructions for rewriting a solution."""

    async def teach(self, builder: Builder, figure: Figure | None, picture: Picture | None) -> None:
        """Adds what the problem's written solution gives to `builder`. Raises `Unavailable` in an outage."""
        if builder.problem.answer is None and not builder.judge:
            raise Rejected(NEEDS_JUDGE)
        drawing = bool(builder.settings.options.tools)
        if drawing and not figure and not builder.problem.extra.get(NO_FIGURE):
            with builder.stage("extract"):
                figure = await self._extract(builder, picture)
        with builder.stage("rewrite"):
            reasoning, boxes = await self._rewrite(builder, picture)
            await builder.add([with_answer(reasoning, boxes)], tools=False, figure=figure)
            if drawing and figure:
                await self._interleave(builder, figure, _steps(reasoning), boxes)

    async def _extract(self, builder: Builder, picture: Picture | None) -> Figure:
        if not picture:
            raise Rejected("there is no picture")
        conversion = await converter.convert(
            self.model, builder.problem.question, picture, builder.settings.converter_prompt
        )
        if not conversion.figure:
            reason, _, detail = conversion.reason.partition(": ")
            raise Rejected(reason, detail)
        if "figure" not in (laid := await laid_on_ink(builder.problem, conversion.figure, builder.sandbox)):
            raise Rejected("the figure does not fit the picture", laid["reason"])
        return Figure.from_json(laid["figure"])

    async def _rewrite(self, builder: Builder, picture: Picture | None) -> tuple[str, tuple[str, ...]]:
        """Has the teacher rewrite a solution, and returns its reasoning and boxes.

        The reference is withheld, so that checking the answer means something.
        """
        problem = builder.problem
        request = f"Problem:\n{question(problem)}\n\nSolution:\n{problem.solution}"
        sampling = Sampling(temperature=0, max_tokens=min(builder.settings.limits.max_tokens, 4096))
        text = await self._ask(self.rewrite, (picture, request) if picture else (request,), sampling)
        text = spoken(text).encode(errors="replace").decode()
        if markup := _MARKUP.search(text):
            raise Rejected("the reasoning holds a tool call or a special token", markup[0])
        if not (boxes := extract(text, problem.parts)):
            raise Rejected("there is no boxed answer", text[-200:])
        reasoning = text.partition("<answer>")[0].strip()
        if len(re.findall(r"\w", reasoning.rsplit("\\boxed", 1)[0])) < _LEAST_LETTERS:
            raise Rejected("there is an answer and no reasoning", text[-200:])
        return reasoning, boxes

    async def _interleave(self, builder: Builder, figure: Figure, steps: Sequence[str], boxes: Sequence[str]) -> None:
        options = builder.settings.options
        tools = "\n".join(json.dumps(tool["function"]) for tool in toolbox.schemas(options.tools))
        shapes = [*map(str, figure.linears), *(f"circle around {circle.center}" for circle in figure.circles)]
        request = (
            f"Problem:\n{question(builder.problem)}\n\nPoints: {', '.join(figure.points)}\n"
            f"Shapes: {', '.join(shapes)}\n\nTools:\n{tools}\n\nReasoning:\n"
        ) + "\n".join(f"[{number}] {step.strip()}" for number, step in enumerate(steps, 1))
        drawn = await builder.render(figure)
        sampling = Sampling(temperature=0, max_tokens=1024, schema=calls_schema(options))
        with builder.stage("inject"):
            for last in (False, True):
                reply = await self._ask(read_prompt(None, INJECT), (drawn, request), sampling)
                turns = _turns(reply, steps, boxes)
                if len(turns) > (most := builder.settings.limits.max_turns):
                    raise Rejected("there are more turns than rollout.max_turns", f"{len(turns)}, against {most}")
                try:
                    return await builder.add(turns, figure=figure)
                except Rejected as error:
                    if last:
                        builder.reject("replay", error)
                    request += f"\n\nYou wrote:\n{reply}\nBut {error.reason}: {error.detail}\nList the corrected calls."

    async def _ask(self, instructions: str, content: tuple[str | Picture, ...], sampling: Sampling) -> str:
        try:
            reply = await self.model.ask((Message("system", (instructions,)), Message("user", content)), sampling)
        except PromptTooLong as error:
            raise Rejected("the prompt is too long", str(error)) from None
        if reply.cut:
            raise Rejected(f"the reply was cut off ({reply.cut})", reply.text[-200:])
        return reply.text


def calls_schema(options: GeometryOptions) -> dict[str, Any]:
    """Returns the JSON schema of the reply in which the teacher places tool calls in a solution."""
    calls = [
        converter.record(
            after={"type": "integer", "minimum": 1, "maximum": 999},
            name=converter.one_of(tool["function"]["name"]),
            arguments=_strict(tool["function"]["parameters"]),
        )
        for tool in toolbox.schemas(options.tools)
    ]
    return converter.record(calls=converter.array({"anyOf": calls}, 0, options.max_calls))


def _strict(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns a tool's schema with names bounded.

    A strict server wants every key, so one that is optional may be null.
    """
    if schema["type"] == "object":
        return converter.record(
            **{
                key: _strict(inner) if key in schema["required"] else {"anyOf": [_strict(inner), {"type": "null"}]}
                for key, inner in schema["properties"].items()
            }
        )
    if schema["type"] == "array":
        return {**schema, "items": _strict(schema["items"])}
    return converter.NAME if schema == {"type": "string"} else schema


def _steps(reasoning: str) -> list[str]:
    """Splits reasoning into lines, keeping whole a formula over several lines.

    Joined by newlines, they are the text.
    """
    steps: list[str] = []
    for line in reasoning.split("\n"):
        last = steps[-1] if steps else ""
        inside = (
            last.count("$$") % 2 or last.count("\\[") > last.count("\\]") or last.count("\\begin") > last.count("\\end")
        )
        if inside or not line.strip():
            steps[-1] += "\n" + line
        else:
            steps.append(line)
    return steps


def _turns(reply: str, steps: Sequence[str], boxes: Sequence[str]) -> list[str]:
    after: defaultdict[int, list[str]] = defaultdict(list)
    try:
        parsed = converter.parse_reply(reply)
    except UserError as error:
        raise Rejected("the reply is not a list of calls", str(error)) from None
    if not (isinstance(parsed, dict) and isinstance(parsed.get("calls"), list)):
        raise Rejected("the reply is not a list of calls", reply[:200])
    for call in parsed["calls"]:
        match call:
            case {"after": int(step), "name": str(name), "arguments": dict(arguments)}:
                if not 1 <= step <= len(steps):
                    raise Rejected("a call follows a step that does not exist", f"step {step} of {len(steps)}")
                after[step].append(format_call(name, {k: v for k, v in arguments.items() if v is not None}))
            case _:
                raise Rejected("the reply is not a list of calls", reply[:200])
    if len(steps) in after:
        raise Rejected("a call comes after all the reasoning, so nothing uses it")
    turns, start = [], 0
    for end in sorted(after):
        turns.append("\n".join(["\n".join(steps[start:end]).strip(), *after[end]]))
        start = end
    return [*turns, with_answer("\n".join(steps[start:]), boxes)]
