"""The families of problems. Importing a module registers its functions."""

from metareason_rl.geometry.generators.textbook.families import circles, quadrilaterals, triangles

__all__ = ["circles", "quadrilaterals", "triangles"]
