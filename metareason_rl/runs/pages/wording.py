"""Plain words for how an episode ended, why it was wrong, and why its problem has no figure."""

import re

from rollouts.trajectory import StopReason

ENDINGS = {
    StopReason.ANSWERED: "The model gave an answer.",
    StopReason.NO_ANSWER: "The model finished with no boxed answer. For a proof, its text is the solution.",
    StopReason.TURN_LIMIT: "The model used all its turns before it answered.",
    StopReason.CALL_LIMIT: "The model asked for more drawings than are allowed, before it answered.",
    StopReason.TOKEN_LIMIT: "The model was still writing when it reached the limit on length.",
    StopReason.OBSERVATION_LIMIT: "There was no room left to show the model its next picture.",
    StopReason.PLACEHOLDER: "The model wrote a token that stands for a picture, and was stopped.",
}
SHORT_ENDINGS = {
    StopReason.ANSWERED: "answered",
    StopReason.NO_ANSWER: "no boxed answer",
    StopReason.TURN_LIMIT: "out of turns",
    StopReason.CALL_LIMIT: "out of calls",
    StopReason.TOKEN_LIMIT: "out of tokens",
    StopReason.OBSERVATION_LIMIT: "no room for a picture",
    StopReason.PLACEHOLDER: "wrote a picture's token",
}
FAULTS = {
    "misread": "misread a given",
    "arithmetic": "false arithmetic",
    "figure": "false about the figure",
    "refused_call": "a refused call",
    "limit": "reached a limit",
    "none_found": "no cause found",
}

_ADVICE = {
    "there is no picture": "Add a picture of the diagram, and the model can draw on it.",
    "the tools are off": "",
    "was not found": "Check that the question uses the picture's letters, and that none is cut off or blurred.",
    "twice|several diagrams": "Crop the picture to one diagram.",
    "mostly text|belong to the page": "Crop the picture to the diagram, and type the question.",
    "blank|too small|no long stroke": "Use a larger picture in which the diagram fills the frame.",
    "solid|chart|neither straight nor round": "The tools work on flat figures of points, lines and circles.",
    "digitiser|converter|rejected": "Try a sharper picture, taken straight on in even light, of the diagram alone.",
}
"""The first pattern that is found in the reason counts."""


def without_a_figure(reason: str) -> str:
    """Returns why the model cannot draw on a problem, and what to try."""
    advice = next((text for pattern, text in _ADVICE.items() if re.search(pattern, reason)), "")
    cause = re.sub("^the digitiser gave no figure: ", "no figure was found: ", reason)
    return f"The model cannot draw on this problem, since {cause}. {advice}".strip()
