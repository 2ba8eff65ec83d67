import pytest

from metareason_rl.runs.directory import RunDirectory
from rollouts.errors import RunError

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("rank", [0, 1])
def test_a_rank_that_has_lost_its_peer_and_its_process_group_is_restarted(monkeypatch, tmp_path, rank):
    from metareason_rl.learner import rank_entry, ranks

    joined = [True]
    monkeypatch.setattr(ranks, "_place", (0, 1))
    monkeypatch.setattr(ranks.dist, "is_initialized", lambda: bool(joined))
    monkeypatch.setattr(ranks.dist, "get_rank", lambda: rank)
    monkeypatch.setattr(ranks.dist, "get_world_size", lambda: 2)

    def loop(*_):
        assert ranks.count() == 2
        joined.clear()
        raise RuntimeError("Connection closed by peer")

    monkeypatch.setattr(rank_entry, "SFTLoop", loop)
    with pytest.raises(RunError, match="closed by peer"):
        rank_entry.run_rank(None, run := RunDirectory(tmp_path))
    assert run.read("summary") == {}
