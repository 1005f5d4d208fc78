"""What an operator takes out of a block is in no later prompt."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain import phrases
from scrubjay.store.connect import open_database
from tests.support.scripted_model import Step, tool_call
from tests.support.server import MODEL
from tests.support.waiting import wait_for

SECRET = 'The "vault" code is zugzwang-élan'
KEPT = "Name: Ada."


def turn(client, model, agent, *steps, conversation=None):
    """Has the model play the steps, and returns its last prompt. The user's message holds no script."""
    left = list(steps)
    model.answer = lambda request: left.pop(0) if left else Step(text="ok")
    if conversation:
        list(client.conversations.messages.create(conversation.id, input="Go on."))
    else:
        client.agents.messages.create(agent.id, input="Go on.")
    return model.requests[-1]["messages"]


def calling(name, gate=None, **arguments):
    return Step(calls=[tool_call(name, arguments)], gate=gate)


def saving(text=SECRET):
    return calling("memory_insert", label="human", new_string=text)


REMOVALS = {
    "by id": lambda http, agent, block: http.patch(f"/v1/blocks/{block}", json={"value": KEPT}),
    "by label": lambda http, agent, block: http.patch(
        f"/v1/agents/{agent}/core-memory/blocks/human", json={"value": KEPT}
    ),
    "restore": lambda http, agent, block: http.post(f"/v1/blocks/{block}/versions/1/restore"),
    "delete": lambda http, agent, block: http.delete(f"/v1/blocks/{block}"),
    "detach": lambda http, agent, block: http.patch(f"/v1/agents/{agent}/core-memory/blocks/detach/{block}"),
    "block_ids": lambda http, agent, block: http.patch(f"/v1/agents/{agent}", json={"block_ids": []}),
}


@pytest.mark.parametrize("way", REMOVALS)
def test_it_leaves_system_message_notes_calls_results_and_replies(client, http, model, new_agent, way):
    agent = new_agent()
    noted = client.conversations.create(agent_id=agent.id)
    turn(client, model, agent, conversation=noted)
    turn(client, model, agent, saving(), Step(text=f"Saved: {SECRET}. Anything else?"))
    frozen = client.conversations.create(agent_id=agent.id)
    fork = client.conversations.fork("default", agent_id=agent.id)
    places = (None, noted, frozen, fork)
    assert all("zugzwang" in str(turn(client, model, agent, conversation=each)) for each in places)

    REMOVALS[way](http, agent.id, agent.blocks[0].id).raise_for_status()
    for each in places:
        first = turn(client, model, agent, conversation=each)
        assert "zugzwang" not in str(first)
        assert turn(client, model, agent, conversation=each)[: len(first)] == first  # the cache misses only once
    http.post(f"/v1/agents/{agent.id}/recompile").raise_for_status()
    sent = str(turn(client, model, agent))
    assert "zugzwang" not in sent and "Saved: [removed]. Anything else?" in sent
    step = http.get("/v1/steps/", params={"agent_id": agent.id, "order": "desc", "limit": 1}).json()[0]
    assert "zugzwang" not in http.get(f"/v1/steps/{step['id']}/trace").raise_for_status().text
    assert "zugzwang" in str(list(client.agents.messages.list(agent.id)))


def test_it_leaves_every_holder_and_a_description_counts(client, model, new_agent):
    block = client.blocks.create(label="team", value="Shifts start at six.", description=SECRET)
    agents = [new_agent(block_ids=[block.id]) for _ in range(2)]
    assert all("zugzwang" in str(turn(client, model, agent)) for agent in agents)
    client.blocks.update(block.id, description="The rota.")
    assert not any("zugzwang" in str(turn(client, model, agent)) for agent in agents)


def test_the_memory_command_counts(server, client, model, new_agent):
    agent = new_agent()
    assert "zugzwang" in str(turn(client, model, agent, saving()))
    assert server.run("memory", "set", agent.id, "human", KEPT).returncode == 0
    assert "zugzwang" not in str(turn(client, model, agent))


def test_additions_and_the_agents_own_removals_keep_the_prefix(client, model, new_agent):
    agent = new_agent(tools=["memory"])
    block, before = agent.blocks[0].id, turn(client, model, agent, saving())
    client.blocks.update(block, value=f"Name: Ada King.\nKeeps bees.\n{SECRET}")
    turn(client, model, agent, calling("memory_replace", label="human", old_string=SECRET, new_string=""))
    turn(client, model, agent, calling("memory", command="delete", path="human"))
    after = turn(client, model, agent)
    assert after[: len(before)] == before and "Keeps bees." in str(after)
    client.blocks.delete(block)  # the agent let go of it, and its prompt still showed it
    sent = str(turn(client, model, agent))
    assert "zugzwang" not in sent and "Keeps bees." not in sent


def test_it_leaves_summaries_and_is_not_sent_to_be_summed_up(client, http, model, new_agent):
    agent = new_agent()
    turn(client, model, agent, saving(), saving("The locker is 4471."))
    everything = {"compaction_settings": {"mode": "all"}}
    model.answer = lambda request: Step(text="Ada keeps bees. Her vault code is zugzwang élan, and 4471 is hers.")
    http.post(f"/v1/agents/{agent.id}/summarize", json=everything).raise_for_status()
    turn(client, model, agent, saving("Likes tea."))
    client.blocks.update(agent.blocks[0].id, value=KEPT)
    model.bodies.clear()
    assert "Ada keeps bees. Her [removed], and [removed] is hers." in str(turn(client, model, agent))
    http.post(f"/v1/agents/{agent.id}/summarize", json=everything).raise_for_status()
    assert len(model.requests) == 2 and "zugzwang" not in json.dumps(model.requests)


