import pytest
from letta_client import BadRequestError, ConflictError, NotFoundError, PermissionDeniedError

from tests.support.server import MODEL

WEATHER = '''
from typing import Literal, Optional
from pydantic import BaseModel

class Place(BaseModel):
    city: str
    zip: Optional[str] = None

def forecast(place: Place, unit: Literal["c", "f"], days: Optional[int] = None) -> str:
    """Tells the weather.

    Args:
        place: Where.
        unit: Which scale.
        days: How far ahead.
    """
    import os
    print("asked")
    return f"{place.city} 20{unit} {os.environ['KEY']} a\\0b\\ud83d"
'''


def source(name, body="return 1"):
    return f'def {name}():\n    """Does it."""\n    {body}'


def returned(client, agent, script):
    reply = client.agents.messages.create(agent.id, input=script)
    return next(message for message in reply.messages if message.message_type == "tool_return_message")


def test_a_python_tool_in_a_turn(client, new_agent):
    tool = client.tools.create(source_code=WEATHER)
    parameters = tool.json_schema["parameters"]
    assert parameters["required"] == ["place", "unit"]
    assert parameters["properties"]["unit"]["enum"] == ["c", "f"]
    assert parameters["properties"]["place"]["properties"].keys() == {"city", "zip"}
    agent = new_agent(tool_ids=[tool.id], secrets={"KEY": "k"})
    result = returned(client, agent, 'CALL forecast {"place": {"city": "Oslo"}, "unit": "c"}')
    assert (result.status, result.tool_return, result.stdout) == ("success", "Oslo 20c k ab\ufffd", ["asked\n"])
    assert client.agents.messages.list(agent.id).items[-2].tool_return == result.tool_return


def test_a_memory_edit_in_a_turn(client, new_agent):
    agent = new_agent()
    result = returned(client, agent, 'CALL memory_insert {"label": "human", "new_string": "Keeps bees."}')
    assert result.tool_return == client.agents.blocks.retrieve("human", agent_id=agent.id).value
    assert result.tool_return == "Name: Ada.\nKeeps bees."


def test_create_overwrites_and_keeps_what_it_does_not_name(client):
    pinned = [{"name": "cowsay", "version": "6.1"}]
    first = client.tools.create(source_code=source("kept"), tags=["a"], pip_requirements=pinned)
    second = client.tools.upsert(source_code=source("kept", "return 2"), extra_body={"idempotent": True})
    assert (second.id, second.tags, second.idempotent) == (first.id, ["a"], True)
    assert [each.model_dump() for each in second.pip_requirements] == pinned
    assert client.tools.update(first.id, return_char_limit=9).source_code.endswith("return 2")
    client.tools.delete(first.id)
    with pytest.raises(NotFoundError):
        client.tools.retrieve(first.id)


def test_a_renamed_tool_still_needs_approval(client, new_agent):
    tool = client.tools.create(source_code=source("risky"), default_requires_approval=True)
    agent = new_agent()
    client.agents.tools.attach(tool.id, agent_id=agent.id)
    client.tools.update(tool.id, source_code=source("riskier"))
    assert (
        client.agents.messages.create(agent.id, input="CALL riskier {}").stop_reason.stop_reason == "requires_approval"
    )
    with pytest.raises(ConflictError):
        client.tools.update(tool.id, source_code=source("memory_insert"))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"source_code": "def refused(:"}, "parse"),
        ({"source_code": "def refused(): pass"}, "docstring"),
        ({"source_type": "typescript"}, "Only Python"),
        ({"pip_requirements": [{"name": "--no-deps"}]}, "package"),
        ({"json_schema": {"name": "has space"}}, "name"),
        ({"json_schema": {"parameters": {"type": "array"}}}, "object"),
    ],
)
def test_a_bad_tool_is_refused(client, fields, cause):
    with pytest.raises(BadRequestError, match=cause):
        client.tools.create(**{"source_code": source("refused")} | fields)
    assert client.tools.list(name="refused").items == []


