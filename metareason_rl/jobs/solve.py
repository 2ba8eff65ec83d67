"""Solves one problem, in this process."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from metareason_rl.data.pictures import load_original
from metareason_rl.jobs.warmup import named_model
from metareason_rl.launch import cluster, serving, tasks
from metareason_rl.launch.settings import inference_config
from metareason_rl.launch.variables import quieten
from metareason_rl.runs.page import page
from metareason_rl.task import Services
from rollouts.episode import run_episode
from rollouts.errors import RunError, UserError
from rollouts.policy import PromptTooLong, Unavailable
from rollouts.served import ServedModel
from rollouts.trajectory import Problem, Trajectory, Turn


@dataclass(frozen=True)
class Solution:
    answer: tuple[str, ...]
    """The contents of the final boxes. Empty if the reasoner gave none."""
    path: str
    """`given_figure`, `digitised_figure`, `converted_figure` or `text_only`."""
    reason: str
    trajectory: Trajectory

    def html(self) -> str:
        """One self-contained page, with every state of the figure."""
        facts = {
            "Answer": "; ".join(self.answer) or f"none ({self.trajectory.stop_reason})",
            "Path": f"{self.path}: {self.reason}",
        }
        return page("Solution", facts, {"": [self.trajectory]})


def solve(
    question: str,
    image: str | os.PathLike[str] | None = None,
    *,
    figure: Mapping[str, Any] | None = None,
    config: str | None = None,
    settings: Sequence[str] = (),
    show: Callable[[str], object] = lambda text: None,
) -> Solution:
    """`config` and `settings` are `--config` and the `key=value` words. `show` gets each turn as it ends."""
    if not question.strip():
        raise UserError("the question is empty")
    quieten()
    resolved = inference_config(config, settings, cluster.local_gpus)
    picture = str(Path(image).expanduser().absolute()) if image else None
    problem = Problem("question", question, None, picture, extra={} if figure is None else {"figure": figure})
    if picture:
        load_original(problem, 64)  # a bad file shows before a model is loaded
    task = tasks.load_task(resolved)
    named = {role: section for role in task.roles(problem) if (section := getattr(resolved, role))}
    with task.sandbox(1) as sandbox:
        task.environment(problem, sandbox)  # and so does a bad figure
        spec = serving.policy_endpoint(resolved) or serving.sampling_engine(resolved, named_model(resolved))
        reasoner = ServedModel(spec, resolved.rollout.patience)
        models = dict.fromkeys([*named, "policy"], reasoner)
        models |= serving.Roles(named, cluster.local_gpus, resolved.model).here()

        async def work() -> Solution:
            try:
                prepared = await task.prepare(problem, Services(sandbox, models))
                path, reason = (prepared.extra.get(key, "") for key in ("solver_path", "solver_reason"))
                show(f"[{path}: {reason}]")
                await reasoner.start()
                assert reasoner.policy
                world, sampling = task.environment(prepared, sandbox), replace(resolved.eval_sampling, seed=None)
                trajectory = await run_episode(prepared, world, reasoner.policy, sampling, partial(_tell, show))
                return Solution(trajectory.answer, path, reason, trajectory)
            except PromptTooLong as error:
                raise UserError(f"the problem is too long: {error}") from error
            except Unavailable as error:
                raise RunError(f"a model is unavailable: {error}") from error
            finally:
                await serving.close(models)

        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            with ThreadPoolExecutor(1) as thread:  # a notebook has a loop of its own running
                return thread.submit(asyncio.run, work()).result()
        return asyncio.run(work())


def _tell(show: Callable[[str], object], turn: Turn) -> None:
    show(turn.text)
    for call in turn.calls:
        show(f"[{'drawn' if call.ok else 'refused'}: {call.message}]")
