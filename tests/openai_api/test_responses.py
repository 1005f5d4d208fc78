import base64

import openai
import pydantic
import pytest

from tests.support.waiting import wait_for

TOOLS = [{"type": "function", "name": "weather", "parameters": {"type": "object"}, "strict": False}]
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


@pytest.fixture(params=["whole", "streamed"])
def respond(request, ai):
    def ask(agent, input, **options):
        if request.param == "whole":
            return ai.responses.create(model=agent.id, input=input, **options)
        with ai.responses.stream(model=agent.id, input=input, **options) as stream:
            events = list(stream)
            assert [event.sequence_number for event in events] == list(range(len(events)))
            final = stream.get_final_response()
            assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == final.output_text
            return final

    return ask


def test_previous_response_id_continues_and_branches(respond, ai, agent, model, seen):
    first = respond(agent, "one", instructions="Be brief.", metadata={"ticket": "7"})
    assert (first.status, first.output_text, first.metadata) == ("completed", "echo: one", {"ticket": "7"})
    assert first.usage.total_tokens > 0 and model.requests[-1]["messages"][0]["content"].endswith("Be brief.")
    second = respond(agent, "two", previous_response_id=first.id)
    assert seen() == ["one", "echo: one", "two"] and "Be brief." not in str(model.requests[-1])
    respond(agent, "other", previous_response_id=first.id)
    assert seen() == ["one", "echo: one", "other"]
    respond(agent, "three", conversation=second.conversation.id)
    assert seen() == ["one", "echo: one", "two", "echo: two", "three"]
    respond(agent, "one")
    assert seen() == ["one"]
    again = ai.responses.retrieve(second.id)
    assert (again.output_text, again.previous_response_id, again.usage) == ("echo: two", first.id, second.usage)


@pytest.mark.parametrize("by_id", [True, False])
def test_function_calls(respond, agent, stored, by_id):
    asked = [{"role": "user", "content": 'CALL weather {"city": "Oslo"}'}]
    first = respond(agent, asked, tools=TOOLS)
    (call,) = first.output
    assert (call.name, call.arguments) == ("weather", '{"city": "Oslo"}')
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Snow."}
    if by_id:
        done = respond(agent, [result], previous_response_id=first.id, tools=TOOLS)
    else:
        done = respond(agent, [*asked, call.to_dict(), result], tools=TOOLS)
    assert done.output_text == "done: Snow." and len(stored(agent.id)) == 1


def test_a_history_may_refer_to_earlier_items(ai, agent, stored):
    history = [{"role": "user", "content": "one"}]
    history.append({"type": "item_reference", "id": ai.responses.create(model=agent.id, input=history).output[0].id})
    for text in ("two", "second"):
        ai.responses.create(model=agent.id, input=[*history, {"role": "user", "content": text}])
    assert stored(agent.id) == [["one", "echo: one", "second", "echo: second"]]


def test_approving_one_of_the_agents_tools(respond, new_agent, client):
    agent = new_agent(tool_rules=[{"type": "requires_approval", "tool_name": "memory_insert"}])
    first = respond(agent, 'CALL memory_insert {"label": "human", "new_string": "In Oslo."}\nSAY Noted.')
    (request,) = first.output
    assert (request.type, request.name) == ("mcp_approval_request", "memory_insert")
    answer = {"type": "mcp_approval_response", "approval_request_id": request.id, "approve": True}
    assert respond(agent, [answer], previous_response_id=first.id).output_text == "Noted."
    assert "Oslo" in client.agents.blocks.retrieve("human", agent_id=agent.id).value


def test_a_schema_reaches_the_provider(ai, agent, model):
    class City(pydantic.BaseModel):
        name: str

    reply = ai.responses.parse(model=agent.id, input='SAY {"name": "Oslo"}', text_format=City, top_p=0.9)
    assert reply.output_parsed == City(name="Oslo")
    assert (model.requests[-1]["response_format"]["json_schema"]["name"], model.requests[-1]["top_p"]) == ("City", 0.9)


def test_images_and_files(ai, agent, model):
    file = "data:text/plain;base64," + base64.b64encode(b"Bees dance.").decode()
    content = [
        {"type": "input_image", "image_url": f"data:image/png;base64,{PIXEL}"},
        {"type": "input_file", "filename": "bees.txt", "file_data": file},
    ]
    ai.responses.create(model=agent.id, input=[{"role": "user", "content": content}])
    assert all(each in str(model.requests[-1]) for each in (PIXEL, "Bees dance."))
    with pytest.raises(openai.BadRequestError, match="file_data"):
        ai.responses.create(
            model=agent.id, input=[{"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}]
        )


def test_background_cancel_and_rejoin(ai, agent, model):
    held = ai.responses.create(model=agent.id, input="WAIT never", background=True)
    assert ai.responses.retrieve(held.id).status == "in_progress"
    assert ai.responses.cancel(held.id).status == "cancelled"
    with ai.responses.create(model=agent.id, input="WAIT gate\nSAY Here.", background=True, stream=True) as stream:
        first = next(stream)
    model.release("gate")
    rest = list(ai.responses.retrieve(first.response.id, stream=True, starting_after=first.sequence_number))
    assert (rest[0].sequence_number, rest[-1].response.output_text) == (1, "Here.")


def test_a_client_that_leaves_cancels(ai, agent):
    with ai.responses.create(model=agent.id, input="WAIT never", stream=True) as stream:
        id = next(stream).response.id
    wait_for(lambda: ai.responses.retrieve(id).status == "cancelled")


def test_input_items_delete_and_store(ai, agent, stored):
    response = ai.responses.create(model=agent.id, input=[{"role": "user", "content": text} for text in "ab"])
    items = ai.responses.input_items.list(response.id, limit=1, order="asc")
    assert [item.content[0].text for item in items] == ["a", "b"]
    ai.responses.delete(response.id)
    assert stored(agent.id) == [[]]
    for id in (response.id, ai.responses.create(model=agent.id, input="hi", store=False).id):
        with pytest.raises(openai.NotFoundError):
            ai.responses.retrieve(id)


def test_a_response_is_its_users_alone(ai, agent):
    hers = ai.responses.create(model=agent.id, input="My secret.", user="ada")
    with pytest.raises(openai.NotFoundError):
        ai.responses.create(model=agent.id, input="What?", user="bo", previous_response_id=hers.id)
    with pytest.raises(openai.NotFoundError):
        ai.responses.retrieve(hers.id, extra_headers={"X-OpenWebUI-User-Id": "bo"})
    reference = [{"type": "item_reference", "id": hers.output[0].id}, {"role": "user", "content": "What?"}]
    his = ai.responses.create(model=agent.id, input=reference, user="bo")
    assert "secret" not in ai.get(f"../../v1/runs/{his.id}/messages", cast_to=str)


def test_a_failure_ends_the_stream_with_an_error(ai, agent):
    with pytest.raises(openai.APIError, match="400"):
        list(ai.responses.create(model=agent.id, input="FAIL 400", stream=True))
    with pytest.raises(openai.BadRequestError) as failure:
        ai.responses.create(model=agent.id, input="FAIL 400")
    assert ai.responses.retrieve(failure.value.response.json()["run_id"]).status == "failed"
