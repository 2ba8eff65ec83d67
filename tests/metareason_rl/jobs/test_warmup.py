import pytest

from metareason_rl.jobs.models.warmup import _traces
from metareason_rl.launch.settings import load_config


@pytest.mark.slow
@pytest.mark.parametrize(("most", "made"), [("5", 5), ("100", 12), ("null", 12)])
def test_a_warm_up_makes_no_more_traces_than_it_uses_or_may(most, made):
    config = load_config("tiny", ["sft.max_steps=3", "sft.batch_size=4", f"warmup_traces={most}"])
    assert len(list(_traces(config, ()))) == made
