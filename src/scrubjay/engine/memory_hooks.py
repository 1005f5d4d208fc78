"""Memory's part in a turn, in the shapes that the engine calls: a prompt section, recall and a finish hook."""

from collections.abc import Sequence

from scrubjay.context.run_context import RunContext
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import Run
from scrubjay.memory.recall.selection import Recalled, Request, recall
from scrubjay.memory.service import Memory
from scrubjay.store.sql import Store, Tx


async def folders_section(memory: Memory, store: Store, ctx: RunContext) -> str:
    return await memory.directories(store, ctx.scope, ctx.agent, ctx.context_window)


async def recall_memories(memory: Memory, store: Store, ctx: RunContext, window: Sequence[Message]) -> Recalled:
    request = Request(
        ctx.scope, ctx.agent, window, ctx.recall, ctx.context_window, ctx.timezone, not ctx.request.facts_off
    )
    return await recall(memory.search, store, request)


async def note_turn_end(memory: Memory, tx: Tx, run: Run, output: Sequence[Message]) -> None:
    memory.note_turn_end()
