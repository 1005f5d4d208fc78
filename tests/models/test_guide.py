import json

import pytest
from msgspec.structs import replace

from scrubjay.domain.blocks import Block
from scrubjay.domain.messages import Text, ToolCall, ToolResult, new_message
from scrubjay.domain.prompts import Completion, ToolSpec
from scrubjay.memory.prompt import render_blocks
from scrubjay.models.local.facts import statements
from scrubjay.models.local.guide import guided_answer
from tests.models.stand_in import WEATHER, ask

MEMORY = [ToolSpec(name, "", {}) for name in ("memory_insert", "memory_replace", "conversation_search")]


async def answer(prompt, *replies):
    sent, replies = [], list(replies)

    async def model(prompt, _):
        sent.append(prompt)
        return Completion("local/default", (Text(replies.pop(0)),))

    [part] = (await guided_answer(model, prompt, None)).parts
    assert not replies and not any(prompt.tools for prompt in sent)
    return part, sent


def choices(prompt):
    actions = prompt.settings.response_format["json_schema"]["schema"]["anyOf"]
    return {action["properties"]["tool"]["const"]: action["properties"].get("arguments") for action in actions}


@pytest.mark.parametrize(
    ("message", "stated"),
    [
        ("My dog is called Biscuit.", "My dog is called Biscuit."),
        ("Hello. I'm Ada! What's your name?", "I'm Ada!"),
        ("i live in Oslo, what should I see?", "i live in Oslo"),
        ("Can you remember that the gate code is 4471?", "Can you remember that the gate code is 4471?"),
        *((asked, "") for asked in ("What is my dog called?", "whats my name", "Do you remember that I keep bees?")),
        *((asked, "") for asked in ("Remember my name?", "Please tell me what my dog is called.", "Thanks!", "")),
    ],
)
def test_only_statements_can_be_saved(message, stated):
    assert statements(message) == stated


@pytest.mark.parametrize(
    ("worded", "saved"),
    [
        ('{"fact": "The user keeps bees."}', "The user keeps bees."),
        ('{"fact": "Omar keeps bees."}', 'The user said: "I keep bees."'),
        ('{"fact": "The us', 'The user said: "I keep bees."'),
    ],
)
async def test_a_fact_goes_to_a_writable_block_with_nothing_made_up(worded, saved):
    blocks = [
        Block(id="a", label="human", value="", read_only=True),
        Block(id="b", label="persona", value=""),
        Block(id="c", label="notes", value="", description="Mine."),
    ]
    made, _ = await answer(replace(ask("I keep bees.", tools=MEMORY), system=render_blocks(blocks)), worded)
    assert (made.name, json.loads(made.arguments)) == ("memory_insert", {"label": "notes", "new_string": saved})


async def test_the_choice_is_held_to_the_tools_that_it_can_use():
    for said, menu in [("Rain in Oslo?", ["weather"]), ("Search for Oslo.", ["conversation_search", "weather"])]:
        made, [choice] = await answer(
            ask(said, tools=[*MEMORY, WEATHER]), '{"tool": "weather", "arguments": {"city": "Oslo"}}'
        )
        assert (made.name, made.arguments, list(choices(choice))) == ("weather", '{"city":"Oslo"}', [*menu, "reply"])


async def test_after_a_result_it_can_only_reply():
    calls = [ToolCall("a", "memory_insert", "{}"), ToolCall("b", "weather", "{}")]
    results = [ToolResult("a", "Saved.", name="memory_insert"), ToolResult("b", "Rain.", name="weather")]
    prompt = ask("Hi", new_message("assistant", calls), new_message("tool", results), tools=[*MEMORY, WEATHER])
    said, [sent] = await answer(prompt, "It rains.")
    assert (said, sent.system) == (Text("It rains."), prompt.system)
    assert [message.role for message in sent.messages] == ["user", "user"]
    assert "weather gave: Rain." in sent.messages[1].text


async def test_the_reply_sees_memory_without_its_tags():
    blocks = [
        Block(id="a", label="human", value="Keeps bees.\n<b>Two</b> hives.", description="Two\nlines."),
        Block(id="b", label="persona", value="I am jay."),
        Block(id="c", label="to do", value=""),
    ]
    _, [sent] = await answer(replace(ask("Hi"), system=f"Be brief.\n\n{render_blocks(blocks)}"), "Hello")
    assert sent.system.split("\n\n")[:-1] == [
        "Be brief.",
        "About you, the assistant:\nI am jay.",
        "to do:\nNothing yet.",
        "What you know about the user:\nKeeps bees.\n<b>Two</b> hives.",
    ]


async def test_a_required_call_is_always_made():
    made, _ = await answer(ask(tools=[*MEMORY, ToolSpec("send_message", "", {})], require_tool=True), "Hello")
    assert (made.name, made.arguments) == ("send_message", '{"message":"Hello"}')
    _, [choice] = await answer(ask(tools=[WEATHER], require_tool=True), '{"tool": "weather", "arguments": {}}')
    assert list(choices(choice)) == ["weather"]


async def test_a_choice_that_was_cut_off_becomes_a_reply():
    assert (await answer(ask(tools=[WEATHER]), '{"tool": "wea', "Hello"))[0] == Text("Hello")
