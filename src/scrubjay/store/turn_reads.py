"""What each part of a plain turn reads, so that PostgreSQL can answer it in one round trip. See `ahead`."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.runs import Run
from scrubjay.store import files, groups, messages, prompts, runs, scoped_blocks
from scrubjay.store.ahead import Optimistic, read_ahead
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.sql import Sql, Store, Tx

T = TypeVar("T")


def accepting(run: Run, work: Callable[[Tx], Awaitable[T]]) -> Callable[[Tx], Awaitable[T]]:
    async def reads(sql: Sql) -> None:
        await CONVERSATIONS.find(sql, run.conversation_id)
        await runs.queue_of(sql, run.conversation_id)
        if run.key:
            await runs.with_key(sql, run.conversation_id, run.key)

    return Optimistic(work, run.conversation_id, reads) if run.conversation_id else work


async def for_prompt(store: Store, conversation: Conversation, agent_id: str) -> Store:
    async def reads(sql: Sql) -> None:
        await messages.in_window(sql, conversation.id)
        await scoped_blocks.visible(sql, conversation.scope, agent_id)
        await prompts.view_of(sql, conversation.id, agent_id)
        await files.folders_of(sql, agent_id)

    return await read_ahead(store, reads)


def committing(run: Run, work: Callable[[Tx], Awaitable[T]]) -> Callable[[Tx], Awaitable[T]]:
    async def reads(sql: Sql) -> None:
        await CONVERSATIONS.find(sql, run.conversation_id)
        await groups.sleeptime_of(sql, run.agent_id)
        await runs.has_others(sql, run)

    return Optimistic(work, run.conversation_id, reads)
