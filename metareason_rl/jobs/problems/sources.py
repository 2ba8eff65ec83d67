"""Reads what `data.train` and `data.eval` name. In a mixture or a named set, an id begins with `NAME/`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from metareason_rl.config.data import DataConfig, Source
from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.data.problems import load_problems
from metareason_rl.data.subsets import matching, without_choices
from metareason_rl.task import Task
from rollouts.curriculum import Curriculum
from rollouts.errors import UserError
from rollouts.sampler import Mixture, Sampler, Shuffled
from rollouts.trajectory import Problem


def read(data: DataConfig, source: str, columns: Mapping[str, str] | None = None) -> list[Problem]:
    """Reads the problems of a file, a folder or a hub name. `columns` replaces the section's own."""
    columns = data.columns if columns is None else columns
    return load_problems(source, columns, data.encoding, skip_bad_rows=data.skip_bad_rows, image_root=data.image_root)


def is_generated(source: object, task: Task) -> bool:
    """Whether all of one source, a mixture or several sets is generated."""
    if isinstance(source, dict | tuple):
        return all(is_generated(one.source, task) for one in (source.values() if isinstance(source, dict) else source))
    return source in (None, "", "generated", *task.generators)


def training_problems(config: Config, task: Task, count: int) -> list[Problem]:
    return _all(config, task, "train", config.data.mixture, count, config.seed)


def evaluation_problems(config: Config, task: Task) -> list[Problem]:
    """Returns the problems of `data.eval`. They are the same for every seed, so that runs can be compared."""
    return _all(config, task, "eval", config.data.sets, config.eval.problems or config.eval.generated, 0)


def _all(config: Config, task: Task, part: str, named: Mapping[str, Source], count: int, seed: int) -> list[Problem]:
    def load(source: str | None, columns: Mapping[str, str] | None = None) -> list[Problem]:
        if source and not is_generated(source, task):
            return read(config.data, source, columns)
        return list(task.generators.get(source or "", task.problems)(count, seed, part))

    if not named:
        return load(getattr(config.data, part))
    problems = []
    for name, one in named.items():
        loaded = load(one.source, one.columns)
        try:
            kept = matching(loaded, one.where)
        except UserError as error:
            raise UserError(f"data.{part}: in {name}, {error}") from None
        if one.choices == "hide":
            kept, shown = list(filter(None, map(without_choices, kept))), len(kept)
            if len(kept) < shown:
                say(f"data      {shown - len(kept)} problems of {name} are left out: they need their choices")
        problems += [replace(problem, id=f"{name}/{problem.id}", source=name) for problem in kept]
    check_all_remain(f"data.{part}", named, problems)
    return problems


def check_all_remain(key: str, names: Iterable[str], problems: Sequence[Problem]) -> None:
    left = {problem.source for problem in problems}
    for name in names:
        if name not in left:
            raise UserError(f"{key}: no problem of {name} is left; take it out")


def sampler_of(config: Config, problems: Sequence[Problem], among: Sequence[Problem]) -> Sampler:
    """Returns the sampler that orders the training problems.

    `among` is all of `data.train`, and `problems` the part of it that is trained on.
    """
    data = config.data
    if not data.mixture:
        return Curriculum(problems, config.seed) if data.curriculum else Shuffled(problems, config.seed, among)
    by_source = {name: [problem for problem in problems if problem.source == name] for name in data.mixture}
    by_size = not any(one.weight for one in data.mixture.values())
    weights = {name: len(by_source[name]) if by_size else one.weight or 1 for name, one in data.mixture.items()}
    samplers = {
        name: Curriculum(by_source[name], config.seed, name)
        if data.curriculum
        else Shuffled(by_source[name], config.seed + n, name=name)
        for n, name in enumerate(by_source)
    }
    return Mixture(samplers, weights)
