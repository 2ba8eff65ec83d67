"""The manual's tool and generator, and what is done with a finished run."""

import json
import shutil
from pathlib import Path

import pytest

from metareason_rl import UserError, load_trajectories
from metareason_rl.data.problems import load_problems
from metareason_rl.figures import toolbox
from metareason_rl.figures.figure import Figure
from metareason_rl.geometry.tool_calls import format_call
from metareason_rl.runs.directory import RunDirectory
from tests.jobs.processes import examples, mlflow_run, rows

pytestmark = pytest.mark.slow
CIRCLE = {"points": {"O": [0, 0], "P": [5, 0]}, "shapes": [{"type": "circle", "center": "O", "radius": 3}]}
TANGENT = {"point": "P", "center": "O", "name": "T"}
RELEASE = Path(__file__).parents[1] / "release" / "0.1" / "files"
SMALL = ["--config", "tiny", "train.max_steps=2", "eval.problems=4", "data.generated=8", "rollout.max_tokens=12"]


@pytest.fixture
def files(tmp_path):
    commands = examples("extending.md", tmp_path)
    row = {"question": "Find PT.", "answer": "4", "figure": CIRCLE}
    row["turns"] = [format_call("draw_tangent", TANGENT), r"<answer>\boxed{4}</answer>"]
    (tmp_path / "worked.jsonl").write_text(json.dumps(row) + "\n")
    return commands


def test_the_tangent_touches_the_circle_in_under_twenty_lines(files, tmp_path):
    tools = [f"{tmp_path}/my_tools.py:draw_tangent"]
    figure, ok, _ = toolbox.apply(Figure.from_json(CIRCLE), {"name": "draw_tangent", "arguments": TANGENT}, tools)
    assert (ok, abs(figure.points["T"]), abs(figure.points["T"] - 5)) == (True, pytest.approx(3), pytest.approx(4))
    assert len((tmp_path / "my_tools.py").read_text().splitlines()) < 20
    assert "draw_tangent" not in toolbox.TOOLS


def test_a_tool_that_crashes_is_named_and_leaves_no_trace(files, metareason, tmp_path):
    words = ["data", "traces", "worked.jsonl", "-o", "t.jsonl"]
    metareason(*words, "geometry.tools=[my_tools.py:draw_tangent]")
    assert "Drew point T" in Path("t.jsonl").read_text()
    Path("broken.py").write_text(Path("my_tools.py").read_text().replace("radii[0] / abs", "radii[7] / abs"))
    error = metareason(*words[:-1], "u.jsonl", "geometry.tools=[broken.py:draw_tangent]", status=1)
    assert "IndexError: list index out of range, at line 15 of draw_tangent" in error
    assert not Path("u.jsonl").exists()


@pytest.mark.parametrize(
    ("key", "code", "cause"),
    [
        ("geometry.tools=[bad.py:f]", "def f(sketch, point):\n    'Draws.'", "annotate point as Point"),
        ("geometry.tools=[bad.py:f]", "def f(sketch):\n    pass", "with a docstring"),
        ("geometry.tools=[bad.py:f]", "import nothing_of_the_kind", "No module named"),
        ("data.generator=bad.py:f", "def f(count):\n    pass", "must take a count, a seed and a split"),
        ("data.generator=bad.py:f", "def f(*_):\n    yield {'answer': '1'}", "at problem 1"),
        ("data.generator=bad.py:f", "def f(*_):\n    yield 1 / 0", "it raised ZeroDivisionError"),
        ("data.generator=bad.py:f", "def f(*_):\n    yield {'question': 'x?', 'answer': '1'}", "made 1 problems"),
    ],
)
def test_a_faulty_tool_or_generator_exits_before_any_model_starts(metareason, tiny_model, key, code, cause):
    Path("bad.py").write_text(code)
    assert cause in metareason("train", *SMALL, f"model.name={tiny_model}", key, status=2)


def test_the_manuals_generator_makes_problems_with_pictures(files, metareason):
    metareason(*files[0])
    problems = load_problems("rectangles.jsonl")
    assert (len(problems), all(problem.image for problem in problems)) == (20, True)


