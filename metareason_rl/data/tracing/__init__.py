"""Builds SFT traces. `builder` checks and keeps them, `teacher` asks a model for them, and `job` runs over a set."""

from metareason_rl.data.tracing.builder import traces_of

__all__ = ["traces_of"]
