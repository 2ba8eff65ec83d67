import itertools
import json

import jsonschema
import pytest

from metareason_rl.figures.figure import Figure, FigureError
from metareason_rl.geometry.converter import SCHEMA, convert, pair, read_figure, write_figure
from metareason_rl.geometry.generators.textbook import generate
from rollouts.policy import PromptTooLong, Reply, Unavailable
from rollouts.trajectory import StopReason
from tests.support import scribble

PICTURE = scribble(0)
COMPACT = (",", ":")  # as both engines space constrained JSON
A, B = {"name": "A", "x": 0, "y": 0}, {"name": "B'", "x": 1000, "y": 333}
SEGMENT = {"type": "segment", "points": ["A", "B'"], "style": "dashed"}
FIGURE = {"points": {"A": [0, 0], "B'": [1, 0.333]}, "shapes": [SEGMENT]}


def written(points=(A, B), shapes=(SEGMENT,)):
    return json.dumps({"points": points, "shapes": shapes, "labels": []}, separators=COMPACT)


class Says:
    def __init__(self, *replies):
        self.replies, self.asked = list(replies), []

    async def ask(self, messages, sampling):
        assert (sampling.temperature, sampling.schema) == (0, SCHEMA)
        self.asked.append(tuple(messages))
        if isinstance(reply := self.replies.pop(0), Exception):
            raise reply
        return Reply(reply) if isinstance(reply, str) else reply


@pytest.mark.parametrize("text", [written(), f"```json\n{written()}\n```", json.dumps(FIGURE)])
async def test_a_valid_reply_is_a_figure(text):
    conversion = await convert(Says(text), "Find x.", PICTURE, "Convert.")
    assert (conversion.figure.to_json(), conversion.reason, conversion.repaired) == (FIGURE, "", False)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("A triangle.", "not valid JSON"),
        ("[]", "must be an object"),
        (written([A]), "there is no point"),
        (written([A, B, A | {"x": 5}]), "listed at two places"),
        (written([A, B | {"x": 0, "y": 0}]), "at the same place"),
        (written([A, B | {"x": "1"}]), "two numbers"),
        (written([A, ["B", 1, 2]]), "needs name, x and y"),
        (written(shapes=[]), "no shapes"),
    ],
)
async def test_one_repair_is_told_the_fault(text, fault):
    model = Says(text, written())
    conversion = await convert(model, "Find x.", PICTURE, "Convert.")
    assert (conversion.figure.to_json(), conversion.repaired) == (FIGURE, True)
    again = model.asked[1][-1]
    assert again.pictures == (PICTURE,)
    assert all(part in again.text for part in ("Find x.", text, fault))
    failed = await convert(Says(text, text), "Find x.", PICTURE, "Convert.")
    assert failed.figure is None
    assert fault in failed.reason


@pytest.mark.parametrize(
    ("replies", "reason"),
    [
        ([Reply(written(), StopReason.TOKEN_LIMIT)], "cut off"),
        ([PromptTooLong("9000 tokens")], "too long: 9000 tokens"),
        (["[]", PromptTooLong("9000 tokens")], "to repair it is too long"),
    ],
)
async def test_limits_are_reasons(replies, reason):
    conversion = await convert(Says(*replies), "Find x.", PICTURE, "Convert.")
    assert conversion.figure is None
    assert reason in conversion.reason


async def test_an_outage_is_not_a_reason():
    with pytest.raises(Unavailable):
        await convert(Says("[]", Unavailable("down")), "Find x.", PICTURE, "Convert.")


async def test_a_pair_is_what_convert_sends_and_a_reply_that_gives_the_figure_back():
    for problem in generate(40):
        figure = Figure.from_json(problem.extra["figure"])
        trace = pair(problem.id, problem.question, PICTURE, figure, "Convert.")
        jsonschema.validate(json.loads(trace.messages[-1].text), SCHEMA)
        model = Says(trace.messages[-1].text)
        back = (await convert(model, problem.question, PICTURE, "Convert.")).figure
        assert (trace.kind, model.asked) == ("converter", [trace.messages[:-1]])
        assert (back.linears, back.labels) == (figure.linears, figure.labels)
        size = figure.bounds.size
        for p, q in itertools.combinations(figure.points, 2):
            assert abs(back.points[p] - back.points[q] - (figure.points[p] - figure.points[q]) / size) < 0.0015
        assert [c.radius for c in back.circles] == pytest.approx([c.radius / size for c in figure.circles], abs=6e-4)


def test_the_target_ignores_origin_and_unit():
    moved = FIGURE | {"points": {"B'": [260, 92.9], "A": [-40, -7]}}
    assert write_figure(Figure.from_json(moved)) == written()


@pytest.mark.parametrize(
    "change",
    [
        {"points": FIGURE["points"] | {f"P{n}": [n, 1] for n in range(31)}},
        {"points": FIGURE["points"] | {"apex": [1, 1]}},
        {"labels": [{"text": "x" * 33, "at": ["A", "B'"]}]},
    ],
)
def test_no_target_is_made_that_the_schema_would_forbid(change):
    with pytest.raises(FigureError, match="the converter"):
        write_figure(Figure.from_json(FIGURE | change))


@pytest.mark.slow
def test_the_real_grammar_accepts_targets_letter_for_letter():
    xgrammar = pytest.importorskip("xgrammar")
    from xgrammar.testing import _is_grammar_accept_string as accepts

    grammar = xgrammar.Grammar.from_json_schema(json.dumps(SCHEMA), any_whitespace=False, separators=COMPACT)
    assert all(accepts(grammar, write_figure(Figure.from_json(p.extra["figure"]))) for p in generate(40))
    assert accepts(grammar, written())
    assert not accepts(grammar, written([A, B | {"x": 0.12345}]))
    assert not accepts(grammar, written([A] * 33))


def test_a_figure_whose_points_all_coincide_is_not_valid():
    reply = {"points": [{"name": name, "x": 500, "y": 500} for name in "ABC"], "labels": []}
    reply["shapes"] = [{"type": "circle", "center": "A", "radius": 500, "style": "solid"}]
    with pytest.raises(FigureError, match="all the points"):
        read_figure(json.dumps(reply))
