import gc
import os
import signal
import time
from contextlib import AsyncExitStack, ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.support.scripted_model import ScriptedModel
from tests.support.server import MODEL, Server, default_database, environment, with_test_defaults

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# An agent has the server's zone by default, and no test may depend on the developer's.
os.environ["TZ"] = "UTC"
time.tzset()

# The SDKs and the collected tests are many objects that never die, so the collector should seldom scan them.
gc.set_threshold(50_000)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, as a test often waits."""
    return (os.cpu_count() or 1) + 1


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Tests that ask for more time go first, so that no worker starts one when the others are about to end."""
    items.sort(key=lambda item: not item.get_closest_marker("timeout"))


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def model_server():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def model(model_server):
    """The scripted model, with nothing left of earlier tests."""
    model_server.reset()
    yield model_server
    model_server.reset()


@pytest.fixture
def own_model():
    """A scripted model at an address that no shared server knows, so its embedding requests are this test's too."""
    with ScriptedModel() as model:
        yield model


@pytest.fixture(autouse=True)
def cancel_leftover_runs(model):
    """A run that outlived its test on a shared server would send its requests to the next test's model."""
    shared = set(Server.running)  # fixtures of a wider scope have been set up by now
    yield
    for server in shared & Server.running:
        server.cancel_runs()


@pytest.fixture(scope="session")
def server(tmp_path_factory, model_server):
    """One server for many tests, so it holds other tests' agents too. Use `start_server` for a fresh one."""
    with Server(tmp_path_factory.mktemp("home"), model_server.url, fresh=True) as server:
        yield server


@pytest.fixture
def client(server, model):
    return server.client


@pytest.fixture
def http(server, model):
    return server.http


@pytest.fixture
def api(http):
    """Sends a request that must succeed, and returns the JSON of its reply."""

    def request(method, path, **body):
        response = http.request(method, f"/v1{path}", json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    return request


@pytest.fixture
def new_agent(client):
    """Makes an agent on the common server. It has a `human` block unless told otherwise."""

    def make(**fields):
        return client.agents.create(
            **{"model": MODEL, "memory_blocks": [{"label": "human", "value": "Name: Ada."}], **fields}
        )

    return make


@pytest.fixture
def start_server(tmp_path_factory, model):
    """Starts a server for this test alone. Takes the keyword arguments of `Server`."""
    with ExitStack() as cleanup:
        yield lambda **options: cleanup.enter_context(Server(tmp_path_factory.mktemp("home"), model.url, **options))


@pytest.fixture
async def start_runtime(tmp_path_factory, model):
    """Opens a runtime in the test's own process. `config` is the text of scrubjay.toml."""
    from scrubjay.runtime import open_node

    async def start(config="", db=None, home=None, tool_sources=(), **env):
        home = home or tmp_path_factory.mktemp("home")
        (home / "scrubjay.toml").write_text(with_test_defaults(config))
        environ = environment(home, model.url, **env)
        opening = open_node(db or default_database(home), environ=environ, tool_sources=tool_sources)
        return await cleanup.enter_async_context(opening)

    async with AsyncExitStack() as cleanup:
        yield start
