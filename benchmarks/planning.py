"""Sets `doctor`'s estimates of time beside the true time of three runs of different shapes, on this machine's CPU.

`trial` is what `doctor` prints after its two trial steps. `paper` is the model behind `doctor --gpus`, given the run's
true lengths and this machine's measured speeds in place of a card's. Each is a ratio to the true time of the run's
steps and evaluations. `ratio` is the trial's that is furthest from 1.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

from parts import workload
from parts.workload import Workload
from throughput import apart, job_words

from metareason_rl.data.problems import write_problems
from metareason_rl.launch.settings import load_config
from metareason_rl.runs.directory import RunDirectory

SHAPES = {
    "short replies": (Workload("short", False, 4, 6), []),
    "long replies, with a KL term": (Workload("long", False, 4, 4), ["train.kl=0.01", "rollout.group_size=4"]),
    "real width": (Workload("short", True, 1, 3), []),
}
SHARE_OF_PEAK = 0.6
DECODING_OVERHEAD = 0.005
LONGEST = 2.5
"""The longest episode of a batch over the mean, as `doctor --gpus` takes it for its long time."""


def command(*words: object) -> str:
    return subprocess.check_output([sys.executable, "-m", "metareason_rl", *map(str, words)], text=True)


def seconds_in(printed: str) -> float:
    """Returns the time of the run that `doctor` printed."""
    [(hours, minutes, seconds)] = re.findall(r"(?m)^run +(?:(\d+)h)?(?:(\d+)m)?([\d.]+)?", printed)
    return 3600 * int(hours or 0) + 60 * int(minutes or 0) + float(seconds or 0)


def on_paper(words: list[str], rows: list[dict[str, Any]]) -> float:
    from parts import machine

    from metareason_rl.jobs.checks.memory_estimate import estimate
    from metareason_rl.jobs.checks.time_estimate import Episodes, Speed, TimeModel

    config = load_config("tiny", words[2:])
    count = config.train.batch_size * config.rollout.group_size
    sampled = fmean(row["rollout/sampled_tokens"] for row in rows)
    picture = (workload.RENDER_PIXELS // 32) ** 2
    drawn = fmean(row["rollout/observation_images"] for row in rows) / count
    prompt = fmean(row["train/tokens"] for row in rows) / count - sampled - drawn * picture
    episodes = Episodes(prompt, sampled, picture, 2, drawn, longest=LONGEST * sampled)
    speed = Speed(SHARE_OF_PEAK * machine.peak_flops(), machine.bandwidth(), DECODING_OVERHEAD, 1e9)
    model = TimeModel(config, config.model.name, estimate(config, config.model.name))
    return model.step_time(config, episodes, speed, held_out=1, at_once=1e9).run(config, len(rows))


def measure(work: Workload, more: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        data, run = Path(scratch, "problems.jsonl"), RunDirectory(Path(scratch, "run"))
        write_problems(workload.problems(work.steps * work.batch, 1), data)
        words = [*job_words(apart(workload.policy, work), work, data), f"output_dir={run.path}", *more]
        trial = seconds_in(command("doctor", *words))
        command("train", *words)
        rows = run.rows()
        # The evaluation before the first step is not timed, and is taken to last as long as the one after the last.
        true = sum(row["time/step"] for row in rows) + 2 * rows[-1]["time/evaluate"]
        paper = apart(on_paper, words, rows)
    return {"seconds": round(true, 1), "trial": round(trial / true, 2), "paper": round(paper / true, 2)}


def main() -> None:
    results = {}
    for name, shape in SHAPES.items():
        results[name] = measure(*shape)
        print(name, results[name], file=sys.stderr)
    worst = max((found["trial"] for found in results.values()), key=lambda ratio: abs(ratio - 1))
    print(json.dumps({"ratio": worst, **results}))


if __name__ == "__main__":
    main()
