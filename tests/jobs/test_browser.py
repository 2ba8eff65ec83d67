"""What a user sees in a real browser: the MLflow UI on a real run."""

import os
import re
import sys

import pytest
from playwright.sync_api import expect

from benchmarks.parts.local_cluster import free_port
from tests.jobs.browser import keep
from tests.jobs.processes import mlflow_run, rows, running, wait_until_healthy

pytestmark = pytest.mark.slow

RED_PIXELS = """[...document.images].filter(image => image.naturalWidth == 96).map(image => {
    const canvas = new OffscreenCanvas(96, 96).getContext("2d");
    canvas.drawImage(image, 0, 0);
    const bytes = canvas.getImageData(0, 0, 96, 96).data;
    return bytes.filter((red, index) => index % 4 == 0 && red - bytes[index + 1] > 100).length;
})"""
"""In each figure on the page. Only what a tool drew is red."""


@pytest.fixture
def ui(first_run, home, tmp_path):
    port, log = free_port(), tmp_path / "ui.log"
    command = [sys.executable, "-m", "mlflow", "ui", f"--backend-store-uri=sqlite:///{home}/mlflow.db"]
    variables = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}

    with (
        log.open("w") as file,
        running(
            [*command, f"--port={port}", "--workers=1"], env=variables, cwd=tmp_path, stdout=file, stderr=file
        ) as server,
    ):
        wait_until_healthy(server, port, log)
        yield f"http://127.0.0.1:{port}"


def test_mlflows_ui_shows_the_reward_curve_and_a_tools_picture(page, ui, first_run, home):
    run, log = first_run
    [address] = re.findall(r"watch +http://127.0.0.1:5000(/\S+),", log)
    page.goto(ui + address)
    expect(page.get_by_role("link", name="warm-up")).to_be_visible()

    page.get_by_role("tab", name="Model metrics").click()
    page.get_by_placeholder("Search metric charts").fill("reward/mean")
    expect(page.get_by_text("first (reward/mean)")).to_be_visible()
    expect(page.locator(".js-plotly-plot")).to_have_count(1)
    expect(page.locator(".js-plotly-plot .point")).to_have_count(4)
    assert page.locator(".js-plotly-plot").evaluate("plot => plot.data[0].y") == [r["reward/mean"] for r in rows(run)]
    keep(page, "reward")

    client, found = mlflow_run(home, run)
    traces = client.search_traces(locations=[found.info.experiment_id], run_id=found.info.run_id)
    trace, call = next((t, span) for t in traces for span in t.data.spans[1:] if span.outputs["ok"])
    page.get_by_role("tab", name="Traces").click()
    page.get_by_role("row").filter(has_text=trace.info.trace_id).get_by_text(trace.info.request_preview).click()
    expect(page.get_by_text(call.outputs["message"]).first).to_be_visible()
    # One read, since the UI replaces its pictures as it loads.
    before, after, *_ = page.wait_for_function(f"(red => red.length > 1 && red)({RED_PIXELS})").json_value()
    assert before == 0 < after