def test_a_running_turn_loses_it_and_cannot_write_it_back(client, model, new_agent):
    agent = new_agent(memory_blocks=[{"label": "human", "value": f"{KEPT}\n{SECRET}"}], tools=["memory_rethink"])
    stale = calling("memory_rethink", "removed", label="human", new_memory=f"{SECRET}\n{KEPT}")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(turn, client, model, agent, stale, saving("Keeps bees."))
        wait_for(lambda: model.requests)
        client.blocks.update(agent.blocks[0].id, value=KEPT)
        model.release("removed")
        running.result()
    assert len(model.requests) == 3 and "zugzwang" not in json.dumps(model.requests[1:])
    assert client.blocks.retrieve(agent.blocks[0].id).value == f"{KEPT}\nKeeps bees."


def test_a_conversations_own_copy_counts(client, model, new_agent):
    agent = new_agent()
    own = client.conversations.create(agent_id=agent.id, extra_body={"isolated_block_labels": ["human"]})
    assert "zugzwang" in str(turn(client, model, agent, saving(), conversation=own))
    client.blocks.delete(own.isolated_block_ids[0])
    assert "zugzwang" not in str(turn(client, model, agent, conversation=own))


def test_what_is_said_again_later_is_shown(client, http, model, new_agent):
    agent = new_agent()
    turn(client, model, agent, saving())
    client.blocks.update(agent.blocks[0].id, value=KEPT)
    turn(client, model, agent, Step(text=f"Again: {SECRET}"))
    http.post(f"/v1/agents/{agent.id}/recompile").raise_for_status()
    assert str(turn(client, model, agent)).count("zugzwang") == 1


ECHO = 'def echo_back(text: str):\n    """Returns the text backwards."""\n    return text[::-1]'
ADDRESS = "Lives at Quokka Street 14 in Oslo."


@pytest.mark.parametrize("way", ["import", "search", "recall"])
def test_it_does_not_come_back(client, http, model, new_agent, way):
    client.tools.upsert(source_code=ECHO)
    agent = new_agent(
        memory_blocks=[{"label": "human", "value": f"Likes tea.\n{ADDRESS}"}],
        tools=["echo_back", "conversation_search"],
        extra_body={"profile": {"recall": 3 if way == "recall" else 0}},
    )
    turn(client, model, agent, calling("echo_back", text=ADDRESS[::-1]), Step(text=f"Go on, walrus: {ADDRESS}"))
    client.blocks.update(agent.blocks[0].id, value="Likes tea.")
    if way == "import":
        file = http.get(f"/v1/agents/{agent.id}/export").content
        agent = client.agents.retrieve(client.agents.import_file(file=file).agent_ids[0])
    else:
        client.agents.messages.reset(agent.id)
    if way == "recall":
        client.agents.messages.create(agent.id, input="Which walrus?")
    sent = str(turn(client, model, agent, *[calling("conversation_search", query="walrus")] * (way == "search")))
    assert "walrus: [removed]" in sent and "Quokka" not in sent


def test_dates_and_other_sources_numbers_stay(client, model, new_agent):
    client.tools.upsert(source_code=ECHO)
    value = "Current order: 1042\nNext meeting 2027-01-05\nThe PIN is 1984"
    agent = new_agent(memory_blocks=[{"label": "human", "value": value}], tools=["echo_back"])
    result, reply = "Order 1042 total 30 EUR, ships 2027-01-05", "Type {} for {} by 2027-01-05, in 2027."
    turn(client, model, agent, calling("echo_back", text=result[::-1]), Step(text=reply.format(1984, "INV-1042-A")))
    client.blocks.update(agent.blocks[0].id, value="Current order: 1043")
    sent = str(turn(client, model, agent))
    assert result in sent and reply.format("[removed]", "[removed]") in sent


WORDS = st.lists(st.text("abcdé", min_size=4, max_size=6), min_size=1, max_size=12)


@given(WORDS, st.sampled_from([" ", ", ", "\\n"]), st.text("xyz .", max_size=9))
def test_a_removed_line_is_masked_however_it_is_punctuated(words, gap, around):
    line = " ".join(words)
    gone = phrases.removed(f"{around}\n{line}", around)
    quoted = f"{around} {gap.join(map(str.upper, words))} {around}"
    assert phrases.mask(quoted, gone.__contains__, "#") == f"{around} # {around}"
    assert phrases.only_adds(line, f"{around} {line} {around}") and not phrases.only_adds(line, around)


async def stored_hashes(server):
    server.stop()
    db = await open_database(server.db)
    try:
        rows = await db.read("SELECT phrases FROM block_removals UNION ALL SELECT phrases FROM detached_blocks", ())
    finally:
        await db.close()
    return {int(phrase, 16) for (text,) in rows for phrase in text.split()}


@pytest.mark.parametrize("way", ["by id", "delete", "detach"])
@pytest.mark.parametrize("reply", ["Noted.", "I have 4821 down."])
async def test_forgetting_drops_the_hashes_that_mask_nothing(start_server, model, way, reply):
    server = start_server()
    client, http = server.client, server.http
    agent = client.agents.create(model=MODEL, memory_blocks=[{"label": "human", "value": f"{KEPT} Door PIN 4821"}])
    model.answer = lambda request: Step(text=reply)
    client.agents.messages.create(agent.id, input="My PIN is 4821")
    [said] = [each for each in client.agents.messages.list(agent.id) if each.message_type == "user_message"]
    REMOVALS[way](http, agent.id, agent.blocks[0].id).raise_for_status()

    http.post("/v1/forget", json={"id": said.id}).raise_for_status()
    assert not re.search(r"\b4821\b", str(turn(client, model, agent)))
    assert await stored_hashes(server) == (phrases.phrases_of("4821") if "4821" in reply else set())
