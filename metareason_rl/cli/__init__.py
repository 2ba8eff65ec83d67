"""The `metareason` command."""

import argparse
import atexit
import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from metareason_rl.console import on_signals, say

# A command's code is in the module of its name, with underscores for spaces. It has `add_arguments(parser)` and
# `run(args)`, and imports what is heavy inside `run`.
COMMANDS = {
    "train": "train a policy with GRPO",
    "sft": "fine-tune a model on traces",
    "doctor": "check a config and a machine before a long run, with two real steps",
    "presets": "list the presets, or print one to edit",
    "solve": "solve one problem, and write a page with every state of its figure",
    "serve": "serve a model, with its tools, at an OpenAI-compatible endpoint and a page",
    "runs": "list the runs, each with its state, step and latest accuracy",
    "rescore": "try other rewards on a run's saved trajectories, without a model",
    "eval": "measure a model on a data set",
    "compare": "compare two evaluations or training runs, problem by problem",
    "report": "turn runs and evaluations into a table and curves, with the mean and spread over seeds",
    "export": "write a checkpoint or a run as a Hugging Face folder, with a model card",
    "draw": "apply tool calls to a figure and render it",
    "grade": "check responses against reference answers",
    "data import": "read a data set in any known format and write it as problems",
    "data generate": "make problems with figures, pictures and worked solutions",
    "data convert": "add figures to picture-only problems, with the digitiser and any converter that is named",
    "data review": "check and correct the figures found in pictures, on a local page",
    "data traces": "build SFT traces from solutions, a teacher or an evaluation",
    "data check": "report on a data set, with a contact sheet",
}


_EXAMPLES = {
    "": ("train", "presets", "train --help"),
    "train": ("train --config tiny train.max_steps=30", "train --config my.yaml output_dir=my-run"),
    "sft": ("sft --config tiny sft.data=traces.jsonl sft.max_steps=50",),
    "doctor": ("doctor --config my.yaml", "doctor --config qwen3vl-4b --gpus 4xH100"),
    "serve": ("serve model.name=my-run/final", "serve --port 9000 model.name=my-run/final rollout.workers=2"),
    "runs": ("runs",),
    "rescore": ("rescore my-run 'rewards=[accuracy, {name: length_penalty, soft: 1000}]'",),
    "presets": ("presets tiny > my.yaml",),
    "solve": ('solve --image P.png "Find the length of CD." model.name=my-run/final',),
    "eval": ("eval test.jsonl model.name=my-run/final eval.samples=4", "eval test.jsonl --checkpoints my-run"),
    "compare": ("compare no-tools with-tools",),
    "report": ("report base-0 base-1 hints-0 hints-1 -o paper", "report my-evaluations -o paper --metric tool_use"),
    "export": ("export my-run -o my-model", "export my-run/checkpoints/step-000100 -o my-model --eval my-evaluation"),
    "draw": ("draw figure.json --calls calls.json -o figure.png",),
    "grade": ("grade responses.jsonl",),
    "data import": ("data import geometry3k/train -o train.jsonl",),
    "data generate": ("data generate -n 500 -o problems.jsonl",),
    "data convert": ("data convert geoqa -o geoqa.jsonl",),
    "data review": ("data review geoqa -o geoqa.jsonl",),
    "data traces": (
        "data traces problems.jsonl -o traces.jsonl",
        "data traces answers.jsonl -o traces.jsonl teacher.model=Qwen/Qwen3-VL-8B-Instruct teacher.samples=8",
        "data traces my-evaluation -o traces.jsonl",
    ),
    "data check": ("data check train.jsonl --eval test.jsonl",),
}


def _help(name: str, description: str) -> dict[str, Any]:
    examples = "examples:" + "".join(f"\n  metareason {words}" for words in _EXAMPLES[name])
    return {"description": description, "epilog": examples, "formatter_class": argparse.RawDescriptionHelpFormatter}


def _shadowing(on_ray: bool) -> Path | None:
    """Returns a user's module that hides one of our packages. Ray's workers look in the working directory first."""
    for package, own_file in (("rewards", "compose.py"), ("rollouts", "episode.py")):
        spec = PathFinder.find_spec(package, [os.getcwd()] * on_ray + sys.path)
        if spec and spec.origin and not Path(spec.origin).with_name(own_file).exists():
            return Path(spec.origin)
    return None


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="metareason", **_help("", "Teach a vision-language model to solve plane geometry by drawing.")
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    data = commands.add_parser("data", help="import, generate and check data")
    groups = {"": commands, "data": data.add_subparsers(required=True, metavar="COMMAND")}
    for name, summary in COMMANDS.items():
        group, _, last = name.rpartition(" ")
        command = groups[group].add_parser(last, help=summary, **_help(name, summary[0].upper() + summary[1:] + "."))
        if words[: len(name.split())] == name.split():
            module = importlib.import_module(f"{__name__}." + name.replace(" ", "_"))
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    args, rest = parser.parse_known_args(words or ["--help"])
    # argparse takes one run of positional words; settings may stand on both sides of an option.
    if rest and (not hasattr(args, "settings") or any(word.startswith("-") for word in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        args.settings += rest
    return args


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["--version"]:  # looking it up would slow every other command
        from importlib.metadata import version

        print(f"metareason-rl {version('metareason-rl')}")
        return 0
    if shadow := _shadowing(on_ray=words[:1] in (["train"], ["sft"], ["doctor"], ["eval"], ["serve"])):
        say(f"error: {shadow} hides our package of the same name; rename it, as in my_rewards.py")
        return 2
    from metareason_rl.cli.outputs import output_path
    from metareason_rl.files import input_guard
    from metareason_rl.files.writing import DISK_FULL
    from metareason_rl.launch.quiet_libraries import quieten
    from rollouts.errors import RunError, UserError
    from rollouts.sandbox.launcher import shared_servers

    args = parse(words)
    atexit.register(gc.freeze)  # Python would spend seconds at its exit looking for garbage among torch's objects.
    try:
        with on_signals(signal.default_int_handler, signal.SIGTERM), shared_servers():
            quieten()
            for name in {"output", "sheet"} & {name for name, value in vars(args).items() if value}:
                setattr(args, name, output_path(getattr(args, name), hasattr(args, "keeps_decisions")))
            return args.run(args) or 0
    except (UserError, RunError) as error:
        say(f"error: {error}")
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        say(f"error: the disk is full ({error.filename or 'a write failed'}). Make room, then run again.")
        return 1
    finally:
        input_guard.release()
