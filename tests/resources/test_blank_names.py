"""A name of only spaces would show as nothing, so nothing may be given one."""

import pytest

from tests.support.server import MODEL


@pytest.mark.parametrize("blank", ["   ", "\t\u00a0\u3000", "\u200b"])
def test_a_blank_name_is_refused(http, new_agent, blank):
    agent = new_agent().id
    mcp = {"server_name": blank, "config": {"mcp_server_type": "stdio", "command": "true", "args": []}}
    folder = http.post("/v1/folders/", json={"name": agent}).json()["id"]
    replies = [
        http.post(f"/v1/folders/{folder}/upload", params={"name": blank}, files={"file": ("a.txt", b"text")}),
        http.patch(f"/v1/agents/{agent}", json={"name": blank}),
        http.patch(f"/v1/agents/{agent}/core-memory/blocks/human", json={"label": blank}),
        http.post("/v1/agents/", json={"model": MODEL, "name": blank}),
        http.post("/v1/agents/", json={"model": MODEL, "memory_blocks": [{"label": blank, "value": ""}]}),
        http.post("/v1/blocks/", json={"label": blank, "value": ""}),
        http.post("/v1/folders/", json={"name": blank}),
        http.post("/v1/archives/", json={"name": blank}),
        http.post("/v1/identities/", json={"name": blank, "identifier_key": "k", "identity_type": "user"}),
        http.post("/v1/conversations/", params={"agent_id": agent}, json={"summary": blank}),
        http.post("/v1/schedules", json={"name": blank, "agent": agent, "message": "x", "every": "1d"}),
        http.post("/v1/mcp-servers/", json=mcp),
    ]
    for reply in replies:
        assert (reply.status_code, "only spaces" in reply.text) == (422, True), reply.request.url
