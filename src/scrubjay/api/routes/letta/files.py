"""The files of a folder, and the files that an agent has open."""

from collections.abc import Sequence
from datetime import datetime
from email.message import Message as Headers
from typing import TypedDict

from msgspec.structs import replace
from starlette.datastructures import UploadFile

from scrubjay.api.forms import read_form
from scrubjay.api.responses import Form, NoContent, NoticeJson
from scrubjay.api.routing import Call, Router
from scrubjay.domain.blank_names import check_name
from scrubjay.domain.errors import Conflict, Malformed
from scrubjay.domain.files import File
from scrubjay.domain.records import new_id
from scrubjay.domain.text import clean
from scrubjay.letta.memory import FileJson, OrderBy, file_json
from scrubjay.memory.files import folders, media_types
from scrubjay.memory.files.folders import Duplicates
from scrubjay.memory.files.uploads import with_progress
from scrubjay.memory.forgetting import traces
from scrubjay.store import files
from scrubjay.store.agents import AGENTS
from scrubjay.store.files import FILES, FOLDERS
from scrubjay.store.pacing import Lengthy
from scrubjay.store.paging import Page
from scrubjay.store.sql import Sql, Tx

router = Router("/v1")

MAX_REQUEST_BYTES = 512 << 20  # an upload is spooled to disk, and `max_upload_mb` is checked there


class HeldFileJson(TypedDict):
    id: str
    file_id: str
    file_name: str
    folder_id: str
    folder_name: str
    is_open: bool
    last_accessed_at: datetime | None
    visible_content: str | None
    start_line: int | None
    end_line: int | None


class HeldFilePageJson(TypedDict):
    files: Sequence[HeldFileJson]
    has_more: bool
    next_cursor: str | None


async def _files_json(call: Call, found: Sequence[File], include_content: bool) -> list[FileJson]:
    return [
        file_json(file, embedded, await files.text_of(call.store, file.id) if include_content else None)
        for file, embedded in await with_progress(call.store, call.node.vectors, found)
    ]


async def _receive(call: Call, folder_id: str, name: str | None, upload: UploadFile) -> tuple[File, bytes]:
    original = clean(upload.filename or "").replace("\\", "/").rpartition("/")[2]
    check_name("name", name or original)
    headers = Headers()
    headers["content-type"] = upload.content_type or ""
    media_types.check_ending(typed := media_types.typed_name(original, name or original))
    file = File(
        id=new_id("file"),
        folder_id=folder_id,
        name=name or original,
        original_name=original,
        media_type=media_types.media_type_of(typed, headers.get_content_type()),
        charset=headers.get_content_charset(),
        size=upload.size or 0,
    )
    max_mb = call.node.memory.settings.max_upload_mb
    if file.size > max_mb << 20:
        size = f"{file.size / 2**20:.1f} MB"
        cause = f"The file is too large: {size}, and the limit is {max_mb} MB (search.max_upload_mb)."
        return replace(file, status="error", error=cause), b""
    return file, await upload.read()


@router.post("/folders/{folder_id}/upload", max_body=MAX_REQUEST_BYTES, takes=Form())
async def upload_file(
    call: Call, folder_id: str, duplicate_handling: Duplicates = "suffix", name: str | None = None
) -> FileJson:
    """Takes a multipart form with the field `file`, and returns at once. Follow the file's `processing_status`."""
    await FOLDERS.get(call.store, folder_id)
    async with read_form(call.request) as (upload, _):
        if upload is None:
            raise Malformed("Send a multipart form whose field `file` is the file.")
        file, raw = await _receive(call, folder_id, name, upload)
    stored = await call.store.write(Lengthy(lambda tx: folders.add_file(tx, file, raw, duplicate_handling)))
    return (await _files_json(call, [stored], False))[0]


@router.get("/folders/{folder_id}/files")
async def list_files(
    call: Call,
    folder_id: str,
    page: Page = Page(limit=1000),
    include_content: bool = False,
    order_by: OrderBy = "created_at",
) -> list[FileJson]:
    await FOLDERS.get(call.store, folder_id)
    return await _files_json(call, await files.page_of_folder(call.store, folder_id, page), include_content)


