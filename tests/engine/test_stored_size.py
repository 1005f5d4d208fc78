"""What a turn adds to the store, and that the short forms read back whole."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.block_edits import changed_span
from scrubjay.domain.messages import MAX_CALLS
from scrubjay.memory.search.chunks import chunks
from tests.support.remains import marker, remains
from tests.support.rows import all_rows
from tests.support.scripted_model import Step, tool_call
from tests.support.server import MODEL, Server
from tests.support.waiting import wait_for

PROSE = " ".join((Path(__file__).parents[2] / "LICENSE").read_text().split())


@pytest.fixture(scope="module")
def server(tmp_path_factory, model_server):
    """Not the common one, whose store other tests add to."""
    with Server(tmp_path_factory.mktemp("home"), model_server.url) as server:
        yield server


def notes(count=400):
    return "\n".join(f"Note {number:03}: {PROSE[number * 20 :][:39]}" for number in range(count))


def stored_bytes(server):
    """Of every value in every table, once the search index has caught up."""
    wait_for(lambda: not all_rows(server.db)["unindexed_messages"])
    values = [value for rows in all_rows(server.db).values() for row in rows for value in row.values() if value]
    return sum(len(v.encode()) if isinstance(v, str) else len(v) if isinstance(v, bytes) else 8 for v in values)


def events_of(response):
    lines = response.raise_for_status().text.splitlines()
    events = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    return [event for event in events if event.get("seq_id")]


def edit(api, agent_id, tool="memory_insert", before="", **arguments):
    script = f"{before}CALL {tool} {json.dumps({'label': 'human', **arguments})}\nSAY Noted."
    return api("POST", f"/agents/{agent_id}/messages", input=script)["messages"][1]["tool_return"]


@pytest.fixture
def keeper(api):
    """An agent with a block of 20 kB."""
    blocks = [{"label": "human", "value": notes()}]
    agent = api("POST", "/agents/", model=MODEL, memory_blocks=blocks, tools=["memory_insert", "memory_replace"])
    api("POST", f"/agents/{agent['id']}/messages", input="Hello.")
    return agent["id"], api("GET", f"/agents/{agent['id']}/core-memory/blocks/human")["id"]


def values_of(api, block_id):
    return [each["value"] for each in api("GET", f"/blocks/{block_id}/versions?order=asc")]


@pytest.mark.parametrize("agent_type", ["letta_v1_agent", "memgpt_v2_agent"])
def test_a_streamed_reply_takes_at_most_four_times_its_size_and_can_be_resumed(server, api, http, model, agent_type):
    agent_id, reply = api("POST", "/agents/", model=MODEL, agent_type=agent_type)["id"], PROSE[:8000].strip()
    api("POST", f"/agents/{agent_id}/messages", input="Hello.")
    speaks = Step(calls=[tool_call("send_message", {"message": reply})])
    before, model.answer = stored_bytes(server), lambda _: Step(text=reply) if "letta" in agent_type else speaks
    body = {"input": "Tell me all.", "stream_tokens": True, "background": True}
    live = events_of(http.post(f"/v1/agents/{agent_id}/messages/stream", json=body))
    assert len(live) > 2 and "".join(event["content"] for event in live) == reply
    vectors = 384 * len(chunks(reply))  # the embedder is off here
    assert stored_bytes(server) - before + vectors <= 4 * len(reply)
    resumed = http.post(f"/v1/runs/{live[0]['run_id']}/stream", json={"starting_after": live[1]["seq_id"]})
    assert events_of(resumed) == live[2:]


def test_a_line_added_to_a_long_block_takes_under_15_kb(server, api, model, keeper):
    agent_id, block_id = keeper
    before = stored_bytes(server)
    for number in range(3):
        assert edit(api, agent_id, new_string=f"Likes tea {number}.").endswith(f"now read:\nLikes tea {number}.")
    assert stored_bytes(server) - before < 3 * 8000
    assert json.dumps(model.requests[-1]).count("Note 399") == 1
    assert values_of(api, block_id) == [notes() + "".join(f"\nLikes tea {n}." for n in range(end)) for end in range(4)]
    assert "+Likes tea 2." in api("GET", f"/blocks/{block_id}/versions/4/diff")["diff"]
    assert api("POST", f"/blocks/{block_id}/versions/2/restore")["value"] == f"{notes()}\nLikes tea 0."


def test_the_whole_block_is_shown_if_somebody_else_changed_it_before_the_edit(api, model, keeper):
    agent_id, block_id = keeper
    asked = len(model.requests)
    script = 'WAIT edit\nCALL memory_insert {"label": "human", "new_string": "Likes tea."}\nSAY Noted.'
    run_id = api("POST", f"/agents/{agent_id}/messages/async", input=script)["id"]
    wait_for(lambda: len(model.requests) > asked)
    api("PATCH", f"/blocks/{block_id}", value=f"Moved to Oslo.\n{notes()}")
    model.release("edit")
    wait_for(lambda: api("GET", f"/runs/{run_id}")["status"] == "completed")
    assert "Moved to Oslo." in json.dumps(model.requests[-1])


def test_forgetting_leaves_the_other_lines_of_every_version(server, api, model, keeper):
    (agent_id, block_id), secret = keeper, marker()
    edit(api, agent_id, new_string="Likes tea.")
    edit(api, agent_id, before=f"My code is {secret}.\n", new_string=f"The code is {secret}.", insert_line=7)
    edit(api, agent_id, "memory_replace", old_string="Note 300", new_string="Item 300")
    earlier = values_of(api, block_id)
    history = api("GET", f"/agents/{agent_id}/messages?order=asc")
    api("POST", "/forget", id=next(m["id"] for m in history if str(m.get("content")).startswith("My code")))
    edit(api, agent_id, new_string="Likes jam.")

    assert not remains(server, secret)
    redacted = [value.replace(f"The code is {secret}.", "[forgotten]") for value in earlier]
    assert values_of(api, block_id) == [*redacted, redacted[-1], f"{redacted[-1]}\nLikes jam."]


def test_calls_past_the_cap_get_an_error_and_are_not_run(server, api, model):
    blocks = [{"label": "human", "value": ""}]
    agent_id = api("POST", "/agents/", model=MODEL, memory_blocks=blocks, context_window_limit=128_000)["id"]
    calls = [tool_call("memory_insert", {"label": "human", "new_string": f"Fact {n}."}) for n in range(1000)]
    steps, before = iter([Step(calls=calls)]), stored_bytes(server)
    model.answer = lambda _: next(steps, Step(text="Noted."))
    messages = api("POST", f"/agents/{agent_id}/messages", input="Save it all.")["messages"]

    results = messages[1]["tool_returns"]
    assert [each["status"] for each in results] == ["success"] * MAX_CALLS + ["error"] * (1000 - MAX_CALLS)
    assert results[-1]["tool_return"] == "Not run: a reply can make at most 128 calls."
    assert messages[-1]["content"] == "Noted."
    value = api("GET", f"/agents/{agent_id}/core-memory/blocks/human")["value"]
    assert value.splitlines() == [f"Fact {n}." for n in range(MAX_CALLS)]
    assert stored_bytes(server) - before < 600 * len(calls)


@given(st.text("ab\n", max_size=12), st.text("ab\n", max_size=12))
def test_a_value_is_rebuilt_from_its_changed_lines(before, after):
    start, end = changed_span(before, after)
    assert 0 <= start <= end <= len(after)
    assert before[:start] + after[start:end] + before[len(before) - (len(after) - end) :] == after
