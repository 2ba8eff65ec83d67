"""The files of a run. The learner writes them; the driver reads them to show progress and to feed MLflow."""

import contextlib
import json
import math
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import yaml
from filelock import FileLock, Timeout

from metareason_rl.config.home import run_path
from metareason_rl.config.loading import read_config
from metareason_rl.config.schema import Config
from metareason_rl.config.secrets import without_secrets
from metareason_rl.files.writing import DRAFT, write_file, write_rows
from metareason_rl.runs import fingerprint, migrations
from metareason_rl.runs.fingerprint import Fingerprint
from metareason_rl.runs.lines import Tail
from rollouts.errors import RunError, UserError, describe

VERSION = 2


def ending(error: BaseException) -> dict[str, Any]:
    """The summary of a run that `error` ended."""
    if isinstance(error, KeyboardInterrupt):
        return {"status": "stopped"}
    return {"status": "failed", "error": str(error) if isinstance(error, RunError | UserError) else describe(error)}


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path, self.final, self.checkpoints = path, path / "final", path / "checkpoints"
        self.metrics, self.notes, self.trajectories = path / "metrics.jsonl", path / "notes.log", path / "trajectories"
        self.weights = path / "weights"  # versions on their way to the engines, removed when the job ends
        self.stop_request = path / "stop"  # while it exists, the learner saves and stops as soon as it can
        self.journal = path / "journal.jsonl"  # an evaluation's trajectories so far, from which it resumes
        self.results, self.report = path / "results.jsonl", path / "report.html"

    @classmethod
    def of(cls, config: Config, kind: str) -> tuple[Config, Self]:
        """The run's directory, and the config with its path filled in."""
        name = f"runs/{config.preset or 'run'}-{kind}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
        path = run_path(config.output_dir or name)
        return config.model_copy(update={"output_dir": str(path)}), cls(path)

    def trajectories_of(self, step: int) -> Path:
        return self.trajectories / f"step-{step:06d}.jsonl"

    def results_of(self, step: int) -> Path:
        """Of an evaluation during training."""
        return self.path / "evaluations" / f"step-{step:06d}.jsonl"

    def refuse_if_busy(self) -> None:
        if (self.path / "run.json").exists():
            self._lock().release()

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """However the block ends, the summary does not go on saying that the run is running."""
        lock = self._lock()
        try:
            yield
        except BaseException as error:
            with contextlib.suppress(OSError, ValueError):
                if self.read("summary").get("status") == "running":
                    self.write("summary", ending(error))
            raise
        finally:
            lock.release()

    def _lock(self) -> FileLock:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock", timeout=0)
            lock.acquire()
        except Timeout:
            raise UserError(f"output_dir: another job is running in {self.path}") from None
        except OSError as error:
            raise UserError(f"output_dir: cannot write to {self.path}: {error.strerror}") from error
        return lock

    def saved_config(self) -> dict[str, Any]:
        path = self.path / "config.yaml"
        return migrations.config(read_config(path), self.read("run")) if os.path.isfile(path) else {}

    def adopt(self, kind: str, config: Config, data: Fingerprint) -> Fingerprint:
        """Records what this run is or, if it has been started before, checks that it is still the same one.

        `data` is the fingerprint of its problems. Returns that of the whole run.
        """
        about, tree = migrations.run(self.path, self.read("run")), without_secrets(config.model_dump(mode="json"))
        work = fingerprint.of_settings(config, [*config.shown, *fingerprint.KEYS[kind]]) | data
        if "key" not in about:
            ours = {"checkpoints", "final", "weights", "trajectories", "start", "adapter", "evaluations", "stop"}
            ours |= {"config.yaml", "run.json"}
            ours |= {"summary.json", "metrics.jsonl", "journal.jsonl", "results.jsonl", "report.html"}
            for name in sorted(ours & {entry.name for entry in self.path.iterdir()}):
                raise UserError(f"output_dir: {self.path} is not a run, and its {name} would be overwritten")
        if about.get("version", VERSION) > VERSION:
            raise UserError(f"{self.path} was written by a newer release of metareason-rl; upgrade to resume it")
        if self.has_progress():
            advice = "Give another output_dir for a new run."
            if self.final.exists() and not any(self.checkpoints.glob("*step-*")):
                raise UserError(f"output_dir: {self.path} has a final model and no checkpoint to resume from. {advice}")
            if about["kind"] != kind:
                raise UserError(f"output_dir: {self.path} holds a run of {about['kind']}, not {kind}. {advice}")
            if changes := fingerprint.changes(about["work"], work):
                raise UserError(f"{self.path} began as other work: {'; '.join(changes)}. {advice}")
        elif about:
            self.rewind(0)
        # The key names the run in MLflow. With no checkpoint and other settings, this is a new run there.
        known = about if self.has_progress() or about.get("config") == tree else {"key": uuid.uuid4().hex}
        # A path into Ray's temporary copy of the working directory is saved as the relative path that it was.
        text = re.sub(r"/\S*/_ray_pkg_\w+/", "", yaml.safe_dump(tree, sort_keys=False, allow_unicode=True))
        write_file(self.path / "config.yaml", text)
        identity = {"version": VERSION, "kind": kind, "data": next(iter(data.values())).lstrip("#"), "work": work}
        self.write("run", known | identity | {"config": tree})
        self.stop_request.unlink(missing_ok=True)
        self.write("summary", {"status": "running"})
        return work

    def free_space(self) -> None:
        """Removes what no later run needs."""
        for folder in (self.weights, *self.checkpoints.glob(f"{DRAFT}*"), *self.path.glob(f"{DRAFT}*")):
            # Renamed first, or a learner that is still writing might finish a folder that has lost files.
            with contextlib.suppress(OSError):
                folder = folder.rename(folder.with_name(f".{uuid.uuid4().hex}"))
            shutil.rmtree(folder, ignore_errors=True)

    def has_progress(self) -> bool:
        evaluated = self.journal.exists() and len(Tail(self.journal).lines()) > 1
        return evaluated or self.final.exists() or any(self.checkpoints.glob("step-*"))

    def read(self, name: str) -> dict[str, Any]:
        path = self.path / f"{name}.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def write(self, name: str, values: Mapping[str, Any]) -> None:
        write_file(self.path / f"{name}.json", json.dumps(values, indent=1) + "\n")

    def update(self, name: str, **values: Any) -> None:
        self.write(name, self.read(name) | values)

    def note(self, line: str) -> None:
        """A line for the user, from a process that has no terminal."""
        with self.notes.open("a", encoding="utf-8") as file:
            file.write(" ".join(line.split()) + "\n")

    def record(self, row: Mapping[str, Any]) -> None:
        plain = {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in row.items()}
        with self.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(plain) + "\n")

    def rows(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in Tail(self.metrics).lines()]

    def rewind(self, step: int, *instead: Mapping[str, Any]) -> None:
        """Forgets the steps after `step`, which are about to be taken again, or replaces their rows by `instead`."""
        rows = [*(row for row in self.rows() if row["step"] <= step), *instead]
        write_rows(self.metrics, rows)
        for path in [*self.trajectories.glob("step-*.jsonl"), *self.path.glob("evaluations/step-*.jsonl")]:
            if int(path.stem.removeprefix("step-")) > step + len(instead):
                path.unlink()


def run_of(model: str) -> RunDirectory | None:
    """The run whose `final/`, `start/` or checkpoint this is."""
    path = Path(model)
    run = path.parent.parent if path.parent.name == "checkpoints" else path.parent
    return RunDirectory(run) if path.is_absolute() and path.is_dir() and (run / "run.json").is_file() else None


def parent_key(model: str) -> str | None:
    """The key of the run that trained `model`, if one did."""
    run = run_of(model)
    return run.read("run").get("parent" if Path(model).name == "start" else "key") if run else None
