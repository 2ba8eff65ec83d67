import asyncio
from dataclasses import replace

import pytest

from metareason_rl.config.environments import GeometryOptions
from metareason_rl.geometry.environment import GeometryEnvironment
from metareason_rl.geometry.tool_calls import format_call
from rollouts.episode import run_episode
from rollouts.errors import RunError
from rollouts.policy import PromptTooLong, Sampling, TokenPolicy
from rollouts.trajectory import Problem, StopReason
from tests.support import PROBLEM, Gallery, ScriptedEngine

pytestmark = pytest.mark.slow

CALL = format_call("draw_segment", {"start": "A", "end": "B"})
ANSWER = "<answer>\\boxed{5}</answer>"


def play(chat, engine, max_prompt_tokens=999, **limits):
    return run_episode(PROBLEM, Gallery(), TokenPolicy(engine, chat, max_prompt_tokens), Sampling(**limits))


class Altered(ScriptedEngine):
    def __init__(self, chat, turns, changes):
        super().__init__(chat, turns)
        self.changes = changes

    async def generate(self, request):
        completion = await super().generate(request)
        return replace(completion, **self.changes(request, len(self.requests)))


@pytest.mark.parametrize("reason", StopReason)
async def test_every_ending_has_its_reason(chat, geometry_sandbox, reason):
    turns, limits, count = {
        StopReason.ANSWERED: ([CALL, ANSWER], {"max_turns": 2}, 2),
        StopReason.NO_ANSWER: (["I wonder."], {}, 1),
        StopReason.TURN_LIMIT: ([CALL, CALL], {"max_turns": 2}, 2),
        StopReason.CALL_LIMIT: ([CALL, CALL * 2], {}, 2),
        StopReason.TOKEN_LIMIT: ([ANSWER], {"max_tokens": len(chat.reply(ANSWER)) - 1}, 1),
        StopReason.OBSERVATION_LIMIT: ([CALL], {"max_tokens": len(chat.reply(CALL)) + 3}, 1),
        StopReason.PLACEHOLDER: ([[*chat.reply(ANSWER)[:-1], chat.vision.placeholder]], {}, 1),
    }[reason]
    problem = Problem("p", "?", "5", extra={"figure": {"points": {"A": [0, 0], "B": [3, 4]}, "shapes": []}})
    environment = GeometryEnvironment(problem, geometry_sandbox, GeometryOptions(max_calls=2))
    policy, seen = TokenPolicy(ScriptedEngine(chat, turns), chat, 8192), []
    trajectory = await run_episode(problem, environment, policy, Sampling(**limits), seen.append)
    assert (trajectory.stop_reason, len(trajectory.turns)) == (reason, count)
    assert trajectory.answer == (("5",) if reason == StopReason.ANSWERED else ())
    assert tuple(seen) == trajectory.turns
    assert trajectory.tokens.loss_mask[-1]
    assert not trajectory.turns[-1].observation


async def test_at_every_budget_a_picture_comes_whole_or_not_at_all(chat):
    turns = ["one", "two", "three"]
    whole = (await play(chat, ScriptedEngine(chat, turns))).tokens
    needed, reasons = len(whole.ids) - whole.prompt_length, set()
    for budget in range(1, needed + 2):
        trajectory = await play(chat, ScriptedEngine(chat, turns), max_tokens=budget)
        tokens = trajectory.tokens
        assert len(tokens.ids) - tokens.prompt_length <= budget
        assert tokens.ids == whole.ids[: len(tokens.ids)]
        assert len(tokens.ids) == len(tokens.loss_mask) == len(tokens.logprobs) == len(tokens.versions)
        assert tokens.loss_mask[-1]
        assert tokens.ids.count(chat.vision.placeholder) == sum([9, 8, 10][: len(tokens.pictures)])  # one for 32 × 32
        shown = [picture for turn in trajectory.turns for message in turn.observation for picture in message.pictures]
        assert list(tokens.pictures[1:]) == shown
        assert (trajectory.stop_reason == StopReason.ANSWERED) == (budget >= needed)
        reasons.add(trajectory.stop_reason)
    assert reasons == {StopReason.TOKEN_LIMIT, StopReason.OBSERVATION_LIMIT, StopReason.ANSWERED}


@pytest.mark.parametrize("name", ["<|image_pad|>", "<|video_pad|>"])
@pytest.mark.parametrize(("before", "after"), [([], []), ([50, 51], []), ([50], [51])])
async def test_a_placeholder_ends_the_episode_and_is_dropped(chat, name, before, after):
    placeholder = chat.tokenizer.convert_tokens_to_ids(name)
    engine = ScriptedEngine(chat, [[*before, placeholder, *after]])
    trajectory = await play(chat, engine)
    tokens = trajectory.tokens
    assert placeholder in engine.requests[0].stop
    assert trajectory.stop_reason == StopReason.PLACEHOLDER
    assert list(tokens.ids[tokens.prompt_length :]) == before
    assert len(tokens.logprobs) == len(tokens.ids)


async def test_an_interrupted_turn_keeps_each_tokens_version(chat):
    ids = chat.reply("ABCD")
    engine = Altered(chat, [ids[:2], [], ids[2:]], lambda request, number: {"version": number})
    trajectory = await play(chat, engine, max_turns=1, max_tokens=50)
    tokens = trajectory.tokens
    assert [turn.text for turn in trajectory.turns] == ["ABCD"]
    assert tokens.versions == (-1,) * tokens.prompt_length + (1, 1, 3, 3, 3)
    assert [request.max_tokens for request in engine.requests] == [50, 48, 48]
    assert engine.requests[-1].ids == tokens.ids[:-3]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (lambda request, number: {"prompt_ids": request.compact} if number == 2 else {}, "differ from the learner's"),
        (lambda request, number: {"prompt_ids": request.ids[::-1]}, "differ from the learner's"),
        (lambda request, number: {"logprobs": ()}, "0 log-probs"),
    ],
)
async def test_an_engine_that_disagrees_stops_the_run(chat, changes, message):
    with pytest.raises(RunError, match=message):
        await play(chat, Altered(chat, ["one", "two", "three"], changes))


async def test_a_long_prompt_is_refused_and_not_cut(chat):
    length = (await play(chat, ScriptedEngine(chat, ["one"]), max_turns=1)).tokens.prompt_length
    await play(chat, ScriptedEngine(chat, ["one"]), length, max_turns=1)
    with pytest.raises(PromptTooLong, match=f"has {length} tokens"):
        await play(chat, ScriptedEngine(chat, []), length - 1)


async def test_every_turn_of_an_older_episode_has_priority(chat):
    older, newer = (ScriptedEngine(chat, ["Draw.", "Draw.", ANSWER]) for _ in range(2))
    await asyncio.gather(play(chat, older), play(chat, newer))
    [first], [second] = ({request.priority for request in engine.requests} for engine in (older, newer))
    assert len(older.requests) == 3
    assert first < second
