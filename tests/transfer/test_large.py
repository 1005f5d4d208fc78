"""Imports that take many commits, exports that are streamed, and lists that are longer than a page."""

import asyncio
import io
import json
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import apsw
import httpx
import pytest
from letta_client import BadRequestError

from scrubjay.cli.client import Client
from scrubjay.domain.errors import Conflict, NotFound
from scrubjay.domain.scopes import Scope
from scrubjay.memory.search import indexer
from scrubjay.store import scopes, staging
from scrubjay.store.agents import AGENTS
from scrubjay.store.erasure.users import delete_scope_batch
from scrubjay.store.pacing import Lengthy
from scrubjay.transfer.options import ImportOptions
from scrubjay.transfer.staging import StagedImport
from scrubjay.transfer.sweeper import finish_import
from tests.support import large
from tests.support.server import MODEL, Server, default_database

LAUNCHER = [str(Path(__file__).parents[1] / "support" / "crashing.py")]
TABLES = ["agents", "scopes", "conversations", "messages", "log", "archives", "passages", "users"]
TABLES += ["imports", "staged_messages"]
LISTS = ["/agents/", "/conversations/", "/messages/", "/messages/?user_id=u1", "/archives/", "/blocks/", "/users/"]


def file(messages=600):
    return json.dumps(large.agent_file(messages, users=3, passages=60)).encode()


async def counts(node):
    return {table: (await node.store.rows(f"SELECT count(*) FROM {table}"))[0][0] for table in TABLES}


class Served:
    """A node in this process, with its API."""

    def __init__(self, node):
        from scrubjay.api.app import create_app

        self.node, self.transfer = node, node.transfer(node.store, "admin", admin=True)
        transport, key = httpx.ASGITransport(create_app(node, "k" * 32)), {"authorization": f"Bearer {'k' * 32}"}
        self.http = httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1/v1", headers=key)

    async def call(self, method, path, **body):
        return (await self.http.request(method, path, json=body or None)).raise_for_status().json()

    async def new_agent(self):
        return (await self.call("POST", "/agents/", model=MODEL))["id"]

    async def seen(self, agent):
        lists = [await self.call("GET", path) for path in (*LISTS, f"/agents/{agent}/messages")]
        found = [await self.call("POST", f"/{kind}/search", query=large.WORDS[0]) for kind in ("messages", "passages")]
        exported = (await self.call("GET", f"/agents/{agent}/export"))["scrubjay"]["conversations"]
        return lists, found, exported


@pytest.fixture
async def served(start_runtime):
    return Served(await start_runtime())


@pytest.fixture
def before_publishing(monkeypatch):
    """Runs a coroutine function when all of an import has been staged."""
    publish = StagedImport.publish

    def install(look):
        async def paused(*args):
            await look()
            await publish(*args)

        monkeypatch.setattr(StagedImport, "publish", paused)

    return install


async def test_nothing_of_an_import_is_seen_until_all_of_it_is(served, before_publishing):
    agent, staged = await served.new_agent(), []
    await served.transfer.import_chats(Scope(agent), large.chats(1, 4), False)

    async def look():
        staged.append((await counts(served.node))["staged_messages"])
        assert await served.seen(agent) == before

    before_publishing(look)
    before = await served.seen(agent)
    assert (await served.transfer.import_chats(Scope(agent), large.chats(2, 300), False)).new_messages == 596
    assert (before := await served.seen(agent)) and [len(each["messages"]) for each in before[2]] == [301, 301]
    (imported,) = (await served.transfer.import_agents(io.BytesIO(file()), ImportOptions())).agent_ids
    assert staged == [597, 610]

    lists, _, _ = await served.seen(imported)
    assert len(lists[0]) == 2 and len(lists[3]) == 2 and len(lists[6]) == 3
    assert await served.call("POST", "/passages/search", query=large.WORDS[0])
    hits = await served.call("POST", "/messages/search", agent_id=imported, query="599")
    assert hits[0]["content"].startswith("599: ")
    assert (await counts(served.node))["staged_messages"] == 0


