import json

from msgspec.structs import replace
from scrubjay.memory.prompt import render_blocks

from scrubjay.domain.blocks import Block
from scrubjay.domain.messages import Text, ToolCall, ToolResult, new_message
from scrubjay.domain.prompts import Completion, ToolSpec
from scrubjay.models.local.guide import guided_answer
from tests.models.stand_in import WEATHER, ask

MEMORY = [ToolSpec(name, "", {}) for name in ("memory_insert", "memory_replace", "conversation_search")]
SAVE = {"tool": "memory_insert", "arguments": {"label": "notes", "new_string": "Keeps bees."}}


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


async def test_the_choice_is_held_to_offered_tools_and_writable_blocks():
    blocks = [
        Block(id="a", label="rules", value="", read_only=True),
        Block(id="b", label="notes", value="", description="Mine."),
    ]
    prompt = replace(ask("I keep bees.", tools=[*MEMORY, WEATHER]), system=render_blocks(blocks))
    made, [choice] = await answer(prompt, json.dumps(SAVE))
    assert (made.name, json.loads(made.arguments)) == ("memory_insert", SAVE["arguments"])
    assert list(choices(choice)) == ["memory_insert", "conversation_search", "weather", "reply"]
    assert choices(choice)["memory_insert"]["properties"]["label"] == {"enum": ["notes"]}


async def test_after_a_result_it_can_only_reply():
    calls = [ToolCall("a", "memory_insert", "{}"), ToolCall("b", "weather", "{}")]
    results = [ToolResult("a", "Saved.", name="memory_insert"), ToolResult("b", "Rain.", name="weather")]
    prompt = ask("Hi", new_message("assistant", calls), new_message("tool", results), tools=[*MEMORY, WEATHER])
    said, [sent] = await answer(prompt, "It rains.")
    assert (said, sent.system) == (Text("It rains."), prompt.system)
    assert [message.text.splitlines()[0] for message in sent.messages] == ["Hi", "weather gave: Rain."]


async def test_a_required_call_is_always_made():
    made, _ = await answer(
        ask(tools=[*MEMORY, ToolSpec("send_message", "", {})], require_tool=True), '{"tool": "reply"}', "Hello"
    )
    assert (made.name, made.arguments) == ("send_message", '{"message":"Hello"}')
    _, [choice] = await answer(ask(tools=[WEATHER], require_tool=True), '{"tool": "weather", "arguments": {}}')
    assert list(choices(choice)) == ["weather"]


async def test_a_choice_that_was_cut_off_becomes_a_reply():
    assert (await answer(ask(tools=MEMORY), '{"tool": "memory_ins', "Hello"))[0] == Text("Hello")