def test_lists_filter_page_and_count(client, http):
    made = [client.tools.create(source_code=source(f"paged_{n}")).id for n in range(5)]
    assert [tool.id for tool in client.tools.list(search="PAGED_", limit=2, order="asc")] == made
    assert [tool.id for tool in client.tools.list(tool_ids=made[:2])] == made[1::-1]
    assert client.tools.list(names=["paged_1"], exclude_tool_types=["custom"]).items == []
    assert http.get("/v1/tools/count", params={"search": "paged_"}).json() == 5
    builtins = {tool["name"] for tool in http.post("/v1/tools/add-base-tools").json()}
    assert {"send_message", "run_code", "web_search", "fetch_webpage"} <= builtins
    assert {tool.name for tool in client.tools.list(return_only_letta_tools=True)} == builtins


def test_a_users_tool_stands_in_for_a_built_in_until_it_is_deleted(client):
    mine = client.tools.create(source_code=source("memory_finish_edits"))
    assert [tool.tool_type for tool in client.tools.list(name=mine.name)] == ["custom"]
    client.tools.delete(mine.id)
    assert [tool.tool_type for tool in client.tools.list(name=mine.name)] == ["letta_sleeptime_core"]


def test_an_agents_tools(client, http, new_agent):
    tool = client.tools.create(source_code=source("held", "import os; return os.environ['KEY']"))
    agent = new_agent(include_base_tools=False, secrets={"KEY": "k"})
    with pytest.raises(NotFoundError):
        client.agents.tools.run("held", agent_id=agent.id)
    assert client.agents.tools.attach(tool.id, agent_id=agent.id) is None
    assert [each.id for each in client.agents.tools.list(agent.id)] == [tool.id]
    assert client.agents.tools.run("held", agent_id=agent.id).func_return == "k"
    failed = client.agents.tools.run("held", agent_id=agent.id, args={"x": 1})
    assert (failed.status, failed.func_return) == ("error", None) and "no argument x" in failed.stderr[-1]
    for wanted in (True, False):
        client.agents.tools.update_approval("held", agent_id=agent.id, body_requires_approval=wanted)
        assert [rule.type for rule in client.agents.retrieve(agent.id).tool_rules] == ["requires_approval"] * wanted
    assert http.patch(f"/v1/agents/{agent.id}/tools/detach/{tool.id}").json()["tools"] == []


def test_source_runs_without_being_stored(client, http):
    code = "import os\ndef once(n): return [n, os.environ['KEY']]\ndef other(): pass"
    body = {"source_code": code, "name": "once", "args": {"n": 1}, "env_vars": {"KEY": "k"}}
    assert http.post("/v1/tools/run", json=body).json()["tool_return"] == "[1, 'k']"
    assert client.tools.list(name="once").items == []


def test_what_a_key_without_admin_rights_may_not_do(start_server):
    server = start_server(config="[sandbox]\nconfine = false", env={"SCRUBJAY_API_KEY": "an-admin-key-for-tests"})
    assert "not confined" in server.log
    key = server.http.post("/v1/keys/", json={"name": "guest"}).json()["key"]
    guest = server.client.with_options(api_key=key)
    tool = server.client.tools.create(source_code=source("mine"))
    agent = guest.agents.create(model=MODEL, tools=["run_code"])
    stdio = {"mcp_server_type": "stdio", "command": "no-such-command", "args": [], "env": {"KEY": "v"}}
    admins = server.client.mcp_servers.create(server_name="admins", config=stdio)
    for attempt in (
        lambda: guest.tools.create(source_code=source("theirs")),
        lambda: guest.tools.update(tool.id, source_code=source("mine")),
        lambda: guest.agents.tools.run("run_code", agent_id=agent.id, args={"code": "1"}),
        lambda: guest.mcp_servers.create(server_name="a", config=stdio),
        lambda: guest.mcp_servers.create(server_name="b", config={"server_url": server.url}),
        lambda: guest.mcp_servers.update(admins.id, config={"args": ["x"]}),
    ):
        with pytest.raises(PermissionDeniedError):
            attempt()
    assert guest.mcp_servers.retrieve(admins.id).env is None
    assert "only an admin" in returned(guest, agent, 'CALL run_code {"code": "1"}').tool_return
