"""The records that every stage reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, ClassVar

from rollouts.messages import Message, Picture

ROW_FIELDS = ("id", "question", "answer", "image", "choices", "solution", "level", "category")
"""The fields of a problem that come from its row in a file, besides `extra`."""
TEXT_ONLY = "text_only"
"""The path of a problem that comes with no tools."""
PREPARATION_FAILED = "preparation_failed"
"""The path of a problem that has no tools because our own code crashed or timed out on it."""


@dataclass(frozen=True)
class Problem:
    id: str
    question: str
    answer: str | tuple[str, ...] | None
    """A tuple for a problem in parts; None for a proof."""
    image: str | None = None
    """The absolute path of the original picture."""
    choices: tuple[str, ...] | None = None
    """The values of choices A, B, C and so on, without their letters."""
    solution: str | None = None
    level: str | None = None
    category: str | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Every other field of the row, as JSON values. A geometry problem keeps its `figure` here."""

    # A job sets the rest. They are not read from a file of problems.
    source: str = ""
    """The name of its source in a mixture, or of its evaluation set."""
    tools: bool = True
    """Whether its episodes get the environment's tools."""
    path: str = ""
    """The way in which its task prepared it, such as `digitised_figure`."""
    path_reason: str = ""
    hint: tuple[str, ...] = ()
    """What is written for the policy in a training episode: whole turns, and last the start of the next one."""

    @property
    def parts(self) -> int:
        return len(self.answer) if isinstance(self.answer, tuple) else 1

    def without_tools(self) -> "Problem":
        """Returns the problem as an ablation shows it, with nothing changed but that it has no tools."""
        return replace(self, tools=False, path=TEXT_ONLY, path_reason="the tools are off")


class StopReason(StrEnum):
    """Why an episode ended."""

    ANSWERED = "answered"
    NO_ANSWER = "no_answer"
    """The policy ended a turn with neither an action nor an answer."""
    TURN_LIMIT = "turn_limit"
    CALL_LIMIT = "call_limit"
    TOKEN_LIMIT = "token_limit"
    """The budget ran out while the policy was writing."""
    OBSERVATION_LIMIT = "observation_limit"
    """The next observation did not fit in what was left of the budget."""
    PLACEHOLDER = "placeholder"
    """The policy sampled a token that stands for a picture or a video."""


LIMITS = (StopReason.TURN_LIMIT, StopReason.CALL_LIMIT, StopReason.TOKEN_LIMIT, StopReason.OBSERVATION_LIMIT)
"""The reasons for which an episode ran out of turns, calls or tokens."""


@dataclass(frozen=True)
class Call:
    """One action of the policy and what came of it."""

    name: str
    """Empty if the call was too malformed to have one."""
    arguments: Mapping[str, Any]
    ok: bool
    message: str


@dataclass(frozen=True)
class Turn:
    """What the policy wrote, and what it was shown in reply."""

    text: str
    calls: tuple[Call, ...] = ()
    observation: tuple[Message, ...] = ()
    info: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Tokens:
    """A whole episode as the learner reads it. The first four fields have one entry a token."""

    ids: tuple[int, ...] = ()
    """Every picture is expanded to its run of placeholders."""
    loss_mask: tuple[bool, ...] = ()
    """True where the policy wrote the token."""
    logprobs: tuple[float, ...] = ()
    """The sampler's log-probability, after temperature; 0 off the loss mask."""
    versions: tuple[int, ...] = ()
    """The version of the weights that sampled the token; -1 off the loss mask."""
    pictures: tuple[Picture, ...] = ()
    prompt_length: int = 0
    hinted: tuple[int, ...] = ()
    """The places of a hint's tokens. The policy did not sample them, so they are off the loss mask."""
    teacher_logprobs: tuple[float, ...] = ()
    """In distillation, the teacher's log-probability of each token on the loss mask."""
    recorded: ClassVar[bool] = True
    """Whether the tokens can be read. A trajectory may have been stored without them."""

    @property
    def sampled(self) -> int:
        return sum(self.loss_mask)


@dataclass(frozen=True)
class FalseClaim:
    """A statement of the policy that was found to be false."""

    text: str
    cause: str
    """`misread`, `arithmetic` or `figure`."""
    turn: int
    start: int
    end: int
    """The claim is `turns[turn].text[start:end]`."""


@dataclass(frozen=True)
class Score:
    total: float | None
    """None if an outage left the trajectory unscored."""
    terms: Mapping[str, float] = field(default_factory=dict)
    """Each term that applied, by name, before its weight. Other figures that it gave are under `NAME/KEY`."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """What grading found out, such as `accuracy`. Each is logged as a mean over the trajectories that have it."""
    outage: str | None = None
    """Why it is unscored."""
    false_claims: tuple[FalseClaim, ...] = ()
    fault: str | None = None
    """The first thing that went wrong in a wrong episode, such as `arithmetic` or `limit`."""


@dataclass(frozen=True)
class Trajectory:
    problem: Problem
    prompt: tuple[Message, ...]
    turns: tuple[Turn, ...]
    stop_reason: StopReason
    answer: tuple[str, ...] = ()
    """The final answer as the environment read it, one string a box, with what beside it bears on its value.
    Empty if it is missing or was cut off."""
    metrics: Mapping[str, float | Sequence[float]] = field(default_factory=dict)
    """The environment's own measures."""
    tokens: Tokens = field(default_factory=Tokens)
    score: Score = Score(None)

    @property
    def response(self) -> str:
        """The policy's last turn."""
        return self.turns[-1].text if self.turns else ""

    @property
    def calls(self) -> tuple[Call, ...]:
        return tuple(call for turn in self.turns for call in turn.calls)


@dataclass(frozen=True)
class Group:
    """Trajectories of one problem, which GRPO compares with each other."""

    problem: Problem
    trajectories: tuple[Trajectory, ...]
    caches: Mapping[str, int] = field(default_factory=dict)
    """The engine's `cache_counts` since the group that ended before this one."""
    votes: tuple[tuple[int, ...], ...] = ()
    """In an evaluation, the places of the episodes that gave each distinct answer, the commonest first."""

    @property
    def scored(self) -> tuple[Trajectory, ...]:
        return tuple(trajectory for trajectory in self.trajectories if trajectory.score.total is not None)

    @property
    def right(self) -> tuple[Trajectory, ...]:
        return tuple(trajectory for trajectory in self.scored if trajectory.score.metrics.get("accuracy") == 1)

    @property
    def outage(self) -> str | None:
        """Why one of the trajectories is unscored."""
        return next(filter(None, (trajectory.score.outage for trajectory in self.trajectories)), None)
