"""The teacher pipeline with a scripted teacher, and the command with that teacher behind an endpoint."""

import json
import shutil
from dataclasses import replace

import jsonschema
import pytest

from metareason_rl.cli import main
from metareason_rl.config.environments import GeometryOptions
from metareason_rl.data.problems import write_problems
from metareason_rl.data.traces import TraceFiles
from metareason_rl.figures.figure import Figure
from metareason_rl.figures.render import render
from metareason_rl.figures.toolbox import TOOLS
from metareason_rl.geometry.converter import SCHEMA
from metareason_rl.geometry.generators.textbook import generate
from metareason_rl.geometry.task import trace_settings
from metareason_rl.geometry.tool_calls import format_call
from metareason_rl.geometry.traces.builder import Builder
from metareason_rl.geometry.traces.teacher import Teacher, calls_schema
from metareason_rl.launch import cluster
from metareason_rl.launch.cluster import REAL_PRESET
from metareason_rl.launch.settings import load_config
from metareason_rl.runs import journal
from rewards.judge import Judge
from rollouts.messages import Picture
from rollouts.policy import PromptTooLong, Reply, Unavailable
from rollouts.trajectory import Problem, StopReason
from tests.mock_endpoint import MockEndpoint, failure, verdict
from tests.support import changed

pytestmark = pytest.mark.slow

CONFIG = load_config(REAL_PRESET)
FIGURE = {
    "points": {"A": [3, 4], "B": [0, 0], "C": [6, 0]},
    "shapes": [{"type": "segment", "points": list(side)} for side in ("AB", "BC", "CA")],
}
BEFORE, AFTER = "We need a height.\n\nDrop AH perpendicular to BC.", "Then BH = 3, so\n$$\nAH = 4\n$$\nThe area is 12."
ANSWER = "\n<answer>\\boxed{12}</answer>"
ALTITUDE = {
    "after": 2,
    "name": "draw_perpendicular_to_linear",
    "arguments": {"point": "A", "linear": {"type": "segment", "points": ["B", "C"]}, "name": "H"},
}
COVERED = {"after": 1, "name": "draw_segment", "arguments": {"start": "A", "end": "B", "type": None}}
CUT, LONG = Reply("and so", StopReason.TOKEN_LIMIT), PromptTooLong("9000 tokens")


def calls(*listed):
    return json.dumps({"calls": listed})


class Scripted:
    """Replies by stage, which it tells from the schema. A list is said in turn."""

    def __init__(self, **replies):
        good = {"extract": json.dumps(FIGURE), "rewrite": f"{BEFORE}\n{AFTER}{ANSWER}", "inject": calls(ALTITUDE)}
        self.replies, self.asked = good | {"judge": verdict(True)} | replies, []

    def say(self, schema, text):
        first = schema and schema["required"][0]
        stage = {None: "rewrite", "points": "extract", "calls": "inject", "verdict": "judge"}[first]
        self.asked.append((stage, text))
        reply = self.replies[stage]
        return reply.pop(0) if isinstance(reply, list) else reply

    async def ask(self, messages, sampling):
        if isinstance(reply := self.say(sampling.schema, messages[-1].text), Exception):
            raise reply
        return Reply(reply) if isinstance(reply, str) else reply

    def serve(self, request):
        return self.say(request.body.get("response_format", {}).get("json_schema", {}).get("schema"), request.text)


@pytest.fixture
def problem(tmp_path):
    render(Figure.from_json(FIGURE)).save(tmp_path / "p.png")
    return Problem("p", "AB = AC = 5 and BC = 6. Find the area.", "12", str(tmp_path / "p.png"), solution="作AH⊥BC。")


@pytest.fixture
def build(problem, geometry_sandbox):
    async def build(model, judged=False, config=CONFIG, **changes):
        builder = Builder(
            replace(problem, **changes), trace_settings(config), geometry_sandbox, Judge(model) if judged else None
        )
        await builder.build(Teacher(model, "Rewrite.").teach)
        return builder

    return build


def outcome(builder):
    return [trace.kind for trace in builder.traces], "; ".join(f"{f.stage}: {f.reason}" for f in builder.set_aside)


async def test_a_written_solution_becomes_both_traces(build):
    model = Scripted()
    builder = await build(model)
    assert outcome(builder) == (["text", "interleaved"], "")
    text, interleaved = builder.traces
    assert (text.tools, text.messages[-1].text) == ((), f"{BEFORE}\n{AFTER}{ANSWER}")
    _, user, first, tool, last = interleaved.messages
    assert first.text == f"{BEFORE}\n{format_call(ALTITUDE['name'], ALTITUDE['arguments'])}"
    assert last.text == AFTER + ANSWER
    assert len({*user.pictures, *tool.pictures}) == 2
    asked = dict(model.asked)
    assert list(asked) == ["extract", "rewrite", "inject"]
    assert "作AH⊥BC" in asked["rewrite"]
    assert "12" not in asked["rewrite"]
    assert "[4] $$\nAH = 4\n$$\n[5] The area" in asked["inject"]


