"""The files of a run. The learner writes them; the driver reads them to show progress and to feed MLflow."""

import contextlib
import json
import math
import os
import re
import shlex
import shutil
import time
import uuid
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import yaml
from filelock import FileLock, Timeout

from metareason_rl.config.declarations import Work
from metareason_rl.config.home import RAY_COPY, run_path
from metareason_rl.config.keys import affecting
from metareason_rl.config.parsing import read_config
from metareason_rl.config.schema import Config
from metareason_rl.config.secrets import without_secrets
from metareason_rl.console import say, scrubbed
from metareason_rl.files.writing import DRAFT, unused_path, write_file, write_rows
from metareason_rl.runs import fingerprint, migrations
from metareason_rl.runs.fingerprint import Fingerprint
from metareason_rl.runs.tail import Tail
from rollouts.errors import RunError, UserError, describe

VERSION = 3
KILLED = "its job was killed"
_OURS = re.compile(
    r"checkpoints|final|adapter|start|weights|trajectories|evaluations|outcomes|hangs|superseded|stop|stage-\d+|config\.yaml|report\.html"
    r"|(run|summary)\.json|(metrics|journal|results|held-out|always-wrong|seen)\.jsonl"
)


def ending(error: BaseException) -> dict[str, Any]:
    """Returns the summary of a run that `error` ended."""
    if isinstance(error, KeyboardInterrupt):
        return {"status": "stopped"}
    cause = str(error) if isinstance(error, RunError | UserError) else describe(error)
    return {"status": "failed", "error": scrubbed(cause)}


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path, self.final, self.checkpoints = path, path / "final", path / "checkpoints"
        self.metrics, self.notes, self.trajectories = path / "metrics.jsonl", path / "notes.log", path / "trajectories"
        self.weights = path / "weights"  # versions on their way to the engines, removed when the job ends
        self.heartbeats = self.weights / "heartbeats"  # a file for each learner rank that is running
        self.stop_request = path / "stop"  # while it exists, the learner saves and stops as soon as it can
        self.journal = path / "journal.jsonl"  # an evaluation's trajectories so far, from which it resumes
        self.start, self.held_out = path / "start", path / "held-out.jsonl"
        self.seen = path / "seen.jsonl"  # the questions and pictures that an SFT run trained on
        self.always_wrong = path / "always-wrong.jsonl"
        self.results, self.report = path / "results.jsonl", path / "report.html"

    @classmethod
    def of(cls, config: Config, kind: str) -> Self:
        """Returns the directory that `output_dir` names, or else one with a new name."""
        return cls(run_path(config.output_dir or f"runs/{new_run_name(config.preset, kind)}"))

    def trajectories_of(self, step: int) -> Path:
        return self.trajectories / f"step-{step:06d}.jsonl"

    def outcomes_of(self, step: int) -> Path:
        return self.path / "outcomes" / f"step-{step:06d}.jsonl"

    def results_of(self, step: int) -> Path:
        """Returns the file for the results of an evaluation during training."""
        return self.path / "evaluations" / f"step-{step:06d}.jsonl"

    def refuse_if_busy(self) -> None:
        if (self.path / "run.json").exists():
            self._lock().release()

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other jobs out of the directory during the block.

        However the block ends, the summary does not go on saying that the run is running.
        """
        lock = self._lock()
        try:
            yield
        except BaseException as error:
            with contextlib.suppress(OSError, UserError):
                if self.read("summary").get("status") == "running":
                    self.write("summary", ending(error))
            raise
        finally:
            lock.release()

    def notice_death(self) -> None:
        """Marks the run as killed if its job has died.

        If the summary says `running` though no job holds the directory, corrects it.
        """
        if self.read("summary").get("status") != "running":
            return
        with contextlib.suppress(Timeout, OSError), FileLock(self.path / ".lock", timeout=0):
            if self.read("summary").get("status") == "running":
                self.write("summary", {"status": "failed", "error": KILLED})

    def _lock(self) -> FileLock:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock", timeout=0.3)  # longer than `notice_death` holds it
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
        # Once the run has its own copy of the model, nothing that happens to the original matters.
        has_copy = self.has_copy_of(config.model.name)
        keys = [key for key in (*config.shown, *fingerprint.KEYS[kind]) if key != "model.name" or not has_copy]
        work = fingerprint.of_settings(config, keys) | data
        about = migrations.run(self.path, self.read("run"), work)
        self._refuse_to_overwrite(about, kind)
        if has_copy:
            work |= {
                key: about["work"][key] for key in about["work"].keys() & {"model.name", "the revision of model.name"}
            }

        changes = fingerprint.changes(about["work"], work) if self.has_progress() else {}
        # Checkpoints fit only the model that they were trained on.
        fixed = affecting(Work.CHECKPOINT, Work.STARTING_MODEL) if self.start.exists() else affecting(Work.CHECKPOINT)
        acceptable = changes.keys().isdisjoint(fixed)
        if changes and not (acceptable and config.accept_changes):
            other = ", or accept_changes=true to go on all the same" if acceptable else ""
            named = "; ".join(changes.values())
            raise UserError(f"{self.path} began as other work: {named}. Give another output_dir for a new run{other}.")
        if about and not self.has_progress():
            self.rewind(0)
        self.describe(kind, config, work, next(iter(data.values())), about)
        if changes:
            self.accept(changes.values(), measured_alike=changes.keys().isdisjoint(_entries_that_measure(config)))
        return work

    def describe(self, kind: str, config: Config, work: Fingerprint, data: str, about: Mapping[str, Any]) -> None:
        """Saves the run's settings and identity. `about` is what `run.json` held before."""
        tree = without_secrets(config.model_dump(mode="json") | {"output_dir": str(self.path)})
        # The key names the run in MLflow. With no checkpoint and other settings, this is a new run there.
        known = about if self.has_progress() or about.get("config") == tree else {"key": uuid.uuid4().hex}
        # A path into Ray's temporary copy of the working directory is saved as the relative path that it was.
        text = RAY_COPY.sub("", yaml.safe_dump(tree, sort_keys=False, allow_unicode=True))
        write_file(self.path / "config.yaml", text)
        self.write(
            "run", {**known, "version": VERSION, "kind": kind, "data": data.lstrip("#"), "work": work, "config": tree}
        )
        self.stop_request.unlink(missing_ok=True)
        self.write("summary", {"status": "running"})

    def accept(self, changes: Collection[str], measured_alike: bool) -> None:
        """Notes that the work has changed. Unless `measured_alike`, later evaluations start a record of their own."""
        step = max(numbered(self.checkpoints), default=0)
        accepted = [{"step": step, "change": change} for change in changes]
        say(f"changed   {'; '.join(changes)}")
        self.update("run", accepted_changes=[*self.read("run").get("accepted_changes", []), *accepted])
        if step and not measured_alike and self.read("run")["kind"] == "grpo":
            self.update("run", measured_since=step)
            last = [row for row in self.rows() if row["step"] == step]
            self.rewind(step - 1, *({k: v for k, v in row.items() if not k.startswith("eval/")} for row in last))

    def _refuse_to_overwrite(self, about: Mapping[str, Any], kind: str) -> None:
        if "key" not in about:
            if names := sorted(filter(_OURS.fullmatch, os.listdir(self.path))):
                raise UserError(f"output_dir: {self.path} is not a run, and its {names[0]} would be overwritten")
            return
        if about["version"] > VERSION:
            raise UserError(f"{self.path} was written by a newer release of metareason-rl; upgrade to resume it")
        advice, steps = "Give another output_dir for a new run.", len(self.rows())
        if about["kind"] != kind and (steps or self.has_progress()):
            raise UserError(f"output_dir: {self.path} holds a run of {about['kind']}, not {kind}. {advice}")
        if kind == "eval" or numbered(self.checkpoints):
            return
        # Only a run that crashed before its first checkpoint may begin again.
        was_saved = steps > about["config"]["train" if kind == "grpo" else "sft"]["save_every"]
        had_ended = steps and self.read("summary").get("status") in ("finished", "stopped")
        if was_saved or had_ended or self.final.exists() or any(self.checkpoints.glob("damaged-*")):
            raise UserError(
                f"output_dir: {self.path} has results, and no checkpoint to resume from. {self.how_to_start_anew()}"
            )

    def has_copy_of(self, model: str) -> bool:
        """Whether this run is under way, from a copy of its own of the model of that name."""
        if not (self.has_progress() and (self.start.exists() or (self.path / "stage-1" / "start").exists())):
            return False
        saved, model = (RAY_COPY.sub("", name) for name in (self.read("run")["config"]["model"]["name"], model))
        return saved == model or saved.endswith(f"/{model}")  # a path stays relative when nothing lies there

    def free_space(self) -> None:
        """Removes what no later run needs."""
        for folder in (self.weights, *self.checkpoints.glob(f"{DRAFT}*"), *self.path.glob(f"{DRAFT}*")):
            # Renamed first, or a learner that is still writing might finish a folder that has lost files.
            with contextlib.suppress(OSError):
                folder = folder.rename(folder.with_name(f".{uuid.uuid4().hex}"))
            shutil.rmtree(folder, ignore_errors=True)

    def has_progress(self) -> bool:
        evaluated = self.journal.exists() and len(Tail(self.journal).lines()) > 1
        staged = self.path / "stage-1" / "checkpoints"
        return evaluated or self.final.exists() or bool(numbered(self.checkpoints) or numbered(staged))

    def has_exported(self, step: int) -> bool:
        """Whether the run is at this step, and `final/` is its model."""
        return self.final.exists() and self.read("run").get("exported") == step == max(
            numbered(self.checkpoints), default=0
        )

    def read(self, name: str) -> dict[str, Any]:
        path = self.path / f"{name}.json"
        try:
            values = json.loads(path.read_bytes()) if path.exists() else {}
        except ValueError as error:
            raise UserError(f"{path} is damaged: {error if path.stat().st_size else 'it is empty'}") from None
        if not isinstance(values, dict):
            raise UserError(f"{path} is damaged: it must hold a JSON object")
        return values

    def write(self, name: str, values: Mapping[str, Any]) -> None:
        write_file(self.path / f"{name}.json", json.dumps(values, indent=1) + "\n")

    def update(self, name: str, **values: Any) -> None:
        self.write(name, self.read(name) | values)

    def note(self, line: str) -> None:
        """Leaves a line for the user, from a process that has no terminal."""
        with self.notes.open("a", encoding="utf-8") as file:
            file.write(" ".join(scrubbed(line).split()) + "\n")

    def record(self, row: Mapping[str, Any]) -> None:
        plain = {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in row.items()}
        with self.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(plain) + "\n")

    def rows(self) -> list[dict[str, Any]]:
        try:
            return [json.loads(line) for line in Tail(self.metrics).lines()]
        except ValueError as error:
            raise UserError(f"{self.metrics} is damaged: {error}") from None

    def rewind(self, step: int, *instead: Mapping[str, Any]) -> None:
        """Sets aside the steps after `step`, which are about to be taken again, or replaces their rows by `instead`."""
        rows = self.rows()
        dropped = [row for row in rows if row["step"] > step]
        files = [
            path
            for name in ("trajectories", "evaluations", "outcomes")
            for number, path in numbered(self.path / name).items()
            if number > step + len(instead)
        ]
        if dropped or files:
            folder = self._new_superseded_folder()
            write_rows(folder / self.metrics.name, dropped)
            for path in files:
                (folder / path.parent.name).mkdir(exist_ok=True)
                path.rename(folder / path.parent.name / path.name)
            if (folder / "trajectories").exists():
                (folder / "trajectories" / "pictures").symlink_to("../../../trajectories/pictures")
        write_rows(self.metrics, [*(row for row in rows if row["step"] <= step), *instead])

    def set_aside_unrelated_model(self) -> None:
        """Moves `final/` and `adapter/` out of the way, unless the weights that replace them are their descendants."""
        if self.final.exists() and not self.read("run").get("exported"):
            folder = self._new_superseded_folder()
            for model in filter(Path.exists, (self.final, self.path / "adapter")):
                model.rename(folder / model.name)
            self.note(f"the earlier final model is now in {folder}, since training went back to before it")

    def _new_superseded_folder(self) -> Path:
        folder = unused_path(self.path / "superseded" / time.strftime("%Y%m%d-%H%M%S"))
        folder.mkdir(parents=True)
        return folder

    def how_to_start_anew(self) -> str:
        """Returns the advice for a run that cannot be resumed."""
        if self.final.exists():
            return f"To go on from its model, give another output_dir and model.name={shlex.quote(str(self.final))}"
        return "Give another output_dir for a new run."


