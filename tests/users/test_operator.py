"""An operator reaches every scope: a group's, one in another project, and a specialist's values."""

import pytest

from tests.support.remains import marker
from tests.support.server import MODEL
from tests.users.test_api import ok, refused

HUMAN = [{"label": "human", "value": ""}]


def token_for(http, agent_id, *access):
    policy = [{"id": agent_id, "type": "agent", "access": access}]
    body = {"hostname": "https://example.com", "policy": policy, "user_id": "ada"}
    return {"authorization": "Bearer " + ok(http.post("/v1/client-side-access-tokens", json=body))["token"]}


def test_a_groups_memory_is_read_edited_searched_and_forgotten(server, http, new_agent):
    agent, key = new_agent(memory_blocks=HUMAN).id, "telegram:group:-100"
    chat = ok(http.post("/v1/conversations/", params={"agent_id": agent}, json={"session_key": key}))
    ok(http.post(f"/v1/conversations/{chat['id']}/messages", json={"input": "Code zebra 4455", "streaming": False}))
    assert server.run("memory", "set", agent, "human", "A zebra club.", "--group", key).returncode == 0
    block, named = f"/v1/agents/{agent}/core-memory/blocks/human", {"audience": chat["audience"]}
    assert [ok(http.get(block, params=query))["value"] for query in (named, {})] == ["A zebra club.", ""]
    assert "4455" in server.run("search", agent, "zebra", "--group", chat["audience"]).stdout
    assert "--group KEY" in server.run("forget", agent, "zebra", "--yes").stderr
    assert server.run("forget", agent, "zebra", "--yes", "--group", key).returncode == 0
    assert "zebra" not in http.get(f"/v1/conversations/{chat['id']}/messages").text + http.get(block, params=named).text

    refused(http.get(block, params=named, headers=token_for(http, agent, "read_agent")), 403, "token")
    refused(http.get(block, params=named | {"user_id": "ada"}), 400, "one audience")
    refused(http.get(block, params={"audience": "group:x"}), 422, "audience must be")
    refused(http.post(f"/v1/agents/{agent}/messages", json={"input": "Hi", **named}), 400, "takes no audience")


def test_commands_take_a_project(server, http):
    project = {"x-scrubjay-project": (name := marker().lower())}
    body = {"name": "desk", "model": MODEL, "memory_blocks": HUMAN}
    ok(http.post("/v1/agents/", json=body, headers=project))
    assert server.run("memory", "set", "desk", "human", "Sails.", "--user", name, "--project", name).returncode == 0
    assert name in server.run("users", "list", "--project", name).stdout
    assert name not in server.run("users", "list").stdout


@pytest.mark.parametrize("name", ["user", "userId"])
def test_a_near_miss_of_user_id_is_refused(http, new_agent, name):
    agent, send = new_agent().id, {"input": "I sail.", name: "1042"}
    path = f"/v1/agents/{agent}/messages"
    refused(http.post(path, json=send), 400, "`user_id`")
    refused(http.post(path, json={"input": "I sail."}, params={name: "1042"}), 400, "`user_id`")
    refused(http.post("/v1/messages/batches", json={"requests": [send | {"agent_id": agent}]}), 400, "`user_id`")
    assert "I sail" not in http.get(path).text


def test_a_customer_is_not_told_to_approve(client, http, new_agent):
    source = 'def repay() -> str:\n    """Repays."""\n    return "Done"\n'
    agent = new_agent(tool_ids=[client.tools.upsert(source_code=source, default_requires_approval=True).id]).id
    path, customer = f"/v1/agents/{agent}/messages", token_for(http, agent, "write_messages")
    ok(http.post(path, json={"input": "CALL repay {}"}, headers=customer))
    again = {"input": "Hello?", "user_id": "ada"}
    waiting = http.post(path, json=again, headers=customer)
    refused(waiting, 409, "Send it again once")
    assert waiting.json()["detail"]["code"] == "PENDING_APPROVAL"
    for headers in ({}, token_for(http, agent, "write_messages", "approve")):
        refused(http.post(path, json=again, headers=headers), 409, "Please approve or deny")
