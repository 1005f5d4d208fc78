"""What the model is shown: a stable prefix, and every change to its memory."""

from itertools import pairwise

from tests.support.waiting import wait_for

EDIT = 'CALL memory_insert {"label": "human", "new_string": "Likes tea."}'


def test_each_prompt_extends_the_last_through_edits_from_inside_and_outside(client, new_agent, model):
    agent = new_agent()
    client.agents.messages.create(agent.id, input=EDIT)
    client.agents.messages.create(agent.id, input="two")
    client.agents.blocks.update("human", agent_id=agent.id, value="Name: Ada.\nLikes tea.\nSister: Grace.")
    client.agents.messages.create(agent.id, input="three")
    client.agents.messages.create(agent.id, input="four")
    prompts = [request["messages"] for request in model.requests]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(prompts))
    assert "Name: Ada.\n</value>" in prompts[-1][0]["content"]
    note, asked = prompts[3][-2:]
    assert ("Sister: Grace." in note["content"], asked["content"]) == (True, "three")
    assert str(prompts[-1]).count("<system_note>") == 1
    assert "Grace" not in str(client.agents.messages.list(agent.id).items[1:])


def test_a_change_reaches_other_conversations_and_a_turn_under_way(client, http, new_agent, model):
    agent = new_agent()
    path = f"/v1/conversations/{client.conversations.create(agent_id=agent.id).id}/messages"
    http.post(path, json={"input": "hello"})
    run = client.agents.messages.create_async(agent.id, input='WAIT g\nCALL conversation_search {"query": "x"}')
    wait_for(lambda: len(model.requests) == 2)
    http.post(path, json={"input": EDIT})
    model.release("g")
    wait_for(lambda: client.runs.retrieve(run.id).stop_reason)
    assert "Likes tea." in model.requests[-1]["messages"][1]["content"]


def test_long_notes_are_folded_into_the_system_message(client, new_agent, model):
    agent = new_agent()
    for n in range(4):
        client.agents.messages.create(agent.id, input="hi")
        client.agents.blocks.update("human", agent_id=agent.id, value=f"version {n} " + "x" * 3000)
    assert (
        "version 2" in model.requests[-1]["messages"][0]["content"],
        "<system_note>" in str(model.requests[-1]),
    ) == (True, False)


def test_reset_and_autoclear_start_from_the_system_message_with_memory_kept(client, new_agent, model):
    for agent in (new_agent(), new_agent(message_buffer_autoclear=True)):
        client.agents.messages.create(agent.id, input=EDIT)
        if not agent.message_buffer_autoclear:
            client.agents.messages.reset(agent.id)
        client.agents.messages.create(agent.id, input="hi")
        system, _ = model.requests[-1]["messages"]
        assert "Likes tea." in system["content"]


def test_the_context_view_describes_the_next_prompt(client, http, new_agent):
    agent = new_agent(context_window_limit=8000, system="Be brief. {CORE_MEMORY} The end.")
    used = client.agents.messages.create(agent.id, input="word " * 500).usage.context_tokens
    view = http.get(f"/v1/agents/{agent.id}/context").json()
    assert (view["context_window_size_max"], view["num_messages"], view["system_prompt"]) == (
        8000,
        3,
        "Be brief.  The end.",
    )
    assert "Name: Ada." in view["core_memory"]
    assert abs(view["context_window_size_current"] - used) < 200
