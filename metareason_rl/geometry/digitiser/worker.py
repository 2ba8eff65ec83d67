"""Digitises one problem's picture, inside a sandbox worker."""

from typing import Any

import numpy as np
from PIL import Image

from metareason_rl.data.confidence import CONFIDENCE, DOUBTS
from metareason_rl.data.pictures import upright
from metareason_rl.figures.figure import Figure
from metareason_rl.geometry.digitiser.alignment import laid_on
from metareason_rl.geometry.digitiser.doubts import confidence
from metareason_rl.geometry.digitiser.ink import Unreadable
from metareason_rl.geometry.digitiser.pipeline import digitise
from rollouts.errors import BadProblem
from rollouts.trajectory import Problem

MOST_PIXELS = 25_000_000
_LONGEST = 2048
_MOST_DOUBTS = 3


def figure_of(problem: Problem, rough: Figure | None = None) -> dict[str, Any]:
    """Digitises a problem's picture, and returns `figure` as JSON or the `reason` that there is none.

    `rough` is a converter's figure, to be laid on the ink. Without one, the figure's confidence and doubts come too.
    """
    try:
        with Image.open(str(problem.image)) as file:
            if file.width * file.height > MOST_PIXELS:
                raise Unreadable(f"the picture has more than {MOST_PIXELS:,} pixels")
        picture = np.asarray(upright(problem, _LONGEST))
        if rough:
            return {"figure": laid_on(picture, problem.question, rough).to_json()}
        figure, doubts = digitise(picture, problem.question)
        gravest = [doubt.text for doubt in doubts[:_MOST_DOUBTS]]
        return {"figure": figure.to_json(), CONFIDENCE: confidence(doubts), DOUBTS: "; ".join(gravest)}
    except (Unreadable, BadProblem) as error:
        return {"reason": str(error)}
