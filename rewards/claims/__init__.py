"""Checks the statements in a solution. docs/claims.md states the rules.

| Step | Modules |
|---|---|
| Send an episode to the sandbox, and name its first fault | `checker`, `findings`, `verification` |
| Bring the text to symbols, and find its relations | `spelling`, `phrases`, `statements` |
| Settle them in order | `reading`, `values`, `comparison`, `unknowns` |
| Measure the figure, with the points that the text adds | `diagram`, `new_points`, `properties` |
| Leave out what is supposed or corrected | `stance` |
| Compare the work with the reference solution | `work` |
"""

from rewards.claims.checker import FAULTS, check_claims, with_claims, with_findings
from rewards.claims.findings import Findings

__all__ = ["FAULTS", "Findings", "check_claims", "with_claims", "with_findings"]
