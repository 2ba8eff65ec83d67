"""`metareason sft`."""

import argparse
import shlex

from metareason_rl.cli.shared_arguments import add_arguments, config_of

__all__ = ["add_arguments", "run"]


def run(args: argparse.Namespace) -> None:
    from metareason_rl.config.optimisation import SFTConfig

    # Here `train.max_steps=10` can only mean this training, and must not be ignored.
    args.settings = [
        "sft" + word.removeprefix("train")
        if word.startswith("train.") and word.partition("=")[0].removeprefix("train.") in SFTConfig.model_fields
        else word
        for word in args.settings
    ]
    config = config_of(args)
    from metareason_rl.jobs.sft import fine_tune
    from metareason_rl.tracking import where_to_look

    summary = fine_tune(config)
    model = shlex.quote(summary["model"])
    preset = f"--config {shlex.quote(args.config or config.preset or '')}"
    print(f"Finished {summary['step']} steps; the last loss was {summary['train/loss']:.3f}.")
    print(f"Model    {summary['model']}")
    print(f"Curves   {where_to_look(config)}")
    if config.sft.role == "reasoner":
        print(f"Next     metareason train {preset} model.name={model}")
