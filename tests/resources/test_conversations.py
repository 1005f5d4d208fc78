import json

import pytest
from letta_client import BadRequestError, ConflictError, NotFoundError

from tests.support.waiting import wait_for

INSERT = 'CALL memory_insert {"label": "human", "new_string": "Keeps bees."}'


def history(client, conversation_id):
    return list(client.conversations.messages.list(conversation_id, order="asc"))


def kinds(messages):
    return [message.message_type.removesuffix("_message") for message in messages]


def test_its_own_model_and_settings_hold_until_they_are_cleared(client, model, new_agent, say):
    agent = new_agent(model_settings={"temperature": 0.25})
    made = client.conversations.create(
        agent_id=agent.id, model="openai/gpt-4o", model_settings={"max_output_tokens": 9}, context_window_limit=9000
    )
    assert (made.active_agent_id, made.stack, made.context_window_limit) == (agent.id, [], 9000)
    say(made.id, "One.")
    client.conversations.update(made.id, model=None, model_settings=None)
    say(made.id, "Two.")
    sent = [(request["model"], request["temperature"], request.get("max_tokens")) for request in model.requests]
    assert sent == [("gpt-4o", 0.25, 9), ("gpt-4o-mini", 0.25, None)]


def test_the_list_filters_and_sorts(client, new_agent, say):
    agent = new_agent()
    older = client.conversations.create(agent_id=agent.id, summary="About Bees", extra_body={"session_key": "cli:a"})
    newer = client.conversations.create(agent_id=agent.id)
    client.conversations.create(agent_id=agent.id, hidden=True)
    say(older.id, "Hello.")

    def found(**filters):
        return [each.id for each in client.conversations.list(agent_id=agent.id, **filters)]

    assert found() == [newer.id, older.id]
    assert found(order_by="last_message_at") == found(order_by="last_run_completion") == [older.id, newer.id]
    assert found(summary_search="bees") == found(extra_query={"session_key": "cli:a"}) == [older.id]
    assert client.conversations.update(older.id, archived=True).archived_at
    assert (found(), found(archive_status="archived"), len(found(archive_status="all"))) == ([newer.id], [older.id], 2)
    client.conversations.update(newer.id, last_message_at="2999-01-01T00:00:00")
    assert found(archive_status="all", order_by="last_message_at") == [newer.id, older.id]
    with pytest.raises(ConflictError, match=older.id):
        client.conversations.create(agent_id=agent.id, extra_body={"session_key": "cli:a"})


def test_isolated_blocks_are_private_copied_by_a_fork_and_deleted_with_it(client, new_agent, say):
    agent = new_agent()
    with pytest.raises(BadRequestError, match="persona"):
        client.conversations.create(agent_id=agent.id, extra_body={"isolated_block_labels": ["persona"]})
    private = client.conversations.create(agent_id=agent.id, extra_body={"isolated_block_labels": ["human"]})
    say(private.id, INSERT)
    assert client.agents.blocks.retrieve("human", agent_id=agent.id).value == "Name: Ada."
    fork = client.conversations.fork(private.id)
    client.conversations.delete(private.id)
    with pytest.raises(NotFoundError):
        client.blocks.retrieve(private.isolated_block_ids[0])
    assert "Keeps bees." in client.blocks.retrieve(fork.isolated_block_ids[0]).value


def test_a_fork_keeps_the_messages_that_it_shares(client, http, model, new_agent, say):
    source = client.conversations.create(agent_id=new_agent().id)
    say(source.id, "Shared.")
    fork = client.conversations.fork(source.id)
    say(source.id, "Private.")
    system, *shared, asked, answer = [message.id for message in history(client, source.id)]
    client.conversations.delete(source.id)
    assert [message.id for message in history(client, fork.id)] == [fork.in_context_message_ids[0], *shared]
    assert {http.get(f"/v1/messages/{id}").status_code for id in (system, asked, answer)} == {404}
    say(fork.id, "Go on.")
    assert [message["content"] for message in model.requests[-1]["messages"][1:]] == [
        "Shared.",
        "echo: Shared.",
        "Go on.",
    ]
    client.conversations.delete(fork.id)
    assert {http.get(f"/v1/messages/{id}").status_code for id in shared} == {404}


