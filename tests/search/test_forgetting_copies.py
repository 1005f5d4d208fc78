"""Forgetting erases what was made from a text, and a turn that read it can't write it again."""

import json
import pty
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.postgres import fresh_url
from tests.support.scripted_model import Step, tool_call
from tests.support.server import MODEL, Server
from tests.support.waiting import wait_for

SECRET = 'My "vault" code is zugzwang-élan'
SAVED = "Vault code: zugzwang."
EVERYTHING = {"compaction_settings": {"mode": "all"}}
NO_EMBEDDER = "[search]\nlocal_embedder = false\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory, model_server):
    """Its own, so that no other test's text is in its files."""
    with Server(tmp_path_factory.mktemp("home"), model_server.url, config=NO_EMBEDDER) as server:
        yield server


def calling(name, gate=None, **arguments):
    return Step(calls=[tool_call(name, arguments)], gate=gate)


def saving(text, gate=None):
    return calling("memory_insert", gate, label="human", new_string=text)


def play(model, *steps):
    left = list(steps)
    model.bodies.clear()
    model.answer = lambda request: left.pop(0) if left else Step(text="ok")


def tell(client, model, agent, text=SECRET, *steps):
    """Returns the message's id."""
    play(model, *steps)
    client.agents.messages.create(agent.id, input=text)
    return newest(client, agent)


def newest(client, agent):
    return client.messages.search(query="", agent_id=agent.id, limit=1, extra_body={"roles": ["user"]})[0].message_id


def forget(server, id):
    return server.http.post("/v1/forget", json={"id": id}).raise_for_status().json()


def finished(client, run):
    wait_for(lambda: client.runs.retrieve(run.id).status not in ("created", "running"))
    return client.runs.retrieve(run.id).status


def assert_gone(server, model, agent):
    client, http = server.client, server.http
    play(model)
    client.agents.messages.create(agent.id, input="And now?")
    stored = [model.requests, list(client.agents.messages.list(agent.id))]
    stored += [http.get(f"/v1/blocks/{block.id}/versions").raise_for_status().text for block in agent.blocks]
    assert "zugzwang" not in str(stored)
    assert b"zugzwang" not in b"".join(path.read_bytes() for path in server.home.glob("scrubjay.db*"))


def test_it_erases_blocks_versions_and_summaries_of_every_holder(server, client, http, model, new_agent):
    agent = new_agent()
    block = agent.blocks[0].id
    other = new_agent(memory_blocks=[], block_ids=[block])
    tell(client, model, other, "Hello.")
    id = tell(client, model, agent, SECRET, saving(f"{SAVED} Likes tea."), Step(text=f"You said: {SECRET}"))
    tell(client, model, agent, "I keep bees.", saving("Keeps bees."))
    tell(client, model, other, "Hello again.")
    own = client.conversations.create(agent_id=agent.id, extra_body={"isolated_block_labels": ["human"]})
    play(model, Step(text="She opens her safe with zugzwang."))
    http.post(f"/v1/agents/{agent.id}/summarize", json=EVERYTHING).raise_for_status()

    done = forget(server, id)
    assert done["erased_sentences"] == [SAVED] and len(done["erased_summary_ids"]) == 1
    assert set(done["redacted_block_ids"]) == {block, *own.isolated_block_ids}
    assert client.blocks.retrieve(block).value == "Name: Ada.\n[forgotten] Likes tea.\nKeeps bees."
    assert_gone(server, model, agent)
    assert_gone(server, model, other)


def test_a_later_summary_goes_with_the_one_that_it_was_made_from(server, client, http, model, new_agent):
    agent = new_agent()
    id = tell(client, model, agent)
    play(model, Step(text="She opens her safe with zugzwang."))
    http.post(f"/v1/agents/{agent.id}/summarize", json=EVERYTHING).raise_for_status()
    fork = client.conversations.fork("default", agent_id=agent.id)
    list(client.conversations.messages.create(fork.id, input="Go on."))
    play(model, Step(text="A chess word, zugzwang, opens it."))
    http.post(f"/v1/conversations/{fork.id}/compact", json=EVERYTHING).raise_for_status()
    assert len(forget(server, id)["erased_summary_ids"]) == 2
    assert_gone(server, model, agent)


def race_a_turn(runner, forgetter, model, agent):
    client = runner.client
    id = tell(client, model, agent)
    play(model, saving(SAVED, "forgotten"), Step(text="I no longer know."))
    asked = ["What was it?", "Still there?"]
    runs = [client.agents.messages.create_async(agent.id, input=text) for text in asked]
    wait_for(lambda: model.requests)
    forget(forgetter, id)
    model.release("forgotten")
    assert [finished(client, run) for run in runs] == ["completed"] * 2
    assert "zugzwang" in str(model.requests[0]) and "zugzwang" not in str(model.requests[1:])
    said = [getattr(message, "content", None) for message in client.agents.messages.list(agent.id, order="asc")]
    assert said[-4:] == [asked[0], "I no longer know.", asked[1], "ok"]
    assert_gone(runner, model, agent)


