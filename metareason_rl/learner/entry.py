"""What each learner rank runs under Ray Train, and how its ending reaches the driver."""

import re
import traceback
from typing import Any

import torch

from metareason_rl.config.schema import Config
from metareason_rl.console import scrubbed
from metareason_rl.learner import ranks
from metareason_rl.learner.background import Stopped
from metareason_rl.learner.grpo_loop import GRPOLoop
from metareason_rl.learner.sft_loop import SFTLoop
from metareason_rl.runs.directory import RunDirectory
from rollouts.errors import RunError, UserError, describe


def run_rank(kind: str, config: Config, run: RunDirectory, *arguments: Any) -> None:
    """Errors that would only happen again end the job through the summary. Ray Train restarts a rank that dies."""
    outcome: dict[str, Any] = {"status": "finished"}
    try:
        {"grpo": GRPOLoop, "sft": SFTLoop}[kind](config, run, *arguments).train()
    except Stopped:
        outcome = {"status": "stopped"}
    except (RunError, UserError) as error:
        outcome = {"status": "failed", "error": scrubbed(str(error)), "mistake": isinstance(error, UserError)}
    except Exception as error:
        cause = f"the learner raised {describe(error)}. Its traceback is in {run.path / 'learner-error.log'}"
        if re.search("No space left|quota exceeded", str(error)):
            run.free_space()
            cause = f"the disk that holds {run.path} is full. Make room, then resume the run."
        else:
            (run.path / "learner-error.log").write_text(scrubbed(traceback.format_exc()))
            if isinstance(error, torch.OutOfMemoryError):
                cause = "the learner ran out of GPU memory. Lower micro_batch_tokens, or set gradient_checkpointing."
        if ranks.count() > 1:  # the other ranks wait in a collective, and only Ray Train can end them
            raise RunError(cause) from error
        outcome = {"status": "failed", "error": scrubbed(cause)}
    if ranks.rank() == 0:
        run.write("summary", outcome)
