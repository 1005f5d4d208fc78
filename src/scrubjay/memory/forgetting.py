"""Erases a message or a passage, with the copies that the server itself made of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, assert_never

import msgspec
from msgspec.structs import replace

from scrubjay.domain.archives import Passage
from scrubjay.domain.blocks import BlockVersion
from scrubjay.domain.errors import Conflict, Invalid
from scrubjay.domain.groups import TRANSCRIPT_OF
from scrubjay.domain.messages import Decision, Image, Message, Part, Reasoning, Text, ToolCall, ToolResult, spoken_by
from scrubjay.domain.redaction import FORGOTTEN, openings, redact_record
from scrubjay.domain.text import to_json
from scrubjay.store import archives, erasing, groups
from scrubjay.store.archives import PASSAGES
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store, Tx


@dataclass(frozen=True, slots=True)
class Forgotten:
    texts: Sequence[str]
    redacted: Sequence[Message]  # search results, tool calls, notes and transcripts that held a copy
    quoting: Sequence[Message]  # messages of people and agents that repeat it, which are theirs and stay
    versions: Sequence[BlockVersion]  # written since
    summaries: Sequence[Message]  # written since
    log_emptied: bool


def _texts(record: Message | Passage) -> list[str]:
    if isinstance(record, Passage):
        return [record.text]
    spoken = [part.text for part in record.parts if isinstance(part, Text | ToolResult)]
    return [text for text in (*spoken, *map(spoken_by, record.calls)) if text and text.strip()]


def _emptied(part: Part) -> Part:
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


def _without(message: Message, texts: Sequence[str]) -> Message:
    """Redacts what the server or a tool wrote. What a person or a model said is left as it is."""
    generated = message.origin in ("note", "repeat", "handoff") or TRANSCRIPT_OF in (message.details or ())

    def changed(part: Part) -> Part:
        if generated or isinstance(part, ToolResult) or (isinstance(part, ToolCall) and not spoken_by(part)):
            return msgspec.convert(reduce(redact_record, texts, msgspec.to_builtins(part)), type(part))
        return part

    return replace(message, parts=tuple(map(changed, message.parts)))


async def _concerned(store: Store, record: Message | Passage) -> list[str]:
    """The agents that can have seen it."""
    if isinstance(record, Passage):
        ids = await archives.holders(store, record.archive_id or "")
    else:
        ids = await erasing.speakers(store, record)
    return sorted({*ids, *(member for group in await groups.managed_by(store, ids) for member in group.agent_ids)})


async def _erase_message(tx: Tx, message: Message) -> None:
    run = await RUNS.find(tx, message.run_id) if message.run_id else None
    conversation = await CONVERSATIONS.find(tx, message.conversation_id)
    if (run and not run.finished) or (
        conversation and conversation.pending and conversation.pending.message_id == message.id
    ):
        raise Conflict(f"Its turn, {message.run_id}, is not over. Wait for that, or cancel it.")
    await erasing.unindex(tx, "messages", message.id)
    if all(isinstance(part, Text | Image | Reasoning) for part in message.parts):
        await MESSAGES.delete(tx, message.id)
    else:  # a provider refuses a history in which a call and its result don't pair up
        await MESSAGES.update(tx, replace(message, parts=tuple(dict.fromkeys(map(_emptied, message.parts)))))


async def _find(store: Store, id: str) -> Message | Passage:
    if not id.startswith(("message-", "passage-")):
        raise Invalid(f"{id!r} is not the id of a message or a passage.")
    record: Message | Passage = await (
        MESSAGES.get(store, id) if id.startswith("message-") else PASSAGES.get(store, id)
    )
    if isinstance(record, Passage) and record.file_id:
        raise Invalid(f"That passage is part of a file. Delete the file, {record.file_id}.")
    if isinstance(record, Message) and record.origin == "prompt":
        raise Invalid("The system message is made from the agent's instructions and blocks. Change those.")
    return record


async def forget(store: Store, id: str) -> Forgotten:
    record = await _find(store, id)
    texts, agent_ids = _texts(record), await _concerned(store, record)
    holding = await erasing.messages_holding(store, agent_ids, [each for text in texts for each in openings(text)])
    holding = [message for message in holding if message.id != id and message.origin != "prompt"]
    copies = [message for message in holding if _without(message, texts) != message]

    def redact_all(data: Any) -> Any:
        return reduce(redact_record, texts, data)

    async def erase(tx: Tx) -> None:
        if isinstance(record, Message):
            await _erase_message(tx, record)
        else:
            await erasing.unindex(tx, "passages", id)
            await PASSAGES.delete(tx, id)
        for copy in (await MESSAGES.by_ids(tx, [message.id for message in copies])).values():
            if copy.origin == "handoff":
                await erasing.unindex(tx, "messages", copy.id)
            await MESSAGES.update(tx, _without(copy, texts))
        for run_id in {each.run_id for each in (record, *copies) if isinstance(each, Message) and each.run_id}:
            await erasing.clear_run(tx, run_id, redact_all)
        tx.notify("forgotten")

    await store.write(erase)
    kept = [_without(message, texts) for message in holding if message.role in ("user", "assistant", "system")]
    return Forgotten(
        texts=texts,
        redacted=copies,
        quoting=[
            each for each in kept if not each.origin and any(text in own for text in texts for own in _texts(each))
        ],
        versions=await erasing.versions_since(store, agent_ids, record),
        summaries=await erasing.summaries_since(store, agent_ids, record),
        log_emptied=await erasing.empty_log(store),
    )
