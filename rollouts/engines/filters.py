"""Applies top-k, top-p and the penalties in vLLM's order, for the engine on plain transformers."""

from collections.abc import Sequence

import torch
from transformers import RepetitionPenaltyLogitsProcessor, TopKLogitsWarper, TopPLogitsWarper

from rollouts.engines import Request


def filtered(logits: torch.Tensor, request: Request, written: Sequence[int]) -> torch.Tensor:
    """Returns one row's logits (vocabulary,) after its penalties, its temperature and its cuts, in that order."""
    filters, scores = request.filters, logits[None]
    ids = torch.tensor([[*request.ids, *written]], dtype=torch.long, device=logits.device)
    if penalty := filters.get("repetition_penalty"):
        scores = RepetitionPenaltyLogitsProcessor(float(penalty))(ids, scores)
    # transformers has no processor for these two penalties.
    counts = torch.bincount(ids[0, len(request.ids) :], minlength=len(logits))
    scores = scores - filters.get("frequency_penalty", 0) * counts
    scores = scores - filters.get("presence_penalty", 0) * counts.clamp(max=1)
    scores = scores / (request.temperature or 1)
    if "top_k" in filters:
        scores = TopKLogitsWarper(int(filters["top_k"]))(ids, scores)
    if "top_p" in filters:
        scores = TopPLogitsWarper(filters["top_p"])(ids, scores)
    return scores[0]
