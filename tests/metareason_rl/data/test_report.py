import json
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
from PIL import Image, ImageDraw

from metareason_rl.cli import main
from metareason_rl.config.environments import GeometryOptions
from metareason_rl.data import check_report, contact_sheet
from metareason_rl.data.duplicates import identities
from metareason_rl.data.traces import Trace, write_traces
from metareason_rl.geometry.environment import GeometryEnvironment
from rollouts.errors import RunError
from rollouts.messages import Message
from rollouts.sandbox import SandboxError
from rollouts.trajectory import Problem

FIGURE = {"points": {"A": [0, 0], "B": [4, 3]}, "shapes": [{"type": "segment", "points": ["A", "B"]}]}
WORDS = SimpleNamespace(opening=lambda opening: SimpleNamespace(ids=opening.messages[-1].text.split()))
ENVIRONMENT = partial(GeometryEnvironment, options=GeometryOptions())


def squeezed(lines):
    return [" ".join(line.split()) for line in lines]


def picture(path, mode="RGB", end=30):
    image = Image.new("RGB", (40, 30), "white")
    ImageDraw.Draw(image).line((0, 0, end, 20), "black")
    image.convert(mode).save(path)
    return str(path)


def test_counts():
    problems = [
        Problem("1", "q", "A", "a.png", choices=("1", "2"), level="easy", extra={"figure": FIGURE}),
        Problem("2", "q", ("1", "2"), "a.png", level="easy"),
        Problem("3", "q", None),
        Problem("4", "q", "1", level="\x1b[2J"),
    ]
    assert squeezed(check_report.counts(problems)) == [
        *("with a figure 1", "picture-only 1", "text-only 2", "proofs 1", "in parts 1", "with choices 1"),
        r"by level \x1b[2J: 1, (none): 1, easy: 2",
    ]


def test_lengths_and_the_limit():
    problems = [Problem(str(n), "word " * n, "1") for n in range(1, 101)]
    assert squeezed(check_report.prompts(problems, ENVIRONMENT, None, WORDS, 94))[:2] == [
        "prompt tokens median 50, 95th percentile 95, longest 100",
        "over rollout.max_prompt_tokens=94 6 95, 96, 97, 98, 99, …",
    ]


def test_a_failed_render_is_a_finding_but_a_failed_sandbox_is_an_error():
    def failing(error):
        async def run(*args):
            raise error

        return SimpleNamespace(run=run)

    problems = [Problem("bad", "q", "1", extra={"figure": FIGURE | {"points": {"A": [0, 0], "B": [7, 1.25]}}})]
    lines = squeezed(check_report.prompts(problems, ENVIRONMENT, failing(SandboxError("no")), WORDS, 9))
    assert lines[::2] == ["prompt tokens none could be measured", "figures that fail to render 1 bad"]
    with pytest.raises(RunError, match="no workers"):
        list(check_report.prompts(problems, ENVIRONMENT, failing(RunError("no workers")), WORDS, 9))


def test_unreadable_answers(geometry_sandbox):
    choices = ("a rhombus", "a kite")
    problems = [
        Problem("number", "q", r"2\sqrt{3}"),
        Problem("proof", "q", None),
        Problem("letter", "q", "B", choices=choices),
        Problem("value", "q", "a kite", choices=choices),
        Problem("beyond", "q", "D", choices=choices),
        Problem("words", "q", ("3", "they are congruent")),
    ]
    assert squeezed(check_report.unreadable(problems, geometry_sandbox)) == [
        "answers the checker cannot read 2 beyond, words"
    ]


def test_duplicates_go_by_pixels_and_answers_by_value(tmp_path, geometry_sandbox):
    first = Problem("a", "Find x.", "0.5", picture(tmp_path / "a.png"))
    problems = [
        first,
        Problem("b", "Find  x.\n", "B", picture(tmp_path / "b.bmp", "L"), choices=("3", r"\frac{1}{2}")),
        replace(first, id="c", answer="7"),
        replace(first, id="other picture", image=picture(tmp_path / "d.png", end=31)),
        replace(first, id="other question", question="Find y."),
        replace(first, id="text", image=None),
        replace(first, id="f", image=None, extra={"figure": FIGURE}),
        replace(first, id="g", image=None, answer=None, extra={"figure": FIGURE}),
    ]
    assert squeezed(check_report.duplicates(problems, identities(problems), geometry_sandbox)) == [
        "duplicates of an earlier problem 3 b = a, c = a, g = f",
        "that disagree on the answer 2 c = a, g = f",
    ]


