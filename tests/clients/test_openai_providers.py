from pathlib import Path

import pytest

from tests.clients.node import needs_node, run_node


@needs_node
@pytest.mark.parametrize("provider", ["responses", "chat", "compatible", "open"])
def test_the_ai_sdk_chats_with_an_agent(server, new_agent, api, tmp_path, provider):
    agent, script = new_agent(), Path(__file__).with_name("openai_providers.mjs")
    got = run_node(script, tmp_path, f"{server.url}/openai/v1", agent.id, provider)
    assert got["texts"] == ["echo: hi", "done: Snow in Oslo.", "done: Snow in Bergen.", '{"n": 1}']
    assert got["output"] == {"n": 1} and "400" in got["errors"][0]
    assert len(api("GET", f"/conversations/?agent_id={agent.id}")) == 2  # the chat, and the request that failed
