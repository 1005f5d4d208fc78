"""What Letta tolerates in an agent file costs a warning, not the agent."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.domain.errors import Invalid
from scrubjay.letta.agent_input import AgentCreate
from scrubjay.transfer.agent_file.leftovers import Leftovers
from tests.transfer.test_agent_files import small_file, tool_entry, unique
from tests.transfer.views import listed

APPROVAL = {"type": "requires_approval", "tool_name": "memory_insert"}
ROWS = small_file()["agents"][0]["messages"]
SLEEP = {"manager_type": "sleeptime", "manager_agent_id": "agent-0"}


@pytest.mark.parametrize(
    ("agent", "rest", "warning"),
    [
        ({"tool_rules": [{"type": "exit_loop", "tool_name": ""}, APPROVAL]}, {}, "Tool rule 1"),
        ({"tool_rules": [APPROVAL, {"type": "constrain_child_tools", "tool_name": "a"}]}, {}, "needs children"),
        ({"tool_rules": [APPROVAL, {"type": "conditional", "tool_name": "a"}]}, {}, "Tool rule 2"),
        ({"memory_blocks": [{"label": "human", "value": "Another."}]}, {}, "second block human"),
        ({"timezone": "Mars/Olympus"}, {}, "time zone"),
        ({"timezone": ""}, {}, "timezone"),
        ({"max_files_open": -1}, {}, "max_files_open"),
        ({"embedding_config": {"embedding_chunk_size": 0}}, {}, "embedding_chunk_size"),
        ({"llm_config": {"model": "gpt-4o-mini", "context_window": 0}}, {}, "llm_config.context_window"),
        ({"tags": ["kept", None]}, {}, "tags.1"),
        ({"secrets": {"": "", "KEY": "v"}}, {}, "A secret of agent-0"),
        ({"initial_message_sequence": [{"approve": True, "approval_request_id": "x"}]}, {}, "initial_message_sequence"),
        ({"created_at": "0001-01-01T00:00:00Z"}, {}, "created_at"),
        ({"messages": [*ROWS, {"id": "message-3", "role": "function"}]}, {}, "message-3"),
        ({"messages": [*ROWS[:2], ROWS[2] | {"created_at": "yesterday"}]}, {}, "created_at of message-2"),
        ({}, {"blocks": [{"id": "block-0", "label": "human", "value": "Åse", "limit": -1}]}, "limit of block-0"),
        ({"tool_ids": ["tool-0"]}, {"tools": [{"id": "tool-0", "name": ""}]}, "tool-0 was left out"),
        ({}, {"mcp_servers": [{"id": "mcp_server-0", "server_name": "a", "server_type": "ws"}]}, "mcp_server-0 was"),
        ({}, {"groups": [{"id": "group-0", "agent_ids": ["agent-0"], "manager_config": SLEEP}]}, "manager of group-0"),
    ],
)
def test_a_leftover_is_left_out_with_a_warning(server, upload, agent, rest, warning):
    done = upload(server, small_file(**{"tool_rules": [APPROVAL]} | agent) | rest).json()
    assert any(warning in text and "left out" in text for text in done["warnings"]), done
    (id,) = done["agent_ids"]
    stored = server.http.get(f"/v1/agents/{id}").json()
    assert [block["value"] for block in stored["blocks"]] == ["Åse"]
    assert [rule["type"] for rule in stored["tool_rules"]] == ["requires_approval"]
    assert [message["content"] for message in listed(server.client, id)[1:]] == ["Grüße 🐦", "Hello."]


def test_a_tool_whose_schema_lists_agent_state_still_runs(server, upload):
    tool = tool_entry(name := unique("t"))
    tool["source_code"] = f"def {name}(agent_state):\n    return agent_state.memory.get_block('human').value"
    parameters = {"type": "object", "properties": {"agent_state": {"type": "any"}}, "required": ["agent_state"]}
    tool["json_schema"] = {"name": name, "description": "Reads.", "parameters": parameters}
    (id,) = upload(server, small_file(tool_ids=["tool-0"]) | {"tools": [tool]}).json()["agent_ids"]
    assert server.client.agents.messages.create(id, input=f"CALL {name} {{}}").messages[1].tool_return == "Åse"


JSON = st.recursive(
    st.none() | st.integers(-1, 2) | st.text("a", max_size=1),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "model", "a.b"]), inner),
    max_leaves=4,
)


@settings(max_examples=150)
@given(st.dictionaries(st.sampled_from(AgentCreate.__struct_fields__), JSON, max_size=3))
def test_nothing_is_left_out_silently_and_the_entry_is_not_changed(entry):
    warnings, before = [], json.dumps(entry)
    try:
        _, cleaned = Leftovers(warnings).cleaned(entry, AgentCreate, "agent-0")
    except Invalid as error:
        assert "agent-0 is not valid" in str(error)
    else:
        assert bool(warnings) == (cleaned != entry) and cleaned.get("profile") == entry.get("profile")
    assert json.dumps(entry) == before


def test_an_mcp_servers_folder_and_login_settings_travel(server, other, upload, tmp_path):
    oauth = {"client_id": "jay", "issuer": f"{server.url}/login", "scopes": ["read"]}
    local = {"server_type": "stdio", "stdio_config": {"command": "true"}, "cwd": str(tmp_path)}
    remote = {"server_type": "streamable_http", "server_url": f"{server.url}/nothing", "oauth": oauth}
    names = [unique("s"), unique("s")]
    document = small_file(tool_ids=["tool-0", "tool-1"]) | {"mcp_servers": [], "tools": []}
    for n, (name, entry) in enumerate(zip(names, (local, remote), strict=True)):
        document["mcp_servers"].append(entry | {"id": f"mcp_server-{n}", "server_name": name})
        document["tools"].append(
            {"id": f"tool-{n}", "name": name, "tool_type": "external_mcp", "tags": [f"mcp:{name}"]}
        )
    (id,) = upload(server, document, trust=True).json()["agent_ids"]
    stored = server.http.get("/v1/tools/mcp/servers").json()[names[1]]["id"]
    server.http.patch(f"/v1/mcp-servers/{stored}", json={"config": {"client_secret": "hush"}}).raise_for_status()

    exported = server.client.agents.export_file(id)
    refusal = upload(other, exported.encode()).json()["detail"]
    assert f"in {tmp_path}" in refusal and f"by way of {oauth['issuer']}" in refusal and "hush" not in exported
    upload(other, exported.encode(), trust=True).raise_for_status()
    there = other.http.get("/v1/tools/mcp/servers").json()
    assert there[names[0]]["cwd"] == str(tmp_path) and there[names[1]]["oauth"].items() >= oauth.items()
