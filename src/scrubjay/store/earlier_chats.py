"""Queries that give the owner back a conversation which the upgrade to users took to be a user's."""

from msgspec.structs import replace

from scrubjay.domain.archives import Passage
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.records import micros, now
from scrubjay.domain.runs import Sender
from scrubjay.domain.scopes import OWNER
from scrubjay.store import attachments, conversations, messages, prompts
from scrubjay.store.archives import PASSAGES, UNMERGED
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS
from scrubjay.store.schedules import SCHEDULES
from scrubjay.store.sql import BATCH_ROWS, Tx, batches


async def lock_all(tx: Tx, audience: str) -> list[Conversation]:
    """The audience's conversations from before the upgrade, or none while another node runs a turn in one."""
    earlier = "audience = ? AND predates_users = 1"
    found = await CONVERSATIONS.select(tx, earlier, audience, tail=f"ORDER BY id{tx.for_update}")
    held = "SELECT 1 FROM queue q JOIN nodes n ON n.id = q.node WHERE q.conversation_id = ? AND n.lease_until > ?"
    for conversation in found if tx.dialect == "postgres" else ():
        if await tx.rows(held, conversation.id, micros(now())):
            return []
    return found


def _as_owner(sender: Sender | None) -> Sender | None:
    return sender and replace(sender, owner=True, user_id=None)


async def give_to_owner(tx: Tx, old: Conversation) -> None:
    """With its messages, runs and reminders. It loses its session key if the owner has begun another with that key."""
    key = old.session_key
    taken = key and await conversations.of_session(tx, old.agent_id, key, OWNER)
    new = replace(old, audience=OWNER, session_key=None if taken else key)
    await CONVERSATIONS.update(tx, new)
    await tx.rows("UPDATE conversations SET audience = '', scope_id = NULL, predates_users = 0 WHERE id = ?", new.id)
    await prompts.drop_views(tx, new.id)
    await _move_messages(tx, new, old.scope.id)
    for ids in batches([id for (id,) in await tx.rows("SELECT id FROM runs WHERE conversation_id = ?", new.id)]):
        for run in (await RUNS.by_ids(tx, ids)).values():
            request = replace(run.request, audience=OWNER, sender=_as_owner(run.request.sender))
            await RUNS.update(tx, replace(run, request=request))
    set_there = "audience = ? AND agent_id = ? AND source = 'agent'"
    for reminder in await SCHEDULES.select(tx, set_there, old.audience, old.agent_id, tail=tx.for_update):
        if reminder.conversation_id == old.id or (reminder.sender and reminder.session_key):
            await SCHEDULES.update(tx, replace(reminder, audience=OWNER, sender=_as_owner(reminder.sender)))


async def _move_messages(tx: Tx, conversation: Conversation, old_scope_id: str) -> None:
    query = (
        "SELECT m.data, m.seq FROM log l JOIN messages m ON m.seq = l.message_seq WHERE l.conversation_id = ?"
        f" AND l.message_seq > ? AND m.scope_id = ? ORDER BY l.message_seq LIMIT {BATCH_ROWS}"
    )
    seq = -(2**62)
    while rows := await tx.rows(query, conversation.id, seq, old_scope_id):
        for data, seq in rows:
            message = MESSAGES.load(tx, (data,))
            await MESSAGES.update(tx, replace(message, scope_id=messages.placed(message, conversation).scope_id))
            await attachments.move_to_scope(tx, message, conversation.scope)
            indexed = await tx.change("DELETE FROM search_entries WHERE message_seq = ?", seq)
            queued = "DELETE FROM unindexed_messages WHERE scope_id = ? AND message_seq = ?"
            if await tx.change(queued, old_scope_id, seq) or indexed:
                await tx.rows("INSERT INTO unindexed_messages VALUES (?, ?, ?)", conversation.scope.id, seq, tx.project)


async def take_passages(tx: Tx, archive_id: str) -> list[Passage]:
    """Empties the archive, and returns what it held."""
    held = await PASSAGES.select(tx, f"archive_id = ? AND {UNMERGED}", archive_id)
    await tx.rows("DELETE FROM passages WHERE archive_id = ?", archive_id)
    return held
