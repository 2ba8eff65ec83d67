"""Trajectories as JSON."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from metareason_rl.data.messages import PictureFolder, messages_from_json, messages_to_json
from metareason_rl.files.writing import write_rows
from rollouts.trajectory import Call, Problem, Score, StopReason, Trajectory, Turn

VERSION = 1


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
    }


def trajectory_from_json(row: Mapping[str, Any], pictures: PictureFolder) -> Trajectory:
    """Everything but the tokens, which are not stored."""
    problem = {key: tuple(value) if isinstance(value, list) else value for key, value in row["problem"].items()}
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
        score=Score(**row["score"]),
    )


def write_trajectories(trajectories: Iterable[Trajectory], path: Path) -> None:
    pictures = PictureFolder(path.parent)
    write_rows(path, (trajectory_to_json(trajectory, pictures) for trajectory in trajectories))


def read_trajectories(path: Path) -> list[Trajectory]:
    pictures = PictureFolder(path.parent)
    return [trajectory_from_json(json.loads(line), pictures) for line in path.read_bytes().splitlines()]
