"""`metareason eval` on the cluster."""

import json

import pytest

from tests.jobs.processes import summary
from tests.metareason_rl.geometry.stand_ins import TRIANGLE, playing, role_of, save_triangle
from tests.mock_endpoint import MockEndpoint, failure

pytestmark = pytest.mark.slow


@pytest.fixture
def data(tmp_path):
    save_triangle(tmp_path / "t.png")
    rows = [
        {"id": "given", "question": "given", "answer": "12", "image": "t.png", "figure": TRIANGLE, "level": "L1"},
        {"id": "picture", "question": "picture", "answer": "12", "image": "t.png", "level": "L1"},
        {"id": "rejected", "question": "rejected", "answer": "12", "image": "t.png", "level": "L2"},
        {"id": "words", "question": "words", "answer": "5", "level": "L2"},
    ]
    (tmp_path / "data.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return tmp_path / "data.jsonl"


def reasons_only_with_tools(request):
    tools = "draw_segment" in request.body["messages"][0]["content"]
    return playing(topology='"rejected"' not in request.text, answer="12" if tools else "5")(request)


def test_a_remote_model_is_evaluated_through_the_pipeline_resumed_and_compared(cluster, metareason, data, home):
    from mlflow import MlflowClient

    def refusing_one(request):
        return (
            failure(401) if request.text == "words" and len(endpoint.requests) > 1 else reasons_only_with_tools(request)
        )

    with MockEndpoint(refusing_one) as endpoint:
        model = ["model.name=stand-in", f"model.url={endpoint.url}", "eval.samples=2"]
        model += ["converter.model=stand-in", f"converter.url={endpoint.url}", "geometry.digitise=false"]
        assert "refused a request" in metareason("eval", data, *model, "output_dir=tools", status=1)
        assert summary(home / "tools")["status"] == "failed"
        endpoint.handler = reasons_only_with_tools
        shown = cluster.command("eval", data, *model, "output_dir=tools")
        asked = len(endpoint.requests)
        metareason("eval", data, *model, "output_dir=tools")
        assert len(endpoint.requests) == asked
        metareason("eval", data, *model, "--no-tools", "output_dir=ablated")
        assert set(map(role_of, endpoint.requests[asked:])) == {"reasoner"}

    figures = summary(home / "tools")
    assert [figures[f"eval/{key}"] for key in ("accuracy", "pass_at_2", "level/L1", "level/L2", "tool_use")] == [
        0.75,
        0.75,
        1,
        0.5,
        1,
    ]
    assert [figures[f"eval/path/{path}"] for path in ("given_figure", "converted_figure", "text_only")] == [
        0.25,
        0.25,
        0.5,
    ]
    assert "75.0% (30.1% to 95.4%)" in shown
    page = (home / "tools" / "report.html").read_text()
    assert '"name": "rejected #2", "question": "rejected", "facets": {"verdict": "wrong"' in page
    paired = json.loads(metareason("compare", "ablated", "tools"))
    assert (paired["difference"], paired["second_better"], paired["first_better"]) == (0.5, 2, 0)

    client = MlflowClient(f"sqlite:///{home}/mlflow.db")
    experiment = client.get_experiment_by_name("metareason").experiment_id
    found = client.search_runs([experiment], "attributes.run_name = 'tools' and attributes.status = 'FINISHED'")
    assert [run.data.metrics["eval/accuracy"] for run in found] == [0.75]
    assert "report.html" in [file.path for file in client.list_artifacts(found[0].info.run_id)]


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        ("converter", {"accuracy": 1, "problems": 3}),
        ("figure_judge", {"acceptance_precision": 0.5, "rejection_rate": 0}),
    ],
)
def test_a_module_is_measured_against_known_figures(metareason, data, home, module, expected):
    warm_ups = set(home.glob("cache/warm-up*"))
    with MockEndpoint(playing()) as endpoint:
        metareason(
            "eval",
            data,
            "--module",
            module,
            f"{module}.model=m",
            f"{module}.url={endpoint.url}",
            f"output_dir={module}",
        )
    assert set(map(role_of, endpoint.requests)) == {module}
    assert set(home.glob("cache/warm-up*")) == warm_ups
    assert {key: summary(home / module)[f"eval/{key}"] for key in expected} == expected


def test_a_checkpoint_is_evaluated_as_its_run_showed_problems(metareason, first_run, home):
    import yaml

    checkpoint = first_run[0] / "checkpoints" / "step-000004"
    metareason(
        "eval",
        f"model.name={checkpoint}",
        "rollout.engine=transformers",
        "eval.problems=16",
        "rollout.max_tokens=128",
        "output_dir=checkpoint",
    )
    assert summary(home / "checkpoint")["eval/stop/answered"] > 0.5
    assert yaml.safe_load((home / "checkpoint" / "config.yaml").read_text())["geometry"]["render"]["size"] == 96