async def test_a_known_figure_is_not_extracted_and_gives_a_pair(build):
    builder = await build(Scripted(extract=[]), extra={"figure": FIGURE})
    assert outcome(builder) == (["converter", "text", "interleaved"], "")
    assert builder.traces[0].messages[1].pictures == (Picture.of(render(Figure.from_json(FIGURE))),)


async def test_reasoning_that_needs_no_line_is_also_shown_with_the_tools(build):
    builder = await build(Scripted(inject=calls()))
    assert [(trace.kind, len(trace.tools)) for trace in builder.traces] == [("text", 0), ("text", 3)]


async def test_with_no_tools_only_the_solution_is_rewritten(build):
    builder = await build(Scripted(extract=[], inject=[]), config=changed(CONFIG, "geometry", tools=()))
    assert outcome(builder) == (["text"], "")


async def test_thinking_is_dropped_and_a_bare_box_gets_its_tags(build):
    builder = await build(Scripted(rewrite=f"<think>Hm.</think>\n{BEFORE}\nThe area is \\boxed{{12}}."))
    assert builder.traces[0].messages[-1].text == f"{BEFORE}\nThe area is \\boxed{{12}}.{ANSWER}"


async def test_a_refused_call_gets_one_repair(build):
    model = Scripted(inject=[calls(COVERED, ALTITUDE), calls(ALTITUDE)])
    assert outcome(await build(model)) == (["text", "interleaved"], "")
    assert "refused: draw_segment" in model.asked[-1][1]


@pytest.mark.parametrize(
    ("replies", "kinds", "reason"),
    [
        ({"extract": "{}"}, ["text"], "extract: the figure is not valid, even after a repair"),
        ({"extract": CUT}, ["text"], "extract: the reply was cut off (token_limit)"),
        ({"extract": LONG}, ["text"], "extract: the prompt is too long"),
        ({"rewrite": CUT}, [], "rewrite: the reply was cut off (token_limit)"),
        ({"rewrite": LONG}, [], "rewrite: the prompt is too long"),
        ({"rewrite": BEFORE}, [], "rewrite: there is no boxed answer"),
        ({"rewrite": ANSWER}, [], "rewrite: there is an answer and no reasoning"),
        ({"rewrite": "\\boxed{12 \\text{ square units}}"}, [], "rewrite: there is an answer and no reasoning"),
        ({"rewrite": BEFORE + ANSWER.replace("12", "13")}, [], "rewrite: the answer is wrong"),
        ({"rewrite": BEFORE + ANSWER.replace("12", "12}\\boxed{13")}, [], "rewrite: the answer is wrong"),
        (
            {"rewrite": f"{BEFORE}<tool_call>{ANSWER}"},
            [],
            "rewrite: the reasoning holds a tool call or a special token",
        ),
        ({"rewrite": f"{BEFORE}<|im_end|>{ANSWER}"}, [], "rewrite: the reasoning holds a tool call or a special token"),
        ({"inject": CUT}, ["text"], "inject: the reply was cut off (token_limit)"),
        ({"inject": LONG}, ["text"], "inject: the prompt is too long"),
        *(
            ({"inject": text}, ["text"], "inject: the reply is not a list of calls")
            for text in ("Draw AH.", "[]", calls("AH"))
        ),
        ({"inject": calls(ALTITUDE | {"after": 6})}, ["text"], "inject: a call follows a step that does not exist"),
        ({"inject": calls(ALTITUDE | {"after": 5})}, ["text"], "inject: a call comes after all the reasoning"),
        ({"inject": calls(COVERED, ALTITUDE)}, ["text"], "replay: a call was refused"),
        ({"inject": calls(ALTITUDE | {"name": "draw_circle"})}, ["text"], "replay: a call was refused"),
    ],
)
async def test_a_failure_is_set_aside_and_the_rest_is_kept(build, replies, kinds, reason):
    builder = await build(Scripted(**replies))
    assert (outcome(builder)[0], len(builder.set_aside)) == (kinds, 1)
    assert outcome(builder)[1].startswith(reason)


@pytest.mark.parametrize(
    ("changes", "kinds", "reason"),
    [
        ({"image": None}, ["text"], "extract: there is no picture"),
        ({"image": __file__}, [], "source: the picture or figure cannot be read"),
        ({"solution": " ", "extra": {"figure": FIGURE}}, ["converter"], "source: there is no written solution"),
        ({"answer": None}, [], "source: a proof needs a judge; set judge.model"),
        (
            {"extra": {"figure": FIGURE | {"points": FIGURE["points"] | {"apex": [1, 5]}}}},
            ["text", "interleaved"],
            "pair: the converter cannot write this figure",
        ),
        (
            {"config": changed(CONFIG, "rollout", max_turns=1)},
            ["text"],
            "inject: there are more turns than rollout.max_turns",
        ),
    ],
)
async def test_what_a_problem_lacks_is_said(build, changes, kinds, reason):
    assert outcome(await build(Scripted(), **changes)) == (kinds, reason)


