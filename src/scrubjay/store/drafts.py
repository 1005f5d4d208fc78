"""Queries on drafts: the chat messages that show a run's reply while it is written."""

from typing import NamedTuple

from scrubjay.store.sql import Sql, Tx


class StoredDraft(NamedTuple):
    message_id: str
    editing: bool


async def save(tx: Tx, run_id: str, message_id: str) -> None:
    await tx.rows("INSERT INTO drafts (run_id, message_id, editing) VALUES (?, ?, 1)", run_id, message_id)


async def exists(sql: Sql, run_id: str) -> bool:
    return bool(await sql.rows("SELECT 1 FROM drafts WHERE run_id = ?", run_id))


async def stop_editing(tx: Tx, run_id: str) -> bool:
    """False if the run has ended, and so its draft has been taken."""
    return await tx.change("UPDATE drafts SET editing = 0 WHERE run_id = ?", run_id)


async def take(tx: Tx, run_id: str) -> StoredDraft | None:
    rows = await tx.rows("DELETE FROM drafts WHERE run_id = ? RETURNING message_id, editing", run_id)
    return StoredDraft(rows[0][0], bool(rows[0][1])) if rows else None
