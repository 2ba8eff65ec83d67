"""Trajectories as MLflow traces, and an evaluation's results as a table."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rollouts.endpoint import chat_message
from rollouts.messages import Message
from rollouts.trajectory import Trajectory

TABLE_ROWS = 2000
_CELL_CHARACTERS = 300


def log_traces(client: Any, experiment: str, run_id: str, trajectories: Sequence[Trajectory], step: int) -> None:
    client.link_traces_to_run([_trace(experiment, trajectory, step) for trajectory in trajectories], run_id)


def _trace(experiment: str, trajectory: Trajectory, step: int) -> str:
    import mlflow
    from mlflow.entities.trace_location import MlflowExperimentLocation

    score, problem = trajectory.score, trajectory.problem
    outcome = "unscored" if score.total is None else "right" if score.metrics.get("accuracy") else "wrong"
    title = f"step {step}: {outcome}"
    tags = {"step": step, "outcome": outcome, "reward": score.total, "problem": problem.id}
    tags["stop"] = trajectory.stop_reason
    attributes = {"reward": score.total, "terms": dict(score.terms), "reference": problem.answer}
    turns = [(Message("assistant", (turn.text,)), *turn.observation) for turn in trajectory.turns]
    *history, last = map(chat_message, itertools.chain(trajectory.prompt, *turns))
    with mlflow.start_span(title, "CHAT_MODEL", attributes, MlflowExperimentLocation(experiment)) as root:
        root.set_inputs({"messages": history})
        root.set_outputs({"choices": [{"index": 0, "message": last}]})
        mlflow.update_current_trace(
            tags={key: str(value)[:250] for key, value in tags.items()},
            # The list of traces would otherwise show the last tool message.
            request_preview=_cell(f"{title}. {problem.question}"),
        )
        for call in trajectory.calls:
            with mlflow.start_span(call.name[:100] or "malformed call", "TOOL") as span:
                span.set_inputs(dict(call.arguments))
                span.set_outputs({"ok": call.ok, "message": call.message})
    return root.trace_id


def log_table(client: Any, run_id: str, results: Path, name: str) -> None:
    """Logs a table with one row for each episode of the first problems."""
    if any(file.path == name for file in client.list_artifacts(run_id, name.rpartition("/")[0])):
        return  # MLflow would append to it
    with results.open(encoding="utf-8") as file:
        problems = map(json.loads, file)
        each = (row | sample for row in problems for sample in row.pop("samples", None) or [{}])
        rows = list(itertools.islice(each, TABLE_ROWS))
    columns = dict.fromkeys(key for row in rows for key, value in row.items() if value is not None)
    client.log_table(run_id, {key: [_cell(row.get(key)) for row in rows] for key in columns}, name)


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        value = "; ".join(map(str, value)) if isinstance(value, list) else json.dumps(value)
    if isinstance(value, str):  # PostgreSQL cannot store NUL
        return value[:_CELL_CHARACTERS].replace("\0", "?").encode(errors="replace").decode()
    return value
