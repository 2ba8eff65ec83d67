"""How every command reads its problems, and prepares them for the policy."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from metareason_rl.config.home import home
from metareason_rl.config.schema import Config
from metareason_rl.data.problems import load_problems
from metareason_rl.data.traces import in_batches
from metareason_rl.launch import cluster
from metareason_rl.launch.serving import Roles, with_models
from metareason_rl.runs import fingerprint
from metareason_rl.runs.journal import run_journal
from metareason_rl.task import Services, Task
from rollouts.trajectory import Problem


def read(config: Config, source: str) -> list[Problem]:
    return load_problems(source, config.data.columns, config.data.encoding)


def prepared(
    config: Config, task: Task, problems: Sequence[Problem], *, on_cluster: bool = False, journal: Path | None = None
) -> list[Problem]:
    """The problems after the task's `prepare`. What it asks of models is kept in `journal`, or else at home.

    Those models have ended when this returns, so the policy can have their GPUs.
    """
    asking = [problem for problem in problems if task.roles(problem)]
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
        return await in_batches(map(one, problems))

    with task.sandbox(config.rollout.sandbox_workers) as sandbox:
        models = roles.on_cluster() if on_cluster and asking else roles.here()
        return with_models(models, prepare_all(Services(sandbox, models)))
