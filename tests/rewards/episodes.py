"""Finished trajectories to score."""

from rewards.answers.extraction import extract
from rewards.judge import Judge
from rollouts.endpoint import Endpoint
from rollouts.helper_model import ServedModel
from rollouts.messages import Message
from rollouts.trajectory import Call, Problem, StopReason, Tokens, Trajectory, Turn


def boxed(*answers):
    return "<answer>" + " ".join(rf"\boxed{{{answer}}}" for answer in answers) + "</answer>"


def episode(text, reference="12", *, calls=(), stop=StopReason.ANSWERED, pictures=(), length=4, **fields):
    """`calls` says of each tool call whether it succeeded."""
    problem = Problem("p1", "Find AB.", reference, **fields)
    drawing = tuple(Turn("I draw.", (Call("draw_segment", {}, ok, ""),)) for ok in calls)
    prompt = (Message("user", (*pictures, problem.question)),)
    tokens = Tokens(tuple(range(length + 3)), (False,) * 3 + (True,) * length, prompt_length=3)
    answer = extract(text) if stop == StopReason.ANSWERED else ()
    return Trajectory(problem, prompt, (*drawing, Turn(text)), stop, answer, tokens=tokens)


def judge_at(endpoint, timeout=30):
    return Judge(ServedModel(Endpoint(endpoint.url, "marker", "MOCK_KEY", timeout, retries=0)))
