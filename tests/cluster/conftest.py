import pytest

from tests.support.postgres import migrated_url
from tests.support.server import MODEL, Server

SHORT_LEASE = "[server]\nlease_seconds = 2\n"


@pytest.fixture(scope="module")
def pair(tmp_path_factory, model_server):
    """Two nodes on one database, for tests that stop neither."""
    options = {"db": migrated_url(), "env": {"SCRUBJAY_API_KEY": "admin-key"}}
    with (
        Server(tmp_path_factory.mktemp("one"), model_server.url, **options) as one,
        Server(tmp_path_factory.mktemp("two"), model_server.url, **options) as two,
    ):
        yield one, two


@pytest.fixture
def start_pair(start_server):
    def start(config=SHORT_LEASE, db=None, **options):
        db = db or migrated_url()
        return [start_server(db=db, config=config, **options) for _ in range(2)]

    return start


@pytest.fixture
def agent_on():
    def make(node, **fields):
        return node.client.agents.create(model=MODEL, memory_blocks=[{"label": "human", "value": ""}], **fields).id

    return make


@pytest.fixture
def said():
    """What the user and the agent said, in order."""

    def history(node, agent):
        listed = node.client.agents.messages.list(agent, order="asc", limit=1000).items
        return [m.content for m in listed if m.message_type in ("user_message", "assistant_message")]

    return history