def test_a_job_trains_with_the_tool_under_working_dir(files, cluster, home, tmp_path, metareason):
    """Its warm-up teaches the call by heart, from a generator of the user's own, and weights go by broadcast."""
    worked = (tmp_path / "worked.jsonl").read_text().strip()
    code = f"def one(count, seed, split):\n    return [{worked} | {{'question': f'Find PT, {{split}}.'}}] * count\n"
    (tmp_path / "one.py").write_text(code)
    words = [
        "data={generator: one.py:one, generated: 8}",
        "sft={max_steps: 60, batch_size: 2, warmup_steps: 2, learning_rate: 0.003}",
    ]
    words += [
        "train={max_steps: 2, batch_size: 2, transfer: broadcast}",
        "eval.problems=2",
        "rollout.engine=transformers",
    ]
    result = cluster.submit(
        ["-m", "metareason_rl.train", "--config", "tangent.yaml", "output_dir=tangent", *words], tmp_path
    )
    assert result.returncode == 0, result.stdout
    calls = [call for trajectory in load_trajectories("tangent") for call in trajectory.calls]
    assert any(call.name == "draw_tangent" and call.ok for call in calls)
    moved = shutil.copytree(home / "tangent" / "final", tmp_path / "elsewhere" / "model")
    assert "tools of its own" in metareason("solve", "Find PT.", f"model.name={moved}", status=2)


@pytest.fixture
def run(metareason, tiny_model, tmp_path):
    examples("rewards.md", tmp_path)
    metareason(
        "train", *SMALL, f"model.name={tiny_model}", f"output_dir={tmp_path / 'runs' / 'one'}", "tracking.groups=2"
    )
    return RunDirectory(tmp_path / "runs" / "one")


def test_a_run_keeps_its_outcomes_and_can_be_rescored_listed_and_compared(run, metareason, home, tiny_model):
    outcomes = [json.loads(line) for line in run.outcomes_of(1).read_text().splitlines()]
    saved = load_trajectories(run.path)
    assert [one["id"] for one in outcomes] == rows(run.path)[0]["problem_ids"]
    assert [t.tokens.sampled for t in saved[:16]] == outcomes[0]["sampled_tokens"] + outcomes[1]["sampled_tokens"]

    assert json.loads(metareason("rescore", run.path))["groups_reordered"] == 0
    Path("first.py").write_text(
        "def token(trajectory):\n    return trajectory.tokens.ids[trajectory.tokens.prompt_length]"
    )
    firsts = [[t.tokens.ids[t.tokens.prompt_length] for t in saved[start : start + 8]] for start in range(0, 32, 8)]
    changed = json.loads(metareason("rescore", run.path, "rewards=[first.py:token]"))
    assert changed["pairs_split"] == sum(a != b for own in firsts for a in own for b in own) // 2
    assert (changed["groups"], changed["groups_that_teach"]) == (4, {"before": 0, "after": 4})

    assert json.loads(metareason("rescore", run.path, "rewards=[claims]"))["terms"] == {"claims": pytest.approx(-0.3)}

    other = RunDirectory(shutil.copytree(run.path, run.path.with_name("two")))
    other.update("run", config=other.read("run")["config"] | {"seed": 5})
    compared = json.loads(metareason("compare", run.path, other.path))
    assert (compared["first_step"], compared["difference"], compared["settings_that_differ"]) == (
        2,
        0,
        {"seed": [0, 5]},
    )

    client, found = mlflow_run(home, run.path)
    client.update_run(found.info.run_id, "RUNNING")
    for one in run, other:
        one.write("summary", {"status": "running"})
    with other.locked():
        listed = [json.loads(line) for line in metareason("runs", run.path.parent, "--json").splitlines()]
    assert [(one["run"], one["state"], one["step"]) for one in listed] == [("one", "killed", 2), ("two", "running", 2)]
    assert mlflow_run(home, run.path)[1].info.status == "KILLED"
    (other.path / "run.json").write_text("")
    assert "damaged" in metareason("runs", run.path.parent)
    assert "run.json is damaged: it is empty" in metareason("compare", run.path, other.path, status=2)
    assert "is not a run" in metareason("compare", run.path, run.final, status=2)


def test_the_releases_trajectories_open_and_have_no_token_counts(metareason, tmp_path):
    [first, *_] = load_trajectories(RELEASE / "grpo")
    assert first.turns
    with pytest.raises(UserError, match="saved without its tokens"):
        first.tokens.sampled  # noqa: B018
    old = shutil.copytree(RELEASE / "grpo", tmp_path / "old")
    assert json.loads(metareason("rescore", old, "rewards=[format]"))["groups"] == 2
    assert "saved without its tokens" in metareason("rescore", old, "rewards=[length_penalty]", status=2)
