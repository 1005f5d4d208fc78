import itertools
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.support.server import Server

_numbers = itertools.count()


@pytest.fixture(scope="package")
def keyed(tmp_path_factory, model_server):
    """A server with an admin key. Its own `http` and `client` are the admin's."""
    with Server(tmp_path_factory.mktemp("home"), model_server.url, env={"SCRUBJAY_API_KEY": "admin-key"}) as server:
        yield server


@pytest.fixture(scope="package")
def holding(keyed):
    """An HTTP client that presents a secret, which it keeps as `.secret`."""
    clients = []

    def client(secret):
        headers = {"authorization": f"Bearer {secret}"} if secret else {}
        clients.append(httpx.Client(base_url=keyed.url, headers=headers, timeout=60, trust_env=False, verify=False))
        clients[-1].secret = secret
        return clients[-1]

    yield client
    for made in clients:
        made.close()


@pytest.fixture(scope="package")
def new_key(keyed, holding):
    """A client with a new named key, by default in a project of its own."""

    def make(**fields):
        name = f"key{next(_numbers)}"
        key = keyed.http.post("/v1/keys/", json={"name": name, "project": name, **fields}).raise_for_status().json()
        client = holding(key["key"])
        client.name = key["name"]
        return client

    return make


@pytest.fixture
def short_lived():
    """Posts a body that expires as soon as a busy machine allows, and returns the reply."""

    def make(http, path, **body):
        for seconds in (0.3, 2, 20):
            expires_at = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()
            if (response := http.post(path, json={**body, "expires_at": expires_at})).is_success:
                break
        return response.raise_for_status().json()

    return make
