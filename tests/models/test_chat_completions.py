import asyncio
import json
import subprocess
import sys

import pytest
from aiohttp import web
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

from scrubjay.domain.errors import ModelError
from scrubjay.domain.messages import Image, Reasoning, Text, ToolCall, ToolResult, new_message
from scrubjay.domain.prompts import Delta, Usage
from tests.models.stand_in import WEATHER, ask, assert_fits, call, chunk, fail, say, stream

PICTURE = Image("data:image/png;base64,AAAA", "low")


@pytest.fixture
def models(catalog, lab, quick_retries):
    return catalog(lab=lab.provider(api="chat"))


def step(*calls, images=()):
    results = [ToolResult(c.id, f"result {n}", ok=n == 0, images=images) for n, c in enumerate(calls)]
    return [new_message("assistant", calls), *(new_message("tool", [result]) for result in results)]


async def test_a_blocking_call_asks_for_a_stream_and_reads_a_whole_reply_too(lab, models):
    details = {"prompt_tokens_details": {"cached_tokens": 4}, "completion_tokens_details": {"reasoning_tokens": 2}}
    lab.script(say("Hello", usage={"prompt_tokens": 9, "completion_tokens": 3, **details}))
    completion = await models.complete(["lab/m"], ask("Hi"))
    assert (completion.model, completion.parts, completion.usage) == ("lab/m", (Text("Hello"),), Usage(9, 3, 4, 0, 2))
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    assert lab.bodies == [
        {"model": "m", "messages": messages, "stream": True, "stream_options": {"include_usage": True}}
    ]


async def test_counts_of_minus_one_are_no_counts(lab, models):
    lab.script(say("Hello", usage={"prompt_tokens": -1, "completion_tokens": -1}))
    assert (await models.complete(["lab/m"], ask("Hi"))).usage == Usage()


async def test_a_stream_is_passed_on_piece_by_piece(lab, models):
    lab.script(
        stream(
            b": keep-alive\r\n\r\n",
            chunk(reasoning_content="hm"),
            b'data:{"choices": [{"delta":\r\ndata: {"cont',
            b'ent": "Let me look."}}]}\r\n\r\n',
            chunk(tool_calls=[call("weather", "", index=0, id="call_abcdef")]),
            chunk(tool_calls=[call(None, '{"city": "Oslo"}', index=0)], finish="tool_calls"),
            {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 10}},
        )
    )
    deltas = []
    completion = await models.complete(["lab/m"], ask(tools=[WEATHER]), deltas.append)
    assert deltas == [
        Delta("reasoning", "hm"),
        Delta("text", "Let me look."),
        Delta("call", "", "call_abcdef", "weather"),
        Delta("call", '{"city": "Oslo"}', "call_abcdef"),
    ]
    assert completion.parts[2] == ToolCall("call_abcdef", "weather", '{"city": "Oslo"}')
    assert completion.usage == Usage(5, 5)


async def test_a_full_request_fits_the_sdks_types(lab, models):
    lab.script(say("{}"))
    calls = [ToolCall("a", "weather", '{"city": "Oslo"}'), ToolCall("b", "weather", "")]
    prompt = ask(
        new_message("user", [Text("See"), PICTURE], name="Ada <L>"),
        *step(*calls, images=(PICTURE,)),
        tools=[WEATHER],
        require_tool=True,
        parallel_tool_calls=False,
        strict=True,
        temperature=0.5,
        max_output_tokens=99,
        response_format={"type": "json_schema", "json_schema": {"schema": {"type": "object"}}},
    )
    await models.complete(["lab/m"], prompt, print)
    [body] = lab.bodies
    assert_fits(CompletionCreateParamsStreaming, body)
    assert [m["role"] for m in body["messages"]] == ["system", "user", "assistant", "tool", "tool", "user"]
    assert body["messages"][1]["content"][1]["image_url"] == {"url": PICTURE.url, "detail": "low"}
    assert json.loads(body["messages"][4]["content"]) == {"status": "Failed", "message": "result 1"}
    assert body["tools"][0]["function"]["parameters"]["required"] == ["city"]
    assert (body["tool_choice"], body["parallel_tool_calls"], body["max_tokens"]) == ("required", False, 99)


