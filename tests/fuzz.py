"""Fuzzes one of our parsers with atheris: `python -m tests.fuzz calls|figures|answers|importers [SECONDS]`.

It needs the `fuzz` dependency group. Time is CPU time, so a busy machine does no harm. A finding is any error but a
`UserError`, which includes running out of the capped memory, or an input that takes more than ten seconds.
"""

import contextlib
import csv
import io
import json
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["metareason_rl", "rewards"]):
    from metareason_rl.data.problems import stream_problems, write_problems
    from metareason_rl.figures import toolbox
    from metareason_rl.figures.figure import Figure
    from metareason_rl.figures.render import render
    from metareason_rl.geometry import tool_calls
    from metareason_rl.geometry.converter import read_figure, write_figure
    from metareason_rl.geometry.generators.textbook import generate
    from rewards.answers import checker, grading
    from rewards.answers.extraction import extract
from rollouts.errors import UserError

MEMORY = 3 << 30
FOLDER = Path(tempfile.mkdtemp(prefix="fuzz-"))
PROBLEMS = list(generate(21))
FIGURES = [Figure.from_json(problem.extra["figure"]) for problem in PROBLEMS]
ODD = [None, True, 0, -1, 1e-320, 1e-9, 1e9, 1e308, 10**400, float("nan"), "", " ", "A", "$", "\\", "\ud800", "\0"]
ODD += ["A" * 5000, [], [[]], [None], ["A", "A"], [0, 0], {}, {"": {}}, "null", "../x", "\\frac{", "_^"]
FILES = ["x.jsonl", "x.json", "x.csv", "x.parquet", "g/data.json", "g/logic_form.json", "g/img_diagram.png"]


class TooSlow(BaseException):
    pass


def fuzz_calls(data):
    figure = FIGURES[len(data) % len(FIGURES) if data[:1] == b"*" else 0]
    text = data.decode(errors="replace")
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        text = "".join(tool_calls.OPEN + json.dumps(call) + tool_calls.CLOSE for call in json.loads(text))
    extract(text)
    before = figure
    for request in tool_calls.parse_calls(text, 9):
        json.dumps(request, allow_nan=False, ensure_ascii=False).encode()
        figure, _, message = toolbox.apply(figure, request._asdict(), tuple(toolbox.TOOLS))
        message.encode()
    if figure is not before:
        render(Figure.from_json(figure.to_json()))


def fuzz_figures(data):
    figure = read_figure(data.decode(errors="replace"))
    render(Figure.from_json(json.loads(json.dumps(figure.to_json(), allow_nan=False))))
    write_figure(figure)


def fuzz_answers(data):
    answer, reference, *choices = [*data.decode(errors="replace").split("¦"), "1"]
    if boxes := extract(f"\\boxed{{{answer}}}"):
        signal.setitimer(signal.ITIMER_PROF, checker.DEADLINE)
        with contextlib.suppress(TooSlow):  # the sandbox ends these, and they score 0
            grading.grade(boxes, reference, choices[:-1])


def fuzz_importers(data):
    for name, content in SOUND.items():
        (FOLDER / name).write_bytes(content)
    name = FILES[data[0] % len(FILES)] if data else FILES[0]
    (FOLDER / name).write_bytes(data[1:])
    with contextlib.redirect_stderr(io.StringIO()):
        write_problems(stream_problems(str(FOLDER / name.split("/")[0]), None, FOLDER), FOLDER / "out.jsonl")


def seeds(target):
    if target == "calls":
        a, b, c = list(FIGURES[0].points)[:3]
        linear, other = ({"type": "line", "points": [a, end]} for end in (b, c))
        values = {"start": a, "end": b, "point": c, "linear": linear, "first": linear, "second": other, "center": a}
        for tool in toolbox.schemas(tuple(toolbox.TOOLS)):
            keys = tool["function"]["parameters"]["required"]
            arguments = {key: "X" if key == "name" else values.get(key, c) for key in keys}
            yield json.dumps([{"name": tool["function"]["name"], "arguments": arguments}]).encode()
        yield from (b"*" + "".join(problem.extra["turns"]).encode() for problem in PROBLEMS)
    elif target == "figures":
        yield from (text.encode() for f in FIGURES for text in (json.dumps(f.to_json()), write_figure(f)))
    elif target == "answers":
        lines = (Path(__file__).parent / "rewards/answers/cases.txt").read_text().splitlines()
        for reference, _, *answers in (line.split(" ¦ ") for line in lines if line.count(" ¦ ") > 1):
            yield from (f"{answer}¦{reference}".encode() for answer in answers[:2])
        yield "B. 4¦B¦3¦4¦√5¦6°".encode()
    else:
        import pyarrow.parquet

        row = {"id": "1", "question": "Find x.", "answer": "B", "choices": ["3", "4"], "image": "g/img_diagram.png"}
        verl = {"prompt": [{"role": "user", "content": "x?"}], "reward_model": {"ground_truth": "4"}, "extra_info": {}}
        laux = {"problem_text": "x?", "number_answer": "5、8", "original_image_name": "null", "type": "calculation"}
        csv.writer(table := io.StringIO()).writerows([row, map(str, row.values())])
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), parquet := io.BytesIO())
        rows = [row | {"figure": FIGURES[0].to_json()}, verl, laux]
        found = [("x.jsonl", json.dumps(one).encode()) for one in rows] + [("x.json", json.dumps([laux]).encode())]
        found += [("x.csv", table.getvalue().encode()), ("x.parquet", parquet.getvalue()), *SOUND.items()]
        yield from (bytes([FILES.index(name)]) + content for name, content in found)


