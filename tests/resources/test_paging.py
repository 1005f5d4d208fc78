import asyncio
from functools import partial
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.agents.lifecycle import create_agent, delete_agent
from scrubjay.domain.agents import Agent
from scrubjay.domain.records import from_micros, new_id
from scrubjay.store import agents, paging
from scrubjay.store.connect import open_database
from scrubjay.store.paging import Page
from scrubjay.store.sql import Store

INSERT = 'CALL memory_insert {"label": "human", "new_string": "x"}\nSAY Noted.'


def keys(items):
    # Bounded, so that a list which never ends fails instead of hanging.
    return [(item.id, getattr(item, "message_type", None)) for item in islice(items, 200)]


def test_the_sdk_walks_every_list_once_in_both_orders(client, new_agent, say, mark):
    agent = new_agent(
        tags=[mark], memory_blocks=[{"label": label, "value": "", "tags": [mark]} for label in ("human", *"abcde")]
    )
    for _ in range(2):
        new_agent(tags=[mark], memory_blocks=[], block_ids=[agent.blocks[0].id], include_base_tools=False)
        reply = say(agent.id, INSERT)
        client.blocks.update(agent.blocks[1].id, value=reply["messages"][0]["id"])  # leaves a note that is never listed
    run_id, step_id = (reply["messages"][0][name] for name in ("run_id", "step_id"))
    lists = [
        (3, partial(client.agents.list, tags=[mark])),
        (3, partial(client.agents.list, tags=[mark], order_by="last_run_completion")),
        (6, partial(client.blocks.list, tags=[mark])),
        (6, partial(client.agents.blocks.list, agent.id)),
        (3, partial(client.blocks.agents.list, agent.blocks[0].id)),
        (9, partial(client.conversations.messages.list, "default", agent_id=agent.id)),
        (2, partial(client.runs.list, agent_id=agent.id)),
        (4, partial(client.runs.messages.list, run_id)),
        (2, partial(client.runs.steps.list, run_id)),
        (4, partial(client.steps.list, agent_id=agent.id)),
        (3, partial(client.steps.messages.list, step_id)),
    ]
    for count, listing in lists:
        whole = keys(listing(order="asc"))
        assert len(set(whole)) == len(whole) == count, listing
        assert keys(listing(order="asc", limit=2)) == keys(listing(order="desc", limit=1))[::-1] == whole, listing
        assert listing(limit=0).items == []
    assert len(set(keys(client.agents.messages.list(agent.id, order="asc", limit=1)))) == 9


def test_conversations_page_by_hand(client, new_agent):
    agent = new_agent()
    made = [client.conversations.create(agent_id=agent.id).id for _ in range(3)]
    for order, (first, *rest) in (("asc", made), ("desc", made[::-1])):
        assert [each.id for each in client.conversations.list(agent_id=agent.id, order=order, after=first)] == rest
        assert client.conversations.list(agent_id=agent.id, order=order, after=rest[-1]) == []


def test_an_agents_messages_are_cut_from_either_end_and_read_oldest_first(client, http, new_agent):
    agent = new_agent(initial_message_sequence=[{"role": "user", "content": str(n)} for n in range(1, 15)])
    ids = agent.message_ids

    def page(**query):
        return [ids.index(message.id) for message in client.agents.messages.list(agent.id, limit=3, **query).items]

    assert (page(), page(after=ids[5]), page(before=ids[5])) == ([12, 13, 14], [12, 13, 14], [2, 3, 4])
    assert [page(order="asc", **cursor) for cursor in ({}, {"after": ids[5]}, {"before": ids[5]})] == [
        [0, 1, 2],
        [6, 7, 8],
        [0, 1, 2],
    ]
    assert page(after=ids[5], before=ids[8]) == [6, 7]
    assert len(http.get(f"/v1/agents/{agent.id}/messages?limit=%003").json()) == 3
    walked = keys(client.agents.messages.list(agent.id, limit=3, before=ids[-1]))
    assert sorted(ids.index(id) for id, _ in walked) == list(range(14))


def test_a_filtered_page_is_full_however_rare_its_messages_are(client, new_agent):
    filler = [{"role": "assistant", "content": "Filler."}] * 20
    agent = new_agent(initial_message_sequence=[{"role": "user", "content": "Hi.", "group_id": "g"}, *filler] * 3)
    for query in ({"include_return_message_types": ["user_message"]}, {"group_id": "g"}):
        assert len(client.agents.messages.list(agent.id, limit=2, **query).items) == 2
    assert (
        client.agents.messages.list(agent.id, limit=1, include_return_message_types=["reasoning_message"]).items == []
    )


def test_a_client_can_delete_what_it_walks(client, new_agent, mark):
    for _ in range(3):
        new_agent(tags=[mark], include_base_tools=False)
    assert len([client.agents.delete(agent.id) for agent in client.agents.list(tags=[mark], limit=1)]) == 3


@pytest.fixture(scope="module")
def in_store():
    """Runs a coroutine function on a project of its own."""
    with asyncio.Runner() as runner:
        db = runner.run(open_database(":memory:"))
        yield lambda check: runner.run(check(Store(db, new_id("project"))))
        runner.run(db.close())


@settings(max_examples=60)
@given(
    rows=st.lists(st.tuples(st.integers(1, 3), st.booleans(), st.booleans()), max_size=12),
    limit=st.integers(1, 5),
    order=st.sampled_from(["asc", "desc"]),
    order_by=st.sampled_from(["created_at", "updated_at", "last_run_completion"]),
    few=st.sampled_from([0, 500]),
)
def test_pages_give_each_row_once_whatever_the_ties(in_store, rows, limit, order, order_by, few):
    """A row is its time, whether it passes the filter, and whether the client deletes it on sight."""
    made = [
        Agent(id=new_id("agent"), name="a", created_at=from_micros(at), tags=("t",) * tagged, metadata={"drop": drop})
        for at, tagged, drop in rows
    ]
    tagged = [agent for agent in made if agent.tags]
    expected = tagged if order_by == "last_run_completion" else sorted(tagged, key=lambda agent: agent.created_at)
    expected = expected if order == "asc" else expected[::-1]

    async def check(store):
        async def page(**cursors):
            where = await agents.where(store, agents.AgentFilter(tags=["t"]))
            return await agents.page(store, Page(**cursors, limit=limit, order=order), where, order_by)

        for agent in made:
            await store.write(partial(create_agent, agent=agent, base_tools=False))
        for index, agent in enumerate(expected):
            assert await page(before=agent.id) == expected[:index][:limit]
        seen = []
        while found := await page(after=seen[-1].id if seen else None):
            seen += found
            assert len(seen) <= len(expected)
            for agent in found:
                if agent.metadata["drop"] and order_by == "created_at":
                    await store.write(partial(delete_agent, agent_id=agent.id))
        assert seen == expected

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(paging, "_FEW", few)
        in_store(check)
