"""What a key began doesn't outlive it."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.server import MODEL, Server
from tests.support.waiting import wait_for


def new_token(http, agent, **options):
    policy = [{"type": "agent", "id": agent, "access": ["read_agent", "read_messages", "write_messages"]}]
    body = {"hostname": "https://shop.test", "policy": policy}
    return http.post("/v1/client-side-access-tokens", json=body, **options).raise_for_status().json()["token"]


def bearer(secret):
    return {"authorization": f"Bearer {secret}"}


def test_tokens_end_with_the_admin_key_that_made_them(tmp_path, model):
    with Server(tmp_path, model.url, db=tmp_path / "store.db") as server:
        agent = server.client.agents.create(model=MODEL).id

        def working(*tokens):
            url = f"{server.url}/v1/agents/{agent}"
            return [httpx.get(url, headers=bearer(token), trust_env=False).status_code for token in tokens]

        def restart(**env):
            server.stop()
            server.start(**env)

        of_owner = new_token(server.http, agent)
        of_file = new_token(server.http, agent, headers=bearer((tmp_path / "admin.key").read_text().strip()))
        assert working(of_owner, of_file) == [200, 200]
        (tmp_path / "admin.key").unlink()
        restart()
        assert working(of_owner, of_file) == [200, 401]

        restart(SCRUBJAY_API_KEY="first")
        of_first = new_token(server.http, agent, headers=bearer("first"))
        named = server.http.post("/v1/keys/", json={"name": "shop", "project": "default"}, headers=bearer("first"))
        of_named = new_token(server.http, agent, headers=bearer(named.json()["key"]))
        restart(SCRUBJAY_API_KEY="first")
        assert working(of_owner, of_first, of_named) == [401, 200, 200]
        restart(SCRUBJAY_API_KEY="second")
        assert working(of_owner, of_first, of_named) == [401, 401, 200]


@pytest.mark.parametrize(
    ("caller", "ended", "way"),
    [
        *(("key", "key", way) for way in ("stream", "blocking", "completions")),
        *(("token", ended, "stream") for ended in ("key", "token")),
        ("token", None, "stream"),
    ],
)
def test_an_open_reply_ends_with_its_key_or_token(keyed, new_key, holding, model, caller, ended, way):
    key = new_key()
    agent = key.post("/v1/agents/", json={"model": MODEL}).json()["id"]
    token = holding(new_token(key, agent))
    script = "WAIT revoked\nSLEEP 0.3\nSAY the honey is in the cellar"
    path, body = f"/v1/agents/{agent}/messages", {"input": script, "streaming": way == "stream"}
    if way == "completions":
        path, body = (
            "/v1/chat/completions",
            {"model": agent, "stream": True, "messages": [{"role": "user", "content": script}]},
        )
    with ThreadPoolExecutor() as pool:
        reply = pool.submit((key if caller == "key" else token).post, path, json=body)
        wait_for(lambda: model.requests)
        if ended == "key":
            keyed.http.delete(f"/v1/keys/{key.name}").raise_for_status()
        elif ended:
            key.delete(f"/v1/client-side-access-tokens/{token.secret}").raise_for_status()
        model.release("revoked")
        text = reply.result().text
    assert ("honey" in text) == (ended is None)
    assert ended is None or ("revoked" if caller == "key" else "stream_incomplete") in text
