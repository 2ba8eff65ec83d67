import json
import subprocess
import sys
from pathlib import Path

import pytest

from metareason_rl.cli import main

CALLS = [
    {"name": "draw_midpoint", "arguments": {"start": "A", "end": "C", "name": "N"}},
    {"name": "draw_segment", "arguments": {"start": "N", "end": "M"}},
    {"name": "draw_segment", "arguments": {"start": "A", "end": "B"}},
    "nonsense",
]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, triangle):
    monkeypatch.chdir(tmp_path)
    Path("figure.json").write_text(json.dumps(triangle))
    Path("calls.json").write_text(json.dumps(CALLS))


def test_the_output_is_a_figure_file_that_renders_the_same(capsys):
    assert main(["draw", "figure.json", "--calls", "calls.json", "-o", "first.png"]) == 0
    printed = capsys.readouterr().out
    output = json.loads(printed)
    assert [result["ok"] for result in output["results"]] == [True, True, False, False]
    assert output["figure"]["points"]["N"] == [1, 3]
    Path("again.json").write_text(printed)
    assert main(["draw", "again.json", "-o", "new/second.png"]) == 0
    assert json.loads(capsys.readouterr().out) == {"figure": output["figure"], "results": []}
    assert Path("first.png").read_bytes() == Path("new/second.png").read_bytes()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("missing.json", "missing.json"),
        ("calls.json", "calls.json: a figure must be an object"),
        ("figure.json --calls figure.json", "figure.json: expected a list"),
        ("figure.json -o figure.json", "must end in .png"),
        ("figure.json -o calls.json/out.png", "cannot be written"),
    ],
)
def test_a_mistake_exits_2_with_one_message(capsys, words, message):
    assert main(["draw", *words.split()]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


@pytest.mark.slow
def test_imports_are_cheap_and_a_matplotlibrc_changes_nothing():
    Path("matplotlibrc").write_text("font.family: monospace\npath.sketch: (5, 5, 5)\nfigure.dpi: 300\n")
    code = """
import sys
import metareason_rl.geometry.environment
assert "matplotlib" not in sys.modules
from metareason_rl.cli import main
assert main(["draw", "figure.json", "-o", "there.png"]) == 0
assert not {"torch", "ray", "sympy", "matplotlib.pyplot"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)
    main(["draw", "figure.json", "-o", "here.png"])
    assert Path("here.png").read_bytes() == Path("there.png").read_bytes()
