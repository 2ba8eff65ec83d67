"""What each learner rank runs under Ray Train, and how its ending reaches the driver."""

import re
import traceback
from typing import Any

import torch

from metareason_rl.console import scrubbed
from metareason_rl.learner import ranks
from metareason_rl.learner.endings import Stopped
from metareason_rl.learner.grpo_loop import GRPOLoop
from metareason_rl.learner.sft_loop import SFTLoop
from metareason_rl.learner.specs import GRPOSpec, SFTSpec
from metareason_rl.runs.directory import RunDirectory
from rollouts.errors import RunError, UserError, describe


def run_rank(spec: GRPOSpec | SFTSpec, run: RunDirectory, *arguments: Any) -> None:
    """Trains on this rank, and writes how that ended in the summary. `arguments` are a GRPO loop's pool and problems.

    Errors that would only happen again end the job. Ray Train restarts a rank that dies.
    """
    outcome: dict[str, Any] = {"status": "finished"}
    try:
        loop = GRPOLoop(spec, run, *arguments) if isinstance(spec, GRPOSpec) else SFTLoop(spec, run)
        loop.train()
    except Stopped:
        outcome = {"status": "stopped"}
    except (RunError, UserError) as error:
        outcome = {"status": "failed", "error": scrubbed(str(error)), "mistake": isinstance(error, UserError)}
    except Exception as error:  # noqa: BLE001 (it goes into the summary, or is raised again)
        outcome = _unexpected(error, run)
        if ranks.count() > 1:  # The other ranks wait in a collective. The driver ends them when it reads this.
            run.write("summary", outcome)
    if ranks.rank() == 0:
        run.write("summary", outcome)


def _unexpected(error: Exception, run: RunDirectory) -> dict[str, Any]:
    """Returns the summary after an error that is not ours, or raises if restarting the ranks may mend it."""
    if re.search("No space left|quota exceeded", str(error)):
        run.free_space()
        return {"status": "failed", "error": f"the disk that holds {run.path} is full. Make room, then resume the run."}
    log = run.path / "learner-error.log"
    log.write_text(scrubbed(traceback.format_exc()))
    if isinstance(error, torch.OutOfMemoryError):
        cause = "the learner ran out of GPU memory. Lower micro_batch_tokens, or set gradient_checkpointing."
        return {"status": "failed", "error": cause}
    cause = scrubbed(f"the learner raised {describe(error)}. Its traceback is in {log}")
    if ranks.count() > 1:  # This is also how the death of another rank shows.
        raise RunError(cause) from error
    return {"status": "failed", "error": cause}
