"""The tutorial's own commands and scripts, on fewer problems and steps."""

import csv
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.parts.local_cluster import free_port
from tests.jobs.processes import examples, rows, running, summary, wait_until_healthy
from tests.support import load_plain

pytestmark = pytest.mark.slow


def test_pictures_and_a_spreadsheet_become_a_served_model(metareason, home, tmp_path, capsys):
    generate, check, train, drawing, not_drawing, compare, serve, *ablation, report, export = examples(
        "tutorial.md", tmp_path
    )
    metareason(*["20" if word == "400" else word for word in generate])
    runpy.run_path("practice.py")
    metareason(*check)
    assert Path("sheet.png").is_file()

    brief = ["sft={max_steps: 80, batch_size: 4, warmup_steps: 5}", "train={max_steps: 2, batch_size: 2}"]
    metareason(*train, *brief)
    assert all(row["tools/offered"] > 0.5 for row in rows(home / "tutorial"))
    for words in (drawing, not_drawing):
        metareason(*words, "rollout.max_tokens=64")
    assert [summary(home / name)["eval/tools_offered"] for name in ("drawing", "not-drawing")] == [1, 0]
    assert "difference" in metareason(*compare)

    port, log = free_port(), tmp_path / "server.log"
    Path("ask.py").write_text(Path("ask.py").read_text().replace("8000", str(port)))
    command = [sys.executable, "-m", "metareason_rl", *serve, f"--port={port}", "rollout.engine=transformers"]
    with log.open("w") as file, running(command, stdout=file, stderr=subprocess.STDOUT) as server:
        wait_until_healthy(server, port, log)
        runpy.run_path("ask.py")
    assert capsys.readouterr().out.startswith("digitised_figure ")

    for words in ablation:
        metareason(*words, *brief)
    metareason(*report)
    table = list(csv.DictReader(Path("paper/table.csv").read_text().splitlines()))
    assert [(row["run"], row["seeds"]) for row in table] == [("rewards=[metareason]", "2"), ("rewards=[accuracy]", "2")]
    assert Path("paper/curves.png").is_file()
    metareason(*export)
    load_plain("my-model")
    assert "GRPO trained on answers.csv." in Path("my-model/README.md").read_text()
