import pytest

from metareason_rl.config.environments import AVROptions


class Here:
    """Runs in this process what a sandbox would run in another."""

    async def run(self, function, *args, timeout=None):
        return function(*args)


@pytest.fixture(scope="session")
def problems():
    pytest.importorskip("pybullet")
    from metareason_rl.avr.generator import generate

    return list(generate(120, 7, "eval", AVROptions()))


@pytest.fixture(scope="session")
def make():
    pytest.importorskip("pybullet")
    from metareason_rl.avr.environment import AVREnvironment

    return lambda problem, **options: AVREnvironment(problem, Here(), AVROptions(**{"picture_size": 64} | options))
