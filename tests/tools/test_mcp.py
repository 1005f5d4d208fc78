import asyncio
import gzip
import json
import os
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LocalServer
from hypothesis import given
from hypothesis import strategies as st
from letta_client import BadRequestError, ConflictError, NotFoundError

from scrubjay.domain.errors import Forbidden
from scrubjay.domain.mcp import McpServer, headers_for
from scrubjay.domain.records import new_id
from scrubjay.store import mcp_servers
from scrubjay.store.connect import open_database
from scrubjay.store.sql import Store
from scrubjay.tools.mcp.endpoint import McpFailure
from scrubjay.tools.mcp.refresh import refresh_tools
from scrubjay.tools.mcp.stdio import StdioServer
from scrubjay.tools.schemas.json_schema import fitted
from scrubjay.tools.settings import McpSettings
from tests.support.waiting import until

SCRIPT = str(Path(__file__).with_name("mcp_server.py"))
STDIO = {"transport": "stdio", "command": sys.executable, "args": (SCRIPT,)}


@pytest.fixture(scope="module")
def real_url():
    with subprocess.Popen([sys.executable, SCRIPT, "0"], stdout=subprocess.PIPE) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        process.kill()


@pytest.fixture
async def stand_in():
    """A server of the older, session-based protocol that can be told to misbehave."""
    either = {"type": "object", "properties": {"id": {"type": ["string", "number"]}}}
    state = {"session": "1", "calls": 0, "tools": [{"name": "get", "inputSchema": either}]}
    finished = asyncio.Event()

    async def answer(request):
        if "status" in state:
            return web.Response(status=state["status"])
        message = await request.json()
        if message["method"] != "initialize" and request.headers.get("mcp-session-id") != state["session"]:
            return web.Response(**state.get("lost", {"status": 404 if "mcp-session-id" in request.headers else 400}))
        if message["method"] == "tools/call" and "instead" in state:
            return await state.pop("instead")(request)
        if "id" not in message:
            return web.Response(status=202)
        state["calls"] += message["method"] == "tools/call"
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
        state["params"] = message.get("params")
        content = state.get("content", [{"type": "text", "text": "a\0b"}])
        called = {"content": content} | state.get("result", {})
        result = {"initialize": hello, "tools/list": {"tools": state["tools"]}, "tools/call": called, "ping": {}}
        state["hellos"] = state.get("hellos", 0) + (message["method"] == "initialize")
        event = f"data: {json.dumps({'jsonrpc': '2.0', 'id': message['id'], 'result': result[message['method']]})}\n\n"
        response = web.StreamResponse(headers={"content-type": "text/event-stream", "mcp-session-id": state["session"]})
        await response.prepare(request)
        cut = state.pop("cut", None)
        await response.write(event[: -12 if cut else None].encode())
        if cut == "hold":
            await finished.wait()
        return response

    app = web.Application()
    app.router.add_post("/", answer)
    async with LocalServer(app, host="127.0.0.1") as server:
        state["url"] = f"http://127.0.0.1:{server.port}/"
        yield state
        finished.set()


async def register(bench, **fields):
    server = McpServer(
        **{"id": new_id("mcp_server"), "name": "s", "transport": "streamable_http", "trusted": True} | fields
    )
    await bench.store.write(lambda tx: mcp_servers.save(tx, server))
    await refresh_tools(bench.toolbox.mcp, bench.store, server, {})
    return server, {tool.name: bench.toolbox.ready(tool) for tool in await mcp_servers.tools_of(bench.store, server.id)}


async def test_stdio_keeps_its_process_and_replaces_a_dead_one(make_bench, monkeypatch):
    bench = make_bench(mcp=McpSettings(max_result_bytes=100_000))
    monkeypatch.setenv("OPENAI_API_KEY", "server-secret")
    _, tools = await register(bench, env={"WORD": "hush"}, **STDIO)
    assert "hush" not in str(await bench.store.rows("SELECT data, sealed FROM mcp_servers"))
    first = (await bench.call(tools["who_am_i"])).text
    assert first.endswith(" hush None") and (await bench.call(tools["who_am_i"])).text == first
    assert "larger than the limit" in (await bench.call(tools["repeat"], {"times": 300_000})).text
    assert (await bench.call(tools["who_am_i"])).text == first
    assert (await bench.call(tools["picture"])).images[0].url == "data:image/png;base64,cG5n"
    assert not (await bench.call(tools["add"], {"a": "x"})).ok

    assert "gave no usable answer" in (await bench.call(tools["crash"])).text
    os.kill(int((await bench.call(tools["who_am_i"])).text.split()[0]), signal.SIGKILL)
    await until(lambda: not bench.toolbox.mcp._open)
    pid = int((await bench.call(tools["who_am_i"])).text.split()[0])
    await bench.toolbox.close()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@pytest.mark.parametrize(("transport", "path"), [("sse", "/sse"), ("streamable_http", "/mcp")])
