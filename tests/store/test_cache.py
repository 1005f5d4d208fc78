"""What is read through the cache is what the tables hold, whatever was written and however the write ended."""

import asyncio
import random
import threading
from contextlib import suppress

import pytest
from msgspec.structs import replace

from scrubjay.agents.lifecycle import create_agent, delete_agent
from scrubjay.domain.agents import Agent
from scrubjay.domain.blocks import Block
from scrubjay.domain.conversations import Conversation, MemoryView, default_conversation_id
from scrubjay.domain.errors import NotFound, ScrubjayError
from scrubjay.domain.files import Folder
from scrubjay.domain.messages import new_message
from scrubjay.domain.records import new_id
from scrubjay.domain.tools import Tool
from scrubjay.store import agents, blocks, conversations, files, messages, prompts, tools
from scrubjay.store.backends import sqlite
from scrubjay.store.cache import MAX_BYTES, Cache
from scrubjay.store.connect import open_database
from scrubjay.store.sql import Store
from scrubjay.store.tools import held_or_named

AGENT_IDS = [new_id("agent"), new_id("agent")]


@pytest.fixture
async def store(tmp_path):
    db = await open_database(str(tmp_path / "store.db"))
    yield Store(db, "default")
    await db.close()


async def everything(sql, agent_id):
    agent, own = None, default_conversation_id(agent_id)
    with suppress(NotFound):
        agent = await agents.resolve(sql, agent_id)
    return (
        agent,
        await held_or_named(sql, agent_id, ["tool-0"]),
        await blocks.of_agent(sql, agent_id),
        await files.folders_of(sql, agent_id),
        await prompts.view_of(sql, own, agent_id),
        await messages.in_window(sql, own),
    )


def some_write(choice):
    agent, n, text = choice.choice(AGENT_IDS), choice.randrange(2), str(choice.random())
    own = default_conversation_id(agent)
    block = Block(id=f"block-{n}", label=f"label{n}", value=text)
    tool = Tool(id=f"tool-{n}", name=f"tool-{n}", description=text)
    folder = Folder(id=f"folder-{n}", name=f"folder{n}", description=text)
    said = new_message("user", text, agent_id=agent, conversation_id=own)

    def with_a_message(work):
        async def write(tx):
            if found := await tx.rows("SELECT seq, data FROM messages WHERE seq > 0"):
                seq, data = random.Random(text).choice(found)
                await work(tx, seq, messages.MESSAGES.load(tx, [data]))

        return write

    async def evict(tx, seq, message):
        await messages.evict(tx, await conversations.CONVERSATIONS.lock(tx, own), [message.id])

    writes = [
        *[lambda tx: create_agent(tx, Agent(id=agent, name=text), base_tools=False)] * 3,
        lambda tx: agents.update(tx, Agent(id=agent, name=text)),
        lambda tx: delete_agent(tx, agent),
        *[lambda tx: messages.append(tx, Conversation(id=own, agent_id=agent), [said])] * 4,
        with_a_message(lambda tx, seq, message: messages.MESSAGES.update(tx, replace(message, parts=said.parts))),
        with_a_message(lambda tx, seq, message: messages.MESSAGES.delete(tx, message.id)),
        with_a_message(lambda tx, seq, message: conversations.share(tx, own, [seq])),
        with_a_message(evict),
        lambda tx: prompts.save_view(tx, own, agent, MemoryView(text, {})),
        lambda tx: prompts.drop_views(tx, own),
        *[lambda tx: blocks.attach(tx, agent, block), lambda tx: blocks.detach(tx, agent, block.id)],
        *[lambda tx: tools.attach(tx, agent, tool.id), lambda tx: tools.detach(tx, agent, tool.id)],
        *[lambda tx: files.attach(tx, agent, folder.id), lambda tx: files.detach(tx, agent, folder.id)],
    ]
    for table, record in ((blocks.BLOCKS, block), (tools.TOOLS, tool), (files.FOLDERS, folder)):
        writes += [lambda tx, t=table, r=record: t.insert(tx, r), lambda tx, t=table, r=record: t.update(tx, r)] * 2
        writes.append(lambda tx, t=table, r=record: t.delete(tx, r.id))
    return choice.choice(writes)


async def test_any_writes(store):
    choice = random.Random(1)

    async def write(work, undone):
        async def whole(tx):
            await work(tx)
            if undone:
                raise ScrubjayError("undone")

        with suppress(ScrubjayError):
            await store.write(whole)

    for _ in range(1500):
        await asyncio.gather(*(write(some_write(choice), choice.random() < 0.1) for _ in range(choice.randint(1, 2))))
        for id in AGENT_IDS:
            assert await everything(store, id) == await store.write(lambda tx, id=id: everything(tx, id))


async def test_what_is_read_during_a_commit_is_not_kept(store, monkeypatch):
    agent = Agent(id=AGENT_IDS[0], name="old")
    await store.write(lambda tx: agents.insert(tx, agent))
    reached, go_on, flush = threading.Event(), threading.Event(), store.db._flush
    monkeypatch.setattr(sqlite, "QUICK_COMMIT_SECONDS", -1)
    monkeypatch.setattr(store.db, "_flush", lambda: (reached.set(), go_on.wait(30), flush()))
    writing = asyncio.ensure_future(store.write(lambda tx: agents.update(tx, replace(agent, name="new"))))
    await asyncio.to_thread(reached.wait, 30)
    assert (await agents.resolve(store, agent.id)).name == "old"
    go_on.set()
    await writing
    assert (await agents.resolve(store, agent.id)).name == "new"


async def test_another_project_gets_nothing_from_it(store):
    await store.write(lambda tx: agents.insert(tx, Agent(id=AGENT_IDS[0], name="ours")))
    assert await agents.resolve(store, AGENT_IDS[0]) is await agents.resolve(store, AGENT_IDS[0])
    with pytest.raises(NotFound):
        await agents.resolve(store.within("other"), AGENT_IDS[0])


def test_the_least_recently_used_makes_room():
    cache = Cache(35_000)
    for owner in "abc":
        cache.put("window", owner, owner, 10_000)
    cache.get("window", "a")
    cache.put("window", "d", "d", 10_000)
    cache.put("window", "huge", "huge", 30_000)
    assert [cache.get("window", owner) for owner in ("a", "b", "c", "d", "huge")] == ["a", None, "c", "d", None]


async def test_large_secrets_and_tools_are_not_kept(store):
    large = "x" * MAX_BYTES
    agent, tool = Agent(id=AGENT_IDS[0], name="a", secrets={"KEY": large}), Tool(id="t", name="t", description=large)
    await store.write(lambda tx: agents.insert(tx, agent))
    await store.write(lambda tx: tools.TOOLS.insert(tx, tool))
    assert await agents.resolve(store, agent.id) is not await agents.resolve(store, agent.id)
    [(first, _)], [(second, _)] = [await held_or_named(store, agent.id, ["t"]) for _ in range(2)]
    assert first is not second
