"""What each family of models needs, against stand-ins that refuse as the services do."""

import json

import pytest
from aiohttp import web
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from scrubjay.domain.messages import Reasoning, Text, ToolCall, ToolResult, new_message
from scrubjay.domain.prompts import Delta
from tests.models.stand_in import WEATHER, ask, assert_fits, call, chunk, fail, say, stream
from tests.models.test_anthropic import BLOCKS, NEW, message
from tests.models.test_responses import WHOLE, models  # noqa: F401

MISSING = {
    "kimi": "thinking is enabled but reasoning_content is missing in assistant tool call message at index 2",
    "deepseek": "The `reasoning_content` in the thinking mode must be passed back to the API.",
}


def step(id, *thoughts):
    asked = new_message("assistant", [*map(Reasoning, thoughts), ToolCall(id, "weather", "{}")])
    return [asked, new_message("tool", [ToolResult(id, "Rain")])]


HISTORY = ["Hi", *step("call_1", "hm"), new_message("assistant", "Wet."), "And?", *step("call_2")]


@pytest.mark.parametrize("service", MISSING)
@pytest.mark.parametrize(("alias", "requests"), [(None, 2), ("m", 3)])
async def test_reasoning_goes_back_to_the_models_that_demand_it(lab, catalog, service, alias, requests):
    async def strict(request):
        own = [each for each in lab.bodies[-1]["messages"] if each["role"] == "assistant"]
        if all(each.get("reasoning_content") if "tool_calls" in each else "reasoning_content" in each for each in own):
            return web.json_response(say("Dry."))
        return await fail(400, MISSING[service])(request)

    name, served = alias or f"{service}-9", catalog(lab=lab.provider())
    lab.script(strict, model=name)
    for _ in range(2):
        await served.complete([f"lab/{name}"], ask(*HISTORY, tools=[WEATHER]))
    assert (len(lab.bodies), lab.bodies[-1]["messages"][2]["reasoning_content"]) == (requests, "hm")


async def test_a_host_that_refuses_that_field_is_not_sent_it_again(lab, catalog):
    lab.script(fail(400, "'messages.2' : property 'reasoning_content' is unsupported"), say("Dry."), model="kimi-k2")
    served = catalog(lab=lab.provider())
    for _ in range(2):
        await served.complete(["lab/kimi-k2"], ask(*HISTORY, tools=[WEATHER]))
    assert [b"reasoning_content" in request.raw for request in lab.requests] == [True, False, False]
    assert_fits(CompletionCreateParamsStreaming, lab.bodies[-1])


async def test_claude_through_openrouter_is_marked_for_the_cache(lab, catalog):
    served = catalog(o=lab.provider(kind="openrouter"))
    for name in ("anthropic/claude-sonnet-5.6", "openai/gpt-4o"):
        lab.script(say("Dry."), model=name)
        await served.complete([f"o/{name}"], ask(*HISTORY, tools=[WEATHER]))
    marked = [[at for at, m in enumerate(body["messages"]) if "cache_control" in str(m)] for body in lab.bodies]
    assert marked == [[0, 5, 7], []]
    assert lab.bodies[0]["messages"][5]["content"] == [
        {"type": "text", "text": "And?", "cache_control": {"type": "ephemeral"}}
    ]
    unmarked = json.loads(lab.requests[0].raw.replace(b',"cache_control":{"type":"ephemeral"}', b""))
    assert_fits(CompletionCreateParamsStreaming, unmarked)


async def test_claude_may_write_as_much_as_it_can_unless_told_otherwise(lab, catalog):
    served = catalog(anthropic=lab.provider())
    lab.script(message(BLOCKS[2]), model=NEW)
    for prompt in (ask(), ask(max_output_tokens=99)):
        await served.complete([f"anthropic/{NEW}"], prompt)
        assert_fits(MessageCreateParamsStreaming, lab.bodies[-1])
    assert lab.bodies[0]["max_tokens"] >= 64_000 and lab.bodies[1]["max_tokens"] == 99


async def test_responses_has_the_system_prompt_in_its_cached_input(lab, models):  # noqa: F811
    lab.script(WHOLE, model="gpt-5.4")
    lab.script(WHOLE, fail(400, "Unknown parameter: 'prompt_cache_key'."), WHOLE, model="gpt-6-sol")
    for name, text in (("gpt-5.4", "Hi"), ("gpt-6-sol", "Ho"), ("gpt-6-sol", "Hi")):
        await models.complete([f"openai/{name}"], ask(text))
        assert_fits(ResponseCreateParamsStreaming, lab.bodies[-1])
    older, newer, _, refused = lab.bodies
    plain = {"role": "developer", "content": [{"type": "input_text", "text": "Be brief."}]}
    assert older["input"][0] == refused["input"][0] == plain and "instructions" not in older
    assert newer["input"][0]["content"][0]["prompt_cache_breakpoint"] == {"mode": "explicit"}
    assert older["prompt_cache_key"] == newer["prompt_cache_key"] and "prompt_cache_key" not in refused


@pytest.fixture
def follow(lab, catalog):
    served = catalog(lab=lab.provider())

    async def deltas_of(name, *chunks):
        lab.script(stream(*(chunk(each) if isinstance(each, str) else each for each in chunks)), model=name)
        await served.complete([f"lab/{name}"], ask(), (deltas := []).append)
        return deltas

    return deltas_of


async def test_reasoning_that_the_template_opened_is_never_streamed_as_text(follow):
    reply, clean = ("h", "m</th", "ink>Hi", "!"), [Delta("reasoning", "hm"), Delta("text", "Hi"), Delta("text", "!")]
    assert await follow("DeepSeek-R1-Distill", *reply) == clean
    # Nothing tells of a model under another name before its first closing tag.
    assert await follow("m", *reply) == [Delta("text", "h"), Delta("text", "m"), Delta("restart"), *clean]
    assert await follow("m", *reply) == clean
    assert await follow("m", "hm", chunk(finish="length")) == clean[:1]


async def test_such_a_model_streams_at_once_where_the_server_parses_it(follow):
    said = [Delta("text", "Hi"), Delta("text", "!")]
    assert await follow("qwq", chunk(reasoning_content="hm"), "Hi", "!") == [Delta("reasoning", "hm"), *said]
    assert await follow("qwen3.5", "Hi", "!") == [Delta("text", "Hi!")]
    assert await follow("qwen3.5", "Hi", "!") == said


async def test_a_custom_model_is_learned_too(lab, catalog):
    lab.script(fail(400, "Unknown parameter: 'stream_options'."), say("Hi"))
    served = catalog()
    for _ in range(2):
        await served.complete(["custom/m"], ask(endpoint=f"{lab.root}/v1"))
    assert ["stream_options" in body for body in lab.bodies] == [True, False, False]


async def test_a_token_in_a_calls_name_is_cut_off(lab, catalog):
    lab.script(say(tool_calls=[call("weather<|channel|>commentary", "{}")]))
    assert (await catalog(lab=lab.provider()).complete(["lab/m"], ask(tools=[WEATHER]))).parts[0].name == "weather"


async def test_streaming_can_be_turned_off(lab, catalog):
    lab.script(say("Hi"))
    await catalog(lab=lab.provider(extra_body={"stream": False})).complete(["lab/m"], ask())
    assert lab.bodies[0]["stream"] is False and "stream_options" not in lab.bodies[0]


async def test_mistrals_thinking_parts_are_reasoning(lab, catalog):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    lab.script(say([thinking, {"type": "text", "text": "Hi"}]))
    assert (await catalog(lab=lab.provider()).complete(["lab/m"], ask())).parts == (Reasoning("hm"), Text("Hi"))