def new_run_name(preset: str | None, kind: str) -> str:
    return f"{preset or 'run'}-{kind}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"


def _entries_that_measure(config: Config) -> set[str]:
    """Returns the entries of a fingerprint after a change to which earlier evaluations no longer count."""
    settings = fingerprint.of_settings(config, [*config.shown, *affecting(*fingerprint.MEASURING)])
    problems = fingerprint.entries_of_problems("data.eval") | {fingerprint.SCORED}
    return {*settings, *affecting(Work.STARTING_MODEL), *problems, fingerprint.JUDGE_ALWAYS}


def numbered(folder: Path) -> dict[int, Path]:
    """Returns what we saved in `folder` for each step, oldest first.

    A user's copy, such as `step-000002-keep`, is not ours.
    """
    matches = {re.fullmatch(r"step-(\d{6,})(\.jsonl)?", path.name): path for path in folder.glob("step-*")}
    return dict(sorted((int(match[1]), path) for match, path in matches.items() if match))


def owner(path: Path) -> RunDirectory | None:
    """Returns the run in whose directory this file lies."""
    return next((RunDirectory(folder) for folder in path.resolve().parents if (folder / "run.json").is_file()), None)


def run_of(model: str) -> RunDirectory | None:
    """Returns the run whose `final/`, `adapter/`, `start/` or checkpoint this is."""
    path = Path(model)
    run = path.parent.parent if path.parent.name == "checkpoints" else path.parent
    ours = (run / "run.json").is_file() and (run != path.parent or _OURS.fullmatch(path.name))
    return RunDirectory(run) if path.is_absolute() and path.is_dir() and ours else None


def parent_key(model: str) -> str | None:
    """Returns the key of the run that trained `model`, if one did."""
    run = run_of(model)
    return run.read("run").get("parent" if Path(model).name == "start" else "key") if run else None


def named_folder(name: str) -> Path:
    """Returns the folder at this path or, if there is none, the place where an `output_dir` of this name would lie."""
    return Path(name).absolute() if os.path.isdir(name) else run_path(name)


def named(name: str) -> RunDirectory:
    """Returns a run by its path, or by its `output_dir`."""
    run = RunDirectory(Path(name).absolute() if Path(name, "run.json").exists() else run_path(name))
    if not {"kind", "config"} <= run.read("run").keys():
        raise UserError(f"{name} is not a run: there is no sound run.json in {run.path}")
    return run
