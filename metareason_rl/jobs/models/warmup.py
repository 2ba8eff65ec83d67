"""The short SFT that a preset may ask for before GRPO. It is cached."""

import itertools
import shutil
from collections.abc import Callable, Iterator, Sequence

from filelock import FileLock

from metareason_rl.config.declarations import Work
from metareason_rl.config.keys import affecting
from metareason_rl.config.layers import derived
from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.data.traces import Trace, check_kinds, write_traces
from metareason_rl.jobs.running import learner_launcher
from metareason_rl.jobs.running.following import followed
from metareason_rl.launch import cluster, tasks
from metareason_rl.launch.learner_specs import sft_spec
from metareason_rl.launch.models import WARMUP_SEED, base_model, cache_folder, for_training, is_toy
from metareason_rl.runs import fingerprint
from metareason_rl.runs.directory import RunDirectory
from rollouts.trajectory import Problem

_DRILLS = 32  # enough to show a format, and few enough that the features of their pictures stay cached


class WarmUp:
    """The warm-up of a config. `problems` are the run's training problems, which drills are made from."""

    def __init__(self, config: Config, problems: Sequence[Problem]) -> None:
        self._config, self._problems = config, problems
        self._base = base_model(config)
        optimiser = [key for key in affecting(Work.OPTIMISER) if key.startswith("sft.")]
        self._work = fingerprint.of_settings(config, [*config.shown, *affecting(Work.WARM_UP), *optimiser])
        if config.warmup == "drills":
            self._work |= fingerprint.of_problems("data.train", problems)
        self._run = RunDirectory(cache_folder("warm-up", self._work))

    def model(self, before_training: Callable[[], None] = lambda: None) -> str:
        """Returns the folder of the warmed-up model, after training it if the cache lacks it.

        `before_training` is called once the traces are made, which takes every core, to start other work.
        """
        with FileLock(f"{self._run.path}.lock"):
            if self._run.final.exists():
                say(f"warm-up   cached in {self._run.path}")
            else:
                self._train(before_training)
        return str(self._run.final)

    def _train(self, before_training: Callable[[], None]) -> None:
        run, settings = self._run, self._config.sft
        say(f"warm-up   {settings.max_steps} steps of SFT on {self._config.warmup} traces; done once, then cached")
        traces, path = _traces(self._config, self._problems), run.path / "traces" / "traces.jsonl"
        # Runs of every seed and reward share it.
        config = derived(self._config, "the warm-up", {"seed": 0, "accept_changes": False, "rewards": ["metareason"]})
        spec = sft_spec(config, for_training(self._base, config.model), [str(path)])
        with run.locked():
            run.adopt("sft", config, self._work)
            with followed(config, run, "warm-up", settings.max_steps):
                write_traces(traces, path)
                before_training()
                if settings.workers == 1 and not settings.gpus:
                    learner_launcher.fit_here(spec, run, 1 if is_toy(config.model.name) else cluster.cpu_threads(1))
                else:
                    learner_launcher.Ranks(spec, run, cluster.cpu_threads(settings.workers)).fit()
        shutil.rmtree(path.parent)
        shutil.rmtree(run.checkpoints)


def named_model(config: Config) -> str:
    """Returns the model for a command that only samples.

    The toy exists only once it is warmed up; any other is taken as it is named.
    """
    if not is_toy(config.model.name):
        return base_model(config)
    say("The model is `tiny`, which knows only its own toy task. For real problems, set model.name.")
    return WarmUp(config, ()).model() if config.warmup else base_model(config)


def _traces(config: Config, problems: Sequence[Problem]) -> Iterator[Trace]:
    task, count, kinds = tasks.load_task(config), config.sft.max_steps * config.sft.batch_size, config.sft.kinds
    if config.warmup == "drills":
        assert task.traces.drills, "the checks before a run refuse this"
        return task.sft_traces(task.traces.drills(problems, min(count, _DRILLS)))
    count = min(count, config.warmup_traces or count)
    if kinds:
        check_kinds(kinds, (trace.kind for trace in task.sft_traces(task.problems(32, WARMUP_SEED, "train"))))
    traces = task.sft_traces(task.problems(count, WARMUP_SEED, "train"))
    return itertools.islice((trace for trace in traces if not kinds or trace.kind in kinds), count)
