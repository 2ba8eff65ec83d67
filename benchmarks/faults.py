"""Kills and freezes the parts of a real job, at random moments, and checks that nothing is lost.

The job is `tiny` with a judge on every answer and staleness 1, on a cluster of three nodes on this machine. After each
fault it must take new steps; a killed driver is started again. It must then finish, with every step logged once in
`metrics.jsonl` and in MLflow, the problems of an unbroken run each trained once, and after 30 s no process
or reservation left. `ratio` is the share of the faults that it came through, or 0 if any of those checks fails.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil
import ray
from parts.local_cluster import LocalCluster, family, title

from metareason_rl.jobs import warmup
from metareason_rl.jobs.selection import split
from metareason_rl.launch import tasks
from metareason_rl.launch.models import base_model
from metareason_rl.launch.settings import load_config
from metareason_rl.runs.directory import RunDirectory
from rollouts.sampler import shuffled_index

FAULTS = ("sandbox", "engine", "frozen-engine", "rollout", "judge", "learner", "node", "driver")
BATCH, SAVE_EVERY, RECOVERY_SECONDS = 2, 2, 400


class Trial:
    def __init__(self, cluster: LocalCluster, run: RunDirectory, settings: list[str]) -> None:
        self.cluster, self.run, self._settings = cluster, run, settings
        self.start(10_000)

    def start(self, steps: int) -> None:
        self.driver = self.cluster.start("--config", "tiny", *self._settings, f"train.max_steps={steps}")

    def step(self) -> int:
        return len(self.run.rows())

    def goes_on(self, steps: int) -> bool:
        """Past what was sampled before the fault."""
        goal = self.step() + steps
        self.cluster.wait(lambda: self.step() >= goal or self.driver.poll() is not None, RECOVERY_SECONDS)
        return self.step() >= goal

    def strike(self, fault: str) -> None:
        def newest(name: str) -> psutil.Process:
            return self.cluster.running(name)[-1]

        worker = newest("ray::RolloutWorker")
        match fault:
            case "sandbox":
                [p for p in family(worker) if "sandbox" in title(p) and not p.children()][-1].kill()
            case "engine" | "frozen-engine":
                [engine] = [p for p in family(worker) if "EngineCore" in title(p)]
                engine.kill() if fault == "engine" else engine.suspend()
            case "rollout":
                worker.kill()
            case "judge":
                newest("ray::ServedModel").kill()
            case "learner":
                newest("ray::RayTrainWorker").kill()
            case "node":  # its raylet alone, which leaves that node's actors running
                newest("ray::RayTrainWorker").parent().kill()
                self.cluster.add_node()
            case "driver":
                self.driver.kill()
                self.driver.wait()

    def audit(self, uri: str) -> dict[str, Any]:
        from mlflow import MlflowClient

        rows, client = self.run.rows(), MlflowClient(uri)
        logged = client.search_runs([client.get_experiment_by_name("metareason").experiment_id])
        histories = [sorted(m.step for m in client.get_metric_history(one.info.run_id, "time/step")) for one in logged]
        last = json.loads((self.run.checkpoints / f"step-{len(rows):06d}" / "checkpoint.json").read_text())
        cursor, config = last["state"]["cursor"], load_config("tiny")
        trained = [*(name for row in rows for name in row["problem_ids"]), *(name for _, name in cursor["pending"])]
        if sources := cursor["sampler"].get("sources"):  # A curriculum's draws depend on timing, but not their number.
            expected = [name for name, state in sources.items() for _ in range(state["drawn"])]
            trained = [name.partition("/")[0] for name in trained]
        else:
            problems = split(config, tasks.load_task(config)).training
            expected = [problems[shuffled_index(n, len(problems), 0)].id for n in range(cursor["sampler"]["drawn"])]
        steps = list(range(1, len(rows) + 1))
        return {
            "finished": self.run.read("summary")["status"] == "finished" and self.run.final.is_dir(),
            "steps_logged_once": [row["step"] for row in rows] == steps,
            "one_mlflow_run": histories == [steps] and logged[0].info.status == "FINISHED",
            "problems_trained_once": sorted(trained) == sorted(expected),
        }


def survive(faults: list[str], rng: random.Random, more: list[str], folder: Path) -> dict[str, Any]:
    """The last fault must be the driver's, so that its successor can be given a last step."""
    run, uri, judge = (
        RunDirectory(folder / "run"),
        f"sqlite:///{folder}/mlflow.db",
        base_model(load_config("tiny")),
    )
    settings = [f"output_dir={run.path}", f"tracking.uri={uri}", "eval={every: 7, problems: 4}"]
    settings += [f"train={{batch_size: {BATCH}, save_every: {SAVE_EVERY}}}", "rollout.max_staleness=1"]
    settings += ["rollout={group_size: 4, patience: 20}", *more]
    if "judge" in faults:
        settings += [f"judge={{model: {judge}, engine: transformers}}", "rewards.0.judge=always"]
    recoveries: list[tuple[str, int]] = []
    left: list[str] = []
    with LocalCluster() as cluster:
        for _ in range(3):
            cluster.add_node()
        trial = Trial(cluster, run, settings)
        if not trial.goes_on(SAVE_EVERY + 1):
            raise RuntimeError("the job did not start")
        for number, fault in enumerate(faults, 1):
            time.sleep(rng.uniform(0, 2))
            print(f"fault {number}: {fault}, after step {trial.step()}", file=sys.stderr)
            began = time.monotonic()
            trial.strike(fault)
            if fault == "driver":
                cluster.wait(lambda: not cluster.running(), 30)
                left += map(title, cluster.running())
                trial.start(trial.step() + 4 if number == len(faults) else 10_000)
            if not trial.goes_on(4):
                break
            recoveries.append((fault, round(time.monotonic() - began)))
        if len(recoveries) < len(faults) or trial.driver.wait(RECOVERY_SECONDS):
            return {"ratio": 0, "faults": len(faults), "seconds_to_recover": recoveries}
        cluster.wait(lambda: not cluster.running(), 30)
        left += map(title, cluster.running())
        reserved = cluster.reserved_cpus()
    checks = trial.audit(uri) | {"no_process_left": not left, "nothing_reserved": not reserved}
    return {
        "ratio": len(recoveries) / len(faults) * all(checks.values()),
        "faults": len(faults),
        "steps": trial.step(),
        **checks,
        "left": [name.strip() for name in left],
        "seconds_to_recover": recoveries,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="each has every fault once")
    parser.add_argument("--only", nargs="+", choices=FAULTS, default=FAULTS, help="the driver is always killed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", nargs="+", default=[], metavar="key=value", help="changes to the job's config")
    args = parser.parse_args()

    rng, kinds = random.Random(args.seed), list(dict.fromkeys([*args.only, "driver"]))
    faults = [fault for _ in range(args.rounds) for fault in rng.sample(kinds, len(kinds))]
    faults.append(faults.pop(len(faults) - 1 - faults[::-1].index("driver")))
    if not any(word.startswith("model.name=") for word in args.set):
        args.set.insert(0, f"model.name={warmup.warmed_model(load_config('tiny'), ())}")
        ray.shutdown()  # the warm-up may have started a cluster of its own
    with tempfile.TemporaryDirectory() as folder:
        result = survive(faults, rng, args.set, Path(folder))
    print(json.dumps(result))
    sys.exit(result["ratio"] < 1)


if __name__ == "__main__":
    main()
