"""Keeps text that an operator took out of a block from reaching the model through older messages.

The stored messages stay as they are. What the model reads in their place is worked out when the system message is
rendered afresh, and is kept in the `MemoryView`, so the prompt's prefix is stable from then on.
"""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from scrubjay.domain import phrases
from scrubjay.domain.blocks import Block
from scrubjay.domain.conversations import MemoryView
from scrubjay.domain.errors import Malformed
from scrubjay.domain.messages import Message, Part, Reasoning, Text, ToolCall, ToolResult
from scrubjay.domain.records import micros
from scrubjay.domain.scopes import OWNER, Scope
from scrubjay.domain.text import parse_json, to_json
from scrubjay.store import blocks, removals, scoped_blocks, scopes
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.erasure import scope_contents
from scrubjay.store.erasure.find import AgentRecords
from scrubjay.store.sql import Sql, Store

REMOVED = "[removed]"
_OUTDATED = "Done. Your memory has changed since, and your memory blocks show how it reads now."
_EDITING_TOOLS = {
    *("memory", "memory_insert", "memory_replace", "memory_rethink", "memory_apply_patch"),
    *("core_memory_append", "core_memory_replace"),
}
_SEARCH_TOOLS = ("conversation_search", "archival_memory_search")
_NAMING_ARGUMENTS = frozenset(("label", "command", "path", "old_path", "new_path"))

Masks = dict[str, tuple[Part, ...]]


async def shows_removed_text(sql: Sql, agent_id: str, view: MemoryView, held: Sequence[Block]) -> bool:
    """Whether an operator has taken text out of a block that the view has shown, or taken the block away."""
    current = {block.id: block.prompt_epoch for block in held}
    changed = {id for id, removal in view.last_removals.items() if current.get(id) != removal}
    if not changed or not changed.isdisjoint(current):
        return bool(changed)
    return not changed <= await removals.detached_by_agent(sql, agent_id)


def apply_masks(window: Sequence[Message], masks: Mapping[str, tuple[Part, ...]]) -> Sequence[Message]:
    return [replace(m, parts=masks[m.id]) if m.id in masks else m for m in window] if masks else window


async def find_masks(
    sql: Sql, agent_id: str, held: Sequence[Block], window: Sequence[Message], until: int | None = None
) -> Masks:
    """What the model reads in place of each message that shows removed text. People's own words are left alone."""
    # A turn may write from a prompt that is older than the removal, so a message is as old as its turn.
    began: dict[str, int] = {}
    for message in window:
        began.setdefault(message.run_id or message.id, micros(message.created_at))
    written = [(m, began[m.run_id or m.id]) for m in window if m.role in ("assistant", "tool", "summary")]
    if not written:
        return {}
    earliest = min(at for _, at in written)
    within = [scope for id in {message.scope_id for message in window} - {""} if (scope := await scopes.find(sql, id))]
    for_owner = all(scope.audience == OWNER for scope in within)
    found = await removals.since(sql, agent_id, [block.id for block in held], earliest, for_owner=for_owner)
    for scope_id in {id for scope in within for id in scope.readable_ids}:
        found += await _removed_from_scope(sql, agent_id, scope_id, earliest)
    found.sort(key=lambda removal: removal.at)
    if not (found := [removal for removal in found if until is None or removal.at <= until]):
        return {}
    memory = "\n".join(block.text for block in held)
    kept = phrases.found_in(memory)
    removed_at = {phrase: removal.at for removal in found for phrase in removal.phrases - kept}

    def without_removed(moment: int, part: Part, text: str) -> str:
        # A number from outside the agent's memory is the same as a removed one only by chance.
        outside = isinstance(part, ToolResult) and part.name not in _SEARCH_TOOLS
        return phrases.mask(text, lambda phrase: removed_at.get(phrase, 0) > moment, REMOVED, keep_numbers=outside)

    masks: Masks = {}
    for message, moment in written:
        if moment < found[-1].at:
            parts = (_masked(part, partial(without_removed, moment, part), memory) for part in message.parts)
            if (shown := tuple(part for part in parts if part is not None)) != message.parts:
                masks[message.id] = shown
    return masks


async def _removed_from_scope(sql: Sql, agent_id: str, scope_id: str, after: int) -> list[removals.Removal]:
    """The scope's own values of deleted and detached blocks. They mask nothing in any other scope."""
    found = await removals.in_scope(sql, scope_id, after)
    for at, block in await scope_contents.detached_values(sql, agent_id, scope_id, after):
        found.append(removals.Removal(at, await blocks.phrases_ever(sql, block)))
    return found


