"""Voting in `eval` and `solve`."""

import itertools
import threading
from collections import defaultdict

import pytest

from metareason_rl import solve
from tests.defaults.small import read, remote, write
from tests.mock_endpoint import MockEndpoint

pytestmark = pytest.mark.slow

SAID = {
    "split": [
        "3",
        "3",
        r"\frac{1}{2}",
        "0.5",
        "1/2",
    ],  # The commonest spelling is wrong, and the commonest value right.
    "wrong": ["0.5", "0.5", "4", "4", "2+2"],
    "tied": ["0.5", "1/2", "4", "4", "7"],
    "shy": [None, None, None, None, "0.5"],
}


def in_turn():
    lock, counts = threading.Lock(), defaultdict(itertools.count)

    def answer(request):
        with lock:
            said = SAID[request.text][next(counts[request.text])]
        return rf"<answer>\boxed{{{said}}}</answer>" if said else "I do not know."

    return answer


def test_an_evaluation_scores_the_commonest_answer(metareason):
    data = write("data.jsonl", [{"id": name, "question": name, "answer": "0.5"} for name in SAID])
    with MockEndpoint(in_turn()) as endpoint:
        shown = metareason("eval", data, *remote(endpoint, "run"), "eval.samples=5")
    assert [row["majority_accuracy"] for row in read("run/results.jsonl")] == [1, 0, 0.5, 1]
    assert read("run/summary.json")["eval/accuracy"] == pytest.approx(8 / 20)
    assert read("run/summary.json")["eval/majority_accuracy"] == 2.5 / 4
    assert "majority_accuracy" in shown


def test_solve_gives_and_shows_the_episode_that_won():
    shown = []
    with MockEndpoint(in_turn()) as endpoint:
        settings = ["model.name=m", f"model.url={endpoint.url}", "eval.samples=5"]
        solution = solve("split", settings=settings, show=shown.append)
    assert solution.answer[0] in SAID["split"][2:]
    assert solution.tally() == f"3 for {solution.answer[0]}, 2 for 3, of 5 episodes"
    assert shown[1:] == [solution.trajectory.response]
