import hashlib
import json
import re
from collections import defaultdict
from pathlib import Path

import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from metareason_rl.cli import main
from metareason_rl.data.problems import load_problems
from metareason_rl.figures.toolbox import DEFAULT_TOOLS
from metareason_rl.geometry.generators import textbook
from metareason_rl.geometry.generators.notation import simplest_root
from metareason_rl.geometry.generators.textbook import FAMILIES, Family, generate
from rollouts.errors import RunError, UserError
from rollouts.trajectory import ROW_FIELDS


@pytest.fixture(scope="module")
def train():
    return list(generate(800))


def content(problem):
    numbers = re.findall(r"= (\d+)", problem.question)
    return problem.extra["family"], *sorted(numbers)


def test_the_first_problems_do_not_depend_on_n(train):
    assert list(generate(30)) == train[:30]


def test_the_output_is_the_same_on_every_machine(train):
    """Changes whenever a family does. Update the digest then, and only then."""
    rows = [{name: getattr(problem, name) for name in ROW_FIELDS} | {"extra": {**problem.extra}} for problem in train]
    assert all(row["extra"].pop("to_scale") for row in rows)
    text = json.dumps(rows[:100])
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "ab36974742b57734"


def test_train_and_eval_share_no_numbers_whatever_the_seeds(train):
    held_out = {content(problem) for seed in (0, 1, -7) for problem in generate(100, seed, "eval")}
    assert {family for family, *_ in held_out} == set(FAMILIES)
    assert not held_out & set(map(content, train))


def test_seeds_share_no_question_or_id(train):
    problems = [*train, *generate(400, seed=1), *generate(20, seed=-1), *generate(20, split="eval")]
    assert len({p.question for p in problems}) == len({p.id for p in problems}) == len(problems)


def test_the_set_covers_the_tools_and_the_shapes_of_an_episode(train):
    turns = [problem.extra["turns"] for problem in train]
    assert len({problem.extra["family"] for problem in train[: len(FAMILIES)]}) == len(FAMILIES) >= 14
    assert set(re.findall(r'{"name": "(\w+)"', "".join(map("".join, turns)))) == set(DEFAULT_TOOLS)
    assert {len(episode) for episode in turns} == {1, 2, 3}
    assert {turn.count("<tool_call>") for episode in turns for turn in episode} == {0, 1, 2, 3}
    assert {len(problem.answer) for problem in train if isinstance(problem.answer, tuple)} == {2, 3}


def test_higher_levels_take_more_steps_and_more_lines(train):
    levels = defaultdict(list)
    for problem in train:
        levels[problem.level].append((problem.solution.count("="), "".join(problem.extra["turns"]).count("<tool_")))
    assert sorted(levels) == ["L1", "L2", "L3", "L4"]
    for measure in (0, 1):
        means = [sum(row[measure] for row in rows) / len(rows) for _, rows in sorted(levels.items())]
        assert means == sorted(means)


def test_no_shorthand_is_left_in_the_text(train):
    for problem in train:
        text = problem.question + problem.solution
        assert text.isascii()
        assert not re.search(r"[\[\]/<]", text)


@given(st.integers(1, 10**7), st.integers(1, 10**4))
def test_roots_are_simplified_as_sympy_does(numerator, denominator):
    p, n, q = simplest_root(numerator, denominator)
    coefficient, root = sympy.sqrt(sympy.Rational(numerator, denominator)).as_coeff_Mul()
    assert (p, n, q) == (coefficient.p, root**2, coefficient.q)


def test_bad_arguments_are_refused_at_once():
    with pytest.raises(UserError, match="'test'"):
        generate(1, split="test")
    with pytest.raises(UserError, match="-1"):
        generate(-1)


def test_a_family_with_no_suitable_problem_is_named(monkeypatch):
    monkeypatch.setattr(textbook, "FAMILIES", {"never": Family("never", "L1", "none", lambda d: d.need(False))})
    monkeypatch.setattr(textbook, "MAX_ATTEMPTS", 10)
    with pytest.raises(RunError, match="family never"):
        list(generate(1))


def test_the_documented_family_works(monkeypatch):
    page = (Path(__file__).parents[5] / "docs" / "generated-problems.md").read_text(encoding="utf-8")
    registry = {}
    monkeypatch.setattr(textbook.draft, "FAMILIES", registry)
    monkeypatch.setattr(textbook, "FAMILIES", registry)
    exec(re.search(r"```python\n(from .*?)```", page, re.DOTALL)[1], {})
    assert [problem.extra["family"] for problem in generate(2)] == ["right_trapezoid"] * 2
    assert all(f"| `{family.name}` | {family.level} | {family.category} |" in page for family in FAMILIES.values())


def test_the_command_writes_problems_that_load_with_their_pictures(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["data", "generate", "-n", "20", "--seed", "3", "--split", "eval", "-o", "new/a b.jsonl"]) == 0
    assert "wrote 20 problems" in capsys.readouterr().out
    Path("new").rename("moved")
    for loaded, made in zip(load_problems("moved/a b.jsonl"), generate(20, 3, "eval"), strict=True):
        assert (loaded.id, loaded.question, loaded.answer) == (made.id, made.question, made.answer)
        assert loaded.extra["turns"] == made.extra["turns"]
        with Image.open(loaded.image) as picture:
            assert picture.convert("L").getextrema()[0] < 100


@pytest.mark.parametrize(
    ("n", "output", "cause"), [("0", "a.jsonl", "-n"), ("1", ".", "folder"), ("1", "taken.jsonl", "taken.pictures")]
)
def test_the_command_names_a_mistake_and_writes_nothing(n, output, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("taken.pictures").write_text("mine")
    assert main(["data", "generate", "-n", n, "-o", output]) == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["taken.pictures"]
