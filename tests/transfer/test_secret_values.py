"""A known secret stays behind wherever in an agent it stands."""

import json

import pytest

from tests.support.server import MODEL, Server

OWN, SHARED, SERVERS, MCP = "hush-own-1", "hush-project-2", "hush-server-3", "hush-in-an-argument-4"
SOURCE = f'def pay() -> int:\n    """Pays."""\n    return len("{OWN}")\n'


@pytest.fixture(scope="module")
def home(tmp_path_factory, model_server):
    with Server(tmp_path_factory.mktemp("home"), model_server.url, env={"EXA_API_KEY": SERVERS}) as server:
        assert server.run("secrets", "set", "SHARED", input=SHARED).returncode == 0
        yield server


@pytest.fixture
def agent(home, model):
    return home.client.agents.create(
        model=MODEL,
        system=f"Use {SHARED}.",
        timezone="Europe/Berlin",
        secrets={"KEY": OWN, "TZ": "Europe/Berlin", "ROLE": "assistant"},
        metadata={"client_id": OWN},
        memory_blocks=[{"label": "human", "value": f"Her key is {OWN}."}],
        tool_ids=[home.client.tools.upsert(source_code=SOURCE).id],
    ).id


def test_an_export_masks_them_and_can_still_be_imported(home, agent, other, upload):
    home.client.agents.messages.create(agent, input=f"SAY {OWN} {SHARED} {SERVERS}")
    home.client.agents.passages.create(agent, text=f"Keep {SERVERS}.")
    exported = home.client.agents.export_file(agent)
    assert "hush" not in exported
    done = upload(other, exported.encode()).raise_for_status().json()
    assert "The tool pay has [secret] in place of a secret's value." in done["warnings"]
    (copy,) = done["agent_ids"]
    assert other.client.agents.retrieve(copy).timezone == "Europe/Berlin"
    said = [m.content for m in other.client.agents.messages.list(copy) if m.message_type == "assistant_message"]
    assert said == ["[secret] [secret] [secret]"]


@pytest.mark.parametrize(
    "entry",
    [
        {"server_type": "stdio", "stdio_config": {"command": "true", "args": ["--api-key", MCP, "--sort-key", "name"]}},
        {"server_type": "stdio", "stdio_config": {"command": "true", "args": [f"--token={MCP}", "name"]}},
        {"server_type": "streamable_http", "server_url": f"http://127.0.0.1:1/{SHARED}/name"},
    ],
)
def test_an_mcp_servers_arguments_and_path_are_masked(home, agent, upload, entry):
    name = f"remote{len(str(entry))}"
    document = json.loads(home.client.agents.export_file(agent))
    document["agents"][0]["tool_ids"] = ["tool-99"]
    document["tools"] = [{"id": "tool-99", "name": name, "tool_type": "external_mcp", "tags": [f"mcp:{name}"]}]
    document["mcp_servers"] = [entry | {"id": "mcp_server-0", "server_name": name}]
    (id,) = upload(home, document, trust=True).raise_for_status().json()["agent_ids"]
    (server,) = json.loads(home.client.agents.export_file(id))["mcp_servers"]
    shown = server.get("server_url") or " ".join(server["stdio_config"]["args"])
    assert "hush" not in shown and "[secret]" in shown and shown.endswith("name")


def test_a_template_hands_none_on_and_its_agents_tools_work(home, agent):
    home.client.templates.create(type="agent", agent_id=agent, name="payer")
    assert "hush" not in home.http.get("/v1/templates/payer").raise_for_status().text
    (made,) = home.client.templates.agents.create("payer:latest").agent_ids
    assert home.client.agents.blocks.retrieve("human", agent_id=made).value == "Her key is [secret]."
    assert home.client.agents.messages.create(made, input="CALL pay {}").messages[1].tool_return == str(len(OWN))


def test_a_webhooks_path_stays_on_this_server(home, agent, other, upload):
    profile = {"delivery": {"to": "http://ada:hush@127.0.0.1:1/services/hush?sig=hush"}}
    home.http.patch(f"/v1/agents/{agent}", json={"profile": profile}).raise_for_status()
    exported = home.client.agents.export_file(agent)
    assert "hush" not in exported and "http://127.0.0.1:1/[secret]" in exported
    assert any("The profile of" in each for each in upload(other, exported.encode(), trust=True).json()["warnings"])
    home.client.templates.create(type="agent", agent_id=agent, name="reporter")
    assert "hush" not in home.http.get("/v1/templates/reporter").raise_for_status().text
    (made,) = home.client.templates.agents.create("reporter:latest").agent_ids
    assert home.http.get(f"/v1/agents/{made}").json()["profile"] == profile
