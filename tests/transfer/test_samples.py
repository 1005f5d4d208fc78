"""Agent files that Letta wrote."""

import json
from collections import Counter

import pytest

from tests.support.server import MODEL
from tests.support.shared import shared_path
from tests.transfer.views import listed

NAMES = "basic_with_history customer_service evie loop old_deep_research old_deep_thought old_max_messages"
ROLES = {"system_message": "system", "user_message": "user", "tool_return_message": "tool"}


@pytest.mark.parametrize("name", [*NAMES.split(), "outreach_workflow_agent"])
def test_a_sample_matches_what_is_expected_and_takes_a_turn(start_server, name):
    client = start_server().client  # some samples have different tools of one name
    expected = json.loads(shared_path("samples/af/expected.json").read_text())[f"{name}.af"]
    raw = shared_path(f"samples/af/{name}.af").read_bytes()
    ids = client.agents.import_file(file=raw, append_copy_suffix=False).agent_ids
    include = ["agent.blocks", "agent.tools", "agent.managed_group"]
    agents = [client.agents.retrieve(id, include=include) for id in ids]
    assert len({block.id for agent in agents for block in agent.blocks}) == expected["distinct_block_count"]
    assert sum(bool(agent.managed_group) for agent in agents) == expected["group_count"]
    for agent, wanted in zip(agents, expected["agents"], strict=True):
        assert (agent.name, agent.agent_type) == (wanted["name"], wanted["agent_type"])
        assert agent.model == wanted["model_handle"]
        assert {block.label: len(block.value) for block in agent.blocks} == wanted["block_value_lengths"]
        assert sorted(tool.name for tool in agent.tools) == wanted["tool_names"]
        assert len(agent.tool_rules) == wanted["tool_rule_count"]
        assert len(agent.message_ids) == wanted["in_context_message_count"]
        roles = {m["id"]: ROLES.get(m["message_type"], "assistant") for m in listed(client, agent.id)}
        assert Counter(roles.values()) == wanted["messages_by_role"]

        client.agents.update(agent.id, model=MODEL)
        speaks = agent.agent_type != "letta_v1_agent" and "send_message" in wanted["tool_names"]
        script = 'CALL send_message {"message": "Here."}' if speaks else "SAY Here."
        if first := [rule.tool_name for rule in agent.tool_rules if rule.type == "run_first"]:
            script = f"CALL {first[0]} {{}}"
        reply = client.agents.messages.create(agent.id, input=script, max_steps=1)
        assert client.runs.retrieve(reply.usage.run_ids[0]).status == "completed"
        assert reply.messages


def test_an_export_of_the_last_letta_keeps_its_history_and_its_tool_works(client, model):
    raw = shared_path("samples/af/peer-export.af").read_bytes()
    (id,) = client.agents.import_file(file=raw).agent_ids
    agent = client.agents.retrieve(id)
    assert (agent.name, agent.model, len(agent.message_ids)) == ("export-sample_copy", MODEL, 15)
    reply = client.agents.messages.create(id, input='CALL add {"a": 2, "b": 3}')
    assert reply.messages[-1].content == "done: 5"
    assert model.requests[-1]["messages"][1] == {"role": "user", "content": "hello"}
