"""Secrets stay where they were given."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from metareason_rl.config.secrets import without_secrets
from metareason_rl.console import scrubbed
from metareason_rl.launch.settings import load_config
from metareason_rl.runs.directory import RunDirectory
from rollouts.endpoint import Endpoint
from rollouts.errors import UserError
from tests.defaults.small import train, write
from tests.mock_endpoint import MockEndpoint, failure

SECRET = "s3same-0123456789-abcdef"


@pytest.mark.parametrize(
    "tree",
    [
        *({name: SECRET} for name in ("openai_key", "github_token", "passwd", "apiKey", "KEY", "db-pass", "auth")),
        {"headers": {"Ocp-Apim-Subscription-Key": SECRET}},
        {"credentials": {"user": "me", "value": [SECRET]}},
        {"note": f"use sk-{SECRET}"},
        {"url": f"https://host/v1?sv=1&sig={SECRET}"},
        {"url": f"https://host/v1?code={SECRET}"},
        {"url": f"https://{SECRET}@host/v1"},
        {"uri": f"postgresql://me:pa/ss {SECRET}@host/db"},
    ],
    ids=str,
)
def test_a_secret_is_hidden(tree):
    assert SECRET not in json.dumps(without_secrets(tree))


def test_what_only_looks_like_a_secret_is_kept():
    tree = {"answer_key": "ground_truth", "eos_token": "</s>", "max_tokens": 9, "pad_token_id": 3, "keyword": "angle"}
    tree |= {"key_variable": "MY_KEY", "url": "https://host:8000/v1?api-version=2026", "data": "owner/name@train"}
    assert without_secrets(tree) == tree


def test_a_shortened_secret_is_taken_out_too():
    without_secrets({"password": SECRET})
    assert scrubbed(f"a {SECRET} b {SECRET[:17]}") == "a *** b ***"


def test_a_setting_can_name_a_variable_which_is_what_is_saved(tmp_path, monkeypatch):
    words = [
        "rewards.0.word=${env:SESAME}",
        "tracking.uri=postgresql://me:${env:SESAME}@db/x",
        f"output_dir={tmp_path}",
    ]
    with pytest.raises(UserError, match="SESAME is not set"):
        load_config("tiny", words)
    monkeypatch.setenv("SESAME", SECRET)
    RunDirectory(tmp_path).adopt("grpo", load_config("tiny", words), {"data.train": "data"})
    assert not any(SECRET in path.read_text() for path in tmp_path.iterdir())
    again = load_config(None, words[-1:])
    assert (again.rewards[0].options["word"], again.tracking.uri) == (SECRET, f"postgresql://me:{SECRET}@db/x")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://api.openai.com@example/v1", False),
    ],
)
def test_only_openai_is_openai(url, expected):
    assert Endpoint(url, "m").is_openai == expected


def test_openais_key_goes_to_another_host_only_if_it_is_named(metareason, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, SECRET)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Team: {SECRET}")
    with MockEndpoint(lambda request: failure(401)) as endpoint:
        words = [
            "grade",
            write("rows.jsonl", [{"response": r"\boxed{kite}", "answer": "rhombus"}]),
            f"judge.url={endpoint.url}",
        ]
        assert "goes only to OpenAI, unless key_variable" in metareason(*words, status=1)
        metareason(*words, "judge.key_variable=OPENAI_API_KEY", status=1)
    sent = [
        [name.lower() for name, value in request.headers.items() if SECRET in value] for request in endpoint.requests
    ]
    assert sent == [[], ["authorization"]]


def test_usage_reports_are_off_unless_the_user_has_set_them():
    names = ["MLFLOW_DISABLE_TELEMETRY", "RAY_USAGE_STATS_ENABLED", "HF_HUB_DISABLE_TELEMETRY", "VLLM_NO_USAGE_STATS"]
    script = f"from metareason_rl.cli import *; main(['presets']); print(*map(os.environ.get, {names}))"
    variables = {name: value for name, value in os.environ.items() if name not in names} | {names[-1]: "0"}
    result = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    assert result.stdout.splitlines()[-1] == "true 0 1 0"


@pytest.mark.slow
def test_a_secret_in_a_rewards_error_reaches_no_message_file_or_record(metareason, home):
    Path("leaky.py").write_text(
        "def f(trajectory, api_key):\n"
        "    if 'givens' not in trajectory.response:  # It passes its trial, and fails in the run.\n"
        "        raise ValueError('x' * 470 + api_key * 3)\n"
    )
    message = metareason(*train("run", f"rewards=[{{name: 'leaky.py:f', api_key: {SECRET}}}]"), status=1)
    assert "x***" in message
    stored = [*Path("run").rglob("*"), *home.glob("mlflow.db*"), *home.glob("mlartifacts/**/*")]
    assert [path for path in stored if path.is_file() and SECRET[:12].encode() in path.read_bytes()] == []
