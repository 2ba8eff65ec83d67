import random

import pytest

from metareason_rl.launch.settings import load_config
from metareason_rl.runs.collapse import CollapseDetector

SOUND = {"reward/mean": 0.5, "policy/entropy": 0.6, "rollout/sampled_tokens": 600, "grading/accuracy": 0.4}
SOUND |= {"stop/token_limit": 0.02, "stop/no_answer": 0.02}


def warnings(later, *settings, resume_at=0):
    rng = random.Random(0)
    rows = [
        {k: v * rng.uniform(0.7, 1.3) for k, v in (SOUND | (later if n > 30 else {})).items()} | {"step": n}
        for n in range(1, 90)
    ]
    config = load_config("tiny", settings)
    watch = CollapseDetector(config.train, config.rollout, config.model, config.rewards, rows[:resume_at])
    return [text for row in rows[resume_at:] for text in watch.after(row)]


@pytest.mark.parametrize("resume_at", [0, 33])
@pytest.mark.parametrize(
    ("later", "settings", "sign", "cause"),
    [
        ({"policy/entropy": 0.03}, [], "entropy has collapsed", "set train.kl"),
        ({"policy/entropy": 4}, ["train.entropy=0.1"], "entropy has grown", "Lower train.entropy"),
        (
            {"rollout/sampled_tokens": 20},
            ["rewards=[metareason, length_penalty]"],
            "replies have collapsed",
            "outweighs",
        ),
        ({"stop/token_limit": 0.7}, [], "reach the token limit", "repeating"),
        ({"reward/mean": 0.05}, ["train.kl=0.01"], "reward has collapsed", "lower train.learning_rate"),
    ],
)
def test_a_collapse_is_named_once_with_its_likely_cause(later, settings, sign, cause, resume_at):
    [text] = warnings(later, *settings, resume_at=resume_at)
    assert sign in text
    assert cause in text


@pytest.mark.parametrize("later", [{}, {"policy/entropy": 0.05, "rollout/sampled_tokens": 90, "grading/accuracy": 0.8}])
def test_noise_and_learning_are_no_collapse(later):
    assert warnings(later) == []
