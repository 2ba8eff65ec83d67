import os
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from metareason_rl.launch.settings import load_config

DEPLOY = Path(__file__).parents[3] / "deploy"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cards", "preset", "count"),
    [
        ("L4", "2b-1gpu", 1),
        ("2xRTX4090", "2b-2gpu", 2),
        ("4 x 24GB", "2b-4gpu", 4),
        ("4xH100", "4b", 4),
        ("8×A100-80GB", "8b", 8),
    ],
)
def test_the_default_preset_fits_its_cards_and_uses_them_all(metareason, cards, preset, count):
    plan = metareason("doctor", "--gpus", cards)
    assert f"preset    qwen3vl-{preset}\n" in plan
    assert f"{count} of the {count} are used" in plan
    assert all(f"\n{word} " in plan for word in ("host", "disk", "assumes", "fits"))
    assert ("GPU-hours" in plan) == ("24GB" not in cards)


@pytest.mark.slow
def test_a_lopsided_split_is_mended_and_epochs_count_all_the_problems(metareason):
    plan = metareason("doctor", "--gpus", "8xH100", "train.workers=6", "rollout.workers=1", "train.epochs=2")
    assert "set train.workers=4 rollout.workers=3, for steps of" in plan
    assert f"for {2 * 40_000 // 128} steps" in plan


@pytest.mark.slow
def test_what_does_not_fit_is_named(metareason):
    plan = metareason("doctor", "--config", "qwen3vl-8b", "--gpus", "4xL40S", status=1)
    assert "needs 8 GPUs and has 4" in plan
    assert "the learner may need" in plan
    assert "write it as 4xH100" in metareason("doctor", "--gpus", "some", status=2)


@pytest.mark.slow
def test_the_built_in_sizes_are_the_published_ones(shared_data):
    from metareason_rl.jobs.checks.memory_estimate import skeleton

    counts = [skeleton(f"Qwen/Qwen3-VL-{size}B-Instruct").num_parameters() for size in (2, 4, 8)]
    assert counts[1] == skeleton(str(shared_data / "qwen3-vl")).num_parameters()
    assert counts == pytest.approx([2.13e9, 4.44e9, 8.77e9], rel=0.003)


def test_the_rayjob_has_the_gpus_that_its_job_needs():
    job = yaml.safe_load((DEPLOY / "rayjob.yaml").read_text())["spec"]
    _, _, module, _, preset, *words = shlex.split(job["entrypoint"])
    config, [head] = (
        load_config(preset, words),
        job["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"],
    )
    assert module == "metareason_rl.train"
    assert head["resources"]["limits"]["nvidia.com/gpu"] == config.train.workers + config.rollout.workers
    assert f'=={job["rayClusterSpec"]["rayVersion"]}"' in (DEPLOY.parent / "pyproject.toml").read_text()


def test_the_slurm_script_starts_ray_on_each_node_and_passes_on_the_request_to_stop(tmp_path):
    job = (
        'trap "echo saved >> $LOG; exit 130" TERM; echo "job $RAY_ADDRESS $*" >> $LOG; kill -TERM $PPID; sleep 5 & wait'
    )
    programs = {"scontrol": "printf 'a\\nb\\n'", "srun": 'echo "$*" >> $LOG', "python": f'[ "$1" = -c ] && exit; {job}'}
    for name, text in programs.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{text}\n".replace("kill -TERM", "sleep 0.3; kill -TERM"))
        (tmp_path / name).chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "LOG": str(tmp_path / "log")}
    variables |= {"METAREASON_HOME": str(tmp_path), "SLURM_JOB_NODELIST": "a,b"}
    assert (
        subprocess.run(["bash", DEPLOY / "slurm.sh", "--config", "tiny"], env=variables, timeout=20).returncode == 130
    )
    log = (tmp_path / "log").read_text()
    assert "--nodelist=a ray start --head" in log
    assert "--nodelist=b ray start --address=a:6379" in log
    of_the_job = [line for line in log.splitlines() if "ray start" not in line]  # which the nodes write at any time
    assert of_the_job[-2:] == ["job a:6379 -m metareason_rl.train --config tiny", "saved"]


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "parts"), [("tiny", (20, 7)), ("qwen3vl-4b", (10, 4))])
def test_a_trial_s_first_step_counts_unless_it_compiled(preset, parts):
    from metareason_rl.jobs.checks.time_plan import trial_time

    rows = [
        {"time/step": 40, "time/learn": 10},
        {"time/step": 14, "time/learn": 4, "time/evaluate": 3, "eval/problems": 10},
    ]
    time = trial_time(load_config(preset, ["rollout.max_resampled=0"]), rows, held_out=50)
    assert (time.sampling, time.learning, time.evaluating) == (*parts, 15)
