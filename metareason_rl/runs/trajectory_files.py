"""Trajectories as JSON."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from metareason_rl.config.home import run_path
from metareason_rl.data.messages import PictureFolder, messages_from_json, messages_to_json
from metareason_rl.files.writing import write_rows
from metareason_rl.runs import migrations
from metareason_rl.runs.directory import RunDirectory, numbered
from rollouts.errors import UserError
from rollouts.trajectory import Call, FalseClaim, Group, Problem, Score, StopReason, Tokens, Trajectory, Turn

VERSION = 2


def trajectory_to_json(trajectory: Trajectory, pictures: PictureFolder) -> dict[str, Any]:
    return {
        "version": VERSION,
        "problem": asdict(trajectory.problem),
        "prompt": messages_to_json(trajectory.prompt, pictures),
        "turns": [
            {
                "text": turn.text,
                "calls": list(map(asdict, turn.calls)),
                "observation": messages_to_json(turn.observation, pictures),
                "info": turn.info,
            }
            for turn in trajectory.turns
        ],
        "stop_reason": trajectory.stop_reason,
        "answer": trajectory.answer,
        "metrics": trajectory.metrics,
        "score": asdict(trajectory.score),
        "tokens": _tokens_to_json(trajectory.tokens),
    }


def _tokens_to_json(tokens: Tokens) -> dict[str, Any]:
    """Returns the tokens as JSON. `runs` are the lengths of the stretches that the policy read and wrote, in turn."""
    runs = [len(list(run)) for _, run in groupby(tokens.loss_mask)]
    return {"ids": tokens.ids, "runs": [0] * any(tokens.loss_mask[:1]) + runs, "prompt_length": tokens.prompt_length}


def _tokens_from_json(row: Mapping[str, Any]) -> Tokens:
    mask = tuple(place % 2 == 1 for place, length in enumerate(row["runs"]) for _ in range(length))
    return Tokens(tuple(row["ids"]), mask, prompt_length=row["prompt_length"])


def trajectory_from_json(row: Mapping[str, Any], pictures: PictureFolder) -> Trajectory:
    """Returns the trajectory in a row of the current version.

    Of the tokens, only the ids and which of them the policy wrote are stored.
    """
    problem = {key: tuple(value) if isinstance(value, list) else value for key, value in row["problem"].items()}
    false_claims = tuple(FalseClaim(**claim) for claim in row["score"].get("false_claims", ()))
    return Trajectory(
        problem=Problem(**problem),  # type: ignore[arg-type]
        prompt=messages_from_json(row["prompt"], pictures),
        turns=tuple(
            Turn(
                turn["text"],
                tuple(Call(**call) for call in turn["calls"]),
                messages_from_json(turn["observation"], pictures),
                turn["info"],
            )
            for turn in row["turns"]
        ),
        stop_reason=StopReason(row["stop_reason"]),
        answer=tuple(row["answer"]),
        metrics=row["metrics"],
        tokens=_tokens_from_json(row["tokens"]),
        score=Score(**row["score"] | {"false_claims": false_claims}),
    )


def write_trajectories(trajectories: Iterable[Trajectory], path: Path) -> None:
    pictures = PictureFolder(path.parent)
    write_rows(path, (trajectory_to_json(trajectory, pictures) for trajectory in trajectories))


def read_trajectories(path: Path) -> list[Trajectory]:
    pictures = PictureFolder(path.parent)
    read = partial(trajectory_from_json, pictures=pictures)
    return [migrations.trajectory(json.loads(line), read) for line in path.read_bytes().splitlines()]


def load_trajectories(source: str | os.PathLike[str]) -> list[Trajectory]:
    """Returns the saved trajectories of a run, or of one of the files in its `trajectories/`."""
    path = Path(source) if os.path.exists(source) else run_path(os.fspath(source))
    files = [path] if path.is_file() else list(numbered(RunDirectory(path).trajectories).values())
    if not files:
        raise UserError(f"{path}: holds no saved trajectories")
    try:
        return [trajectory for file in files for trajectory in read_trajectories(file)]
    except (ValueError, LookupError, TypeError, OSError) as error:
        raise UserError(f"{path}: its trajectories are damaged: {error!r}") from error


def outcome(group: Group) -> dict[str, Any]:
    """Returns what became of a trained problem, with one entry for each episode."""
    return {
        "id": group.problem.id,
        **({"hint": group.problem.hint} if group.problem.hint else {}),
        "rewards": [one.score.total for one in group.trajectories],
        "right": [
            None if one.score.total is None else one.score.metrics["accuracy"] == 1 for one in group.trajectories
        ],
        "stop_reasons": [one.stop_reason for one in group.trajectories],
        "calls": [len(one.calls) for one in group.trajectories],
        "sampled_tokens": [one.tokens.sampled for one in group.trajectories],
    }