async def test_http_transports_carry_the_agent_and_its_secrets(bench, real_url, transport, path):
    _, tools = await register(bench, transport=transport, url=real_url + path, auth_token="{{ TOKEN | none }}")
    hanging = asyncio.create_task(bench.call(tools["hang"]))
    assert (await bench.call(tools["header"], {"name": "x-agent-id"})).text == bench.agent.id
    hanging.cancel()
    assert (await bench.call(tools["header"], {"name": "authorization"})).text == "Bearer none"
    assert (await bench.call(tools["header"], {"name": "authorization"}, env={"TOKEN": "t"})).text == "Bearer t"


@pytest.mark.parametrize(("cut", "cause"), [("close", "no usable answer"), ("hold", "timed out")])
async def test_a_reply_that_is_cut_off_gives_an_error(make_bench, stand_in, cut, cause):
    bench = make_bench(mcp=McpSettings(call_timeout=2))
    _, tools = await register(bench, url=stand_in["url"])
    assert (await bench.call(tools["get"])).text == "ab"
    stand_in["cut"] = cut
    outcome = await bench.call(tools["get"])
    assert not outcome.ok and cause in outcome.text
    assert (await bench.call(tools["get"])).ok and stand_in["calls"] == 3


def rpc_error(status, code, message):
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}}
    return {"status": status, "text": json.dumps(body), "content_type": "application/json"}


@pytest.mark.parametrize(
    "lost", [{"status": 404}, {"status": 400, "text": "Wer bist du?"}, rpc_error(400, -32000, "Server not initialized")]
)
async def test_a_restarted_server_gets_a_new_session(bench, stand_in, lost):
    _, tools = await register(bench, url=stand_in["url"])
    await bench.call(tools["get"])
    stand_in.update(session="2", lost=lost)
    assert (await bench.call(tools["get"])).ok and stand_in["calls"] == 2
    stand_in["status"] = 401
    assert "status 401" in (await bench.call(tools["get"])).text


async def test_a_call_that_may_have_run_is_not_sent_again_in_the_new_session(bench, stand_in):
    _, tools = await register(bench, url=stand_in["url"])
    await bench.call(tools["get"])
    stand_in.update(session="2", lost={"status": 500})
    assert "status 500" in (await bench.call(tools["get"])).text and stand_in["calls"] == 1
    assert (await bench.call(tools["get"])).ok


async def test_a_400_for_the_call_itself_keeps_the_session_and_gives_its_reason(bench, stand_in):
    _, tools = await register(bench, url=stand_in["url"])
    await bench.call(tools["get"])
    hellos = stand_in["hellos"]

    async def refuse(request):
        return web.Response(**rpc_error(400, -32602, "id is missing"))

    stand_in["instead"] = refuse
    assert "id is missing" in (await bench.call(tools["get"])).text
    assert (await bench.call(tools["get"])).ok and stand_in["hellos"] == hellos


@pytest.mark.parametrize(
    ("content_type", "compressed"),
    [("application/json", False), ("application/json", True), ("text/event-stream", False)],
)
async def test_a_result_past_the_limit_is_not_read_to_its_end(make_bench, stand_in, content_type, compressed):
    bench = make_bench(mcp=McpSettings(max_result_bytes=100_000))
    _, tools = await register(bench, url=stand_in["url"])
    answered = asyncio.Event()

    async def unfinished(request):
        headers = {"content-type": content_type} | ({"content-encoding": "gzip"} if compressed else {})
        await (response := web.StreamResponse(headers=headers)).prepare(request)
        start = b'data: {"result": "' + b"x" * 300_000
        await response.write(gzip.compress(start)[:-8] if compressed else start)
        await answered.wait()
        return response

    stand_in["instead"] = unfinished
    outcome = await bench.call(tools["get"])
    answered.set()
    assert not outcome.ok and "larger than the limit of 100,000 bytes" in outcome.text
    assert (await bench.call(tools["get"])).ok


