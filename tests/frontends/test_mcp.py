"""The official client against `/mcp` and `scrubjay mcp serve`."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from tests.support import facts
from tests.support.remains import marker, remains
from tests.support.server import MODEL, environment, with_test_defaults
from tests.support.waiting import until

READERS = {"recall", "read_blocks"}
ALL = {*READERS, "remember", "forget", "edit_block", "ask"}


class Tools:
    def __init__(self, client):
        self.client = client

    async def names(self):
        return {tool.name for tool in (await self.client.list_tools()).tools}

    async def __call__(self, name, **arguments):
        result = await self.client.call_tool(name, arguments)
        assert not result.is_error, result.content[0].text
        return result.content[0].text if name == "ask" else json.loads(result.content[0].text)

    async def refusal(self, name, **arguments):
        result = await self.client.call_tool(name, arguments)
        assert result.is_error, result.content[0].text
        return result.content[0].text

    async def found(self, query):
        return {each["text"]: each for each in await self("recall", query=query)}


@pytest.fixture
def connect(server):
    @asynccontextmanager
    async def connect(query, headers=None, mode="auto"):
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, verify=False, timeout=60) as http,
            Client(streamable_http_client(f"{server.url}/mcp?agent={query}", http_client=http), mode=mode) as client,
        ):
            yield Tools(client)

    return connect


def say(api, agent_id, text, **fields):
    return api("POST", f"/agents/{agent_id}/messages", input=text, **fields)["messages"][-1]["content"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_client_and_the_agent_share_one_memory(connect, api, agent_id, mode):
    async with connect(agent_id, mode=mode) as tools:
        listed = (await tools.client.list_tools()).tools
        assert {tool.name for tool in listed} == ALL and "recall" in tools.client.instructions
        assert {tool.name for tool in listed if tool.annotations.read_only_hint} == READERS

        await tools("remember", text="Deploys go out on Thursdays.")
        assert "Thursdays" in say(api, agent_id, 'CALL conversation_search {"query": "deploys"}')
        assert "Thursdays" not in say(api, agent_id, 'CALL conversation_search {"query": "deploys"}', user_id="bo")

        say(api, agent_id, 'CALL memory_insert {"label": "human", "new_string": "Keeps bees."}\nSAY Honey is nice.')
        assert (await tools.found("bees"))["Keeps bees."]["label"] == "human"
        assert (await tools.found("honey"))["Honey is nice."]["kind"] == "assistant message"

        await tools("edit_block", label="human", new_text="Drinks tea.")
        await tools("edit_block", label="human", old_text="bees", new_text="goats")
        assert (await tools("read_blocks", label="human"))[0]["value"] == "Keeps goats.\nDrinks tea."
        assert await tools("ask", message="Hello") == "echo: Hello"


async def test_a_turn_that_recalls_is_shown_what_was_remembered(connect, api, model):
    agent_id = api("POST", "/agents/", model=MODEL, profile={"recall": 3})["id"]
    async with connect(agent_id) as tools:
        await tools("remember", text="The staging database is called pelican.")
    say(api, agent_id, "What is the staging database called?")
    assert "pelican" in str(model.requests[-1])


async def test_forgetting_leaves_no_byte(connect, server, api, agent_id):
    saved, said, noted = marker(), marker(), marker()
    async with connect(agent_id) as tools:
        passage = await tools("remember", text=f"The alarm code of the old shed is {saved}.")
        assert saved in say(api, agent_id, 'CALL conversation_search {"query": "alarm code"}')
        assert (await tools("forget", **passage))["copies_erased"] > 0
        assert "no memory with the id" in await tools.refusal("forget", **passage)

        say(api, agent_id, f"The key lies under {said}.\nSAY Noted.")
        [message] = (await tools.found(said)).values()
        await tools("forget", id=message["id"])

        await tools("edit_block", label="human", new_text=f"Likes tea.\nHides cash in {noted}.")
        line = (await tools.found(noted))[f"Hides cash in {noted}."]
        assert "a sentence of the block" in await tools.refusal("forget", id=line["id"])
        await tools("forget", id=line["id"], text=line["text"])
        assert (await tools("read_blocks", label="human"))[0]["value"] == "Likes tea.\n[forgotten]"
    assert [remains(server, text) for text in (saved, said, noted)] == [set()] * 3


async def test_a_forgotten_fact_is_not_recalled_from_its_message(connect, api, model):
    model.answer = facts.answer
    agent_id = api("POST", "/agents/", model=MODEL, profile={"facts": True})["id"]
    async with connect(agent_id) as tools:
        await tools("ask", message="My city is Bergen.")
        api("POST", f"/agents/{agent_id}/facts/extract")
        await tools("forget", id=(await tools.found("city"))[facts.wording("city", "Bergen")]["id"])
        assert "Bergen" not in str(await tools.found("city Bergen"))


async def test_a_read_only_key_gets_only_the_tools_that_read(connect, api, agent_id):
    key = api("POST", "/keys/", name=marker(), project="default", rights="read")["key"]
    async with connect(agent_id, {"authorization": f"Bearer {key}"}) as tools:
        assert await tools.names() == READERS and "remember" not in tools.client.instructions
        assert not any(block["writable"] for block in await tools("read_blocks"))
        for name in ALL - READERS:
            assert await tools.refusal(name) == "This key is read-only."


async def test_a_token_or_user_reaches_only_its_own_scope_and_rights(connect, http, api, agent_id, token_for):
    [manual] = api("POST", f"/agents/{agent_id}/archival-memory", text="Herons are grey.")
    async with connect(f"{agent_id}&user_id=bo") as bo, connect(agent_id) as owner:
        theirs = [await each("remember", text="Herons are my secret.") for each in (bo, owner)]
        await bo("ask", message="Herons, in secret")
        theirs.append((await bo.found("herons"))["Herons, in secret"])
        assert "no memory" in await owner.refusal("forget", id=theirs[0]["id"])
        assert "no memory" in await owner.refusal("forget", id=theirs[2]["id"])

    async with connect(agent_id, token_for(agent_id, "read_agent", "write_agent")) as ada:
        assert await ada.names() == ALL - {"ask"}
        assert "write_messages" in await ada.refusal("ask", message="Hello")
        say(api, agent_id, "Herons again", user_id="ada")  # the token can't read messages
        assert list(await ada.found("herons")) == ["Herons are grey."]
        for each in (*theirs, manual):
            await ada.refusal("forget", id=each["id"])
        assert "all users share it" in await ada.refusal("edit_block", label="policy", new_text="Free bikes.")
        await ada("edit_block", label="human", new_text="Ada.")
        await ada("forget", **await ada("remember", text="Mine."))
    assert api("GET", f"/agents/{agent_id}/core-memory/blocks/human")["value"] == ""

    async with connect(agent_id, token_for(agent_id)) as ada:
        assert await ada.names() == {"ask"}
    for named in ("expert", "nobody"):
        assert http.post(f"/mcp?agent={named}", headers=token_for(agent_id)).status_code == 403


async def test_ask_tells_of_files_approvals_failures_and_budgets(connect, http, api, agent_id):
    async with connect(agent_id) as tools:
        sent = await tools("ask", message='CALL send_file {"name": "b.txt", "text": "Hello"}')
        assert http.get(sent.rpartition(" ")[2].rstrip("]")).text == "Hello"
        asked = 'CALL send_file {"name": "a.txt", "text": "Hi"}\nCALL send_file {"name": "a.zip", "text": "Hi"}'
        _, text, other = (await tools.client.call_tool("ask", {"message": asked})).content
        assert (text.resource.text, other.resource.blob) == ("Hi", "SGk=")
        assert "400" in await tools.refusal("ask", message="FAIL 400")
    async with connect(f"{agent_id}&user_id=bo") as tools:
        waits = await tools("ask", message='CALL archival_memory_insert {"content": "Tea."}')
        assert "archival_memory_insert waits for a person's approval" in waits
        assert "waiting for approval" in await tools.refusal("ask", message="Well?")
    api("PATCH", f"/agents/{agent_id}", profile={"budget": {"daily_usd": 1e-9}})
    async with connect(agent_id) as tools:
        assert "budget" in await tools.refusal("ask", message="Hello")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_cancelling_a_call_cancels_its_turn(connect, api, model, agent_id, mode):
    async with connect(agent_id, mode=mode) as tools:
        asking = asyncio.create_task(tools("ask", message="WAIT ever\nSAY Late."))
        await until(lambda: model.requests)
        asking.cancel()
        await until(lambda: api("GET", f"/runs/?agent_id={agent_id}")[0]["status"] == "cancelled", 20)
        assert await tools("ask", message="SAY Next.") == "Next."


async def test_bad_input(connect, server, http, agent_id):
    async with connect(agent_id) as tools:
        assert "`text`" in await tools.refusal("remember")
        assert "user_id" in await tools.refusal("remember", text="Tea.", user_id="bo")
        assert "needs some text" in await tools.refusal("remember", text=" \0")
        assert "<= 50" in await tools.refusal("recall", query="tea", limit=51)
        assert "no block labelled" in await tools.refusal("edit_block", label="none", new_text="a")
        assert "its limit is" in await tools.refusal("edit_block", label="human", new_text="a" * 200_000)
        with pytest.raises(MCPError, match="no tool named"):
            await tools("dance")

    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    for method, query, body, status, code in [
        ("POST", agent_id, b"{", 400, -32700),
        ("POST", agent_id, b" " * (5 << 20), 413, -32600),
        ("POST", "nobody", b"{}", 404, -32600),
        ("POST", "", b"{}", 400, -32600),
        ("POST", f"{agent_id}&user=bo", b"{}", 400, -32600),
        ("GET", agent_id, b"", 405, -32600),
    ]:
        response = http.request(method, f"/mcp?agent={query}", content=body, headers=headers)
        assert (response.status_code, response.json()["error"]["code"]) == (status, code), response.text
    assert http.post(f"/mcp?agent={agent_id}", headers={"origin": "https://other.example"}).status_code == 403


async def test_stdio_starts_the_server_and_outlives_it(tmp_path, model):
    (tmp_path / "scrubjay.toml").write_text(with_test_defaults(f'[agents.jay]\nmodel = "{MODEL}"\n'))
    env = environment(tmp_path, model.url)

    async def scrubjay(*args):
        options = {"env": env, "stdin": asyncio.subprocess.DEVNULL, "stderr": asyncio.subprocess.PIPE}
        process = await asyncio.create_subprocess_exec(sys.executable, "-m", "scrubjay", *args, **options)
        return (await process.communicate())[1].decode()

    command = StdioServerParameters(command=sys.executable, args=["-m", "scrubjay", "mcp", "serve"], env=env)
    try:
        async with Client(command, mode="legacy") as client:
            tools = Tools(client)
            assert await tools.names() == ALL and "jay" in client.instructions
            await tools("remember", text="Grüße aus Köln.")
            await scrubjay("stop")
            assert "Grüße aus Köln." in await tools.found("Köln")
            assert "empty" in await tools.refusal("ask", message="")

            asking = asyncio.create_task(tools("ask", message="WAIT ever\nSAY Late."))
            await until(lambda: model.requests)
            asking.cancel()
            assert await tools("ask", message="SAY Next.") == "Next."
        assert "No agent is named 'nobody'" in await scrubjay("mcp", "serve", "--agent", "nobody")
    finally:
        await scrubjay("stop")


async def test_recall_dates_in_the_servers_zone_if_the_agent_has_none(start_server):
    zone = "Etc/GMT-14" if datetime.now(UTC).hour >= 11 else "Etc/GMT+12"  # one whose date is not UTC's
    server = start_server(env={"TZ": zone})
    agent = server.client.agents.create(model=MODEL)
    (passage,) = server.client.agents.passages.create(agent.id, text="Figs ripen.")
    async with (
        httpx2.AsyncClient(trust_env=False) as http,
        Client(streamable_http_client(f"{server.url}/mcp?agent={agent.id}", http_client=http)) as client,
    ):
        found = await Tools(client).found("figs")
    assert found["Figs ripen."]["date"] == str(passage.created_at.astimezone(ZoneInfo(zone)).date())
