"""Gets a reminder to its person when no model answers: it is tried again, and then sent as plain text."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from scrubjay.domain.deliveries import OutboxItem
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import Delivery, Run
from scrubjay.domain.schedules import Schedule, ScheduleRun
from scrubjay.gateway.channels import access
from scrubjay.gateway.channels.owner import find_chat
from scrubjay.gateway.schedule_log import conclude, record, with_delivery
from scrubjay.gateway.schedules.terminal import TERMINAL_HEAD_START
from scrubjay.gateway.settings import GatewaySettings
from scrubjay.store import messages, outbox
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.schedules import SCHEDULE_RUNS, SCHEDULES
from scrubjay.store.sql import Tx

WAITS = (timedelta(seconds=30), timedelta(minutes=1))  # short, as a late reminder is of little use
_TEMPORARY = ("rate_limit", "timeout", "server_error", "empty", "unknown")


def plain_text(reminder: Schedule) -> str:
    return f"Reminder: {reminder.job.message}"


async def retry_later(tx: Tx, run: Run, reminder: Schedule, now: datetime) -> bool:
    """False if the failure will last, the tries are used up, or the next slot would come first."""
    if not (run.error and run.error.kind in _TEMPORARY) or reminder.retries >= len(WAITS) or reminder.paused:
        return False
    later = now + WAITS[reminder.retries]
    if reminder.next_at and reminder.next_at <= later:
        return False
    waiting = replace(reminder, next_at=later, retries=reminder.retries + 1, postponed="The model did not answer.")
    return await SCHEDULES.update(tx, waiting)


async def drop_last_try(tx: Tx, reminder: Schedule) -> None:
    """Takes an unanswered prompt out of the context window, or the model would read the reminder once for each try."""
    run = await RUNS.find(tx, reminder.last_run_id) if reminder.retries and reminder.last_run_id else None
    written = await messages.of_run(tx, run.id) if run else []
    if run and all(message.role != "assistant" for message in written):
        conversation = await CONVERSATIONS.lock(tx, run.conversation_id)
        await messages.evict(tx, conversation, [message.id for message in written if message.role == "user"])


async def send_without_turn(
    settings: GatewaySettings, tx: Tx, reminder: Schedule, entry: ScheduleRun, wanted: Delivery | None, reason: str
) -> ScheduleRun | None:
    """For a reminder whose turn can't start. None if it has no chat or terminal to go to."""
    now = entry.created_at
    if reminder.source != "agent" or wanted is None or wanted.mode != "announce":
        return None
    may_go_to_chat = wanted.to is not None or not (reminder.audience or reminder.public_only)
    chat = await find_chat(settings, tx, reminder.agent_id, wanted, now) if may_go_to_chat else None
    if not (chat or reminder.for_terminal) or await access.is_blocked(tx, settings, reminder.sender):
        return None
    item = OutboxItem(
        id=new_id("delivery"),
        created_at=now,
        due_at=now + TERMINAL_HEAD_START if reminder.for_terminal else now,
        kind="chat",
        delivery=chat or wanted,
        audience=reminder.audience,
        agent_id=reminder.agent_id,
        firing_id=entry.id,
        text=plain_text(reminder),
        public_only=reminder.public_only,
        for_terminal=reminder.for_terminal,
        announcement=True,
    )
    entry = replace(await record(tx, reminder, entry), error=reason)
    if chat is None:
        await outbox.post(tx, item := replace(item, status="not-delivered", due_at=None, error="No terminal is open."))
        return await conclude(tx, with_delivery(entry, item), now)
    await outbox.post(tx, item)
    await SCHEDULE_RUNS.update(tx, entry := replace(entry, status="delivering", delivery_status="pending"))
    return entry
