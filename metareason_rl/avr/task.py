"""Builds the `Task` of active visual reasoning, through which commands use this environment."""

from functools import partial
from pathlib import Path

from metareason_rl.avr import environment, generator, observation, scene_json, traces
from metareason_rl.avr.scene import VALUES
from metareason_rl.config.schema import Config
from metareason_rl.task import ModelHooks, Task, TraceHooks


def task(config: Config) -> Task:
    """Builds the `Task` of active visual reasoning from a config."""
    options = config.avr
    environment.instructions(options)  # a missing file shows now, not in a worker

    def build_physvlm(folder: Path) -> None:
        from metareason_rl.avr import physvlm

        physvlm.build(options.encoder, options.decoder, folder)

    def build_small(folder: Path) -> None:
        from metareason_rl.avr import physvlm_small

        physvlm_small.build(options.picture_size, folder)

    return Task(
        partial(environment.AVREnvironment, options=options),
        partial(generator.generate, options=options),
        headline=("acc_isj", "igr", "acc_fa"),
        preload=environment.PRELOAD,
        picture=lambda problem: observation.look(scene_json.first_state(problem), options.picture_size).picture,
        traces=TraceHooks(generated=partial(traces.traces_of, options=options)),
        models=ModelHooks({"physvlm": build_physvlm, "physvlm-small": build_small}, VALUES["colour"] + VALUES["shape"]),
    )
