"""The SDK's `agents.schedule`: messages that join the agent's own history later."""

from collections.abc import Sequence
from datetime import datetime
from typing import TypedDict

from msgspec.structs import replace

from scrubjay.api.responses import SuccessJson
from scrubjay.api.routing import Call, Router
from scrubjay.api.turns import check_callback_url
from scrubjay.domain.errors import Malformed
from scrubjay.domain.records import from_micros
from scrubjay.domain.schedules import Job, Schedule
from scrubjay.domain.scopes import OWNER, user_of
from scrubjay.gateway.schedules import planner
from scrubjay.letta.message_input import messages_from
from scrubjay.letta.schedule_types import ScheduledMessageJson
from scrubjay.letta.schedules import ScheduledMessageCreate, scheduled_message_json
from scrubjay.store import schedules as schedule_store
from scrubjay.store.agents import AGENTS
from scrubjay.store.paging import Page
from scrubjay.store.schedules import SCHEDULES

router = Router("/v1/agents/{agent_id}/schedule")


class ScheduledJson(TypedDict):
    id: str
    next_scheduled_at: datetime | None


class ScheduledMessagePageJson(TypedDict):
    scheduled_messages: Sequence[ScheduledMessageJson]
    has_next_page: bool


def _job(agent_id: str, body: ScheduledMessageCreate, text: str) -> Job:
    when = body.schedule
    steps = int(body.max_steps or 50)
    job = Job(agent=agent_id, message=text.strip() or "(no text)", session="main", tz="UTC", max_steps=steps)
    if when.type == "recurring" and when.cron_expression is not None:
        return replace(job, cron=when.cron_expression, stagger="0s")
    if when.type == "one-time" and when.scheduled_at is not None:
        return replace(job, at=from_micros(round(when.scheduled_at * 1000)))
    raise Malformed("A one-time schedule needs `scheduled_at`, and a recurring one needs `cron_expression`.")


async def _get(call: Call, agent_id: str, id: str) -> Schedule:
    schedule = await SCHEDULES.get(call.store, id)
    if schedule.agent_id != agent_id or schedule.source != "message" or call.audience not in (None, schedule.audience):
        raise SCHEDULES.missing(id)
    return schedule


@router.post(users=True)
async def schedule_message(call: Call, agent_id: str, body: ScheduledMessageCreate) -> ScheduledJson:
    await AGENTS.get(call.store, agent_id)
    messages = tuple(messages_from(body.messages))
    if any(message.role == "approval" for message in messages):
        raise Malformed("An approval can't be scheduled.")
    if body.callback_url is not None:
        await check_callback_url(call, body.callback_url)
    job, shown = _job(agent_id, body, messages[-1].text), body.include_return_message_types
    job = replace(job, user_id=user_of(call.audience or OWNER))
    schedule = replace(
        await call.node.planner.draft(call.store, job, admin=call.caller.admin),
        source="message",
        key_id=call.caller.key_id,
        messages=messages,
        callback_url=body.callback_url,
        view={"include_return_message_types": shown} if shown else {},
    )
    await call.store.write(lambda tx: planner.add(tx, schedule))
    return {"id": schedule.id, "next_scheduled_at": schedule.next_at}


@router.get(users=True)
async def list_scheduled_messages(
    call: Call, agent_id: str, page: Page = Page(order="asc")
) -> ScheduledMessagePageJson:
    await AGENTS.get(call.store, agent_id)
    longer = replace(page, limit=page.limit + 1)
    found = await schedule_store.page(call.store, longer, agent_id, "message", call.audience)
    shown = [scheduled_message_json(schedule) for schedule in found[: page.limit]]
    return {"scheduled_messages": shown, "has_next_page": len(found) > page.limit}


@router.get("/{scheduled_message_id}", users=True)
async def retrieve_scheduled_message(call: Call, agent_id: str, scheduled_message_id: str) -> ScheduledMessageJson:
    return scheduled_message_json(await _get(call, agent_id, scheduled_message_id))


@router.delete("/{scheduled_message_id}", users=True)
async def delete_scheduled_message(call: Call, agent_id: str, scheduled_message_id: str) -> SuccessJson:
    schedule = await _get(call, agent_id, scheduled_message_id)
    await call.store.write(lambda tx: planner.remove(tx, schedule.id))
    return {"success": True}
