"""Says how long a run will take and how to split its GPUs, on paper or from trial steps."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from metareason_rl.config.gpu_catalog import Card
from metareason_rl.config.layers import derived
from metareason_rl.config.schema import Config
from metareason_rl.console import duration
from metareason_rl.jobs.checks import gpu_fit
from metareason_rl.jobs.checks.memory_estimate import Sizes, estimate
from metareason_rl.jobs.checks.time_estimate import Episodes, Speed, StepTime, TimeModel

ASSUMPTIONS = """\
          for the short time: 45% of the peak, 75% of the memory's bandwidth, a disk of 4 GB/s, and episodes that
            sample a tenth of rollout.max_tokens and draw one picture in two
          for the long time: 25%, 50%, 1 GB/s, and episodes that sample 40% of it and draw two pictures
          prompts of 1,100 tokens, pictures of 256, and a judge that keeps up. None of this has been timed on a GPU"""
_PROMPT, _PICTURE = 1100, 256
_WORTH_CHANGING = 0.9
"""Another split is advised only if its steps take less than this share of the time."""


def on_paper(config: Config, model: str, sizes: Sizes, cards: Sequence[Card], steps: int, held_out: int) -> list[str]:
    """Returns the lines that estimate a run of that many steps, on GPUs that are not at hand."""
    card = cards[0]
    if not (card.tflops and card.bandwidth):
        return ["unchecked the time, which needs the name of the cards, as in 8xH100"]
    if not (config.train.gpus and config.rollout.gpus):
        return ["unchecked the time, since this config trains or samples on the CPU"]
    counter, limit = TimeModel(config, model, sizes), config.rollout.max_tokens
    prompt, at_once = min(_PROMPT, config.rollout.max_prompt_tokens), gpu_fit.cached_tokens(config, sizes, card.gib)
    cases = [
        (Episodes(prompt, 0.1 * limit, _PICTURE, 1, 0.5, limit / 2), (0.45, 0.75, 0.002, 4e9)),
        (Episodes(prompt, 0.4 * limit, _PICTURE, 1, 2, limit), (0.25, 0.5, 0.005, 1e9)),
    ]
    peak, bandwidth = 1e12 * card.tflops, 1e9 * card.bandwidth

    def times(variant: Config) -> list[StepTime]:
        return [
            counter.step_time(variant, episodes, Speed(a * peak, b * bandwidth, overhead, disk), held_out, at_once)
            for episodes, (a, b, overhead, disk) in cases
        ]

    def fits(variant: Config) -> bool:
        return not gpu_fit.plan(variant, estimate(variant, model), [card.gib] * len(cards))[1]

    def step_seconds(variant: Config) -> float:
        return fmean(time.step(variant) for time in times(variant))

    lines = _lines(config, times(config), steps, gpu_fit.gpus_wanted(config, True))
    splits = sorted(_splits(config, len(cards)), key=step_seconds)
    if best := next(filter(fits, splits), None):
        better = step_seconds(best) < _WORTH_CHANGING * step_seconds(config) or not fits(config)
        lines.append(_advice(config, best if better else config, _range(time.step(best) for time in times(best))))
    return lines


def from_trial(config: Config, rows: Sequence[Mapping[str, Any]], steps: int, held_out: int, gpus: int) -> list[str]:
    """Returns the lines that estimate a run from the metrics of its trial steps, which took turns with the engines."""
    time = trial_time(config, rows, held_out)
    # Taking turns, the engines also wait for the longest episode. How much of their time that is cannot be seen.
    cases = [time._replace(engines_busy=time.sampling / (1 + config.rollout.max_staleness)), time]
    lines = _lines(config, cases, steps, gpu_fit.gpus_wanted(config, bool(gpus)))
    lines.append(
        "          from the trial's steps, without the start-up. Episodes may grow longer as the policy learns"
    )

    def step_seconds(variant: Config) -> float:
        sampling = time.sampling * config.rollout.workers / variant.rollout.workers
        learning = time.learning * config.train.workers / variant.train.workers
        return StepTime(sampling, sampling, learning, 0).step(variant)

    if best := min(_splits(config, gpus), key=step_seconds, default=None):
        better = step_seconds(best) < _WORTH_CHANGING * step_seconds(config)
        lines.append(_advice(config, best if better else config, _range([step_seconds(best)])))
    return lines


def trial_time(config: Config, rows: Sequence[Mapping[str, Any]], held_out: int) -> StepTime:
    """Returns the mean parts of the trial's steps. On a GPU the first is left out, since it compiled the kernels."""
    steps, last = rows[1:] if config.train.gpus or config.train.compile else rows, rows[-1]
    learning = fmean(row["time/learn"] for row in steps)
    sampling = fmean(row["time/step"] for row in steps) - learning
    sampling *= 1 + config.rollout.max_resampled / config.train.batch_size / 2
    evaluating = last["time/evaluate"] * held_out / last.get("eval/problems", held_out)
    return StepTime(sampling, sampling, learning, evaluating)


def _lines(config: Config, cases: Sequence[StepTime], steps: int, gpus: float) -> list[str]:
    parts = f"sampling {_range(case.sampling for case in cases)}, learning {_range(case.learning for case in cases)}"
    runs = [case.run(config, steps) for case in cases]
    cost = " to ".join(dict.fromkeys(f"{float(f'{gpus * seconds / 3600:.2g}'):,g}" for seconds in runs))
    return [
        f"step      {_range(case.step(config) for case in cases)}; alone, {parts}",
        f"run       {_range(runs)} for {steps:,} steps and their evaluations" + (f": {cost} GPU-hours" if gpus else ""),
    ]


def _range(seconds: Iterable[float]) -> str:
    return " to ".join(dict.fromkeys(f"{value:.2g} s" if value < 10 else duration(value) for value in seconds))


def _splits(config: Config, gpus: int) -> Iterator[Config]:
    """Yields the config with each way to share whole GPUs between the learner and the engines."""
    train, rollout = config.train, config.rollout
    if train.gpus != 1 or rollout.gpus < 1:
        return
    free = gpus - (gpu_fit.gpus_wanted(config, True) - train.workers - rollout.workers * rollout.gpus)
    for engines in range(1, int((free - 1) // rollout.gpus) + 1):
        ranks = int(free - engines * rollout.gpus)
        yield derived(config, "the advice", {"train.workers": ranks, "rollout.workers": engines})


def _advice(config: Config, best: Config, step: str) -> str:
    workers = f"train.workers={best.train.workers} rollout.workers={best.rollout.workers}"
    text = f"keep {workers}" if best is config else f"set {workers}, for steps of {step}"
    if config.judge and not config.judge.url and config.judge.gpus != 0:
        text += ". The judge rules only on what SymPy cannot, so it needs no more GPUs; judge.url would free its own"
    return f"split     {text}"
