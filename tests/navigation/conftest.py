import os
from contextlib import AsyncExitStack

import pytest

import scrubjay
from tests.navigation.swarm import Plays
from tests.support.server import default_database, environment, with_test_defaults


@pytest.fixture
def plays(model):
    model.answer = plays = Plays(model)
    return plays


@pytest.fixture
async def open_embedded(tmp_path, model, monkeypatch):
    """`scrubjay.open`, with the environment that it reads kept to the scripted model."""
    for name in [
        name for name in os.environ if name.endswith(("_API_KEY", "_BASE_URL")) or name.startswith("SCRUBJAY_")
    ]:
        if name != "SCRUBJAY_TEST_DB":
            monkeypatch.delenv(name)
    for name, value in environment(tmp_path, model.url).items():
        monkeypatch.setenv(name, value)

    async def start(config, db=None):
        (tmp_path / "swarm.toml").write_text(with_test_defaults(config))
        return await cleanup.enter_async_context(
            scrubjay.open(db or default_database(tmp_path), tmp_path / "swarm.toml")
        )

    async with AsyncExitStack() as cleanup:
        start.close_all = cleanup.aclose
        yield start
