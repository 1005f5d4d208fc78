"""Queues a person's messages for fact extraction, in the commit that ends their turn."""

from collections.abc import Callable, Sequence
from datetime import datetime

from scrubjay.context.snapshot import CurrentConfig
from scrubjay.domain.facts import FactSettings
from scrubjay.domain.messages import Message
from scrubjay.domain.records import micros
from scrubjay.domain.runs import Run
from scrubjay.memory.facts.sources import PERSONAL_ENTRIES
from scrubjay.store import agents, fact_queue, scopes
from scrubjay.store.sql import Tx

DUE = "facts_due"  # the topic that wakes the workers
POLL_SECONDS = 15.0  # they look this often anyway, as a notice can be lost


async def queue_messages(
    current: CurrentConfig,
    settings_now: Callable[[], FactSettings],
    clock: Callable[[], datetime],
    tx: Tx,
    run: Run,
    output: Sequence[Message],
) -> None:
    """A finish hook. The agent that the conversation was opened with decides, whoever spoke."""
    if run.request.facts_off or run.request.entry not in PERSONAL_ENTRIES:
        return
    if not current().of(await agents.resolve(tx, run.agent_id)).keys.profile.facts:
        return
    if not (added := await fact_queue.add_run(tx, run.id)):
        return
    now, settings = micros(clock()), settings_now()
    counted = (added[0], len(added), now + int(settings.after_idle_seconds * 1e6), settings.after_messages, now)
    due = await fact_queue.postpone(tx, *counted)
    if due is None and (scope := await scopes.find(tx, added[0])):
        await fact_queue.lock_job(tx, scope)
        due = await fact_queue.postpone(tx, *counted)
    if due is not None and due <= now + POLL_SECONDS * 1e6:
        tx.notify(DUE)