def test_a_fork_at_a_message_never_splits_a_call_from_its_result(client, new_agent, say):
    agent = new_agent()
    say(agent.id, INSERT)
    system, asked, call, _, _ = history(client, agent.id)
    client.agents.messages.reset(agent.id)
    say(agent.id, "After the reset.")
    for message, expected in ((system, []), (asked, ["user"]), (call, ["user", "tool_call", "tool_return"])):
        fork = client.conversations.fork("default", agent_id=agent.id, message_id=message.id)
        assert kinds(history(client, fork.id)) == ["system", *expected]
        assert say(fork.id, "Go on.")["stop_reason"]["stop_reason"] == "end_turn"
    with pytest.raises(NotFoundError):
        client.conversations.fork(fork.id, message_id=history(client, agent.id)[-1].id)


def test_a_pending_approval_is_shown_and_stays_out_of_a_fork(client, new_agent, say):
    agent = new_agent(tool_rules=[{"type": "requires_approval", "tool_name": "memory_insert"}])
    conversation = client.conversations.create(agent_id=agent.id)
    request = say(conversation.id, INSERT)["messages"][-1]
    assert client.conversations.retrieve(conversation.id).pending_approval["tool_call"] == request["tool_call"]
    assert client.agents.retrieve(agent.id).pending_approval is None
    fork = client.conversations.fork(conversation.id)
    assert (fork.pending_approval, kinds(history(client, fork.id))) == (None, ["system", "user"])
    request = say(agent.id, INSERT)["messages"][-1]
    assert client.agents.retrieve(agent.id, include=["agent.pending_approval"]).pending_approval.id == request["id"]


def test_its_system_message_is_a_snapshot_until_it_is_recompiled(client, model, new_agent, say):
    agent = new_agent()
    id = client.conversations.create(agent_id=agent.id).id
    say(id, "One.")
    client.agents.blocks.update("human", agent_id=agent.id, value="Keeps bees.")
    assert "Keeps bees." in client.conversations.recompile(id, dry_run=True)
    assert "Keeps bees." not in history(client, id)[0].content
    assert json.loads(client.conversations.recompile(id)) == history(client, id)[0].content
    say(id, "Two.")
    assert "Keeps bees." in model.requests[-1]["messages"][0]["content"]


def test_deleting_it_ends_its_turn_and_leaves_the_agent_working(client, http, model, new_agent, say):
    agent = new_agent()
    id = client.conversations.create(agent_id=agent.id).id
    body = {"messages": [{"role": "user", "content": "WAIT never"}]}
    with http.stream("POST", f"/v1/conversations/{id}/messages", json=body) as stream:
        wait_for(lambda: model.requests)
        client.conversations.delete(id)
        assert b'"cancelled"' in stream.read()
    assert client.runs.list(agent_id=agent.id).items == []
    assert say(agent.id, "Hello.")["messages"][0]["content"] == "echo: Hello."
    assert http.delete(f"/v1/conversations/{agent.id}").status_code == 400


def test_an_agents_list_spans_its_conversations_unless_one_is_named(client, new_agent, say):
    agent = new_agent()
    id = client.conversations.create(agent_id=agent.id).id
    say(agent.id, "Own.")
    say(id, "Other.")

    def said(**filters):
        found = client.agents.messages.list(agent.id, include_return_message_types=["user_message"], **filters)
        return [message.content for message in found]

    assert (said(), said(conversation_id="default"), said(conversation_id=id)) == (
        ["Own.", "Other."],
        ["Own."],
        ["Other."],
    )
    assert kinds(client.agents.messages.list(agent.id)).count("system") == 1
    assert [message.content for message in client.messages.list(limit=2)] == ["echo: Other.", "Other."]
    assert kinds(client.messages.list(conversation_id=id, order="asc")) == ["system", "user", "assistant"]
    with pytest.raises(NotFoundError):
        client.agents.messages.list(new_agent().id, conversation_id=id)


def test_a_reset_empties_the_context_and_keeps_the_history(client, http, model, new_agent, say):
    agent = new_agent()
    say(agent.id, "Before.")
    assert client.agents.messages.reset(agent.id) is None
    assert http.patch(f"/v1/agents/{agent.id}/reset-messages").json()["message_ids"] == agent.message_ids
    say(agent.id, "After.")
    assert [message["content"] for message in model.requests[-1]["messages"][1:]] == ["After."]
    assert len(history(client, agent.id)) == 5
