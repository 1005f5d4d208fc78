import pytest
from aiohttp import web

from scrubjay.models import fallback
from scrubjay.models.catalog import Models
from tests.models.stand_in import StandIn


@pytest.fixture
async def stand_in():
    """Starts a provider on a free port, each time it is called."""
    runners = []

    async def start():
        provider = StandIn()
        runners.append(runner := web.ServerRunner(web.Server(provider.handle, handler_cancellation=True)))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        provider.root = f"http://127.0.0.1:{runner.addresses[0][1]}"
        return provider

    yield start
    for runner in runners:
        await runner.cleanup()


@pytest.fixture
async def lab(stand_in):
    return await stand_in()


@pytest.fixture
async def catalog(tmp_path, stand_in):
    made = []

    def make(environ=None, **providers):
        made.append(Models(providers, tmp_path, {"SCRUBJAY_MODEL_DIR": str(tmp_path / "files"), **(environ or {})}))
        return made[-1]

    yield make
    for models in made:
        await models.close()


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(fallback, "FIRST_WAIT", 0)
    monkeypatch.setattr(fallback, "BUSY_WAITS", (0, 0))
