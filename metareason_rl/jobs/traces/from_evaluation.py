"""Makes traces of the right episodes that an evaluation saved."""

import asyncio
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from metareason_rl.config.layers import Layer, resolve
from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.data.messages import PictureFolder
from metareason_rl.files.reading import read_json_lines
from metareason_rl.jobs.traces.output import Result, Summary, result_of, write_results
from metareason_rl.jobs.traces.rejection import STAGE, UNREADABLE, kept_traces
from metareason_rl.launch import tasks
from metareason_rl.launch.settings import SAVED_RUN
from metareason_rl.runs import fingerprint, migrations
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.journal import read_results
from metareason_rl.runs.trajectory_files import trajectory_from_json
from metareason_rl.task import SetAside
from rewards.claims import with_claims
from rollouts.errors import UserError
from rollouts.trajectory import Trajectory


def traces_of_evaluation(
    run: RunDirectory, keep: int, output: Path, accept_changes: bool = False, keep_false_claims: bool = False
) -> Summary:
    """Writes up to `keep` traces for each problem. They are shown as the evaluation's own settings showed them."""
    about = migrations.about(run.read("run"))
    if about["kind"] != "eval" or about["work"].get("module") or not run.has_progress():
        raise UserError(f"{run.path}: holds no episodes of `metareason eval`. Evaluate the model, and give that run.")
    config = resolve([Layer.of(SAVED_RUN, run.saved_config())], run.path).config
    task = tasks.load_task(config)
    if not accept_changes:
        _check_same_tools(run, about, config)
    if run.read("summary").get("status") != "finished":
        say(f"warning: {run.path} is not finished, so only the problems that it has done are used.")

    def results() -> Iterator[Result]:
        for episodes in _groups(run):
            problem = episodes[0].problem
            try:  # An evaluation does not save the tools' schemas, so the environment is asked for them.
                tools = loop.run(task.environment(problem, sandbox).open()).tools
            except UserError as error:
                yield result_of([], [SetAside(problem.id, STAGE, UNREADABLE, str(error))], output)
            else:
                checked = [loop.run(with_claims(episode, sandbox)) for episode in episodes]
                yield result_of(*kept_traces(checked, tools, keep, keep_false_claims), output)
        if not run.results.exists():
            return
        for _, row in read_json_lines(run.results):
            if row.get("failed"):
                yield result_of([], [SetAside(row["id"], STAGE, "it was not evaluated", row["failed"])], output)

    with task.sandbox() as sandbox, asyncio.Runner() as loop:
        return write_results(results(), output)


def _check_same_tools(run: RunDirectory, about: Mapping[str, Any], config: Config) -> None:
    """Refuses an evaluation whose episodes may have had other tools than its settings give now."""
    now = fingerprint.of_settings(config, config.shown)
    code = {key: value for key, value in about["work"].items() if key.startswith("the code of") and key in now}
    changes = list(fingerprint.changes(code, {key: now[key] for key in code}).values())
    changes += [one["change"] for one in about.get("accepted_changes", ()) if "tool" in one["change"].split(" was ")[0]]
    if changes:
        raise UserError(
            f"{run.path}: its episodes may have had other tools, since {'; '.join(changes)}. "
            "Evaluate again, or give accept_changes=true."
        )


def _groups(run: RunDirectory) -> Iterator[list[Trajectory]]:
    """Yields each problem's episodes, but not its second try without tools."""
    pictures = PictureFolder(run.path)
    try:
        for key, result in read_results(run.journal):
            if key == result["trajectories"][0]["problem"]["id"]:
                yield [trajectory_from_json(row, pictures) for row in result["trajectories"]]
    except (ValueError, LookupError, TypeError, OSError) as error:
        raise UserError(f"{run.path}: its episodes are damaged: {error!r}") from error
