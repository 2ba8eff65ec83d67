"""Top-k, top-p and the penalties, as vLLM defines them, for the engine on plain transformers."""

from collections.abc import Sequence

import torch

from rollouts.engines import Request


def filtered(logits: torch.Tensor, request: Request, written: Sequence[int]) -> torch.Tensor:
    """One row's logits (vocabulary,) after its penalties, its temperature and its cuts, in that order."""
    filters = request.filters
    counts = torch.bincount(torch.tensor(written, dtype=torch.long, device=logits.device), minlength=len(logits))
    if penalty := filters.get("repetition_penalty"):
        seen = counts > 0
        seen[list(request.ids)] = True
        logits = torch.where(seen, torch.where(logits > 0, logits / penalty, logits * penalty), logits)
    logits = logits - filters.get("frequency_penalty", 0) * counts - filters.get("presence_penalty", 0) * (counts > 0)
    ranked, order = (logits / (request.temperature or 1)).sort(descending=True)
    ranked[int(filters.get("top_k", len(ranked))) :] = -torch.inf
    chances = ranked.softmax(-1)
    ranked[chances.cumsum(-1) - chances >= filters.get("top_p", 2)] = -torch.inf
    return ranked.scatter(0, order, ranked)
