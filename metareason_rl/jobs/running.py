"""Runs a learner under Ray Train while the driver shows its progress, feeds MLflow and passes on a request to stop."""

import contextlib
import logging
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from metareason_rl import console
from metareason_rl.config.optimisation import Optimisation
from metareason_rl.config.schema import Config
from metareason_rl.console import on_signals, say
from metareason_rl.files.writing import write_file
from metareason_rl.jobs.watchdog import LOOK_SECONDS, Watchdog
from metareason_rl.launch import cluster
from metareason_rl.runs.directory import RunDirectory, ending
from metareason_rl.runs.hangs import HangDetector
from metareason_rl.runs.progress import RunProgress
from metareason_rl.runs.summary import figures, method
from metareason_rl.tracking import Tracker
from rollouts.errors import RunError, UserError, describe

MAX_RESTARTS = 3
_MINUTES_FOR_RESOURCES = 15  # Ray Train waits a minute at each try
_A_WEEK = 7 * 24 * 3600


@contextlib.contextmanager
def _every(seconds: float, work: Callable[[], object]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        work()
        while not done.wait(seconds):
            work()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextlib.contextmanager
def watched(config: Config, run: RunDirectory, kind: str, max_steps: int) -> Iterator[None]:
    """Follows the run while the block works, and leaves a true summary and MLflow status however the block ends."""
    progress, tracker = RunProgress(run, kind, max_steps), Tracker(config, run, kind, max_steps)
    show = progress.show if kind != "eval" else lambda: None  # an evaluation has no steps, and reports for itself
    outcome: dict[str, Any] = {"status": "finished"}
    started = time.monotonic()
    try:
        with _every(0.5, show), _every(0.1, tracker.follow):
            yield
    except BaseException as error:
        outcome = ending(error)
        raise
    finally:
        run.free_space()
        show()
        summary = outcome | figures(run) | {"seconds": round(time.monotonic() - started, 1)}
        summary |= method(config) if kind in ("grpo", "eval") else {}
        if outcome["status"] == "finished" and run.final.exists():
            summary["model"] = str(run.final)
        run.write("summary", summary)
        if not tracker.sync(summary):
            say("warning: MLflow lacks part of this run. To send it, run again with the same output_dir.")


def learner(
    kind: str, config: Config, settings: Optimisation, run: RunDirectory, threads: int, *arguments: Any
) -> Callable[[], None]:
    """Starts the ranks, which load their libraries and wait. Calling the result lets them load the model and train.

    That call returns if the learner finished, and raises the reason if it did not.
    """
    cluster.connect()
    cluster.ask_for_time_to_save()
    from ray import train
    from ray.train.torch import TorchTrainer

    from metareason_rl.launch.rendezvous import Rendezvous

    secrets, gate = set(console.SECRETS), run.weights / f"go-{uuid.uuid4().hex}"
    logging.getLogger("ray.train").setLevel(logging.ERROR)

    class Trainer(TorchTrainer):
        def _create_default_callbacks(self) -> list[Any]:
            """Leaves out two actors: one outlives a killed job, and one takes seconds to start and serves Ray Data."""
            unused = ("PlacementGroupCleanerCallback", "DatasetsCallback")
            return [one for one in super()._create_default_callbacks() if type(one).__name__ not in unused]

    def rank() -> None:
        import ray
        import torch

        from metareason_rl.learner import heartbeat, ranks
        from metareason_rl.learner.entry import run_rank

        torch.set_num_threads(threads)
        console.SECRETS.update(secrets)
        while not gate.exists():
            time.sleep(0.1)
        with heartbeat.beating(run.heartbeats, ranks.rank(), ray.get_runtime_context().get_node_id()):
            run_rank(kind, config, run, *arguments)

    options = {
        # The watchdog decides what is a hang, since it knows how long a step takes and torch does not.
        "torch_config": Rendezvous(timeout_s=_A_WEEK),
        "scaling_config": train.ScalingConfig(
            num_workers=settings.workers,
            use_gpu=bool(settings.gpus),
            resources_per_worker={"GPU": settings.gpus} if settings.gpus else {"CPU": cluster.CPU_FOR_A_RANK},
        ),
    }
    failures = train.FailureConfig(max_failures=MAX_RESTARTS, controller_failure_limit=_MINUTES_FOR_RESOURCES)
    crashes: list[Exception] = []

    def work() -> None:
        """Restarts are counted anew once a checkpoint shows progress: in a run of days, failures add up."""
        while not crashes:
            before = set(run.checkpoints.glob("step-*"))
            try:
                place = train.RunConfig(storage_path=str(run.weights), failure_config=failures)
                Trainer(rank, run_config=place, **options).fit()
                return
            except Exception as error:  # noqa: BLE001 (the main thread reports it)
                if not isinstance(error, train.WorkerGroupError) or set(run.checkpoints.glob("step-*")) <= before:
                    crashes.append(error)

    def fit() -> None:
        watchdog = Watchdog(run, HangDetector(settings.workers, settings.patience, config.rollout.patience))
        write_file(gate, "", durable=False)
        try:
            with on_signals(partial(_request_stop, run), signal.SIGINT, signal.SIGTERM):
                while thread.is_alive() and not watchdog.look():
                    thread.join(LOOK_SECONDS)
        finally:
            gate.unlink(missing_ok=True)  # Any rank that Ray Train still restarts must not train.
        if crashes and run.read("summary")["status"] != "failed":
            causes = list(getattr(crashes[0], "worker_failures", {}).values()) or crashes
            hang = f" The last hang: {watchdog.last_hang}" if watchdog.last_hang else ""
            raise RunError(
                f"the learner keeps failing, or cannot be placed. The last cause: {describe(causes[0])}{hang}"
            )
        conclude(run)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return fit


def fit_here(config: Config, run: RunDirectory, threads: int) -> None:
    """SFT on one CPU rank, in this process, which has loaded most of what a rank needs."""
    import torch

    from metareason_rl.learner.entry import run_rank

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with on_signals(partial(_request_stop, run), signal.SIGINT, signal.SIGTERM):
            run_rank("sft", config, run)
    finally:
        torch.set_num_threads(before)
    conclude(run)


def conclude(run: RunDirectory) -> None:
    """Raises whatever the learner wrote as the reason that it did not finish."""
    summary = run.read("summary")
    if summary["status"] == "stopped":
        raise KeyboardInterrupt
    if summary["status"] != "finished":
        raise (UserError if summary.get("mistake") else RunError)(summary.get("error", "the learner ended early"))


def _request_stop(run: RunDirectory, *_: object) -> None:
    """The first Ctrl-C or SIGTERM lets the learner save. The second does not wait."""
    if run.stop_request.exists():
        raise KeyboardInterrupt
    run.stop_request.touch()
    if run.read("summary")["status"] == "running":
        run.write("summary", {"status": "stopped"})  # now, since whoever asked may soon kill this process
    say("stopping, with a checkpoint. Press Ctrl-C again to stop at once.")
