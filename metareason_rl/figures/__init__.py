"""Figures as data, the tools that add to them, and their rendering. These names are for writing a tool of your own."""

from metareason_rl.figures.sketch import Refusal, Sketch
from metareason_rl.figures.tool_arguments import AnyLinear, NewName, Point
from metareason_rl.figures.toolbox import tool

__all__ = ["AnyLinear", "NewName", "Point", "Refusal", "Sketch", "tool"]
