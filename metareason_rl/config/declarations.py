"""What a field of the schema can declare about itself, inside `Annotated`. `keys.py` finds those fields."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal


@dataclass(frozen=True)
class PathTo:
    """The value may be a path. It is made absolute, and a fingerprint counts what lies there and not its name."""

    kind: Literal["data", "code", "model", "text"]
    inner_key: str | None = None
    """For a list of objects, the key in each that holds the path."""


class Secret:
    """No message may quote the value, since a user may have typed a key in its place."""


class AlwaysText:
    """The value is never read as a number, so a folder named 007 or 1.10 keeps its name."""


class Work(Enum):
    """The parts of a job whose results depend on settings. Each has a fingerprint of the settings that affect it."""

    LEARNING = auto()
    """What either kind of training learns."""
    GRPO = auto()
    WARM_UP = auto()
    OPTIMISER = auto()
    """The weights after a given number of steps. Only a cached warm-up counts these, since a run may be retuned."""
    EVALUATION = auto()
    """The episodes of `metareason eval`."""
    SAMPLING = auto()
    """How held-out episodes are sampled, in training too."""
    LIMITS = auto()
    GRADING = auto()
    PREPARING = auto()
    TEACHING = auto()
    TEACHER_SAMPLING = auto()
    """Which of a teacher's own episodes become traces."""
    CHECKPOINT = auto()
    """Which tensors a checkpoint holds. A run can never accept a change to these."""
    STARTING_MODEL = auto()


class Affects:
    """These parts of a job depend on the value or, for a section, on its keys that `only` names."""

    def __init__(self, *work: Work, only: tuple[str, ...] = ()) -> None:
        self.work, self.only = frozenset(work), only
