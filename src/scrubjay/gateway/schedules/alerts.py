"""What a job's chat is told when the job starts failing."""

from datetime import datetime

from scrubjay.domain.runs import Delivery, Run
from scrubjay.domain.schedules import Schedule
from scrubjay.gateway.channels import access
from scrubjay.gateway.settings import GatewaySettings
from scrubjay.store.sql import Tx

HEARTBEAT_TRIES = 3  # a heartbeat's failure is reported only after this many in a row


def failure_alert(run: Run, schedule: Schedule, problem: str) -> str:
    """The notice for a job's first failure. It leaves out the error's text, which may name hosts or accounts."""
    to_chat = run.delivery and run.delivery.mode == "announce"
    already_told = run.status == "cancelled" or (run.status == "failed" and run.answers)
    if not to_chat or already_told or not _starts_failing(schedule):
        return ""
    cause = problem if run.status == "completed" else f"The server's owner can look up {run.id}."
    return f"{_failure(schedule)} {cause}"


def _starts_failing(schedule: Schedule) -> bool:
    return schedule.failures + 1 == (HEARTBEAT_TRIES if schedule.heartbeat else 1)


def _failure(schedule: Schedule) -> str:
    if schedule.heartbeat:
        return f"My heartbeat failed {HEARTBEAT_TRIES} times in a row."
    return f"The job {schedule.job.name or schedule.id} failed."


async def never_started(
    settings: GatewaySettings, tx: Tx, schedule: Schedule, delivery: Delivery | None, now: datetime
) -> None:
    """Tells a job's chat of a failure that left no run."""
    if delivery is None or delivery.mode != "announce" or not _starts_failing(schedule):
        return
    if delivery.to is None and schedule.audience:  # the owner is not told of a user's job
        return
    if chat := await access.find_chat(settings, tx, schedule.agent_id, delivery, now):
        text = f"{_failure(schedule)} It could not start. The server's owner can look up {schedule.id}."
        await access.send_notice(tx, chat, text, now, schedule.audience)
