"""Deletes or blanks the item itself. Its copies are left to `erasure`."""

from contextlib import suppress
from typing import assert_never

from msgspec.structs import replace

from scrubjay.domain.archives import Passage
from scrubjay.domain.errors import Conflict, NotFound
from scrubjay.domain.facts import Fact
from scrubjay.domain.messages import Decision, Image, Message, Part, Reasoning, Text, ToolCall, ToolResult, spoken_by
from scrubjay.domain.redaction import FORGOTTEN
from scrubjay.domain.text import to_json
from scrubjay.memory.facts import edits
from scrubjay.memory.forgetting.copies import Original
from scrubjay.memory.forgetting.written_files import delete_written_files
from scrubjay.store import attachments, facts
from scrubjay.store.archives import PASSAGES
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.erasure import rewrite
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Sql, Tx


def _blanked(part: Part) -> Part:
    match part:
        case ToolCall():
            return replace(part, arguments=to_json({"message": FORGOTTEN} if spoken_by(part) else {}))
        case ToolResult():
            return ToolResult(part.call_id, FORGOTTEN, part.ok, part.name)
        case Decision():
            return replace(part, reason=None)
        case Text() | Image() | Reasoning():
            return Text(FORGOTTEN)
        case _:
            assert_never(part)


async def check_erasable(sql: Sql, record: Original) -> bool:
    """Returns whether the message's turn is running. Refuses a call or approval that the turn has yet to act on."""
    if not isinstance(record, Message):
        return False
    run = await RUNS.find(sql, record.run_id) if record.run_id else None
    conversation = await CONVERSATIONS.find(sql, record.conversation_id)
    running = bool(run and not run.finished)
    waits = conversation and conversation.pending and conversation.pending.message_id == record.id
    if waits or (running and (record.calls or record.role == "approval")):
        raise Conflict(f"Its turn, {record.run_id}, is not over. Wait for that, or cancel it.")
    return running


async def erase_record(tx: Tx, record: Original) -> None:
    if isinstance(record, Passage):
        await rewrite.unindex(tx, "passages", record.id)
        with suppress(NotFound):  # it went with the passage that it was merged into
            await PASSAGES.delete(tx, record.id)
    elif isinstance(record, Fact):
        await edits.erase(tx, record.id)
    elif isinstance(record, Message):
        running = await check_erasable(tx, record)
        await rewrite.unindex(tx, "messages", record.id)
        if not running and all(isinstance(part, Text | Image | Reasoning) for part in record.parts):
            await MESSAGES.delete(tx, record.id)
        else:  # a turn needs its input, and a provider refuses a history in which calls and results don't pair up
            blank = replace(record, parts=tuple(dict.fromkeys(map(_blanked, record.parts))))
            await MESSAGES.update(tx, blank)
            await attachments.delete(tx, record.id, [file.id for file in record.files])
            await delete_written_files(tx, record, blank)
            await facts.delete_of_message(tx, record.id)
