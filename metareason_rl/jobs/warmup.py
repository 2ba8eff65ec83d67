"""The short SFT that a preset may ask for before GRPO. It is cached."""

import itertools
import shutil
from collections.abc import Callable, Iterator, Sequence

from filelock import FileLock

from metareason_rl.config.schema import Config
from metareason_rl.console import say
from metareason_rl.data.traces import Trace, check_kinds, write_traces
from metareason_rl.jobs import running
from metareason_rl.launch import cluster, tasks
from metareason_rl.launch.models import WARMUP_SEED, base_model, cache_folder, for_training, is_toy
from metareason_rl.runs import fingerprint
from metareason_rl.runs.directory import RunDirectory
from rollouts.errors import UserError
from rollouts.trajectory import Problem

_DRILLS = 32  # enough to show a format, and few enough that the features of their pictures stay cached
_LEARNING: tuple[str, ...] = (
    "kinds",
    "max_steps",
    "batch_size",
    "learning_rate",
    "warmup_steps",
    "decay",
    "max_grad_norm",
)
_LEARNING += ("betas", "weight_decay", "schedule")


def warmed_model(config: Config, problems: Sequence[Problem], meanwhile: Callable[[], object] = lambda: None) -> str:
    """`problems` are the run's training problems, which drills are made from. `meanwhile` is called before any SFT."""
    name, base = config.model.name, base_model(config)
    if not config.warmup:
        return base
    learning = ["warmup", "model", "data.generator", "data.levels", "data.tools", *(f"sft.{key}" for key in _LEARNING)]
    work = fingerprint.of_settings(config, [*config.shown, *learning])
    work |= fingerprint.of_problems("data.train", problems) if config.warmup == "drills" else {}
    run = RunDirectory(cache_folder("warm-up", work))
    with FileLock(f"{run.path}.lock"):
        if run.final.exists():
            say(f"warm-up   cached in {run.path}")
            return str(run.final)
        say(f"warm-up   {config.sft.max_steps} steps of SFT on {config.warmup} traces; done once, then cached")
        traces, path = _traces(config, problems), run.path / "traces" / "traces.jsonl"
        config = config.changed("model", name=for_training(base, config.model)).changed("sft", data=(str(path),))
        config = config.model_copy(
            update={"seed": 0, "accept_changes": False, "rewards": Config.model_fields["rewards"].default}
        )
        with run.locked():
            run.adopt("sft", config, work)
            with running.watched(config, run, "warm-up", config.sft.max_steps):
                write_traces(traces, path)
                meanwhile()
                if config.sft.workers == 1 and not config.sft.gpus:
                    running.fit_here(config, run, 1 if is_toy(name) else cluster.cpu_threads(1))
                else:
                    running.learner("sft", config, config.sft, run, cluster.cpu_threads(config.sft.workers))()
        shutil.rmtree(path.parent)
        shutil.rmtree(run.checkpoints)
    return str(run.final)


def named_model(config: Config) -> str:
    """For a command that only samples. The toy exists only once it is warmed up; any other is taken as it is named."""
    if not is_toy(config.model.name):
        return base_model(config)
    say("The model is `tiny`, which knows only its own toy task. For real problems, set model.name.")
    return warmed_model(config, ())


def _traces(config: Config, problems: Sequence[Problem]) -> Iterator[Trace]:
    task, count, kinds = tasks.load_task(config), config.sft.max_steps * config.sft.batch_size, config.sft.kinds
    if config.warmup == "drills":
        if not task.drills:
            raise UserError("warmup: this environment has no drills. Set warmup=generated or null.")
        return task.worked(task.drills(problems, min(count, _DRILLS)))
    if kinds:
        check_kinds(kinds, (trace.kind for trace in task.worked(task.problems(32, WARMUP_SEED, "train"))))
    traces = task.worked(task.problems(count, WARMUP_SEED, "train"))
    return itertools.islice((trace for trace in traces if not kinds or trace.kind in kinds), count)
