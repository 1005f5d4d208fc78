"""Queries on the files in messages."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec.structs import replace

from scrubjay.domain.attachments import MAX_INDEXED_CHARS, data_url, map_files, map_images
from scrubjay.domain.messages import Attachment, Image, Message
from scrubjay.domain.omissions import images_of
from scrubjay.domain.scopes import Scope
from scrubjay.store import scopes
from scrubjay.store.paging import read
from scrubjay.store.sql import Sql, Store, Tx, marks, value

Form = Literal["original", "text", "scaled"]

_ADD_CONTENT = "INSERT INTO attachment_contents (attachment_id, form, data) VALUES (?, ?, ?)"


async def _insert(tx: Tx, scope: Scope, file: Attachment, message_id: str | None, run_id: str | None) -> None:
    if scope.id == scope.agent_id:  # any other scope has had a row since its first conversation
        await scopes.ensure(tx, scope)
    if await tx.change(
        "INSERT INTO attachments (id, project, scope_id, message_id, run_id, name, media_type, size)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        *(file.id, tx.project, scope.id, message_id, run_id, file.name, file.media_type, file.size),
    ):
        await tx.rows(_ADD_CONTENT, file.id, "original", file.data)
        if file.text is not None:
            await tx.rows(_ADD_CONTENT, file.id, "text", file.text.encode())


async def keep(tx: Tx, scope: Scope, messages: Sequence[Message], new: Mapping[str, Attachment]) -> None:
    """Gives messages that were just inserted their files: the `new` ones, and those that waited with a run."""
    for message in messages:
        for file in message.files:
            if file.id in new:
                await _insert(tx, scope, new[file.id], message.id, None)
            else:
                query = "UPDATE attachments SET message_id = ?, run_id = NULL WHERE id = ? AND message_id IS NULL"
                await tx.rows(query, message.id, file.id)


async def keep_waiting(tx: Tx, scope: Scope, run_id: str, new: Mapping[str, Attachment]) -> None:
    """Stores the files of a run's inbox."""
    for file in new.values():
        await _insert(tx, scope, file, None, run_id)


async def load(sql: Sql, id: str, form: Form = "original") -> bytes | None:
    """None if the file has been erased, or has no such form."""
    query = (
        "SELECT c.data FROM attachments a JOIN attachment_contents c ON c.attachment_id = a.id"
        " WHERE a.id = ? AND a.project = ? AND c.form = ?"
    )
    rows = await read(sql, query, id, sql.project, form, slow=form == "original")
    return rows[0][0] if rows else None


async def save_scaled(tx: Tx, id: str, url: str) -> None:
    if await tx.rows(f"SELECT 1 FROM attachments WHERE id = ?{tx.for_update}", id):
        await tx.rows(f"{_ADD_CONTENT} ON CONFLICT DO NOTHING", id, "scaled", url.encode())


async def find(sql: Sql, id: str, scope: Scope | None = None) -> Attachment | None:
    """With a scope, only a file that can be read there."""
    query = "SELECT id, name, media_type, size FROM attachments WHERE id = ? AND project = ?"
    ids = scope.readable_ids if scope else ()
    rows = await sql.rows(f"{query} AND scope_id IN ({marks(ids)})" if scope else query, id, sql.project, *ids)
    return Attachment(*rows[0]) if rows else None


async def of_conversation(sql: Sql, conversation_id: str, limit: int = 200) -> list[Attachment]:
    """Newest first."""
    query = (
        "SELECT a.id, a.name, a.media_type, a.size FROM log l JOIN messages m ON m.seq = l.message_seq"
        " JOIN attachments a ON a.message_id = m.id WHERE l.conversation_id = ? ORDER BY l.message_seq DESC LIMIT ?"
    )
    return [Attachment(*row) for row in await read(sql, query, conversation_id, limit, slow=True)]


async def with_same_bytes(store: Store, id: str) -> list[tuple[str, str]]:
    """The id and the message of each other such file in its scope."""
    content = "(SELECT data FROM attachment_contents WHERE attachment_id = {}.id AND form = 'original')"
    query = (
        "SELECT b.id, b.message_id FROM attachments a CROSS JOIN attachments b WHERE a.id = ? AND b.id <> a.id"
        " AND b.scope_id = a.scope_id AND b.message_id IS NOT NULL"
        f" AND CASE WHEN b.size = a.size THEN {content.format('a')} = {content.format('b')} END"
    )
    return [(row[0], row[1]) for row in await store.slow_rows(query, id)]


async def message_id_of(sql: Sql, id: str) -> str | None:
    found: str | None = await value(sql, "SELECT message_id FROM attachments WHERE id = ?", id)
    return found


async def scope_of(sql: Sql, id: str) -> Scope | None:
    scope_id = await value(sql, "SELECT scope_id FROM attachments WHERE id = ? AND project = ?", id, sql.project)
    return await scopes.find(sql, scope_id) if scope_id else None


async def delete(tx: Tx, message_id: str, ids: Sequence[str]) -> None:
    """Those of them that belong to the message. It may also refer to the files of others."""
    await tx.many("DELETE FROM attachments WHERE id = ? AND message_id = ?", [(id, message_id) for id in ids])


async def move_to_scope(tx: Tx, message: Message, scope: Scope) -> None:
    if message.files:
        await scopes.ensure(tx, scope)
        await tx.rows("UPDATE attachments SET scope_id = ? WHERE message_id = ?", scope.id, message.id)


async def with_contents(sql: Sql, message: Message) -> Message:
    """For an export: each file with its bytes and its text. One that has been erased has neither."""
    loaded = {}
    for file in message.files:
        text = await load(sql, file.id, "text")
        loaded[file] = replace(file, data=await load(sql, file.id), text=text.decode() if text else None)
    return map_files(message, loaded.get) if loaded else message


async def with_unshown_text(sql: Sql, message: Message) -> Message:
    """For `searched_text`: each long document with the start of the text that the message leaves out."""
    loaded = {}
    for file in message.files:
        if file.unshown and (text := await load(sql, file.id, "text")):
            loaded[file] = replace(file, text=text.decode()[-file.unshown :][:MAX_INDEXED_CHARS])
    return map_files(message, lambda file: loaded.get(file, file)) if loaded else message


async def with_images(sql: Sql, messages: Sequence[Message]) -> Sequence[Message]:
    """The messages with a data URL in each stored image, as it was sent."""
    files = {image.file.id: image.file for message in messages for image in images_of(message) if image.file}
    if not files:
        return messages
    urls = {id: data_url(file.media_type, data) for id, file in files.items() if (data := await load(sql, id))}

    def inline(image: Image) -> Image:
        return replace(image, url=urls.get(image.file.id, "")) if image.file else image

    return [map_images(message, inline) for message in messages]
