import json
import socket
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.store.rate_limits import Rates
from tests.support.rows import all_rows
from tests.support.server import MODEL
from tests.support.waiting import wait_for


def test_a_key_from_the_command_line_works_until_it_is_revoked(keyed, holding):
    made = keyed.run("keys", "create", "shop", "--project", "shop", "--expires", "2999-01-01")
    http = holding(secret := made.stdout.strip())
    agent = http.post("/v1/agents/", json={"model": MODEL}).json()["id"]
    assert http.post(f"/v1/agents/{agent}/messages", json={"input": "SAY hi"}).json()["messages"][0]["content"] == "hi"
    listed = keyed.run("keys", "list", "--project", "shop").stdout
    assert secret[-4:] in listed
    assert secret not in listed + keyed.log + str(all_rows(keyed.db))
    assert "already named" in keyed.run("keys", "create", "shop").stderr

    assert keyed.run("keys", "revoke", "shop").returncode == 0
    refusal = http.get("/v1/agents/")
    assert (refusal.status_code, refusal.json()["detail"]) == (401, "This key has been revoked.")
    successor = json.loads(keyed.run("keys", "create", "shop", "--project", "shop", "--json").stdout)
    assert [found["id"] for found in holding(successor["key"]).get("/v1/agents/").json()] == [agent]


def test_the_admin_can_work_in_any_project_and_a_named_key_cannot(keyed, new_key):
    http = new_key()
    block = http.post("/v1/blocks/", json={"label": "a", "value": "b"}).json()["id"]
    assert keyed.http.get(f"/v1/blocks/{block}").status_code == 404
    assert keyed.http.get(f"/v1/blocks/{block}", headers={"x-scrubjay-project": http.name}).status_code == 200
    assert keyed.http.get("/v1/blocks/", headers={"x-scrubjay-project": "../x"}).status_code == 422
    assert http.get("/v1/blocks/", headers={"x-scrubjay-project": "default"}).status_code == 403
    assert http.post("/v1/keys/", json={"name": "mine"}).status_code == 403


@pytest.mark.parametrize(
    "fields",
    [
        {"name": "a\n"},
        {"name": ""},
        {"project": "../up"},
        {"rights": "admin"},
        {"rate_limit": 0},
        {"read_only": True},
        {"expires_at": "2001-01-01T00:00:00"},
    ],
)
def test_a_bad_key_is_refused_by_name(keyed, fields):
    response = keyed.http.post("/v1/keys/", json={"name": "bad", **fields})
    assert response.status_code in (400, 422)
    assert next(iter(fields)) in response.json()["detail"]


def test_a_server_with_no_key_makes_keys_that_stay_confined(start_server):
    http = start_server().http
    headers = {"authorization": f"Bearer {http.post('/v1/keys/', json={'name': 'a'}).json()['key']}"}
    assert [http.get(path, headers=headers).status_code for path in ("/v1/agents/", "/v1/keys/")] == [200, 403]


def test_a_key_expires(keyed, holding, short_lived):
    http = holding(short_lived(keyed.http, "/v1/keys/", name="brief")["key"])
    wait_for(lambda: http.get("/v1/blocks/").text == '{"detail":"This key has expired."}')


def test_a_rate_limit_holds_for_its_key_alone(new_key):
    limited, free = new_key(rate_limit=2), new_key(rate_limit=2)
    assert [limited.get("/v1/blocks/").status_code for _ in range(3)] == [200, 200, 429]
    assert limited.get("/v1/blocks/").headers["retry-after"] == "30"
    assert free.get("/v1/blocks/").status_code == 200


@given(st.integers(1, 50), st.lists(st.floats(0, 20), max_size=100))
async def test_an_allowance_is_a_bucket_that_refills_evenly(limit, pauses):
    class Db:
        dialect = "sqlite"

    clock, bucket = 0.0, float(limit)
    rates = Rates(Db(), lambda: clock)
    for pause in [0] * (limit + 1) + pauses:
        clock, bucket = clock + pause, min(limit, bucket + pause * limit / 60)
        allowed = await rates.spend("key", limit)
        assert allowed if bucket >= 1 else not allowed or bucket > 0.999
        bucket -= allowed


def test_a_named_key_cannot_point_the_server_at_this_machine(new_key, tmp_path):
    http = new_key()
    agent = f"/v1/agents/{http.post('/v1/agents/', json={'model': MODEL}).json()['id']}"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        llm = {"model": "m", "model_endpoint": url, "model_endpoint_type": "openai", "context_window": 9000}
        stdio = {"mcp_server_type": "stdio", "command": sys.executable, "args": ["-V"]}
        later = {
            "messages": [{"role": "user", "content": "x"}],
            "schedule": {"type": "one-time", "scheduled_at": 4_000_000_000_000},
        }
        attempts = [
            ("POST", "/v1/mcp-servers/", {"server_name": "a", "config": stdio}),
            ("POST", "/v1/mcp-servers/", {"server_name": "b", "config": {"mcp_server_type": "sse", "server_url": url}}),
            ("POST", "/v1/agents/", {"llm_config": llm}),
            ("PATCH", agent, {"llm_config": llm}),
            ("POST", f"{agent}/messages/async", {"input": "x", "callback_url": url}),
            ("POST", f"{agent}/schedule", {**later, "callback_url": url}),
            ("GET", f"{agent}/run-context?workspace={tmp_path}", None),
        ]
        for method, path, body in attempts:
            response = http.request(method, path, json=body)
            assert response.status_code == 403, (path, response.text)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
