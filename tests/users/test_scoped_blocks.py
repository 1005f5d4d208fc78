"""Each scope has its own value of a user's block, and reads the agent's blocks without changing them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.blocks import Block
from scrubjay.domain.runs import ContextRequest
from scrubjay.domain.scopes import OWNER, Scope, user_audience

CONFIG = """
[defaults]
model = "openai/gpt-4o-mini"
[agents.jay]
memory = { human = "The owner keeps bees.", persona = "I am Jay." }
tools = { add = ["memory"] }
"""


@pytest.fixture
async def say(start_runtime, model):
    node = await start_runtime(CONFIG)

    async def say(user, text="Hello", session_key=None, **call):
        """Returns the system message that the model was sent first, and the tool's result if there was a call."""
        request = ContextRequest("jay", session_key=session_key, audience=user and user_audience(user))
        model.reset()
        ctx = await node.contexts.build(node.store, request)
        result = await node.run_agent_turn(ctx, f"CALL {text} {json.dumps(call)}" if call else text)
        results = [each for message in result.messages for each in message.results]
        return results[0] if call else model.requests[0]["messages"][0]["content"]

    return say


async def test_a_users_block_starts_empty_and_keeps_its_own_value(say):
    first = await say("ada")
    assert "I am Jay." in first and "bees" not in first
    assert (await say("ada", "memory_insert", label="human", new_string="Ada sails.")).text == "Ada sails."
    assert (await say("ada", "memory_insert", label="human", new_string="Ada rows.")).text == "Ada sails.\nAda rows."

    assert "Ada rows." in await say("ada", session_key="work")
    assert "Ada" not in await say("bo", session_key="work")
    owners = await say(None, session_key="work")
    assert "bees" in owners and "Ada" not in owners


async def test_only_the_owner_changes_a_block_that_all_can_see(say):
    refused = await say("ada", "memory_insert", label="persona", new_string="I serve Ada.")
    assert not refused.ok and "read-only" in refused.text
    assert (await say(None, "memory_insert", label="persona", new_string="I am brief.")).ok
    assert "I am brief." in await say("bo")


@pytest.mark.parametrize("maker", [None, "ada"])
async def test_not_even_the_label_of_a_block_that_the_agent_makes_reaches_others(say, maker):
    assert (await say(maker, "memory", command="create", path="divorce", description="Plans", file_text="May")).ok
    assert "divorce" in await say(maker, session_key="new")
    for other in {None, "ada", "bo"} - {maker}:
        assert "divorce" not in await say(other)


@pytest.mark.parametrize(
    ("fields", "scope"),
    [
        ({"label": "human", "value": "Ada"}, "user"),
        ({"label": "notes", "value": ""}, "user"),
        ({"label": "persona", "value": ""}, "agent"),
        ({"label": "notes", "value": "", "read_only": True}, "agent"),
        ({"label": "products", "value": "Kites"}, "agent"),
    ],
)
def test_the_default_scope_of_a_block(fields, scope):
    assert Block(id="block-1", **fields).scope == scope


@given(st.sets(st.text(st.characters(min_codepoint=33, codec="utf-8"), min_size=1, max_size=8).filter(str.strip)))
def test_no_two_audiences_share_a_scope_or_a_main_conversation(user_ids):
    scopes = [Scope("agent-1", audience) for audience in (OWNER, *map(user_audience, user_ids))]
    assert len({each.id for each in scopes}) == len({each.main_conversation_id for each in scopes}) == len(scopes)
