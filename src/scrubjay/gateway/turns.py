"""What schedules, webhooks and channels all need in order to start a turn."""

from collections.abc import Sequence

from scrubjay.context.directory import AgentDirectory
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import ContextRequest, Delivery, Run, TurnOptions
from scrubjay.engine.engine import Engine
from scrubjay.store.sql import Store, Tx

_BACKGROUND = TurnOptions(background=True)


async def agent_or_default(directory: AgentDirectory, store: Store, reference: str | None) -> Agent:
    reference = reference or directory.default_agent
    if not reference:
        raise Invalid("Name an agent: the config has none to serve as the default.")
    return await directory.find(store, reference)


async def enqueue(
    engine: Engine,
    tx: Tx,
    request: ContextRequest,
    messages: Sequence[Message],
    delivery: Delivery | None,
    options: TurnOptions = _BACKGROUND,
    key: str | None = None,
) -> Run:
    """Queues a turn in `tx`. If the engine refuses it, the transaction can still go on."""
    async with tx.savepoint():
        return await engine.inbox.enqueue(tx, request, messages, options, delivery, key)
