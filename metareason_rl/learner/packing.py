"""Lays trajectories out as micro-batches with no padding, in which a shared beginning is computed once.

Sorted like words in a dictionary, each trajectory shares the most with the one before it: the system prompt, its
group's prompt, often more. A pack holds only what each adds, end to end, and `packed_attention` lets those tokens
see what they share. The result equals running each trajectory alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence
from transformers import AttentionInterface

from rollouts.messages import Picture
from rollouts.trajectory import Tokens
from rollouts.vision import Encoder, Vision

CPU_BLOCK = 256
SEEN_FOR_EACH = 8
"""Attention gathers the keys and values of each row's whole path, so short replies to long prompts would take far more
memory than their computed tokens suggest. A pack's rows add up to at most this many times its budget."""


@dataclass(frozen=True, eq=False)
class Row:
    tokens: Tokens
    advantage: float
    keys: np.ndarray
    """The ids, with each picture's tokens replaced by a number of that picture: equal keys mean equal inputs."""
    starts: tuple[int, ...]
    """Where each picture begins."""

    @classmethod
    def of(cls, tokens: Tokens, vision: Vision, advantage: float = 0.0) -> Self:
        keys = np.array(tokens.ids, dtype=np.int64)
        slots = np.flatnonzero(keys == vision.placeholder)
        starts = []
        for picture in tokens.pictures:
            picture_slots, slots = np.split(slots, [vision.run(picture).count(vision.placeholder)])
            keys[picture_slots] = -1 - int(picture.digest[:15], 16)
            starts.append(int(picture_slots[0]))
        return cls(tokens, advantage, keys, tuple(starts))

    def hint_alone(self, weight: float) -> "Row":
        """Returns the row up to the end of its hint, with the loss on that hint, and `weight` as its advantage."""
        hinted, end = set(self.tokens.hinted), self.tokens.hinted[-1] + 1
        starts = tuple(start for start in self.starts if start < end)
        tokens = Tokens(
            ids=self.tokens.ids[:end],
            loss_mask=tuple(place in hinted for place in range(end)),
            logprobs=self.tokens.logprobs[:end],
            versions=self.tokens.versions[:end],
            pictures=self.tokens.pictures[: len(starts)],
        )
        return Row(tokens, weight, self.keys[:end], starts)


def _shared(first: Row, second: Row) -> int:
    length = min(len(first.keys), len(second.keys))
    differences = np.flatnonzero(first.keys[:length] != second.keys[:length])
    return int(differences[0]) if len(differences) else length