@pytest.mark.parametrize("form", ['{"jsonrpc":"2.0","id":7,"result":%s}', '{"result":%s,"jsonrpc":"2.0","id":7}'])
async def test_a_long_line_fails_its_own_call_wherever_its_id_stands(form):
    reader = StdioServer(None, 1000)
    data = (form % json.dumps({"id": 3, "text": "x" * 5000}) + "\r\nStarted!\n" + form % "{}" + "\n").encode()
    for start in range(0, len(data), 64):
        reader.pipe_data_received(1, data[start : start + 64])
        assert len(reader._line) <= 1000
    with reader._received, reader._incoming as incoming:
        failed, fine = incoming.receive_nowait().message, incoming.receive_nowait().message
    assert (failed.id, fine.result) == (7, {}) and "1,000 bytes" in failed.error.message


async def test_a_question_for_the_user_is_cancelled_and_the_model_is_told(bench, stand_in):
    _, tools = await register(bench, url=stand_in["url"])

    async def ask(request):
        question = {"method": "elicitation/create", "params": {"message": "Delete all?"}}
        result = {"resultType": "input_required", "inputRequests": {"q": question}, "requestState": "s1"}
        return web.json_response({"jsonrpc": "2.0", "id": (await request.json())["id"], "result": result})

    stand_in["instead"] = ask
    assert (await bench.call(tools["get"])).text.endswith("so it was cancelled.]\nab")
    assert stand_in["params"].items() >= {"inputResponses": {"q": {"action": "cancel"}}, "requestState": "s1"}.items()


async def test_arguments_written_as_strings_are_converted(bench, stand_in):
    tags = {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}]}
    stand_in["tools"][0]["inputSchema"]["properties"] |= {"n": {"type": "integer"}, "tags": tags}
    _, tools = await register(bench, url=stand_in["url"])
    await bench.call(tools["get"], {"id": "5", "n": "5", "tags": '["a", 1]'})
    assert stand_in["params"]["arguments"] == {"id": "5", "n": 5, "tags": ["a", "1"]}


_VALUES = st.recursive(
    st.booleans() | st.integers(-99, 99) | st.just(1.5) | st.sampled_from(["5", "true", "[]", "null", "a"]),
    lambda inner: st.lists(inner, max_size=1) | st.dictionaries(st.sampled_from("ab"), inner),
)


def schema_of(value):
    if isinstance(value, list):
        return {"type": "array", "items": schema_of(value[0]) if value else True}
    if isinstance(value, dict):
        return {"type": "object", "properties": {key: schema_of(each) for key, each in value.items()}}
    return {"type": {bool: "boolean", int: "integer", float: "number", str: "string"}[type(value)]}


@given(_VALUES)
def test_a_right_argument_stays_and_a_quoted_one_comes_back(value):
    schema = {"type": "object", "properties": {"x": {"$ref": "#/$defs/X"}}, "$defs": {"X": schema_of(value)}}
    for written in (value, value if isinstance(value, str) else json.dumps(value)):
        assert json.dumps(fitted({"x": written}, schema)) == json.dumps({"x": value})


async def test_requests_go_through_the_proxy(make_bench, stand_in):
    tunnels = []

    async def proxy(reader, writer):
        tunnels.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        writer.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(proxy, "127.0.0.1", 0) as listening:
        address = f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}"
        bench = make_bench(mcp_environ={"HTTPS_PROXY": address, "HTTP_PROXY": address})
        with pytest.raises(McpFailure, match=r"proxy refused.*403"):
            await register(bench, name="far", url="https://mcp.invalid/mcp")
        await register(bench, url=stand_in["url"])
        assert tunnels == [[b"CONNECT", b"mcp.invalid:443"]]
        with pytest.raises(McpFailure, match=address):
            await register(bench, name="command", transport="stdio", command="sh", args=("-c", "echo $HTTPS_PROXY >&2"))


async def test_a_declared_server_that_starts_late_is_found(start_runtime, stand_in, monkeypatch):
    monkeypatch.setattr("scrubjay.tools.mcp.declared._FIRST_RETRY_SECONDS", 0.05)
    stand_in["status"] = 503
    node = await start_runtime(f'[mcp.servers.late]\nurl = "{stand_in["url"]}"\n')
    [server] = await mcp_servers.MCP_SERVERS.all(node.store)
    assert "503" in server.last_error
    del stand_in["status"]
    await until(lambda: mcp_servers.tools_of(node.store, server.id))


