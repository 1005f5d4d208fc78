"""Finds the runs that can still act."""

from scrubjay.domain.runs import Run
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Sql


async def open_runs(sql: Sql) -> list[Run]:
    """The project's runs that wait for approval, run or are queued."""
    paused = await CONVERSATIONS.select(sql, "approval_id IS NOT NULL", tail="")
    waiting = await RUNS.by_ids(sql, [each.pending.run_id for each in paused if each.pending])
    return [*waiting.values(), *await RUNS.select(sql, "id IN (SELECT run_id FROM queue)", tail="")]
