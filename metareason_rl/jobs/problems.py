"""How every command reads its problems, and prepares them for the policy."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from metareason_rl.config.home import home
from metareason_rl.config.schema import Config
from metareason_rl.console import counted, say
from metareason_rl.data.problems import load_problems
from metareason_rl.data.traces import in_batches
from metareason_rl.launch import cluster
from metareason_rl.launch.serving import Roles, with_models
from metareason_rl.runs import fingerprint
from metareason_rl.runs.journal import run_journal
from metareason_rl.runs.measures import has_tools
from metareason_rl.task import Services, Task
from rollouts.trajectory import Problem

_MOST_WORKERS = 16


def read(config: Config, source: str) -> list[Problem]:
    return load_problems(source, config.data.columns, config.data.encoding)


def prepared(
    config: Config,
    task: Task,
    problems: Sequence[Problem],
    *,
    on_cluster: bool = False,
    journal: Path | None = None,
    ask: bool = True,
) -> list[Problem]:
    """The problems after the task's `prepare`. What it asks of models is kept in `journal`, or else at home.

    Those models have ended when this returns, so the policy can have their GPUs. Without `ask`, none is used.
    """
    asking = [problem for problem in problems if ask and task.roles(problem)]
    sections = {role: getattr(config, role) for problem in asking for role in task.roles(problem)}
    roles = Roles(sections, cluster.gpus if on_cluster else cluster.local_gpus)

    async def prepare_all(services: Services) -> list[Problem]:
        async def extra(problem: Problem) -> dict[str, Any]:
            return dict((await task.prepare(problem, services)).extra)

        async def one(problem: Problem) -> Problem:
            return replace(problem, extra=known[problem.id] if problem.id in known else await extra(problem))

        known = {}
        if asking:
            work = fingerprint.of_settings(config, [*config.shown, *fingerprint.PREPARING])
            work |= fingerprint.of_problems("data", problems)
            # Not in the cache: a run must resume on the figures that it began with.
            own = home() / "prepared" / f"{fingerprint.digest([json.dumps(work, sort_keys=True)])[1:]}.journal"
            with FileLock(own.with_suffix(".lock")):
                extras = await run_journal(
                    journal or own, work, asking, extra, label="prepare", among=problems, accept=config.accept_changes
                )
            known = dict(zip((problem.id for problem in asking), extras, strict=True))
        return await in_batches(map(one, counted(problems, "prepare", len(problems))), 64)

    with task.sandbox(min(len(os.sched_getaffinity(0)), len(problems), _MOST_WORKERS)) as sandbox:
        models = roles.on_cluster() if (on_cluster and asking) or roles.need_ray() else roles.here()
        return with_models(models, prepare_all(Services(sandbox, models)))


def say_share(config: Config, task: Task, key: str, problems: Sequence[Problem]) -> None:
    """Tells the user how many of the prepared problems come with tools, and why if few do."""
    if not task.without_tools or task.without_tools() == config:
        return
    lacking = [problem for problem in problems if not has_tools(problem)]
    able = len(problems) - len(lacking)
    say(f"figures   {able} of the {len(problems)} problems of {key} ({able / len(problems):.0%}) can be drawn on")
    if able < len(lacking):
        [(reason, _)] = Counter(":".join(p.extra["solver_reason"].split(":")[:2]) for p in lacking).most_common(1)
        say(f"warning: the policy has no tools for most problems of {key}. The commonest cause: {reason}.")
