"""What the gateway's pieces share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from scrubjay.context.builder import ContextBuilder
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import ContextRequest, Delivery, Run, TurnOptions
from scrubjay.engine.engine import Engine
from scrubjay.gateway.settings import Settings
from scrubjay.gateway.worker import Clock
from scrubjay.store.sql import Store, Tx

# Settled deliveries, updates seen, the logs of deleted schedules, and what only another config could deal with.
RECORDS_KEPT = timedelta(days=7)

_UNWATCHED = TurnOptions(background=True)


@dataclass(frozen=True, slots=True)
class Parts:
    store: Store  # the default project, to which the config's jobs, channels and webhooks belong
    settings: Settings
    contexts: ContextBuilder
    engine: Engine
    clock: Clock
    declared: set[str] = field(default_factory=set)  # ids of the schedules in this node's config

    async def agent(self, store: Store, reference: str | None) -> Agent:
        reference = reference or self.contexts.default_agent
        if not reference:
            raise Invalid("Name an agent: the config has none to serve as the default.")
        return await self.contexts.find_agent(store, reference)

    async def enqueue(
        self,
        tx: Tx,
        request: ContextRequest,
        messages: Sequence[Message],
        delivery: Delivery | None,
        options: TurnOptions = _UNWATCHED,
        key: str | None = None,
    ) -> Run:
        """Accepts a turn in `tx`. If that is refused, the transaction can still go on."""
        async with tx.savepoint():
            return await self.engine.enqueue(tx, request, messages, options, delivery, key)