async def test_a_late_error_a_dry_run_and_a_cancel_leave_nothing(served, before_publishing):
    before, document = await counts(served.node), large.agent_file(600, users=3, passages=60)
    document["sources"] = [{"id": "source-0", "name": "two\nlines"}]
    with pytest.raises(Exception, match="on one line"):
        await served.transfer.import_agents(io.BytesIO(json.dumps(document).encode()), ImportOptions())
    await served.transfer.import_agents(io.BytesIO(file()), ImportOptions(dry_run=True))

    async def cancel():
        importing.cancel()
        await asyncio.sleep(0)

    before_publishing(cancel)
    importing = asyncio.create_task(served.transfer.import_agents(io.BytesIO(file()), ImportOptions()))
    await asyncio.wait([importing])
    assert importing.cancelled() and await counts(served.node) == before


@pytest.mark.parametrize("gone", ["agent", "user"])
async def test_a_delete_during_an_import_of_chats_wins(served, before_publishing, gone):
    agent = await served.new_agent()
    before_publishing(lambda: served.call("DELETE", f"/agents/{agent}" if gone == "agent" else "/users/ada"))
    with pytest.raises((Conflict, NotFound), match="deleted during"):
        await served.transfer.import_chats(Scope(agent, "user:ada"), large.chats(2, 10), False)
    left = await counts(served.node)
    assert left["messages"] == left["conversations"] == (gone == "user") and left["imports"] == 0


async def test_an_import_of_chats_does_not_bring_back_a_user_who_is_erased_as_it_begins(served, monkeypatch):
    add = StagedImport._add_conversations

    async def late(*args):
        await served.call("DELETE", "/users/ada")
        await add(*args)

    monkeypatch.setattr(StagedImport, "_add_conversations", late)
    with pytest.raises(Conflict, match="deleted during"):
        await served.transfer.import_chats(Scope(await served.new_agent(), "user:ada"), large.chats(1, 4), False)
    left = await counts(served.node)
    assert left["users"] == left["scopes"] == 0


async def test_a_user_s_export_and_erasure_pass_over_an_unfinished_import(served, before_publishing):
    await served.node.store.write(lambda tx: scopes.lock_user(tx, "ada"))
    document = large.agent_file(4)
    document["agents"][0]["messages"][2]["sender_id"] = "ada"

    async def lines():
        return (await served.call("GET", "/users/ada/export"))["group_messages"]

    async def erase():
        assert await lines() == []
        await served.call("DELETE", "/users/ada")

    before_publishing(erase)
    await served.transfer.import_agents(io.BytesIO(json.dumps(document).encode()), ImportOptions())
    assert len(await lines()) == 1  # still theirs, so the next erasure finds it


async def test_a_turn_in_a_chat_that_is_being_extended_keeps_its_context(served, before_publishing):
    agent = await served.new_agent()
    await served.transfer.import_chats(Scope(agent), large.chats(1, 4), False)
    path = "/conversations/" + (await served.call("GET", "/conversations/"))[0]["id"]
    before_publishing(lambda: served.call("POST", f"{path}/messages", input="Hello.", streaming=False))
    with pytest.raises(Conflict, match="continued here"):
        await served.transfer.import_chats(Scope(agent), large.chats(1, 8), False)
    assert len((await served.call("GET", path))["in_context_message_ids"]) == 3
    assert len(await served.call("GET", f"{path}/messages")) == 7


async def test_forgetting_masks_a_copy_in_an_unfinished_import_and_does_not_index_it(served, before_publishing):
    agent, chats = await served.new_agent(), large.chats(2, 2)
    chats[1]["chat_messages"][1]["text"] = "Noted. " + (secret := chats[0]["chat_messages"][0]["text"])
    await served.transfer.import_chats(Scope(agent), chats[:1], False)
    (said,) = [each for each in await served.call("GET", "/messages/") if each.get("content") == secret]

    async def noted():
        return await served.call("POST", "/messages/search", agent_id=agent, query="Noted", search_mode="fts")

    async def forget():
        await served.call("POST", "/forget", id=said["id"])
        assert await noted() == []

    before_publishing(forget)
    await served.transfer.import_chats(Scope(agent), chats[1:], False)
    (hit,) = await noted()
    assert secret not in hit["content"]


