import subprocess
import sys

import cloudpickle
import pytest

from metareason_rl import UserError
from metareason_rl.launch.engines import worker_spec
from metareason_rl.launch.settings import load_config
from metareason_rl.launch.tasks import load_task
from tests.jobs.processes import examples


def test_a_users_environment_works_in_a_process_that_has_not_loaded_its_file(tmp_path):
    examples("extending.md", tmp_path)
    config = load_config("tiny", [f"environment={tmp_path}/cards.py:task"])
    task = load_task(config)
    script = """if True:
        import pickle, sys
        worker, problem = pickle.load(sys.stdin.buffer)
        with worker.sandbox() as sandbox:
            print(problem.id, type(worker.environment(problem, sandbox)).__name__)
    """
    sent = cloudpickle.dumps((worker_spec(config, task, None), *task.problems(1, 0, "eval")))
    result = subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True)
    assert result.stdout == b"eval-0 Cards\n", result.stderr


def test_a_users_environment_validates_its_options(tmp_path):
    examples("extending.md", tmp_path)
    words = [f"environment={tmp_path}/cards.py:task"]
    task = load_task(load_config("tiny", [*words, "options.colours=[green, pink]"]))
    assert {problem.answer for problem in task.problems(20, 0, "eval")} == {"green", "pink"}
    for word, message in (("options.colours=3", "^options.colours: "), ("options.colors=[red]", "^options.colors: ")):
        with pytest.raises(UserError, match=message):
            load_task(load_config("tiny", [*words, word]))
    with pytest.raises(UserError, match=r"^options: these are for an environment of your own"):
        load_task(load_config("tiny", ["options.colours=[red]"]))


def test_an_environment_that_is_no_task_is_refused(tmp_path):
    (tmp_path / "odd.py").write_text("def task(config):\n    return 3\n")
    with pytest.raises(UserError, match=r"must return a metareason_rl\.Task"):
        load_task(load_config("tiny", [f"environment={tmp_path}/odd.py:task"]))
