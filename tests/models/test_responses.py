import pytest
from msgspec.structs import replace
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from scrubjay.domain.messages import Image, Text, ToolResult, new_message
from scrubjay.domain.prompts import Usage
from scrubjay.models import endpoints, providers
from tests.models.stand_in import WEATHER, ask, assert_fits, say, stream

THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"}
CALL = {"type": "function_call", "call_id": "call_abcdef", "name": "weather", "arguments": '{"city":"Oslo"}'}
TEXT = {"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": "Looking."}]}
USAGE = {"input_tokens": 9, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 4}}
WHOLE = {"object": "response", "error": None, "output": [THOUGHT, TEXT, CALL], "usage": USAGE}
EVENTS = [
    {"type": "response.created", "response": {}},
    {"type": "response.output_item.done", "output_index": 0, "item": THOUGHT},
    {"type": "response.output_text.delta", "delta": "Looking."},
    {"type": "response.output_item.done", "output_index": 1, "item": TEXT},
    {"type": "response.output_item.added", "output_index": 2, "item": CALL | {"arguments": ""}},
    {"type": "response.function_call_arguments.delta", "output_index": 2, "delta": CALL["arguments"]},
    {"type": "response.output_item.done", "output_index": 2, "item": CALL},
    {"type": "response.completed", "response": WHOLE},
]


@pytest.fixture
def models(lab, catalog, monkeypatch):
    monkeypatch.setattr(endpoints, "_GATEWAY", providers.DIALECTS["openai"])  # the stand-in is OpenAI itself
    return catalog(openai=lab.provider())


async def test_reasoning_goes_back_with_its_call(lab, models):
    lab.script(WHOLE, stream(*EVENTS, done=False), model="gpt-6-sol")
    first = await models.complete(["openai/gpt-6-sol"], ask(tools=[WEATHER]))
    assert (first.parts[0], first.parts[1].arguments, first.usage) == (
        Text("Looking.", "commentary"),
        CALL["arguments"],
        Usage(9, 5, 4, cost_usd=0.0000608),
    )
    picture = Image("data:image/png;base64,AAAA")
    result = new_message("tool", [ToolResult("call_abcdef", "Rain", images=(picture,))])
    shape = {"type": "json_schema", "json_schema": {"schema": {"type": "object"}}}
    history = [new_message("user", [Text("Hi"), picture]), new_message("assistant", first.parts), result]
    prompt = ask(*history, tools=[WEATHER], temperature=0.7, reasoning_effort="high", response_format=shape)
    second = await models.complete(["openai/gpt-6-sol"], prompt, print)
    assert (second.parts[0], replace(second.parts[1], id="call_abcdef"), second.usage) == (*first.parts, first.usage)
    body = lab.bodies[1]
    assert_fits(ResponseCreateParamsStreaming, body)
    assert body["input"][2:5] == [THOUGHT, {"role": "assistant", "content": "Looking.", "phase": "commentary"}, CALL]
    assert (body["store"], body["reasoning"], "temperature" in body) == (False, {"effort": "high"}, False)


async def test_a_message_without_a_phase_goes_back_without_one(lab, models):
    lab.script(*[WHOLE | {"output": [TEXT | {"phase": None}]}] * 2, model="gpt-6-sol")
    first = await models.complete(["openai/gpt-6-sol"], ask())
    await models.complete(["openai/gpt-6-sol"], ask(new_message("assistant", first.parts)))
    assert lab.bodies[1]["input"][1:] == [{"role": "assistant", "content": "Looking."}]


async def test_older_models_use_chat_completions(lab, models):
    lab.script(say("Hi"), model="gpt-4o")
    await models.complete(["openai/gpt-4o"], ask(max_output_tokens=5))
    assert (lab.requests[0].path, lab.bodies[0]["max_completion_tokens"]) == ("/v1/chat/completions", 5)