async def test_another_node_takes_an_import_back_only_when_its_lease_has_run_out(
    tmp_path, start_runtime, before_publishing, monkeypatch
):
    if not (db := default_database(tmp_path)).startswith("postgres"):
        pytest.skip("A SQLite store has one node.")
    served = Served(await start_runtime(db=db))
    before = await counts(served.node)

    async def stand_still():
        second = Served(await start_runtime(db=db))
        assert (await counts(second.node))["staged_messages"] and not await staging.unattended(second.node.store)
        assert [await second.call("GET", path) for path in LISTS] == [[]] * len(LISTS)
        later = staging.now() + timedelta(minutes=5)
        monkeypatch.setattr(staging, "now", lambda: later)
        await finish_import(second.node.store, *await staging.unattended(second.node.store))

    before_publishing(stand_still)
    with pytest.raises(Conflict, match="taken back"):
        await served.transfer.import_agents(io.BytesIO(file()), ImportOptions())
    assert await counts(served.node) == before


@pytest.mark.parametrize(("messages", "error"), [(900, Conflict), (2, NotFound)])
async def test_an_export_fails_if_its_agent_is_deleted_meanwhile(served, messages, error):
    (id,) = (await served.transfer.import_agents(io.BytesIO(file(messages)), ImportOptions())).agent_ids
    chunks = await served.transfer.export_agent(await AGENTS.get(served.node.store, id), None, False)
    if error is Conflict:
        await anext(chunks)
    await served.call("DELETE", f"/agents/{id}")
    with pytest.raises(error):
        [chunk async for chunk in chunks]


def test_an_export_that_fails_midway_is_an_error_and_replaces_no_file(tmp_path, model, upload):
    with Server(tmp_path, model.url, db=str(tmp_path / "store.db")) as server:
        agent = upload(server, file(600)).raise_for_status().json()["agent_ids"][0]
        with closing(apsw.Connection(server.db)) as damaged:
            damaged.set_busy_timeout(10_000)
            damaged.execute("UPDATE messages SET data = json_set(data, '$.role', 5) WHERE data LIKE '%\"500: %'")
        with server.http.stream("GET", f"/v1/agents/{agent}/export") as response:
            assert response.status_code == 200
            with pytest.raises(httpx.RemoteProtocolError):
                response.read()
        (earlier := tmp_path / "agent.af").write_text("earlier")
        done = server.run("export", agent, "-o", str(earlier))
        assert done.returncode and "broke off" in done.stderr and earlier.read_text() == "earlier"


async def test_the_same_chats_sent_twice_at_once_are_stored_once(served):
    scope = Scope(await served.new_agent())
    both = await asyncio.gather(*(served.transfer.import_chats(scope, large.chats(2, 150), False) for _ in range(2)))
    assert sorted(each.new_messages for each in both) == [0, 300]


@pytest.mark.parametrize(("point", "kept"), [("import_partly_staged 2", False), ("import_published 1", True)])
async def test_a_kill_leaves_all_or_nothing(tmp_path, model, start_runtime, monkeypatch, point, kept):
    server = Server(tmp_path, model.url)
    (tmp_path / "crash-at").write_text(point)
    try:
        with pytest.raises(httpx.TransportError):
            server.start(LAUNCHER).http.post("/v1/agents/import", files={"file": file()})
    finally:
        server.kill()
    later = staging.now() + timedelta(minutes=5)
    monkeypatch.setattr(staging, "now", lambda: later)  # on PostgreSQL, the dead node's lease must run out
    served = Served(await start_runtime(db=server.db))
    agents = await served.call("GET", "/agents/")
    assert len(agents) == kept and len(await served.call("GET", "/messages/?limit=1000")) == 600 * kept
    async with asyncio.timeout(60):
        while (left := await counts(served.node))["imports"]:
            await asyncio.sleep(0.02)
    if kept:
        assert await served.call("POST", "/messages/search", agent_id=agents[0]["id"], query="599")
    else:
        assert not any(left.values())


async def test_a_search_waits_for_part_of_a_backlog_and_forgetting_for_all(served, monkeypatch):
    await served.node.memory.close()  # or the background would index them
    monkeypatch.setattr(indexer, "MAX_AWAITED", 100)
    await served.transfer.import_chats(Scope(agent := await served.new_agent()), large.chats(1, 450), False)
    assert await served.call("POST", "/messages/search", agent_id=agent, query="99", search_mode="fts")
    assert await served.node.store.rows("SELECT count(*) FROM unindexed_messages") == [(350,)]
    assert len(await served.call("POST", "/forget/search", agent_id=agent, query="449")) == 1


