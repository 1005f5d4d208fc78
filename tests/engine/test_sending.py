import json
import time
from concurrent.futures import ThreadPoolExecutor

import letta_client
import pytest

from tests.support.histories import assert_calls_are_paired, history, texts, touches
from tests.support.server import MODEL
from tests.support.waiting import wait_for

EDIT = 'CALL memory_insert {"label": "human", "new_string": "Likes tea."}'


def kinds(messages):
    return [message.message_type.removesuffix("_message") for message in messages]


@pytest.mark.parametrize(
    "body",
    [
        {"input": "hi"},
        {"input": [{"type": "text", "text": "hi"}]},
        {"role": "user", "content": "hi"},
        {"messages": [{"role": "user", "content": "hi"}]},
    ],
)
def test_every_spelling_of_a_message_is_accepted(http, new_agent, body):
    reply = http.post(f"/v1/agents/{new_agent().id}/messages/", json=body).json()
    (said,) = reply["messages"]
    assert (said["content"], reply["stop_reason"]["stop_reason"], reply["usage"]["step_count"]) == (
        "echo: hi",
        "end_turn",
        1,
    )
    assert not {"tool_call", "tool_calls", "tool_return", "status"} & set(said)


def test_a_tool_turn_has_the_shapes_that_clients_read(client, new_agent):
    call, result, _ = client.agents.messages.create(new_agent().id, input=EDIT).messages
    assert (call.tool_call, json.loads(call.tool_call.arguments)["label"]) == (call.tool_calls[0], "human")
    assert (result.status, result.tool_return, result.step_id) == ("success", "Name: Ada.\nLikes tea.", call.step_id)
    assert result.tool_returns[0].tool_call_id == result.tool_call_id == call.tool_call.tool_call_id


def test_streams_by_step_and_by_token_say_the_same(client, new_agent):
    agent, script = new_agent(), f"{EDIT}\nSAY one two three"
    steps = list(client.agents.messages.create(agent.id, input=script, streaming=True))
    assert kinds(steps) == ["ping", "tool_call", "tool_return", "assistant", "stop_reason", "usage_statistics"]
    tokens = list(client.agents.messages.create(agent.id, input=script, streaming=True, stream_tokens=True))
    words = [chunk for chunk in tokens if chunk.message_type == "assistant_message"]
    pieces = [chunk.tool_call for chunk in tokens if chunk.message_type == "tool_call_message"]
    assert [word.content for word in words] == ["one ", "two ", "three"]
    assert {word.id for word in words} == {client.agents.messages.list(agent.id).items[-1].id}
    assert (pieces[0].name, "".join(piece.arguments or "" for piece in pieces)) == (
        "memory_insert",
        steps[1].tool_call.arguments,
    )


def test_a_replay_in_a_later_second_is_the_same_stream(client, new_agent):
    options = {"streaming": True, "stream_tokens": True, "include_pings": False}
    live = list(client.agents.messages.create(new_agent().id, input=f"{EDIT}\nSAY noted, with thanks", **options))
    ended = int(time.time())
    wait_for(lambda: time.time() >= ended + 1)
    assert list(client.runs.messages.stream(live[0].run_id, include_pings=False)) == live


def test_parallel_calls_make_one_message_each_way_unless_turned_off(client, new_agent):
    both = "PARALLEL " + json.dumps(
        [{"name": "memory_insert", "arguments": {"label": "human", "new_string": x}} for x in "ab"]
    )
    for settings, count in (
        ({}, 2),
        ({"model_settings": {"provider_type": "openai", "parallel_tool_calls": False}}, 1),
    ):
        call, result, _ = client.agents.messages.create(new_agent(**settings).id, input=both).messages
        assert len(call.tool_calls) == len(result.tool_returns) == count


def test_max_steps_ends_the_turn(client, new_agent):
    reply = client.agents.messages.create(new_agent().id, input=f"{EDIT}\n{EDIT}\n{EDIT}", max_steps=2)
    assert (reply.stop_reason.stop_reason, reply.usage.step_count, kinds(reply.messages)[-1]) == (
        "max_steps",
        2,
        "tool_return",
    )


def test_request_options_reach_the_model_and_shape_the_reply(client, new_agent, model):
    agent, image = (
        new_agent(),
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
    )
    skill = {"name": "bees", "description": "About bees.", "location": "/skills/bees"}
    reply = client.agents.messages.create(
        agent.id,
        input=[{"type": "text", "text": EDIT}, image],
        override_model="openai/gpt-4o",
        client_skills=[skill],
        include_return_message_types=["assistant_message"],
    )
    sent = model.requests[0]
    assert (kinds(reply.messages), sent["model"]) == (["assistant"], "gpt-4o")
    assert "About bees." in sent["messages"][0]["content"]
    assert sent["messages"][1]["content"][1]["image_url"]["url"] == "data:image/png;base64,AAAA"
    client.agents.messages.create(agent.id, input="hi", override_system="Be a pirate.")
    assert model.requests[-1]["messages"][0]["content"] == "Be a pirate."


def test_simultaneous_messages_are_all_seen_in_order(client, http, new_agent, model):
    agent = new_agent()
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: client.agents.messages.create(agent.id, input=f"m{n}"), range(8)))
    assert [reply.messages[-1].content for reply in replies] == [f"echo: m{n}" for n in range(8)]
    said = [message["content"] for message in model.requests[-1]["messages"][1:]]
    assert (len(said), said[1::2]) == (15, [f"echo: {text}" for text in said[:-1:2]])


