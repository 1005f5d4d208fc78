"""Finds and deletes what is held about one user, also outside their scopes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec.structs import replace

from scrubjay.domain.archives import Passage
from scrubjay.domain.messages import Decider, Image, Message, Part, Text
from scrubjay.domain.records import Record, new_id
from scrubjay.domain.runs import Run, Sender
from scrubjay.domain.scopes import user_audience
from scrubjay.domain.text import to_json
from scrubjay.store import prompts, run_stats, scopes
from scrubjay.store.archives import PASSAGES
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.erasure import rewrite
from scrubjay.store.identities import IDENTITIES
from scrubjay.store.keys import TOKENS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.outbox import OUTBOX
from scrubjay.store.paging import json_field
from scrubjay.store.pairings import PAIRINGS
from scrubjay.store.runs import RUNS, steps_of
from scrubjay.store.schedules import SCHEDULE_RUNS, SCHEDULES
from scrubjay.store.sql import Row, Sql, Store, Tx, batches, containing, in_batch, marks
from scrubjay.store.staging import PUBLISHED_ROW
from scrubjay.store.table import Table

R = TypeVar("R", bound=Record)

BATCH = 100  # rows in one commit
_SHARED = "NOT EXISTS (SELECT 1 FROM conversations c WHERE c.id = conversation_id AND c.audience LIKE 'user:%')"


@dataclass(frozen=True, slots=True)
class Person:
    """A user, with the ids that chats know them by."""

    user_id: str
    sender_ids: Sequence[str]  # as messages have them: the user id, and any `KIND:ID` that is linked to it
    accounts: Sequence[tuple[str, str]]  # a channel's name, and their id there

    @property
    def audience(self) -> str:
        return user_audience(self.user_id)

    def has_account(self, channel: str, id: str) -> bool:
        return any(channel == name and id.lower() == own.lower() for name, own in self.accounts)

    def has_id(self, sender_id: str | None) -> bool:
        linked = (id.lower() for id in self.sender_ids if id != self.user_id)
        return sender_id == self.user_id or (sender_id or "").lower() in linked

    def wrote(self, message: Message) -> bool:
        return self.has_id(message.sender_id)

    def is_quoted_in(self, part: Part) -> bool:
        return isinstance(part, Text | Image) and self.has_id(part.quoted_user)

    def decided(self, message: Message) -> bool:
        by = message.decided_by
        return by is not None and by.kind == "channel" and self.has_account(*(by.id or "").rpartition(":")[::2])

    def started(self, run: Run) -> bool:
        sender = run.request.sender
        return sender is not None and (sender.user_id == self.user_id or self.has_account(sender.channel, sender.id))


@dataclass(slots=True)
class Holdings:
    """What no scope of theirs contains."""

    records: dict[Table[Any], list[Any]] = field(default_factory=dict)  # theirs alone
    waiting_lines: Sequence[Row] = ()  # `seq` and text
    lines: Sequence[Message] = ()  # that they wrote in a conversation which others share
    decisions: Sequence[Message] = ()  # that they made there
    runs: Sequence[Run] = ()  # that they started there, or that wait with a line of theirs
    chats: set[tuple[str, str]] = field(default_factory=set)  # the channel and id of each direct chat

    def __bool__(self) -> bool:
        return any([*self.records.values(), self.waiting_lines, self.lines, self.decisions, self.runs])


async def _shared_with(store: Store, table: Table[R], pairs: Sequence[tuple[str, str]], only: str = "1 = 1") -> list[R]:
    """The rows of shared conversations whose JSON has one of these keys and values, in any letter case."""
    patterns = [containing(f'"{key}":{to_json(text)}') for key, text in pairs]
    test = " OR ".join(["lower(data) LIKE lower(?) ESCAPE '\\'"] * len(patterns))
    return await table.scan(store, f"({test}) AND {_SHARED} AND {only}", *patterns)


async def holdings(store: Store, person: Person) -> Holdings:
    """Reads every message and run of the project, so call it outside a transaction."""
    user_id, audience = person.user_id, person.audience
    named = [("sender_id", id) for id in person.sender_ids]
    deciding = [("id", f"{name}:{id}") for name, id in person.accounts]
    messages = await _shared_with(store, MESSAGES, [*named, *deciding], PUBLISHED_ROW)
    runs = await _shared_with(store, RUNS, [*named, ("user_id", user_id), *(("id", id) for _, id in person.accounts)])
    runs = [run for run in runs if person.started(run) or any(map(person.wrote, run.inbox))]
    pairings = [each for each in await PAIRINGS.all(store) if person.has_account(each.channel, each.sender_id)]
    senders = [run.request.sender for run in runs if person.started(run)]
    chats = {(each.channel, each.chat_id) for each in pairings}
    chats |= {(each.channel, each.chat_id) for each in senders if each and each.direct}
    chats |= set(person.accounts)  # on Telegram, a direct chat has the person's id
    lanes = [f"{channel}:{id}" for channel, id in chats]

    schedules = await SCHEDULES.scan(store, "audience = ? OR user_id = ?", audience, user_id)
    logs = await SCHEDULE_RUNS.scan(store, "audience = ?", audience)
    deliveries = await OUTBOX.scan(store, f"audience = ? OR lane IN ({marks(lanes)})", audience, *lanes)
    for ids in batches([run.id for run in runs]):
        logs += await SCHEDULE_RUNS.scan(store, f"run_id IN ({marks(ids)})", *ids)
        deliveries += await OUTBOX.scan(store, f"run_id IN ({marks(ids)})", *ids)
    return Holdings(
        records={
            TOKENS: await TOKENS.scan(store, f"{json_field(store, 'audience')} = ?", audience),
            PAIRINGS: pairings,
            SCHEDULES: schedules,
            SCHEDULE_RUNS: list({each.id: each for each in logs}.values()),
            OUTBOX: list({each.id: each for each in deliveries}.values()),
            IDENTITIES: await IDENTITIES.scan(store, "identifier_key = ?", user_id),
        },
        waiting_lines=await store.rows(
            "SELECT b.seq, b.line FROM backlog b JOIN agents a ON a.id = b.agent_id"
            " WHERE (b.audience = ? OR b.user_id = ?) AND a.project = ? ORDER BY b.seq",
            *(audience, user_id, store.project),
        ),
        lines=list(filter(person.wrote, messages)),
        decisions=list(filter(person.decided, messages)),
        runs=runs,
        chats=chats,
    )


async def delete_records(table: Table[Any], tx: Tx, some: Sequence[Record]) -> None:
    """Only a pairing leaves a tombstone, which a restore reads."""
    ids = [record.id for record in some]
    for id in await PAIRINGS.by_ids(tx, ids) if table is PAIRINGS else ():
        await PAIRINGS.delete(tx, id)
    await tx.rows(f"DELETE FROM {table.name} WHERE id IN ({marks(ids)})", *ids)


async def remove_from_runs(person: Person, tx: Tx, some: Sequence[Run]) -> None:
    def anonymous(run: Run) -> Run:
        run = replace(run, inbox=tuple(message for message in run.inbox if not person.wrote(message)))
        if (old := run.request.sender) is None or not person.started(run):
            return run
        sender = Sender(old.channel, "", "" if old.direct else old.chat_id, old.direct, old.guild_id)
        return replace(run, request=replace(run.request, sender=sender), delivery=None if old.direct else run.delivery)

    for run in some:  # where everybody's direct chats share one conversation, its prompt says who is writing
        if run.request.sender and run.request.sender.direct and person.started(run):
            heads = [(step.agent_id, step.trace.digest) for step in await steps_of(tx, run.id) if step.trace]
            await tx.many("DELETE FROM prompt_heads WHERE agent_id = ? AND digest = ?", heads)
            await prompts.drop_views(tx, run.conversation_id)
    await rewrite.records(tx, RUNS, [run.id for run in some], anonymous)
    await tx.many("DELETE FROM questions WHERE run_id = ?", [(run.id,) for run in some])


async def remove_from_chats(person: Person, held: Holdings, tx: Tx) -> None:
    """Takes their ids out of the messages that stay, and drops their routes."""
    await rewrite.records(tx, MESSAGES, [m.id for m in held.lines], lambda m: replace(m, sender_id=None, name=None))
    decisions = [message.id for message in held.decisions]
    await rewrite.records(tx, MESSAGES, decisions, lambda message: replace(message, decided_by=Decider("channel")))
    ours = "(SELECT project FROM agents WHERE id = agent_id) = ?"
    routes = [(*chat, tx.project) for chat in held.chats]
    await tx.many(f"DELETE FROM last_routes WHERE channel = ? AND chat_id = ? AND {ours}", routes)
    await tx.rows(f"DELETE FROM chat_activity WHERE audience = ? AND {ours}", person.audience, tx.project)


async def delete_waiting_lines(tx: Tx, some: Sequence[Row]) -> None:
    await tx.many("DELETE FROM backlog WHERE seq = ?", [(seq,) for seq, _ in some])


async def conversation_ids(sql: Sql, audience: str) -> list[str]:
    return [each.id for each in await CONVERSATIONS.select(sql, "audience = ?", audience)]


async def passages_of(store: Store, archive_id: str) -> list[Passage]:
    """With those that were merged into others."""
    return await PASSAGES.scan(store, "archive_id = ?", archive_id)


async def delete_run_batch(tx: Tx, conversation_id: str) -> bool:
    """Deletes some of the conversation's runs, and keeps their figures. False if none was left."""
    query = f"SELECT id FROM runs WHERE conversation_id = ? LIMIT {BATCH}"
    if ids := [id for (id,) in await tx.rows(query, conversation_id)]:
        await run_stats.keep_figures(tx, ids)
        for table, column in (("outbox", "run_id"), ("firings", "run_id"), ("runs", "id")):
            await tx.rows(f"DELETE FROM {table} WHERE {column} IN ({marks(ids)})", *ids)
    return bool(ids)