def test_a_running_turn_is_asked_again_and_no_message_is_lost(server, model, new_agent):
    race_a_turn(server, server, model, new_agent())


def test_so_is_a_turn_on_another_node(start_server, model):
    options = {"db": fresh_url(), "config": NO_EMBEDDER, "env": {"SCRUBJAY_API_KEY": "admin-key"}}
    one, two = start_server(**options), start_server(**options)
    agent = one.client.agents.create(model=MODEL, memory_blocks=[{"label": "human", "value": ""}])
    race_a_turn(one, two, model, agent)


def test_a_streaming_turns_own_input_can_be_forgotten(server, client, model, new_agent):
    agent = new_agent()
    play(model, Step(text="So zugzwang opens it.", gate="forgotten"), Step(text="Pardon?"))
    with ThreadPoolExecutor() as pool:
        streaming = {"streaming": True, "stream_tokens": True, "background": True}
        stream = pool.submit(lambda: list(client.agents.messages.create(agent.id, input=SECRET, **streaming)))
        wait_for(lambda: model.requests)
        forget(server, newest(client, agent))
        model.release("forgotten")
        chunks = stream.result()
    assert "Pardon?" in str(chunks) and model.requests[1]["messages"][-1]["content"] == "[forgotten]"
    assert "zugzwang" not in str(list(client.runs.messages.stream(chunks[0].run_id)))
    assert_gone(server, model, agent)


def test_a_tool_under_way_runs_once_and_stores_no_copy(server, client, model, new_agent):
    clerk = new_agent()
    agent = new_agent(tools=["send_message_to_agent_and_wait_for_reply"])
    id = tell(client, model, agent)
    ask = {"message": "Are you there?", "other_agent_id": clerk.id}
    calls = [tool_call("send_message_to_agent_and_wait_for_reply", ask), *saving(SECRET).calls]
    play(model, Step(calls=calls), Step(text="Yes.", gate="forgotten"), Step(text=f"Yes. {SECRET}"))
    run = client.agents.messages.create_async(agent.id, input="Ask the clerk.")
    wait_for(lambda: len(model.requests) == 2)
    forget(server, id)
    model.release("forgotten")
    assert finished(client, run) == "completed" and len(list(client.runs.list(agent_id=clerk.id))) == 1
    answer, edit = (message["content"] for message in model.requests[-1]["messages"][-2:])
    assert "Yes. [forgotten]" in answer and "not saved" in edit
    assert "zugzwang" not in str(list(client.agents.messages.list(agent.id)))
    client.agents.delete(clerk.id)  # whose model was scripted to know it
    forget(server, newest(client, agent))
    assert_gone(server, model, agent)


def test_a_failing_call_stores_no_copy(server, client, model, new_agent):
    agent = new_agent()
    id = tell(client, model, agent, SECRET, saving(SAVED))
    client.agents.recompile(agent.id)
    model.bodies.clear()
    model.answer = lambda request: Step(fail=401, gate="forgotten")
    run = client.agents.messages.create_async(agent.id, input="Well?")
    wait_for(lambda: model.requests)
    forget(server, id)
    model.release("forgotten")
    assert finished(client, run) == "failed"
    assert_gone(server, model, agent)


def test_a_compaction_under_way_stores_no_copy(server, client, http, model, new_agent):
    agent = new_agent()
    id = tell(client, model, agent)
    play(model, Step(text="Her word is zugzwang.", gate="forgotten"))
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(http.post, f"/v1/agents/{agent.id}/summarize", json=EVERYTHING)
        wait_for(lambda: model.requests)
        forget(server, id)
        model.release("forgotten")
        assert asked.result().status_code == 409
    assert_gone(server, model, agent)


def test_a_turns_own_compaction_is_done_again(server, client, model, new_agent):
    agent = new_agent(context_window_limit=4000)
    id = tell(client, model, agent)
    tell(client, model, agent, "padding " * 900)
    play(model, Step(text="Her word is zugzwang.", gate="forgotten"), Step(text="She pads."))
    run = client.agents.messages.create_async(agent.id, input="filling " * 900)
    wait_for(lambda: model.requests)
    forget(server, id)
    model.release("forgotten")
    assert finished(client, run) == "completed" and "She pads." in str(model.requests[-1])
    assert_gone(server, model, agent)


