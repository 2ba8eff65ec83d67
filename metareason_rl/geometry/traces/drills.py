"""Makes practice solutions that teach the format of a tool call to a model that has never seen one."""

import itertools
import random
import string
from collections.abc import Sequence
from dataclasses import replace

from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import Figure
from metareason_rl.geometry.tool_calls import format_call
from rollouts.errors import UserError
from rollouts.trajectory import Problem


def drills(problems: Sequence[Problem], count: int) -> list[Problem]:
    """Yields practice problems that teach the format of a tool call.

    Problems whose turns join two points and then state the answer. They teach the format, and no geometry.
    """
    rng = random.Random(0)
    made: list[Problem] = []
    for problem in rng.sample(problems, len(problems)):
        if len(made) < count and problem.answer is not None and (call := _joining_call(problem, rng)):
            parts = [problem.answer] if isinstance(problem.answer, str) else problem.answer
            if problem.choices and parts[0] in problem.choices:
                parts = [string.ascii_uppercase[problem.choices.index(parts[0])]]
            turns = [call, "<answer>" + " ".join(f"\\boxed{{{part}}}" for part in parts) + "</answer>"]
            made.append(replace(problem, extra={**problem.extra, "turns": turns}))
    if not made:
        raise UserError("warmup: drills need problems that have a figure and an answer. Set warmup=generated or null.")
    return made


def _joining_call(problem: Problem, rng: random.Random) -> str | None:
    """Returns a successful call on two points that the question names."""
    if "figure" not in problem.extra:
        return None
    figure = Figure.from_json(problem.extra["figure"])
    words = "".join(word for word in problem.question.replace("{", " ").replace("}", " ").split() if word.isupper())
    pairs = list(itertools.combinations([name for name in problem.extra["figure"]["points"] if name in words], 2))
    for start, end in rng.sample(pairs, len(pairs)):
        if toolbox.apply(figure, {"name": "draw_segment", "arguments": {"start": start, "end": end}}).ok:
            return format_call("draw_segment", {"start": start, "end": end})
    return None
