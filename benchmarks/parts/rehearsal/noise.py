"""A reward that varies. A random model earns no other, and so would have no gradient."""

import random

from rollouts.trajectory import Trajectory


def noise(trajectory: Trajectory) -> float:
    return random.random()
