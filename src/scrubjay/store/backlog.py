"""Queries on the lines that wait for an agent's next turn: a group chat's messages, and events for the heartbeat."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from scrubjay.domain.deliveries import ChatLine
from scrubjay.domain.messages import Attachment, Image, Text
from scrubjay.domain.text import to_json
from scrubjay.store.sql import Row, Sql, Tx, marks, value

MAX_WAITING_FILES = 10  # in one place's backlog
_FILE_DROPPED = "[A file was sent, and is no longer kept.]"
decode_part = msgspec.json.Decoder(Text | Image).decode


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


async def file_of(sql: Sql, seq: int) -> Attachment | None:
    """With its bytes, if that row has one."""
    part = await value(sql, "SELECT part FROM backlog WHERE seq = ? AND has_file = 1", seq)
    return decode_part(part).file if part else None


async def count_lines(sql: Sql, agent_id: str, place: str) -> int:
    return int(await value(sql, "SELECT count(*) FROM backlog WHERE agent_id = ? AND place = ?", agent_id, place))


async def agents_with_lines(sql: Sql, place: str) -> list[str]:
    query = "SELECT DISTINCT b.agent_id FROM backlog b JOIN agents a ON a.id = b.agent_id"
    return [id for (id,) in await sql.rows(f"{query} WHERE b.place = ? AND a.project = ?", place, sql.project)]


async def take_lines(tx: Tx, agent_id: str, place: str) -> list[str]:
    rows = await tx.rows("DELETE FROM backlog WHERE agent_id = ? AND place = ? RETURNING seq, line", agent_id, place)
    return [row[1] for row in sorted(rows, key=lambda row: row[0])]
