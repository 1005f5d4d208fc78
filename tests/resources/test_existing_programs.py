"""What programs written for Letta rely on, beyond the SDK's types."""

import ast
import json
import re

import pytest
from letta_client import BadRequestError


def types(messages):
    return [message.message_type for message in messages]


def test_a_tools_result_is_data_when_run_and_python_text_in_a_turn(client, new_agent, mark):
    source = (
        f'def {mark}(n: int):\n    """Counts."""\n    return {{"ok": True, "all": tuple(range(n))}} if n else None\n'
    )
    agent = new_agent(tool_ids=[client.tools.create(source_code=source, return_char_limit=200).id])

    def run(n):
        return client.agents.tools.run(mark, agent_id=agent.id, args={"n": n}).func_return

    assert (run(2), run(0)) == ({"ok": True, "all": [0, 1]}, None)
    assert run(1000).startswith("{'ok': True") and len(run(1000)) < 400
    result = client.agents.messages.create(agent.id, input=f'CALL {mark} {{"n": 2}}').messages[1]
    assert ast.literal_eval(result.tool_return) == run(2)


def test_a_deleted_tool_can_be_detached_and_a_schema_previewed(client, http, new_agent, mark):
    source = f'def {mark}(n: int):\n    """Counts."""\n'
    tool = client.tools.create(source_code=source)
    assert http.post("/v1/tools/generate-schema", json={"code": source}).json() == tool.json_schema
    agent = new_agent(tool_ids=[tool.id])
    client.tools.delete(tool.id)
    client.agents.tools.detach(tool.id, agent_id=agent.id)
    assert http.patch(f"/v1/agents/{agent.id}/tools/attach/{tool.id}").status_code == 404


def test_a_new_agents_variables_name_and_file_limits(http, new_agent):
    blocks = [{"label": "human", "value": "{{name}}, {{age}}"}]
    agent = new_agent(name="", memory_blocks=blocks, memory_variables={"name": "Ada"}, context_window_limit=20_000)
    assert agent.name and (agent.max_files_open, agent.per_file_view_window_char_limit) == (5, 9_600)
    assert [b["value"] for b in http.get(f"/v1/agents/{agent.id}/core-memory").json()["blocks"]] == ["Ada, {{age}}"]


def test_opening_messages(client, new_agent):
    opening = ["reasoning_message", "assistant_message", "user_message"]
    beating, plain = new_agent(agent_type="memgpt_v2_agent"), new_agent()
    assert types(client.agents.messages.list(beating.id).items) == ["system_message", *opening]
    assert len(new_agent(agent_type="memgpt_v2_agent", initial_message_sequence=[]).message_ids) == 1
    for agent, added in ((beating, 3), (plain, 1)):
        assert len(client.agents.messages.reset(agent.id, add_default_initial_messages=True).message_ids) == 1 + added
        assert json.loads(client.agents.messages.list(agent.id).items[-1].content)["type"] == "login"
    reply = client.agents.messages.create(beating.id, input='CALL send_message {"message": "Hello"}')
    assert reply.messages[-1].content == "Hello"


def test_the_first_step_holds_the_input(client, new_agent):
    reply = client.agents.messages.create(new_agent().id, input='CALL conversation_search {"query": "x"}').messages
    first, last = (types(client.steps.messages.list(each.step_id).items) for each in (reply[0], reply[-1]))
    assert (first, last) == (["user_message", "tool_call_message", "tool_return_message"], ["assistant_message"])


def test_recompiling(client, new_agent):
    agent = new_agent(timezone="Asia/Tokyo")
    assert "archival" not in client.agents.recompile(agent.id)
    client.agents.passages.create(agent.id, text="Bees swarm in May.")
    assert client.agents.retrieve(agent.id).updated_at == agent.updated_at
    text = json.loads(client.agents.recompile(agent.id, update_timestamp=True))
    stamped = client.agents.retrieve(agent.id).updated_at
    assert stamped > agent.updated_at and re.search(rf"recompiled: .*{stamped:%M:%S} .M JST", text)
    assert "- 1 total memories" in text and client.agents.messages.list(agent.id).items[0].content == text
    with pytest.raises(BadRequestError, match="compaction_settings"):
        client.conversations.recompile(agent.id, compaction_settings={"mode": "all"})


def test_null_keeps_a_conversations_summary(client, new_agent):
    conversation = client.conversations.create(agent_id=new_agent().id, summary="Bees")
    assert client.conversations.update(conversation.id, summary=None).summary == "Bees"


def test_counts_take_the_filters_of_their_lists(client, http, new_agent, mark):
    new_agent()
    new_agent(template_id=mark, memory_blocks=[{"label": "a", "value": "", "project_id": mark}])
    for query in (f"agents/count?template_id={mark}", f"blocks/count?project_id={mark}"):
        assert http.get(f"/v1/{query}").json() == 1


def test_text_filters_ignore_case_in_any_alphabet(client, mark):
    many = "".join(map(chr, [*range(0x100, 0x130), *range(0x410, 0x430), *range(0x531, 0x556)]))
    for stored, sought in [("Åse Ñ", "åSE ñ"), ("пчела", "ПЧЕЛА"), ("ΟΔΟΣ", "οδος"), ("ßİı%", "ßİı%"), (many, many)]:
        block = client.blocks.create(label=mark, value=f"<{stored}>")
        assert [each.id for each in client.blocks.list(label=mark, value_search=sought).items] == [block.id]


def test_new_source_keeps_a_tools_own_description_until_the_docstring_changes(client):
    source = 'def self_described():\n    """{}"""\n    return {}\n'.format
    tool = client.tools.create(source_code=source("One.", 1), description="Own words.")
    assert client.tools.update(tool.id, source_code=source("One.", 2)).description == "Own words."
    assert client.tools.update(tool.id, source_code=source("Two.", 2)).description == "Two."
