"""Joins search, files and sleep-time agents to the turn."""

from collections.abc import Sequence

from scrubjay.agents.sleeptime import count_turn
from scrubjay.context.run_context import RunContext
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import Run
from scrubjay.engine.engine import Engine
from scrubjay.memory.recall import recall
from scrubjay.memory.service import Memory
from scrubjay.store.sql import Store, Tx
from scrubjay.tools.file_tools import file_tools
from scrubjay.tools.search_tools import search_tools
from scrubjay.tools.toolbox import Toolbox


def wire_memory(memory: Memory, engine: Engine, toolbox: Toolbox) -> None:
    async def directories(store: Store, ctx: RunContext) -> str:
        return await memory.directories(store, ctx.agent, ctx.context_window)

    async def recalled(store: Store, ctx: RunContext, message: Message) -> str:
        return await recall(memory.search, store, ctx.agent.id, message, ctx.recall, shared=ctx.request.shared)

    async def finished(tx: Tx, run: Run, produced: Sequence[Message]) -> None:
        memory.note_turn_end()
        await count_turn(engine, tx, run)

    toolbox.register(*search_tools(memory.search), *file_tools(memory))
    engine.parts.prompt_sections.append(directories)
    engine.parts.recall = recalled
    engine.on_finish(finished)
