import re

from metareason_rl.runs.directory import RunDirectory
from metareason_rl.runs.progress import RunProgress

EVALUATION = {
    "eval/accuracy": 0.5,
    "eval/accuracy_low": 0.4,
    "eval/accuracy_high": 0.6,
    "eval/problems": 90,
    "eval/tool_use": 1.0,
}


def test_a_line_holds_the_mean_of_the_steps_since_the_last(tmp_path, capsys):
    run = RunDirectory(tmp_path)
    progress = RunProgress(run, "grpo", 10)
    for step, reward in enumerate([0.1, 0.2, None, 0.6], 1):
        run.record({"step": step, "time/step": 20, "reward/mean": reward} | (EVALUATION if step == 4 else {}))
    progress.show()
    assert capsys.readouterr() == (
        "",
        "grpo      step 1/10  reward 0.10  3m00s left\n"
        "grpo      step 4/10  reward 0.40  2m00s left\n"
        "held-out  step 4: accuracy 50.0% (40% to 60%, 90 problems), tool use 100%\n",
    )


def test_nothing_is_shown_twice_after_a_resume_or_a_restart(tmp_path, capsys):
    run = RunDirectory(tmp_path)
    run.record({"step": 1, "time/step": 1})
    run.note("old")
    progress = RunProgress(run, "grpo", 10)
    run.record({"step": 2, "time/step": 1} | EVALUATION)
    run.record({"step": 3, "time/step": 1})
    progress.show()
    assert capsys.readouterr().err.startswith("grpo      step 2/10")
    run.rewind(2)
    run.note("resuming\nafter step 2")
    progress.show()
    assert capsys.readouterr().err == "resuming after step 2\n"


def test_steps_in_a_row_that_teach_nothing_are_warned_of_now_and_then(tmp_path, capsys):
    run = RunDirectory(tmp_path)
    progress = RunProgress(run, "grpo", 200)
    for step, share in enumerate([1.0] * 9 + [0.75] + [1.0] * 120, 1):
        run.record({"step": step, "time/step": 1, "reward/mean": step / 100, "reward/equal_groups": share})
    progress.show()
    warnings = re.findall(r"warning: for (\d+) steps.*\(now ([\d.]+) on average", capsys.readouterr().err)
    assert warnings == [("10", "0.20"), ("110", "1.20")]