def split(rows: Sequence[Row], budget: int, ranks: int) -> list[list[list[Row]]]:
    """Returns micro-batches for each rank, of near-equal cost and within `budget` computed tokens unless one row is
    longer.

    Every rank gets the same number, since each one runs collectives; some may be empty.
    """
    rows = sorted(rows, key=lambda row: row.keys.tobytes())
    added = [len(row.keys) - (_shared(rows[i - 1], row) if i else 0) for i, row in enumerate(rows)]

    def fill(limit: int) -> list[list[Row]]:
        packs: list[list[Row]] = []
        used = seen = 0
        for row, cost in zip(rows, added, strict=True):
            if packs and used + cost <= limit and seen + len(row.keys) <= SEEN_FOR_EACH * budget:
                packs[-1].append(row)
                used, seen = used + cost, seen + len(row.keys)
            else:
                packs.append([row])
                used = seen = len(row.keys)
        return packs

    count = -(-max(1, len(fill(budget))) // ranks) * ranks
    low, high = 1, budget
    while low < high:  # the smallest limit that needs no more packs evens them out
        middle = (low + high) // 2
        low, high = (low, middle) if len(fill(middle)) <= count else (middle + 1, high)
    packs = fill(low)
    packs += [[] for _ in range(count - len(packs))]
    each = count // ranks  # neighbours stay on one rank, which then encodes their pictures once
    return [packs[rank * each : (rank + 1) * each] for rank in range(ranks)]


def one_by_one(rows: Sequence[Row], ranks: int) -> list[list[list[Row]]]:
    """Returns micro-batches of one row for each rank, as `split` does. Those that run together are of like length."""
    packs = [[row] for row in sorted(rows, key=lambda row: -len(row.keys))]
    while not packs or len(packs) % ranks:
        packs.append([])
    return [packs[rank::ranks] for rank in range(ranks)]


@dataclass(frozen=True)
class Layout:
    """For each row that adds tokens: how many, and where in the pack all of its tokens are."""

    added: list[int]
    lengths: list[int]
    paths: torch.Tensor  # (sum of lengths,)
    # The rest is the same tree, as a recurrent layer needs it.
    previous: torch.Tensor  # (computed + 1,) the place of the token before each; for a first, the extra one
    stretches: list[int]
    """The lengths of the pieces into which the pack falls when it is cut wherever a row starts or branches off."""
    parents: list[int | None]
    """For each stretch, the one that it follows."""

    @classmethod
    def of(cls, added: list[int], paths: Sequence[np.ndarray], device: torch.device) -> Self:
        count = sum(added)
        previous, cuts = np.full(count + 1, count), {0, count}
        for new, path in zip(added, paths, strict=True):
            previous[path[1:]] = path[:-1]
            cuts.add(int(path[-new]))
            if new < len(path):
                cuts.add(int(path[-new - 1]) + 1)
        edges = sorted(cuts)
        ending_at = {end - 1: number for number, end in enumerate(edges[1:])}
        return cls(
            added=added,
            lengths=[len(path) for path in paths],
            paths=torch.from_numpy(np.concatenate(paths)).to(device),
            previous=torch.from_numpy(previous).to(device),
            stretches=np.diff(edges).tolist(),
            parents=[ending_at.get(int(previous[start])) for start in edges[:-1]],
        )


@dataclass(frozen=True)
class Pack:
    ids: torch.Tensor  # (1, computed)
    positions: torch.Tensor | None  # (1, computed) or (3, 1, computed)
    pictures: list[Picture]
    layout: Layout
    advantages: torch.Tensor  # (rows,)
    sampled: list[int]
    """For each row, its tokens with loss."""
    # The rest has one entry for each token with loss, row after row.
    sources: torch.Tensor  # (loss,) the place in the pack that predicts the token
    targets: torch.Tensor  # (1, loss)
    mask: torch.Tensor  # (1, loss) all ones, except in a pack that is only there to keep the ranks in step
    sampler_logprobs: torch.Tensor  # (1, loss)
    teacher_logprobs: torch.Tensor  # (1, loss) zeros where there is no teacher
    versions: torch.Tensor  # (1, loss)

    def by_token(self, values: torch.Tensor) -> torch.Tensor:
        """Turns (rows,) into (1, loss), in which each token has the value of its row."""
        lengths = torch.tensor(self.sampled, device=values.device)
        return values.repeat_interleave(lengths, output_size=sum(self.sampled))[None]

    def by_row(self, values: torch.Tensor) -> torch.Tensor:
        """Turns (1, loss) into (rows, longest), padded with zeros."""
        return pad_sequence(values[0].split(self.sampled), batch_first=True)


_FILLER = Tokens(ids=(0, 0), loss_mask=(False, True), logprobs=(0.0, 0.0), versions=(-1, -1))


def pack(rows: Sequence[Row], encoder: Encoder | None, device: torch.device) -> Pack:
    """Lays rows out as one micro-batch. With no `encoder` there is one row, whose positions the model works out."""
    real = bool(rows)
    rows = rows or [Row(_FILLER, 0.0, np.array(_FILLER.ids), ())]
    ids: list[int] = []
    pictures: list[Picture] = []
    positions, paths, added, sources, targets, logprobs, versions = [], [], [], [], [], [], []
    teachers = []
    path = np.empty(0, dtype=np.int64)
    for index, row in enumerate(rows):
        tokens = row.tokens
        shared = _shared(rows[index - 1], row) if index else 0
        new = len(tokens.ids) - shared
        path = np.concatenate([path[:shared], np.arange(len(ids), len(ids) + new)])
        if new:
            ids += tokens.ids[shared:]
            pictures += [picture for picture, start in zip(tokens.pictures, row.starts, strict=True) if start >= shared]
            if encoder:
                positions.append(encoder.positions(tokens.ids, tokens.pictures)[..., shared:])
            paths.append(path)
            added.append(new)
        loss = np.flatnonzero(tokens.loss_mask)
        sources.append(path[loss - 1])
        targets.append(row.keys[loss])
        logprobs.append(np.array(tokens.logprobs, dtype=np.float32)[loss])
        teachers.append(np.array(tokens.teacher_logprobs or [0.0] * len(loss), dtype=np.float32))
        versions.append(np.array(tokens.versions)[loss])

    def joined(pieces: Sequence[np.ndarray]) -> torch.Tensor:
        return torch.from_numpy(np.concatenate(pieces)).to(device)

    return Pack(
        ids=torch.tensor([ids], device=device),
        positions=torch.cat(positions, -1).unsqueeze(-2).to(device) if encoder else None,
        pictures=pictures,
        layout=Layout.of(added, paths, device),
        advantages=torch.tensor([row.advantage for row in rows], device=device),
        sampled=list(map(len, targets)),
        sources=joined(sources),
        targets=joined(targets)[None],
        mask=torch.full((1, sum(map(len, targets))), int(real), device=device),
        sampler_logprobs=joined(logprobs)[None],
        teacher_logprobs=joined(teachers)[None],
        versions=joined(versions)[None],
    )


def _blocks(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> Iterator[tuple[torch.Tensor, ...]]:
    """Yields one row's attention in the pieces that are quickest on its device.

    A CPU skips what is masked only in a row that shares nothing. So it gets other rows in blocks of queries.
    """
    end = key.shape[2] - query.shape[2]
    if query.is_cuda or not end or query.shape[2] <= CPU_BLOCK:
        yield query, key, value
        return
    for block in query.split(CPU_BLOCK, 2):
        end += block.shape[2]
        yield block, key[:, :, :end], value[:, :, :end]


@torch.compiler.disable
def packed_attention(
    module: Any,
    query: torch.Tensor,  # (1, heads, computed, width)
    key: torch.Tensor,  # (1, key heads, computed, width)
    value: torch.Tensor,
    attention_mask: None,
    *,
    layout: Layout,
    scaling: float | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Computes the causal attention of each row's own tokens over its whole path."""
    # Rotary positions leave queries and keys in fp32 under autocast, which the fused kernels do not take.
    query, key = query.to(value.dtype), key.to(value.dtype)
    keys, values = (states.index_select(2, layout.paths).split(layout.lengths, 2) for states in (key, value))
    outputs = [
        scaled_dot_product_attention(
            q, k, v, causal_lower_right(q.shape[2], k.shape[2]), scale=scaling, enable_gqa=True
        )
        for row in zip(query.split(layout.added, 2), keys, values, strict=True)
        for q, k, v in _blocks(*row)
    ]
    return torch.cat(outputs, 2).transpose(1, 2).contiguous(), None


ATTENTION = "metareason_packed"
AttentionInterface.register(ATTENTION, packed_attention)
