import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.domain.errors import ModelError
from scrubjay.domain.messages import Reasoning, Text, ToolCall
from scrubjay.models.protocols.reply import CompletionBuilder
from tests.models.stand_in import WEATHER, ask

CALL = '{"name": "weather", "arguments": {"city": "Oslo"}}'


def read(pieces):
    deltas = []
    reply = CompletionBuilder(ask(tools=[WEATHER]), deltas.append)
    for piece in pieces:
        reply.text(piece)
    try:
        parts = reply.finish("m").parts
    except ModelError:
        return None
    for kind, shape in (("text", Text), ("reasoning", Reasoning)):
        streamed = "".join(delta.text for delta in deltas if delta.kind == kind)
        assert streamed == "".join(part.text for part in parts if isinstance(part, shape))
    return [(part.name, json.loads(part.arguments)) if isinstance(part, ToolCall) else part for part in parts]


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
        "[",
    ],
)
def test_other_text_stays_text(text):
    assert read([text]) == read(text) == [Text(text)]


def test_code_is_not_held_back():
    deltas = []
    CompletionBuilder(ask(tools=[WEATHER]), deltas.append).text("```python\n")
    assert [delta.text for delta in deltas] == ["```python\n"]


fragments = st.sampled_from(["<think>", "</think>", "<", " ", "\n", "a", "\0", "\ud83d", "\ude00", CALL, "```", "{"])


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(fragments, max_size=8).map("".join), st.integers(1, 9))
def test_where_the_chunks_are_cut_changes_nothing(text, size):
    assert read([text[at : at + size] for at in range(0, len(text), size)]) == read([text])
