import json

import pytest

from tests.support.postgres import fresh_url
from tests.support.server import MODEL, Server


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def server(request, tmp_path_factory, model_server):
    """Every test that uses the common server runs on both databases."""
    home = tmp_path_factory.mktemp("home")
    db = fresh_url() if request.param == "postgres" else home / "scrubjay.db"
    config = "[search]\nlocal_embedder = false\nmax_upload_mb = 1\n"
    with Server(home, model_server.url, config=config, db=db, env={"SCRUBJAY_API_KEY": "k" * 32}) as server:
        yield server


@pytest.fixture
def history(client):
    """Makes an agent whose history is those user messages."""

    def make(*texts, **fields):
        sequence = [{"role": "user", "content": text} for text in texts]
        return client.agents.create(model=MODEL, initial_message_sequence=sequence, **fields)

    return make


@pytest.fixture
def call(client):
    """Has the agent's model call a tool, and returns the result."""

    def run(agent, tool, **arguments):
        reply = client.agents.messages.create(agent.id, input=f"CALL {tool} {json.dumps(arguments)}\nSAY ok")
        return next(message for message in reply.messages if message.message_type == "tool_return_message")

    return run
