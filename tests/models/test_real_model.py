"""With no key and a real model. Set SCRUBJAY_TEST_MODEL_DIR to a folder in which to keep it; `-s` shows the chat."""

import os

import pytest

from tests.support.server import Server

FOLDER = os.environ.get("SCRUBJAY_TEST_MODEL_DIR")

pytestmark = [
    pytest.mark.skipif(not FOLDER, reason="set SCRUBJAY_TEST_MODEL_DIR to download and run a real model"),
    pytest.mark.timeout(3600),
]


def send(server, agent, text):
    print(f"\nuser: {text}")
    messages = server.client.agents.messages.create(agent.id, input=text, timeout=3000).messages
    for message in messages:
        if message.message_type == "tool_call_message":
            print(f"tool call: {message.tool_call.name} {message.tool_call.arguments}")
    print(f"agent: {messages[-1].content}")
    return messages[-1].content


def test_a_fact_outlives_a_restart_and_an_emptied_context(tmp_path):
    passed_on = {name: value for name, value in os.environ.items() if name.startswith(("HF_", "SCRUBJAY_LOCAL_"))}
    with Server(tmp_path, env={"HF_HUB_OFFLINE": None, "SCRUBJAY_MODEL_DIR": FOLDER, **passed_on}) as server:
        agents = server.client.agents
        agent = agents.create(
            model=server.http.get("/v1/models/default").json()["handle"],
            memory_blocks=[{"label": "human", "value": ""}, {"label": "persona", "value": "I am brief."}],
        )
        print(f"model: {agent.model}; tools: {', '.join(tool.name for tool in agents.tools.list(agent.id))}")

        send(server, agent, "My dog is called Biscuit.")
        saved = agents.blocks.retrieve("human", agent_id=agent.id).value
        print(f"\nblock human: {saved}")
        assert "Biscuit" in saved

        server.restart()
        agents.messages.reset(agent.id)
        assert len(agents.retrieve(agent.id).message_ids) == 1  # the system message
        print("[server restarted, context emptied]")

        assert "Biscuit" in send(server, agent, "What is my dog called?")
        assert agents.blocks.retrieve("human", agent_id=agent.id).value == saved
