import itertools
import json
from statistics import fmean

import pytest
from scipy import stats

from metareason_rl.runs import reasoning_metrics
from metareason_rl.runs.compare import compare, sentence, sign_test
from metareason_rl.runs.evaluation import breakdown, measure, pass_at, readable, result, share
from rollouts.errors import UserError
from rollouts.trajectory import Group, Problem, Score, StopReason, Trajectory


def group(marks, level="L1"):
    problem = Problem("p", "q", "1", level=level, category="circles")
    scores = [Score(mark, metrics={"accuracy": mark}) for mark in marks]
    return Group(problem, tuple(Trajectory(problem, (), (), StopReason.ANSWERED, score=score) for score in scores))


@pytest.mark.parametrize(("right", "count"), [(0, 5), (1, 1), (7, 20), (270, 300)])
def test_the_interval_is_wilsons(right, count):
    ours = share("x", [1] * right + [0] * (count - right))
    assert (ours["x_low"], ours["x_high"]) == pytest.approx(
        stats.binomtest(right, count).proportion_ci(method="wilson"), abs=1e-6
    )


@pytest.mark.parametrize(("k", "right"), itertools.product([1, 2, 4, 6], [0, 1, 3, 6]))
def test_pass_at_k_equals_counting_every_draw(k, right):
    draws = itertools.combinations([1] * right + [0] * (6 - right), k)
    assert pass_at(k, 6, right) == pytest.approx(fmean(map(any, draws)))


def test_episodes_whose_claims_were_never_checked_are_not_called_sound():
    assert reasoning_metrics.measure([group([1, 0])]) == {}
    assert "false_claims" not in result(group([1]))["samples"][0]


def test_problems_weigh_equally_and_those_set_aside_are_counted():
    groups = [group([1, 0, 0]), group([1, 1, 1], "L2"), group([0, 0, 0], "L2")]
    figures = measure(groups, left_out=3) | breakdown(groups)
    assert figures["eval/accuracy"] == pytest.approx(4 / 9)
    assert (figures["eval/pass_at_2"], figures["eval/pass_at_3"]) == pytest.approx((5 / 9, 2 / 3))
    assert (figures["eval/problems"], figures["eval/left_out"], figures["eval/stop/answered"]) == (3, 3, 1)
    assert readable(figures)["level/L2"] == "50.0% (9.5% to 90.5%, 2 problems)"


@pytest.mark.parametrize(("better", "worse"), [(9, 1), (5, 5), (0, 3), (700, 610), (0, 0), (50_300, 49_700)])
def test_the_sign_test_equals_scipys(better, worse):
    assert sign_test(better, worse) == pytest.approx(
        stats.binomtest(better, better + worse).pvalue if better + worse else 1
    )


def test_two_evaluations_are_paired_by_problem(tmp_path):
    def evaluation(name, marks, data="same"):
        (folder := tmp_path / name).mkdir()
        (folder / "run.json").write_text(
            json.dumps({"version": 3, "kind": "eval", "config": {}, "work": {"data.eval": data}})
        )
        (folder / "summary.json").write_text('{"status": "finished"}')
        (folder / "results.jsonl").write_text(
            "".join(json.dumps({"id": k, "accuracy": v}) + "\n" for k, v in marks.items())
        )
        return folder

    first = evaluation("first", {"a": 0, "b": 0, "c": 1, "d": 1, "e": 1})
    result = compare(first, evaluation("second", {"e": None, "d": 1, "c": 0, "b": 1, "a": 1}))
    assert (result["problems"], result["left_out"], result["difference"]) == (4, 1, 0.25)
    assert (result["second_better"], result["first_better"]) == (2, 1)
    assert result["difference_low"] == pytest.approx(0.25 - 1.959964 * stats.sem([1, 1, -1, 0]))
    assert sentence("a", "b", result).startswith(
        "These problems do not show that b differs from a: 75.0% against 50.0%"
    )
    sure = result | {"p_value": 0.01, "difference_low": 0.1}
    assert sentence("a", "b", sure).startswith("b is better than a")
    with pytest.raises(UserError, match="different problems"):
        compare(first, evaluation("third", {"a": 1}, data="other"))
