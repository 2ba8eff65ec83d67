"""The same job on other environments: active visual reasoning, and the manual's own example."""

import itertools

import pytest

from metareason_rl.launch.settings import load_config
from metareason_rl.launch.tasks import load_task
from tests.jobs.processes import examples, rows, summary
from tests.metareason_rl.avr.toys import save_toys
from tests.without_ray import warm_up

pytestmark = pytest.mark.slow


def test_avr_trains_through_vllm_and_is_evaluated_with_its_three_measures(metareason, home, monkeypatch):
    pytest.importorskip("vllm")
    pytest.importorskip("pybullet")
    settings = ["sft={max_steps: 200, batch_size: 8}", "train.max_steps=2", "eval.problems=24", "data.generated=8"]
    monkeypatch.setattr("metareason_rl.launch.cluster.installed", lambda name: True)
    log = metareason("train", "--config", "avr-tiny", "output_dir=avr", "rollout.engine=vllm", *settings)
    assert all(row["policy/logprob_gap"] < 1e-3 for row in rows(home / "avr"))
    assert sum(row["rollout/observation_images"] for row in rows(home / "avr")) > 0
    shown = metareason(
        "eval", "model.name=avr/final", "rollout.engine=transformers", "eval.problems=24", "output_dir=avr-eval"
    )
    for output, figures in ((log, summary(home / "avr")), (shown, summary(home / "avr-eval"))):
        assert all(name in output and f"eval/{name}" in figures for name in ("acc_isj", "igr", "acc_fa"))
        assert figures["eval/acc_fa"] == figures["eval/accuracy"]
        assert figures["eval/acc_isj"] > 0
    assert (home / "avr-eval" / "report.html").read_text().count("data:image/png") >= 10


def test_physvlm_goes_through_its_four_stages(metareason, home, tiny_model, tmp_path):
    pytest.importorskip("pybullet")
    from safetensors.torch import load_file

    settings = [*save_toys(tmp_path, tiny_model), "model.dtype=float32", "data.generated=4", "avr.picture_size=64"]
    settings += ["sft={workers: 1, gpus: 0, batch_size: 2}", *(f"sft.stages.{i}.max_steps=2" for i in range(4))]
    metareason("sft", "--config", "physvlm", "output_dir=physvlm", *settings)

    stages = [home / "physvlm" / name for name in ("stage-1", "stage-2", "stage-3", ".")]
    [built] = home.glob("cache/physvlm-*/model.safetensors")
    weights = [load_file(path) for path in (built, *(stage / "final/model.safetensors" for stage in stages))]
    changed = [{name for name in a if not a[name].equal(b[name])} for a, b in itertools.pairwise(weights)]
    assert changed[0] == {name for name in weights[0] if "projector" in name}
    for part in ("vision_tower", "projector", "language_model"):
        assert all(any(part in name for name in own) for own in changed[1:])
    tokens = [sum(row["train/tokens"] for row in rows(stage)) for stage in stages]
    assert tokens[0] == tokens[1] < tokens[2]


def test_the_manuals_environment_learns(cluster, home, tmp_path, monkeypatch):
    _, command = examples("extending.md", tmp_path)
    monkeypatch.chdir(tmp_path)
    warm_up(*command[2:])
    cluster.command(*command, "rollout.engine=transformers", "eval.problems=100", "output_dir=cards", folder=tmp_path)
    figures = summary(home / "cards")
    assert figures["eval/accuracy"] > 0.85
    assert figures["eval/turned"] > figures["eval/turned_before"]


def test_an_avr_environment_can_be_sent_to_a_ray_worker():
    pytest.importorskip("pybullet")
    from ray import cloudpickle

    task = load_task(load_config("avr-tiny"))
    [problem] = task.problems(1, 0, "train")
    assert cloudpickle.loads(cloudpickle.dumps(task.environment))(problem, None).problem == problem
