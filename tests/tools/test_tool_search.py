import json
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import ToolCall, new_message
from scrubjay.domain.prompts import ToolSpec
from scrubjay.engine.loop.tool_search import MAX_TOOLS, as_sent, ranked, tool_search_for
from scrubjay.tools.runnable import RunnableTool, ToolOutput
from tests.support.scripted_model import text_of

SCHEMA = {"type": "object", "properties": {"yard": {"type": "string"}}}


async def echo(call):
    return ToolOutput(f"ran with {json.dumps(call.args)}")


def tool(name, description="Files a report.", tool_type="external_mcp"):
    return RunnableTool(ToolSpec(name, description, SCHEMA), echo, tool_type=tool_type)


def many(count, **fields):
    return [tool(f"{fields.get('tool_type', 'report')}_{n}", **fields) for n in range(count)]


def search_for(tools, window=1_000_000, client=()):
    return tool_search_for({each.name: each for each in tools}, {each.name: each.spec for each in client}, window)


async def test_many_tools_are_found_and_called_behind_a_stable_prefix(start_runtime, model):
    tools = [*many(200), tool("listHives", "Lists the beehives of a yard.")]
    config = '[agents.jay]\nmodel = "openai/gpt-4o-mini"\ntools = { ask = ["report_7"], deny = ["report_8"] }\n'
    node = await start_runtime(config, tool_sources=[lambda agent: tools])

    async def turn(text):
        return await node.run_agent_turn(await node.build_run_context("jay"), text)

    call = {"name": "listHives", "arguments": '{"yard":"east"}'}
    await turn(f'CALL tool_search {{"query": "list my hives"}}\nCALL tool_call {json.dumps(call)}')
    first, _, last = model.requests
    offered = [each["function"]["name"] for each in first["tools"]]
    assert {"tool_search", "tool_call", "conversation_search"} <= {*offered} and "listHives" not in offered
    assert last["tools"] == first["tools"] and last["messages"][: len(first["messages"])] == first["messages"]
    found, called, result = last["messages"][-3:]
    assert json.loads(text_of(found)) == {"name": "listHives", "description": tools[-1].spec.description} | {
        "parameters": SCHEMA
    }
    sent = called["tool_calls"][0]["function"]
    assert (sent["name"], json.loads(sent["arguments"])) == ("tool_call", call)
    assert text_of(result) == 'ran with {"yard": "east"}'

    await turn('CALL tool_call {"name": "report_8", "arguments": "{}"}')
    assert "No tool is named 'report_8'" in text_of(model.requests[-1]["messages"][-1])
    waiting = await turn('CALL tool_call {"name": "report_7", "arguments": {"yard": "west"}}')
    assert waiting.run.stop_reason == "requires_approval"
    assert [(c.name, c.arguments) for c in waiting.messages[-1].calls] == [("report_7", '{"yard":"west"}')]


def test_tools_give_way_only_when_they_must():
    python = many(3, tool_type="custom")
    assert search_for(many(MAX_TOOLS)) is None
    assert len(search_for([*many(MAX_TOOLS), *python]).deferred) == MAX_TOOLS
    wordy = many(20, description="word " * 200)
    assert search_for(wordy, 128_000) is None
    assert {*search_for([*wordy, *python], 16_000).deferred} == {each.name for each in wordy}
    assert {*search_for([*many(200), tool("tool_search")]).tools} == {"tool_search_", "tool_call"}


@given(st.lists(st.integers(0, 140), min_size=4, max_size=4))
def test_no_provider_gets_more_than_it_takes(counts):
    kinds = ("external_mcp", "custom", "letta_core", "client")
    *own, client = (many(count, tool_type=kind) for count, kind in zip(counts, kinds, strict=True))
    search = search_for([each for group in own for each in group], client=client)
    assert sum(counts) + (2 - len(search.deferred) if search else 0) <= MAX_TOOLS


@given(st.dictionaries(st.text("abc", max_size=3), st.integers() | st.text('a"\\é ')))
def test_a_call_comes_back_as_it_was_shown(arguments):
    search = search_for(many(200))
    call = ToolCall("1", "report_1", json.dumps(arguments))
    shown = as_sent([new_message("assistant", [call])], [each.spec for each in search.tools.values()])[0].calls[0]
    again = search.unwrapped(shown)
    assert (shown.name, again.name, json.loads(again.arguments)) == ("tool_call", call.name, arguments)


@pytest.mark.parametrize(
    ("query", "best"),
    [("open a new issue", "create_issue"), ("searching issues", "search_issues"), ("get_issue", "get_issue")],
)
def test_the_best_match_comes_first(query, best):
    specs = [
        ToolSpec("get_issue", "Get the details of an issue.", {}),
        ToolSpec("search_issues", "Find issues and pull requests.", {}),
        ToolSpec("create_issue", "Open a new issue in a repository.", {}),
        ToolSpec("create_branch", "Make a new branch.", {}),
    ]
    assert ranked(specs, query)[0].name == best


async def test_a_misspelt_name_gets_a_few_that_are_like_it():
    search = tool_search_for({each.spec.name: each for each in many(150)}, {}, 100_000)
    with pytest.raises(Invalid, match=r"The nearest are: report_77(, \w+){4}\.$"):
        await search._refuse(SimpleNamespace(args={"name": "report_777"}))
