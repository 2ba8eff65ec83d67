"""`metareason report`, on run directories that are written by hand."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from metareason_rl.cli import main
from metareason_rl.files.writing import write_rows
from metareason_rl.launch.settings import load_config
from metareason_rl.runs.directory import RunDirectory, parent_key

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def begin(name, kind, words, problems):
    run, config = RunDirectory(Path(name).absolute()), load_config("tiny", words)
    run.path.mkdir(parents=True)
    work = {"data.eval": f"#{problems}", "judge.model": config.judge and config.judge.model}
    run.describe(kind, config, work, "#data", {})
    run.update("run", parent=parent_key(config.model.name))
    return run


def results(accuracy, count=10):
    return [{"id": f"p{n}", "accuracy": accuracy} for n in range(count)]


def training(name, accuracies, *words, problems="usual", sets=("",)):
    """`accuracies` are those of steps 0, 10, 20 and so on."""
    run = begin(name, "grpo", words, problems)
    for number, accuracy in enumerate(accuracies):
        metrics = {"eval/accuracy": accuracy}
        for place, prefix in enumerate(sets):
            metrics |= {f"eval/{prefix}accuracy": accuracy / (1 + place), f"eval/{prefix}problems": 10}
        write_rows(run.results_of(10 * number), results(accuracy))
        if number:
            run.record({"step": 10 * number, "reward/mean": accuracy + 0.1, **metrics})
            (run.checkpoints / f"step-{10 * number:06d}").mkdir(parents=True)
            (run.checkpoints / f"step-{10 * number:06d}/checkpoint.json").write_text(json.dumps({"step": 10 * number}))
        else:
            run.update("run", before=metrics)
    run.final.mkdir()
    return name


def evaluation(name, accuracy, *words, problems="test", count=10, **metrics):
    run = begin(name, "eval", [f"data.eval={problems.partition('@')[0]}.jsonl", *words], problems)
    write_rows(run.results, results(accuracy, count))
    metrics = {f"eval/{key}": value for key, value in (metrics | {"accuracy": accuracy, "problems": count}).items()}
    run.write("summary", {"status": "finished", **metrics})
    return name


def table(*words):
    assert main(["report", *words, "-o", "out"]) == 0
    with open("out/table.csv", newline="") as file:
        return {row.pop("run"): row for row in csv.DictReader(file)}


def figures(row, name, metric="accuracy"):
    return [float(row[f"{metric}{end} ({name})"]) for end in ("", " std")]


def mean_and_spread(*values):
    return pytest.approx([np.mean(values), np.std(values, ddof=1)])


def test_runs_that_differ_only_in_seed_are_one_row(capsys):
    runs = [training(f"a{seed}", [0.5, 0.6, last], f"seed={seed}") for seed, last in enumerate([0.7, 0.8, 0.95])]
    runs += [
        training(f"b{seed}", [0.5, 0.5, 0.5 + seed / 10], f"seed={seed}", "rollout.temperature=0.5") for seed in (0, 1)
    ]
    rows = table(*runs, "a0")
    assert [(name, row["seeds"], row["step"]) for name, row in rows.items()] == [
        ("rollout.temperature=1.0", "3", "20"),
        ("rollout.temperature=0.5", "2", "20"),
    ]
    assert figures(rows["rollout.temperature=1.0"], "generated") == mean_and_spread(0.7, 0.8, 0.95)
    assert "| rollout.temperature=0.5 | 2 | 20 | 55.0 ± 7.1 |" in capsys.readouterr().out
    assert r"rollout.temperature=0.5 & 2 & 20 & 55.0 $\pm$ 7.1 \\" in Path("out/table.tex").read_text()
    colours = {colour[:3] for _, colour in Image.open("out/curves.png").getcolors(1 << 20)}
    assert {(0x00, 0x72, 0xB2), (0xD5, 0x5E, 0x00)} <= colours


def test_curves_begin_at_step_0_and_end_where_the_shortest_seed_does():
    from metareason_rl.jobs.reporting.experiments import read_all
    from metareason_rl.jobs.reporting.table import build

    [row] = build(read_all([training("a", [0.25, 0.5, 1]), training("b", [0.75, 1], "seed=1")])).lines
    assert [(cell.step, cell.mean) for cell in row.curve("generated", "accuracy")] == [(0, 0.5), (10, 0.75)]


def test_each_set_of_a_run_has_a_column():
    sets = "data.eval={easy: generated, hard: composed}"
    [row] = table(
        *(training(f"a{n}", [0.1, n / 2], sets, f"seed={n}", sets=["easy/", "hard/"]) for n in (1, 2))
    ).values()
    assert (figures(row, "easy"), figures(row, "hard")) == (mean_and_spread(0.5, 1), mean_and_spread(0.25, 0.5))


def test_evaluations_join_the_row_of_the_run_that_trained_their_model():
    names = []
    for seed in (0, 1):
        for label, words in (("plain", []), ("rewarded", ["rewards=[{name: metareason, alpha: 0.5}]"])):
            run = training(
                f"{label}{seed}", [0.5, 0.6], f"seed={seed}", "rewards=[{name: metareason, alpha: 0}]", *words
            )
            model, mark = f"model.name={run}/final", 0.3 + seed / 10 + 0.4 * bool(words)
            names += [run, evaluation(f"{run}-a", mark, model, "eval.samples=4", majority_accuracy=mark + 0.1)]
            names.append(evaluation(f"{run}-b", mark / 2, model, problems="other"))
    rows = table(*names, evaluation("base", 0.2, "eval.samples=4", skipped_rows=3))
    assert list(rows) == [
        "training=GRPO, rewards.metareason.alpha=0",
        "training=GRPO, rewards.metareason.alpha=0.5",
        "training=none",
    ]
    row = rows["training=GRPO, rewards.metareason.alpha=0.5"]
    assert figures(row, "test") == mean_and_spread(0.7, 0.8)
    assert figures(row, "test", "majority_accuracy") == mean_and_spread(0.8, 0.9)
    assert figures(row, "other") == mean_and_spread(0.35, 0.4)
    assert "Another 3 rows of its data could not be read" in Path("out/table.md").read_text()


def test_checkpoints_are_rows_of_the_table_and_points_of_one_curve():
    from metareason_rl.jobs.reporting.experiments import read_all
    from metareason_rl.jobs.reporting.table import build

    training("run", [0.1, 0.2, 0.3])
    for step in (10, 20):
        evaluation(f"all/step-{step}", step / 40, f"model.name=run/checkpoints/step-{step:06d}")
    found = build(read_all(["all"]))
    assert [row.name for row in found.rows] == ["checkpoint=10", "checkpoint=20"]
    assert [[cell.mean for cell in line.curve("test", "accuracy")] for line in found.lines] == [[0.25, 0.5]]


@pytest.mark.parametrize(
    ("other", "words", "cause"),
    [
        ({"problems": "test@changed"}, [], "evaluated different problems"),
        ({"problems": "another"}, ["eval.temperature=0"], None),
        ({"problems": "another"}, ["model.name=a/b"], "evaluated different problems"),
        ({"count": 7}, [], "evaluated different problems"),
        ({}, ["judge.model=a/b"], "graded differently"),
    ],
)
def test_what_cannot_be_compared_is_not_mixed(other, words, cause, capsys):
    status = main(["report", evaluation("a", 0.5), evaluation("b", 0.5, *words, **other), "-o", "out"])
    assert (status, Path("out").exists()) == ((2, False) if cause else (0, True))
    assert (cause or "table.md") in capsys.readouterr().err


def test_names_stay_text():
    name = r"a|b<i>$\frac&_%"
    rows = table(evaluation("a", 0.5, "model.name=plain"), evaluation("b", 0.25, f"model.name='{name}'"))
    assert list(rows) == ["model.name=plain", f"model.name={name}"]
    assert r"| model.name=a\|b\<i\>\$\\frac\&\_% | 1 |" in Path("out/table.md").read_text()
    assert (
        r"a\textbar{}b\textless{}i\textgreater{}\$\textbackslash{}frac\&\_\% & 1" in Path("out/table.tex").read_text()
    )


def test_a_count_is_not_shown_in_percent():
    counts = {"claims_checked": 12345, "first_fault/figure": 3, "episodes_with_a_false_claim": 4}
    evaluation("a", 0.5, tool_use=0.25, **counts)
    table("a", *(word for name in (*counts, "tool_use") for word in ("--metric", name)))
    assert "| 50.0 | 12345 | 3 | 4 | 25.0 |" in Path("out/table.md").read_text()


def test_a_mistake_is_named(capsys):
    evaluation("a", 0.5, tool_use=0.25)
    assert table("a", "--metric", "tool_use")["model.name=tiny"]["tool_use (test)"] == "0.25"
    for words, cause in (
        (["a", "--metric", "tool_us"], "Did you mean tool_use?"),
        (["a", "nothing"], "nothing is not a run"),
        ([str(begin("sft", "sft", [], "x").path)], "is not a finished evaluation"),
    ):
        assert main(["report", *words]) == 2
        assert cause in capsys.readouterr().err