async def test_refresh_follows_the_server_and_names_never_collide(bench, stand_in):
    server, tools = await register(bench, url=stand_in["url"])
    assert tools["get"].spec.parameters["properties"]["id"] == {"type": ["string", "number"]}
    _, second = await register(bench, url=stand_in["url"], name="other")
    assert (await bench.call(second["other_get"])).ok

    broken = {"type": "object", "properties": {"x": {"type": "text"}}}
    stand_in["tools"] = [{"name": "put", "inputSchema": {"type": "object"}}, {"name": "bad", "inputSchema": broken}]
    changes = await refresh_tools(bench.toolbox.mcp, bench.store, server, {})
    assert changes == {"added": ["put"], "updated": [], "deleted": ["get"]}


async def test_a_malformed_tool_costs_no_other(bench, stand_in, caplog):
    stand_in["tools"] += [
        {"name": "bare"},
        {"name": "untyped", "inputSchema": {}, "description": None, "outputSchema": {"type": "array"}, "title": 1},
        {"name": "listy", "inputSchema": {"type": "array"}},
        {"name": "loose", "inputSchema": {"type": "object", "required": True}},
        {"inputSchema": {"type": "object"}},
        None,
    ]
    _, tools = await register(bench, url=stand_in["url"])
    assert sorted(tools) == ["bare", "get", "untyped"]
    assert tools["bare"].spec.parameters == {"type": "object", "properties": {}}
    assert (await bench.call(tools["bare"])).ok and "Skipped the tool 'listy'" in caplog.text


async def test_a_null_that_stands_for_an_argument_left_out_is_not_sent(bench, stand_in):
    text, nullable = {"type": "string"}, {"anyOf": [{"type": "string"}, {"type": "null"}]}
    rows = {"type": "array", "items": {"type": "object", "properties": {"a": text}}}
    stand_in["tools"][0]["inputSchema"]["properties"] = {"a": text, "b": nullable, "rows": rows}
    _, tools = await register(bench, url=stand_in["url"])
    await bench.call(tools["get"], {"a": None, "b": None, "rows": [{"a": None}]})
    assert stand_in["params"]["arguments"] == {"b": None, "rows": [{}]}


async def test_a_picture_that_models_refuse_is_only_named(bench, stand_in):
    _, tools = await register(bench, url=stand_in["url"])
    stand_in["content"] = [{"type": "image", "mimeType": "image/svg+xml", "data": "AAAA"}]
    outcome = await bench.call(tools["get"])
    assert (outcome.text, outcome.images) == ("[image: image/svg+xml]", ())


async def test_a_result_with_no_text(bench, stand_in):
    _, tools = await register(bench, url=stand_in["url"])
    stand_in["content"] = [{"type": "text", "text": ""}]
    for result, text in [
        ({"structuredContent": {"rows": [1]}}, '{"rows":[1]}'),
        ({"structuredContent": {"result": ""}}, ""),
        ({"isError": True}, "The tool failed, and its server gave no reason."),
    ]:
        stand_in["result"] = result
        assert (await bench.call(tools["get"])).text == text


async def test_structured_content_follows_the_text_unless_it_repeats_it(bench, stand_in):
    _, tools = await register(bench, url=stand_in["url"])
    for texts, structured, shown in [
        (["2 rows"], {"rows": [1, 2]}, '2 rows\n{"rows":[1,2]}'),
        (['{ "rows": [1] }'], {"rows": [1]}, '{ "rows": [1] }'),
        (["5"], {"result": 5}, "5"),
        (["a", "b"], {"result": ["a", "b"]}, "a\nb"),
    ]:
        stand_in["content"] = [{"type": "text", "text": text} for text in texts]
        stand_in["result"] = {"structuredContent": structured}
        assert (await bench.call(tools["get"])).text == shown


async def test_a_malformed_result_is_explained_in_a_line(bench, stand_in):
    _, tools = await register(bench, url=stand_in["url"])
    stand_in["content"] = "nope"
    text = (await bench.call(tools["get"])).text
    assert "breaks the protocol at content" in text and "\n" not in text


async def test_a_redirect_to_the_path_without_its_slash_is_followed(bench, real_url):
    _, tools = await register(bench, url=real_url + "/mcp/")
    assert (await bench.call(tools["add"], {"a": 1, "b": 2})).text == "3"


async def test_a_command_that_fails_is_quoted_without_its_secrets(bench):
    args = ("-c", "import os, sys; sys.exit('bad key ' + os.environ['KEY'])")
    with pytest.raises(McpFailure, match=r"last output: bad key \[secret\]"):
        await register(bench, **STDIO | {"args": args, "env": {"KEY": "hush"}})


