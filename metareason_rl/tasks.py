"""Environments and problem generators, by the names that a config gives them."""

from __future__ import annotations

import hashlib
import json
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from metareason_rl.config import Config
from metareason_rl.data import generator
from metareason_rl.data.problems import load_problems
from metareason_rl.geometry import environment as geometry
from metareason_rl.geometry.opening import system_prompt
from metareason_rl.tiny import task as tiny
from rewards import answers
from rollouts.environment import Environment, EnvironmentFactory
from rollouts.errors import UserError
from rollouts.plugins import load_function
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Problem

Split = Literal["train", "eval"]
GENERATORS: dict[str, Callable[[int, int, Split], Iterator[Problem]]] = {
    "textbook": generator.generate,
    "tiny": tiny.generate,
}


@dataclass(frozen=True)
class Task:
    environment: EnvironmentFactory
    preload: tuple[str, ...] = ()
    """Modules that the environment runs in the sandbox."""

    def sandbox(self, workers: int = 2) -> Sandbox:
        return Sandbox(workers, preload=(*self.preload, *answers.PRELOAD))


class _Loaded:
    """A user's environment, which each worker loads for itself: its module has a private name, so it cannot be sent."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._factory: EnvironmentFactory | None = None

    def __call__(self, problem: Problem, sandbox: Sandbox) -> Environment:
        self._factory = self._factory or load_function(self._config.environment)(self._config).environment
        return self._factory(problem, sandbox)

    def __reduce__(self) -> tuple[type, tuple[Config]]:
        return _Loaded, (self._config,)


def load_task(config: Config) -> Task:
    if config.environment == "geometry":
        system_prompt(config.geometry.prompt_file(drawing=True))  # a missing file shows now, not in a worker
        return Task(partial(geometry.GeometryEnvironment, options=config.geometry), geometry.PRELOAD)
    if ":" not in config.environment:
        raise UserError(f"environment: there is no {config.environment!r}; give geometry, or file.py:function")
    task = load_function(config.environment)(config)
    if not isinstance(task, Task):
        raise UserError(f"environment: {config.environment} must return a metareason_rl.tasks.Task")
    return replace(task, environment=_Loaded(config))


def generate(config: Config, count: int, split: Split, seed: int) -> list[Problem]:
    if config.data.generator not in GENERATORS:
        raise UserError(f"data.generator: there is no {config.data.generator!r}; give {' or '.join(GENERATORS)}")
    return list(GENERATORS[config.data.generator](count, seed, split))


def training_problems(config: Config) -> list[Problem]:
    if config.data.train:
        return load_problems(config.data.train, config.data.columns)
    return generate(config, config.data.generated, "train", config.seed)


def evaluation_problems(config: Config, limit: int) -> list[Problem]:
    """The same for every seed, so that runs can be compared."""
    if not config.data.eval:
        return generate(config, limit, "eval", 0)
    problems = load_problems(config.data.eval, config.data.columns)
    return [problems[i] for i in sorted(random.Random(0).sample(range(len(problems)), min(limit, len(problems))))]


def fingerprint(problems: Sequence[Problem]) -> str:
    """Changes with the problems and their order, but not with where their files lie."""
    digest = hashlib.blake2b(digest_size=8)
    for problem in problems:
        digest.update(json.dumps([problem.id, problem.question, problem.answer, problem.choices]).encode())
    return digest.hexdigest()
