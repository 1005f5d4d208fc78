import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.domain.errors import ModelError
from scrubjay.domain.messages import Reasoning, Text, ToolCall
from scrubjay.domain.prompts import ToolSpec
from scrubjay.models.protocols.reply import CompletionBuilder
from tests.models.stand_in import WEATHER, ask

CALL = '{"name": "weather", "arguments": {"city": "Oslo"}}'


FORECAST = ToolSpec("forecast", "", {"properties": {"zip": {"type": "string"}, "days": {"type": "integer"}}})


def read(pieces, truncated=False, prompt="Hi"):
    deltas = []
    reply = CompletionBuilder(
        ask(prompt, tools=[WEATHER, FORECAST]), lambda d: deltas.clear() if d.kind == "restart" else deltas.append(d)
    )
    reply.truncated = truncated
    for piece in pieces:
        reply.text(piece)
    try:
        parts = reply.finish("m").parts
    except ModelError:
        return None
    for kind, shape in (("text", Text), ("reasoning", Reasoning)):
        streamed = "".join(delta.text for delta in deltas if delta.kind == kind)
        assert streamed == "".join(part.text for part in parts if isinstance(part, shape))
    return [
        (part.name, json.loads(part.arguments) if part.arguments != "{" else None)
        if isinstance(part, ToolCall)
        else part
        for part in parts
    ]


def test_thinking_split_inside_a_tag():
    assert read(["<thi", "nk>hm</th", "ink>Hi"]) == [Reasoning("hm"), Text("Hi")]
    assert read(["<think>\n\n</think>\n\nHi"]) == [Text("Hi")]


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"\n[{CALL}]",
        f"```json\n{CALL}\n```",
        f"<tool_call>\n{CALL}\n</tool_call>",
        f"[TOOL_CALLS][{CALL}]",
        CALL.replace("arguments", "parameters"),
        f'{{"type": "function", "function": {CALL}}}',
    ],
)
def test_a_call_written_as_text_is_a_call(text):
    assert read([text]) == read(text) == [("weather", {"city": "Oslo"})]


@pytest.mark.parametrize(
    "text",
    [
        CALL.replace("weather", "other"),
        f"You could send {CALL}",
        f"{CALL} is the call",
        '{"name": "weather", "rating": 5}',
        '{"name": "weather", "description": "The weather.", "parameters": {}}',
        "Write <think> tags",
        "<thin",
        "Use <think> and </think> around it.",
        "The tag `</think>` ends it, and '<|im_end|>' ends the turn.",
        f"Like so:\n```\n<think>\n</think>\n<tool_call>{CALL}</tool_call>\n```",
        '{"note": "say \\"</think>\\" <|im_end|>"}',
        "a <b>c</b> [LINK] 1<2 <thinking>x</thinking>",
        "[",
        "It costs <s>5</s> 4",
        "The form is <answer>4</answer>",
    ],
)
def test_other_text_stays_text(text):
    assert read([text]) == read(text) == [Text(text)]


@pytest.mark.parametrize(
    "text",
    [
        "hm</think>\n\nHi",
        "<thinking>hm</thinking>Hi",
        "<thought>hm</thought>Hi",
        "<reasoning>hm</reasoning>Hi",
        "<seed:think>hm</seed:think>Hi",
        "[THINK]hm[/THINK]Hi",
        "[THINK]hm[/THINK]Hi</s>",
        "<seed:think>hm</seed:think>Hi<seed:eos>",
        "<think>hm</think>\n<answer>\nHi</answer><eos>",
        "◁think▷hm◁/think▷Hi",
        "<|channel>thought\nhm<channel|>Hi<turn|>",
        "<think>h</think>m</think>Hi<|im_end|>",
        "H<think>hm</think>i<｜end▁of▁sentence｜>",
        "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>Hi<|return|>",
    ],
)
def test_reasoning_in_any_templates_markup_is_not_said(text):
    assert read([text]) == read(text) == [Reasoning("hm"), Text("Hi")]


def test_a_plain_tag_that_was_asked_for_stays():
    text = "<reasoning>hm</reasoning>Hi"
    assert read(text, prompt="Explain in <reasoning> tags") == [Text(text)]
    assert read("<answer>4</answer>", prompt="Use <answer> tags") == [Text("<answer>4</answer>")]


