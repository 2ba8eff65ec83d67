"""What `summary.json` says of a run: its last metrics, its best checkpoint, and how it was measured."""

from typing import Any

from metareason_rl.config.schema import Config
from metareason_rl.config.secrets import without_secrets
from metareason_rl.runs.directory import RunDirectory, numbered


def final_metrics(run: RunDirectory) -> dict[str, Any]:
    """Returns a run's last metrics, its baseline and its best checkpoint.

    Evaluations from before a change in how the run measures itself are not set beside later ones.
    """
    about, rows = run.read("run"), run.rows()
    first = {} if "measured_since" in about else about.get("before", {})
    last = rows[-1] if rows else {"step": 0}
    found = {key: value for key, value in last.items() if key != "problem_ids"}
    found |= {f"{key}_before": value for key, value in first.items()}
    if evaluations := _evaluations(run):
        found |= {key: value for key, value in evaluations[-1].items() if key.startswith("eval/")}
    if row := best(run):
        found["best_checkpoint"] = str(numbered(run.checkpoints)[row["step"]])
        found |= {"best_step": row["step"], "best_accuracy": row["eval/accuracy"]}
    facts = {"accepted_changes", "trained_on", "shared_pictures", "skipped_rows", "learner_path"}
    return found | {key: about[key] for key in about.keys() & facts}


def best(run: RunDirectory) -> dict[str, Any]:
    """Returns the metrics of the checkpoint with the highest held-out accuracy, and of equals the newest."""
    saved = numbered(run.checkpoints)
    rows = [row for row in _evaluations(run) if row["eval/accuracy"] is not None and row["step"] in saved]
    return max(reversed(rows), key=lambda row: row["eval/accuracy"], default={})


def curve(run: RunDirectory) -> dict[int, dict[str, Any]]:
    """Returns the metrics of each evaluation of a training run by its step, from the one before the first step."""
    about = run.read("run")
    rows = _evaluations(run)
    if "measured_since" not in about and "before" in about:
        rows.insert(0, {"step": 0, **about["before"]})
    return {row["step"]: row for row in rows if row["eval/accuracy"] is not None}


def _evaluations(run: RunDirectory) -> list[dict[str, Any]]:
    since = run.read("run").get("measured_since", 0)
    return [row for row in run.rows() if "eval/accuracy" in row and row["step"] >= since]


def method(config: Config) -> dict[str, Any]:
    """Returns how an evaluation is sampled and graded."""
    sampling = config.eval.model_dump(include={"samples", "temperature"}) | config.eval.filters
    sampling |= config.rollout.model_dump(include={"max_tokens", "max_turns"}) | {"seed": config.seed}
    judge = config.judge and without_secrets(config.judge.model_dump(include={"model", "url", "prompt"}))
    return {"sampling": sampling, "grading": {"judge": judge, "judge_always": config.judges_always}}
