"""Has the teacher try problems that have no solution, with the environment's tools, and keeps its right episodes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metareason_rl.config.declarations import Work
from metareason_rl.config.keys import affecting
from metareason_rl.config.models import ModelConfig
from metareason_rl.config.schema import Config
from metareason_rl.jobs.problems.selection import NO_JUDGE
from metareason_rl.jobs.traces.output import Result, result_of
from metareason_rl.jobs.traces.rejection import STAGE, UNREADABLE, kept_traces
from metareason_rl.launch import cluster, engines
from metareason_rl.runs import fingerprint
from metareason_rl.runs.journal import Results, run_journal
from metareason_rl.task import SetAside, Task
from rewards.terms import Term
from rollouts.errors import BadProblem, RunError, UserError
from rollouts.fleet import Fleet, ProblemFailed
from rollouts.policy import PromptTooLong, Sampling, Unavailable
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Group, Problem
from rollouts.worker import RolloutWorker


def samples_journal(output: Path) -> Path:
    return output.with_suffix(".samples.journal")


def sample_teacher(
    config: Config, task: Task, problems: Sequence[Problem], among: Sequence[Problem], output: Path, usage: Path
) -> Results:
    """Returns a result for each of the prepared `problems`. `among` is the whole data set, as it was read."""
    teacher = config.teacher
    assert teacher
    keys = affecting(Work.TEACHER_SAMPLING, Work.PREPARING, Work.GRADING, Work.LIMITS)
    work = fingerprint.of_settings(config, [*config.shown, "seed", "teacher.model", "data.keep_false_claims", *keys])
    work |= fingerprint.of_problems("data", among)
    sampling = Sampling(teacher.temperature, config.rollout.max_tokens, config.rollout.max_turns, seed=config.seed)
    fleet, models = _fleet(config, task, usage)
    unscored: dict[str, Group] = {}  # episodes that wait for the judge, and need not be paid for again

    def set_aside(problem: Problem, reason: str, detail: object = "") -> Result:
        return result_of([], [SetAside(problem.id, STAGE, reason, str(detail))], output)

    async def sample(problem: Problem, sandbox: Sandbox) -> Result:
        if problem.answer is None and not config.judge:
            return set_aside(problem, NO_JUDGE)
        try:
            opening = await task.environment(problem, sandbox).open()
        except UserError as error:
            return set_aside(problem, UNREADABLE, error)
        await fleet.start()  # only now, since finished work needs no engine
        try:
            old = unscored.pop(problem.id, None)
            group = await (fleet.score(old) if old else fleet.rollout(problem, teacher.samples, sampling))
        except ProblemFailed as error:
            if isinstance(error.__cause__, PromptTooLong):
                return set_aside(problem, "the prompt is too long", error)
            if isinstance(error.__cause__, BadProblem):
                return set_aside(problem, UNREADABLE, error)
            raise RunError(f"the teacher could not try problem {problem.id}: {error}") from error
        if group.outage:
            unscored[problem.id] = group
            raise Unavailable(group.outage)
        kept = kept_traces(group.trajectories, opening.tools, teacher.keep, config.data.keep_false_claims)
        return result_of(*kept, output)

    with task.sandbox() as sandbox:
        sampled = run_journal(
            samples_journal(output),
            work,
            problems,
            lambda problem: sample(problem, sandbox),
            label="sample",
            concurrency=max(1, teacher.concurrency // teacher.samples),
            accept=config.accept_changes,
        )
        return engines.with_models(models | {"teacher": fleet}, sampled)


def _fleet(config: Config, task: Task, usage: Path) -> tuple[Fleet, dict[str, Any]]:
    """Returns one rollout worker whose policy is the teacher, and the judge if that is another model."""
    assert config.teacher
    as_policy = ModelConfig(name=config.teacher.model, url=config.teacher.url)
    roles = engines.Roles({"judge": config.judge}, cluster.local_gpus, as_policy)
    engine = engines.teacher_engine(config, usage)
    on_ray = roles.need_ray(getattr(engine, "gpus", 0))
    models = roles.on_cluster() if on_ray else roles.here()
    graded = config.model_copy(update={"rewards": (Term(name="accuracy"),)})
    worker = engines.worker_spec(graded, task, engine, models.get("judge"))
    if not on_ray:
        return Fleet(lambda _: RolloutWorker(worker), 1, config.rollout.patience), models
    from rollouts.actors import new_fleet

    return new_fleet(worker, 1, config.rollout.patience, cluster.cpu_threads(1)), models
