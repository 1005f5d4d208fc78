"""The tools with which an agent reads a document that it was sent, and sends a file back."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.domain.attachments import READ_ATTACHMENT, SEND_FILE, masked_bytes, new_attachment, plain_name
from scrubjay.domain.errors import Forbidden, Invalid
from scrubjay.domain.messages import Attachment
from scrubjay.domain.runs import INTERNAL_ENTRIES
from scrubjay.domain.tool_rules import has_rule
from scrubjay.store import attachments
from scrubjay.store import files as file_store
from scrubjay.tools.builtins.define import about, builtin
from scrubjay.tools.builtins.files import find_file
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput

ReadWorkspace = Callable[[Invocation, str, int], bytes]  # a path, and the most bytes to read

_PAGE_CHARS = 12_000
_MAX_MATCHES = 20
_AROUND_CHARS = 200
_NEWEST = "latest"
_KEPT_AS_THEY_ARE = ("text/plain", "text/markdown", "text/csv", "application/json", "application/jsonl")


class Read(Struct):
    attachment: Annotated[str, about("Its id or name.")]
    offset: Annotated[int, about("Characters to skip.", ge=0)] = 0
    find: Annotated[str, about("Show only where this text occurs. Case is ignored.", max_length=200)] = ""


class Send(Struct):
    name: Annotated[str, about("With `text`: the new file's name, such as notes.csv.")] = ""
    text: Annotated[str, about("The content of a new file.")] = ""
    path: Annotated[str, about("A file in your workspace.", max_length=4096)] = ""
    folder_file: Annotated[str, about("A file of your folders, as folder/name.")] = ""
    attachment: Annotated[str, about(f"A file or image of this conversation: its id, its name, or {_NEWEST}.")] = ""


async def _find(call: Invocation, given: str) -> Attachment:
    if file := await attachments.find(call.store, given, call.scope):
        return file
    held = await attachments.of_conversation(call.store, call.conversation.id) if call.conversation else []
    if file := next((each for each in held if given in (each.name, _NEWEST)), None):
        return file
    listed = ", ".join(f"{each.name} ({each.id})" for each in held[:_MAX_MATCHES])
    raise Invalid(f"There is no attachment {given!r}. This conversation has, newest first: {listed or 'none'}.")


def _matches(text: str, args: Read) -> str:
    found = islice(re.compile(re.escape(args.find), re.IGNORECASE).finditer(text, args.offset), _MAX_MATCHES)
    spans = [(max(each.start() - _AROUND_CHARS, 0), each.end() + _AROUND_CHARS) for each in found]
    return "\n\n".join(f"[offset {start}]\n{text[start:end]}" for start, end in spans) or "No matches."


async def _read(call: Invocation, args: Read) -> ToolOutput:
    file = await _find(call, args.attachment)
    if (raw := await attachments.load(call.store, file.id, "text")) is None:
        raise Invalid(f"{file.name} is not a document, so it has no text.")
    text, end = raw.decode(), args.offset + _PAGE_CHARS
    if args.offset >= len(text):
        raise Invalid(f"offset {args.offset} is past the end: {file.name} has {len(text)} characters.")
    heading = f"[{file.name}, {file.id}, {len(text)} characters]"  # forgetting finds these results by the id
    if args.find:
        return ToolOutput(f"{heading}\n{await asyncio.to_thread(_matches, text, args)}")
    more = f"\n[Go on with offset={end}.]" if end < len(text) else ""
    return ToolOutput(f"{heading}\n{text[args.offset : end]}{more}")


def _check_may_use(call: Invocation, tool: str) -> None:
    """Sending must be no way around the policy, or the approval, that reading has."""
    rules = call.agent.tool_rules if call.agent else ()
    unasked = has_rule(rules, "requires_approval", tool) and not has_rule(rules, "requires_approval", SEND_FILE)
    if tool not in call.offered or unasked:
        raise Forbidden(f"You can send such a file only where you may call {tool} freely.")


async def _folder_file(call: Invocation, given: str) -> tuple[bytes, str]:
    """A folder keeps only the text of a PDF or the like."""
    name, file = await find_file(call, given)
    if (text := await file_store.text_of(call.store, file.id)) is None:
        raise Invalid(f"{name} can't be sent. {file.error or 'It is still being read.'}")
    return text.encode(), file.name if file.media_type in _KEPT_AS_THEY_ARE else f"{file.name}.txt"


def _sent(file: Attachment) -> ToolOutput:
    return ToolOutput(f"Sent {file.name} ({file.id}).", files=(file,))


async def _send(read_workspace: ReadWorkspace, max_bytes: int, call: Invocation, args: Send) -> ToolOutput:
    if call.run is None or call.run.request.entry in INTERNAL_ENTRIES:
        raise Invalid("Nobody would get a file from here. Put its content in your reply.")
    if sum(map(bool, (args.text, args.path, args.folder_file, args.attachment))) != 1:
        raise Invalid("Give exactly one of text, path, folder_file and attachment.")
    if args.attachment:
        return _sent(await _find(call, args.attachment))
    if args.path:
        _check_may_use(call, "workspace_read")
        data, name = await asyncio.to_thread(read_workspace, call, args.path, max_bytes), args.path
    elif args.folder_file:
        _check_may_use(call, "open_files")
        data, name = await _folder_file(call, args.folder_file)
    elif plain_name(args.name):
        data, name = args.text.encode(errors="replace"), args.name
    else:
        raise Invalid("A new file needs a name, such as notes.txt.")
    if not 0 < len(data) <= max_bytes:
        raise Invalid(f"A file must have 1 to {max_bytes:,} bytes, and this one has {len(data):,}.")
    file = new_attachment(data := await asyncio.to_thread(masked_bytes, data, call.mask), name)
    return _sent(replace(file, text=data.decode()) if args.text else file)


READ_ATTACHMENT_TOOL = builtin(
    READ_ATTACHMENT, "Read or search a document that you were sent.", Read, _read, idempotent=True, parallel=True
)


def send_file_tool(read_workspace: ReadWorkspace, max_bytes: int) -> RunnableTool:
    run = partial(_send, read_workspace, max_bytes)
    return builtin(SEND_FILE, "Send the user a file or an image. Give one source.", Send, run, idempotent=True)