async def test_a_damaged_history_is_sent_valid_and_its_bytes_stay_the_same(lab, models):
    lab.script(say("Fine"))
    damaged = [ToolCall("x", "weather", '{"city": '), ToolCall("x", "weather", "[1]"), ToolCall("a.b:" * 20, "f", "")]
    history = ["Hi", *step(*damaged), new_message("assistant", [Reasoning("only thought")]), "Again"]
    await models.complete(["lab/m"], ask(*history, tools=[WEATHER]))
    await models.complete(["lab/m"], ask(*history, *step(*damaged), tools=[WEATHER]))
    assert lab.requests[1].raw.startswith(lab.requests[0].raw.partition(b'],"stream"')[0])
    messages = lab.bodies[1]["messages"]
    calls = [c for m in messages for c in m.get("tool_calls", ())]
    assert all(isinstance(json.loads(c["function"]["arguments"]), dict) and len(c["id"]) <= 40 for c in calls)
    assert [c["id"] for c in calls] == [m["tool_call_id"] for m in messages if m["role"] == "tool"]
    assert len({c["id"] for c in calls}) == 6


@pytest.mark.parametrize(
    "fields", [({"index": 0}, {"index": 1}), ({"index": 0},) * 2, ({}, {}), ({"id": "same-long-id"},) * 2]
)
async def test_calls_with_missing_or_repeated_ids_both_arrive(lab, models, fields):
    pieces = [call("weather", {"city": city}, **extra) for city, extra in zip(("Oslo", "Rome"), fields, strict=True)]
    lab.script(stream(*(chunk(tool_calls=[piece]) for piece in pieces)), say(tool_calls=pieces))
    for on_delta in (print, None):
        first, second = (await models.complete(["lab/m"], ask(tools=[WEATHER]), on_delta)).parts
        assert (first.arguments, second.arguments) == ('{"city":"Oslo"}', '{"city":"Rome"}')
        assert first.id and second.id and first.id != second.id


@pytest.mark.parametrize(
    ("pieces", "made"), [(["", '{"a"', ":1}", ""], ['{"a":1}']), (["{}", "", "{", "}", ""], ["{}", "{}"])]
)
async def test_a_name_in_every_piece_starts_a_call_only_if_arguments_follow(lab, models, pieces, made):
    lab.script(stream(*(chunk(tool_calls=[call("weather", piece, index=0, id="same-long-id")]) for piece in pieces)))
    assert [part.arguments for part in (await models.complete(["lab/m"], ask(), print)).parts] == made


async def test_an_id_from_earlier_in_the_conversation_is_not_used_again(lab, models):
    lab.script(say(tool_calls=[call("weather", "{}", id="functions.weather:0")]))
    [made] = (await models.complete(["lab/m"], ask("Hi", *step(ToolCall("functions.weather:0", "weather", ""))))).parts
    assert made.id != "functions.weather:0"


async def test_nul_and_halves_of_emoji_are_cleaned(lab, models):
    pieces = [call("weather", '{"city": "\ud83d', index=0), call(None, '\ude00"}', index=0)]
    chunks = [chunk("a\0b\ud83d"), chunk("\ude00c\ud83d"), *(chunk(tool_calls=[piece]) for piece in pieces)]
    lab.script(stream(*chunks), say("x\0\udc00y"))
    deltas = []
    text, made = (await models.complete(["lab/m"], ask(), deltas.append)).parts
    assert (text.text, made.arguments) == ("ab😀c\ufffd", '{"city": "😀"}')
    assert "".join(delta.text for delta in deltas if delta.kind == "text") == text.text
    assert (await models.complete(["lab/m"], ask())).parts == (Text("x\ufffdy"),)


@pytest.mark.parametrize("nothing", [stream(done=False), stream(), say(""), say("<think>hm</think>"), {}])
async def test_an_empty_reply_is_retried_and_then_reported(lab, models, nothing):
    lab.script(nothing)
    with pytest.raises(ModelError) as caught:
        await models.complete(["lab/m"], ask(), print)
    assert (caught.value.kind, len(lab.bodies)) == ("empty", 3)


async def test_a_reply_cut_at_the_limit_says_so(lab, models):
    lab.script(say("", "length"))
    assert (await models.complete(["lab/m"], ask())).truncated


