"""Writes `files/` and `names.json` with the code of release 0.2. Check out 246b15e, and run this from its root:

    PYTHONPATH=. python PATH/TO/tests/release/0.2/make.py

The paths and the endpoint's address become placeholders, which the tests fill in. The model is that of `../0.1/`.
"""

import contextlib
import io
import json
import os
import re
import shutil
import tempfile
import threading
import time
from pathlib import Path

import pytest
from metareason_rl.config.loading import keys, preset_names

import metareason_rl
from metareason_rl.cli import COMMANDS, main
from rewards.builtins import BUILTINS
from tests import without_ray
from tests.defaults.small import problems, read, write
from tests.metareason_rl.geometry.stand_ins import TRIANGLE, playing, save_triangle
from tests.mock_endpoint import MockEndpoint, failure

HERE, ROOT = Path(__file__).resolve().parent, Path(tempfile.mkdtemp()).resolve()
TINY = f"--config tiny model.name={ROOT}/model rollout.group_size=2 rollout.max_tokens=8"
MIXTURE = """
preset: tiny
model: {lora: {rank: 1}}
rewards: [metareason, noise.py:noise]
data:
  train:
    - {source: a.jsonl, weight: 2, choices: hide, where: {level: [L1, L3]}}
    - {source: generated, name: toy}
  eval: {exam: test.jsonl, toy: generated}
  generated: 3
  curriculum: true
rollout: {max_staleness: 1}
train: {batch_size: 3}
eval: {problems: 2, top_k: 5, without_tools: true}
"""


def run(words, status=0):
    assert main(words.split()) == status


def write_inputs():
    shutil.copytree(HERE.parent / "0.1/files/model", "model")
    Path("noise.py").write_text("def noise(trajectory):\n    return len(trajectory.response)\n")
    Path("mixture.yaml").write_text(MIXTURE)
    rows = problems(6, choices=["5", "12"], answer="B")
    write("a.jsonl", [row | {"level": f"L{number % 4}"} for number, row in enumerate(rows)])
    write("test.jsonl", [*problems(3, first=50, figure=TRIANGLE), *problems(1, first=59)])
    save_triangle(ROOT / "t.png")
    write(
        "pictures.jsonl", [{"id": id_, "question": id_, "answer": "12", "image": "t.png"} for id_ in ("first", "last")]
    )
    run("data generate --config tiny -n 4 -o problems.jsonl")
    run("data traces --config tiny problems.jsonl -o traces.jsonl")


def stop_after_a_step(folder):
    while not (folder / "metrics.jsonl").exists() or not (folder / "metrics.jsonl").read_text():
        time.sleep(0.01)
    (folder / "stop").touch()


def write_runs():
    threading.Thread(target=stop_after_a_step, args=[ROOT / "stopped"], daemon=True).start()
    run(f"train {TINY.replace('tiny', 'mixture.yaml', 1)} output_dir=stopped", 130)
    words = "data.train=problems.jsonl data.hold_out=0.5 model.freeze=[vision,connector]"
    run(f"train {TINY} {words} train.max_steps=1 train.batch_size=1 output_dir=finished")


def right_only_with_tools(request):
    has_tools = "draw_segment" in request.body["messages"][0]["content"]
    return playing(answer="12" if has_tools or "Find 50" in request.text else "5")(request)


def refusing_the_last(request):
    has_tools = "draw_segment" in str(request.body["messages"][0]["content"])
    if '"last"' in request.text or ("Find 52" in request.text and not has_tools):
        time.sleep(5)  # so that the others are in the journal
        return failure(401)
    return right_only_with_tools(request)


def write_evaluations():
    """Returns the addresses of the endpoints. The second cuts an evaluation and a conversion short."""
    words = "eval test.jsonl model.name=m geometry.render.size=96 eval.top_p=0.8"
    with MockEndpoint(right_only_with_tools) as working, MockEndpoint(refusing_the_last) as refusing:
        run(f"{words} model.url={working.url} output_dir=no-tools --no-tools")
        run(f"{words} model.url={refusing.url} output_dir=half eval.without_tools=true", 1)
        converter = f"converter.model=m converter.url={refusing.url} geometry.digitise=false"
        run(f"data convert pictures.jsonl -o converted.jsonl {converter}", 1)
        return working.url, refusing.url


def flags_of(command):
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main([*command.split(), "--help"])
    return sorted(set(re.findall(r"(?<= )--?[a-z][\w-]*", text.getvalue().partition("examples:")[0])))


def write_names():
    metrics = {name: {key for row in read(f"{name}/metrics.jsonl") for key in row} for name in ("stopped", "no-tools")}
    names = {
        "commands": {command: flags_of(command) for command in COMMANDS},
        "keys": [key for key, _ in keys()],
        "presets": preset_names(),
        "rewards": list(BUILTINS),
        "public": metareason_rl.__all__,
        "metrics": {
            "train": sorted({*metrics["stopped"], *read("stopped/run.json")["before"]}),
            "eval": sorted(metrics["no-tools"]),
        },
    }
    (HERE / "names.json").write_text(json.dumps(names, indent=1) + "\n")


def copy_files(urls):
    shutil.rmtree(HERE / "files", ignore_errors=True)
    left_out = ("model", "cache", "prepared", "ml*", ".lock", "stop", "README.md", "*.html", "__pycache__")
    shutil.copytree(ROOT, HERE / "files", ignore=shutil.ignore_patterns(*left_out))
    for path in (HERE / "files").rglob("*"):
        if path.suffix in (".json", ".jsonl", ".yaml", ".journal"):
            text = path.read_text().replace(str(ROOT), "/ROOT")
            path.write_text(re.sub("|".join(map(re.escape, urls)), "http://ENDPOINT", text))


if __name__ == "__main__":
    os.environ |= {"METAREASON_HOME": str(ROOT), "PYTHONPATH": os.getcwd()}
    os.chdir(ROOT)
    without_ray.patch(pytest.MonkeyPatch())
    write_inputs()
    write_runs()
    urls = write_evaluations()
    write_names()
    copy_files(urls)
