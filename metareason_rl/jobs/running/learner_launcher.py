"""Runs a learner's ranks under Ray Train, restarts them when they fail or hang, and passes on a request to stop."""

import logging
import signal
import threading
import time
import uuid
from functools import partial
from pathlib import Path
from typing import Any

from metareason_rl import console
from metareason_rl.console import on_signals, say
from metareason_rl.files.writing import write_file
from metareason_rl.jobs.running.watchdog import LOOK_SECONDS, Watchdog
from metareason_rl.launch import cluster
from metareason_rl.learner.specs import GRPOSpec, SFTSpec
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.hangs import HangDetector
from rollouts.errors import RunError, UserError, describe

MAX_RESTARTS = 3
_MINUTES_FOR_RESOURCES = 15  # Ray Train waits a minute at each try
_A_WEEK = 7 * 24 * 3600


class Ranks:
    """A learner's ranks. They start at once and load their libraries, but load no model until `fit` is called."""

    def __init__(self, spec: GRPOSpec | SFTSpec, run: RunDirectory, threads: int, *arguments: Any) -> None:
        """`threads` is for each rank's work on the CPU, and `arguments` are those of its loop."""
        cluster.connect()
        cluster.ask_for_time_to_save()
        self._run, self._settings = run, spec.train if isinstance(spec, GRPOSpec) else spec.sft
        self._rollout_patience = spec.rollout.patience if isinstance(spec, GRPOSpec) else 0
        self._gate = run.weights / f"go-{uuid.uuid4().hex}"
        self._crash: Exception | None = None
        rank = partial(_rank, spec, run, arguments, threads, set(console.SECRETS), self._gate)
        self._thread = threading.Thread(target=self._keep_running, args=(self._trainer_of(rank),), daemon=True)
        self._thread.start()

    def fit(self) -> None:
        """Lets the ranks train. Returns if they finished, and raises the reason if they did not."""
        run, settings = self._run, self._settings
        watchdog = Watchdog(run, HangDetector(settings.workers, settings.patience, self._rollout_patience))
        write_file(self._gate, "", durable=False)
        try:
            with on_signals(partial(_request_stop, run), signal.SIGINT, signal.SIGTERM):
                while self._thread.is_alive() and not watchdog.look():
                    self._thread.join(LOOK_SECONDS)
        finally:
            self._gate.unlink(missing_ok=True)  # Any rank that Ray Train still restarts must not train.
        if self._crash and run.read("summary")["status"] != "failed":
            cause = next(iter(getattr(self._crash, "worker_failures", {}).values()), self._crash)
            hang = f" The last hang: {watchdog.last_hang}" if watchdog.last_hang else ""
            raise RunError(f"the learner keeps failing, or cannot be placed. The last cause: {describe(cause)}{hang}")
        raise_unless_finished(run)

    def _trainer_of(self, rank: Any) -> Any:
        """Returns a function that makes a Ray trainer, whose workers call `rank`."""
        from ray import train
        from ray.train.torch import TorchTrainer

        from metareason_rl.launch.rendezvous import Rendezvous

        logging.getLogger("ray.train").setLevel(logging.ERROR)

        class Trainer(TorchTrainer):
            def _create_default_callbacks(self) -> list[Any]:
                """Leaves out two actors: one outlives a killed job, and one is slow to start and serves Ray Data."""
                unused = ("PlacementGroupCleanerCallback", "DatasetsCallback")
                return [one for one in super()._create_default_callbacks() if type(one).__name__ not in unused]

        gpus, workers, storage = self._settings.gpus, self._settings.workers, str(self._run.weights)
        resources = {"GPU": gpus} if gpus else {"CPU": cluster.CPU_FOR_A_RANK}
        failures = train.FailureConfig(max_failures=MAX_RESTARTS, controller_failure_limit=_MINUTES_FOR_RESOURCES)
        return lambda: Trainer(
            lambda: rank(),  # Ray Train reads the function's name and signature
            # The watchdog decides what is a hang, since it knows how long a step takes and torch does not.
            torch_config=Rendezvous(timeout_s=_A_WEEK),
            scaling_config=train.ScalingConfig(num_workers=workers, use_gpu=bool(gpus), resources_per_worker=resources),
            run_config=train.RunConfig(storage_path=storage, failure_config=failures),
        )

    def _keep_running(self, new_trainer: Any) -> None:
        """Runs the trainer, and another if it fails after a new checkpoint: in a run of days, failures add up."""
        from ray.train import WorkerGroupError

        while not self._crash:
            before = set(self._run.checkpoints.glob("step-*"))
            try:
                new_trainer().fit()
                return
            except Exception as error:  # noqa: BLE001 (the main thread reports it)
                progressed = set(self._run.checkpoints.glob("step-*")) - before
                if not (isinstance(error, WorkerGroupError) and progressed):
                    self._crash = error


def _rank(
    spec: GRPOSpec | SFTSpec, run: RunDirectory, arguments: tuple[Any, ...], threads: int, secrets: set[str], gate: Path
) -> None:
    """Runs one rank, in a worker of Ray Train."""
    import ray
    import torch

    from metareason_rl.learner import heartbeat, ranks
    from metareason_rl.learner.rank_entry import run_rank

    torch.set_num_threads(threads)
    console.SECRETS.update(secrets)
    while not gate.exists():
        time.sleep(0.1)
    with heartbeat.beating(run.heartbeats, ranks.rank(), ray.get_runtime_context().get_node_id()):
        run_rank(spec, run, *arguments)


def fit_here(spec: SFTSpec, run: RunDirectory, threads: int) -> None:
    """Runs SFT on one CPU rank, in this process, which has loaded most of what a rank needs."""
    import torch

    from metareason_rl.learner.rank_entry import run_rank

    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with on_signals(partial(_request_stop, run), signal.SIGINT, signal.SIGTERM):
            run_rank(spec, run)
    finally:
        torch.set_num_threads(before)
    raise_unless_finished(run)


def raise_unless_finished(run: RunDirectory) -> None:
    """Raises whatever the learner wrote as the reason that it did not finish."""
    summary = run.read("summary")
    if summary["status"] == "stopped":
        raise KeyboardInterrupt
    if summary["status"] != "finished":
        raise (UserError if summary.get("mistake") else RunError)(summary.get("error", "the learner ended early"))


def _request_stop(run: RunDirectory, *_: object) -> None:
    """Asks the learner to save and stop.

    The first Ctrl-C or SIGTERM lets the learner save. The second does not wait.
    """
    if run.stop_request.exists():
        raise KeyboardInterrupt
    run.stop_request.touch()
    if run.read("summary")["status"] == "running":
        run.write("summary", {"status": "stopped"})  # now, since whoever asked may soon kill this process
    say("stopping, with a checkpoint. Press Ctrl-C again to stop at once.")
