"""`metareason data check`: reports on problems or traces, and writes a contact sheet."""

from __future__ import annotations

import argparse
import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from metareason_rl.cli import shared_arguments
from rollouts.errors import UserError

if TYPE_CHECKING:
    from metareason_rl.config.schema import Config
    from rollouts.transcript import ChatFormat


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="anything that `data import` reads, or a file of traces")
    parser.add_argument("--eval", metavar="SOURCE", help="held-out problems, to find what they share with SOURCE")
    parser.add_argument(
        "--sheet", type=Path, metavar="OUT.png", help="the contact sheet (default: in checks/ under METAREASON_HOME)"
    )
    shared_arguments.add_arguments(parser, "tiny; it gives the model and the prompt whose tokens are counted")


def run(args: argparse.Namespace) -> None:
    from metareason_rl.data import check_report, contact_sheet
    from metareason_rl.data.duplicates import identities
    from metareason_rl.jobs.problems.preparing import prepared
    from metareason_rl.jobs.problems.sources import read
    from metareason_rl.launch.settings import load_config
    from metareason_rl.launch.tasks import load_task

    sheet = args.sheet or _default_sheet(args.source)
    if sheet.suffix.lower() != ".png" or os.path.isdir(sheet):
        raise UserError(f"--sheet {sheet}: name a file that ends in .png")
    config = load_config(args.config, shared_arguments.words(args))
    source = check_report.plain(args.source, 200)

    if files := check_report.trace_files(args.source):
        if args.eval is not None:
            raise UserError(f"--eval compares problems, but {source} holds traces")
        rows = [(file, index) for file in files for index in range(len(file))]
        chat = _chat(config)
        _section(f"Traces in {source}: {len(rows):,}", check_report.traces(files, chat))
        cards = [contact_sheet.trace_card(file[index]) for file, index in contact_sheet.sample(rows, config.seed)]
    else:
        task = load_task(config)
        problems = prepared(config, task, read(config.data, args.source))
        held_out = [] if args.eval is None else prepared(config, task, read(config.data, args.eval))
        chat = _chat(config)
        with task.sandbox(workers=1) as sandbox:
            both = identities([*problems, *held_out])  # together, so that a copy in the other set is found
            known, held_known = both[: len(problems)], both[len(problems) :]
            _section(
                f"Problems in {source}: {len(problems):,}",
                check_report.counts(problems),
                check_report.without_figures(problems),
            )
            _section(
                "Findings",
                check_report.prompts(problems, task.environment, sandbox, chat, config.rollout.max_prompt_tokens),
                check_report.unreadable(problems, sandbox),
                check_report.duplicates(problems, known, sandbox),
            )
            cards = [
                contact_sheet.problem_card(p, sandbox) for p in contact_sheet.chosen_problems(problems, config.seed)
            ]
        if held_out:
            title = f"Of the {len(held_out):,} in {check_report.plain(args.eval, 200)} (evaluation id = training id)"
            _section(title, check_report.shared(problems, known, held_out, held_known))

    unshown = contact_sheet.write_sheet(cards, sheet)
    print(f"Contact sheet of {len(cards)}: {sheet}")
    if unshown:
        print(f"  No installed font has {unshown} of its characters, which show as boxes. For Chinese, add Noto CJK.")


def _chat(config: Config) -> ChatFormat:
    from metareason_rl.launch.models import base_model, is_toy
    from rollouts.transcript import ChatFormat

    chat = ChatFormat.load(base_model(config), config.model.thinking)
    preset = f", with the preset {config.preset}" if config.preset else ""
    print(f"Token lengths are for the model {config.model.name}{preset}.")
    if is_toy(config.model.name):
        print("Its byte-level tokenizer is unlike a real model's. For those lengths, give --config or model.name.")
    print()
    return chat


def _section(title: str, *parts: Iterable[str]) -> None:
    print(title, *(line for part in parts for line in part), "", sep="\n", flush=True)


def _default_sheet(source: str) -> Path:
    from metareason_rl.config.home import home

    path = Path(os.path.abspath(os.path.expanduser(source)))
    name = re.sub(r"[^\w-]+", "-", path.stem)[:40]
    return home() / "checks" / f"{name}-{hashlib.blake2b(os.fsencode(path), digest_size=3).hexdigest()}.png"
