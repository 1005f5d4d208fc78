"""Work on a long history reads each row a few times at most, also with statistics from the middle of its import."""

import io
import json

import pytest

from scrubjay.domain.scopes import Scope
from scrubjay.store import conversations, transfers
from scrubjay.store.sql import value
from scrubjay.transfer.options import ImportOptions
from scrubjay.transfer.staging import StagedImport
from tests.support import large, postgres

MESSAGES = 4000
READ = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables WHERE relname IN ('messages', 'log')"


@pytest.mark.parametrize("analysed", ["during", "after"])
async def test_walking_and_deleting_an_imported_history(start_runtime, monkeypatch, analysed):
    node, publish = await start_runtime(db=postgres.migrated_url()), StagedImport.publish

    async def analyse(when):
        if when == analysed:
            await node.store.write(lambda tx: tx.script("ANALYZE"))

    async def analyse_and_publish(*args):
        await analyse("during")
        await publish(*args)

    async def rows_read(work):
        async def counted(tx):
            before = await value(tx, READ)
            await work(tx)
            return await value(tx, READ) - before

        return await node.store.write(counted)

    async def walk(tx):
        assert sum([len(batch) async for batch in transfers.walk_log(tx, conversation)]) == MESSAGES

    monkeypatch.setattr(StagedImport, "publish", analyse_and_publish)
    file = io.BytesIO(json.dumps(large.agent_file(MESSAGES)).encode())
    (agent,) = (await node.transfer(node.store, "admin", admin=True).import_agents(file, ImportOptions())).agent_ids
    await analyse("after")
    conversation = Scope(agent).main_conversation_id
    assert await rows_read(walk) < 3 * MESSAGES
    assert await rows_read(lambda tx: conversations.delete_batch(tx, conversation)) < MESSAGES / 4
