"""Where a job's reply goes."""

from scrubjay.domain.runs import Delivery
from scrubjay.domain.schedules import Schedule
from scrubjay.domain.scopes import OWNER
from scrubjay.gateway.channels.owner import default_delivery
from scrubjay.gateway.settings import GatewaySettings
from scrubjay.store import schedules
from scrubjay.store.sql import Sql


async def heartbeat_delivery(sql: Sql, settings: GatewaySettings, agent_id: str) -> Delivery | None:
    """Where an event's turn in the main session reports to."""
    heartbeat = await schedules.heartbeat_of(sql, agent_id)
    if heartbeat and (target := heartbeat.job.delivery):
        return target.delivery() if target.mode != "none" else None
    return await default_delivery(sql, settings, agent_id)


async def delivery_of(sql: Sql, settings: GatewaySettings, schedule: Schedule, own: Delivery | None) -> Delivery | None:
    """`own` is the agent's default delivery."""
    if schedule.job.delivery:
        return schedule.job.delivery.delivery()
    if schedule.audience != OWNER:  # the agent's chat and the owner's are not this user's
        return own if own and own.mode == "webhook" else None
    if own or schedule.public_only or schedule.messages or schedule.source == "agent":
        return own
    if schedule.job.session == "isolated":
        return await default_delivery(sql, settings, schedule.agent_id)
    return await heartbeat_delivery(sql, settings, schedule.agent_id)