async def without_removed_text(sql: Sql, agent_id: str, messages: Sequence[Message]) -> Sequence[Message]:
    """Messages of any conversations, without what their authors' prompts, or this agent's, would hide."""
    conversations = await CONVERSATIONS.by_ids(sql, {message.conversation_id for message in messages})
    groups: dict[tuple[Scope, str], set[str]] = {}
    for message in messages:
        conversation = conversations.get(message.conversation_id)
        scope = conversation.scope if conversation else await scopes.find(sql, message.scope_id or message.agent_id)
        for reader in (agent_id, message.agent_id):
            groups.setdefault((scope or Scope(agent_id), reader), set()).add(message.id)
    for (scope, reader), ids in groups.items():
        held = await scoped_blocks.visible(sql, scope, reader)
        messages = apply_masks(messages, await find_masks(sql, reader, held, [m for m in messages if m.id in ids]))
    return messages


def _masked(part: Part, mask: Callable[[str], str], memory: str) -> Part | None:
    """An edit may show any earlier state of a block, so of edits only what the blocks still hold is kept."""
    if isinstance(part, ToolCall) and part.name in _EDITING_TOOLS:
        return _with_arguments(part, partial(_lines_in, memory))
    if isinstance(part, ToolResult) and part.name in _EDITING_TOOLS:
        return part if part.text in memory else replace(part, text=_OUTDATED if part.ok else REMOVED)
    return masked_part(part, mask)


def masked_part(part: Part, mask: Callable[[str], str]) -> Part | None:
    match part:
        case ToolCall():
            return _with_arguments(part, mask)
        case Text() | ToolResult():
            return replace(part, text=mask(part.text))
        case Reasoning() if mask(part.text) != part.text:
            return None  # a provider refuses reasoning that no longer matches its signature
        case _:
            return part


def _lines_in(memory: str, text: str) -> str:
    return "\n".join(line if line.lstrip("+-").strip() in memory else REMOVED for line in text.split("\n"))


def _with_arguments(call: ToolCall, change: Callable[[str], str]) -> ToolCall:
    naming = _NAMING_ARGUMENTS if call.name in _EDITING_TOOLS else ()

    def changed(value: object) -> object:
        if isinstance(value, dict):
            return {key: each if key in naming else changed(each) for key, each in value.items()}
        if isinstance(value, list):
            return [changed(each) for each in value]
        text = value if isinstance(value, str) else to_json(value)
        if isinstance(value, str) or not naming:
            return value if (new := change(text)) == text else new
        return value

    try:
        given = parse_json(call.arguments)
        return call if (arguments := changed(given)) == given else replace(call, arguments=to_json(arguments))
    except (Malformed, RecursionError):
        return replace(call, arguments=change(call.arguments))


def _phrases_in(messages: Sequence[Message]) -> set[int]:
    """Every hash that masking would test for in the messages."""
    found: set[int] = set()

    def collect(text: str) -> str:
        found.update(phrases.found_in(text))
        return text

    for message in messages:
        for part in message.parts:
            _masked(part, collect, "")
    return found


async def drop_hashes(
    store: Store, searched: AgentRecords, block_ids: Sequence[str], redacted_ids: Collection[str], texts: Sequence[str]
) -> None:
    """Drops the hashes of the blocks that held a forgotten text, since a short secret can be guessed from its hash.

    All of such a block's hashes go, because a phrase can span the text's edge. The exception is a hash that still masks
    a stored message: it tells no more than that message does, and without it the model would read the text again.
    """
    stored = await removals.phrases_by_block(store, block_ids)
    forgotten = await asyncio.to_thread(phrases.found_in, "\n".join(texts)) if stored else set()
    unused = {id: hashes for id, hashes in stored.items() if hashes and (id in redacted_ids or hashes & forgotten)}
    if not unused:
        return
    readers = {*searched.agent_ids, *[agent_id for id in unused for agent_id in await removals.holders_ever(store, id)]}
    unshared = {id for id, block in (await blocks.BLOCKS.by_ids(store, unused)).items() if block.scope == "user"}
    audience = searched.audience if searched.audience or unshared == unused.keys() else None
    async for batch in (await AgentRecords.of(store, readers, audience)).written_messages():
        needed = await asyncio.to_thread(_phrases_in, batch)
        unused = {id: hashes - needed for id, hashes in unused.items()}
    for id, hashes in unused.items():
        await store.write(partial(removals.drop_phrases, block_id=id, dropped=hashes))
