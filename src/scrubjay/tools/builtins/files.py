"""The tools with which an agent reads and searches the files of its folders."""

import asyncio
from dataclasses import replace as changed
from functools import partial
from typing import Annotated

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from scrubjay.domain.archives import Passage
from scrubjay.domain.errors import Invalid
from scrubjay.domain.file_chunks import with_table_header
from scrubjay.domain.files import File, Folder, Window, window
from scrubjay.domain.records import Json
from scrubjay.domain.redaction import CUT
from scrubjay.domain.search import Query
from scrubjay.memory.files.child_process import run_child
from scrubjay.memory.files.folders import close_files, open_file
from scrubjay.memory.search.hits import snippets
from scrubjay.memory.service import Memory
from scrubjay.store import files as file_store
from scrubjay.store.files import FILES
from scrubjay.store.sql import Tx
from scrubjay.tools.builtins.define import about, builtin
from scrubjay.tools.builtins.search import MAX_RESULTS, RESULTS_CHARS, agent_of
from scrubjay.tools.runnable import EffectResult, Invocation, RunnableTool, ToolOutput

_MAX_READ_AT_ONCE = 3  # files, for an agent that keeps none open
_GREP_SECONDS = 30
_MAX_GREP_CHARS = 200_000_000

_OPEN_PARAMETERS: Json = {
    "type": "object",
    "properties": {
        "file_requests": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {
                    "file_name": {"type": "string", "description": "As listed: folder/name."},
                    "offset": {"type": "integer", "description": "Lines to skip."},
                    "length": {"type": "integer", "description": "Lines to show."},
                },
                "required": ["file_name"],
            },
        },
        "close_all_others": {"type": "boolean", "default": False},
    },
    "required": ["file_requests"],
}


class FileRequest(Struct):
    file_name: str
    offset: int | None = None
    length: int | None = None


class Open(Struct):
    file_requests: Annotated[list[FileRequest], msgspec.Meta(min_length=1)]
    close_all_others: bool = False


async def _folders(call: Invocation) -> list[Folder]:
    if folders := await file_store.folders_of(call.store, agent_of(call).id):
        return folders
    raise Invalid("You have no folders attached.")


async def _find(call: Invocation, folders: list[Folder], name: str) -> tuple[str, File]:
    """By its full name, or by its own if only one folder has that."""
    full = [(folder, name.removeprefix(f"{folder.name}/")) for folder in folders if name.startswith(f"{folder.name}/")]
    for candidates in (full, [(folder, name) for folder in folders]):
        named = [(folder, await file_store.named(call.store, folder.id, own)) for folder, own in candidates]
        found = [(f"{folder.name}/{file.name}", file) for folder, file in named if file]
        if len(found) == 1:
            return found[0]
    raise Invalid(f"No attached file is named {name!r}. Use a name from <directories>, with its folder.")


async def find_file(call: Invocation, name: str) -> tuple[str, File]:
    return await _find(call, await _folders(call), name)


async def _open_files(memory: Memory, call: Invocation, args: Open) -> ToolOutput:
    agent, folders = agent_of(call), await _folders(call)
    limits = memory.view_limits(agent)
    if len(args.file_requests) > (at_once := limits.files or _MAX_READ_AT_ONCE):
        raise Invalid(f"At most {at_once} files can be open, and you asked for {len(args.file_requests)}.")
    wanted: dict[str, tuple[File, Window]] = {}
    for request in args.file_requests:
        name, file = await _find(call, folders, request.file_name)
        if (text := await file_store.text_of(call.store, file.id)) is None:
            raise Invalid(f"{name} can't be opened. {file.error or 'It is still being read.'}")
        wanted[name] = file, window(text, file.lines, limits.characters, request.offset, request.length)
    # Open files are the agent's, so those of another scope would show in its owner's prompt.
    if not limits.files or not call.scope.is_home_of(agent.id):
        return ToolOutput("\n\n".join(f"{name} {shown.shown}" for name, (_, shown) in wanted.items()))

    async def show(tx: Tx) -> EffectResult:
        before = list(await file_store.opened(tx, agent.id))
        again = {file.id for file, _ in wanted.values()}
        await file_store.close(tx, agent.id, list(again))
        closed = await close_files(tx, agent.id, [id for id in before if args.close_all_others and id not in again])
        for file, shown in wanted.values():
            closed += await open_file(tx, agent.id, file, shown, limits)
        lines = [f"Opened {name} {shown.shown.splitlines()[0]}." for name, (_, shown) in wanted.items()]
        lines += [f"Closed {', '.join(closed)}."] if closed else []
        return EffectResult("\n".join([*lines, "The text is in <directories> in your system message."]))

    return ToolOutput(effect=show)