async def _in_folders(sql: Sql, folder_ids: Sequence[str], file_id: str) -> File:
    if (file := await FILES.get(sql, file_id)).folder_id not in folder_ids:
        raise FILES.missing(file_id)
    return file


@router.get("/folders/{folder_id}/files/{file_id}")
async def retrieve_file(call: Call, folder_id: str, file_id: str, include_content: bool = False) -> FileJson:
    return (await _files_json(call, [await _in_folders(call.store, [folder_id], file_id)], include_content))[0]


@router.delete("/folders/{folder_id}/{file_id}")
async def delete_file(call: Call, folder_id: str, file_id: str) -> NoContent:
    await _in_folders(call.store, [folder_id], file_id)
    async with traces.without_files(call.store, folder_id, file_id):
        while not await call.store.write(Lengthy(lambda tx: folders.delete_file_batch(tx, file_id))):
            pass
    return NoContent()


@router.get("/agents/{agent_id}/files")
async def list_held_files(
    call: Call,
    agent_id: str,
    page: Page = Page(limit=100),
    cursor: str | None = None,
    is_open: bool | None = None,
    order_by: OrderBy = "created_at",
) -> HeldFilePageJson:
    await AGENTS.get(call.store, agent_id)
    one_more = replace(page, after=page.after or cursor, limit=page.limit + 1)
    found = await files.page_of_agent(call.store, agent_id, one_more, is_open)
    folders_by_id = await FOLDERS.by_ids(call.store, {file.folder_id for file in found})
    opened = await files.opened(call.store, agent_id)
    listed: list[HeldFileJson] = [
        {
            "id": file.id,
            "file_id": file.id,
            "file_name": f"{folder.name}/{file.name}",
            "folder_id": folder.id,
            "folder_name": folder.name,
            "is_open": shown is not None,
            "last_accessed_at": shown and shown.used_at,
            "visible_content": shown and shown.window.shown,
            "start_line": shown and shown.window.first_line,
            "end_line": shown and shown.window.last_line,
        }
        for file, shown in ((file, opened.get(file.id)) for file in found[: page.limit])
        if (folder := folders_by_id.get(file.folder_id))
    ]
    more = len(found) > page.limit
    return {"files": listed, "has_more": more, "next_cursor": listed[-1]["id"] if more and listed else None}


async def _held(sql: Sql, agent_id: str, file_id: str) -> File:
    await AGENTS.get(sql, agent_id)
    return await _in_folders(sql, [folder.id for folder in await files.folders_of(sql, agent_id)], file_id)


@router.patch("/agents/{agent_id}/files/{file_id}/open")
async def open_file(call: Call, agent_id: str, file_id: str) -> list[str]:
    """Returns the names of the files that closed to make room."""
    limits = call.node.memory.view_limits(await AGENTS.get(call.store, agent_id))

    async def work(tx: Tx) -> list[str]:
        file = await _held(tx, agent_id, file_id)
        if not limits.files:
            raise Conflict(f"{file.name} can't be opened: the agent's max_files_open is 0.")
        if (closed := await folders.open_at_top(tx, agent_id, file, limits)) is None:
            raise Conflict(f"{file.name} can't be opened. {file.error or 'It is still being read.'}")
        return closed

    return await call.store.write(work)


@router.patch("/agents/{agent_id}/files/{file_id}/close")
async def close_file(call: Call, agent_id: str, file_id: str) -> NoticeJson:
    file = await _held(call.store, agent_id, file_id)
    await call.store.write(lambda tx: files.close(tx, agent_id, [file.id]))
    return {"message": f"File {file_id} was closed."}


@router.patch("/agents/{agent_id}/files/close-all")
async def close_all_files(call: Call, agent_id: str) -> list[str]:
    async def work(tx: Tx) -> list[str]:
        await AGENTS.lock(tx, agent_id)
        return await folders.close_files(tx, agent_id, list(await files.opened(tx, agent_id)))

    return await call.store.write(work)