async def test_reads_go_on_during_lengthy_work_and_see_it_only_when_it_is_done(served):
    store, id, progress = served.node.store, await served.new_agent(), []
    if store.dialect == "sqlite" and not store.db.path:
        pytest.skip("A store in memory has one connection.")

    async def rename(tx):
        await tx.rows("UPDATE agents SET data = replace(data, ?, 'renamed') WHERE id = ?", name, id)
        progress.append("written")
        deadline = time.monotonic() + 60
        while "read" not in progress:
            assert time.monotonic() < deadline
            await tx.rows("SELECT 1")

    name = (await AGENTS.get_cached(store, "agent", id)).name
    writing = asyncio.ensure_future(store.write(Lengthy(rename)))
    while not progress:
        await asyncio.sleep(0.001)
    assert (await AGENTS.get_cached(store, "agent", id)).name == (await AGENTS.get(store, id)).name == name
    progress.append("read")
    await writing
    assert (await AGENTS.get_cached(store, "agent", id)).name == "renamed"


def test_pages_are_capped_and_the_sdk_and_an_export_still_get_everything(other, upload):
    agent = upload(other, file(2100)).raise_for_status().json()["agent_ids"][0]
    path, listed = f"/v1/agents/{agent}", other.client.agents.messages.list

    def numbers(texts):
        return [int(text.partition(":")[0]) for text in texts if text[0].isdigit()]

    page = other.http.get(f"{path}/messages?limit=1000000").json()
    assert numbers(each["content"] for each in page) == list(range(1100, 2100))
    for order in ("asc", "desc"):
        assert numbers(each.content for each in listed(agent, limit=1_000_000, order=order)) == list(range(2100))
    assert numbers(each.content for each in listed(agent, limit=1001)) == list(range(1099, 2100))
    assert len(Client(other.url).first(1200, f"{path}/messages", order="asc")) == 1200

    # The SDK would take one page for all of these.
    with pytest.raises(BadRequestError, match="more than 1,000 items"):
        other.client.messages.list(limit=5000)
    with pytest.raises(BadRequestError, match="more than 1,000 items"):
        listed(agent, limit=5000, before=page[-1]["id"])
    assert len(other.client.agents.passages.list(agent, limit=5000)) == 60

    exported = other.http.get(f"{path}/export")
    assert exported.headers["transfer-encoding"] == "chunked"
    (entry,), extension = exported.json()["agents"], exported.json()["scrubjay"]
    assert numbers(row["content"][0]["text"] for row in entry["messages"]) == list(range(2100))
    assert entry["in_context_message_ids"][1:] == [row["id"] for row in entry["messages"][-40:]]
    assert (len(extension["conversations"]), len(extension["passages"])) == (3, 60)
    other.http.delete(path).raise_for_status()


def test_a_large_request_of_chats_is_read_in_pieces(other):
    agent = other.client.agents.create(model=MODEL).id
    path, chats = f"/v1/agents/{agent}/import-chats", large.chats(25, 200)
    body = json.dumps({"conversations": chats, "dry_run": True}).encode()
    assert len(body) > 1 << 20 and other.http.post(path, content=body).json()["messages"] == 5000
    for broken in (body[:-9], body.replace(b"Chat 7", b"\xff"), body.replace(b'ns": [', b'ns": [5, ', 1)):
        assert other.http.post(path, content=broken).status_code == 422


async def test_deleting_a_user_s_scope_reads_no_whole_table(served):
    """Or deleting an agent would take time in the square of its users."""
    if served.node.store.dialect != "sqlite":
        pytest.skip("PostgreSQL scans any small table.")
    plans = []

    async def explained(tx):
        async def rows(query, *args):
            plans.extend(row[3] for row in await run(f"EXPLAIN QUERY PLAN {query}", *args))
            return await run(query, *args)

        run, tx.rows = tx.rows, rows
        return await delete_scope_batch("scope-0", tx)

    assert await served.node.store.write(explained)
    assert plans and not [step for step in plans if step.startswith("SCAN")]