async def test_proofs_and_prose_go_to_the_judge(build):
    assert outcome(await build(Scripted(), judged=True, answer=None)) == (["text", "interleaved"], "")
    rejected = await build(Scripted(judge=verdict(False)), judged=True, answer=None)
    assert outcome(rejected) == ([], "rewrite: the judge rejected the proof")
    prose, reference = Scripted(rewrite=f"{BEFORE}\n{AFTER}\\boxed{{two sides are equal}}"), "it is isosceles"
    assert outcome(await build(prose, judged=True, answer=reference)) == (["text", "interleaved"], "")
    assert "undecided without a judge" in outcome(await build(prose, answer=reference))[1]


@pytest.mark.parametrize("stage", ["extract", "rewrite", "inject", "judge"])
async def test_an_outage_is_not_a_failure_of_the_problem(build, stage):
    with pytest.raises(Unavailable):
        await build(Scripted(**{stage: Unavailable("down")}), judged=True, answer=None)


def test_schemas_are_strict_and_bounded():
    def check(schema):
        kind = schema.get("type")
        assert kind != "object" or (schema["required"], schema["additionalProperties"]) == (
            [*schema["properties"]],
            False,
        )
        assert kind != "array" or "maxItems" in schema
        assert kind != "string" or {"enum", "pattern"} & set(schema)
        assert kind not in ("integer", "number") or "maximum" in schema
        for inner in (*schema.get("properties", {}).values(), *schema.get("anyOf", ()), schema.get("items")):
            if inner:
                check(inner)

    check(SCHEMA)
    check(schema := calls_schema(GeometryOptions(tools=tuple(TOOLS))))
    jsonschema.validate({"calls": [COVERED, ALTITUDE]}, schema)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(journal, "PAUSES", (0,))
    monkeypatch.setattr(cluster, "connect", lambda: pytest.fail("a cluster was asked"))

    def command(problems, *words, output="out/traces.jsonl"):
        write_problems(problems, tmp_path / "in.jsonl")
        words = ["-o", str(tmp_path / output), "rollout.sandbox_workers=1", "geometry.digitise=false", *words]
        return main(["data", "traces", str(tmp_path / "in.jsonl"), *words]), *capsys.readouterr()

    return command


def test_the_default_preset_has_the_default_geometry_and_no_model_to_start():
    assert (CONFIG.geometry, CONFIG.judge, CONFIG.teacher) == (GeometryOptions(), None, None)


@pytest.mark.slow
def test_the_command_needs_no_model_for_generated_problems(command, problem, tmp_path):
    status, out, err = command([*generate(6), problem])
    assert status == 0
    assert "Problems: 7 (6 gave all their traces, 0 some, 1 none)" in out
    assert "1  source: a written solution needs a teacher" in out
    assert "GRPO must run with the same" in err
    path = tmp_path / "out" / "traces.jsonl"
    assert [len(list(TraceFiles([str(path)], role))) for role in ("reasoner", "converter")] == [12, 6]
    before = path.read_bytes()
    status, _, err = command([problem])
    assert (status, path.read_bytes()) == (2, before)
    assert "no problem gave a trace" in err


@pytest.mark.parametrize(("output", "message"), [("in.jsonl", "is an input"), ("out", "ends in .jsonl")])
def test_a_bad_output_is_refused(command, problem, output, message):
    status, _, err = command([problem], output=output)
    assert status == 2
    assert message in err


@pytest.mark.slow
def test_the_command_resumes_after_an_outage(command, problem, tmp_path):
    problems = [problem, replace(problem, id="wrong", answer="7"), replace(problem, id="late", question="Late.")]
    model, path = Scripted(), tmp_path / "out" / "traces.jsonl"
    with MockEndpoint(lambda request: failure(503) if "Late." in request.text else model.serve(request)) as endpoint:
        teacher = [f"teacher.url={endpoint.url}", "teacher.retries=0"]
        status, _, err = command(problems, *teacher)
        assert (status, path.exists()) == (1, False)
        assert "2 of 3 are kept" in err

        endpoint.handler, endpoint.requests = model.serve, []
        status, out, _ = command(problems, *teacher)
        assert status == 0
        assert ["Late." in request.text for request in endpoint.requests] == [True] * 3
        assert "1  rewrite: the answer is wrong" in out
        traces = [(trace.id, trace.kind) for trace in TraceFiles([str(path)])]
        assert traces == [(name, kind) for name in ("p", "late") for kind in ("text", "interleaved")]
        assert json.loads(path.with_name("traces.set-aside.jsonl").read_text()) == {
            "id": "wrong",
            "stage": "rewrite",
            "reason": "the answer is wrong",
            "detail": "it is '12' and the reference is '7'",
        }

        status, _, err = command(problems, *teacher, "geometry.render.size=256")
        assert status == 2
        assert "other work: geometry." in err
        shutil.rmtree(path.with_name("traces-pictures"))
        status, _, err = command(problems, *teacher)
        assert status == 2
        assert "is gone" in err
