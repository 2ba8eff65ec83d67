from dataclasses import replace

from metareason_rl.runs.trajectory_files import read_trajectories, write_trajectories
from rollouts.messages import Message
from rollouts.trajectory import Call, Problem, Score, StopReason, Trajectory, Turn
from tests.support import PROBLEM, scribble

DRAWN = Turn(
    "画\u2028\ud83d", (Call("draw", {"at": ["A'"]}, True, "Done."),), (Message("tool", ("Done.", scribble(2))),)
)
TRAJECTORY = Trajectory(
    Problem("p", "∠A?\n", ("1", "2"), "/a.png", ("1", "2"), extra={"figure": {"points": {"A": [0, 1.5]}}}),
    (Message("user", (scribble(1), "∠A?")),),
    (DRAWN, Turn("30°", info={"seen": [1]})),
    StopReason.ANSWERED,
    ("30°",),
    {"looks": 2},
    score=Score(1.2, {"metareason": 1.2}, {"accuracy": 1}),
)


def test_trajectories_come_back_whole_from_a_moved_folder(tmp_path):
    written = [TRAJECTORY, replace(TRAJECTORY, problem=PROBLEM, answer=(), score=Score(None, outage="timeout"))]
    write_trajectories(written, tmp_path / "old" / "step.jsonl")
    (tmp_path / "old").rename(tmp_path / "new")
    assert read_trajectories(tmp_path / "new" / "step.jsonl") == written
    assert len(list(tmp_path.rglob("*.png"))) == 2


def test_a_picture_that_a_crash_cut_short_is_written_again(tmp_path):
    write_trajectories([TRAJECTORY], tmp_path / "step.jsonl")
    next(tmp_path.rglob("*.png")).write_bytes(b"\x89PNG")
    write_trajectories([TRAJECTORY], tmp_path / "step.jsonl")
    assert read_trajectories(tmp_path / "step.jsonl") == [TRAJECTORY]
