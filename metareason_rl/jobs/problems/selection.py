"""Which problems are trained on and which are scored. It is settled before sampling, and is the same for any model."""

import json
import random
from collections.abc import Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from metareason_rl.config.schema import ENVIRONMENTS, Config
from metareason_rl.console import say
from metareason_rl.data.duplicates import held_out_part, repeats
from metareason_rl.data.problems import write_problems
from metareason_rl.data.traces import holds_traces
from metareason_rl.files.reading import read_json_lines
from metareason_rl.jobs.problems.sources import check_all_remain, evaluation_problems, is_generated, training_problems
from metareason_rl.launch import tasks
from metareason_rl.runs.directory import RunDirectory, run_of
from metareason_rl.runs.eval_set import EvalSet
from metareason_rl.task import Task
from rollouts.errors import UserError
from rollouts.trajectory import Problem

MOST_HELD_OUT = 500
NO_JUDGE = "it is a proof, and there is no judge"


@dataclass(frozen=True)
class Split:
    source: Sequence[Problem]
    """All of `data.train`."""
    training: Sequence[Problem]
    evaluation: Sequence[Problem]
    """All of `data.eval`, or the part of `data.train` that stands for it."""
    trained_on: Set[str] = frozenset()
    """The ids of the evaluation problems that `data.train_on_eval` left in training."""


def is_split(config: Config, task: Task) -> bool:
    """Whether the held-out problems are a part of the user's training data."""
    return not config.data.eval and not is_generated(config.data.train, task)


def split(config: Config, task: Task) -> Split:
    data = config.data
    source = training_problems(config, task, data.generated)
    whole_rows = config.environment not in ENVIRONMENTS  # a user's environment may keep the problem in any field
    if is_split(config, task):
        generated = {name for name, one in data.mixture.items() if is_generated(one.source, task)}
        users = [problem for problem in source if problem.source not in generated]
        shared = held_out_part(users, min(MOST_HELD_OUT, round(data.hold_out * len(users))), whole_rows)
        evaluation = [problem for problem in source if problem.id in shared]
    else:
        evaluation = list(for_evaluation(config, task))
        apart = is_generated(data.train, task) and is_generated(data.eval, task) and ":" not in data.generator
        shared = set() if apart else repeats(source, evaluation, whole_rows)
    if data.train_on_eval:
        return Split(source, source, evaluation, repeats(evaluation, source, whole_rows) if shared else set())
    if len(shared) == len(source):
        raise UserError(
            f"data.train: all of its {len(source)} problems are held out, so none is left to train on. "
            "Give data.eval other problems, or set data.train_on_eval=true to score what was trained on."
        )
    if shared:
        say(f"data      {len(shared)} of the {len(source)} problems are held out, and so are not trained on")
    return Split(source, [problem for problem in source if problem.id not in shared], evaluation)


def save_held_out(config: Config, task: Task, parts: Split, run: RunDirectory) -> None:
    """Keeps the part that was held out of the user's data, so that any model can be evaluated on it."""
    if is_split(config, task):
        write_problems(parts.evaluation, run.held_out)
    elif config.data.eval != str(run.held_out):
        run.held_out.unlink(missing_ok=True)


def seen_in_sft(config: Config, problems: Sequence[Problem]) -> set[str]:
    """Returns the ids of the problems that are among the traces of the SFT run that made the config's model."""
    run = run_of(config.model.name)
    if not run or run.read("run")["kind"] != "sft":
        return set()
    settings, asked = run.saved_config()["sft"], dict[str, str]()
    for name in (name for part in (settings, *settings["stages"]) for name in part["data"]):
        for _, row in read_json_lines(Path(name)) if holds_traces(Path(name)) else ():
            user = next(message for message in row["messages"] if message["role"] == "user")
            asked[str(row.get("id"))] = json.dumps(user["content"])
    return {one.id for one in problems if json.dumps(one.question.strip())[1:-1] in asked.get(one.id, "")}


def for_evaluation(config: Config, task: Task) -> Sequence[Problem]:
    return split(config, task).evaluation if is_split(config, task) else evaluation_problems(config, task)


def limited(config: Config, problems: Sequence[Problem]) -> Sequence[Problem]:
    """Returns at most `eval.problems` of each set."""
    kept: list[Problem] = []
    for name in config.data.sets or [""]:
        in_set = [problem for problem in problems if not name or problem.source == name]
        if (count := config.eval.problems or len(in_set)) < len(in_set):
            of = f" of {name}" if name else ""
            say(f"data      {count} of the {len(in_set)} evaluation problems{of} are scored, as eval.problems says")
            in_set = [in_set[index] for index in sorted(random.Random(0).sample(range(len(in_set)), count))]
        kept += in_set
    return kept


def eval_set_of(config: Config, task: Task, given: Sequence[Problem], prepared: Sequence[Problem]) -> EvalSet:
    """Returns the held-out problems as an `EvalSet`.

    `prepared` are those of the `given` problems that can be graded.
    """
    ids, twice = {problem.id for problem in prepared}, config.eval.without_tools
    if twice:
        tasks.check_tools_are_optional(config, task, "eval.without_tools")
        if not any(problem.tools for problem in prepared):
            raise UserError("eval.without_tools: no evaluation problem has tools, so there is nothing to compare")
    return EvalSet(
        prepared, [one for one in given if one.id not in ids], list(config.data.sets), twice, task.preparation.paths
    )


def gradable(config: Config, key: str, problems: Sequence[Problem]) -> Sequence[Problem]:
    """Returns the problems that can be graded, and says how many cannot.

    Only a judge can read a proof. In training, a reward of the user's own may be what grades it.
    """
    read = config.judge or (key == "data.train" and any(":" in term.name for term in config.rewards))
    if not (kept := [problem for problem in problems if read or problem.answer is not None]):
        raise UserError(f"{key}: all of its {len(problems)} problems are proofs, which need a judge; set judge.model")
    if proofs := len(problems) - len(kept):
        say(f"data      {proofs} of the {len(problems)} problems of {key} are set aside: proofs need judge.model")
    check_all_remain(key, config.data.mixture if key == "data.train" else config.data.sets, kept)
    return kept
