"""The manual's examples. The ones that train are run in tests/jobs."""

import json
import re
import shlex
from pathlib import Path

import pytest
from PIL import Image

from metareason_rl.cli import main, parse
from metareason_rl.launch.settings import load_config
from rewards.compose import Scorer
from rewards.terms import Term
from tests.rewards.episodes import episode

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?s)```(?:{language})\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"))


def commands(page):
    text = "".join(blocks(page, "bash|sh|console")).replace("\\\n", "")
    text = text.replace("python -m metareason_rl.train", "metareason train").replace(
        "python -m metareason_rl", "metareason"
    )
    found = re.findall(r"(?m)(?:^|\$ |-- +)metareason (.*)", text)
    return [shlex.split(line, comments=True) for line in found if "[--" not in line]


@pytest.mark.parametrize("words", [words for page in PAGES for words in commands(page)], ids=" ".join)
def test_every_command_has_real_flags_presets_and_keys(words):
    args = parse(words)
    preset = getattr(args, "config", None)
    settings = [word for word in words if re.match(r"[\w.]+=", word) and "--columns" not in words]
    config = load_config(preset if preset and "." not in preset else "tiny", settings)
    assert config.preset


@pytest.mark.parametrize("text", [text for page in PAGES for text in blocks(page, "yaml")])
def test_every_config_file_loads(text, tmp_path):
    (tmp_path / "config.yaml").write_text(text)
    assert load_config(str(tmp_path / "config.yaml")).preset in text


def test_the_figure_is_drawn(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    figure = blocks("figures.md", "json")[0]
    Path("figure.json").write_text(figure)
    Path("calls.json").write_text("[]")
    assert main(commands("figures.md")[-1]) == 0
    assert json.loads(capsys.readouterr().out)["figure"]["points"] == json.loads(figure)["points"]
    assert Image.open("out.png").convert("L").getextrema() == (0, 255)


def test_grade_prints_what_the_manual_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    _, rows, shown = re.split(r"(?m)^\$ .*\n", blocks("answers.md", "console")[0])
    Path("rows.jsonl").write_text(rows)
    assert main(commands("answers.md")[0]) == 0
    assert capsys.readouterr().out == shown


def test_generated_problems_become_traces(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for words in commands("sft.md")[5:7]:
        assert main(["3" if word == "2000" else word for word in words]) == 0
    assert "3 gave all their traces" in capsys.readouterr().out


async def test_the_reward_that_uses_the_sandbox_pays(tmp_path, geometry_sandbox):
    (tmp_path / "mine.py").write_text(blocks("extending.md", "python")[-1])
    scorer = Scorer([Term(name=f"{tmp_path}/mine.py:small_factorial")], geometry_sandbox)
    scores = await scorer([episode("x" * length) for length in (5, 500)])
    scorer.close()
    assert [score.total for score in scores] == [1, 0]
