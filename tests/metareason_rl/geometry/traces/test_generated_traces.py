"""GENERATED_PROBLEMS sets how many problems are replayed."""

import os
from dataclasses import replace

import pytest

from metareason_rl.config.environments import GeometryOptions
from metareason_rl.data.traces import in_batches, replay
from metareason_rl.geometry.environment import GeometryEnvironment
from metareason_rl.geometry.generators import tiny
from metareason_rl.geometry.generators.textbook import generate
from metareason_rl.launch.settings import load_config
from metareason_rl.launch.tasks import load_task
from metareason_rl.task import FALSE_CLAIM, Services
from rewards.compose import Scorer
from rollouts.errors import UserError
from tests.support import changed

COUNT = int(os.environ.get("GENERATED_PROBLEMS", "300"))
CONFIG = load_config("qwen3vl-2b-1gpu")
DRAWING = next(problem for problem in generate(10) if len(problem.extra["turns"]) > 1)


async def traces_of(problem, config, sandbox):
    traces, set_aside = await load_task(config).traces_of(problem, Services(sandbox))
    assert set_aside == []
    return traces


@pytest.mark.slow
async def test_every_trace_earns_the_full_reward(geometry_sandbox):
    scorer = Scorer(CONFIG.rewards, geometry_sandbox)

    async def check(problem):
        pair, offered, plain = await traces_of(problem, CONFIG, geometry_sandbox)
        draws = len(problem.extra["turns"]) > 1
        assert (pair.kind, offered.kind, plain.kind) == ("converter", "interleaved" if draws else "text", "text")
        for trace, options, reward in (
            (offered, GeometryOptions(), 1.2 if draws else 1.15),
            (plain, GeometryOptions(tools=()), 1.15),
        ):
            turns = [message.text for message in trace.messages if message.role == "assistant"]
            again, trajectory = await replay(problem, GeometryEnvironment(problem, geometry_sandbox, options), turns)
            assert again == trace
            assert (await scorer([trajectory]))[0].total == pytest.approx(reward), problem.id
        if problem.id.endswith(("499", "999")):
            print(problem.id, flush=True)
        return draws

    drew = await in_batches(map(check, generate(COUNT)), 32)
    print(f"{sum(drew)} of {len(drew)} draw")
    assert len(drew) == COUNT > sum(drew) > 0


async def test_without_tools_there_is_no_interleaved_trace(geometry_sandbox):
    traces = await traces_of(DRAWING, changed(CONFIG, "geometry", tools=()), geometry_sandbox)
    assert [(trace.kind, trace.tools) for trace in traces] == [("converter", ()), ("text", ())]
    assert traces[1].messages[-1].text.startswith(DRAWING.solution)


async def test_problems_with_no_solution_keep_their_turns(geometry_sandbox):
    for problem in tiny.generate(6):
        _, trace = await traces_of(problem, load_config("tiny"), geometry_sandbox)
        assert [message.text for message in trace.messages if message.role == "assistant"] == problem.extra["turns"]


@pytest.mark.parametrize(
    ("problem", "config", "message"),
    [
        (DRAWING, changed(CONFIG, "geometry", tools=("draw_circle",)), "a call was refused"),
        (replace(DRAWING, answer="12345"), CONFIG, "the answer is wrong"),
        (replace(DRAWING, extra={}), CONFIG, "a written solution needs a teacher"),
        (replace(DRAWING, extra={"turns": 3}), CONFIG, "not a list of texts"),
        (replace(DRAWING, extra={"turns": ["First.", "Second."]}), CONFIG, "does not end with the last turn"),
        (replace(DRAWING, extra={"turns": ["No idea."]}), CONFIG, "no boxed answer"),
    ],
)
async def test_a_flawed_trace_is_set_aside(geometry_sandbox, problem, config, message):
    traces, set_aside = await load_task(config).traces_of(problem, Services(geometry_sandbox))
    assert (set_aside[0].id, message in set_aside[0].reason) == (DRAWING.id, True)
    assert "interleaved" not in [trace.kind for trace in traces]


def test_sft_is_never_given_a_flawed_trace():
    with pytest.raises(UserError, match=f"{DRAWING.id}.*the answer is wrong"):
        list(load_task(CONFIG).sft_traces([replace(DRAWING, answer="12345")], checked=True))


@pytest.mark.slow
async def test_a_worked_problem_with_a_false_claim_is_set_aside_unless_it_is_wanted(geometry_sandbox):
    *turns, last = DRAWING.extra["turns"]
    problem = replace(DRAWING, extra={**DRAWING.extra, "turns": [*turns, f"2 + 2 = 7. {last}"]})
    traces, [failure] = await load_task(CONFIG).traces_of(problem, Services(geometry_sandbox))
    assert ([trace.kind for trace in traces], failure[2:]) == (["converter", "text"], (FALSE_CLAIM, "2 + 2 = 7"))
    assert len(await traces_of(problem, changed(CONFIG, "data", keep_false_claims=True), geometry_sandbox)) == 3