class Grep(Struct):
    pattern: Annotated[str, about("A regular expression. Case is ignored.", min_length=1, max_length=1000)]
    include: Annotated[str, about("A regular expression that file names must match.", max_length=1000)] = ""
    context_lines: Annotated[int, about("Lines to show on each side.", ge=0)] = 1
    offset: Annotated[int, about("Matches to skip.", ge=0, le=1000)] = 0


async def _grep_files(call: Invocation, args: Grep) -> ToolOutput:
    texts, size = [], 0
    for folder in await _folders(call):
        for file in await file_store.in_folder(call.store, folder.id):
            if text := await file_store.text_of(call.store, file.id):
                texts.append((f"{folder.name}/{file.name}", text))
                if (size := size + len(text)) > _MAX_GREP_CHARS:
                    raise Invalid("Your folders are too large to grep. Use semantic_search_files.")
    arguments = [texts, args.pattern, args.include, min(args.context_lines, 20), args.offset]
    try:
        return ToolOutput(await run_child("scrubjay.memory.files.grep", arguments, _GREP_SECONDS))
    except TimeoutError:
        raise Invalid(f"The search took over {_GREP_SECONDS} seconds. Try a simpler pattern.") from None


class FileQuery(Struct):
    query: Annotated[str, about("Key words or a question.")]
    limit: int = 5


def _first_line(chunk: Passage, snippet: str) -> int:
    return (chunk.first_line or 1) + chunk.text.partition(snippet.strip(CUT) or CUT)[0].count("\n")


async def _search_files(memory: Memory, call: Invocation, args: FileQuery) -> ToolOutput:
    if not args.query.strip():
        raise Invalid("The query is empty.")
    folders = {folder.id: folder for folder in await _folders(call)}
    query = Query(args.query, min(max(args.limit, 1), MAX_RESULTS))
    hits = await memory.search.chunks(call.store, list(folders), query)
    chunks = [hit.record for hit in hits]
    shown = await asyncio.to_thread(snippets, hits, [chunk.text for chunk in chunks], RESULTS_CHARS)
    files = await FILES.by_ids(call.store, {chunk.file_id or "" for chunk in chunks})
    found = [
        f"{folders[file.folder_id].name}/{file.name}:{_first_line(chunk, text)}\n{with_table_header(chunk.text, text)}"
        for chunk, text in zip(chunks, shown, strict=True)
        if (file := files.get(chunk.file_id or ""))
    ]
    return ToolOutput("\n\n".join([f"Found {len(found)} passages, best first.", *found]) if found else "No matches.")


def file_tools(memory: Memory) -> list[RunnableTool]:
    tool = partial(builtin, tool_type="letta_files_core", idempotent=True)
    about_open = "Show files, or ranges of their lines, in your system message. The longest unused may close."
    opener = tool("open_files", about_open, Open, partial(_open_files, memory))
    about_search = "Find the passages of your files that are about something."
    return [
        # Written out, because not every provider follows a schema's references.
        changed(opener, spec=replace(opener.spec, parameters=_OPEN_PARAMETERS)),
        tool("grep_files", "Find lines of your files that match a pattern.", Grep, _grep_files, parallel=True),
        tool("semantic_search_files", about_search, FileQuery, partial(_search_files, memory), parallel=True),
    ]
