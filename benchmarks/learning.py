"""Does GRPO teach the `tiny` policy to draw, and does the policy use what it draws?

Runs the job for each seed: as it is, with staleness 2, and with rewards shuffled inside each group. Then it
evaluates each trained policy with the tool's picture replaced by the unchanged one. `ratio` is the held-out accuracy
after GRPO over that of its SFT start, as means over the seeds. Finished runs are kept under METAREASON_HOME and are not
repeated. The jobs run in this process, with the transformers engine.
"""

import argparse
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from parts.in_process import job
from parts.jobs import workplace

from metareason_rl.runs.directory import RunDirectory

CONTROLS = Path(__file__).resolve().parent / "parts" / "controls.py"
CONDITIONS = {
    "grpo": [],
    "staleness-2": ["rollout.max_staleness=2"],
    "shuffled": [f"rewards=[{{name: '{CONTROLS}:shuffled'}}]"],
}


def plot(runs: Mapping[str, Sequence[RunDirectory]], path: Path) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panels = {"grading/accuracy": "Accuracy", "tools/use_rate": "Episodes with a successful call"}
    for axes, (key, title) in zip(figure.subplots(1, 2, sharey=True), panels.items(), strict=True):
        for colour, (condition, seeds) in enumerate(runs.items()):
            for index, run in enumerate(seeds):
                values = [row[key] for row in run.rows()]
                smooth = [fmean(values[end - 10 : end]) for end in range(10, len(values) + 1)]
                axes.plot(range(10, len(values) + 1), smooth, color=f"C{colour}", label=None if index else condition)
        axes.set(title=title, xlabel="step (training episodes, mean of the last 10 steps)", ylim=(0, 1.02))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(alpha=0.3)
    figure.axes[0].legend(loc="lower right", title="one line a seed")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--plot", type=Path, default=workplace() / "learning" / "curves.png")
    args = parser.parse_args()

    common = ["--config", "tiny", "eval.every=1000"]
    runs: dict[str, list[RunDirectory]] = {condition: [] for condition in CONDITIONS}
    blind = []
    for seed in range(args.seeds):
        for condition, settings in CONDITIONS.items():
            runs[condition].append(job(f"learning/{condition}-{seed}", "train", *common, f"seed={seed}", *settings))
        model = f"model.name={runs['grpo'][-1].final}"
        blind.append(job(f"learning/blind-{seed}", "eval", *common, model, f"environment={CONTROLS}:blind"))
    plot(runs, args.plot)

    results: dict[str, dict[str, list[float]]] = {}
    for condition, seeds in (runs | {"blind": blind}).items():
        summaries = [run.read("summary") for run in seeds]
        keys = [
            key
            for key in ("accuracy_before", "accuracy", "tool_use_before", "tool_use")
            if f"eval/{key}" in summaries[0]
        ]
        results[condition] = {key: [round(summary[f"eval/{key}"], 4) for summary in summaries] for key in keys}
        print(
            f"{condition:<12}",
            *(f"{key} {' '.join(f'{v:.1%}' for v in values)};" for key, values in results[condition].items()),
        )
    ratio = fmean(results["grpo"]["accuracy"]) / fmean(results["grpo"]["accuracy_before"])
    print(json.dumps({"ratio": round(ratio, 3), **results}))


if __name__ == "__main__":
    main()
