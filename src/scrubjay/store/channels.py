"""Queries on chat channels: leases, updates seen, pairings, routes, open questions and waiting text."""

from collections.abc import Sequence
from datetime import datetime

import msgspec
from msgspec.structs import replace

from scrubjay.domain.deliveries import ChatLine, Pairing
from scrubjay.domain.messages import Image, Text
from scrubjay.domain.records import from_micros, micros
from scrubjay.domain.runs import Delivery
from scrubjay.domain.text import to_json
from scrubjay.store.paging import Page, Where
from scrubjay.store.sql import Row, Sql, Tx, marks, value
from scrubjay.store.table import Table

TOPIC = "channels"
MAX_WAITING_FILES = 10  # in one place's backlog

_FILE_DROPPED = "[A file was sent, and is no longer kept.]"
decode_part = msgspec.json.Decoder(Text | Image).decode

PAIRINGS = Table(
    "pairings",
    Pairing,
    "Pairing",
    {
        "channel": lambda p: p.channel,
        "sender_id": lambda p: p.sender_id,
        "code": lambda p: p.code,
        "owner": lambda p: int(p.owner),
        "expires_at": lambda p: micros(p.expires_at) if p.expires_at else None,
    },
)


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


async def pairing_of(sql: Sql, channel: str, sender_id: str) -> Pairing | None:
    return await PAIRINGS.first(sql, "channel = ? AND sender_id = ?", channel, sender_id)


async def paired_senders(sql: Sql, channel: str) -> list[str]:
    return [pairing.sender_id for pairing in await PAIRINGS.select(sql, "channel = ? AND expires_at IS NULL", channel)]


async def owner_pairings(sql: Sql) -> list[Pairing]:
    return await PAIRINGS.select(sql, "owner = 1")


async def drop_expired_pairings(tx: Tx, now: datetime) -> None:
    await tx.rows("DELETE FROM pairings WHERE project = ? AND expires_at <= ?", tx.project, micros(now))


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


async def hold_line(tx: Tx, agent_id: str, place: str, line: str) -> None:
    await tx.rows("INSERT INTO backlog (agent_id, place, line) VALUES (?, ?, ?)", agent_id, place, line)


async def hold_chat_line(tx: Tx, agent_id: str, audience: str, place: str, line: ChatLine, keep: int) -> None:
    """Adds to a place's backlog, of which only the newest `keep` lines stay, and fewer files."""
    # A part's text is kept where forgetting looks for it.
    rows: list[Row] = [(line.text, None, 0)]
    for part in line.parts:
        text, rest = (part.text, replace(part, text="")) if isinstance(part, Text) else ("", part)
        rows.append((text, to_json(rest), int(part.file is not None)))
    await tx.many(
        "INSERT INTO backlog (agent_id, audience, place, sender_id, user_id, line, part, has_file)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        [(agent_id, audience, place, line.sender_id, line.user_id, *row) for row in rows],
    )
    here = "agent_id = ?1 AND place = ?2 AND audience || '' = ?3"  # `|| ''` makes the index on the place lead
    newest = f"SELECT seq FROM backlog WHERE {here} AND {{}} ORDER BY seq DESC LIMIT 1 OFFSET ?4"
    oldest_line, oldest_file = newest.format("part IS NULL"), newest.format("has_file = 1")
    await tx.rows(f"DELETE FROM backlog WHERE {here} AND seq < ({oldest_line})", agent_id, place, audience, keep - 1)
    if any(part.file for part in line.parts):
        await tx.rows(
            f"UPDATE backlog SET line = ?5, part = ?6, has_file = 0 WHERE {here} AND has_file = 1"
            f" AND seq < ({oldest_file})",
            *(agent_id, place, audience, MAX_WAITING_FILES - 1, _FILE_DROPPED, to_json(Text("", attached=True))),
        )


async def take_chat_lines(tx: Tx, agent_id: str, audience: str, places: Sequence[str]) -> list[ChatLine]:
    rows = await tx.rows(
        f"DELETE FROM backlog WHERE agent_id = ? AND audience || '' = ? AND place IN ({marks(places)})"
        " RETURNING seq, line, sender_id, user_id, part",
        *(agent_id, audience, *places),
    )
    lines: list[ChatLine] = []
    for _, text, sender_id, user_id, stored in sorted(rows, key=lambda row: row[0]):
        if stored is None:
            lines.append(ChatLine(text, sender_id, user_id))
        elif lines and lines[-1].sender_id == sender_id:  # else its line has been erased
            part = decode_part(stored)
            part = replace(part, text=text) if isinstance(part, Text) else part
            lines[-1] = replace(lines[-1], parts=(*lines[-1].parts, part))
    return lines


async def count_lines(sql: Sql, agent_id: str, place: str) -> int:
    return int(await value(sql, "SELECT count(*) FROM backlog WHERE agent_id = ? AND place = ?", agent_id, place))


async def agents_with_lines(sql: Sql, place: str) -> list[str]:
    query = "SELECT DISTINCT b.agent_id FROM backlog b JOIN agents a ON a.id = b.agent_id"
    return [id for (id,) in await sql.rows(f"{query} WHERE b.place = ? AND a.project = ?", place, sql.project)]


async def take_lines(tx: Tx, agent_id: str, place: str) -> list[str]:
    rows = await tx.rows("DELETE FROM backlog WHERE agent_id = ? AND place = ? RETURNING seq, line", agent_id, place)
    return [row[1] for row in sorted(rows, key=lambda row: row[0])]


async def page_pairings(sql: Sql, page: Page, channel: str | None, now: datetime) -> list[Pairing]:
    """Approved pairings, and requests that have not expired."""
    where = Where("expires_at IS NULL OR expires_at > ?", micros(now))
    return await PAIRINGS.page(sql, page, where.equal(channel=channel))


async def count_pending_pairings(sql: Sql, channel: str) -> int:
    return await PAIRINGS.count(sql, Where("channel = ? AND expires_at IS NOT NULL", channel))


async def lock_pairings(tx: Tx, code: str, now: datetime) -> list[Pairing]:
    """Approved, or not expired."""
    where = "code = ? AND (expires_at IS NULL OR expires_at > ?)"
    return await PAIRINGS.select(tx, where, code, micros(now), tail=tx.for_update)
