"""Builds the traces of a whole data set, and accounts for every problem."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from metareason_rl.config.declarations import Work
from metareason_rl.config.keys import affecting
from metareason_rl.config.models import instructions
from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.jobs.problems.preparing import prepared, say_share
from metareason_rl.jobs.traces.output import Result, Summary, result_of, write_results
from metareason_rl.jobs.traces.teacher_episodes import sample_teacher, samples_journal
from metareason_rl.launch import cluster, engines, tasks
from metareason_rl.runs import fingerprint
from metareason_rl.runs.journal import Results, run_journal
from metareason_rl.task import Services, Task
from rewards.judge import Judge
from rollouts.endpoint import read_usage
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Problem


def build_traces(problems: Sequence[Problem], config: Config, output: Path) -> Summary:
    """Makes traces from the problems' solutions, and has the teacher try those that have none."""
    task, journal, usage = tasks.load_task(config), output.with_suffix(".journal"), output.with_suffix(".usage")
    roles = engines.Roles({"teacher": config.teacher, "judge": config.judge}, cluster.local_gpus)
    if roles.need_ray():
        cluster.check_resources(roles.needs)
    hosted = config.teacher and config.teacher.url
    if hosted and not (journal.exists() or samples_journal(output).exists()):
        usage.unlink(missing_ok=True)
    roles.count_tokens("teacher", usage)
    ready = prepared(config, task, problems)  # The converter's GPUs are free after this.
    try:
        summary = write_results(_results(config, task, roles, ready, problems, output, usage), output)
    finally:
        if hosted:
            prompt, completion, replies = read_usage(usage)
            say(f"teacher   {prompt:,} prompt tokens and {completion:,} completion tokens, in {replies:,} replies")
    if not config.teacher:
        journal.unlink()  # it holds nothing costly, and would refuse a later run that has a teacher
    return summary


def _has_solution(task: Task, problem: Problem) -> bool:
    """Whether the problem holds something that its task can make a trace of."""
    written = task.traces.checked and (problem.solution or "").strip()
    return bool(task.traces.generated or "turns" in problem.extra or written)


def _results(
    config: Config,
    task: Task,
    roles: engines.Roles,
    ready: Sequence[Problem],
    given: Sequence[Problem],
    output: Path,
    usage: Path,
) -> Iterator[Result]:
    """Does all the work, and then yields each problem's result."""
    bare = {problem.id for problem in ready if not _has_solution(task, problem)}
    if not (config.teacher and config.teacher.samples):
        if bare:
            say(f"data      {len(bare)} problems have no solution. With teacher.model, a teacher tries to solve them.")
        bare = set()
    # A task's own checks also see the problems that have no solution, which may still give a converter's pair.
    worked = [problem for problem in ready if task.traces.checked or problem.id not in bare]
    built = _from_solutions(config, task, roles, worked, given, output)
    unsolved = {problem.id: problem for problem in ready if problem.id in bare}
    for problem, result in zip(worked, built, strict=True):
        if any(trace["kind"] != "converter" for trace in result["traces"]):
            unsolved.pop(problem.id, None)
    sampled: Sequence[Result] = ()
    if unsolved:
        say_share(task, "the teacher", list(unsolved.values()))
        sampled = sample_teacher(config, task, list(unsolved.values()), given, output, usage)

    first, second, were_built = iter(built), iter(sampled), {problem.id for problem in worked}
    for problem in ready:
        result = next(first) if problem.id in were_built else {"traces": [], "set_aside": []}
        if problem.id in unsolved:
            more = next(second)
            failures = [failure for failure in result["set_aside"] if failure["stage"] != "source"]
            result = {"traces": result["traces"] + more["traces"], "set_aside": failures + more["set_aside"]}
        yield result


def _from_solutions(
    config: Config, task: Task, roles: engines.Roles, ready: Sequence[Problem], given: Sequence[Problem], output: Path
) -> Results:
    keys = [*config.shown, *affecting(Work.TEACHING, Work.PREPARING, Work.GRADING, Work.LIMITS)]
    work = fingerprint.of_settings(config, keys) | fingerprint.of_problems("data", given)
    models = roles.on_cluster() if roles.need_ray() else roles.here()

    async def build_all(sandbox: Sandbox) -> Results:
        judge = Judge(models["judge"], instructions("judge", config.judge, Judge.PROMPT)) if config.judge else None

        async def build(problem: Problem) -> Result:
            return result_of(*await task.traces_of(problem, Services(sandbox, models, judge)), output)

        return await run_journal(
            output.with_suffix(".journal"),
            work,
            ready,
            build,
            label="traces",
            concurrency=config.teacher.concurrency if config.teacher else 32,
            among=given,
            accept=config.accept_changes,
        )

    with task.sandbox(config.rollout.sandbox_workers) as sandbox:
        return engines.with_models(models, build_all(sandbox))
