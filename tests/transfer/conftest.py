import json

import pytest

from tests.support.server import Server


@pytest.fixture(scope="session")
def second_server(tmp_path_factory, model_server):
    with Server(tmp_path_factory.mktemp("second"), model_server.url) as server:
        yield server


@pytest.fixture
def other(second_server, model):
    """Another server, to move things to."""
    return second_server


@pytest.fixture
def upload():
    """Posts an agent file, given as bytes or as JSON data, and returns the response."""

    def post(server, content, headers=None, **fields):
        raw = content if isinstance(content, bytes) else json.dumps(content).encode()
        form = {name: value if isinstance(value, str) else json.dumps(value) for name, value in fields.items()}
        return server.http.post("/v1/agents/import", files={"file": ("a.af", raw)}, data=form, headers=headers)

    return post