ARGUMENTS = '{"zip": "123", "days": 5}'
TAGS = "<function=forecast>\n<parameter=zip>\n123\n</parameter>\n<parameter=days>\n5\n</parameter>\n</function>"
INVOKE = '<invoke name="forecast"><parameter name="zip">123</parameter><parameter name="days">5</parameter></invoke>'
CALL_MARKUP = {
    "Hermes": f'<tool_call>\n{{"name": "forecast", "arguments": {ARGUMENTS}}}\n</tool_call>',
    "Qwen Coder": f"<tool_call>\n{TAGS}\n</tool_call>",
    "Qwen Coder, unopened": f"{TAGS}\n</tool_call>",
    "Llama": f"<function=forecast>{ARGUMENTS}</function><|eot_id|>",
    "Llama's tag": f'<|python_tag|>{{"name": "forecast", "parameters": {ARGUMENTS}}}<|eom_id|>',
    "GLM": "<tool_call>forecast\n<arg_key>zip</arg_key>\n<arg_value>123</arg_value><arg_key>days</arg_key>"
    "<arg_value>5</arg_value></tool_call>",
    "Mistral": f"[TOOL_CALLS]forecast[ARGS]{ARGUMENTS}",
    "Kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.forecast:0<|tool_call_argument_begin|>"
    f"{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
    "DeepSeek 3": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>forecast\n"
    f"```json\n{ARGUMENTS}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "DeepSeek 4": '<｜DSML｜tool_calls>\n<｜DSML｜invoke name="forecast">\n'
    '<｜DSML｜parameter name="zip" string="true">123'
    '</｜DSML｜parameter>\n<｜DSML｜parameter name="days" string="false">5</｜DSML｜parameter>\n</｜DSML｜invoke>\n'
    "</｜DSML｜tool_calls>",
    "MiniMax": f"<minimax:tool_call>{INVOKE}</minimax:tool_call>",
    "Gemma": '<|tool_call>call:forecast{zip:<|"|>123<|"|>,days:5}<tool_call|>',
    "gpt-oss": f"<|channel|>commentary to=functions.forecast <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
}


@pytest.mark.parametrize("markup", CALL_MARKUP.values(), ids=CALL_MARKUP)
def test_calls_in_any_templates_markup_are_calls(markup):
    made, text = ("forecast", {"zip": "123", "days": 5}), f"Looking. {markup}{markup}"
    assert read([text]) == read(text)
    said, *calls = read(text)
    assert (said.text.strip(), calls) == ("Looking.", [made, made])
    assert read([markup[: markup.index("123") + 2]], truncated=True) == [("forecast", None)]


def test_a_broken_or_unknown_call_is_kept_for_its_error_and_never_shown():
    assert read('<tool_call>{"name": "weather", "arguments": {"city": Oslo}}</tool_call>') == [("weather", None)]
    assert read('<tool_call>{"name": "other"}</tool_call>') == [("other", {})]
    assert read("<tool_call>?!</tool_call>") is None


def test_code_is_not_held_back():
    deltas = []
    CompletionBuilder(ask(tools=[WEATHER]), deltas.append).text("```python\n")
    assert [delta.text for delta in deltas] == ["```python\n"]


fragments = st.sampled_from(
    [
        "<think>",
        "</think>",
        "<",
        " ",
        "\n",
        "a",
        "\0",
        "\ud83d",
        "\ude00",
        CALL,
        "```",
        "{",
        "`",
        '"',
        "\\",
        "[",
        "<|end|>",
        "<|channel>",
        "<thought>",
        "<tool_call>",
        *CALL_MARKUP.values(),
    ]
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(fragments, max_size=8).map("".join), st.integers(1, 9))
def test_where_the_chunks_are_cut_changes_nothing(text, size):
    assert read([text[at : at + size] for at in range(0, len(text), size)]) == read([text])


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([("text", "<think>one</think>"), ("reasoning", " two"), ("text", "Hi")], [Reasoning("one two"), Text("Hi")]),
        ([("text", "<think>one</think>"), ("end_reasoning", "signed")], [Reasoning("one", "signed")]),
        ([("text", "Hi"), ("call", 0, "call_123456", "weather", "{}"), ("text", "</think>")], [Text("Hi")]),
        ([("text", letter) for letter in "\ud83d\ude00 " * 2000], [Text("😀 " * 2000)]),
        ([("text", letter) for letter in f"<think>{'a' * 1990}</think>Hi"], [Reasoning("a" * 1990), Text("Hi")]),
    ],
    ids=["reasoning", "signature", "call", "surrogates", "tag"],
)
@pytest.mark.parametrize("on_delta", [None, lambda delta: None], ids=["unfollowed", "followed"])
def test_a_reply_is_the_same_whether_or_not_it_is_followed(steps, expected, on_delta):
    reply = CompletionBuilder(ask("Hi", tools=[WEATHER]), on_delta)
    reply.truncated = True
    for method, *arguments in steps:
        getattr(reply, method)(*arguments)
    assert reply.started
    assert [part for part in reply.finish("m").parts if not isinstance(part, ToolCall)] == expected
