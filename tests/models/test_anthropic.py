import pytest
from anthropic.types import RawMessageStreamEvent
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from pydantic import TypeAdapter

from scrubjay.domain.messages import Image, Reasoning, Text, ToolCall, ToolResult, new_message
from scrubjay.domain.prompts import Usage
from tests.models.stand_in import WEATHER, ask, assert_fits, fail, listing, stream

OLD, NEW = "claude-haiku-4-5", "claude-sonnet-5-6"
USAGE = {"input_tokens": 3, "output_tokens": 1, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
PARTS = (
    Reasoning("hm", "sig"),
    Reasoning("", None, "opaque"),
    Text("Looking."),
    ToolCall("toolu_012345", "weather", '{"city":"Oslo"}'),
)
BLOCKS = [
    {"type": "thinking", "thinking": "hm", "signature": "sig"},
    {"type": "redacted_thinking", "data": "opaque"},
    {"type": "text", "text": "Looking."},
    {"type": "tool_use", "id": "toolu_012345", "name": "weather", "input": {"city": "Oslo"}},
]
STEP = [new_message("assistant", PARTS), new_message("tool", [ToolResult("toolu_012345", "No.", ok=False)])]


def message(*blocks, **fields):
    return {
        "type": "message",
        "id": "msg",
        "role": "assistant",
        "model": NEW,
        "content": blocks,
        "usage": USAGE,
        **fields,
    }


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


EVENTS = [
    {"type": "message_start", "message": message()},
    *block(
        0,
        BLOCKS[0] | {"thinking": "", "signature": ""},
        {"type": "thinking_delta", "thinking": "hm"},
        {"type": "signature_delta", "signature": "sig"},
    ),
    *block(1, BLOCKS[1]),
    *block(2, BLOCKS[2] | {"text": ""}, {"type": "text_delta", "text": "Looking."}),
    *block(
        3,
        BLOCKS[3] | {"input": {}},
        *({"type": "input_json_delta", "partial_json": p} for p in ('{"city":', '"Oslo"}')),
    ),
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 9}},
    {"type": "message_stop"},
]


@pytest.fixture
def models(catalog, lab, quick_retries):
    for name in (OLD, NEW):
        lab.script(message(*BLOCKS, stop_reason="tool_use"), model=name)
    return catalog({"ANTHROPIC_API_KEY": "sk-ant-test", "ANTHROPIC_BASE_URL": lab.root})


async def test_a_streamed_and_a_whole_message_read_the_same(lab, models):
    TypeAdapter(list[RawMessageStreamEvent]).validate_python(EVENTS)
    assert (await models.complete([f"anthropic/{NEW}"], ask())).parts == PARTS
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    lab.script(stream(overloaded, done=False), stream({"type": "ping"}, *EVENTS, done=False), model=NEW)
    completion = await models.complete([f"anthropic/{NEW}"], ask(), print)
    assert (completion.parts, completion.usage) == (PARTS, Usage(123, 9, 100, 20, cost_usd=0.000156))
    request = lab.requests[0]
    assert (request.path, request.headers["x-api-key"], request.headers["anthropic-version"]) == (
        "/v1/messages",
        "sk-ant-test",
        "2023-06-01",
    )


async def test_a_full_request_fits_the_sdks_types_and_is_cached(lab, models):
    pictures = new_message("user", [Text(" "), Image("data:image/png;base64,AAAA"), Image("https://example.com/a.png")])
    foreign = new_message("assistant", [Reasoning("unsigned"), Text("Hello")])
    shape = {"type": "json_schema", "json_schema": {"schema": WEATHER.parameters}}
    settings = {"temperature": 0.7, "reasoning_effort": "high", "parallel_tool_calls": False, "response_format": shape}
    await models.complete(
        [f"anthropic/{NEW}"], ask(foreign, "Hi", pictures, *STEP, "And?", tools=[WEATHER], **settings)
    )
    [body] = lab.bodies
    assert_fits(MessageCreateParamsStreaming, body)
    turns = body["messages"]
    assert [turn["role"] for turn in turns] == ["user", "assistant", "user", "assistant", "user"]
    assert (turns[1]["content"], turns[3]["content"]) == ([{"type": "text", "text": "Hello"}], BLOCKS)
    assert [block["type"] for block in turns[2]["content"]] == ["text", "image", "image"]
    assert turns[4]["content"][0]["is_error"]
    assert all("cache_control" in blocks[-1] for blocks in (body["system"], turns[2]["content"], turns[4]["content"]))
    assert (body["thinking"]["type"], body["output_config"]["effort"]) == ("adaptive", "high")


async def test_a_thinking_budget_is_sent_only_where_it_is_allowed(lab, models):
    unthought = [new_message("assistant", PARTS[2:]), STEP[1]]
    for messages, forced in [
        (["Hi"], False),
        (["Hi", *STEP, *unthought], False),
        (["Hi", *unthought], False),
        (["Hi"], True),
    ]:
        prompt = ask(
            *messages,
            tools=[WEATHER],
            require_tool=forced,
            thinking_budget=2000,
            max_output_tokens=500,
            temperature=0.5,
        )
        await models.complete([f"anthropic/{OLD}"], prompt)
    sent = [
        (body.get("thinking", {}).get("budget_tokens"), body["max_tokens"], body.get("temperature"))
        for body in lab.bodies
    ]
    assert sent == [(2000, 2500, None)] * 2 + [(None, 500, 0.5)] * 2


async def test_thinking_from_another_prompt_is_left_out_when_refused(lab, models):
    refusal = (
        "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation."
    )
    lab.script(fail(400, refusal), message(BLOCKS[2], stop_reason="max_tokens"), model=NEW)
    for _ in range(2):
        assert (await models.complete([f"anthropic/{NEW}"], ask("Hi", *STEP))).truncated
    assert [body["messages"][1]["content"] for body in lab.bodies] == [BLOCKS, BLOCKS[2:], BLOCKS]


async def test_sizes_come_from_the_listing_and_aliases_resolve(lab, models):
    lab.pages["/v1/models"] = listing(
        {"id": f"{OLD}-20251001", "max_input_tokens": 123, "max_tokens": 45}, "claude-sonnet-9"
    )
    model = await models.resolve(f"anthropic/{OLD}")
    assert (model.kind, model.context_window, model.max_output_tokens) == ("anthropic", 123, 45)
    assert await models.default_model() == "anthropic/claude-sonnet-9"
