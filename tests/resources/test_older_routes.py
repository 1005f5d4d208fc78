"""The routes that only Letta's older clients and its ecosystem call."""

import sys
import uuid
from pathlib import Path

from tests.support.server import MODEL
from tests.support.waiting import wait_for


def unique():
    return f"n{uuid.uuid4().hex[:10]}"


def test_include_only_adds_for_a_client_that_is_not_the_sdk(api, new_agent):
    id = new_agent(tags=[tag := unique()]).id
    for agent in (
        api("GET", f"/agents/{id}?include=agent.tags"),
        *api("GET", f"/agents/?tags={tag}&include=agent.tags"),
    ):
        assert agent["blocks"] and agent["tools"] and agent["tags"] == [tag]
    lean = api("GET", f"/agents/{id}?include_relationships=tags&include=agent.tools")
    assert (lean["blocks"], bool(lean["tools"]), lean["tags"]) == ([], True, [tag])


def test_an_agent_shows_the_embedder_that_it_uses_and_takes_that_back(api, new_agent):
    config = api("GET", f"/agents/{new_agent().id}")["embedding_config"]
    assert config["handle"].startswith("local/") and config["embedding_dim"] > 0
    assert api("POST", "/agents/", model=MODEL, embedding_config=config)["embedding_config"] == config


def test_sources_are_folders(api, http, new_agent):
    name, agent = f"{unique()}/a b", new_agent().id
    before = api("GET", "/sources/metadata")
    path = f"/sources/{(id := api('POST', '/sources/', name=name)['id'])}"
    file = http.post(f"/v1{path}/upload", files={"file": ("tea.txt", "Boil water.")}).json()["id"]
    wait_for(lambda: api("GET", f"{path}/files/{file}")["processing_status"] == "completed")

    assert api("GET", f"/sources/name/{name}") == api("GET", f"/folders/name/{name}") == id
    assert http.get("/v1/folders/name/nothing").status_code == 404
    assert api("PATCH", path, description="Tea.") == api("GET", path) == api("GET", f"/folders/{id}")
    assert api("GET", "/sources/")[-1]["id"] == id and api("GET", "/sources/count") == before["total_sources"] + 1
    (passage,) = api("GET", f"/folders/{id}/passages")
    assert (passage["text"], passage["file_name"], passage["source_id"]) == ("Boil water.", f"{name}/tea.txt", id)
    assert (api("GET", f"{path}/passages"), api("GET", f"{path}/passages?after={passage['id']}")) == ([passage], [])
    totals = api("GET", "/folders/metadata?include_detailed_per_source_metadata=true")
    assert (totals["total_size"] - before["total_size"], before["sources"]) == (11, [])
    assert totals["sources"][-1]["files"] == [{"file_id": file, "file_name": "tea.txt", "file_size": 11}]

    api("PATCH", f"/agents/{agent}/sources/attach/{id}")
    assert [each["id"] for each in api("GET", f"/agents/{agent}/sources")] == [id]
    assert api("GET", f"{path}/agents") == [agent]
    assert api("PATCH", f"/agents/{agent}/sources/detach/{id}")["sources"] == []
    api("DELETE", f"{path}/{file}")
    assert api("GET", f"{path}/files") == api("GET", f"{path}/passages") == []
    api("DELETE", path)
    assert http.get(f"/v1/folders/{id}").status_code == 404


def test_jobs_are_runs(api, http, new_agent):
    id = api("POST", f"/agents/{new_agent().id}/messages/async", input="SLEEP 60\nSAY Late.")["id"]
    assert id in [job["id"] for job in api("GET", "/jobs/active")]
    assert api("GET", "/jobs/?limit=1")[0]["id"] == id and api("GET", "/jobs/?source_id=source-1") == []
    assert api("PATCH", f"/jobs/{id}/cancel")["status"] == "cancelled"
    assert api("GET", f"/jobs/{id}") == api("GET", f"/runs/{id}") | {"job_type": "run"} == api("DELETE", f"/jobs/{id}")
    assert http.get(f"/v1/runs/{id}").status_code == http.patch(f"/v1/jobs/{id}/cancel").status_code == 404


