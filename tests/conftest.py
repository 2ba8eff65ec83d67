import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run several processes, whose threads would fight for the cores
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """In a parallel run, the tests that share a Ray cluster get a process, with enough others to even the two out."""
    for item in items:
        joins = "cluster" in item.fixturenames or item.nodeid.startswith(("tests/rollouts/", "tests/release/"))
        item.add_marker(pytest.mark.xdist_group("cluster" if joins else "rest"))


@pytest.fixture(scope="session")
def shared_data():
    """Public data sets, which are read in place and are not part of the project."""
    path = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not path.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return path


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """Keeps runs and caches out of the user's own home."""
    path = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("METAREASON_HOME", str(path))
        patch.delenv("RAY_ADDRESS", raising=False)
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        yield path


@pytest.fixture(scope="session", autouse=True)
def breaches(home):
    """The file in which the tests' processes record each breach of a GPU's rules."""
    path = home / "gpu-rule-breaches"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPU_RULE_BREACHES", str(path))
        patch.setenv("PYTHONPATH", str(Path(__file__).with_name("gpu_rules")), prepend=os.pathsep)
        yield path


@pytest.fixture(scope="session", autouse=True)
def one_fork_server_for_all_commands():
    from rollouts.sandbox.launcher import shared_servers

    with shared_servers():
        yield


@pytest.fixture(autouse=True)
def keeps_the_gpu_rules(breaches):
    yield
    found = set(breaches.read_text().splitlines()) if breaches.exists() else set()
    breaches.unlink(missing_ok=True)
    assert not found, "on GPUs this job could deadlock"


@pytest.fixture(autouse=True)
def weights_stay_tied():
    """transformers turns tying off while it loads a model, and leaves it off if two threads of a test load at once."""
    model_class = getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", None)
    tie_weights = model_class and model_class.tie_weights
    yield
    if model_class:
        model_class.tie_weights = tie_weights


@pytest.fixture(scope="session")
def tiny_model(home):
    """The untrained `tiny` policy, with weights large enough that pictures and positions move its log-probs."""
    import torch
    from transformers import AutoModelForImageTextToText, AutoProcessor

    from metareason_rl.launch.models import base_model
    from metareason_rl.launch.settings import load_config

    source, folder = base_model(load_config("tiny")), home / "model"
    model = AutoModelForImageTextToText.from_pretrained(source)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if weight.ndim == 2 and "embed" not in name:
                weight.mul_(4)
    model.save_pretrained(folder)
    AutoProcessor.from_pretrained(source).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def small_models(home):
    """The folder of a small random model of each newer family."""
    from benchmarks.parts.small_models import FAMILIES, write

    for family in FAMILIES:
        write(family, home / "families" / family)
    return {family: str(home / "families" / family) for family in FAMILIES}


@pytest.fixture(scope="session")
def chat(tiny_model):
    from rollouts.transcript import ChatFormat

    return ChatFormat.load(tiny_model)


@pytest.fixture(scope="session")
def geometry_sandbox():
    from metareason_rl.launch.settings import load_config
    from metareason_rl.launch.tasks import load_task

    with load_task(load_config("tiny")).sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def metareason(monkeypatch, capsys, tmp_path):
    """Runs a command without Ray, in `tmp_path`. Returns its output, and its log too if it is to fail."""
    from metareason_rl.cli import main
    from metareason_rl.runs import journal
    from tests import without_ray

    without_ray.patch(monkeypatch)
    monkeypatch.setattr(journal, "PAUSES", (0.01, 0.01))
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        capsys.readouterr()
        code = main(list(map(str, words)))
        out, run.log = capsys.readouterr()
        assert code == status, run.log
        return out + run.log * bool(status)

    return run
