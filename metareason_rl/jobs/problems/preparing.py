"""How every command reads its problems, and prepares them for the policy."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from metareason_rl.config.declarations import Work
from metareason_rl.config.home import home
from metareason_rl.config.keys import affecting
from metareason_rl.config.schema import Config
from metareason_rl.console import counted, say
from metareason_rl.data.traces import in_batches
from metareason_rl.launch import cluster
from metareason_rl.launch.engines import Roles, with_models
from metareason_rl.runs import fingerprint, migrations
from metareason_rl.runs.journal import run_journal
from metareason_rl.task import Services, Task
from rollouts.trajectory import PREPARATION_FAILED, Problem

_MOST_WORKERS = 16


def prepared(
    config: Config,
    task: Task,
    problems: Sequence[Problem],
    *,
    on_cluster: bool = False,
    journal: Path | None = None,
    ask: bool = True,
) -> list[Problem]:
    """Returns the problems after the task's `prepare`. What it asks of models is kept in `journal`, or else at home.

    Those models have ended when this returns, so the policy can have their GPUs. Without `ask`, none is used.
    """
    roles_for = task.preparation.roles
    asking = [problem for problem in problems if ask and roles_for(problem)]
    sections = {role: getattr(config, role) for problem in asking for role in roles_for(problem)}
    roles = Roles(sections, cluster.gpus if on_cluster else cluster.local_gpus)

    async def prepare_all(services: Services) -> list[Problem]:
        async def added_fields(problem: Problem) -> dict[str, Any]:
            ready = await task.prepare(problem, services)
            return {
                "extra": dict(ready.extra),
                "tools": ready.tools,
                "path": ready.path,
                "path_reason": ready.path_reason,
            }

        async def prepare(problem: Problem) -> Problem:
            return replace(problem, **(recorded.get(problem.id) or await added_fields(problem)))

        recorded = {}
        if asking:
            work = fingerprint.of_settings(config, [*config.shown, *affecting(Work.PREPARING)])
            work |= fingerprint.of_problems("data", problems)
            # Not in the cache: a run must resume on the figures that it began with.
            at_home = home() / "prepared" / f"{fingerprint.digest([json.dumps(work, sort_keys=True)])[1:]}.journal"
            with FileLock(at_home.with_suffix(".lock")):
                migrations.prepared_journal(at_home, work)
                results = await run_journal(
                    journal or at_home,
                    work,
                    asking,
                    added_fields,
                    label="prepare",
                    among=problems,
                    accept=config.accept_changes,
                )
            recorded = dict(zip((problem.id for problem in asking), results, strict=True))
        return await in_batches(map(prepare, counted(problems, "prepare", len(problems))), 64)

    with task.sandbox(min(len(os.sched_getaffinity(0)), len(problems), _MOST_WORKERS)) as sandbox:
        models = roles.on_cluster() if (on_cluster and asking) or roles.need_ray() else roles.here()
        ready = with_models(models, prepare_all(Services(sandbox, models)))
    if failed := [problem for problem in ready if problem.path == PREPARATION_FAILED]:
        say(
            f"warning: {len(failed)} of {len(ready)} problems have no tools because our preparation failed on them. "
            f"The first is {failed[0].id}: {failed[0].path_reason}"
        )
    return ready


def say_share(task: Task, key: str, problems: Sequence[Problem]) -> None:
    """Tells the user how many of the prepared problems come with tools, and why if few do."""
    if not task.preparation.tools:
        return
    lacking = [problem for problem in problems if not problem.tools]
    able = len(problems) - len(lacking)
    say(f"figures   {able} of the {len(problems)} problems of {key} ({able / len(problems):.0%}) can be drawn on")
    if able < len(lacking):
        [(reason, _)] = Counter(map(kind_of_reason, lacking)).most_common(1)
        say(f"warning: the policy has no tools for most problems of {key}. The commonest cause: {reason}.")


def kind_of_reason(problem: Problem) -> str:
    """Returns why a problem took its path, without the details that only this problem has."""
    return ":".join(problem.path_reason.split(":")[:2])
