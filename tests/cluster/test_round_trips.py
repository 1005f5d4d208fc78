"""What a turn costs on the wire to PostgreSQL, and the optimistic commits that keep that low."""

import asyncio
from contextlib import asynccontextmanager, suppress

import httpx
import pytest
from msgspec.structs import replace

from scrubjay.domain.messages import new_message
from scrubjay.store import messages, runs
from scrubjay.store.ahead import Optimistic
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from tests.support.postgres import migrated_url, shared
from tests.support.server import MODEL
from tests.support.waiting import until

JAY = f'[agents.jay]\nmodel = "{MODEL}"'


@asynccontextmanager
async def counting_proxy(trips):
    """Adds to the list whenever the database answers a client. Gives its port."""

    async def serve(client_in, client_out):
        server_in, server_out = await asyncio.open_connection("127.0.0.1", shared().port)
        asked = []

        async def pipe(source, target, note):
            with suppress(ConnectionError):
                while data := await source.read(1 << 16):
                    note()
                    target.write(data)
            target.close()

        def answered():
            trips.extend(asked[:1])
            asked.clear()

        await asyncio.gather(
            pipe(client_in, server_out, lambda: asked.append(1)), pipe(server_in, client_out, answered)
        )

    proxy = await asyncio.start_server(serve, "127.0.0.1", 0)
    yield proxy.sockets[0].getsockname()[1]
    proxy.close()


async def test_a_plain_turn_takes_few_round_trips(start_server):
    trips = []
    async with counting_proxy(trips) as port:
        url = migrated_url().replace(f":{shared().port}/", f":{port}/")
        server = await asyncio.to_thread(start_server, db=url)
        async with httpx.AsyncClient(base_url=f"{server.url}/v1", headers=server.http.headers, timeout=60) as http:
            blocks = [{"label": "human", "value": "Ada"}]
            agent = (await http.post("/agents/", json={"model": MODEL, "memory_blocks": blocks})).json()["id"]
            conversation = (await http.post("/conversations/", params={"agent_id": agent}, json={})).json()["id"]

            async def fewest(path, **fields):
                """The fewest leaves out the node's background work, and statements that are yet to be prepared."""
                counts = []
                for n in range(10):
                    before, said = len(trips), [{"role": "user", "content": "Hi.", "otid": f"{fields}{n}"}]
                    (await http.post(f"{path}/messages", json={"messages": said, **fields})).raise_for_status()
                    counts.append(len(trips) - before)
                return min(counts)

            assert await fewest(f"/agents/{agent}") == 6
            assert await fewest(f"/agents/{agent}", user_id="ada") <= 8
            assert await fewest(f"/conversations/{conversation}", streaming=False) == 7
        await asyncio.to_thread(server.stop)


@pytest.mark.parametrize("rival", ["queues a run", "changes the conversation", "takes the run over", None])
async def test_an_optimistic_commit_runs_again_if_what_it_read_has_changed(rival, start_runtime):
    node = await start_runtime(JAY, db=migrated_url())
    run = (await node.run_agent_turn(await node.build_run_context("jay"), "Hi.")).run
    store, id, tries = node.store, run.conversation_id, []
    read, locked = asyncio.Event(), asyncio.Event()

    async def interfere(tx):
        conversation = await CONVERSATIONS.lock(tx, id)
        if rival == "queues a run":
            runs.join_queue(tx, run, 1, None)
        elif rival == "changes the conversation":
            await CONVERSATIONS.update(tx, replace(conversation, summary="new"))
        elif rival == "takes the run over":
            await RUNS.update(tx, replace(run, epoch=run.epoch + 1))
        await tx.rows("SELECT 1")
        locked.set()
        # It commits only when the other statement has its snapshot, and waits for the lock.
        await until(lambda: store.rows("SELECT 1 FROM pg_locks WHERE NOT granted"))

    async def work(tx):
        conversation = await CONVERSATIONS.lock(tx, id)
        read.set()
        await locked.wait()
        await messages.append(tx, conversation, [new_message("user", "Once.")])
        tries.append(await runs.update_fenced(tx, run, run.epoch))

    writing = asyncio.ensure_future(store.write(Optimistic(work, id, lambda sql: CONVERSATIONS.find(sql, id))))
    await read.wait()
    await asyncio.gather(store.write(interfere), writing)
    assert tries == ([True, rival != "takes the run over"] if rival else [True])
    assert [message.text for message in await messages.in_window(store, id)].count("Once.") == 1


async def test_a_turn_does_not_wait_for_another_of_its_agent_to_commit(start_runtime):
    node = await start_runtime(JAY, db=migrated_url())
    ctx = await node.build_run_context("jay")

    async def hold(tx):
        await tx.rows("UPDATE last_runs SET duration_ms = 1")
        answer = await node.run_agent_turn(ctx, "SAY done")
        await tx.rows("SELECT 1")  # which fails if the turn waited until PostgreSQL ended this transaction
        return answer.text

    tries = []
    assert await node.store.write(lambda tx: tries.append(1) or hold(tx)) == "done"
    assert tries == [1]
