"""Queries, across all projects, that bring a restored store in line with the one that it replaces."""

from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.store import channels, scopes
from scrubjay.store.backup.replaced import WAITING_FOR_APPROVAL, Replaced
from scrubjay.store.erasure.quotes import quoted_users
from scrubjay.store.keys import KEYS
from scrubjay.store.paging import json_field
from scrubjay.store.pairings import PAIRINGS
from scrubjay.store.sql import Row, Sql, Store, Tx, value


async def revoke_keys(tx: Tx, replaced: Replaced) -> int:
    """Revoked keys that the backup lacks are added, so that restoring a later backup can't revive them."""
    count = 0
    for revoked in replaced.revoked_keys:
        own = tx.within(revoked.project)
        if (key := await KEYS.find(own, revoked.id)) is None:
            await KEYS.insert(own, revoked)
        elif key.revoked_at is None:
            count += await KEYS.update(own, replace(key, revoked_at=revoked.revoked_at))
    return count


async def delete_tokens(tx: Tx, replaced: Replaced) -> int:
    if replaced.token_ids is None:
        return 0
    gone = [(id,) for (id,) in await tx.rows("SELECT id FROM access_tokens") if id not in replaced.token_ids]
    await tx.many("DELETE FROM access_tokens WHERE id = ?", gone)
    return len(gone)


async def revoke_pairings(tx: Tx, replaced: Replaced) -> int:
    count = 0
    for id, project, *_ in replaced.revoked_pairings:
        if pairing := await PAIRINGS.find(tx.within(project), id):
            await PAIRINGS.delete(tx.within(project), id)
            await channels.drop_routes(tx, pairing.channel, pairing.chat_id)
            count += 1
    query = "INSERT INTO tombstones (id, project, created_at, seq) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
    await tx.many(query, replaced.revoked_pairings)
    return count


async def drop_handled_events(tx: Tx, replaced: Replaced, place: str) -> int:
    """Drops the lines that no longer wait in `place`, and notes the updates that have arrived since."""
    rows = await tx.rows("SELECT seq, line FROM backlog WHERE place = ?", place)
    gone = [(seq,) for seq, line in rows if (seq, line) not in replaced.backlog]
    await tx.many("DELETE FROM backlog WHERE seq = ?", gone)
    query = "INSERT INTO seen_updates (project, id, created_at) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    await tx.many(query, replaced.seen_updates)
    return len(gone)


async def erased_since(store: Store, replaced: Replaced) -> list[tuple[str, str]]:
    """The project and id of each user who was erased after the backup. The replaced store has only their hashes."""
    done = {id for (id,) in await store.rows("SELECT id FROM erasures")}
    if not (digests := {digest for id, _, digest in replaced.erasures if id not in done}):
        return []
    known = await store.slow_rows(
        "SELECT project, user_id FROM users UNION SELECT project, identifier_key FROM identities"
        f" UNION SELECT project, {json_field(store, 'sender_id')} FROM messages WHERE role = 'user'"
        " UNION SELECT project, user_id FROM backlog JOIN agents ON agents.id = agent_id"
        " UNION SELECT project, user_id FROM schedules UNION SELECT project, substr(audience, 6) FROM schedules"
    )
    known = list({*map(tuple, known), *await quoted_users(store)})
    return [(project, id) for project, id in known if id and scopes.row_id(store.within(project), id) in digests]


async def keep_erasures(tx: Tx, replaced: Replaced) -> None:
    """So that they hold for the next restore too."""
    await tx.many("INSERT INTO erasures VALUES (?, ?, ?) ON CONFLICT DO NOTHING", replaced.erasures)


# Each of these four gives projects and ids.


async def unfinished_runs(sql: Sql) -> Sequence[Row]:
    return await sql.rows("SELECT project, run_id FROM queue ORDER BY conversation_id, position")


async def waiting_conversations(sql: Sql) -> Sequence[Row]:
    return await sql.rows(f"SELECT project, id {WAITING_FOR_APPROVAL}")


async def pending_deliveries(sql: Sql) -> Sequence[Row]:
    return await sql.rows("SELECT project, id FROM outbox WHERE due_at IS NOT NULL ORDER BY seq")


async def planned_schedules(sql: Sql) -> Sequence[Row]:
    return await sql.rows("SELECT project, id FROM schedules WHERE next_at IS NOT NULL")


async def is_served(sql: Sql) -> bool:
    """Whether another Scrubjay process uses this PostgreSQL database. Each has one connection for notices."""
    query = (
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
        """ AND (query LIKE 'LISTEN "scrubjay"%' OR query LIKE 'SELECT pg_notify(''scrubjay''%')"""
    )
    return bool(await value(sql, query) > 1)
