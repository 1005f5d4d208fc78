"""Queries on whose a row is."""

from scrubjay.store.paging import json_field, read
from scrubjay.store.sql import Sql, value

CONVERSATION_IDS = "SELECT id FROM conversations WHERE audience = ?"
SCOPE_IDS = "SELECT id FROM scopes WHERE project = ? AND audience = ?"

_OF_SCOPE = "(SELECT audience FROM scopes WHERE id = t.scope_id)"
_OF_CONVERSATION = "(SELECT audience FROM conversations WHERE id = t.conversation_id)"
_OF_ARCHIVE = "(SELECT s.audience FROM archives a JOIN scopes s ON s.id = a.scope_id WHERE a.id = t.archive_id)"


async def of_id(sql: Sql, id: str) -> str | None:
    """The audience of what the id names. None if there is no such thing, or if it may be there for all."""
    private = f"CASE WHEN {json_field(sql, 'private')} IS NOT NULL THEN '' END"
    selected = {
        "conv": "audience FROM conversations",
        "run": f"{_OF_CONVERSATION} FROM runs",
        "step": "(SELECT c.audience FROM runs r JOIN conversations c ON c.id = r.conversation_id WHERE r.id = t.run_id)"
        " FROM steps",
        "message": f"coalesce({_OF_SCOPE}, '') FROM messages",
        "fact": f"{_OF_SCOPE} FROM facts",
        "attachment": f"{_OF_SCOPE} FROM attachments",
        "block": f"{_OF_SCOPE} FROM blocks",
        "passage": f"coalesce({_OF_ARCHIVE}, {private}) FROM passages",
    }.get(id.partition("-")[0])
    if selected is None:
        return None
    found: str | None = await value(sql, f"SELECT {selected} t WHERE id = ? AND project = ?", id, sql.project)
    return found


async def is_anothers(sql: Sql, id: str, audience: str) -> bool:
    return await of_id(sql, id) not in (None, audience)


async def agent_ids(sql: Sql) -> list[str]:
    """Each is also the id of the owner's scope of that agent."""
    return [id for (id,) in await read(sql, "SELECT id FROM agents WHERE project = ?", sql.project, slow=True)]


async def archive_ids(sql: Sql, audience: str) -> list[str]:
    """Those of the audience's scopes. The owner also has all that belong to none."""
    rows = [*await sql.rows(f"SELECT id FROM archives WHERE scope_id IN ({SCOPE_IDS})", sql.project, audience)]
    if not audience:
        rows += await sql.rows("SELECT id FROM archives WHERE scope_id IS NULL AND project = ?", sql.project)
    return [id for (id,) in rows]
