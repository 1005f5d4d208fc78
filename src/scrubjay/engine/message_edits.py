"""Replaces the text of a stored message, and brings the index, facts and recall notes in step with it."""

from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from scrubjay.domain.errors import Conflict, Invalid
from scrubjay.domain.facts import Fact
from scrubjay.domain.messages import Message, Part, Reasoning, Text, ToolCall, spoken_by
from scrubjay.domain.records import micros, now
from scrubjay.domain.scopes import Scope
from scrubjay.domain.text import parse_json, to_json
from scrubjay.engine.facts.queueing import DUE
from scrubjay.memory.facts.reinstatement import reinstate_predecessors
from scrubjay.memory.withdrawal import withdraw
from scrubjay.store import fact_queue, facts, messages, scopes
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.erasure import find, rewrite
from scrubjay.store.facts import FACTS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store, Tx

Editable = Literal["user_message", "system_message", "assistant_message", "reasoning_message"]


def _holds_text(kind: Editable) -> Callable[[Part], bool]:
    """Which parts make up what is shown as this kind of message. Attachments and other calls don't."""
    if kind == "reasoning_message":
        return lambda part: isinstance(part, Reasoning)
    return lambda part: (
        (isinstance(part, Text) and not part.attached) or (isinstance(part, ToolCall) and spoken_by(part) is not None)
    )


def _with_text(part: Part, text: str) -> Part:
    if isinstance(part, ToolCall):
        return replace(part, arguments=to_json(parse_json(part.arguments) | {"message": text}))
    # A provider's signature is for the reasoning as it was.
    return replace(part, text=text) if isinstance(part, Text) else Reasoning(text)


def edited(message: Message, kind: Editable, text: str) -> Message:
    if message.origin:
        raise Invalid("The server wrote that message. The system message comes from the instructions and blocks.")
    role = "assistant" if kind == "reasoning_message" else kind.removesuffix("_message")
    if message.role != role or not any(map(_holds_text(kind), message.parts)):
        raise Invalid(f"{message.id} has no text of the type {kind}.")
    return _rewritten(message, _holds_text(kind), text)


def _rewritten(message: Message, holds_text: Callable[[Part], bool], text: str) -> Message:
    places = [index for index, part in enumerate(message.parts) if holds_text(part)]
    parts = [
        _with_text(part, text) if index == places[0] else part
        for index, part in enumerate(message.parts)
        if index not in places[1:] or isinstance(part, ToolCall)  # its result needs it
    ]
    return replace(message, parts=tuple(parts), updated_at=now())


async def _edit_repeats(tx: Tx, run_id: str, old: Message, kind: Editable, text: str) -> None:
    """After a failure or a retry, the model reads an unlisted copy of the turn's input."""
    old_parts = list(filter(_holds_text(kind), old.parts))
    for copy in await messages.of_run(tx, run_id) if old.role != "assistant" else ():
        if copy.origin == "repeat" and all(part in copy.parts for part in old_parts):
            await MESSAGES.update(tx, _rewritten(copy, old_parts.__contains__, text))


def _requoted(fact: Fact, old: str, new: str) -> Fact:
    """A fact that a person corrected or deleted stays, so that it doesn't come back. Its quote may have moved."""
    quote = old[slice(*fact.quote_span)] if fact.quote_span else fact.quote
    start = new.find(quote) if quote else -1
    span = (start, start + len(quote)) if start >= 0 and fact.quote_span else None
    return replace(fact, quote=fact.quote if start >= 0 else "", quote_span=span)


async def _read_again(tx: Tx, scope: Scope, old: Message, new: Message) -> list[str]:
    """Drops the facts that came from the old text, and queues the new one. Returns those facts' ids."""
    dropped = []
    for fact in await facts.of_messages(tx, [old.id]):
        if fact.retracted_at:
            await FACTS.update(tx, _requoted(fact, old.own_text, new.own_text))
        else:
            await FACTS.delete(tx, fact.id)
            dropped.append(fact)
    await reinstate_predecessors(tx, dropped)
    if await fact_queue.requeue(tx, old.id):
        await fact_queue.lock_job(tx, scope)
        await fact_queue.postpone(tx, scope.id, 1, moment := micros(now()), 1, moment)
        tx.notify(DUE)
    return [fact.id for fact in dropped]


async def edit_message(store: Store, agent_id: str, message_id: str, kind: Editable, text: str) -> Message:
    """What agents made of the old text, such as a summary or a line in a block, stays."""
    seen = await MESSAGES.get(store, message_id)
    scope = await scopes.find(store, seen.scope_id or seen.agent_id)
    if scope is None or agent_id not in (scope.agent_id, seen.agent_id):
        raise MESSAGES.missing(message_id)

    async def work(tx: Tx) -> tuple[Message, list[str]]:
        # Locked in the order of a turn's commit and of fact extraction.
        holders = [await CONVERSATIONS.lock_if_exists(tx, id) for id in await find.conversations_with(tx, [seen.id])]
        await fact_queue.lock_job_if_exists(tx, scope.id)
        old = await MESSAGES.lock(tx, message_id)
        run = await RUNS.find(tx, old.run_id) if old.run_id else None
        waits = any(each and each.pending and each.pending.message_id == old.id for each in holders)
        if waits or (run and not run.finished):
            raise Conflict(f"Its turn, {old.run_id}, is not over. Wait for that, or cancel it.")
        new = edited(old, kind, text)
        if new.parts == old.parts:
            return old, []
        await MESSAGES.update(tx, new)
        await rewrite.unindex(tx, "messages", old.id)
        await rewrite.reindex(tx, old.id)
        if run:
            await _edit_repeats(tx, run.id, old, kind, text)
            await rewrite.clear_run(tx, run.id)
        return new, [old.id, *await _read_again(tx, scope, old, new)]

    message, outdated = await store.write(work)
    if outdated:
        await withdraw(store, scope, outdated)
    return message
