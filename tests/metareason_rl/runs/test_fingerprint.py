from dataclasses import replace

import pytest

from metareason_rl.runs.fingerprint import changes, of_problems
from rollouts.trajectory import Problem


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"image": "same"}, []),
        ({"image": "other"}, ["a picture of data has changed"]),
        ({"answer": "2"}, ["data has changed"]),
        ({"solution": "s"}, ["another field of data has changed"]),
        ({"extra": {"figure": 1}}, ["a figure of data has changed"]),
    ],
)
def test_problems_count_by_their_content_and_not_their_paths(tmp_path, monkeypatch, change, named):
    monkeypatch.chdir(tmp_path)
    for name, content in {"first": "ink", "same": "ink", "other": "paint"}.items():
        (tmp_path / name).write_text(content)
    problem = Problem("p", "q", "1", "first")
    before, now = of_problems("data", [problem]), of_problems("data", [replace(problem, **change)])
    assert list(changes(before, now).values()) == named
