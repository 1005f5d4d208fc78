"""Makes, forks and deletes conversations, inside the caller's transaction."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from scrubjay.domain.blocks import Block
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Busy, Invalid, NotFound
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Json, new_id, now
from scrubjay.domain.scopes import Scope, derived_id
from scrubjay.engine.open_calls import open_calls
from scrubjay.store import blocks, conversations, messages, prompts, runs, scoped_blocks, scopes
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import Tx


async def create_conversation(
    tx: Tx, conversation: Conversation, *, isolated_labels: Sequence[str] = (), author: str = ""
) -> Conversation:
    """Stores the conversation, with private copies of the labelled blocks. Its log starts with the system message."""
    if isolated_labels:
        visible = await scoped_blocks.visible(tx, conversation.scope, conversation.agent_id)
        held = {block.label: block for block in visible}
        if unknown := [label for label in isolated_labels if label not in held]:
            raise Invalid(f"The agent has no block labelled {unknown[0]!r}. Its labels: {', '.join(held) or 'none'}.")
        copies = await _copy_blocks(tx, [held[label] for label in dict.fromkeys(isolated_labels)], author)
        conversation = replace(conversation, isolated_block_ids=copies)
    await conversations.insert(tx, conversation, _system_message(conversation))
    return conversation


def borrowing(agent_id: str, scope: Scope, id: str) -> Conversation:
    """A new conversation in which the agent works in a scope that it was not opened with."""
    return Conversation(
        id=id,
        agent_id=agent_id,
        audience=scope.audience,
        scope_agent_id=scope.agent_id,
        isolation=scope.isolation,
        isolated_block_ids=scope.isolated_block_ids,
    )


def borrowed_conversation_id(agent_id: str, scope: Scope) -> str:
    return derived_id("conv", agent_id, scope.id, *scope.isolated_block_ids)


async def borrowed_conversation(tx: Tx, agent_id: str, scope: Scope) -> Conversation:
    """The agent's lasting conversation in another's scope, locked. It is made at its first use."""
    id = borrowed_conversation_id(agent_id, scope)
    if not await CONVERSATIONS.find(tx, id):
        await scopes.lock(tx, scope)  # so two first uses make one conversation
    return await CONVERSATIONS.lock_if_exists(tx, id) or await create_conversation(tx, borrowing(agent_id, scope, id))


async def fork_conversation(
    tx: Tx, source_id: str, *, up_to: str | None = None, hidden: bool = False, author: str = ""
) -> Conversation:
    """A new conversation that shares the source's window, or that window as far as the message `up_to`.

    It gets copies of the source's isolated blocks.
    """
    source = await CONVERSATIONS.lock(tx, source_id)
    rows = await conversations.context_around(tx, source.id, up_to)
    if rows is None:
        raise NotFound(f"Message {up_to} is not in this conversation.")
    window = {seq: MESSAGES.load(tx, (data,)) for seq, data in rows}
    # The fork's system message shows the blocks as they are now, so notes about earlier changes would mislead.
    shared = {message.id for message in _forkable(list(window.values()), up_to) if message.origin != "note"}
    copies = await _copy_blocks(tx, (await blocks.BLOCKS.by_ids(tx, own_block_ids(source))).values(), author)
    fork = Conversation(
        id=new_id("conv"),
        agent_id=source.agent_id,
        audience=source.audience,
        scope_agent_id=source.scope_agent_id,
        isolation=source.scope.isolation,
        active_agent_id=source.active_agent_id,
        stack=source.stack,
        hidden=hidden,
        has_long_documents=source.has_long_documents,
        model=source.model,
        model_settings=source.model_settings,
        context_window=source.context_window,
        isolated_block_ids=source.isolated_block_ids if source.scope_agent_id else copies,
    )
    await conversations.insert(tx, fork, _system_message(fork))
    await conversations.share(tx, fork.id, [seq for seq, message in window.items() if message.id in shared])
    return fork


def own_block_ids(conversation: Conversation) -> tuple[str, ...]:
    """One that works in another agent's scope only borrows that scope's isolated copies."""
    return () if conversation.scope_agent_id else conversation.isolated_block_ids


async def delete_conversation(tx: Tx, conversation_id: str) -> None:
    """Removes it with its runs, its isolated blocks and the messages that no fork shares. Cancel its runs first."""
    conversation = await CONVERSATIONS.lock(tx, conversation_id)
    await conversations.delete_own_messages(tx, conversation.id)
    for block_id in await blocks.BLOCKS.by_ids(tx, own_block_ids(conversation)):
        await blocks.BLOCKS.delete(tx, block_id)
    await CONVERSATIONS.delete(tx, conversation.id)


async def keep_in_context(tx: Tx, conversation_id: str, message_ids: Sequence[str]) -> None:
    """Takes all other messages out of the window. None can be brought back, and no call can lose its result."""
    conversation = await CONVERSATIONS.lock(tx, conversation_id)
    listed = (await conversations.context_ids(tx, [conversation.id]))[conversation.id]
    kept = {listed[0], *message_ids}
    if absent := kept - set(listed):
        raise Invalid(f"message_ids can only remove messages from the context, and {min(absent)} is not in it.")
    if len(kept) == len(listed):
        return
    if queue := await runs.queue_of(tx, conversation.id):
        raise Busy(conversation.id, queue[0].run_id)
    window = await messages.in_window(tx, conversation.id)
    left = [message for message in window if message.id in kept]
    if conversation.pending or _unpaired(left) - _unpaired([m for m in window if m.origin != "repeat"]):
        raise Invalid("message_ids must keep each tool call together with its result, and none may await approval.")
    await messages.evict(tx, conversation, [message.id for message in window if message.id not in kept])
    await prompts.drop_views(tx, conversation.id)


def _unpaired(window: Sequence[Message]) -> set[str]:
    """A call can be without its result already, if a provider refused that."""
    calls = {call.id for message in window for call in message.calls}
    return calls ^ {result.call_id for message in window if message.role == "tool" for result in message.results}


def _forkable(window: list[Message], up_to: str | None) -> list[Message]:
    """The window as far as a message and the results of its calls. It stops short of a call that has no result yet."""
    end = next((index + 1 for index, message in enumerate(window) if message.id == up_to), len(window))
    while end < len(window) and window[end].role in ("tool", "approval"):
        end += 1
    if still_open := open_calls(window[:end]):
        end = window.index(still_open[0])
    # A summary stands for what came before the window, though it is logged later.
    return window[:end] + [message for message in window[end:] if message.role == "summary"]


def _system_message(conversation: Conversation) -> Message:
    # With no text of its own, it is rendered whenever it is listed.
    return Message(
        id=conversations.system_message_id(conversation.id),
        created_at=conversation.created_at,
        role="system",
        parts=(),
        origin="prompt",
        agent_id=conversation.agent_id,
        conversation_id=conversation.id,
    )


async def _copy_blocks(tx: Tx, originals: Iterable[Block], author: str) -> tuple[str, ...]:
    own: Json = {"updated_at": None, "version": 1, "hidden": True, "scope": "user", "scope_id": None, "source_id": None}
    copies = [replace(block, id=new_id("block"), created_at=now(), **own) for block in originals]
    for copy in copies:
        await blocks.insert(tx, copy, author)
    return tuple(copy.id for copy in copies)
