"""Queries on chat channels: leases, updates seen, routes, activity and open questions."""

from collections.abc import Sequence
from datetime import datetime

from scrubjay.domain.records import from_micros, micros
from scrubjay.domain.runs import Delivery
from scrubjay.store.sql import Row, Sql, Tx, marks, value

TOPIC = "channels"


async def hold_lease(
    tx: Tx, channel: str, node: str, now: datetime, until: datetime, state: str, detail: str | None
) -> bool:
    """Takes or renews the lease, unless another node's is still good. A SQLite file has no other node."""
    return await tx.change(
        "INSERT INTO channel_leases (project, channel, node, lease_until, state, detail) VALUES (?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (project, channel) DO UPDATE SET node = excluded.node, lease_until = excluded.lease_until,"
        " state = excluded.state, detail = excluded.detail"
        " WHERE channel_leases.node = excluded.node OR channel_leases.lease_until <= ? OR 1 = ?",
        *(tx.project, channel, node, micros(until), state, detail, micros(now), int(tx.dialect == "sqlite")),
    )


async def release_leases(tx: Tx, node: str) -> None:
    await tx.rows("UPDATE channel_leases SET lease_until = 0 WHERE node = ?", node)
    tx.notify(TOPIC)


async def states(sql: Sql, now: datetime) -> dict[str, tuple[str, str | None]]:
    """State and detail of each channel that some node listens to."""
    query = "SELECT channel, state, detail FROM channel_leases WHERE project = ? AND lease_until > ?"
    rows = await sql.rows(query, sql.project, micros(now))
    return {channel: (state, detail) for channel, state, detail in rows}


async def ever_held(sql: Sql) -> list[str]:
    return [name for (name,) in await sql.rows("SELECT channel FROM channel_leases WHERE project = ?", sql.project)]


async def heard_until(sql: Sql, channel: str) -> datetime | None:
    query = "SELECT heard_until FROM channel_leases WHERE project = ? AND channel = ?"
    until = await value(sql, query, sql.project, channel)
    return None if until is None else from_micros(until)


async def note_heard(tx: Tx, channel: str, until: datetime) -> None:
    query = "UPDATE channel_leases SET heard_until = ?1 WHERE project = ?2 AND channel = ?3"
    await tx.rows(f"{query} AND (heard_until IS NULL OR heard_until < ?1)", micros(until), tx.project, channel)


async def stream_position(sql: Sql, channel: str) -> str | None:
    query = "SELECT stream_position FROM channel_leases WHERE project = ? AND channel = ?"
    position: str | None = await value(sql, query, sql.project, channel)
    return position


async def note_position(tx: Tx, channel: str, position: str) -> None:
    query = "UPDATE channel_leases SET stream_position = ? WHERE project = ? AND channel = ?"
    await tx.rows(query, position, tx.project, channel)


async def is_new(tx: Tx, update_id: str, now: datetime) -> bool:
    """Notes the update, and says whether this is its first arrival."""
    query = "INSERT INTO seen_updates (project, id, created_at) VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    return await tx.change(query, tx.project, update_id, micros(now))


async def was_seen(sql: Sql, update_id: str) -> bool:
    return bool(await sql.rows("SELECT 1 FROM seen_updates WHERE project = ? AND id = ?", sql.project, update_id))


async def drop_seen(tx: Tx, before: datetime) -> None:
    await tx.rows("DELETE FROM seen_updates WHERE created_at < ?", micros(before))


async def set_route(tx: Tx, agent_id: str, channel: str, chat_id: str, sender_id: str) -> None:
    await tx.rows(
        "INSERT INTO last_routes (agent_id, channel, chat_id, sender_id) VALUES (?, ?, ?, ?) ON CONFLICT (agent_id)"
        " DO UPDATE SET channel = excluded.channel, chat_id = excluded.chat_id, sender_id = excluded.sender_id",
        *(agent_id, channel, chat_id, sender_id),
    )


async def routes(sql: Sql, agent_id: str) -> Sequence[Row]:
    """Channel, chat and sender of the owner's last message to each agent, starting with this one."""
    query = "SELECT channel, chat_id, sender_id FROM last_routes ORDER BY agent_id = ? DESC, agent_id"
    return await sql.rows(query, agent_id)


async def drop_routes(tx: Tx, channel: str, chat_id: str) -> None:
    await tx.rows("DELETE FROM last_routes WHERE channel = ? AND chat_id = ?", channel, chat_id)


async def touch_session(tx: Tx, audience: str, agent_id: str, session_key: str, now: datetime) -> datetime | None:
    """Notes that a person wrote, and returns when one did before."""
    query = "SELECT active_at FROM chat_activity WHERE audience = ? AND agent_id = ? AND session_key = ?"
    before = await value(tx, query, audience, agent_id, session_key)
    await tx.rows(
        "INSERT INTO chat_activity (audience, agent_id, session_key, active_at) VALUES (?, ?, ?, ?)"
        " ON CONFLICT (audience, agent_id, session_key) DO UPDATE SET active_at = excluded.active_at",
        *(audience, agent_id, session_key, micros(now)),
    )
    return None if before is None else from_micros(before)


def _place(delivery: Delivery) -> str:
    return f"{delivery.channel}:{delivery.to}:{delivery.thread or ''}"


async def note_question(tx: Tx, run_id: str, chat: Delivery) -> None:
    """Makes it the chat's newest question."""
    await tx.rows("DELETE FROM questions WHERE run_id = ? AND place = ?", run_id, _place(chat))
    await tx.rows("INSERT INTO questions (run_id, place) VALUES (?, ?)", run_id, _place(chat))


async def questions_in(sql: Sql, *chats: Delivery) -> list[str]:
    """Run ids, newest first."""
    query = f"SELECT run_id FROM questions WHERE place IN ({marks(chats)}) ORDER BY seq DESC"
    return list(dict.fromkeys(run_id for (run_id,) in await sql.rows(query, *map(_place, chats))))


async def was_asked(sql: Sql, run_id: str) -> bool:
    return bool(await sql.rows("SELECT 1 FROM questions WHERE run_id = ?", run_id))


async def drop_question(tx: Tx, run_id: str) -> None:
    await tx.rows("DELETE FROM questions WHERE run_id = ?", run_id)
