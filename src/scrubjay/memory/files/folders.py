"""Makes folders, adds files to them and gives them to agents, inside the caller's transaction."""

import itertools
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Literal

from msgspec.structs import replace

from scrubjay.domain.errors import Conflict, Invalid
from scrubjay.domain.files import FILE_TOOLS, File, Folder, ViewLimits, Window, split_lines, window
from scrubjay.domain.records import now
from scrubjay.memory.search.indexer import model_for
from scrubjay.store import files as file_store
from scrubjay.store import tools as tool_store
from scrubjay.store.agents import AGENTS
from scrubjay.store.archives import delete_passage_batch
from scrubjay.store.files import FILES, FOLDERS
from scrubjay.store.paging import Page
from scrubjay.store.search import partitions
from scrubjay.store.sql import Tx, unique

Duplicates = Literal["suffix", "skip", "error", "replace"]

_MAX_NAME_CHARS = 255
_AUTO_OPEN_CHARS = 5000  # a file opens by itself only while all open text stays within this
_PREVIEW_CHARS = 1500  # shown of a file that doesn't fit whole


def _check_name(name: str, noun: str) -> None:
    if not name.strip() or len(name) > _MAX_NAME_CHARS or any(char < " " for char in name):
        raise Invalid(f"A {noun}'s name must be 1 to {_MAX_NAME_CHARS} characters, on one line.")


async def create_folder(tx: Tx, folder: Folder) -> Folder:
    _check_name(folder.name, "folder")
    with unique(f"A folder named {folder.name!r} already exists."):
        await FOLDERS.insert(tx, folder)
    return folder


async def update_folder(tx: Tx, folder: Folder) -> Folder:
    _check_name(folder.name, "folder")
    folder = replace(folder, updated_at=now())
    with unique(f"A folder named {folder.name!r} already exists."):
        await FOLDERS.update(tx, folder)
    await partitions.set_model(tx, "folder", folder.id, model_for(folder.embedding))
    return folder


async def delete_folder_batch(tx: Tx, folder_id: str) -> bool:
    """Deletes some of the folder, so that a large one never holds up other writes. True once all of it is gone."""
    await FOLDERS.lock(tx, folder_id)
    for agent_id in await file_store.holders(tx, folder_id):
        await detach_folder(tx, agent_id, folder_id)
    if await delete_passage_batch(tx, "folder", folder_id):
        return False
    await FOLDERS.delete(tx, folder_id)
    return True


async def delete_file_batch(tx: Tx, file_id: str) -> bool:
    await file_store.unqueue(tx, (await FILES.get(tx, file_id)).id)
    if await delete_passage_batch(tx, "file", file_id):
        return False
    await FILES.delete(tx, file_id)
    return True


async def add_file(tx: Tx, file: File, content: bytes | str, duplicates: Duplicates = "suffix") -> File:
    """Stores the file with its id and date, to be indexed in the background. Text can be opened at once."""
    _check_name(file.name, "file")
    await FOLDERS.lock(tx, file.folder_id)
    if existing := await file_store.named(tx, file.folder_id, file.name):
        if duplicates == "skip":
            return existing
        if duplicates == "error":
            raise Conflict(f"The folder already has a file named {file.name!r}.")
        if duplicates == "replace" and file.status != "error":
            file = replace(file, replacing=True)
        else:
            file = replace(file, name=await _free_name(tx, file))
    if file.status == "error":
        await FILES.insert(tx, file)
        return file
    text = content if isinstance(content, str) else None
    file = replace(file, status="pending", lines=0 if text is None else len(split_lines(text)))
    await FILES.insert(tx, file)
    if text is not None:
        await file_store.put_text(tx, file.id, text)
    await file_store.queue(tx, file.id, content if isinstance(content, bytes) else None)
    return file


async def delete_replaced_batch(tx: Tx, file: File) -> bool:
    """Deletes some chunks of the file whose place this one is about to take. Whether more may be left."""
    existing = await file_store.named(tx, file.folder_id, file.name)
    if existing is None or existing.created_at > file.created_at:
        return False
    return await delete_passage_batch(tx, "file", existing.id)


