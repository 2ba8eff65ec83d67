import re
from collections import Counter

import numpy as np
import pytest

from metareason_rl.config.environments import AVROptions
from metareason_rl.launch.models import base_model
from metareason_rl.launch.settings import load_config
from tests.metareason_rl.avr.conftest import Here

pytest.importorskip("pybullet")
from metareason_rl.avr.traces import traces_of

pytestmark = pytest.mark.slow
TALLY = AVROptions(picture_size=160, reasons="tally", system_prompt="")


def counts(text):
    return {name: int(count) for name, count in re.findall(r"(.+): (-?\d+)\n", text)}


def in_plain_view(problem):
    """Counted from the problem's JSON alone."""
    found = Counter()
    for spot in problem.extra["avr"]["scene"]["spots"]:
        if cover := spot["cover"]:
            found.update(["large object", "{size} {colour} {shape}".format(**cover)])
        else:
            names = "small {colour} object", "small {shape}", "small {colour} {shape}"
            found.update(name.format(**spot["thing"]) for name in names)
    return found


async def test_tallies_count_what_the_scene_holds(problems):
    for problem in problems[:40]:
        *captions, _, decision = await traces_of(problem, Here(), TALLY)
        assert len(captions) == int(problem.level[0])
        assert +Counter(counts(captions[0].messages[1].text)) == in_plain_view(problem)
        *acting, last = [message.text for message in decision.messages if message.role == "assistant"]
        assert all("I look further" in turn and counts(turn)["unseen"] for turn in acting)
        if problem.category in ("counting", "math_counting") and not counts(last)["unseen"]:
            assert list(counts(last).values())[-2] == int(problem.answer)
        if problem.category == "query":
            assert counts(last)[problem.answer] == 1


async def test_the_encoder_finds_a_region_of_the_right_hue_for_each_object_in_plain_view(problems, make):
    from metareason_rl.avr.region_encoder import regions

    wheel, whole = ["red", "yellow", "green", "cyan", "blue", "purple"], []
    for problem in problems[:40]:
        opening = await make(problem, picture_size=160).open()
        image = np.asarray(opening.messages[-1].pictures[0].open(), np.float32) / 255
        shown = [spot["cover"] or spot["thing"] for spot in problem.extra["avr"]["scene"]["spots"]]
        whole.append(Counter(wheel[hue] for hue, _ in regions(image)) == Counter(one["colour"] for one in shown))
    assert sum(whole) >= 36, "two objects of one colour may touch"


async def test_every_option_is_one_token_and_no_trace_is_spelled_out(problems, make):
    from rollouts.transcript import ChatFormat

    chat = ChatFormat.load(base_model(load_config("avr-small")))
    for problem in problems[:20]:
        await (environment := make(problem)).open()
        assert {len(chat.tokenizer.encode(option.text)) for option in environment.view.options} == {1}
        for trace in await traces_of(problem, Here(), TALLY):
            pieces = [chat.tokenizer.decode([token]) for token in trace.tokens(chat).ids]
            assert [piece for piece in pieces if len(piece) == 1 and piece.isalpha()] == []
