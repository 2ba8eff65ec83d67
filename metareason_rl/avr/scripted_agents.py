"""Scripted agents, which read the simulator's ground truth and not the pictures."""

import random
from collections.abc import Iterator, Sequence

from metareason_rl.avr.environment import AVREnvironment
from metareason_rl.avr.state import Option, State


def boxed(option: Option) -> str:
    """Returns the reply that chooses an option."""
    return f"<answer>\\boxed{{{option.text}}}</answer>"


def best_option(state: State, options: Sequence[Option]) -> Option:
    """Returns the oracle's choice: the answer once it is certain, and till then the most revealing action."""
    if wanted := state.wanted:
        return max((option for option in options if option.action), key=lambda option: len(option.exposes & wanted))
    [answer] = state.possible
    return next(option for option in options if option.text == answer)


def oracle(environment: AVREnvironment) -> Iterator[str]:
    """Yields the replies of an agent that always makes the best choice."""
    while True:
        yield boxed(best_option(environment.state, environment.view.options))


def first_view(environment: AVREnvironment) -> Iterator[str]:
    """Sees the first view without fault, never acts, and guesses among the answers that the view allows."""
    answer = random.Random(f"guess/{environment.problem.id}").choice(environment.state.possible)
    yield boxed(next(option for option in environment.view.options if option.text == answer))