async def delete_scope_batch(scope_id: str, tx: Tx) -> bool:
    """Deletes some of what the scope still holds. True once its row is gone, or if a new conversation is in the way."""
    await tx.rows(f"SELECT 1 FROM scopes WHERE id = ?{tx.for_update}", scope_id)
    if await CONVERSATIONS.first(tx, "scope_id = ?", scope_id):
        return True
    blocks = "block_id IN (SELECT id FROM blocks WHERE scope_id = ?)"
    for table, key, theirs in (
        ("passages", "seq", "archive_id IN (SELECT id FROM archives WHERE scope_id = ?)"),
        ("messages", "seq", "scope_id = ? AND scope_id <> ''"),
        ("block_versions", "seq", blocks),
        ("prompt_heads", "agent_id, digest", "scope_id = ?1"),
    ):
        batch = f"SELECT {key} FROM {table} WHERE {theirs} LIMIT {BATCH}"
        # With a key of two columns alone, SQLite would read the whole table for each scope.
        chosen = f"seq {in_batch(tx, batch)}" if key == "seq" else f"{theirs} AND ({key}) IN ({batch})"
        if len(await tx.rows(f"DELETE FROM {table} WHERE {chosen} RETURNING 1", scope_id)) == BATCH:
            return False
    await tx.rows(f"DELETE FROM detached_blocks WHERE {blocks}", scope_id)
    await tx.rows("DELETE FROM unindexed_messages WHERE scope_id = ?", scope_id)
    await tx.rows("DELETE FROM scopes WHERE id = ?", scope_id)
    return True


async def record_erasure(person: Person, tx: Tx) -> None:
    rows = [(new_id("erasure"), tx.project, scopes.row_id(tx, id)) for id in person.sender_ids]
    await tx.many("INSERT INTO erasures (id, project, digest) VALUES (?, ?, ?)", rows)
