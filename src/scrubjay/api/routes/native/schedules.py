"""Schedules and their logs. A schedule is named by id or by name."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TypedDict

import msgspec
from msgspec.structs import replace

from scrubjay.api.responses import SuccessJson
from scrubjay.api.routing import Call, Router, convert
from scrubjay.domain.errors import Forbidden, Invalid
from scrubjay.domain.records import Json, is_id
from scrubjay.domain.schedules import Job, Schedule
from scrubjay.domain.scopes import OWNER, user_of
from scrubjay.gateway.schedules import planner, terminal
from scrubjay.gateway.schedules.destination import delivery_of
from scrubjay.letta.schedule_types import ScheduleJson, ScheduleRunJson
from scrubjay.letta.schedules import redacted_url, schedule_json, schedule_run_json
from scrubjay.store import schedules as schedule_store
from scrubjay.store.agents import AGENTS
from scrubjay.store.paging import Page
from scrubjay.store.schedules import SCHEDULE_RUNS, SCHEDULES, resolve

router = Router("/v1")

_TIMINGS = ("at", "every", "cron")


class ReminderJson(TypedDict):
    run_id: str | None
    text: str


class RemindersJson(TypedDict):
    reminders: Sequence[ReminderJson]
    next_in: float | None


async def _shown(call: Call, found: Sequence[Schedule]) -> list[ScheduleJson]:
    last = await SCHEDULE_RUNS.by_ids(call.store, (each.last_firing_id for each in found if each.last_firing_id))
    agents, shown = await AGENTS.by_ids(call.store, {each.agent_id for each in found}), []
    for each in found:
        own = None
        with suppress(KeyError, Invalid):  # the agent was just deleted, or its profile is wrong
            own = call.node.directory.settings_of(agents[each.agent_id]).keys.profile.delivery
        destination = await delivery_of(call.store, call.node.gateway.settings, each, own)
        shown.append(schedule_json(each, last.get(each.last_firing_id or ""), destination))
    return shown


def _patched(old: Schedule, changes: Json) -> Job:
    fields = msgspec.to_builtins(old.job) | {"agent": old.agent_id}
    if any(changes.get(key) is not None for key in _TIMINGS):
        fields |= dict.fromkeys(_TIMINGS if changes.get("cron") else (*_TIMINGS, "stagger"))
    job = convert(fields | changes, Job)
    if job.user_id != old.job.user_id:
        raise Invalid("A job's user_id can't be changed. Add another job.")
    was, now = old.job.delivery, job.delivery
    # A form sends back what it was shown.
    if was and now and was.mode == "webhook" and now.to == redacted_url(str(was.to)):
        return replace(job, delivery=replace(now, to=was.to))
    return job


@router.get("/schedules", users=True)
async def list_schedules(
    call: Call, page: Page, agent_id: str | None = None, source: str | None = None
) -> list[ScheduleJson]:
    """Each with its next and its last run. Listing changes nothing."""
    return await _shown(call, await schedule_store.page(call.store, page, agent_id, source, call.audience))


@router.post("/schedules", users=True)
async def create_schedule(call: Call, body: Job) -> ScheduleJson:
    job = replace(body, user_id=user_of(call.audience or OWNER))
    schedule = await call.node.planner.draft(call.store, job, admin=call.caller.admin)
    schedule = replace(schedule, key_id=call.caller.key_id)
    return (await _shown(call, [await call.store.write(lambda tx: planner.add(tx, schedule))]))[0]


@router.get("/schedules/{schedule}")
async def retrieve_schedule(call: Call, schedule: str) -> ScheduleJson:
    return (await _shown(call, [await resolve(call.store, schedule)]))[0]


@router.patch("/schedules/{schedule}", users=True)
async def update_schedule(call: Call, schedule: str, body: Json) -> ScheduleJson:
    """Takes any keys of a job. `{"enabled": false}` alone pauses any schedule, even one from the config."""
    gateway, old = call.node.gateway, await resolve(call.store, schedule)
    if call.audience not in (None, old.audience):
        raise SCHEDULES.missing(schedule)
    if body.keys() - {"user_id"} == {"enabled"}:
        paused = not convert(body["enabled"], bool, "enabled")
        new = await call.store.write(
            lambda tx: planner.set_paused(tx, old.id, paused, call.caller.key_id, gateway.clock())
        )
    else:
        planner.check_editable(old)
        if not (call.caller.admin or old.public_only):
            raise Forbidden("Only an admin may edit an admin's schedule.")
        draft = await gateway.planner.draft(call.store, _patched(old, body), admin=call.caller.admin)
        draft = replace(draft, key_id=call.caller.key_id)
        new = await call.store.write(lambda tx: planner.change(tx, old.id, draft))
    return (await _shown(call, [new]))[0]


@router.delete("/schedules/{schedule}")
async def delete_schedule(call: Call, schedule: str) -> SuccessJson:
    found = await resolve(call.store, schedule)
    await call.store.write(lambda tx: planner.remove(tx, found.id))
    return {"success": True}


@router.post("/schedules/{schedule}/run")
async def run_schedule(call: Call, schedule: str, only_if_due: bool = False) -> ScheduleRunJson | None:
    """Runs it now and leaves its slots alone. With `only_if_due`, fires its slot if that has come, else gives null."""
    scheduler, found = call.node.scheduler, await resolve(call.store, schedule)
    start = scheduler.fire_if_due if only_if_due else partial(scheduler.run_now, key_id=call.caller.key_id)
    run = await start(call.store, found.id)
    return schedule_run_json(run) if run else None


@router.get("/schedules/{schedule}/runs")
async def list_runs_of_schedule(call: Call, schedule: str, page: Page) -> list[ScheduleRunJson]:
    """By id, it also finds the log of a schedule that has been deleted."""
    id = schedule if is_id("schedule", schedule) else (await resolve(call.store, schedule)).id
    return [schedule_run_json(each) for each in await schedule_store.page_runs(call.store, page, schedule_id=id)]


@router.get("/schedule-runs")
async def list_schedule_runs(call: Call, page: Page, agent_id: str | None = None) -> list[ScheduleRunJson]:
    return [schedule_run_json(each) for each in await schedule_store.page_runs(call.store, page, agent_id=agent_id)]


@router.get("/schedule-runs/{firing_id}")
async def retrieve_schedule_run(call: Call, firing_id: str) -> ScheduleRunJson:
    return schedule_run_json(await SCHEDULE_RUNS.get(call.store, firing_id))


@router.post("/agents/{agent_id}/reminders/collect")
async def collect_reminders(call: Call, agent_id: str) -> RemindersJson:
    """Takes the replies of reminders that were set in the terminal, so that they go to no chat.

    `next_in` is the seconds until there may be another.
    """
    agent, now = await AGENTS.get(call.store, agent_id), call.node.gateway.clock()
    next_in = await terminal.seconds_to_next(call.store, agent.id, now)  # first, or one that ends now would be missed
    items = await terminal.collect(call.store, agent.id, now)
    return {"reminders": [{"run_id": item.run_id, "text": item.text} for item in items], "next_in": next_in}
