"""Identities, groups, templates, batches and environments."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from letta_client import APIStatusError, NotFoundError

from tests.support.server import MODEL
from tests.support.waiting import wait_for


def unique():
    return f"n{uuid.uuid4().hex[:8]}"


def test_an_identity_names_agents_and_blocks(client, http, new_agent):
    key, agent, stranger = unique(), new_agent(), new_agent()
    plan = {"key": "plan", "value": "free", "type": "string"}
    body = {"identifier_key": key, "name": "Ada", "identity_type": "user", "properties": [plan]}
    id = http.post("/v1/identities/", json=body).json()["id"]
    assert http.post("/v1/identities/", json=body).status_code == 409
    client.agents.identities.attach(id, agent_id=agent.id)
    http.patch(f"/v1/blocks/{agent.blocks[0].id}/identities/attach/{id}")
    assert [each.id for each in client.agents.list(identifier_keys=[key])] == [agent.id]
    assert [each.id for each in client.blocks.list(identity_id=id)] == [agent.blocks[0].id]
    assert client.agents.retrieve(agent.id, include=["agent.identities"]).identities[0].name == "Ada"

    age = {"key": "age", "value": 36, "type": "number"}
    assert http.patch(f"/v1/identities/{id}", json={"properties": [age]}).json()["properties"] == [plan, age]
    again = http.put("/v1/identities/", json=body | {"name": "Lady Ada", "agent_ids": [stranger.id]}).json()
    assert (again["id"], again["agent_ids"], again["properties"]) == (id, [stranger.id], [plan])
    assert http.patch(f"/v1/identities/{id}", json={"agent_ids": ["agent-none"]}).status_code == 404
    assert [each["id"] for each in http.get(f"/v1/identities/{id}/agents").json()] == [stranger.id]
    assert [each["name"] for each in http.get("/v1/identities/", params={"identifier_key": key}).json()] == ["Lady Ada"]

    before = http.get("/v1/identities/count").json()
    http.delete(f"/v1/identities/{id}")
    assert http.get("/v1/identities/count").json() == before - 1
    assert not client.agents.retrieve(stranger.id, include=["agent.identities"]).identities


def test_a_sleeptime_group_runs_and_other_kinds_are_refused(client, http, new_agent):
    manager, helper = new_agent(), new_agent(agent_type="sleeptime_agent", memory_blocks=[])
    refused = http.post("/v1/groups/", json={"agent_ids": [helper.id], "manager_config": {"manager_type": "dynamic"}})
    assert refused.status_code == 400 and "dynamic group can't run" in refused.json()["detail"]
    config = {"manager_type": "sleeptime", "manager_agent_id": manager.id, "sleeptime_agent_frequency": 1}
    assert http.post("/v1/groups/", json={"agent_ids": [new_agent().id], "manager_config": config}).status_code == 400
    group = http.post("/v1/groups/", json={"agent_ids": [helper.id], "manager_config": config}).json()
    assert [each["id"] for each in http.get(f"/v1/agents/{helper.id}/groups").json()] == [group["id"]]
    assert [block.id for block in client.agents.blocks.list(helper.id)] == [manager.blocks[0].id]
    client.agents.messages.create(manager.id, input="I keep bees.")
    wait_for(lambda: "I keep bees." in str(client.agents.messages.list(helper.id).items))
    assert http.patch(f"/v1/groups/{group['id']}", json={"description": "Night"}).json()["description"] == "Night"
    http.delete(f"/v1/groups/{group['id']}")
    assert not client.agents.retrieve(manager.id).enable_sleeptime
    assert http.get(f"/v1/groups/{group['id']}").status_code == 404


def test_a_template_makes_agents_and_migrates_them(client, http, new_agent):
    folder, name = client.folders.create(name=unique()), unique()
    blocks = [{"label": "human", "value": "Name: {{ name }}."}]
    first = new_agent(system="One.", memory_blocks=blocks, secrets={"KEY": "hush"}, folder_ids=[folder.id])
    client.agents.messages.create(first.id, input="Private talk.")
    client.agents.passages.create(first.id, text="Private fact.")
    assert client.templates.create(type="agent", agent_id=first.id, name=name).latest_version == "1"
    stored = http.get(f"/v1/templates/{name}")
    assert "Private" not in stored.text and "hush" not in stored.text

    def make(version, **fields):
        return http.get(f"/v1/agents/{client.templates.agents.create(version, **fields).agent_ids[0]}").json()

    made = make(f"default/{name}:latest", agent_name="Bo's", memory_variables={"name": "Bo"}, tags=["t"])
    assert (made["name"], made["tags"], made["blocks"][0]["value"]) == ("Bo's", ["t"], "Name: Bo.")
    assert [each["id"] for each in made["sources"]] == [folder.id]
    client.agents.blocks.update("human", agent_id=made["id"], value="Name: Bo. Likes tea.")

    document = stored.json()["agent_file"]
    document["agents"][0] |= {"system": "Two.", "memory_blocks": [{"label": "plan", "value": "For {{name}}."}]}
    client.templates.update(name, agent_file_json=document)
    assert (make(name)["system"], make(f"{name}:current")["system"]) == ("One.", "Two.")

    def migrated(**how):
        client.templates.save(name, migrate_agents=True, **how)
        agent = http.get(f"/v1/agents/{made['id']}").json()
        assert [tool["name"] for tool in agent["tools"]] == [tool["name"] for tool in made["tools"]]
        return agent["system"], [block["value"] for block in agent["blocks"]]

    assert migrated() == ("Two.", ["Name: Bo. Likes tea.", "For Bo."])
    client.templates.rollback(name, version="1")
    harshly = {"preserve_core_memories_on_migration": False, "block_reconciliation_strategy": "reconcile-all"}
    assert migrated(**harshly) == ("One.", ["Name: Bo."])
    assert make(f"{name}:2")["system"] == "Two."
    client.templates.delete(name)
    with pytest.raises(NotFoundError):
        make(name)
    assert client.agents.messages.create(made["id"], input="hi").messages[0].content == "echo: hi"


@pytest.mark.parametrize("wanted", [None, False])
def test_a_migrated_agent_has_the_rules_of_a_new_one(client, http, wanted):
    entry = {"id": "agent-0", "model": MODEL, "agent_type": "memgpt_v2_agent", "include_base_tool_rules": wanted}
    name = client.templates.create(type="agent_file", agent_file={"agents": [entry]}).name
    (id,) = client.templates.agents.create(f"{name}:latest").agent_ids
    before = {(rule.tool_name, rule.type) for rule in client.agents.retrieve(id).tool_rules}
    assert (("send_message", "exit_loop") in before) == (wanted is None)
    client.templates.update(name, agent_file_json={"agents": [entry | {"system": "Two."}]})
    client.templates.save(name, migrate_agents=True)
    after = client.agents.retrieve(id)
    assert (after.system, {(rule.tool_name, rule.type) for rule in after.tool_rules}) == ("Two.", before)


def test_a_template_from_a_file_keeps_no_secret(client, http):
    document = {"agents": [{"id": "agent-0", "name": "a", "model": MODEL, "secrets": {"KEY": "hush"}}]}
    command = {"command": "true", "env": {"KEY": "hush"}}
    server = {"id": "mcp_server-0", "server_name": unique(), "server_type": "stdio", "stdio_config": command}
    document["mcp_servers"] = [server | {"token": "hush"}]
    assert "--trust" in http.post("/v1/templates", json={"type": "agent_file", "agent_file": document}).text
    trust = {"extra_body": {"trust": True}}
    made = client.templates.create(type="agent_file", agent_file=document, **trust)
    assert "hush" not in http.get(f"/v1/templates/{made.name}").text
    assert ["will run `true`" in text for text in made.warnings] == [True]
    document["tools"] = [{"id": "tool-0", "name": "empty"}]
    assert "empty was left out" in client.templates.update(made.name, agent_file_json=document, **trust).warnings[0]
    assert http.post("/v1/templates", json={"type": "agent_file", "agent_file": {"x": 1}}).status_code == 400


@pytest.fixture
def callbacks():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}/", received
        listener.shutdown()


def test_a_batch_runs_every_turn_and_calls_back_once(http, new_agent, callbacks):
    (url, received), ids = callbacks, [new_agent().id, new_agent().id]
    requests = [{"agent_id": id, "input": f"to {n}"} for n, id in enumerate([*ids, ids[0]])]
    lost = http.post("/v1/messages/batches", json={"requests": [*requests, {"agent_id": "nobody", "input": "x"}]})
    assert lost.status_code == 404 and http.get("/v1/runs/", params={"agent_id": ids[0]}).json() == []
    id = http.post("/v1/messages/batches", json={"requests": requests, "callback_url": url}).json()["id"]
    wait_for(lambda: received)
    assert [(each["job_id"], each["status"]) for each in received] == [(id, "completed")]
    rows = http.get(f"/v1/messages/batches/{id}/messages", params={"agent_id": ids[0], "order": "asc"}).json()
    assert [row["content"][0]["text"] for row in rows["messages"]] == ["to 0", "echo: to 0", "to 2", "echo: to 2"]
    assert http.get("/v1/messages/batches").json()[0]["id"] == id


@pytest.mark.parametrize("by", ["otid", "header"])
def test_a_batch_that_is_sent_again_runs_once(http, new_agent, by):
    agent_id, headers = new_agent().id, {"idempotency-key": unique()} if by == "header" else {}

    def send(count):
        said = [{"role": "user", "content": f"to {n}", "otid": None if headers else f"o{n}"} for n in range(count)]
        requests = [{"agent_id": agent_id, "messages": [message]} for message in said]
        return http.post("/v1/messages/batches", json={"requests": requests}, headers=headers)

    first = send(2).json()
    assert send(2).json()["id"] == first["id"]
    overlapping = send(3)
    assert overlapping.status_code == 409 and first["run_ids"][0] in overlapping.text
    assert len(http.get("/v1/runs/", params={"conversation_id": agent_id}).json()) == 2


def test_a_batch_can_turn_thinking_off(start_server, model):
    lab = f'[providers.lab]\nbase_url = "{model.url}"\nmodels = ["thinker"]'
    http = start_server(
        config=f'{lab}\n[agents.a]\nmodel = "lab/thinker"\nmodel_settings.reasoning_effort = "high"'
    ).http
    requests = [{"agent_id": "a", "input": "hi", "enable_thinking": on} for on in ("false", "true")]
    id = http.post("/v1/messages/batches", json={"requests": requests}).json()["id"]
    wait_for(lambda: http.get(f"/v1/messages/batches/{id}").json()["status"] == "completed")
    assert [request["reasoning_effort"] for request in model.requests] == ["none", "high"]


def test_a_batch_can_be_cancelled(http, new_agent):
    requests = [{"agent_id": new_agent().id, "input": "WAIT never"}] * 2
    id = http.post("/v1/messages/batches", json={"requests": requests}).json()["id"]
    http.patch(f"/v1/messages/batches/{id}/cancel")
    assert http.get(f"/v1/messages/batches/{id}").json()["status"] == "cancelled"


def test_environments_say_why_they_are_missing(client):
    with pytest.raises(APIStatusError, match="hosted") as caught:
        client.environments.list()
    assert caught.value.status_code == 501
