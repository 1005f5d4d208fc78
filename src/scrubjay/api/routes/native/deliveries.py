"""The outbox's deliveries."""

from scrubjay.api.routing import Call, Router
from scrubjay.domain.deliveries import DeliveryStatus, OutboxItem
from scrubjay.domain.errors import Forbidden
from scrubjay.gateway.outbox.retry import retry
from scrubjay.letta.schedule_types import DeliveryJson
from scrubjay.letta.schedules import delivery_json
from scrubjay.store import outbox
from scrubjay.store.outbox import OUTBOX
from scrubjay.store.paging import Page
from scrubjay.store.sql import Tx

router = Router("/v1/deliveries")


@router.get()
async def list_deliveries(
    call: Call, page: Page, status: DeliveryStatus | None = None, agent_id: str | None = None, run_id: str | None = None
) -> list[DeliveryJson]:
    # The gateway's own notices hold pairing codes.
    found = await outbox.page(call.store, page, status, agent_id, run_id, with_notices=call.caller.admin)
    return [delivery_json(item) for item in found]


@router.post("/{delivery_id}/retry")
async def retry_delivery(call: Call, delivery_id: str) -> DeliveryJson:
    """Sends one that is `not-delivered` or `unknown` again. Only an admin may send to a chat."""
    gateway = call.node.gateway

    async def work(tx: Tx) -> OutboxItem:
        item = await OUTBOX.lock(tx, delivery_id)
        if item.kind == "chat" and not call.caller.admin:
            raise Forbidden("Only an admin may send to a chat channel.")
        return await retry(tx, gateway.settings, item, gateway.clock())

    return delivery_json(await call.store.write(work))
