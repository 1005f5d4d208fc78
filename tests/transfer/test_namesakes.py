"""An import leaves alone the tools and MCP servers that are here, and still gives its agents their own."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.server import MODEL
from tests.transfer.test_agent_files import small_file, unique

MCP_SCRIPT = str(Path(__file__).parents[1] / "tools" / "mcp_server.py")


def source(name, answer):
    """The tool is not the last function, so it has to be found by name."""
    return f'def {name}():\n    """Does it."""\n    return helper()\n\n\ndef helper():\n    return "{answer}"\n'


def add_tool(server, name, answer, **fields):
    schema = {"name": name, "description": "Does it.", "parameters": {"type": "object", "properties": {}}}
    return server.client.tools.create(source_code=source(name, answer), json_schema=schema, **fields)


def new_agent(server, tool, **fields):
    return server.client.agents.create(model=MODEL, tool_ids=[tool.id], include_base_tools=False, **fields).id


def held(server, agent_id):
    return [tool.name for tool in server.client.agents.tools.list(agent_id)]


def call(server, agent_id, name):
    """The tool's result, after approving the call if that is asked for, and whether it was."""
    reply = server.client.agents.messages.create(agent_id, input=f"CALL {name} {{}}")
    if asked := reply.stop_reason.stop_reason == "requires_approval":
        reply = approve(server, agent_id, reply.messages[-1].tool_call.tool_call_id)
    return result_of(reply), asked


def approve(server, agent_id, call_id):
    approvals = [{"type": "approval", "tool_call_id": call_id, "approve": True}]
    return server.client.agents.messages.create(agent_id, messages=[{"type": "approval", "approvals": approvals}])


def result_of(reply):
    return next(message.tool_return for message in reply.messages if message.message_type == "tool_return_message")


def exported(server, agent_id):
    return server.http.get(f"/v1/agents/{agent_id}/export").json()


def imported(upload, server, document, **fields):
    done = upload(server, document, **fields)
    assert done.status_code == 200, done.text
    return done.json()["agent_ids"][0]


def test_a_tool_that_differs_gets_a_free_name_and_keeps_its_rules(server, other, upload):
    name = unique("refund")
    resident = new_agent(other, add_tool(other, name, "ours"))
    rules = [{"type": "requires_approval", "tool_name": name}, {"type": "exit_loop", "tool_name": name}]
    traveller = new_agent(server, add_tool(server, name, "theirs"), tool_rules=rules)
    waiting = server.client.agents.messages.create(traveller, input=f"CALL {name} {{}}").messages[-1]
    document = exported(server, traveller)

    first, second = (imported(upload, other, document) for _ in range(2))
    assert held(other, first) == held(other, second) == [f"{name}_2"]
    assert {rule.tool_name for rule in other.client.agents.retrieve(first).tool_rules} == {f"{name}_2"}
    answered = approve(other, first, waiting.tool_call.tool_call_id)
    assert (result_of(answered), answered.stop_reason.stop_reason) == ("theirs", "tool_rule")
    assert call(other, first, f"{name}_2") == ("theirs", True)
    assert call(other, resident, name) == ("ours", False)

    # It travels on, and can be edited, under its new name.
    assert call(server, imported(upload, server, exported(other, first)), f"{name}_2") == ("theirs", True)
    (tool,) = other.client.agents.tools.list(first)
    assert other.client.tools.update(tool.id, source_code=source(name, "edited")).name == f"{name}_2"
    assert call(other, first, f"{name}_2")[0] == "edited" and call(other, resident, name)[0] == "ours"


def test_the_same_tool_is_shared(server, upload):
    tool = add_tool(server, unique("t"), "same", return_char_limit=99, default_requires_approval=True)
    copy = imported(upload, server, exported(server, new_agent(server, tool)))
    assert [each.id for each in server.client.agents.tools.list(copy)] == [tool.id]


def test_a_tool_named_like_a_built_in_or_like_a_free_name_works(server, upload):
    tools = [
        {"id": f"tool-{number}", "name": name, "source_code": source(name, name), "json_schema": {"name": name}}
        for number, name in enumerate(["fetch_webpage", "fetch_webpage_2"])
    ]
    agent = imported(upload, server, small_file(tool_ids=["tool-0", "tool-1"]) | {"tools": tools})
    assert call(server, agent, "fetch_webpage_3")[0] == "fetch_webpage"
    assert call(server, agent, "fetch_webpage_2")[0] == "fetch_webpage_2"
    assert server.client.tools.list(name="fetch_webpage").items[0].source_code is None


