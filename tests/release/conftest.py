import shutil
from pathlib import Path

import pytest

from tests.metareason_rl.geometry.stand_ins import playing
from tests.mock_endpoint import MockEndpoint

HERE = Path(__file__).parent


@pytest.fixture
def endpoint():
    with MockEndpoint(playing()) as endpoint:
        yield endpoint


@pytest.fixture
def stored(request, tmp_path, endpoint):
    """A copy of the files of the test module's `RELEASE`, with their placeholders filled in."""
    shutil.copytree(HERE / "0.1/files/model", tmp_path / "model")
    shutil.copytree(HERE / request.module.RELEASE / "files", tmp_path, dirs_exist_ok=True)
    for path in tmp_path.rglob("*"):
        if path.suffix in (".json", ".jsonl", ".yaml", ".journal"):
            path.write_text(path.read_text().replace("/ROOT", str(tmp_path)).replace("http://ENDPOINT", endpoint.url))
    return tmp_path
