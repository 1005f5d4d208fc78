"""A heartbeat-style agent's reply streams from the arguments of `send_message`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.engine.loop.speech import MessageArgument
from tests.support.scripted_model import Step, tool_call

REPLY = 'It is "warm" in Zürich 🌞,\nso take a hat \\ a cap. ' * 3


@given(st.text(), st.text(max_size=30), st.booleans(), st.integers(1, 9))
def test_the_argument_is_decoded_however_it_is_cut(message, thought, escaped, size):
    given = {"thought": f'"message": "{thought}', "request_heartbeat": False, "message": message, "to": "message"}
    arguments, reader = json.dumps(given, ensure_ascii=escaped), MessageArgument()
    said = "".join(reader.feed(arguments[at : at + size]) for at in range(0, len(arguments), size))
    assert said == json.loads(arguments)["message"].replace("\0", "")


@pytest.fixture
def stream(new_agent, http, model):
    """The messages of a streamed turn with this reply. Checks that a replay has the same."""

    def messages(response):
        lines = response.raise_for_status().text.splitlines()
        return [each for line in lines if line.startswith("data: {") and (each := json.loads(line[6:])).get("seq_id")]

    def turn(step, fields=None, **options):
        agent, steps = new_agent(agent_type="memgpt_v2_agent", **fields or {}), iter([step])
        model.answer = lambda _: next(steps, Step(text="Later."))
        body = {"input": "Hello.", "stream_tokens": True, "background": True, **options}
        live = messages(http.post(f"/v1/agents/{agent.id}/messages/stream", json=body))
        assert options or messages(http.post(f"/v1/runs/{live[0]['run_id']}/stream", json={})) == live
        return live

    return turn


def said(messages):
    return [each["content"] for each in messages if each["message_type"] == "assistant_message"]


def speaking(*texts):
    return [tool_call("send_message", {"message": text}) for text in texts]


def test_private_text_comes_first_as_reasoning_and_the_reply_follows_once(stream):
    thought, *rest = stream(Step(text="She wants the weather.", calls=speaking(REPLY)))
    assert thought["reasoning"] == "She wants the weather."
    assert len(rest) == len(said(rest)) > 2 and "".join(said(rest)) == REPLY
    assert len({(each["id"], each["otid"]) for each in rest}) == 1


def test_a_second_message_follows_whole_unless_it_is_dropped(stream):
    step = Step(calls=speaking(REPLY, "And a coat."))
    assert "".join(said(stream(step))) == REPLY
    *tokens, second = said(stream(step, {"include_base_tool_rules": False, "parallel_tool_calls": True}))
    assert ("".join(tokens), second) == (REPLY, "And a coat.")


def test_a_client_that_wants_calls_gets_the_call(stream):
    call, result = stream(Step(calls=speaking(REPLY)), use_assistant_message=False)
    assert json.loads(call["tool_call"]["arguments"]) == {"message": REPLY} and result["status"] == "success"


def test_a_message_that_needs_approval_is_not_streamed(stream):
    rules = {"tool_rules": [{"type": "requires_approval", "tool_name": "send_message"}]}
    assert [each["message_type"] for each in stream(Step(calls=speaking(REPLY)), rules)] == ["approval_request_message"]


def test_other_protocols_get_each_word_once(new_agent, http, model):
    agent, model.answer = new_agent(agent_type="memgpt_v2_agent"), lambda _: Step(calls=speaking(REPLY))

    def chunks(path, **body):
        lines = http.post(path, json=body).raise_for_status().text.splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]

    asked = [{"role": "user", "content": "Hello."}]
    openai = chunks("/v1/chat/completions", model=agent.id, messages=asked, stream=True)
    asked = [{"id": "1", "role": "user", "parts": [{"type": "text", "text": "Hello."}]}]
    web = chunks(f"/v1/agents/{agent.id}/ai-sdk", id="chat", messages=asked)
    for words in (
        [text for each in openai if (text := each["choices"][0]["delta"].get("content"))],
        [each["delta"] for each in web if each["type"] == "text-delta"],
    ):
        assert len(words) > 2 and "".join(words) == REPLY
