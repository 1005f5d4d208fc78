"""What `/v1/search/status` says of the work that is left."""

import httpx

from scrubjay.api.app import create_app
from scrubjay.memory.search import indexer
from scrubjay.store.search import partitions
from tests.support.server import MODEL


async def test_messages_that_are_indexed_during_the_count_still_wait_for_their_vectors(start_runtime, monkeypatch):
    node, backlog = await start_runtime("[search]\nlocal_embedder = false\n"), partitions.backlog

    async def index_first(sql, scope_ids):
        await indexer.index_waiting(node.store, agent["id"])
        return await backlog(sql, scope_ids)

    transport, key = httpx.ASGITransport(create_app(node, "k" * 32)), {"authorization": f"Bearer {'k' * 32}"}
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1/v1", headers=key) as http:
        said = [{"role": "user", "content": f"Line {number}."} for number in range(3)]
        agent = (await http.post("/agents/", json={"model": MODEL, "initial_message_sequence": said})).json()
        monkeypatch.setattr(partitions, "backlog", index_first)
        assert (await http.get("/search/status")).json()["waiting"] == 3
