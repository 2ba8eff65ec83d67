"""The packaged prompts, which are text files in this folder."""

from pathlib import Path

PROMPTS = Path(__file__).parent