def test_eight_agents_editing_one_block_lose_no_edit(client, new_agent):
    block = client.blocks.create(label="team", value="")
    agents = [new_agent(block_ids=[block.id]).id for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        edit = 'CALL memory_insert {"label": "team", "new_string": "ID"}'
        list(pool.map(lambda id: client.agents.messages.create(id, input=edit.replace("ID", id)), agents))
    assert sorted(client.blocks.retrieve(block.id).value.split()) == sorted(agents)


def test_a_full_queue_answers_429_and_a_depth_of_zero_409(start_server, model):
    for depth, status in ((2, 429), (0, 409)):
        server = start_server(config=f"[server]\nqueue_depth = {depth}")
        path = f"/v1/agents/{server.client.agents.create(model=MODEL).id}/messages/async"
        answers = [server.http.post(path, json={"input": "WAIT never"}) for _ in range(depth + 2)]
        assert [answer.status_code for answer in answers] == [200] * (depth + 1) + [status]
    assert f"run_id={answers[0].json()['id']}" in answers[-1].json()["detail"]


def test_a_models_failure_keeps_the_message_and_says_why(client, http, new_agent):
    agent = new_agent()
    response = http.post(f"/v1/agents/{agent.id}/messages", json={"input": "FAIL 400"})
    assert (response.status_code, response.json()["error"]["type"]) == (400, "llm_bad_request")
    assert response.headers["x-should-retry"] == "false"
    run = client.runs.retrieve(response.json()["run_id"])
    assert (run.status, run.stop_reason, "Scripted failure" in run.error["message"]) == (
        "failed",
        "llm_api_error",
        True,
    )
    with pytest.raises(letta_client.APIError, match="Scripted failure"):
        list(client.agents.messages.create(agent.id, input="FAIL 400", streaming=True))
    assert texts(history(http, agent.id), "user") == ["FAIL 400", "FAIL 400"]


def test_input_that_the_provider_rejects_cannot_spoil_later_turns(client, http, new_agent, model):
    agent, model.context_limit = new_agent(), 3000
    assert http.post(f"/v1/agents/{agent.id}/messages", json={"input": "huge " * 5000}).status_code == 400
    assert client.agents.messages.create(agent.id, input="hi").messages[-1].content == "echo: hi"
    assert (len(model.requests[-1]["messages"]), len(texts(history(http, agent.id), "user"))) == (2, 2)


@pytest.mark.parametrize("held", ["model", "tool"])
def test_cancel_stops_what_is_in_flight(client, http, new_agent, new_touch, model, held):
    tool = new_touch()
    agent = new_agent(tools=[tool])
    script = "WAIT never" if held == "model" else f'CALL {tool} {{"mark": "m", "gate": "never"}}'
    with ThreadPoolExecutor() as pool:
        blocked = pool.submit(client.agents.messages.create, agent.id, input=script)
        wait_for(lambda: touches(model) if held == "tool" else model.requests)
        queued = client.agents.messages.create_async(agent.id, input="queued")
        assert list(client.agents.messages.cancel(agent.id).values()) == ["cancelled", "cancelled"]
    assert (blocked.result().stop_reason.stop_reason, client.runs.retrieve(queued.id).status) == (
        "cancelled",
        "cancelled",
    )
    assert http.post(f"/v1/agents/{agent.id}/messages/cancel").status_code == 409
    assert client.agents.messages.create(agent.id, input="hi").messages[-1].content == "echo: hi"
    assert_calls_are_paired(messages := history(http, agent.id))
    assert texts(messages, "user") == [script, "queued", "hi"]
    assert "queued" not in str(model.requests[-1])


def test_a_client_that_never_reads_holds_up_nobody(server, client, new_agent):
    agent = new_agent()
    body = {"input": "SAY " + "word " * 30_000, "stream_tokens": True}
    with server.http.stream("POST", f"/v1/agents/{agent.id}/messages/stream", json=body):
        assert client.agents.messages.create(agent.id, input="hi").messages[-1].content == "echo: hi"


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        (b'{"input": ', 422, "Not valid JSON"),
        (b"\xff\xfe", 422, "Not valid JSON"),
        (b'{"messages": []}', 422, "at least one"),
        (b'{"messages": [{"role": "king", "content": "x"}]}', 422, "role"),
        (b'{"input": "x", "max_steps": -1}', 422, "max_steps"),
        (b'{"input": "x", "stream_tokens": true}', 422, "streaming"),
        (b'{"input": "x", "override_model": "no/such"}', 404, "no/such"),
        (b'{"input": "x", "return_logprobs": true}', 400, "log probabilities"),
        (b'{"input": "x", "callback_url": "ftp://x"}', 400, "http"),
        (b'{"input": [{"type": "image", "source": {"data": "?", "media_type": "image/png"}}]}', 422, "base64"),
        pytest.param(b"[" * 100_000, 422, "nested", id="deep"),
        pytest.param(b'{"input": "' + b"x" * 2**24 + b'"}', 413, "larger than", id="large"),
    ],
)
def test_a_bad_send_names_the_cause_and_changes_nothing(http, new_agent, content, status, cause):
    agent = new_agent()
    response = http.post(f"/v1/agents/{agent.id}/messages", content=content)
    assert (response.status_code, cause in response.json()["detail"]) == (status, True)
    assert len(history(http, agent.id)) == 1


def test_nul_and_half_an_emoji_cost_only_themselves(http, new_agent):
    reply = http.post(f"/v1/agents/{new_agent().id}/messages", content=rb'{"input": "a\u0000b\ud83dc\ud83d\ude00"}')
    assert reply.json()["messages"][0]["content"] == "echo: ab\ufffdc😀"


@pytest.mark.parametrize("headers", [{"host": "evil.example"}, {"origin": "https://evil.example"}, {"origin": "null"}])
def test_a_web_page_cannot_drive_the_server(http, headers):
    assert http.get("/v1/agents/", headers=headers).status_code == 403
