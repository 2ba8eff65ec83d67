"""One job under faults: how each fault is dealt, and the audit of what the job leaves."""

import json
import random
import shutil
import time
from collections import Counter
from pathlib import Path
from typing import Any

import psutil
from parts.local_cluster import LocalCluster, family, title

from metareason_rl.files.writing import DRAFT
from metareason_rl.jobs.problems.selection import split
from metareason_rl.launch import tasks
from metareason_rl.launch.settings import load_config
from metareason_rl.runs.directory import RunDirectory
from rollouts.sampler import Shuffled

RECOVERY_SECONDS, ENDLESS = 400, 10_000


class Trial:
    def __init__(self, cluster: LocalCluster, home: Path, settings: list[str], rng: random.Random) -> None:
        self.cluster, self.run, self._rng = cluster, RunDirectory(home / "run"), rng
        self._figures, self._uri = home / "cache" / "figures", f"sqlite:///{home}/mlflow.db"
        self._settings = [f"output_dir={self.run.path}", f"tracking.uri={self._uri}", *settings]
        self._config = load_config("tiny", self._settings)
        self.left: list[str] = []
        self.torn_checkpoints, self.same_figures = 0, True
        self.start()

    def start(self, steps: int = ENDLESS) -> None:
        self.driver = self.cluster.start("--config", "tiny", *self._settings, f"train.max_steps={steps}")

    def step(self) -> int:
        return len(self.run.rows())

    def goes_on(self, steps: int) -> bool:
        """Past what was sampled before the fault."""
        goal = self.step() + steps
        self.cluster.wait(lambda: self.step() >= goal or self.driver.poll() is not None, RECOVERY_SECONDS)
        return self.step() >= goal

    def note_what_is_left(self) -> None:
        self.cluster.wait(lambda: not self.cluster.running(), 30)
        self.left += [title(process).strip() for process in self.cluster.running()]

    def kill_driver(self) -> None:
        self.cluster.look()
        self.driver.kill()
        self.driver.wait()
        self.note_what_is_left()

    def strike(self, fault: str) -> None:
        worker = self.cluster.running("ray::RolloutWorker")[-1]
        rank = self._rng.choice(self.cluster.running("ray::RayTrainWorker")[-self._config.train.workers :])
        match fault:
            case "sandbox":
                _sandbox_worker(worker).kill()
            case "engine" | "frozen-engine":
                [engine] = [p for p in family(worker) if "EngineCore" in title(p)]
                engine.kill() if fault == "engine" else engine.suspend()
            case "rollout":
                worker.kill()
            case "judge":
                self.cluster.running("ray::ServedModel")[-1].kill()
            case "learner":
                rank.kill()
            case "checkpoint":
                self._kill_in_mid_write(rank)
            case "node":  # its raylet alone, which leaves that node's actors running
                rank.parent().kill()
                self.cluster.add_node()
            case "driver":
                self.kill_driver()
                self.start()
            case "digitiser":
                self._interrupt_digitising()

    def _kill_in_mid_write(self, rank: psutil.Process) -> None:
        def drafts() -> set[Path]:
            return set(self.run.checkpoints.glob(f"{DRAFT}*"))

        old, deadline = drafts(), time.monotonic() + RECOVERY_SECONDS
        while not (new := drafts() - old) and time.monotonic() < deadline:
            time.sleep(0.001)
        rank.kill()
        time.sleep(0.5)
        self.torn_checkpoints += bool(new & drafts())

    def _interrupt_digitising(self) -> None:
        """The figures must be made again. Meanwhile a worker that makes them is killed, and later the driver."""

        def made() -> dict[str, str]:
            return {path.name: path.read_text() for path in self._figures.glob("[!.]*.json")}

        self.kill_driver()
        whole = made()
        shutil.rmtree(self._figures)
        self.start()
        self.cluster.wait(made, RECOVERY_SECONDS)
        _sandbox_worker(self.driver).kill()
        self.cluster.wait(lambda: len(made()) > len(whole) / 2, RECOVERY_SECONDS)
        self.kill_driver()
        self.start()
        self.same_figures &= self.cluster.wait(lambda: made() == whole, RECOVERY_SECONDS)

    def audit(self) -> dict[str, bool]:
        from mlflow import MlflowClient

        rows, client = self.run.rows(), MlflowClient(self._uri)
        logged = client.search_runs([client.get_experiment_by_name("metareason").experiment_id])
        logged = [one for one in logged if "superseded_by" not in one.data.tags]
        histories = [sorted(m.step for m in client.get_metric_history(one.info.run_id, "time/step")) for one in logged]
        last = json.loads((self.run.checkpoints / f"step-{len(rows):06d}" / "checkpoint.json").read_text())
        steps, trained = list(range(1, len(rows) + 1)), [name for row in rows for name in row["problem_ids"]]
        return {
            "finished": self.run.read("summary")["status"] == "finished" and self.run.final.is_dir(),
            "steps_logged_once": [row["step"] for row in rows] == steps,
            "one_mlflow_run": histories == [steps] and logged[0].info.status == "FINISHED",
            "draws_trained_once": self._accounts_for(trained, last["state"]["cursor"]),
            "no_draft_left": all(path.name.startswith("step-") for path in self.run.checkpoints.iterdir()),
            "same_figures": self.same_figures,
            "no_process_left": not self.left,
        }

    def _accounts_for(self, trained: list[str], cursor: dict[str, Any]) -> bool:
        consumed = Counter([*trained, *(name for _, name in cursor["pending"])])
        if sources := cursor["sampler"].get("sources"):
            # A curriculum's draws depend on timing. But it counts them, and the episodes that it was told of.
            drawn = Counter({name: state["drawn"] for name, state in sources.items()})
            told = {name: record[1] for state in sources.values() for name, record in state["records"].items()}
            episodes = {name: count * self._config.rollout.group_size for name, count in Counter(trained).items()}
            return Counter(name.partition("/")[0] for name in consumed.elements()) == drawn and told == episodes
        parts = split(self._config, tasks.load_task(self._config))
        unbroken = Shuffled(parts.training, self._config.seed, parts.source)
        expected = Counter[str]()
        while unbroken.state() != cursor["sampler"]:
            expected[unbroken.draw().id] += 1
        return consumed == expected


def _sandbox_worker(owner: psutil.Process) -> psutil.Process:
    return [p for p in family(owner) if "sandbox" in title(p) and not p.children()][-1]
