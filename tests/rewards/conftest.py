import pytest

from rewards.answers import PRELOAD
from rollouts.sandbox import Sandbox
from tests.mock_endpoint import MockEndpoint, verdict


@pytest.fixture(scope="session")
def answer_sandbox():
    with Sandbox(1, preload=PRELOAD) as sandbox:
        yield sandbox


@pytest.fixture
def endpoint():
    """A judge that accepts everything, until its handler is replaced."""
    with MockEndpoint(lambda _: verdict(True)) as endpoint:
        yield endpoint