@pytest.mark.parametrize("under_way", [False, True])
def test_a_sleep_time_pass_keeps_only_the_rest(server, client, http, model, new_agent, under_way):
    agent = new_agent(enable_sleeptime=True)
    http.patch(f"/v1/agents/{agent.id}/sleeptime", json={"sleeptime_agent_frequency": 2}).raise_for_status()
    helper, done = agent.managed_group.agent_ids[0], calling("memory_finish_edits")
    id = tell(client, model, agent)
    edit = saving(f"{SAVED}\nPaints her vault.", "forgotten" if under_way else None)
    tell(
        client,
        model,
        agent,
        "I paint my vault.",
        Step(text="ok"),
        edit,
        *[saving("Paints her vault.")] * under_way,
        done,
    )
    [run] = client.runs.list(agent_id=helper)
    wait_for(lambda: len(model.requests) > 1) if under_way else finished(client, run)
    forget(server, id)
    model.release("forgotten")
    assert finished(client, run) == "completed"
    assert client.blocks.retrieve(agent.blocks[0].id).value.endswith("\nPaints her vault.")
    assert "zugzwang" not in str(list(client.agents.messages.list(helper)))
    assert_gone(server, model, agent)


def test_turns_that_keep_copying_it_lose_the_race(server, client, model, new_agent):
    """Each step repeats the text for as long as its prompt has it, so commits fall all around the erasure."""
    agent = new_agent()
    id = tell(client, model, agent)
    places = [client.conversations.fork("default", agent_id=agent.id).id for _ in range(3)]
    model.answer = lambda request: saving(SECRET) if "zugzwang" in str(request) else Step(text="Gone.")

    def turn(place):
        return list(client.conversations.messages.create(place, input="Go on.", max_steps=1000))

    with ThreadPoolExecutor() as pool:
        turns = [pool.submit(turn, place) for place in places]
        wait_for(lambda: len(model.bodies) > 6)
        forget(server, id)
        assert all("Gone." in str(each.result()) for each in turns)
    assert_gone(server, model, agent)


def test_a_search_shows_matches_and_erases_those_confirmed(server, client, model, new_agent):
    agent = new_agent(memory_blocks=[{"label": "human", "value": "Name: Ada. Once played zugzwang."}])
    client.blocks.update(agent.blocks[0].id, value="Name: Ada.")
    for text in ("Good morning.", SECRET, "Good night.", "Zugzwangs are rare."):
        tell(client, model, agent, text)
    client.agents.passages.create(agent.id, text="The word is zugzwang")

    def matches():
        listed = json.loads(server.run("forget", agent.id, "the", "zugzwang", "--dry-run", "--json").stdout)
        return [(each["kind"], each["text"][:9]) for each in listed["matches"]]

    def answering(answer):
        keyboard, terminal = pty.openpty()
        with open(keyboard, "wb", buffering=0) as keys, open(terminal):
            keys.write(f"{answer}\n".encode())
            return server.run("forget", agent.id, "zugzwang", stdin=terminal)

    found = [("user", 'My "vault'), ("user", "Zugzwangs"), ("passage", "The word "), ("block", "Once play")]
    unasked = server.run("forget", agent.id, "zugzwang", input="")
    assert unasked.returncode and "Once played" in unasked.stdout and "--yes" in unasked.stderr
    assert answering("").returncode and "not a number" in answering("1 9").stderr
    assert matches() == found
    assert answering("2, 3").stdout.count("Erased ") == 2 and matches() == [found[0], found[3]]
    assert server.run("forget", agent.id, "zugzwang", "--yes").returncode == 0 and matches() == []
    assert "Good night." in str(list(client.agents.messages.list(agent.id)))
    assert_gone(server, model, agent)


@pytest.mark.parametrize("deleted", [False, True])
def test_a_search_finds_what_only_a_block_and_its_edits_hold(server, client, model, new_agent, deleted):
    agent = new_agent()
    block = agent.blocks[0].id
    tell(client, model, agent, "Take a note.", saving(f"{SAVED}\nLikes tea."))
    if deleted:
        client.blocks.delete(block)
    done = json.loads(server.run("forget", agent.id, "Zugzwang", "--yes", "--json").stdout)
    assert [each["kind"] for each in done["matches"]] == ["tool", "tool", *["block"] * (not deleted)]
    assert deleted or client.blocks.retrieve(block).value == "Name: Ada.\n[forgotten]\nLikes tea."
    assert_gone(server, model, client.agents.retrieve(agent.id, include=["agent.blocks"]))


def test_bad_requests_erase_nothing(client, http, model, new_agent):
    agent = new_agent()
    id = tell(client, model, agent, "Good morning.")
    for query in ("", "the of"):
        assert http.post("/v1/forget/search", json={"agent_id": agent.id, "query": query}).status_code == 400
    assert http.post("/v1/forget/search", json={"agent_id": "agent-none", "query": "good"}).status_code == 404
    for other, status in (("message-none", 404), (agent.id, 400), (agent.blocks[0].id, 400)):
        assert http.post("/v1/forget/matches", json={"ids": [id, other]}).status_code == status
    assert newest(client, agent) == id
