"""What the gateway's pieces share."""

from collections.abc import Sequence
from dataclasses import dataclass

from scrubjay.context.builder import ContextBuilder
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import ContextRequest, Delivery, Run, TurnOptions
from scrubjay.engine.engine import Engine
from scrubjay.gateway.settings import Settings
from scrubjay.gateway.worker import Clock
from scrubjay.store.sql import Store, Tx

_UNWATCHED = TurnOptions(background=True)


@dataclass(frozen=True, slots=True)
class Parts:
    store: Store  # the default project, to which the config's jobs, channels and webhooks belong
    settings: Settings
    contexts: ContextBuilder
    engine: Engine
    clock: Clock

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
