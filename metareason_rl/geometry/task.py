"""Geometry as the rest of the product sees it."""

from functools import partial

from metareason_rl.config.schema import Config
from metareason_rl.figures import drawing
from metareason_rl.figures.figure import Figure
from metareason_rl.figures.view import RenderStyle, View
from metareason_rl.geometry import generator, tiny
from metareason_rl.geometry.environment import PRELOAD, GeometryEnvironment, system_prompt
from metareason_rl.geometry.modules import modules
from metareason_rl.geometry.preparation import PATHS, Preparation
from metareason_rl.geometry.traces.drills import drills
from metareason_rl.geometry.traces.teacher import checked_traces
from metareason_rl.task import Generator, Task
from rollouts.errors import UserError
from rollouts.messages import Picture
from rollouts.trajectory import Problem

GENERATORS: dict[str, Generator] = {"textbook": generator.generate, "tiny": tiny.generate}


def task(config: Config) -> Task:
    if config.data.generator not in GENERATORS:
        raise UserError(f"data.generator: there is no {config.data.generator!r}; give {' or '.join(GENERATORS)}")
    system_prompt(config.geometry, drawing=True)  # a missing file shows now, not in a worker
    preparation = Preparation(config)
    return Task(
        partial(GeometryEnvironment, options=config.geometry),
        GENERATORS[config.data.generator],
        preload=PRELOAD,
        generators=GENERATORS,
        prepare=preparation.prepare,
        roles=preparation.roles,
        paths=PATHS,
        modules=modules(preparation),
        without_tools=partial(config.changed, "geometry", tools=()),
        picture=_picture,
        checked_traces=partial(checked_traces, config=config),
        drills=drills,
    )


def _picture(problem: Problem) -> Picture:
    figure, style = Figure.from_json(problem.extra["figure"]), RenderStyle()
    return Picture(drawing.draw(figure, style, View.of(figure, style)))
