"""Takes what was deleted or corrected out of the notes that recalled it."""

from collections.abc import Collection

from scrubjay.domain import recall_notes
from scrubjay.domain.scopes import Scope
from scrubjay.store.archives import PASSAGES
from scrubjay.store.erasure import rewrite
from scrubjay.store.erasure.find import AgentRecords
from scrubjay.store.facts import FACTS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import Store


async def withdraw(store: Store, scope: Scope, ids: Collection[str]) -> None:
    """Erases their lines, and has the audience's prompts built afresh."""
    records = await AgentRecords.of(store, [scope.agent_id], scope.audience)
    await store.write(lambda tx: rewrite.invalidate_prompts(tx, records, ()))
    if notes := [note.id for note in await records.notes() if recall_notes.without(note, ids) != note]:
        await store.write(lambda tx: rewrite.records(tx, MESSAGES, notes, lambda note: recall_notes.without(note, ids)))
    await store.db.wipe()


async def withdraw_deleted(store: Store, scope: Scope) -> None:
    """For all that the scope's notes show and the store no longer has."""
    notes = await (await AgentRecords.of(store, [scope.agent_id], scope.audience)).notes()
    ids = {line.id for note in notes for line in recall_notes.lines_of(note) if not line.erased}
    for table in (MESSAGES, FACTS, PASSAGES):
        ids -= (await table.by_ids(store, ids)).keys()
    if ids:  # `withdraw` reads the notes again, since a turn can add one until the prompts are invalidated
        await withdraw(store, scope, ids)
