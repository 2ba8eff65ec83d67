"""The fields in which a row says how sure the digitiser was of its figure."""

from rollouts.trajectory import Problem

CONFIDENCE, DOUBTS = "figure_confidence", "figure_doubts"


def confidence_of(problem: Problem) -> float | None:
    """Returns the confidence of a problem's figure, or None if the digitiser did not find it."""
    value = problem.extra.get(CONFIDENCE)
    if "figure" in problem.extra and isinstance(value, int | float):
        return value
    return None


def least_sure_first(problem: Problem) -> tuple[bool, bool, float]:
    """Returns a key for sorting: figures by their confidence, then those that have none, then no figure."""
    confidence = confidence_of(problem)
    return "figure" not in problem.extra, confidence is None, confidence or 0