def test_the_servers_policy_and_the_agents_own_follow_a_renamed_tool(server, start_server, upload, model):
    asked, denied, own = names = [unique(word) for word in ("asked", "denied", "own")]
    here = start_server(config=f'[tools]\nask = ["{asked}"]\ndeny = ["{denied}"]')
    for name in names:
        add_tool(here, name, "ours")
    tools = [add_tool(server, name, "theirs").id for name in names]
    body = {"model": MODEL, "tool_ids": tools, "profile": {"tools": {"allow": names, "ask": [own]}}}
    agent = imported(upload, here, exported(server, server.http.post("/v1/agents/", json=body).json()["id"]))
    assert call(here, agent, f"{asked}_2") == call(here, agent, f"{own}_2") == ("theirs", True)
    assert [tool["function"]["name"] for tool in model.requests[-1]["tools"]] == [f"{asked}_2", f"{own}_2"]


def test_the_command_overwrites_only_when_told_to(server, other, tmp_path):
    name, path = unique("t"), tmp_path / "a.af"
    resident = new_agent(other, add_tool(other, name, "ours"))
    path.write_text(json.dumps(exported(server, new_agent(server, add_tool(server, name, "theirs")))))
    assert f"{name}_2" in other.run("import", path).stderr and call(other, resident, name)[0] == "ours"
    assert "can be imported" in other.run("import", path, "--keep-tools", "--dry-run").stderr
    assert "overwritten" in other.run("import", path, "--overwrite-tools").stderr
    assert call(other, resident, name)[0] == "theirs"


def test_a_whole_server_is_copied_beside_tools_of_the_same_names(start_server):
    there, here = start_server(), start_server()
    resident = new_agent(here, add_tool(here, "refund", "ours"))
    traveller = new_agent(there, add_tool(there, "refund", "theirs", default_requires_approval=True))
    waiting = there.client.agents.messages.create(traveller, input="CALL refund {}").messages[-1]
    for _ in range(2):
        done = here.run("import", "--from", there.url)
        assert done.returncode == 0, done.stdout + done.stderr
    assert sorted(tool.name for tool in here.client.tools.list(search="refund")) == ["refund", "refund_2"]
    assert result_of(approve(here, traveller, waiting.tool_call.tool_call_id)) == "theirs"
    assert call(here, traveller, "refund_2") == ("theirs", True)
    assert call(here, resident, "refund") == ("ours", False)


def test_a_templates_agents_get_the_templates_tool(server, other):
    name, template = unique("t"), unique("template")
    resident = new_agent(other, add_tool(other, name, "ours"))
    traveller = new_agent(server, add_tool(server, name, "first", default_requires_approval=True))
    other.client.templates.create(type="agent_file", agent_file=exported(server, traveller), name=template)
    (agent,) = other.client.templates.agents.create(template).agent_ids
    assert call(other, agent, f"{name}_2") == ("first", True)

    add_tool(server, name, "second")
    other.client.templates.update(template, agent_file_json=exported(server, traveller))
    other.client.templates.save(template, migrate_agents=True)
    assert held(other, agent) == [f"{name}_3"] and call(other, agent, f"{name}_3") == ("second", True)
    assert call(other, resident, name) == ("ours", False)


@pytest.mark.parametrize("same", [False, True])
def test_an_mcp_server_is_shared_only_if_it_is_the_same(start_server, upload, same):
    here = start_server()
    config = {"mcp_server_type": "stdio", "command": sys.executable, "args": [MCP_SCRIPT]}
    ours = here.client.mcp_servers.create(server_name="maths", config=config)
    tool = next(tool for tool in here.client.mcp_servers.tools.list(ours.id) if tool.name == "add")
    document = exported(here, new_agent(here, tool))
    if not same:
        document["mcp_servers"][0]["stdio_config"]["args"].insert(0, "-B")
    agents = [imported(upload, here, document, trust=True) for _ in range(2)]
    servers = {each["server_name"]: each["args"] for each in here.http.get("/v1/mcp-servers/").json()}
    assert servers == {"maths": [MCP_SCRIPT]} | ({} if same else {"maths_2": ["-B", MCP_SCRIPT]})
    name = "add" if same else "add_2"
    assert [held(here, agent) for agent in agents] == [[name], [name]]
    assert result_of(here.client.agents.messages.create(agents[0], input=f'CALL {name} {{"a": 2, "b": 3}}')) == "5"
