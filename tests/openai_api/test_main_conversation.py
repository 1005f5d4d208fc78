"""`/v1/chat/completions`, through OpenAI's own client."""

import openai
import pytest

WEATHER = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}
TOOLS = [{"type": "function", "function": WEATHER}]


@pytest.fixture(params=["whole", "streamed"])
def complete(request, server, model):
    chat = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0).chat.completions

    def ask(agent, *messages, **options):
        listed = [{"role": "user", "content": each} if isinstance(each, str) else each for each in messages]
        if request.param == "whole":
            return chat.create(model=agent, messages=listed, **options)
        with chat.stream(model=agent, messages=listed, stream_options={"include_usage": True}, **options) as stream:
            return stream.get_final_completion()

    return ask


def test_the_agent_answers_from_its_own_history(complete, new_agent, model):
    agent = new_agent()
    first = complete(agent.name, "one", temperature=0.1)
    assert (first.choices[0].message.content, first.choices[0].finish_reason) == ("echo: one", "stop")
    assert first.usage.total_tokens > 0
    complete(agent.id, "one", {"role": "assistant", "content": "echo: one"}, "two")
    assert [m["content"] for m in model.requests[-1]["messages"][1:]] == ["one", "echo: one", "two"]
    assert [request.get("temperature") for request in model.requests] == [0.1, None]
    complete(agent.id, "three")
    assert [m["content"] for m in model.requests[-1]["messages"][3:]] == ["two", "echo: two", "three"]


def test_a_system_message_alone_is_an_event(complete, new_agent, model):
    complete(new_agent().id, {"role": "system", "content": "The door opened."})
    assert "<system_message>" in model.requests[-1]["messages"][-1]["content"]


def test_only_the_callers_tools_come_back_as_calls(complete, new_agent):
    agent = new_agent()
    script = 'CALL memory_insert {"label": "human", "new_string": "In Oslo."}\nCALL weather {"city": "Oslo"}'
    choice = complete(agent.id, script, tools=TOOLS).choices[0]
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "weather")
    assert call.function.arguments == '{"city": "Oslo"}'
    result = {"role": "tool", "tool_call_id": call.id, "content": "Snow."}
    done = complete(agent.id, script, choice.message.to_dict(), result, tools=TOOLS)
    assert done.choices[0].message.content == "done: Snow."


def test_a_dropped_call_does_not_block_the_agent(complete, new_agent):
    agent = new_agent()
    complete(agent.id, "CALL weather {}", tools=TOOLS)
    assert complete(agent.id, "Never mind.").choices[0].message.content == "echo: Never mind."


def test_a_call_that_needs_approval_is_not_handed_out(complete, new_agent):
    agent = new_agent(tool_rules=[{"type": "requires_approval", "tool_name": "memory_insert"}])
    message = complete(agent.id, "CALL memory_insert {}").choices[0].message
    assert not message.tool_calls and "approval to run memory_insert" in message.content
    with pytest.raises(openai.ConflictError):
        complete(agent.id, "Go on.")


def test_an_agent_that_speaks_through_a_tool_is_heard_once(complete, new_agent):
    reply = complete(new_agent(agent_type="memgpt_v2_agent").id, 'CALL send_message {"message": "Hello there."}')
    assert reply.choices[0].message.content == "Hello there."


def test_failures_name_their_cause(complete, new_agent):
    with pytest.raises(openai.NotFoundError, match="nobody"):
        complete("nobody", "hi")
    with pytest.raises(openai.BadRequestError, match="n can't"):
        complete(new_agent().id, "hi", n=2)
    with pytest.raises(openai.APIError, match="400"):
        complete(new_agent().id, "FAIL 400")


def test_null_fields_are_unset_and_an_image_needs_its_address(http, new_agent):
    body = {"model": new_agent().id, "stream_options": {"include_usage": None}}

    def send(**message):
        return http.post("/v1/chat/completions", json=body | {"messages": [{"role": "user", **message}]}).json()

    assert send(content="hi", name=None, tool_call_id=None)["choices"][0]["message"]["content"] == "echo: hi"
    assert "needs an image_url" in send(content=[{"type": "image_url"}])["error"]["message"]
