"""What schedules, webhooks and channels all need in order to start a turn."""

from collections.abc import Sequence

from scrubjay.domain.errors import ScrubjayError
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import ContextRequest, Delivery, Run, TurnOptions
from scrubjay.engine.engine import Engine
from scrubjay.store.sql import Tx

_BACKGROUND = TurnOptions(background=True)


async def enqueue(
    engine: Engine,
    tx: Tx,
    request: ContextRequest,
    messages: Sequence[Message],
    delivery: Delivery | None,
    options: TurnOptions = _BACKGROUND,
    key: str | None = None,
    refusal: ScrubjayError | None = None,
) -> Run:
    """Queues a turn in `tx`. If the engine refuses it, the transaction can still go on."""
    async with tx.savepoint():
        return await engine.inbox.enqueue(tx, request, messages, options, delivery, key, refusal)
