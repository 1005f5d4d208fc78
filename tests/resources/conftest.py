import os
import uuid

import pytest

from tests.support.server import Server

STORES = ["stored"] if os.environ.get("SCRUBJAY_TEST_DB") else ["stored", "in memory"]


@pytest.fixture(scope="package", params=STORES)
def server(request, tmp_path_factory, model_server):
    db = ":memory:" if request.param == "in memory" else None
    with Server(tmp_path_factory.mktemp("home"), model_server.url, db=db) as server:
        yield server


@pytest.fixture
def mark():
    """A word that no other test on the common server uses."""
    return "m" + uuid.uuid4().hex[:12]


@pytest.fixture
def say(http):
    """Runs a turn in a conversation, or in an agent's own history, and returns the reply."""

    def send(owner_id, text, **fields):
        body = {"messages": [{"role": "user", "content": text}], "streaming": False, **fields}
        response = http.post(f"/v1/conversations/{owner_id}/messages", json=body)
        assert response.status_code == 200, response.text
        return response.json()

    return send
