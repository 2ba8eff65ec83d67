"""Checks answers against references. docs/answers.md states the rules.

`extraction` finds the boxes and `checker` sends them to the sandbox. There `grading` pairs them with parts, `choices`
settles letters, `comparison` matches values, and `values`, `units`, `expressions` and `notation` read the text.
"""

from rewards.answers.checker import PRELOAD, check, readable
from rewards.answers.verdict import Verdict

__all__ = ["PRELOAD", "Verdict", "check", "readable"]