def test_sharing(tmp_path):
    train = [Problem("t", "Find x.", "1", picture(tmp_path / "t.png")), Problem("text", "Add.", "1")]
    held_out = [
        Problem("same", "Find x.", "1", picture(tmp_path / "e.tiff", "RGBA")),
        Problem("picture", "Find y.", "1", picture(tmp_path / "f.gif", "L")),
        Problem("new", "Find x.", "1", picture(tmp_path / "g.png", end=5)),
        Problem("new text", "Subtract.", "1"),
    ]
    assert squeezed(check_report.shared(train, identities(train), held_out, identities(held_out))) == [
        "are also training problems 1 same = t",
        "have a training picture 2 same = t, picture = t",
        "have a training figure 0",
    ]


def test_text_stays_text(tmp_path, geometry_sandbox):
    assert check_report.plain("a\x1b]0;\x07\n\u202e\ud800角") == r"a\x1b]0;\x07\n\u202e\ud800角"

    def sheet(question):
        card = contact_sheet.problem_card(Problem("1", question, "$", extra={"figure": FIGURE}), geometry_sandbox)
        assert contact_sheet.write_sheet([card], tmp_path / "sheet.png") == 0
        return (tmp_path / "sheet.png").read_bytes()

    assert sheet("$\\bad{$ \x00" + "x" * 10_000) == sheet(r"$\bad{$ \x00" + "x" * 10_000) != sheet("other")


def test_the_sample_is_seeded():
    assert (
        contact_sheet.sample(range(99), 0) == contact_sheet.sample(range(99), 0) != contact_sheet.sample(range(99), 1)
    )


def test_a_sheet_never_replaces_the_data(tmp_path, capsys):
    image, source = picture(tmp_path / "a.png"), tmp_path / "a.jsonl"
    source.write_text(json.dumps({"question": "q", "answer": "1", "image": "a.png"}))
    for sheet, cause in ((image, "is an input"), (str(source), "ends in .png")):
        assert main(["data", "check", str(source), "--sheet", sheet]) == 2
        assert cause in capsys.readouterr().err


@pytest.mark.slow
def test_the_command_on_problems_and_traces(tmp_path, capsys, home, chat):
    def length(text):
        return len(chat.tokenizer.encode(text, add_special_tokens=False))

    prompt = length("<|im_start|>user\nFind x.<|im_end|>\n<|im_start|>assistant\n")
    source = tmp_path / "exam.csv"
    source.write_text("body,answer\nFind x.,1\n")
    assert main(["data", "check", str(source), "--eval", str(source), "data.columns.question=body"]) == 0
    lines = squeezed(capsys.readouterr().out.splitlines())
    assert lines[0] == "Token lengths are for the model tiny, with the preset tiny."
    assert f"prompt tokens median {prompt}, 95th percentile {prompt}, longest {prompt}" in lines
    assert "are also training problems 1 row-1 = row-1" in lines
    assert lines[-1] == f"Contact sheet of 1: {next((home / 'checks').glob('exam-*.png'))}"

    messages = Message("user", ("Find x.",)), Message("assistant", ("It is 3.",))
    write_traces([Trace(str(i), kind, messages) for i, kind in enumerate(("text", "converter", "text"))], source)
    assert main(["data", "check", str(source), "--sheet", str(tmp_path / "traces.png")]) == 0
    lines, reply = squeezed(capsys.readouterr().out.splitlines()), length("It is 3.<|im_end|>")
    assert "by kind converter: 1, text: 2" in lines
    assert f"tokens in the loss median {reply}, 95th percentile {reply}, longest {reply}" in lines
    assert Image.open(tmp_path / "traces.png").format == "PNG"
