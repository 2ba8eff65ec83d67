"""Imports a set of Geometry3K's size and one ten times as large, and compares CPU time and peak memory.

    python benchmarks/importing.py [SPLIT]

Both sets are made of links to the problems of SPLIT, a Geometry3K split (default: ../shared/data/geometry3k/train).
`ratio` is the ratio of CPU times, and should be near 10; `memory_ratio` should be under 2.
"""

import itertools
import json
import os
import sys
import tempfile
from pathlib import Path

SIZE = 3002


def measure(problems: list[Path], count: int) -> tuple[float, float]:
    """CPU seconds and peak megabytes of one `data import`, start-up included."""
    with tempfile.TemporaryDirectory() as scratch:
        split, output = Path(scratch, "train"), Path(scratch, "problems.jsonl")
        split.mkdir()
        for number, problem in zip(range(count), itertools.cycle(problems)):
            (split / str(number)).symlink_to(problem)
        command = [sys.executable, "-m", "metareason_rl", "data", "import", str(split), "-o", str(output)]
        _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
        if status != 0:
            sys.exit("the import failed")
        with output.open("rb") as rows:
            if sum(1 for _ in rows) != count:
                sys.exit("the import lost rows")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    default = Path(__file__).resolve().parents[2] / "shared" / "data" / "geometry3k" / "train"
    source = Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else default
    problems = sorted(path.parent for path in source.glob("*/data.json"))
    if not problems:
        sys.exit(f"{source}: not a Geometry3K split; give the path of one")
    (time, memory), (large_time, large_memory) = measure(problems, SIZE), measure(problems, 10 * SIZE)
    result = {
        "ratio": round(large_time / time, 2),
        "memory_ratio": round(large_memory / memory, 2),
        "cpu_seconds": [round(time, 1), round(large_time, 1)],
        "peak_mb": [round(memory), round(large_memory)],
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