async def settle_replacement(tx: Tx, file: File) -> File:
    """Deletes the older file of its name if this one is ready. Otherwise that stays, and this one gets a free name."""
    await FOLDERS.lock(tx, file.folder_id)
    if existing := await file_store.named(tx, file.folder_id, file.name):
        if file.status == "completed" and existing.created_at <= file.created_at:
            await FILES.delete(tx, existing.id)
        else:
            file = replace(file, name=await _free_name(tx, file))
    file = replace(file, replacing=False)
    await FILES.update(tx, file)
    return file


async def _free_name(tx: Tx, file: File) -> str:
    ending = PurePosixPath(file.name).suffix
    tails = (f"_({number}){ending[:100]}" for number in itertools.count(1))
    names = (file.name.removesuffix(ending)[: _MAX_NAME_CHARS - len(tail)] + tail for tail in tails)
    while await file_store.named(tx, file.folder_id, name := next(names)):
        pass
    return name


async def attach_folder(tx: Tx, agent_id: str, folder_id: str, limits: ViewLimits | None = None) -> None:
    """Gives the agent the file tools too. With `limits`, the newest files open, as far as there is room."""
    await FOLDERS.lock(tx, folder_id)
    await AGENTS.lock(tx, agent_id)
    if not await file_store.attach(tx, agent_id, folder_id):
        return
    for tool in (await tool_store.by_names(tx, FILE_TOOLS)).values():
        await tool_store.attach(tx, agent_id, tool.id)
    if limits and (room := limits.files - len(await file_store.opened(tx, agent_id))) > 0:
        for file in reversed(await file_store.page_of_folder(tx, folder_id, Page(limit=room))):
            await auto_open(tx, agent_id, file, limits)


async def detach_folder(tx: Tx, agent_id: str, folder_id: str) -> None:
    if await file_store.detach(tx, agent_id, folder_id) and not await file_store.folders_of(tx, agent_id):
        for tool in (await tool_store.by_names(tx, FILE_TOOLS)).values():
            await tool_store.detach(tx, agent_id, tool.id)


async def auto_open(tx: Tx, agent_id: str, file: File, limits: ViewLimits) -> None:
    """Opens a file that nobody asked for, or its start, if that adds little to the prompt of every turn."""
    await AGENTS.lock(tx, agent_id)
    staying = list((await file_store.opened(tx, agent_id)).values())[::-1][: limits.files - 1]
    room = _AUTO_OPEN_CHARS - sum(len(each.window.shown) for each in staying)
    if not limits.files or file.replacing or (start := await file_store.text_of(tx, file.id, _AUTO_OPEN_CHARS)) is None:
        return
    for characters in (limits.characters, min(limits.characters, _PREVIEW_CHARS)):
        if len((shown := window(start, file.lines, characters)).shown) <= room:
            await open_file(tx, agent_id, file, shown, limits)
            return


async def open_at_top(tx: Tx, agent_id: str, file: File, limits: ViewLimits) -> list[str] | None:
    """Like `open_file`, or None if the file has no text yet, or has yet to replace another."""
    start = await file_store.text_of(tx, file.id, limits.characters + 1)
    if start is None or file.replacing:
        return None
    return await open_file(tx, agent_id, file, window(start, file.lines, limits.characters), limits)


async def open_file(tx: Tx, agent_id: str, file: File, shown: Window, limits: ViewLimits) -> list[str]:
    """Returns the names of the files that were closed to make room."""
    await AGENTS.lock(tx, agent_id)
    await file_store.put_open(tx, agent_id, file, shown)
    opened = list(await file_store.opened(tx, agent_id))
    return await close_files(tx, agent_id, opened[: max(len(opened) - limits.files, 0)])


async def close_files(tx: Tx, agent_id: str, file_ids: Sequence[str]) -> list[str]:
    """Returns their names, as `folder/file`."""
    await file_store.close(tx, agent_id, file_ids)
    files = (await FILES.by_ids(tx, file_ids)).values()
    folders = await FOLDERS.by_ids(tx, {file.folder_id for file in files})
    return sorted(f"{folders[file.folder_id].name}/{file.name}" for file in files)
