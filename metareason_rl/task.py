"""All that the rest of the product may know of an environment."""

import asyncio
import itertools
import warnings
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from async_lru import AlruCacheLoopResetWarning

from metareason_rl.console import say
from metareason_rl.data.traces import Trace, in_batches, replay
from rewards import answers
from rewards.judge import Judge
from rollouts.environment import EnvironmentFactory
from rollouts.errors import UserError
from rollouts.helper_model import Model
from rollouts.messages import Picture
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Problem

# Environments cache what a group shares, and a job runs several event loops in turn.
warnings.filterwarnings("ignore", category=AlruCacheLoopResetWarning)

Generator = Callable[[int, int, str], Iterable[Problem]]
"""Makes problems from a count, a seed and a split, `train` or `eval`."""


class Services(NamedTuple):
    """What a job lends to a task."""

    sandbox: Sandbox
    models: Mapping[str, Model] = {}
    """By their sections of the config, such as `converter`."""
    judge: Judge | None = None
    remember: bool = True
    """Whether what is made of a problem may be cached on disk. A server keeps nothing of its users' problems."""


FALSE_CLAIM = "the reasoning holds a false claim; data.keep_false_claims=true keeps it"
"""The reason for which such a trace is set aside."""


class SetAside(NamedTuple):
    """Why a problem did not give all of its traces. The same `reason` stands for all failures of a kind."""

    id: str
    stage: str
    reason: str
    detail: str


class Module(NamedTuple):
    """A model that helps to prepare problems, as `eval --module` measures it."""

    usable: Callable[[Sequence[Problem]], list[Problem]]
    attempt: Callable[[Problem, Services], Awaitable[dict[str, Any]]]
    measure: Callable[[Sequence[dict[str, Any]]], dict[str, Any]]


async def _unchanged(problem: Problem, services: Services) -> Problem:
    return problem


@dataclass(frozen=True)
class PreparationHooks:
    """What a job may know of how a task prepares its problems."""

    tools: Sequence[str] | None = None
    """The tools that a problem may come with. None if the environment cannot do without them."""
    paths: tuple[str, ...] = ()
    """The values that `prepare` gives to a problem's `path`. An evaluation reports the share of each."""
    roles: Callable[[Problem], tuple[str, ...]] = lambda problem: ()
    """Returns the sections of the config whose models `prepare` will ask about a problem."""
    modules: Mapping[str, Module] = field(default_factory=dict)
    """How each of those models is measured alone."""
    warnings: Callable[[Problem], list[str]] = lambda problem: []
    """Returns what looks wrong with a problem's figure, for a person who is reviewing it."""


@dataclass(frozen=True)
class TraceHooks:
    """How a task makes traces for SFT."""

    generated: Callable[[Problem, Sandbox], Awaitable[list[Trace]]] | None = None
    """Returns a generated problem's traces. Unset, the replies in its `turns` field are replayed."""
    checked: Callable[[Problem, Services], Awaitable[tuple[list[Trace], list[SetAside]]]] | None = None
    """Returns all the traces of a problem from any source, and what was set aside. Unset, they are the above."""
    drills: Callable[[Sequence[Problem], int], list[Problem]] | None = None
    """Returns up to a number of problems, made from the user's own, whose traces teach only the format."""
    construction: Callable[[Problem], Sequence[str]] = lambda problem: ()
    """Returns the turns that carry out what a problem says in words should be drawn. They become hints."""


@dataclass(frozen=True)
class ModelHooks:
    """What a task knows of models that are built on the spot."""

    builders: Mapping[str, Callable[[Path], None]] = field(default_factory=dict)
    """Values of `model.name` for which the environment builds a model, in a folder."""
    tiny_words: tuple[str, ...] = ()
    """Words that the tokenizer of the `tiny` policy must keep as tokens of their own."""


@dataclass(frozen=True)
class Task:
    """An environment, and what a job needs around it."""

    environment: EnvironmentFactory
    generate: Generator | None = None
    headline: tuple[str, ...] = ("tool_use",)
    """The measures that a run's last lines show beside accuracy."""
    preload: tuple[str, ...] = ()
    """Modules that the environment runs in the sandbox."""
    _: KW_ONLY
    prepare: Callable[[Problem, Services], Awaitable[Problem]] = _unchanged
    """Adds to a problem what its episodes need. Every command does this once before it shows a problem."""
    generators: Mapping[str, Generator] = field(default_factory=dict)
    """By the names that `data.train` and `data.eval` may give. `generated` always names `generate`."""
    picture: Callable[[Problem], Picture | None] = lambda problem: None
    """Returns the picture that `data generate` saves with a problem."""
    preparation: PreparationHooks = PreparationHooks()
    traces: TraceHooks = TraceHooks()
    models: ModelHooks = ModelHooks()

    def sandbox(self, workers: int = 2) -> Sandbox:
        return Sandbox(workers, preload=(*self.preload, *answers.PRELOAD))

    def problems(self, count: int, seed: int, split: str) -> Iterable[Problem]:
        if not self.generate:
            raise UserError(
                "environment: its Task has no `generate`, so set data.train and data.eval, "
                "and a model.name that needs no warm-up"
            )
        return self.generate(count, seed, split)

    async def traces_of(self, problem: Problem, services: Services) -> tuple[list[Trace], list[SetAside]]:
        if self.traces.checked:
            return await self.traces.checked(problem, services)
        return await self._replayed(problem, services.sandbox), []

    def sft_traces(self, problems: Iterable[Problem], checked: bool = False) -> Iterator[Trace]:
        """Yields the traces of generated problems, of which only a few more are read than the caller needs."""

        async def work(problem: Problem) -> list[Trace]:
            problem = await self.prepare(problem, Services(sandbox))
            if not checked:
                return await self._replayed(problem, sandbox)
            traces, failures = await self.traces_of(problem, Services(sandbox))
            for failure in dict.fromkeys(failures):
                message = f"problem {problem.id}: {'; '.join(filter(None, [failure.reason, failure.detail]))}"
                if failure.reason != FALSE_CLAIM:
                    raise UserError(message)
                say(f"warning: a trace is set aside in {message}")
            return traces

        waiting = iter(problems)
        with self.sandbox() as sandbox, asyncio.Runner() as loop:
            while batch := list(itertools.islice(waiting, 128)):
                yield from itertools.chain(*loop.run(in_batches(map(work, batch))))

    async def _replayed(self, problem: Problem, sandbox: Sandbox) -> list[Trace]:
        if self.traces.generated:
            return await self.traces.generated(problem, sandbox)
        if "turns" not in problem.extra:
            raise UserError(f"problem {problem.id} has no `turns`, the replies that its trace is made of")
        return [(await replay(problem, self.environment(problem, sandbox), problem.extra["turns"]))[0]]
