"""What `/v1/search/status` says of the work that is left."""

from scrubjay.memory.search import indexer
from scrubjay.store.search import partitions
from tests.support.server import MODEL
from tests.transfer.test_large import Served


async def test_messages_that_are_indexed_during_the_count_still_wait_for_their_vectors(start_runtime, monkeypatch):
    node, backlog = await start_runtime("[search]\nlocal_embedder = false\n"), partitions.backlog

    async def index_first(sql, scope_ids):
        await indexer.index_waiting(node.store, agent["id"])
        return await backlog(sql, scope_ids)

    served, said = Served(node), [{"role": "user", "content": f"Line {number}."} for number in range(3)]
    agent = await served.call("POST", "/agents/", model=MODEL, initial_message_sequence=said)
    monkeypatch.setattr(partitions, "backlog", index_first)
    assert (await served.call("GET", "/search/status"))["waiting"] == 3
