"""Queries on folders, their files, and the files that agents have open."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from scrubjay.domain.files import File, Folder, Window
from scrubjay.domain.records import from_micros, micros, now
from scrubjay.store.agents import AGENTS
from scrubjay.store.paging import Page, Where, read
from scrubjay.store.sql import IN_PROJECT, Sql, Store, Tx, cached, marks, value
from scrubjay.store.table import Table

FOLDERS = Table("folders", Folder, "Folder", {"name": lambda f: f.name})
# A replacement shares its name for now, so the unique column gets one that no file can have.
FILES = Table(
    "files",
    File,
    "File",
    {"folder_id": lambda f: f.folder_id, "name": lambda f: f"\n{f.id}" if f.replacing else f.name},
)

_IN_PLACE = "name >= ' '"  # leaves out those replacements
_HELD = "(SELECT folder_id FROM agent_folders WHERE agent_id = ?)"


class OpenFile(NamedTuple):
    window: Window
    used_at: datetime


async def folders_of(sql: Sql, agent_id: str) -> list[Folder]:
    query = f"SELECT data FROM folders WHERE id IN {_HELD} AND {IN_PROJECT} ORDER BY seq"
    return list(await cached(sql, "folders", agent_id, FOLDERS.load, query, agent_id, sql.project))


async def folders_of_agents(sql: Sql, agent_ids: Sequence[str]) -> dict[str, list[Folder]]:
    query = "SELECT f.data, h.agent_id FROM agent_folders h JOIN folders f ON f.id = h.folder_id"
    held: dict[str, list[Folder]] = {}
    for row in await sql.rows(f"{query} WHERE h.agent_id IN ({marks(agent_ids)}) ORDER BY f.seq", *agent_ids):
        held.setdefault(row[1], []).append(FOLDERS.load(sql, row))
    return held


async def page_folders(sql: Sql, page: Page, *, name: str | None = None, agent_id: str | None = None) -> list[Folder]:
    where = Where().narrow(f"id IN {_HELD}", agent_id) if agent_id else Where()
    return await FOLDERS.page(sql, page, where.equal(name=name))


async def attach(tx: Tx, agent_id: str, folder_id: str) -> bool:
    """Whether it is new to the agent."""
    return await tx.change("INSERT INTO agent_folders VALUES (?, ?) ON CONFLICT DO NOTHING", agent_id, folder_id)


async def detach(tx: Tx, agent_id: str, folder_id: str) -> bool:
    return await tx.change("DELETE FROM agent_folders WHERE agent_id = ? AND folder_id = ?", agent_id, folder_id)


async def holders(sql: Sql, folder_id: str, page: Page | None = None) -> list[str]:
    if page:
        where = Where().narrow("id IN (SELECT agent_id FROM agent_folders WHERE folder_id = ?)", folder_id)
        return [agent.id for agent in await AGENTS.page(sql, page, where)]
    rows = await sql.rows("SELECT agent_id FROM agent_folders WHERE folder_id = ? ORDER BY agent_id", folder_id)
    return [id for (id,) in rows]


async def named(sql: Sql, folder_id: str, name: str) -> File | None:
    return await FILES.first(sql, "folder_id = ? AND name = ?", folder_id, name)


async def in_folder(sql: Sql, folder_id: str, limit: int = 1_000_000) -> list[File]:
    return await FILES.select(sql, f"folder_id = ? AND {_IN_PLACE}", folder_id, tail=f"ORDER BY name LIMIT {limit:d}")


async def page_of_folder(sql: Sql, folder_id: str, page: Page) -> list[File]:
    return await FILES.page(sql, page, Where("folder_id = ?", folder_id))


async def page_of_agent(sql: Sql, agent_id: str, page: Page, is_open: bool | None) -> list[File]:
    where = Where(f"folder_id IN {_HELD} AND {_IN_PLACE}", agent_id)
    if is_open is not None:
        where.add(f"id {'' if is_open else 'NOT'} IN (SELECT file_id FROM open_files WHERE agent_id = ?)", agent_id)
    return await FILES.page(sql, page, where)


async def put_text(tx: Tx, file_id: str, text: str) -> None:
    query = "INSERT INTO file_texts VALUES (?, ?) ON CONFLICT (file_id) DO UPDATE SET text = excluded.text"
    await tx.rows(query, file_id, text)


async def text_of(sql: Sql, file_id: str, max_chars: int | None = None) -> str | None:
    """None until the file has been read."""
    text = "text" if max_chars is None else f"substr(text, 1, {max_chars:d})"
    rows = await read(sql, f"SELECT {text} FROM file_texts WHERE file_id = ?", file_id, slow=True)
    return rows[0][0] if rows else None


async def queue(tx: Tx, file_id: str, raw: bytes | None) -> None:
    await tx.rows("INSERT INTO uploads (file_id, project, raw) VALUES (?, ?, ?)", file_id, tx.project, raw)
    tx.notify("uploads")


def _lapsed(sql: Sql) -> int:
    """A lease that ends before this is over. SQLite has one node, so any lease there was left by a crash."""
    return 2**62 if sql.dialect == "sqlite" else micros(now())


async def next_upload(sql: Sql) -> tuple[str, str] | None:
    """The project and id of the oldest file, in any project, that nobody is working on."""
    query = "SELECT u.project, u.file_id FROM uploads u CROSS JOIN files f WHERE f.id = u.file_id AND leased_until < ?"
    rows = await sql.rows(f"{query} ORDER BY f.seq LIMIT 1", _lapsed(sql))
    return (rows[0][0], rows[0][1]) if rows else None


async def lease(tx: Tx, file_id: str, held_until: datetime | None, until: datetime) -> bool:
    """Takes or renews the lease on an upload. False if the file is gone or another node has it."""
    free, moment = ("=", micros(held_until)) if held_until else ("<", _lapsed(tx))
    query = f"UPDATE uploads SET leased_until = ? WHERE file_id = ? AND leased_until {free} ?"
    return await tx.change(query, micros(until), file_id, moment)


async def raw_of(store: Store, file_id: str) -> bytes | None:
    rows = await store.slow_rows("SELECT raw FROM uploads WHERE file_id = ?", file_id)
    return rows[0][0] if rows else None


async def drop_raw(tx: Tx, file_id: str) -> None:
    await tx.rows("UPDATE uploads SET raw = NULL WHERE file_id = ?", file_id)


async def unqueue(tx: Tx, file_id: str) -> None:
    await tx.rows("DELETE FROM uploads WHERE file_id = ?", file_id)


async def chunks_stored(sql: Sql, file_id: str) -> int:
    return int(await value(sql, "SELECT count(*) FROM passages WHERE file_id = ?", file_id))


async def chunks_embedded(store: Store, file_ids: Sequence[str], through: int) -> dict[str, int]:
    rows = await store.slow_rows(
        "SELECT p.file_id, count(*) FROM passages p JOIN search_entries e ON e.passage_seq = p.seq"
        f" WHERE p.file_id IN ({marks(file_ids)}) AND e.position <= ? GROUP BY p.file_id",
        *(*file_ids, through),
    )
    return {row[0]: row[1] for row in rows}


async def opened(sql: Sql, agent_id: str) -> dict[str, OpenFile]:
    """By file id, least recently used first."""
    query = "SELECT file_id, used_at, shown, first_line, last_line FROM open_files WHERE agent_id = ? ORDER BY used_at"
    return {id: OpenFile(Window(*shown), from_micros(at)) for id, at, *shown in await sql.rows(query, agent_id)}


async def put_open(tx: Tx, agent_id: str, file: File, window: Window) -> None:
    last = await value(tx, "SELECT max(used_at) FROM open_files WHERE agent_id = ?", agent_id) or 0
    await close(tx, agent_id, [file.id])
    await tx.rows(
        "INSERT INTO open_files (agent_id, folder_id, file_id, used_at, shown, first_line, last_line)"
        " VALUES (?, ?, ?, ?, ?, ?, ?)",
        *(agent_id, file.folder_id, file.id, max(micros(now()), last + 1), *window),
    )


async def close(tx: Tx, agent_id: str, file_ids: Sequence[str]) -> None:
    await tx.many("DELETE FROM open_files WHERE agent_id = ? AND file_id = ?", [(agent_id, id) for id in file_ids])
