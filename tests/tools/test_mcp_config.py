import sys

import pytest

from scrubjay.config.file import Config
from scrubjay.config.stored_keys import store_keys
from scrubjay.context.known_secrets import known_secrets
from scrubjay.domain.errors import ConfigError
from scrubjay.store.mcp_servers import MCP_SERVERS
from tests.support.scripted_model import text_of
from tests.support.server import with_test_defaults
from tests.support.waiting import until

AGENTS = '[agents.jay]\nmodel = "openai/gpt-4o-mini"\n[agents.kay]\nmodel = "openai/gpt-4o-mini"\n'
# It starts in a moment, unlike one that imports the library. Its one tool is named by its argument.
TINY = """
import json, os, sys
for line in sys.stdin:
    asked = json.loads(line)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
    tools = [{"name": sys.argv[1], "inputSchema": {"type": "object"}}]
    text = f"{os.environ.get('KEY')} ends in {os.environ.get('KEY', '-')[-1]}, {sys.argv[2:]}"
    results = {"initialize": hello, "tools/list": {"tools": tools}}
    result = results.get(asked["method"], {"content": [{"type": "text", "text": text}]})
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


def table(tool, more=""):
    command = f'command = "{sys.executable}"\nargs = ["tiny.py", "{tool}"]\nenv = {{ KEY = "${{HIVE_KEY}}" }}\n'
    return f"{AGENTS}[mcp.servers.hive]\n{command}{more}"


def test_secrets_that_are_written_in_a_table_are_masked(tmp_path):
    text = '[mcp.servers.a]\nclient_secret = "hush-one"\nheaders = { Authorization = "Bearer hush-two" }\n'
    assert "hush" not in known_secrets(Config(tmp_path / "scrubjay.toml", text), {})(text)


async def test_a_declared_server_follows_the_config_and_its_keys(start_runtime, tmp_path, model):
    (tmp_path / "tiny.py").write_text(TINY)
    node = await start_runtime(table("count"), home=tmp_path)

    async def save(text):
        (tmp_path / "scrubjay.toml").write_text(with_test_defaults(text))
        await node.watcher.reload()
        await until(lambda: all(task.done() for task in node._mcp_servers._tasks.values()))

    async def tools(agent):
        return [tool.name for tool in (await node.build_run_context(agent)).tools if tool.tool_type == "external_mcp"]

    async def call(name):
        await node.run_agent_turn(await node.build_run_context("jay"), f"CALL {name} {{}}")
        return text_of(model.requests[-1]["messages"][-1])

    assert "The variable HIVE_KEY is not set" in (await MCP_SERVERS.all(node.store))[0].last_error
    for key in ("honey-key-1", "honey-key-2"):
        store_keys(tmp_path, {"HIVE_KEY": key})
        await save(table("count"))
        assert await call("count") == f"[secret] ends in {key[-1]}, []"
    assert (await tools("jay"), await tools("kay")) == (["count"], [])
    assert "honey" not in repr(await MCP_SERVERS.all(node.store))

    await save(table("weigh", 'agents = ["kay"]'))
    assert (await tools("jay"), await tools("kay")) == ([], ["weigh"])
    for text, cause in [
        (table("weigh", 'agents = ["nobody"]'), r"line \d+: mcp.servers.hive.agents: No agent is named 'nobody'"),
        (table("weigh", 'url = "http://127.0.0.1:1"'), "either url or command"),
        (table("weigh", 'agent = "kay"'), "agents"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            await save(text)
        assert await tools("kay") == ["weigh"]
    await save(AGENTS)
    assert not await tools("kay") and not await MCP_SERVERS.all(node.store)
    await until(lambda: not node.mcp._open)
