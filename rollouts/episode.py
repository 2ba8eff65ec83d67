"""The generate, act, observe loop."""

from collections.abc import Callable
from dataclasses import replace

from rollouts.environment import Environment, Step
from rollouts.policy import Policy, Sampling
from rollouts.trajectory import Problem, StopReason, Trajectory, Turn


async def run_episode(
    problem: Problem,
    environment: Environment,
    policy: Policy,
    sampling: Sampling,
    on_turn: Callable[[Turn], None] | None = None,
) -> Trajectory:
    opening = await environment.open()
    conversation = policy.converse(opening, replace(sampling, hint=problem.hint))
    turns: list[Turn] = []
    stop = None
    while stop is None:
        reply = await conversation.reply()
        step = Step(stop=reply.cut) if reply.cut else await environment.step(reply.text)
        stop = step.stop
        if stop is None and len(turns) + 1 == sampling.max_turns:
            stop = StopReason.TURN_LIMIT
        if stop is None and not conversation.observe(step.observation):
            stop = StopReason.OBSERVATION_LIMIT
        turns.append(Turn(reply.text, step.calls, () if stop else step.observation, step.info))
        if on_turn:
            on_turn(turns[-1])
    return Trajectory(
        problem=problem,
        prompt=opening.messages,
        turns=tuple(turns),
        stop_reason=stop,
        answer=step.answer,
        metrics=environment.metrics(),
        tokens=conversation.tokens(),
    )
