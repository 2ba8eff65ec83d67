"""Which config a command runs with: what the user gave, over a saved run's settings or a preset."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from metareason_rl.config.home import run_path
from metareason_rl.config.loading import Given, read_preset
from metareason_rl.config.schema import Config
from metareason_rl.launch import cluster
from metareason_rl.runs.directory import RunDirectory, run_of

_OF_THE_RUN = ("output_dir", "tracking", "warmup", "rewards", "data", "train", "sft")


def load_config(
    source: str | None,
    words: Sequence[str] = (),
    choose: Callable[[], str] = lambda: cluster.TOY_PRESET,
    base: Mapping[str, Any] | None = None,
) -> Config:
    """`source` is a preset or a file. Without one, start from `base`, or else the preset that `choose` names."""
    given = Given(source, words)
    output_dir = given.values.get("output_dir")
    saved = RunDirectory(run_path(str(output_dir))).saved_config() if output_dir else {}
    if saved and (given.preset == saved.get("preset") or (given.preset is None and not given.complete)):
        return given.over(saved)
    if given.preset is not None:
        return given.over(read_preset(given.preset))
    if given.complete or base is not None:
        return given.over(base or {})
    given.over(read_preset(cluster.TOY_PRESET))  # finds a mistake before the wait for the cluster
    return given.over(read_preset(choose()))


def inference_config(source: str | None, words: Sequence[str], gpus: Callable[[], Sequence[float]]) -> Config:
    """A trained model is shown problems as in its run, and any other as the defaults say; neither takes a preset's."""
    given = Given(None, words).typed
    if source or "model.name" not in given:
        return load_config(source, words, lambda: cluster.choose_preset(gpus())[0])
    base: dict[str, Any] = {"rollout": {}}
    named = load_config(None, words, base=base).model  # finds a mistake before the wait for the cluster
    if run := run_of(named.name):
        trained = run.saved_config()
        base = {key: value for key, value in trained.items() if key not in _OF_THE_RUN}
        base["data"] = {key: value for key, value in trained["data"].items() if key not in ("train", "generated")}
        base["rollout"] = {
            key: value
            for key, value in trained["rollout"].items()
            if key.startswith(("max_", "threads")) or (key, value) == ("engine", "transformers")
        }
    on_gpu = not named.url and bool(given.get("rollout.gpus", 1) and gpus())
    base["model"] = {"dtype": "bfloat16" if on_gpu else "float32"}
    base["rollout"]["gpus"] = int(on_gpu)
    return load_config(None, words, base=base)
