"""An engine on plain transformers, for machines and models that vLLM does not serve."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.functional import pad
from transformers import AutoModelForImageTextToText

from rollouts.broadcast import Receiver
from rollouts.engines import Completion, EngineSpec, Request
from rollouts.engines.filters import filtered
from rollouts.families import has_known_layout
from rollouts.transcript import ChatFormat
from rollouts.vision import Encoder
from rollouts.weights import Weights, checksum, own_adapter

_MAX_BATCH_TOKENS = 16_384


@dataclass
class _Row:
    request: Request
    done: asyncio.Future[Completion]
    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    grammar: Any = None
    random: torch.Generator | None = None


class TransformersEngine:
    """Decodes the waiting requests as one batch in a thread, and answers each as soon as it ends."""

    def __init__(self, spec: EngineSpec, chat: ChatFormat) -> None:
        self._device = torch.device("cuda" if spec.gpus else "cpu")
        self._model = AutoModelForImageTextToText.from_pretrained(spec.model, dtype=spec.dtype).to(self._device)
        self._chat, self._receiver = chat, Receiver()
        self._encoder, self._batches = Encoder(self._model, chat.vision), has_known_layout(self._model.config)
        self._random = torch.Generator(self._device).manual_seed(spec.seed)
        self._adapted: Any = None
        self._grammars: Any = None
        self._version = 0
        self._waiting: list[_Row] = []
        self._busy = asyncio.Lock()
        self._interrupt = False
        self._server: asyncio.Task[None] | None = None
        if adapter := own_adapter(spec.model):
            self._load(Weights(0, str(adapter), 0, adapter=True))

    async def generate(self, request: Request) -> Completion:
        row = _Row(request, asyncio.get_running_loop().create_future())
        if request.seed is not None:
            row.random = torch.Generator(self._device).manual_seed(request.seed)
        self._waiting.append(row)
        if self._server is None or self._server.done():
            self._server = asyncio.create_task(self._serve())
        return await row.done

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()

        def finish(row: _Row) -> None:
            result = Completion(row.request.ids, tuple(row.ids), tuple(row.logprobs), self._version)
            loop.call_soon_threadsafe(lambda: None if row.done.done() else row.done.set_result(result))

        while self._waiting:
            await asyncio.sleep(0.005)  # lets the rest of a group join the batch
            async with self._busy:
                size = max(1, _MAX_BATCH_TOKENS // max(len(row.request.ids) for row in self._waiting))
                size = size if self._batches else 1
                rows, self._waiting = self._waiting[:size], self._waiting[size:]
                try:
                    await asyncio.to_thread(self._decode if self._batches else self._decode_alone, rows, finish)
                except Exception as error:  # noqa: BLE001 (each waiting caller raises it)
                    for row in rows:
                        if not row.done.done():
                            row.done.set_exception(error)

    @torch.no_grad()
    def _decode(self, rows: Sequence[_Row], finish: Callable[[_Row], None]) -> None:
        width = max(len(row.request.ids) for row in rows)

        def batch(tensors: list[torch.Tensor]) -> torch.Tensor:
            return torch.stack([pad(tensor, (width - tensor.shape[-1], 0)) for tensor in tensors], -2).to(self._device)

        ids = batch([torch.tensor(row.request.ids) for row in rows])  # (rows, tokens), padded on the left
        mask = batch([torch.ones(len(row.request.ids), dtype=torch.long) for row in rows])
        positions = batch([self._encoder.positions(row.request.ids, row.request.pictures) for row in rows])
        inputs = self._encoder.inputs([picture for row in rows for picture in row.request.pictures])
        while rows:
            output = self._model(
                input_ids=ids, attention_mask=mask, position_ids=positions, use_cache=True, logits_to_keep=1, **inputs
            )
            tokens = self._sample(output.logits[:, -1].float(), rows)
            going = []
            for index, row in enumerate(rows):
                if self._has_ended(row):
                    finish(row)
                else:
                    going.append(index)
            keep = torch.tensor(going, dtype=torch.long, device=self._device)
            if len(going) < len(rows):
                output.past_key_values.reorder_cache(keep)
            rows, inputs = [rows[index] for index in going], {"past_key_values": output.past_key_values}
            ids, mask, positions = tokens[keep], pad(mask[keep], (0, 1), value=1), positions[..., keep, -1:] + 1

    @torch.no_grad()
    def _decode_alone(self, rows: Sequence[_Row], finish: Callable[[_Row], None]) -> None:
        """Decodes one request as the model's own code expects, with its own positions and masks."""
        [row] = rows
        ids = torch.tensor([row.request.ids], device=self._device)
        inputs = self._chat.vision.plain_inputs(ids, row.request.pictures)
        while not (row.ids and self._has_ended(row)):
            with torch.autocast(self._device.type, self._model.dtype, enabled=self._model.dtype != torch.float32):
                output = self._model(input_ids=ids, use_cache=True, logits_to_keep=1, **inputs)
            ids, inputs = self._sample(output.logits[:, -1].float(), rows), {"past_key_values": output.past_key_values}
        finish(row)

    def _has_ended(self, row: _Row) -> bool:
        is_complete = row.ids[-1] in row.request.stop or len(row.ids) == row.request.max_tokens
        return is_complete or self._interrupt or row.done.cancelled()

    def _sample(self, logits: torch.Tensor, rows: Sequence[_Row]) -> torch.Tensor:
        """Draws a token for each row from `logits` (rows, vocabulary), and records it in the row."""
        temperature = torch.tensor([[row.request.temperature] for row in rows], device=self._device)
        for index, row in enumerate(rows):
            if row.request.schema:
                self._constrain(logits[index : index + 1], row)
            if row.request.filters:
                logits[index] = filtered(logits[index], row.request, row.ids) * (row.request.temperature or 1)
        logprobs = (logits / temperature.where(temperature > 0, 1)).log_softmax(-1)
        drawn = torch.multinomial(logprobs.exp(), 1, generator=self._random)
        for index, row in enumerate(rows):
            if row.random:
                drawn[index] = torch.multinomial(logprobs[index].exp(), 1, generator=row.random)
        tokens = drawn.where(temperature > 0, logits.argmax(-1, keepdim=True))
        for row, [token], [logprob] in zip(rows, tokens.tolist(), logprobs.gather(1, tokens).tolist(), strict=True):
            row.ids.append(token)
            row.logprobs.append(logprob)
        return tokens

    def _constrain(self, logits: torch.Tensor, row: _Row) -> None:
        import xgrammar

        if self._grammars is None:
            vocabulary = xgrammar.TokenizerInfo.from_huggingface(
                self._chat.tokenizer, vocab_size=logits.shape[-1], stop_token_ids=[self._chat.end_of_turn]
            )
            self._grammars = xgrammar.GrammarCompiler(vocabulary)
        if row.grammar is None:
            schema = json.dumps(row.request.schema)  # spaced as vLLM spaces it, so that one SFT serves both
            compiled = self._grammars.compile_json_schema(schema, any_whitespace=False, separators=(",", ":"))
            row.grammar = xgrammar.GrammarMatcher(compiled)
        else:
            row.grammar.accept_token(row.ids[-1])
        allowed = xgrammar.allocate_token_bitmask(1, logits.shape[-1])
        row.grammar.fill_next_token_bitmask(allowed)
        xgrammar.apply_token_bitmask_inplace(logits, allowed.to(self._device))

    async def logprobs(self, request: Request, places: Sequence[int]) -> list[float]:
        async with self._busy:
            return await asyncio.to_thread(self._logprobs, request, places)

    @torch.no_grad()
    def _logprobs(self, request: Request, places: Sequence[int]) -> list[float]:
        ids, wanted = torch.tensor([request.ids], device=self._device), torch.tensor(places, device=self._device)
        inputs = self._chat.vision.plain_inputs(ids, request.pictures)
        with torch.autocast(self._device.type, self._model.dtype, enabled=self._model.dtype != torch.float32):
            logits = self._model(input_ids=ids, use_cache=False, logits_to_keep=wanted - 1, **inputs).logits[0]
        return logits.float().log_softmax(-1).gather(1, ids[0, wanted, None])[:, 0].tolist()

    async def load(self, weights: Weights) -> int:
        self._interrupt = True
        async with self._busy:
            self._interrupt = False
            total = await asyncio.to_thread(self._load, weights)
            self._version = weights.version
        return total

    def _load(self, weights: Weights) -> int:
        if weights.adapter:
            from peft import PeftModel

            if self._adapted:
                self._adapted.unload()
            self._adapted = PeftModel.from_pretrained(self._model, weights.path)  # changes the layers in place
            return checksum(tensor for name, tensor in self._model.named_parameters() if "lora_" in name)
        missing = dict(self._model.named_parameters())
        for name, tensor in self._receiver.tensors(weights):
            missing.pop(name).data.copy_(tensor)
        if missing:
            raise RuntimeError(f"these weights were not loaded: {sorted(missing)}")
        self._encoder.forget()
        return checksum(self._model.parameters())

    async def ping(self) -> None:
        pass

    def cache_counts(self) -> Mapping[str, int]:
        counts, self._encoder.counts = self._encoder.counts, Counter()
        return dict(counts)

    def close(self) -> None:
        self._interrupt = True
