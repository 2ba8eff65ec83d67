"""Builds the geometry `Task`, through which commands use this environment."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from metareason_rl.config.models import instructions
from metareason_rl.config.schema import Config
from metareason_rl.figures import toolbox, worker
from metareason_rl.figures.figure import Figure
from metareason_rl.figures.printing import Print
from metareason_rl.figures.toolbox import DEFAULT_TOOLS
from metareason_rl.geometry import converter
from metareason_rl.geometry.construction_match import MatchingEnvironment
from metareason_rl.geometry.environment import PRELOAD, system_prompt
from metareason_rl.geometry.generators import composer, textbook, tiny
from metareason_rl.geometry.module_evaluation import modules
from metareason_rl.geometry.preparation import PATHS, Preparation, figure_warnings
from metareason_rl.geometry.traces.builder import TraceSettings, with_answer
from metareason_rl.geometry.traces.drills import drills
from metareason_rl.geometry.traces.teacher import REWRITE, checked_traces
from metareason_rl.geometry.traces.written_construction import drawing_turns
from metareason_rl.task import Generator, PreparationHooks, Task, TraceHooks
from rollouts.errors import UserError
from rollouts.messages import Picture
from rollouts.trajectory import Problem


def task(config: Config) -> Task:
    """Builds the geometry `Task` from a config."""
    generators = _generators(config)
    if config.data.generator not in generators and ":" not in config.data.generator:
        raise UserError(
            f"data.generator: there is no {config.data.generator!r}; give {', '.join(generators)} or file.py:function"
        )
    try:
        toolbox.named(config.geometry.tools)
    except (UserError, NameError) as error:
        raise UserError(f"geometry.tools: {error}") from error
    system_prompt(config.geometry, drawing=True)  # a missing file shows now, not in a worker
    preparation = Preparation(config.geometry, config.converter, config.figure_judge)
    return Task(
        partial(MatchingEnvironment, options=config.geometry),
        generators.get(config.data.generator),
        preload=PRELOAD,
        generators=generators,
        prepare=preparation.prepare,
        picture=partial(_picture, size=config.geometry.print_size),
        preparation=PreparationHooks(
            config.geometry.tools, PATHS, preparation.roles, modules(preparation), warnings=figure_warnings
        ),
        traces=TraceHooks(
            checked=partial(checked_traces, settings=trace_settings(config)),
            drills=drills,
            construction=partial(drawing_turns, options=config.geometry),
        ),
    )


def _generators(config: Config) -> dict[str, Generator]:
    levels, tools = config.data.levels, _ours(config)
    composed = partial(composer.generate, tools=config.data.tools or tools or DEFAULT_TOOLS, levels=levels)

    def in_words(count: int, seed: int, split: str) -> Iterator[Problem]:
        for problem in composed(count, seed, split):
            turns = [with_answer(str(problem.solution), problem.answer)]
            yield replace(problem, extra={**problem.extra, "turns": turns, "refused_turns": []})

    if levels and config.data.generator == "tiny":
        raise UserError("data.levels: the tiny task has no levels; set data.generator=composed or textbook")
    return {
        "composed": composed if tools and set(config.data.tools) <= set(tools) else in_words,
        "textbook": partial(textbook.generate, levels=levels),
        "tiny": tiny.generate,
    }


def _ours(config: Config) -> tuple[str, ...]:
    return tuple(name for name in config.geometry.tools if ":" not in name)


def trace_settings(config: Config) -> TraceSettings:
    """Returns the settings from a config that building traces needs."""
    return TraceSettings(
        options=config.geometry,
        limits=config.training_sampling,
        converter_prompt=instructions("converter", config.converter, converter.PROMPT),
        rewrite_prompt=instructions("teacher", config.teacher, REWRITE),
        keep_false_claims=config.data.keep_false_claims,
    )


def _picture(problem: Problem, size: int | None) -> Picture:
    return Picture(worker.draw_print(Print.of(Figure.from_json(problem.extra["figure"]), size)))
