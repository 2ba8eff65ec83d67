"""Builds `physvlm-small`: the paper's architecture with 400,000 untrained parameters, which a CPU can teach."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast, Qwen3Config, SiglipImageProcessor

from metareason_rl.avr import physvlm, tally_traces
from metareason_rl.avr.region_encoder import VECTORS, RegionsConfig
from metareason_rl.avr.scene import VALUES

_ACTIONS = [
    *(f"Move the viewer {way}" for way in ("up", "down", "closer", "back")),
    *(f"Rotate the viewer {way}" for way in ("left", "right")),
    *(words.format(cover) for words in ("Pick the {}", "Move the {} aside") for cover in tally_traces.COVERS),
]


def _phrases() -> list[str]:
    """Returns the phrases that each get a token of their own.

    An option is one token, the same in the list and in the reply, so that choosing it is a single act of copying.
    """
    things = [
        *map(str, [*tally_traces.BROAD, *tally_traces.NARROW]),
        *tally_traces.COVERS,
        "small object",
        "large object",
    ]
    questions = ["What colour is the ", "What shape is the ", " behind the ", " under the ", "Is there a ", "How many "]
    questions += ["s are there", "Are there more ", "s than ", "What is the number of ", "Is the number of "]
    questions += ["s plus the number of ", "s minus the number of ", "s greater than ", "s?", tally_traces.COUNT]
    letters = ["A. ", *(f"\n{letter}. " for letter in "ABCDEFGH")]
    reply = ["result", "unseen", *(f": {count}\n" for count in range(-9, 10)), "}</answer>", "<answer>\\boxed{"]
    reply += [f"{verdict}<answer>\\boxed{{" for verdict in (tally_traces.LOOKING, tally_traces.ANSWERING)]
    answers = [*VALUES["colour"], *VALUES["shape"], "yes", "no"]
    return [*_ACTIONS, *things, *questions, *letters, *reply, *answers, "user\n", "assistant\n"]


def _tokenizer() -> Any:
    """Builds a tokenizer with a token for each phrase. Any other text is read byte by byte."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    bytewise = Tokenizer(models.BPE({letter: number for number, letter in enumerate(alphabet)}, []))
    bytewise.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    bytewise.decoder = decoders.ByteLevel()
    bytewise.add_special_tokens([*physvlm.SPECIAL, "<|endoftext|>"])
    bytewise.add_tokens(_phrases())
    return PreTrainedTokenizerFast(tokenizer_object=bytewise, eos_token="<|im_end|>", pad_token="<|endoftext|>")


def _ready_to_copy(decoder: Any, vocabulary: Mapping[str, int]) -> None:
    """Initialises the decoder's weights so that it can copy an option from the list.

    From the usual random weights, copying an option out of the list is the last thing that a small network learns.

    So the embeddings are large enough to stay distinct, actions resemble one another and the object that they name, and
    the last layer passes on whatever it attends to. The network has only to learn where to look.
    """
    embeddings = decoder.embed_tokens.weight.normal_(std=0.25)
    acting = 0.15 * torch.randn_like(embeddings[0])
    for action in _ACTIONS:
        named = [embeddings[vocabulary[cover]] for cover in tally_traces.COVERS if cover in action]
        embeddings[vocabulary[action]] = (
            acting + (embeddings[vocabulary[action]] + sum(named)) / (1 + len(named)) ** 0.5
        )
    decoder.norm.weight.fill_(0.4)
    attention = decoder.layers[-1].self_attn
    for projection in (attention.v_proj, attention.o_proj):
        torch.nn.init.eye_(projection.weight)


def build(picture_size: int, folder: Path) -> None:
    """Builds the untrained `physvlm-small` model, and saves it in `folder`."""
    tokenizer, encoder = _tokenizer(), RegionsConfig()
    decoder = Qwen3Config(
        vocab_size=len(tokenizer),
        hidden_size=96,
        intermediate_size=192,
        num_hidden_layers=3,
        num_attention_heads=3,
        num_key_value_heads=3,
        head_dim=32,
        rope_parameters={"rope_type": "default", "rope_theta": 1000.0},
        initializer_range=0.05,
        tie_word_embeddings=True,
        eos_token_id=tokenizer.eos_token_id,
    )
    size = {"height": picture_size, "width": picture_size}
    images = SiglipImageProcessor(size=size, do_normalize=False)
    model = physvlm.join(encoder, decoder, images, tokenizer, VECTORS, folder, pool=1)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        _ready_to_copy(model.get_decoder(), tokenizer.get_vocab())
    model.save_pretrained(folder)
