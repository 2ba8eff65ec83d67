"""Builds the traces of a whole data set, and accounts for every problem."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from metareason_rl.config.declarations import Work
from metareason_rl.config.keys import affecting
from metareason_rl.config.models import instructions
from metareason_rl.config.schema import Config
from metareason_rl.data.traces import picture_folder
from metareason_rl.files.writing import write_rows
from metareason_rl.jobs.problems.preparing import prepared
from metareason_rl.launch import cluster, engines, tasks
from metareason_rl.runs import fingerprint
from metareason_rl.runs.journal import Results, run_journal
from metareason_rl.task import Services
from rewards.judge import Judge
from rollouts.errors import UserError
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Problem


@dataclass
class Summary:
    kinds: Counter[str] = field(default_factory=Counter)
    reasons: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By stage and reason."""
    problems: Counter[str] = field(default_factory=Counter)
    """By whether they gave all their traces, some, or none."""


def set_aside_path(output: Path) -> Path:
    return output.with_suffix(".set-aside.jsonl")


def build_traces(problems: Sequence[Problem], config: Config, output: Path) -> Summary:
    """Writes `output`, unless there is no trace for it, and the set-aside file."""
    task, pictures, journal = tasks.load_task(config), picture_folder(output), output.with_suffix(".journal")
    roles = engines.Roles({"teacher": config.teacher, "judge": config.judge}, cluster.local_gpus)
    if roles.need_ray():
        cluster.check_resources(roles.needs)
    keys = [*config.shown, *affecting(Work.TEACHING, Work.PREPARING, Work.GRADING, Work.LIMITS)]
    work = fingerprint.of_settings(config, keys) | fingerprint.of_problems("data", problems)
    ready = prepared(config, task, problems)
    models = roles.on_cluster() if roles.need_ray() else roles.here()  # only now are the converter's GPUs free

    async def build_all(sandbox: Sandbox) -> Results:
        judge = Judge(models["judge"], instructions("judge", config.judge, Judge.PROMPT)) if config.judge else None

        async def build(problem: Problem) -> dict[str, Any]:
            traces, set_aside = await task.traces_of(problem, Services(sandbox, models, judge))
            return {"traces": [t.to_json(pictures) for t in traces], "set_aside": [s._asdict() for s in set_aside]}

        at_once = config.teacher.concurrency if config.teacher else 32
        return await run_journal(
            journal,
            work,
            ready,
            build,
            label="traces",
            concurrency=at_once,
            among=problems,
            accept=config.accept_changes,
        )

    with task.sandbox(config.rollout.sandbox_workers) as sandbox:
        summary = _write(engines.with_models(models, build_all(sandbox)), output, journal)
    if not config.teacher:
        journal.unlink()  # it holds nothing costly, and would refuse a later run that has a teacher
    return summary


def _write(results: Results, output: Path, journal: Path) -> Summary:
    summary = Summary()
    for result in results:
        messages = (message for trace in result["traces"] for message in trace["messages"])
        for picture in picture_folder(output).named_in(messages):
            if not picture.is_file():
                raise UserError(f"{picture}: is gone; delete {journal} to start again")
        summary.kinds.update(trace["kind"] for trace in result["traces"])
        summary.reasons.update((failure["stage"], failure["reason"]) for failure in result["set_aside"])
        summary.problems["none" if not result["traces"] else "some" if result["set_aside"] else "all"] += 1
    if summary.kinds:
        write_rows(output, (trace for result in results for trace in result["traces"]))
    write_rows(set_aside_path(output), (failure for result in results for failure in result["set_aside"]))
    return summary