@pytest.mark.parametrize(
    "ending",
    [
        (),
        ({"error": {"message": "Overloaded", "code": 502}},),
        (b'data: {"choices": [{"del',),
        (chunk(finish="error"),),
        (chunk(finish="insufficient_system_resource"),),
    ],
)
async def test_a_broken_stream_is_withdrawn_and_asked_again(lab, models, ending):
    lab.script(stream(chunk("Hal"), *ending, done=False), stream(chunk("Whole")))
    deltas = []
    assert (await models.complete(["lab/m"], ask(), deltas.append)).parts == (Text("Whole"),)
    assert deltas == [Delta("text", "Hal"), Delta("restart"), Delta("text", "Whole")]


@pytest.mark.parametrize("nonsense", [[1], "text", {"choices": [7]}, say(5), say(tool_calls=[3]), say("x", usage=[1])])
async def test_nonsense_is_a_model_error(lab, models, nonsense):
    lab.script(nonsense)
    with pytest.raises(ModelError, match="can't be read"):
        await models.complete(["lab/m"], ask())


async def test_a_refused_setting_is_given_up_and_remembered(lab, models):
    lab.script(fail(400, '"m" does not support thinking'), say("Fine"))
    for _ in range(2):
        await models.complete(["lab/m"], ask(reasoning_effort="minimal", temperature=1))
    assert [("reasoning_effort" in body, body["temperature"]) for body in lab.bodies] == [
        (True, 1),
        (False, 1),
        (False, 1),
    ]


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("gpt-4o-mini", {"temperature": 0.7, "max_tokens": 50}),
        ("gpt-5-mini", {"reasoning_effort": "low", "max_completion_tokens": 50}),
    ],
)
async def test_known_models_get_only_the_settings_they_take(lab, models, name, sent):
    lab.script(say("Fine"), model=name)
    await models.complete([f"lab/{name}"], ask(temperature=0.7, max_output_tokens=50, reasoning_effort="low"))
    assert {
        key: value
        for key, value in lab.bodies[0].items()
        if key not in ("model", "messages", "stream", "stream_options")
    } == sent


async def test_signatures_go_back_only_to_the_kind_of_service_that_made_them(lab, catalog):
    models = catalog(g=lab.provider(kind="gemini"), o=lab.provider(kind="openrouter"), plain=lab.provider())
    signed = {"google": {"thought_signature": "c2ln"}}
    details = [
        {"type": "reasoning.text", "index": 0, "text": "h"},
        {"type": "reasoning.text", "index": 0, "text": "m", "signature": "s"},
    ]
    lab.script(
        say(tool_calls=[call("weather", "{}", extra_content=signed)]),
        stream(
            *(chunk(reasoning_details=[d]) for d in details), chunk(tool_calls=[call("weather", "{}")], finish="stop")
        ),
        say("Fine"),
    )
    made = [(await models.complete([handle], ask(), print)).parts[0] for handle in ("g/m", "o/m")]
    for handle in ("g/m", "o/m", "plain/m"):
        await models.complete([handle], ask("Hi", *step(made[0]), *step(made[1])))
    gemini, router, _ = (body["messages"] for body in lab.bodies[2:])
    assert gemini[2]["tool_calls"][0]["extra_content"] == signed
    assert gemini[4]["tool_calls"][0]["extra_content"]["google"]["thought_signature"].startswith("skip_")
    assert router[4]["reasoning_details"] == [details[1] | {"text": "hm"}]
    assert b"c2ln" not in lab.requests[3].raw
    assert b"signature" not in lab.requests[4].raw


async def test_connections_are_kept_and_not_capped(lab, models):
    everyone = asyncio.Barrier(150)

    async def when_all_are_in(_):
        await everyone.wait()
        return web.json_response(say("Hi"))

    lab.script(when_all_are_in)
    for _ in range(2):
        await asyncio.gather(*(models.complete(["lab/m"], ask()) for _ in range(150)))
    assert len({request.peer for request in lab.requests}) == 150


def test_nothing_heavy_is_imported_at_start_up():
    check = "import sys, scrubjay.models.catalog; print({'aiohttp', 'numpy', 'huggingface_hub'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"
