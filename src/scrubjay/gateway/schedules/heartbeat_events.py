"""Events that wait for an agent's next heartbeat, instead of starting a turn of their own."""

from contextlib import suppress

from scrubjay.domain.errors import ApprovalPending, Busy, TooMany
from scrubjay.domain.messages import new_message
from scrubjay.domain.runs import ContextRequest
from scrubjay.engine.engine import Engine
from scrubjay.gateway.channels.owner import default_delivery
from scrubjay.gateway.schedules import heartbeats
from scrubjay.gateway.settings import GatewaySettings
from scrubjay.gateway.turns import enqueue
from scrubjay.store import backlog, schedules
from scrubjay.store.sql import Tx


async def leave_for_heartbeat(tx: Tx, agent_id: str, text: str) -> bool:
    """False if no heartbeat is coming, or too much waits for it. The event then needs a turn of its own."""
    coming = await schedules.heartbeat_of(tx, agent_id)
    if not coming or await backlog.count_lines(tx, agent_id, heartbeats.EVENTS) >= heartbeats.MAX_EVENTS:
        return False
    await backlog.hold_line(tx, agent_id, heartbeats.EVENTS, text)
    return True


async def run_stranded_events(engine: Engine, settings: GatewaySettings, tx: Tx) -> None:
    """Gives a turn to the events that wait for a heartbeat which has since been paused or removed."""
    for agent_id in await backlog.agents_with_lines(tx, heartbeats.EVENTS):
        if await schedules.heartbeat_of(tx, agent_id):
            continue
        with suppress(Busy, TooMany, ApprovalPending):
            async with tx.savepoint():
                if events := await backlog.take_lines(tx, agent_id, heartbeats.EVENTS):
                    message = new_message("user", heartbeats.with_events(events, "").strip())
                    delivery = await default_delivery(tx, settings, agent_id)
                    await enqueue(engine, tx, ContextRequest(agent_id, entry="heartbeat"), [message], delivery)
