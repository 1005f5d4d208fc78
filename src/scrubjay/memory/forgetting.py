"""Erases a message or a passage, with the copies that the server itself made of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, assert_never

from msgspec.structs import replace

from scrubjay.domain.archives import Passage
from scrubjay.domain.blocks import BlockVersion
from scrubjay.domain.errors import Conflict, Invalid
from scrubjay.domain.messages import Decision, Image, Message, Part, Reasoning, Text, ToolCall, ToolResult, spoken_by
from scrubjay.domain.records import micros
from scrubjay.domain.redaction import FORGOTTEN
from scrubjay.domain.runs import Run
from scrubjay.domain.schedules import Schedule
from scrubjay.domain.text import to_json
from scrubjay.memory.copies import Copies
from scrubjay.store import archives, erasing, groups
from scrubjay.store.archives import PASSAGES
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.erasing import Reach
from scrubjay.store.messages import MESSAGES
from scrubjay.store.outbox import OUTBOX
from scrubjay.store.runs import RUNS, STEPS
from scrubjay.store.schedules import FIRINGS, SCHEDULES
from scrubjay.store.sql import Store, Tx
from scrubjay.store.table import Table


@dataclass(frozen=True, slots=True)
class Forgotten:
    copies: Copies
    redacted_message_ids: Sequence[str]
    redacted_schedule_ids: Sequence[str]
    # The rest stay, and may still tell of it, if only in other words.
    quoting: Sequence[Message]
    versions: Sequence[BlockVersion]
    summaries: Sequence[Message]
    passages: Sequence[Passage]
    schedules: Sequence[Schedule]
    log_emptied: bool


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


async def _find(store: Store, id: str) -> Message | Passage:
    if id.startswith("message-"):
        if (message := await MESSAGES.get(store, id)).origin == "prompt":
            raise Invalid("The system message is made from the agent's instructions and blocks. Change those.")
        return message
    if id.startswith("passage-"):
        if (passage := await PASSAGES.get(store, id)).file_id:
            raise Invalid(f"That passage is part of a file. Delete the file, {passage.file_id}.")
        return passage
    raise Invalid(f"{id!r} is not the id of a message or a passage.")


async def _concerned(store: Store, record: Message | Passage, run: Run | None) -> list[str]:
    """The agents that can have seen it: its own, those that asked for it, and any that they have called on since."""
    if isinstance(record, Passage):
        new = set(await archives.holders(store, record.archive_id or ""))
    else:
        new = {*await erasing.speakers(store, record), *(run.options.chain if run else ())}
    found: set[str] = set()
    while new:
        found |= new
        members = [id for group in await groups.managed_by(store, list(new)) for id in group.agent_ids]
        new = {*members, *await erasing.called_on(store, list(new), record)} - found
    return sorted(found)


async def _erase(tx: Tx, record: Message | Passage) -> None:
    if isinstance(record, Passage):
        await erasing.unindex(tx, "passages", record.id)
        await PASSAGES.delete(tx, record.id)
        return
    run = await RUNS.find(tx, record.run_id) if record.run_id else None
    conversation = await CONVERSATIONS.find(tx, record.conversation_id)
    if (run and not run.finished) or (
        conversation and conversation.pending and conversation.pending.message_id == record.id
    ):
        raise Conflict(f"Its turn, {record.run_id}, is not over. Wait for that, or cancel it.")
    await erasing.unindex(tx, "messages", record.id)
    if all(isinstance(part, Text | Image | Reasoning) for part in record.parts):
        await MESSAGES.delete(tx, record.id)
    else:  # a provider refuses a history in which a call and its result don't pair up
        await MESSAGES.update(tx, replace(record, parts=tuple(dict.fromkeys(map(_emptied, record.parts)))))


async def _left_in_passages(reach: Reach, copies: Copies, record: Message | Passage, run: Run | None) -> list[Passage]:
    """Those that quote it, and those that were added during its turn."""
    period = (record.created_at, run.completed_at) if run and run.completed_at else None
    return [
        passage
        for passage in await reach.passages(copies.openings, period)
        if copies.quoted_in(passage.text)
        or (period and micros(period[0]) <= micros(passage.created_at) <= micros(period[1]))
    ]


async def _left_in_schedules(reach: Reach, copies: Copies, record: Message | Passage) -> list[Schedule]:
    """Those that quote it, and the reminders that were set since."""
    return [
        schedule
        for schedule in await reach.schedules()
        if copies.quoted_in(schedule.job.message)
        or (schedule.source == "agent" and micros(schedule.created_at) >= micros(record.created_at))
    ]


async def forget(store: Store, id: str) -> Forgotten:
    record = await _find(store, id)
    run = await RUNS.find(store, record.run_id) if isinstance(record, Message) and record.run_id else None
    copies, reach = Copies(record), Reach(store, await _concerned(store, record, run))
    # Whole tables are searched before the write, so that no turn waits for that.
    messages = [each for each in await reach.holding(MESSAGES, copies.openings) if each.id != id]
    redacted = [each for each in messages if copies.message(each) != each]
    runs = await reach.holding(RUNS, copies.openings)
    schedules = [each for each in await reach.schedules() if copies.schedule(each) != each]
    changes: list[tuple[Table[Any], Sequence[Any], Callable[[Any], Any]]] = [
        (CONVERSATIONS, await reach.holding(CONVERSATIONS, copies.title_openings), copies.conversation),
        (RUNS, runs, copies.run),
        (MESSAGES, redacted, copies.message),
        (STEPS, await reach.holding(STEPS, copies.openings), copies.step),
        (SCHEDULES, schedules, copies.schedule),
        (FIRINGS, await reach.holding(FIRINGS, copies.title_openings), copies.firing),
        (OUTBOX, await reach.holding(OUTBOX, copies.title_openings), copies.parcel),
    ]
    rewrites = [(table, [r.id for r in found if change(r) != r], change) for table, found, change in changes]
    views, heads = await reach.views_holding(copies.openings), await reach.heads_holding(copies.openings)

    async def erase(tx: Tx) -> None:
        await _erase(tx, record)
        for table, ids, change in rewrites:
            await erasing.rewrite(tx, table, ids, change)
        for message in redacted:
            if message.origin == "handoff":
                await erasing.unindex(tx, "messages", message.id)
        for run_id in {each.run_id for each in (record, *redacted) if isinstance(each, Message) and each.run_id}:
            await erasing.clear_run(tx, run_id)
        await erasing.rewrite_backlog(tx, reach.agent_ids, copies.text)
        await erasing.rewrite_prompts(tx, views, heads, copies.text)
        tx.notify("forgotten")

    await store.write(erase)
    summaries = await reach.summaries_since(record)
    kept = map(copies.message, [*messages, *(message for each in runs for message in each.inbox)])
    return Forgotten(
        copies=copies,
        redacted_message_ids=[each.id for each in redacted if each.origin != "prompt"],
        redacted_schedule_ids=[each.id for each in schedules],
        quoting=[each for each in kept if each not in summaries and copies.quoted_by(each)],
        versions=await reach.versions_since(record),
        summaries=summaries,
        passages=await _left_in_passages(reach, copies, record, run),
        schedules=await _left_in_schedules(reach, copies, record),
        log_emptied=await erasing.empty_log(store),
    )