def test_providers_are_shown_without_keys_and_changed_elsewhere(api, http, model):
    (provider,) = api("GET", "/providers/?name=openai")
    path = f"/providers/{provider['id']}"
    assert (provider["base_url"], provider["api_key"]) == (model.url, None) and api("GET", path) == provider
    assert api("GET", f"/providers/?after={provider['id']}") == api("GET", "/providers/?provider_type=groq") == []
    assert "answers" in api("POST", f"{path}/check")["message"]
    for response in (http.post("/v1/providers/", json={"name": "mine"}), http.delete(f"/v1{path}")):
        assert response.status_code == 501 and "scrubjay.toml" in response.text


def test_mcp_servers_by_name(api, http):
    name, servers = unique(), "/tools/mcp/servers"
    command = {"command": sys.executable, "args": [str(Path(__file__).parents[1] / "tools/mcp_server.py")]}
    config = {"server_name": name, "type": "stdio", **command}
    assert "add" in [tool["name"] for tool in api("POST", f"{servers}/test", **config)["tools"]]
    assert name not in api("GET", servers)
    assert name in [each["server_name"] for each in api("PUT", servers, **config)]
    assert api("GET", servers)[name].items() >= config.items()

    tools = {tool["name"]: tool for tool in api("GET", f"{servers}/{name}/tools")}
    assert tools["add"]["inputSchema"]["required"] == ["a", "b"] and "who.am/i" in tools
    assert api("POST", f"{servers}/{name}/add")["tags"] == [f"mcp:{name}"]
    assert api("POST", f"{servers}/{name}/tools/add/execute", args={"a": 1, "b": 2}) == {"result": "3", "success": True}
    assert api("POST", f"{servers}/{name}/resync") == {"added": [], "updated": [], "deleted": []}
    assert http.post(f"/v1{servers}/{name}/subtract").status_code == 404
    assert api("PATCH", f"{servers}/{name}", stdio_config={"command": "true", "args": []})["command"] == "true"
    assert name not in [each["server_name"] for each in api("DELETE", f"{servers}/{name}")]


def test_agents_are_searched_by_every_condition(api, client, http, new_agent):
    word = unique()
    first, second = new_agent(name=f"{word}-a", tags=[word, "x"]), new_agent(name=f"{word}-b", tags=[word])
    client.templates.create(type="agent", agent_id=second.id, name=word)
    (third,) = client.templates.agents.create(word, agent_name="third").agent_ids

    def found(field, value, operator="eq", **more):
        reply = api("POST", "/agents/search", search=[{"field": field, "operator": operator, "value": value}], **more)
        return [agent["id"] for agent in reply["agents"]], reply["nextCursor"]

    assert found("name", f"{word}-a") == found("tags", [word, "x"], "contains") == ([first.id], None)
    assert found("name", word, "contains", limit=1) == ([second.id], second.id)
    assert found("name", word, "contains", after=second.id) == ([first.id], None)
    assert found("templateName", word) == found("version", f"{word}:1") == ([third], None)
    assert http.post("/v1/agents/search", json={"search": [{"field": "name", "value": ["a"]}]}).status_code == 422


def test_a_round_robin_group_shares_blocks_and_leaves_its_agents(api, client, http, new_agent):
    first, second = new_agent().id, new_agent().id
    block = client.blocks.create(label="plan", value="Tea.").id
    config = {"manager_type": "round_robin", "max_turns": 4}
    group = api("POST", "/groups/", agent_ids=[first], description="", manager_config=config, shared_block_ids=[block])
    assert (group["manager_type"], group["max_turns"], group["shared_block_ids"]) == ("round_robin", 4, [block])
    path = f"/groups/{group['id']}"
    assert api("PATCH", path, agent_ids=[first, second])["max_turns"] == 4
    assert client.agents.blocks.retrieve("plan", agent_id=second).id == block
    assert http.patch(f"/v1{path}", json={"manager_config": {"manager_type": "sleeptime"}}).status_code == 400
    assert http.patch(f"/v1{path}", json={"agent_ids": [f"agent-{uuid.uuid4()}"]}).status_code == 404
    client.agents.delete(first)
    assert api("PATCH", path, description="Two.")["agent_ids"] == [second]
    api("DELETE", path)
    assert api("GET", f"/agents/{second}/groups") == []
