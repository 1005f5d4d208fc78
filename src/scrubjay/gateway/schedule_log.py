"""A schedule's log, which has one entry (a ScheduleRun) for each time that it came due or was run by hand."""

from datetime import datetime

from msgspec.structs import replace

from scrubjay.domain import timing
from scrubjay.domain.deliveries import OutboxItem
from scrubjay.domain.errors import Malformed
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import Run
from scrubjay.domain.schedules import Schedule, ScheduleRun, after_outcome, planned
from scrubjay.store import schedules
from scrubjay.store.messages import MESSAGES
from scrubjay.store.schedules import SCHEDULE_RUNS, SCHEDULES
from scrubjay.store.sql import Tx

DONE_KEPT = 100  # one-time jobs of each agent

_SCHEDULED = ("cron", "heartbeat")


def new_entry(schedule: Schedule, slot: datetime | None, now: datetime) -> ScheduleRun:
    return ScheduleRun(
        id=new_id("firing"),
        created_at=now,
        schedule_id=schedule.id,
        agent_id=schedule.agent_id,
        audience=schedule.audience,
        name=schedule.job.name,
        number=schedule.firings + 1,
        slot=slot,
    )


async def record(tx: Tx, schedule: Schedule, entry: ScheduleRun) -> ScheduleRun:
    """Adds the entry to the log, and moves the schedule on to its next slot."""
    now = entry.created_at
    schedule = replace(
        schedule, firings=entry.number, last_firing_id=entry.id, last_run_id=entry.run_id or schedule.last_run_id
    )
    if entry.slot:
        at = schedule.job.at
        schedule = replace(schedule, last_slot=timing.moment(at) if at else entry.slot)
        try:
            schedule = planned(schedule, now)
        except Malformed as error:  # its zone is gone, or it has no slot left
            schedule = replace(schedule, next_at=None, paused=True, postponed=str(error))
    await SCHEDULES.update(tx, schedule)
    await schedules.log(tx, entry)
    return entry if entry.status == "running" else await conclude(tx, entry, now)


async def request_dropped(tx: Tx, run_id: str, now: datetime) -> None:
    """Fails the entry of a run whose wait for approval was ended by a reset or a deletion."""
    if entry := await schedules.entry_of_run(tx, run_id):
        problem = "The conversation was reset or deleted while a tool call waited for approval."
        await conclude(tx, replace(entry, error=problem, summary=None), now)


async def entry_for(tx: Tx, run: Run) -> ScheduleRun | None:
    """The run's log entry. A run that answers an approval request takes over the entry of the run that asked."""
    asked = await MESSAGES.find(tx, run.answers) if run.answers else None
    if asked and asked.run_id and (entry := await schedules.entry_of_run(tx, asked.run_id)):
        return entry
    return await schedules.entry_of_run(tx, run.id) if asked or run.request.entry in _SCHEDULED else None


def with_delivery(entry: ScheduleRun, item: OutboxItem) -> ScheduleRun:
    if item.status != "delivered" and not item.delivery.best_effort:
        entry = replace(entry, error=entry.error or item.error)
    return replace(entry, delivery_status=item.status, delivery_error=item.error)


async def delivery_settled(tx: Tx, item: OutboxItem, now: datetime) -> None:
    entry = await SCHEDULE_RUNS.find(tx, item.firing_id) if item.firing_id else None
    if entry and entry.run_id == item.run_id:  # else it carried an approval request that has been answered since
        await conclude(tx, with_delivery(entry, item), now)


async def delivery_reopened(tx: Tx, item: OutboxItem) -> None:
    """`item` is as it was when it failed."""
    entry = await SCHEDULE_RUNS.find(tx, item.firing_id) if item.firing_id else None
    if entry and entry.run_id == item.run_id:
        error = None if entry.error == item.error else entry.error
        entry = replace(entry, status="delivering", error=error, delivery_status="pending", delivery_error=None)
        await SCHEDULE_RUNS.update(tx, replace(entry, ended_at=None))


async def conclude(tx: Tx, entry: ScheduleRun, now: datetime) -> ScheduleRun:
    """Closes a log entry. Its schedule backs off after an error, and a one-time schedule ends."""
    schedule = await SCHEDULES.lock_if_exists(tx, entry.schedule_id)
    if entry.error:
        entry = replace(entry, status="error")
    elif entry.run_id:
        entry = replace(entry, status="waiting" if entry.stop_reason == "requires_approval" else "ok")
    entry = replace(entry, ended_at=now)
    await SCHEDULE_RUNS.update(tx, entry)
    if schedule is None or entry.status == "waiting":
        return entry
    if schedule.retries and schedule.postponed:  # a reminder that will be tried again
        return entry
    arrived = entry.delivery_status == "delivered" or (
        schedule.for_terminal and entry.delivery_status != "not-requested"
    )
    failed = entry.status == "error" and not (schedule.source == "agent" and arrived)
    schedule = after_outcome(replace(schedule, retries=0), failed=failed, now=now)
    if entry.delivery_status == "not-delivered":
        schedule = replace(schedule, last_alert=None)  # nobody has seen it, so it is no repeat next time
    if schedule.job.at is not None and entry.slot and schedule.next_at is None:
        await _end(tx, schedule, now, succeeded=entry.status != "skipped" and not failed)
    else:
        await SCHEDULES.update(tx, schedule)
    return entry


async def _end(tx: Tx, schedule: Schedule, now: datetime, *, succeeded: bool) -> None:
    """After a one-time schedule's slot. One from the config has to stay, or the next start would add it again."""
    if schedule.from_config:
        await SCHEDULES.update(tx, replace(schedule, done_at=now if succeeded else None))
    elif not succeeded:
        await SCHEDULES.update(tx, replace(schedule, job=replace(schedule.job, enabled=False), paused=True))
    elif schedule.source != "api" or schedule.job.delete_after_run:
        await SCHEDULES.delete(tx, schedule.id)
    else:
        await SCHEDULES.update(
            tx, replace(schedule, job=replace(schedule.job, enabled=True), paused=False, done_at=now)
        )
        done = [each for each in await schedules.idle_jobs(tx, schedule.agent_id) if each.is_disposable]
        for old in sorted(done, key=lambda each: each.done_at or now)[:-DONE_KEPT]:
            await SCHEDULES.delete(tx, old.id)
