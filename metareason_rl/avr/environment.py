"""The environment in which an agent, step by step, either answers or acts to see more."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from async_lru import alru_cache

from metareason_rl.avr import observation
from metareason_rl.avr.scene_json import first_state
from metareason_rl.avr.state import Option, State, View
from metareason_rl.config.environments import AVROptions
from metareason_rl.files.reading import read_prompt
from rewards.answers.extraction import extract
from rollouts.environment import Opening, Step
from rollouts.messages import Message
from rollouts.sandbox import Sandbox
from rollouts.trajectory import Call, Problem, StopReason

PRELOAD = ("metareason_rl.avr.observation",)
_RENDER_SECONDS = 20


def instructions(options: AVROptions) -> str:
    """Returns the system prompt."""
    return read_prompt(options.system_prompt, Path(__file__).with_name("prompt.txt"))


@alru_cache(maxsize=128)
async def _view(state: State, pixels: int, sandbox: Sandbox) -> View:
    """Renders a state in the sandbox, through a cache.

    The episodes of a group often look at the same thing, and at the same time.
    """
    return await sandbox.run(observation.look, state, pixels, timeout=_RENDER_SECONDS)


def listing(options: Sequence[Option]) -> str:
    """Returns the options as lettered lines."""
    return "".join(f"{option.letter}. {option.text}\n" for option in options)


def chosen(text: str, options: Sequence[Option]) -> Option | None:
    """Returns the option whose letter, words or both are in the reply's one box."""

    def plain(words: str) -> str:
        return " ".join(re.sub(r"\\(text|math)[a-z]*|\\[ ,;]|[{}()$*:~]|\.(?!\d)", " ", words).casefold().split())

    boxes = extract(text, with_name=False)
    said = plain(boxes[0]) if len(set(boxes)) == 1 else ""
    return next((o for o in options if said in map(plain, (o.letter, o.text, f"{o.letter} {o.text}"))), None)


class AVREnvironment:
    def __init__(self, problem: Problem, sandbox: Sandbox, options: AVROptions) -> None:
        self.problem, self._sandbox, self.options = problem, sandbox, options
        self.state = first_state(problem)
        self.history: list[tuple[State, View]] = []
        self.actions: list[Option] = []
        self._judgements: list[bool] = []
        self._gains: list[bool] = []
        self._right = False

    @property
    def view(self) -> View:
        return self.history[-1][1]

    async def open(self) -> Opening:
        """Returns the episode's first messages: the first view, the question and its options."""
        await self._look()
        system = [Message("system", (prompt,))] if (prompt := instructions(self.options)) else []
        asked = f"{self.problem.question}\n{listing(self.view.options)}"
        return Opening((*system, Message("user", (self.view.picture, asked))))

    async def step(self, text: str) -> Step:
        """Carries out the action that a turn chose and returns the new view, or ends the episode."""
        option, wanted = chosen(text, self.view.options), self.state.wanted
        # To answer is to judge that enough has been seen, and to act is to judge that it has not.
        self._judgements.append(option is not None and bool(option.action) == bool(wanted))
        if option is None:
            return Step(stop=StopReason.NO_ANSWER)
        info = {"option": option.letter, "seen_enough": not wanted}
        if not option.action:
            self._right = option.text == self.problem.answer
            return Step(stop=StopReason.ANSWERED, answer=(option.text,), info=info)

        self._gains.append(gain := bool(option.exposes & wanted))
        self.actions.append(option)
        self.state = self.state.after(option.action, option.exposes)
        await self._look()
        outcome = f"It revealed {'something' if gain else 'nothing'} that bears on the question."  # not shown
        call = Call(option.action.name, {"option": option.text}, gain, outcome)
        return Step((Message("tool", (self.view.picture, listing(self.view.options))),), calls=(call,), info=info)

    def metrics(self) -> Mapping[str, float | Sequence[float]]:
        """Returns the paper's metrics: sufficiency judgements, information gains and the final answer."""
        return {
            "acc_isj": list(map(float, self._judgements)),
            "acc_isj_first": float(any(self._judgements[:1])),
            "igr": list(map(float, self._gains)),
            "acc_fa": float(self._right),
        }

    async def _look(self) -> None:
        self.history.append((self.state, await _view(self.state, self.options.picture_size, self._sandbox)))
