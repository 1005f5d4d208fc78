"""Queries on chats that their platform has given a new id, such as a new supergroup or an upgraded Matrix room."""

from scrubjay.store.sql import Sql, Tx, value


async def record(tx: Tx, channel: str, old_id: str, new_id: str, *, same_memory: bool) -> None:
    """If the chat has moved before, its earlier ids lead straight to the new one, and the first keeps the memory."""
    moved_before = await first_id(tx, channel, old_id) != old_id
    await tx.rows(
        "UPDATE chat_moves SET new_id = ?, same_memory = same_memory * ?"
        " WHERE project = ? AND channel = ? AND new_id = ?",
        *(new_id, int(same_memory), tx.project, channel, old_id),
    )
    await tx.rows(
        "INSERT INTO chat_moves (project, channel, old_id, new_id, same_memory) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING",
        *(tx.project, channel, old_id, new_id, int(same_memory and not moved_before)),
    )


async def current_id(sql: Sql, channel: str, chat_id: str) -> str:
    """The id by which the platform knows the chat now."""
    query = "SELECT new_id FROM chat_moves WHERE project = ? AND channel = ? AND old_id = ?"
    return str(await value(sql, query, sql.project, channel, chat_id) or chat_id)


async def first_id(sql: Sql, channel: str, chat_id: str) -> str:
    """The id under which the chat's conversations and memory are kept."""
    query = "SELECT old_id FROM chat_moves WHERE project = ? AND channel = ? AND new_id = ? AND same_memory = 1"
    return str(await value(sql, query, sql.project, channel, chat_id) or chat_id)


async def all_ids(sql: Sql, channel: str, chat_id: str) -> list[str]:
    """The given id, and any other that the chat has had."""
    query = "SELECT old_id, new_id FROM chat_moves WHERE project = ?1 AND channel = ?2 AND (old_id = ?3 OR new_id = ?3)"
    moves = await sql.rows(query, sql.project, channel, chat_id)
    return list(dict.fromkeys([chat_id, *(id for move in moves for id in move)]))