def geometry3k_folder():
    logic = {
        "point_positions": {"A": [0, 90], "B": [120, 90], "C": [60, 30], "O": [60, 90]},
        "line_instances": ["AB", "BC", "AC", "CO"],
        "circle_instances": ["O"],
        "diagram_logic_form": [
            "PointLiesOnCircle(A, Circle(O, radius_0_0))",
            "PointLiesOnLine(O, Line(A, B))",
            "Perpendicular(Line(A, C), Line(B, C))",
            "Equals(LengthOf(Line(A, B)), 2\\sqrt{3})",
            "Equals(MeasureOf(Angle(C, A, B)), 45)",
        ],
    }
    data = {"problem_text": "Find x.", "choices": ["1", "2"], "answer": "A", "problem_type_graph": ["Circle"]}
    render(FIGURES[0]).resize((48, 48)).save(png := io.BytesIO(), "PNG")
    (FOLDER / "g").mkdir()
    return dict(zip(FILES[4:], [json.dumps(data).encode(), json.dumps(logic).encode(), png.getvalue()], strict=True))


SOUND = geometry3k_folder()


def altered(value, rng, parts):
    """`value` with one of its nodes dropped, doubled or replaced."""
    if not (isinstance(value, list | dict) and value) or rng.random() < 0.1:
        nudged = value + rng.gauss(0, 10 ** rng.randint(-9, 3)) if isinstance(value, float) else value
        return rng.choice([rng.choice(ODD), rng.choice(parts), nudged])
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.05:
        del value[key]
    elif isinstance(value, list) and rng.random() < 0.1:
        value.append(value[key])
    else:
        value[key] = altered(value[key], rng, parts)
    return value


def mutate(data, most, seed):
    """Changing bytes seldom keeps JSON valid, so half of the changes are made to its values."""
    rng, head = random.Random(seed), data[: sys.argv[1] == "importers"]
    if rng.random() < 0.5:
        with contextlib.suppress(ValueError, RecursionError):
            parts = [*FIGURES[0].points, *data.decode().split('"')]
            return (head + json.dumps(altered(json.loads(data[len(head) :]), rng, parts)).encode())[:most]
    return atheris.Mutate(data, most)


def main(target, seconds="600"):
    corpus, findings, runs = FOLDER / "corpus", set(), 0
    corpus.mkdir()
    for number, seed in enumerate(seeds(target)):
        (corpus / str(number)).write_bytes(seed)
    deadline = time.process_time() + float(seconds)

    def too_slow(*_):
        raise TooSlow

    def once(data):
        nonlocal runs
        runs += 1
        try:
            signal.setitimer(signal.ITIMER_PROF, 10)
            try:
                globals()[f"fuzz_{target}"](data)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except UserError:
            pass
        except (Exception, TooSlow) as error:  # noqa: BLE001 (reported below)
            ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "site-packages" not in frame[0]]
            if (place := (type(error).__name__, ours[-1].filename, ours[-1].lineno)) not in findings:
                findings.add(place)
                (FOLDER / f"finding-{len(findings)}").write_bytes(data)
                print(f"{FOLDER}/finding-{len(findings)}: {place} {error!s:.200} {data!r:.600}", flush=True)
        if time.process_time() > deadline:
            print(f"{target}: {runs} inputs, {len(findings)} findings", flush=True)
            os._exit(bool(findings))

    signal.signal(signal.SIGPROF, too_slow)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    options = [
        "-seed=1",
        "-max_len=8192",
        "-verbosity=0",
        "-timeout=86400",  # its own is on the wall clock
        "-report_slow_units=9999",
        f"-artifact_prefix={FOLDER}/",
    ]
    atheris.Setup([sys.argv[0], str(corpus), *options], once, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
