"""What a job's chat and the owner are told when the job starts failing.

A notice leaves out the error's own text, which may name hosts or accounts, or quote a user.
"""

from datetime import datetime

from scrubjay.domain.deliveries import OutboxItem
from scrubjay.domain.runs import Delivery, Run
from scrubjay.domain.schedules import Schedule, ScheduleRun
from scrubjay.domain.scopes import OWNER
from scrubjay.gateway.channels import access
from scrubjay.gateway.channels.notices import send_notice
from scrubjay.gateway.channels.owner import find_chat, owner_chats
from scrubjay.gateway.schedules import reminder_retries
from scrubjay.gateway.settings import GatewaySettings
from scrubjay.store.schedules import SCHEDULE_RUNS, SCHEDULES
from scrubjay.store.sql import Tx

HEARTBEAT_TRIES = 3  # a heartbeat's failure is reported only after this many in a row


async def run_failed(
    settings: GatewaySettings, tx: Tx, run: Run, entry: ScheduleRun, schedule: Schedule, problem: str, now: datetime
) -> str:
    """Tells the owner, or has a reminder tried again. Returns what the run's own delivery is to say, if anything."""
    if run.status == "cancelled":
        return ""
    if schedule.source == "agent" and entry.slot and not run.answers:
        if await reminder_retries.retry_later(tx, run, schedule, now):
            return ""
        if run.delivery and run.delivery.mode != "none":
            return reminder_retries.plain_text(schedule)
        first = not schedule.failures  # its tries have not been counted
    else:
        first = _starts_failing(schedule)
    if not first:
        return ""
    cause = problem if run.status == "completed" else f"The server's owner can look up {run.id}."
    chat = await _chat(settings, tx, schedule, run.delivery, now)
    await _tell_owner(settings, tx, schedule, cause if run.status == "completed" else "", chat, now)
    already_told = run.status == "failed" and run.answers
    return f"{_failure(schedule)} {cause}" if _is_chat(run.delivery) and not already_told else ""


async def never_started(
    settings: GatewaySettings, tx: Tx, schedule: Schedule, delivery: Delivery | None, now: datetime
) -> None:
    """Tells a job's chat and the owner of a failure that left no run."""
    if not _starts_failing(schedule):
        return
    if chat := await _chat(settings, tx, schedule, delivery, now):
        text = f"{_failure(schedule)} It could not start. The server's owner can look up {schedule.id}."
        await send_notice(tx, chat, text, now, schedule.audience)
    await _tell_owner(settings, tx, schedule, "It could not start.", chat, now)


async def key_ended(settings: GatewaySettings, tx: Tx, schedule: Schedule, now: datetime) -> None:
    if schedule.source == "api":  # an app can have thousands of reminders
        await _send(settings, tx, schedule, f"The job {_label(schedule)} is paused. {schedule.postponed}", None, now)


async def delivery_ended(settings: GatewaySettings, tx: Tx, item: OutboxItem, now: datetime) -> None:
    """Tells the owner of a result that did not arrive. Call it before the job's log is updated."""
    if item.status in ("pending", "delivered") or item.delivery.best_effort or not item.firing_id:
        return
    entry = await SCHEDULE_RUNS.find(tx, item.firing_id)
    schedule = await SCHEDULES.find(tx, entry.schedule_id) if entry and not entry.error else None
    if schedule and item.error != access.BLOCKED and _starts_failing(schedule):
        await _tell_owner(settings, tx, schedule, "Its result could not be delivered.", item.delivery, now)


def _is_chat(delivery: Delivery | None) -> bool:
    return delivery is not None and delivery.mode == "announce"


async def _chat(
    settings: GatewaySettings, tx: Tx, schedule: Schedule, delivery: Delivery | None, now: datetime
) -> Delivery | None:
    if delivery is None or not _is_chat(delivery) or (delivery.to is None and schedule.audience != OWNER):
        return None
    return await find_chat(settings, tx, schedule.agent_id, delivery, now)


async def _tell_owner(
    settings: GatewaySettings, tx: Tx, schedule: Schedule, cause: str, told: Delivery | None, now: datetime
) -> None:
    name = _label(schedule)
    failure = _failure(schedule) if schedule.heartbeat else f"The job {name} failed."
    text = " ".join(filter(None, [failure, cause, f"Its log has the cause: `scrubjay cron runs {schedule.id}`"]))
    await _send(settings, tx, schedule, text, told, now)


async def _send(
    settings: GatewaySettings, tx: Tx, schedule: Schedule, text: str, told: Delivery | None, now: datetime
) -> None:
    """Sends nothing if `told`, the job's own chat, is one of the owner's."""
    chats = await owner_chats(tx, settings, schedule.agent_id)
    if chats and not (told and any((told.channel, told.to) == (chat.channel, chat.to) for chat in chats)):
        await send_notice(tx, chats[0], text, now, schedule.audience)


def _label(schedule: Schedule) -> str:
    """A reminder's name is its text, which is private."""
    return schedule.id if schedule.source == "agent" else schedule.job.name or schedule.id


def _starts_failing(schedule: Schedule) -> bool:
    return schedule.failures + 1 == (HEARTBEAT_TRIES if schedule.heartbeat else 1)


def _failure(schedule: Schedule) -> str:
    if schedule.heartbeat:
        return f"My heartbeat failed {HEARTBEAT_TRIES} times in a row."
    return f"The job {schedule.job.name or schedule.id} failed."
