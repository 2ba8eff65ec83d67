"""Which problems are trained on and which are scored. It is settled before sampling, and is the same for any model."""

import random
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

from metareason_rl.config.schema import ENVIRONMENTS, Config
from metareason_rl.console import say
from metareason_rl.data.duplicates import held_out_part, overlap, repeats
from metareason_rl.data.problems import write_problems
from metareason_rl.jobs.problems import sft_record
from metareason_rl.jobs.problems.sources import check_all_remain, evaluation_problems, is_generated, training_problems
from metareason_rl.launch import tasks
from metareason_rl.runs.directory import RunDirectory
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
    """The ids of the evaluation problems that `data.train_on_eval` left in training, or that SFT saw."""
    shared_pictures: int = 0
    """How many problems of `data.train` ask another question about a picture of `data.eval`."""


def is_split(config: Config, task: Task) -> bool:
    """Whether the held-out problems are a part of the user's training data."""
    return not config.data.eval and not is_generated(config.data.train, task)


def split(config: Config, task: Task) -> Split:
    """Reads the training and the evaluation problems, and takes out of training whatever would give the latter away."""
    data = config.data
    source = training_problems(config, task, data.generated)
    whole_rows, by_content = _has_own_fields(config), data.hold_out_by == "content"
    same_picture: set[str] = set()
    if is_split(config, task):
        generated = {name for name, one in data.mixture.items() if is_generated(one.source, task)}
        shared = held_out_of(config, [problem for problem in source if problem.source not in generated])
        evaluation = [problem for problem in source if problem.id in shared]
    else:
        evaluation = list(for_evaluation(config, task))
        if is_generated(data.train, task) and is_generated(data.eval, task) and ":" not in data.generator:
            shared = set()  # Our generators keep their splits apart.
        elif by_content:
            shared, same_picture = overlap(source, evaluation, whole_rows)
        else:
            shared = repeats(source, evaluation, whole_rows)
    if data.train_on_eval:
        trained_on = overlap(evaluation, source, whole_rows, by_content).same if shared else set()
        return Split(source, source, evaluation, trained_on, len(same_picture))
    if same_picture:
        say(f"data      {len(same_picture)} training problems have the picture of an evaluation problem")
    shared |= same_picture
    if len(shared) == len(source):
        raise UserError(
            f"data.train: all of its {len(source)} problems are held out, so none is left to train on. "
            "Give data.eval other problems, or set data.train_on_eval=true to score what was trained on."
        )
    if shared:
        say(f"data      {len(shared)} of the {len(source)} problems are held out, and so are not trained on")
    training = [problem for problem in source if problem.id not in shared]
    return Split(source, training, evaluation, shared_pictures=len(same_picture))


def held_out_of(config: Config, problems: Sequence[Problem]) -> set[str]:
    """Returns the ids of the part of a user's problems that is held out when there is no `data.eval`."""
    count = min(MOST_HELD_OUT, round(config.data.hold_out * len(problems)))
    return held_out_part(problems, count, _has_own_fields(config), config.data.hold_out_by == "content")


def _has_own_fields(config: Config) -> bool:
    """Whether any field may be part of the problem, as it may in a user's environment."""
    return config.environment not in ENVIRONMENTS


def without_what_sft_saw(config: Config, task: Task, parts: Split) -> Split:
    """Takes out of the evaluation the problems that the model's SFT saw. If that is all, they are only counted."""
    if not (seen := sft_record.seen_by(config, task, parts.evaluation)):
        return parts
    unseen = [problem for problem in parts.evaluation if problem.id not in seen]
    empties_a_set = {problem.source for problem in unseen} < set(config.data.sets)
    if config.data.hold_out_by == "exact" or config.data.train_on_eval or not unseen or empties_a_set:
        return replace(parts, trained_on={*parts.trained_on, *seen})
    say(f"data      {len(seen)} of the {len(parts.evaluation)} held-out problems are not scored: SFT trained on them")
    return replace(parts, evaluation=unseen)


def save_held_out(config: Config, task: Task, parts: Split, run: RunDirectory) -> None:
    """Keeps the part that was held out of the user's data, so that any model can be evaluated on it."""
    if is_split(config, task):
        write_problems(parts.evaluation, run.held_out)
    elif config.data.eval != str(run.held_out):
        run.held_out.unlink(missing_ok=True)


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
