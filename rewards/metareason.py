"""The MetaReason reward, from 0 to 1.2."""

from rollouts.trajectory import Trajectory


def metareason(trajectory: Trajectory, share: float, alpha: float = 0.15, beta: float = 0.05) -> float:
    """`share` is the share of the problem's parts that were answered correctly."""
    right = share == 1
    drew = any(call.ok for call in trajectory.calls)
    return share + alpha * right + beta * (right and drew)
