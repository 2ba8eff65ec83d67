"""Does memory level off? Runs `tiny` for ten times the quick start's steps and watches every process.

A process's level is its median resident size over a fifth of the steps. `ratio` is the greatest, over the processes, of
the level in the last fifth over that in the second. The object store is sampled too, through Ray's own count.
"""

import argparse
import json
import os
import re
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import psutil
from parts.local_cluster import LocalCluster, family, title

from metareason_rl.launch import cluster as ray_cluster
from metareason_rl.launch.settings import load_config
from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.tail import Tail

_NAMES = r"ray::\w+|VLLM::\w+|sandbox|metareason_rl|gcs_server|raylet|\w+(?=\.py)"


def object_store_megabytes() -> float:
    from ray._private.internal_api import get_memory_info_reply, get_state_from_address

    return get_memory_info_reply(get_state_from_address()).store_stats.object_store_bytes_used / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10 * load_config("tiny").train.max_steps)
    steps = parser.parse_args().steps

    sizes: dict[str, list[list[float]]] = defaultdict(lambda: [[] for _ in range(5)])
    with tempfile.TemporaryDirectory() as folder, LocalCluster() as cluster:
        cluster.add_node()
        cluster.add_node()
        os.environ.update(cluster.variables)
        ray = ray_cluster.connect()
        run = RunDirectory(Path(folder, "run"))
        driver = cluster.start(
            "--config", "tiny", f"output_dir={run.path}", f"train.max_steps={steps}", "eval.every=120"
        )
        metrics, step, names = Tail(run.metrics), 0, {}
        while driver.poll() is None:
            step += len(metrics.lines())
            if 0 < step < steps:
                sizes["object store"][5 * step // steps].append(object_store_megabytes())
                for process in [p for root in (driver, *cluster.nodes) for p in family(root)]:
                    name = names.setdefault(
                        process, f"{[*re.findall(_NAMES, title(process)), 'other'][0]} {process.pid}"
                    )
                    try:
                        sizes[name][5 * step // steps].append(process.memory_info().rss / 2**20)
                    except psutil.NoSuchProcess:
                        continue
            cluster.look()
            time.sleep(3)
        ray.shutdown()
        if driver.returncode:
            raise SystemExit("the job failed")
        accuracy = run.read("summary")["eval/accuracy"]

    store = [round(max(fifth), 1) for fifth in sizes.pop("object store")]
    levels = {
        name: [round(statistics.median(values)) for values in fifths] for name, fifths in sizes.items() if all(fifths)
    }
    for name, values in levels.items():
        print(f"{name:<36}", *(f"{size:>6}" for size in values), "MB")
    growth = {name: values[-1] / values[1] for name, values in levels.items() if values[1]}
    worst = max(growth, key=growth.__getitem__)
    result = {"ratio": round(growth[worst], 3), "process": worst, "steps": steps, "accuracy": accuracy}
    totals = [sum(column) for column in zip(*levels.values(), strict=True)]
    print(json.dumps(result | {"total_mb": totals, "object_store_peak_mb": store}))


if __name__ == "__main__":
    main()
