"""School theorems. Each yields the steps that it allows on a board, whether or not their premises are known yet."""

from metareason_rl.geometry.generators.composer.theorems import angles, areas, circles, lengths, similarity

__all__ = ["angles", "areas", "circles", "lengths", "similarity"]
