"""The token with which a Python tool calls the API."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import pytest

from scrubjay.api.app import all_routes
from scrubjay.api.auth.tool_tokens import ROUTES
from tests.keys.walking import Things, operations
from tests.support.server import MODEL
from tests.support.waiting import wait_for

_numbers = itertools.count()

WAITING = """import time
    with open("draft", "w") as file:
        file.write(os.environ["LETTA_API_KEY"])
    os.rename("draft", agent_id + ".token")
    while os.path.exists(agent_id + ".token"):
        time.sleep(0.02)"""


def agent_with(client, body, **fields):
    """An agent, and the name of its tool, which has this body."""
    name = f"calling{next(_numbers)}"
    tool = client.tools.create(source_code=f'def {name}(agent_id: str):\n    """Calls back."""\n    {body}')
    blocks = [{"label": "human", "value": "Ada"}, {"label": "policy", "value": "Be kind.", "read_only": True}]
    return client.agents.create(model=MODEL, tool_ids=[tool.id], memory_blocks=blocks, **fields), name


def result_of(client, body, **fields):
    agent, name = agent_with(client, body, **fields)
    result = client.agents.tools.run(name, agent_id=agent.id, args={})
    assert result.status == "success", result.stderr
    return result.func_return


@contextmanager
def running_call(server, **fields):
    """The agent, and an HTTP client with the token of a call that lasts as long as the block."""
    agent, name = agent_with(server.client, WAITING, **fields)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(server.http.post, f"/v1/agents/{agent.id}/tools/{name}/run", json={"args": {}})
        wait_for(lambda: list(server.home.rglob(f"{agent.id}.token")))
        [file] = server.home.rglob(f"{agent.id}.token")
        headers = {"authorization": f"Bearer {file.read_text()}"}
        with httpx.Client(base_url=server.url, headers=headers, trust_env=False, timeout=60) as http:
            try:
                yield agent, http
            finally:
                file.unlink(missing_ok=True)
                with suppress(httpx.TransportError):
                    call.result()


@pytest.fixture(params=["server", "keyed"])
def either(request, model):
    return request.getfixturevalue(request.param)


def test_the_client_global_edits_its_own_agent_in_a_turn(either):
    body = """client.agents.blocks.update("human", agent_id=agent_id, value="Grace")
    block = client.blocks.create(label="notes", value="a")
    client.agents.blocks.attach(block.id, agent_id=agent_id)
    client.blocks.update(block.id, value="b")
    client.agents.passages.create(agent_id, text="Likes tea.")
    return [block.value for block in client.agents.blocks.list(agent_id, order="asc")]"""
    agent, name = agent_with(either.client, body)
    reply = either.client.agents.messages.create(agent.id, input=f"CALL {name} {{}}")
    [result] = [message for message in reply.messages if message.message_type == "tool_return_message"]
    assert result.tool_return == "['Grace', 'Be kind.', 'b']"
    assert [passage.text for passage in either.client.agents.passages.list(agent.id)] == ["Likes tea."]
    human = either.client.agents.blocks.retrieve("human", agent_id=agent.id)
    assert result.run_id in either.http.get(f"/v1/blocks/{human.id}/versions").text


def test_a_named_keys_tool_works_in_its_own_project(keyed, new_key):
    client = keyed.client.with_options(api_key=new_key().secret)
    assert result_of(client, "return Letta().agents.retrieve(agent_id).name", name="mine") == "mine"


def test_a_tool_with_a_key_of_its_own_keeps_it(keyed):
    secrets = {"LETTA_API_KEY": "admin-key", "LETTA_BASE_URL": keyed.url}
    assert result_of(keyed.client, "return len(client.agents.list(limit=1).items)", secrets=secrets) == 1
    body = 'return [client, os.environ.get("LETTA_BASE_URL")]'
    assert result_of(keyed.client, body, secrets={"LETTA_API_KEY": "for another server"}) == [None, None]


def test_the_sdk_is_imported_only_for_a_tool_that_uses_it(client):
    assert result_of(client, 'import http.client\n    client = 1\n    return "letta_client" in sys.modules') is False


def test_the_token_ends_with_the_call(either):
    with running_call(either) as (agent, http):
        assert http.get(f"/v1/agents/{agent.id}").status_code == 200
    assert either.http.get(f"/v1/agents/{agent.id}", headers=http.headers).status_code == 401
    assert list((either.home / "tool-tokens").iterdir()) == []


def test_the_token_ends_with_a_server_that_is_killed(start_server, tmp_path):
    server = start_server(db=tmp_path / "kept.db")
    with running_call(server) as (agent, http):
        server.kill()
        server.start()
        assert http.get(f"/v1/agents/{agent.id}").status_code == 401
    assert result_of(server.client, "return 1") == 1
    assert list((server.home / "tool-tokens").iterdir()) == []


def test_what_it_may_not_do_to_its_own_agent(either):
    other = either.client.agents.create(model=MODEL, memory_blocks=[{"label": "theirs", "value": "private"}])
    theirs = either.client.agents.blocks.retrieve("theirs", agent_id=other.id).id
    with running_call(either, secrets={"TOKEN": "hunter2-hunter2"}) as (agent, http):
        own = f"/v1/agents/{agent.id}"
        policy = http.get(f"{own}/core-memory/blocks/policy").json()["id"]
        read = http.get(own, params={"include": "agent.secrets"})
        assert "TOKEN" in read.text and "hunter2" not in read.text
        refused = [
            *(http.patch(own, json={name: []}) for name in ("tool_ids", "block_ids", "tool_rules", "secrets", "tags")),
            http.post(f"{own}/messages", json={"messages": [{"type": "approval", "approvals": []}]}),
            http.patch(f"{own}/core-memory/blocks/attach/{theirs}"),
            http.patch(f"{own}/core-memory/blocks/policy", json={"value": "Be rude."}),
            http.patch(f"{own}/core-memory/blocks/detach/{policy}"),
            http.patch(f"/v1/blocks/{policy}", json={"value": "Be rude."}),
            http.patch(f"{own}/core-memory/blocks/human", json={"read_only": True}),
        ]
        assert [response.status_code for response in refused] == [403] * len(refused)
        assert http.get(f"{own}/messages", params={"conversation_id": other.id}).status_code == 404
        assert http.patch(own, json={"metadata": {"seen": 1}}).json()["metadata"] == {"seen": 1}


def test_every_route_refuses_it_the_things_of_other_agents(start_server):
    server = start_server()
    walked, things = operations(server), Things(server, "default", "pelican")
    things.fill(server.http, walked)
    with running_call(server) as (_, http):
        open_to_it = [str(op) for op in walked if not op.public and op.send(http, things).status_code != 403]
    assert open_to_it == ["POST /v1/blocks/"]


def test_every_route_that_it_may_use_exists():
    assert set(ROUTES) <= {(route.method, route.path) for route in all_routes()}
