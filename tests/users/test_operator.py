"""An operator reaches every scope: a group's, one in another project, and a specialist's values."""

import json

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


@pytest.mark.parametrize(("user", "order"), [("ada", 1), ("ada", -1), (None, 1)])
def test_a_specialists_values_are_shown_edited_and_exported(server, model, user, order):
    def api(project, method, path, **options):
        return ok(server.http.request(method, f"/v1{path}", headers={"x-scrubjay-project": project}, **options))

    def say(project, agent, text):
        api(project, "POST", f"/agents/{agent}/messages", json={"input": text, "user_id": user})

    def memory(*arguments):
        return server.run("memory", *arguments, "--project", old, *(("--user", user) if user else ()))

    old, new = marker().lower(), marker().lower()
    triage, refunds = (
        api(old, "POST", "/agents/", json={"name": name, "model": MODEL, "memory_blocks": blocks})["id"]
        for name, blocks in (("triage", HUMAN), ("refunds", [{"label": "customer", "value": ""}]))
    )
    api(old, "POST", f"/agents/{triage}/navigation", json={"to": "refunds", "name": "pass_on", "emit_message": "Hi"})
    say(old, triage, "CALL pass_on {}")
    say(old, triage, 'CALL memory_insert {"label": "customer", "new_string": "Wants cash"}')
    assert "Wants cash" in memory("list", "triage").stdout
    assert not user or "triage" in memory("list", "refunds").stderr
    assert memory("set", "triage", "customer", "Wants a voucher").returncode == 0
    assert memory("show", "triage", "customer").stdout == "Wants a voucher\n"

    files = [api(old, "GET", f"/agents/{id}/export") for id in (triage, refunds)]
    assert "Wants" not in json.dumps([files[1], files[0]["blocks"]])
    done = [
        api(new, "POST", "/agents/import", files={"file": json.dumps(file)}, data={"append_copy_suffix": "false"})
        for file in files[::order]
    ]
    assert ["not in use" in str(each["warnings"]) for each in done] == [order == 1, False]
    copy = done[::order][0]["agent_ids"][0]
    (value,) = api(new, "GET", "/blocks/", params={"scope_agent_id": copy} | ({"user_id": user} if user else {}))
    assert (value["scope_agent_id"], value["value"]) == (copy, "Wants a voucher")
    assert "Wants cash" in str(api(new, "GET", f"/blocks/{value['id']}/versions"))
    assert len(api(new, "GET", "/blocks/?show_hidden_blocks=true")) == 2
    api(new, "POST", f"/agents/{copy}/navigation", json={"to": "refunds", "name": "pass_on", "emit_message": "Hi"})
    chat = api(new, "POST", f"/conversations/?agent_id={copy}", json={"user_id": user})["id"]
    for text in ("CALL pass_on {}", "Hello"):
        api(new, "POST", f"/conversations/{chat}/messages", json={"input": text, "streaming": False})
    assert "Wants a voucher" in model.requests[-1]["messages"][0]["content"]
