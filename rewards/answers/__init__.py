"""Checks answers against references. docs/answers.md states the rules.

| Step | Modules |
|---|---|
| Find the boxes, and read what stands beside them | `extraction`, `surroundings`, `clauses` |
| Send them to the sandbox | `checker` |
| Pair them with parts, as the question asks | `grading`, `candidates`, `question_hints` |
| Hold them to the thing and the unit that are asked for | `asked`, `things` |
| Settle letters, and match values | `choices`, `comparison` |
| Read one value | `sentences`, `values`, `facts`, `bearings`, `units`, `expressions`, `notation` |
| Find the commonest of several answers | `voting` |
"""

from rewards.answers.checker import PRELOAD, check, readable
from rewards.answers.verdict import Verdict
from rewards.answers.voting import vote

__all__ = ["PRELOAD", "Verdict", "check", "readable", "vote"]
