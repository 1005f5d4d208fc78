import asyncio

import pytest
from msgspec import Struct

from scrubjay.domain.blocks import Block
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.runs import ContextRequest, Run
from scrubjay.store import block_versions, blocks
from scrubjay.store.paging import Where
from scrubjay.tools.builtins.define import builtin
from scrubjay.tools.runnable import ToolOutput

START = {"human": "Name: Ada\nCity: Oslo", "rules": "Be kind."}


@pytest.mark.parametrize(
    ("tool", "args", "value"),
    [
        ("memory_insert", {"new_string": "Bees", "insert_line": None}, "Name: Ada\nCity: Oslo\nBees"),
        ("memory_insert", {"new_string": "Bees", "insert_line": "1"}, "Name: Ada\nBees\nCity: Oslo"),
        ("memory_replace", {"old_string": "Oslo", "new_string": "Bergen"}, "Name: Ada\nCity: Bergen"),
        ("memory_replace", {"old_string": "Oslo", "new_string": 150}, "Name: Ada\nCity: 150"),
        ("memory", {"command": "Insert", "insert_text": "Bees"}, "Name: Ada\nCity: Oslo\nBees"),
        ("memory_rethink", {"new_memory": "Ada"}, "Ada"),
        ("core_memory_append", {"content": "Bees"}, "Name: Ada\nCity: Oslo\nBees"),
        ("core_memory_replace", {"old_content": ": ", "new_content": "="}, "Name=Ada\nCity=Oslo"),
        ("memory_apply_patch", {"patch": " Name: Ada\n-City: Oslo\n@@\n+Bees\n"}, "Name: Ada\nBees"),
        ("memory", {"command": "insert", "insert_text": "Hi", "insert_line": 0}, "Hi\nName: Ada\nCity: Oslo"),
        ("memory", {"command": "str_replace", "old_string": "\nCity: Oslo", "new_string": ""}, "Name: Ada"),
    ],
)
async def test_an_edit_is_stored_and_returns_the_new_value(bench, tool, args, value):
    outcome = await bench.call(tool, {"label": "human", "path": "/memories/human"} | args)
    assert (outcome.ok, outcome.text) == (True, value)
    assert (await bench.memory())["human"] == value


@pytest.mark.parametrize(
    ("tool", "args", "cause"),
    [
        ("memory_insert", {"label": "nope", "new_string": "x"}, "Your blocks: human, rules"),
        ("memory_insert", {"label": "rules", "new_string": "x"}, "read-only"),
        ("memory_insert", {"label": "human", "new_string": "x" * 40}, "limit is 60"),
        ("memory_insert", {"label": "human", "new_string": "x", "insert_line": 3}, "out of range"),
        ("memory_insert", {"label": "human", "new_string": "2→ x"}, "line number"),
        ("memory_insert", {"label": "human"}, "new_string"),
        ("memory_replace", {"label": "human", "old_string": ": ", "new_string": ""}, "lines 1, 2"),
        ("memory_replace", {"label": "human", "old_string": "Paris", "new_string": ""}, "not in the block"),
        ("memory", {"command": "delete", "path": "rules"}, "read-only"),
        ("memory", {"command": "rename", "old_path": "rules", "new_path": "x"}, "read-only"),
        ("memory", {"command": "rename", "old_path": "human", "new_path": "rules"}, "already has"),
        ("memory", {"command": "create", "path": "human"}, "already has"),
        ("memory", {"command": "create", "path": "pets", "content": "A cat"}, "goes in file_text"),
        ("memory", {"command": "view"}, "not one of: create, delete, insert"),
        ("memory", {"command": "insert", "path": "human"}, "insert_text"),
        ("memory_apply_patch", {"label": "human", "patch": "+a\n*** Update Block: rules\n+b"}, "read-only"),
    ],
)
async def test_a_refused_edit_names_its_cause_and_changes_nothing(bench, tool, args, cause):
    outcome = await bench.call(tool, args)
    assert not outcome.ok and cause in outcome.text
    assert await bench.memory() == START


async def test_blocks_are_added_renamed_described_and_detached(bench):
    patch = "*** Add Block: pets\nDescription: Animals\n+Cat\n*** Update Block: human\n*** Move to: ada\n-City: Oslo"
    assert (await bench.call("memory_apply_patch", {"label": "human", "patch": patch})).ok
    assert await bench.memory() == {"ada": "Name: Ada", "rules": "Be kind.", "pets": "Cat"}
    await bench.call("memory", {"command": "rename", "path": "pets", "description": "Hers"})
    await bench.call("memory", {"command": "delete", "path": "/memories/pets"})
    assert "pets" not in await bench.memory()
    assert (await blocks.BLOCKS.first(bench.store, "label = 'pets'")).description == "Hers"


async def test_edits_made_at_once_all_land_and_name_their_run(bench):
    run = Run(id="run-1", agent_id=bench.agent.id, conversation_id="c", request=ContextRequest("jay"))
    calls = [bench.call("memory_insert", {"label": "human", "new_string": str(n)}, run=run) for n in range(10)]
    await asyncio.gather(*calls)
    assert sorted((await bench.memory())["human"].split("\n")[2:]) == list("0123456789")
    assert [v.author for v in await block_versions.scan(bench.store, Where("version > 1"))] == ["run-1"] * 10


async def test_a_conversation_edits_its_own_copy(bench):
    copy = Block(id="block-copy", label="human", value="Private")
    await bench.store.write(lambda tx: blocks.insert(tx, copy, ""))
    conversation = Conversation(id="conv-1", agent_id=bench.agent.id, isolated_block_ids=(copy.id,))
    outcome = await bench.call("memory_insert", {"label": "human", "new_string": "x"}, conversation=conversation)
    assert outcome.text == "Private\nx"
    assert not (await bench.call("memory", {"command": "delete", "path": "human"}, conversation=conversation)).ok
    assert await bench.memory() == START


@pytest.mark.parametrize("label", ["x" * 501, "two\nlines"])
async def test_a_label_that_the_api_would_refuse_is_refused(bench, label):
    for args in ({"command": "create", "path": label}, {"command": "rename", "path": "human", "new_path": label}):
        assert "one line" in (await bench.call("memory", args)).text


async def test_a_gap_between_a_patchs_sections_is_not_text(bench):
    patch = "*** Add Block: pets\n+Cat\n\n*** Update Block: human\n-City: Oslo\n\n*** End Patch"
    assert (await bench.call("memory_apply_patch", {"label": "human", "patch": patch})).ok
    assert await bench.memory() == START | {"human": "Name: Ada", "pets": "Cat"}


@pytest.mark.parametrize(
    ("tags", "text"),
    [("bees", "bees"), ('["a", "b"]', "a|b"), ([2026], "2026"), ("", ""), ("a, b", None), ("[a]", None)],
)
async def test_a_list_for_a_built_in_may_be_written_as_text(bench, tags, text):
    class Tagged(Struct):
        tags: list[str]

    async def join(call, args):
        return ToolOutput("|".join(args.tags))

    outcome = await bench.call(builtin("join", "Joins.", Tagged, join), {"tags": tags})
    assert (outcome.text if outcome.ok else None) == text
