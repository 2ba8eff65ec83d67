"""`metareason data import`: reads a data set in any known format and writes it as problems."""

import argparse
from pathlib import Path

from metareason_rl.cli.shared_arguments import add_reading
from rollouts.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", metavar="PATH", help="a file, a folder, or a Hugging Face OWNER/NAME[:CONFIG][@SPLIT]"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.jsonl", help="the file to write")
    parser.add_argument(
        "--columns",
        action="extend",
        nargs="+",
        default=[],
        metavar="FIELD=COLUMN",
        help="the source's names for our fields, as in question=body answer=meta.result",
    )
    add_reading(parser)


def run(args: argparse.Namespace) -> None:
    from metareason_rl.data.problems import pictures_of, stream_problems, write_problems

    columns: dict[str, str] = {}
    for pair in (pair for word in args.columns for pair in (word.split(",") if word.count("=") > 1 else [word])):
        field, _, column = (part.strip() for part in pair.partition("="))
        if not column or field in columns:
            raise UserError(f"--columns {pair}: write FIELD=COLUMN, once for each field, as in question=body")
        columns[field] = column
    output = args.output
    problems = stream_problems(
        args.source,
        columns,
        pictures_of(output),
        args.encoding,
        skip_bad_rows=args.skip_bad_rows,
        image_root=args.image_root,
    )
    count = write_problems(problems, output)
    print(f"Wrote {count} problem{'s' * (count > 1)} to {output}")