async def test_a_server_that_never_answers(make_bench):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(McpFailure, match=r"no answer in 0\.3"):
        await register(
            make_bench(mcp=McpSettings(connect_timeout=0.3)), url=f"http://127.0.0.1:{silent.getsockname()[1]}"
        )


@pytest.mark.parametrize(("on_loopback", "trusted"), [(False, True), (True, False)])
async def test_commands_and_private_addresses_need_loopback_and_an_admin(make_bench, stand_in, on_loopback, trusted):
    bench = make_bench(on_loopback=on_loopback)
    for fields in (STDIO, {"transport": "sse", "url": stand_in["url"]}):
        with pytest.raises(Forbidden):
            await bench.toolbox.mcp.check(McpServer(id="s", name="s", trusted=trusted, **fields))
    with pytest.raises(McpFailure, match="private"):  # and again when it is dialled
        await register(bench, url=stand_in["url"], trusted=trusted)


async def test_a_guarded_connection_dials_the_address_that_was_checked(make_bench, real_url, monkeypatch):
    monkeypatch.setattr("scrubjay.models.public_addresses.is_public", lambda address: True)
    bench = make_bench(on_loopback=False)
    _, tools = await register(bench, url=real_url.replace("127.0.0.1", "localhost") + "/mcp")
    assert (await bench.call(tools["header"], {"name": "host"})).text.startswith("localhost:")


def test_a_secret_cannot_add_a_header():
    server = McpServer(id="s", name="s", transport="sse", custom_headers={"X-Key": "{{KEY}}"})
    with pytest.raises(Exception, match="X-Key") as refusal:
        headers_for(server, {"KEY": "hush\r\nHost: b"})
    assert "hush" not in str(refusal.value)


def test_through_the_sdk(client, new_agent, model, real_url):
    config = {"mcp_server_type": "streamable_http", "server_url": real_url + "/mcp\n", "auth_token": "hush"}
    server = client.mcp_servers.create(server_name="sums", config=config)
    assert server.auth_token is None
    with pytest.raises(ConflictError):
        client.mcp_servers.create(server_name="sums", config=config)
    tools = {tool.name: tool for tool in client.mcp_servers.tools.list(server.id)}
    add = tools.get("add") or tools["sums_add"]  # another test's tool may have the name
    agent = new_agent(tool_ids=[add.id])
    reply = client.agents.messages.create(agent.id, input=f'CALL {add.name} {{"a": 2, "b": 3}}')
    assert (reply.messages[1].status, reply.messages[1].tool_return) == ("success", "5")

    client.mcp_servers.update(server.id, server_name="maths", config={"mcp_server_type": "streamable_http"})
    assert client.mcp_servers.tools.retrieve(add.id, mcp_server_id=server.id).tags == ["mcp:maths"]
    ran = client.mcp_servers.tools.run(tools["header"].id, mcp_server_id=server.id, args={"name": "authorization"})
    assert ran.func_return == "Bearer [secret]"
    client.mcp_servers.delete(server.id)
    assert add.name not in [tool.name for tool in client.agents.tools.list(agent.id)]
    with pytest.raises(NotFoundError):
        client.mcp_servers.retrieve(server.id)


def test_a_server_that_is_down_registers_and_then_says_so(client):
    config = {"mcp_server_type": "stdio", "command": "no-such-command", "args": [], "env": {"KEY": "v"}}
    server = client.mcp_servers.create(server_name="down", config=config)
    assert client.mcp_servers.retrieve(server.id).env == {"KEY": "v"}
    for use in (client.mcp_servers.refresh, client.mcp_servers.tools.list):
        with pytest.raises(BadRequestError, match=r"can.*t be reached.*No such file.*no-such-command"):
            use(server.id)
    client.mcp_servers.delete(server.id)


async def test_an_admins_rename_does_not_vouch_for_anothers_address(start_server, tmp_path, stand_in):
    path = str(tmp_path / "store.db")
    theirs = McpServer(id=new_id("mcp_server"), name="theirs", transport="streamable_http", url=stand_in["url"])
    store = Store(await open_database(path), "default")
    await store.write(lambda tx: mcp_servers.save(tx, theirs))
    await store.db.close()
    patch = partial(start_server(db=path).http.patch, f"/v1/mcp-servers/{theirs.id}")
    assert (await asyncio.to_thread(patch, json={"server_name": "new"})).status_code == 403
    assert (await asyncio.to_thread(patch, json={"config": {"server_url": theirs.url}})).json()["last_error"] is None
