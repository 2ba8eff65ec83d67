"""Checks the settings of hints and of distillation before a run starts."""

from collections.abc import Sequence
from pathlib import Path

from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.data.hints import with_traces
from metareason_rl.launch import engines
from metareason_rl.launch.models import resolve_model
from metareason_rl.runs import fingerprint
from metareason_rl.task import Task
from rollouts.errors import UserError
from rollouts.trajectory import Problem


def check_settings(config: Config) -> None:
    """Refuses settings under which nothing would teach the policy, or a teacher could not."""
    if config.data.hint_traces and not config.data.hints:
        raise UserError("data.hint_traces: they are used only for hints; set data.hints=true")
    if config.rewards and config.rollout.group_size == 1:
        raise UserError(
            "rollout.group_size: rewards teach by comparing episodes, so it must be at least 2. "
            "To distil alone, set rewards=[]."
        )
    if not config.train.distillation:
        if not config.rewards:
            raise UserError("rewards: with none, nothing teaches the policy. Give one, or set train.distillation.")
        return
    if not config.teacher:
        raise UserError("train.distillation: there is no teacher; set teacher.model")
    if config.teacher.url:
        raise UserError("teacher.url: distillation needs the teacher's score of every token, so it must run here")
    if config.rollout.temperature != 1:
        raise UserError(
            "rollout.temperature: in distillation it must be 1, or the policy would be right only at that temperature"
        )
    if config.train.loss == "gspo":
        raise UserError("train.loss: gspo weighs whole episodes, and so would lose the teacher's score of each token")


def check_teacher(config: Config, student: str) -> None:
    """Refuses a teacher that cannot read the tokens of the model `student`."""
    from rollouts.helper_model import context_length
    from rollouts.transcript import ChatFormat

    assert config.teacher
    teacher = resolve_model(config.teacher.model, "teacher.model")
    ours, theirs = (ChatFormat.load(model).tokenizer.get_vocab() for model in (student, teacher))
    if different := [token for token, number in ours.items() if theirs.get(token) != number]:
        raise UserError(
            f"teacher.model: {config.teacher.model} has another tokenizer than the policy, so it cannot score the "
            f"policy's tokens: {len(different)} of {len(ours)} differ. Choose a teacher of the same family, or make "
            "traces with this one by `metareason data traces`."
        )
    longest = min(context_length(student), config.rollout.max_prompt_tokens + config.rollout.max_tokens)
    if (context := context_length(teacher)) < longest:
        raise UserError(f"teacher.model: it holds {context} tokens, and an episode {longest}; lower rollout.max_tokens")


def with_hint_sources(config: Config, task: Task, problems: Sequence[Problem]) -> list[Problem]:
    """Returns the training problems with their traces, and says how many can get a hint."""
    if config.data.hint_traces:
        problems = with_traces(problems, config.data.hint_traces)
    count = sum(map(engines.hints_of(config, task).has_source, problems))
    if not count:
        raise UserError(
            "data.hints: no training problem has a solution, an auxiliary_text or a trace with its id and question. "
            "Make traces with `metareason data traces`, and name them in data.hint_traces."
        )
    say(f"hints     {count} of {len(problems)} problems have a solution to take one from")
    return list(problems)


def fingerprint_of(config: Config) -> fingerprint.Fingerprint:
    """Returns the entries for the teacher and the hints' traces, if the run has them."""
    found = fingerprint.of_settings(config, ["teacher.model"]) if config.train.distillation else {}
    if config.data.hint_traces:
        found["data.hint_traces"] = fingerprint.of_files(map(Path, config.data.hint_traces))
    return found
