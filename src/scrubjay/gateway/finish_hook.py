"""The gateway's finish hook. In a run's last commit, it queues the reply and updates the schedule's log."""

import hashlib
import logging
from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from scrubjay.domain.deliveries import OutboxItem, OutboxKind, new_outbox_item
from scrubjay.domain.messages import Message, spoken_text
from scrubjay.domain.records import Json
from scrubjay.domain.runs import Delivery, Run
from scrubjay.domain.schedules import Schedule, ScheduleRun
from scrubjay.domain.scopes import OWNER
from scrubjay.gateway.background import Clock
from scrubjay.gateway.channels import approvals, replies
from scrubjay.gateway.schedule_log import conclude, entry_for, with_delivery
from scrubjay.gateway.schedules import alerts
from scrubjay.gateway.schedules.terminal import TERMINAL_HEAD_START
from scrubjay.gateway.settings import GatewaySettings
from scrubjay.gateway.silence import without_tokens, worth_sending
from scrubjay.store import expiry, outbox, schedules
from scrubjay.store.messages import of_run
from scrubjay.store.schedules import SCHEDULE_RUNS, SCHEDULES
from scrubjay.store.sql import Tx

log = logging.getLogger(__name__)

SUMMARY_CHARS = 2000
REPEATED_ALERT = timedelta(hours=24)


async def run_finished(settings: GatewaySettings, clock: Clock, tx: Tx, run: Run, messages: Sequence[Message]) -> None:
    if run.status == "cancelled":
        await approvals.tell_withdrawn(tx, settings, run, clock())
    if run.request.entry == "upkeep":  # a helper's pass, whose input is a copy
        await expiry.mark_run(tx, run.id, clock() + settings.background_retention)
    entry = await entry_for(tx, run)
    if run.delivery is None and run.options.callback_url is None and entry is None:
        return
    now = clock()
    if url := run.options.callback_url:
        await outbox.post(tx, _item(run, "callback", Delivery("webhook", url), now))
    schedule = await SCHEDULES.lock_if_exists(tx, entry.schedule_id) if entry else None
    texts = [text for m in messages if m.role == "assistant" and (text := spoken_text(m).strip())]
    if schedule and await _was_quiet_heartbeat(tx, run, schedule, texts):
        await expiry.mark_run(tx, run.id, now + settings.background_retention)
    problem = await _problem(tx, run) if entry else None
    alert = ""
    if entry and problem and schedule:
        alert = await alerts.run_failed(settings, tx, run, entry, schedule, problem, now)
    item = None
    if run.delivery and run.delivery.mode != "none":
        text = await _unless_repeated(tx, schedule, _reply(run, texts, schedule), now)
        text = "\n\n".join(filter(None, [text, alert]))
        reply = replace(_item(run, "chat", run.delivery, now), text=text, firing_id=entry and entry.id)
        if run.delivery.mode == "announce":
            if schedule and schedule.for_terminal and run.stop_reason != "requires_approval":
                reply = replace(reply, for_terminal=True, due_at=now + TERMINAL_HEAD_START)
            item = await replies.announce(settings, tx, run, reply, messages, now)
        elif text:
            # The token is the owner's, so it goes only to addresses that an admin chose.
            signed = bool(settings.delivery_token) and not reply.public_only
            await outbox.post(tx, item := replace(reply, kind="webhook", event=_event(run, entry), signed=signed))
    if entry and run.stop_reason == "requires_approval" and (run.request.audience or OWNER) != OWNER:
        await approvals.put_to_owner(tx, settings, run, messages, now)  # even if the job has no chat
    if item and not problem:
        await alerts.delivery_ended(settings, tx, item, now)
    if entry:
        await _log_end(tx, run, entry, texts, problem, item, now)


async def _was_quiet_heartbeat(tx: Tx, run: Run, schedule: Schedule, texts: list[str]) -> bool:
    """Whether it was given no event, and had nothing to report."""
    if not schedule.heartbeat or run.stop_reason != "end_turn" or run.answers or _reply(run, texts, schedule):
        return False
    inputs = [message.text for message in await of_run(tx, run.id) if message.role == "user" and not message.origin]
    return [text.partition("\n")[2] for text in inputs] == [schedule.job.message]


async def _log_end(
    tx: Tx, run: Run, entry: ScheduleRun, texts: list[str], problem: str | None, item: OutboxItem | None, now: datetime
) -> None:
    tx.notify(schedules.TOPIC)  # the scheduler may be waiting for a free slot
    if problem:
        log.warning("The job %s failed in %s: %s", entry.name or entry.schedule_id, run.id, problem)
    if run.stop_reason == "requires_approval":
        texts.append("Waiting for approval of a tool call.")
    entry = replace(
        entry,
        run_id=run.id,
        stop_reason=run.stop_reason,
        error=problem,
        summary=texts[-1][:SUMMARY_CHARS] if texts else None,
        interruptions=run.recoveries,
        delivery_status="not-requested",
        delivery_error=None,
        ended_at=None,
    )
    if item is None:
        await conclude(tx, entry, now)
    elif item.status == "pending":
        await SCHEDULE_RUNS.update(tx, replace(entry, status="delivering", delivery_status="pending"))
    else:
        await conclude(tx, with_delivery(entry, item), now)


async def _problem(tx: Tx, run: Run) -> str | None:
    """Why a job's run failed. None if it succeeded or waits for approval."""
    if run.status != "completed":
        return run.error.message if run.error else f"The run ended with {run.stop_reason}."
    if run.stop_reason == "max_steps":
        return f"The run reached its max_steps of {run.options.max_steps} before it had finished."
    if run.answers and run.stop_reason != "requires_approval":
        answers = [message.decided_by for message in await of_run(tx, run.id)]
        if any(by and by.kind == "timeout" for by in answers):
            return "A tool call did not run, because nobody approved it in time."
    return None


def _item(run: Run, kind: OutboxKind, delivery: Delivery, now: datetime) -> OutboxItem:
    item = new_outbox_item(kind, delivery, now, run_id=run.id, agent_id=run.agent_id)
    return replace(item, audience=run.request.audience or OWNER, public_only=run.options.public_only)


def _reply(run: Run, texts: list[str], schedule: Schedule | None) -> str:
    """A reply to a chat has all of the turn's text and any failure. Other turns send only their last message."""
    failed_in_chat = run.status == "failed" and run.delivery and run.delivery.mode == "announce"
    look_up = f"The server's owner can look up {run.id}."
    if (run.request.entry == "channel" and run.status != "cancelled") or (failed_in_chat and run.answers):
        lines = list(filter(None, map(without_tokens, texts)))
        if run.error and run.error.budget:
            lines.append(run.error.message)
        elif run.status == "failed":  # the error's own text is for the owner, and may name hosts or accounts
            lines.append(f"Sorry, I could not finish that ({run.stop_reason}). {look_up}")
        elif run.stop_reason == "max_steps":
            lines.append("I stopped at my limit of steps for one turn. Write again and I will go on.")
        return "\n\n".join(lines)
    if run.request.entry == "webhook" and failed_in_chat:
        return f"I could not deal with an event from a webhook. {look_up}"
    if run.status != "completed" or not texts:
        return ""
    if schedule and schedule.heartbeat:
        return worth_sending(texts[-1], schedule.heartbeat.ack_max_chars, heartbeat=True)
    return worth_sending(texts[-1])


async def _unless_repeated(tx: Tx, schedule: Schedule | None, text: str, now: datetime) -> str:
    if not (text and schedule and schedule.heartbeat):
        return text
    digest = hashlib.sha256(text.encode()).hexdigest()
    if schedule.last_alert and schedule.last_alert[0] == digest and now - schedule.last_alert[1] < REPEATED_ALERT:
        return ""
    await SCHEDULES.update(tx, replace(schedule, last_alert=(digest, now)))
    return text


def _event(run: Run, entry: ScheduleRun | None) -> Json:
    return {
        "event": "finished",
        "schedule_id": entry and entry.schedule_id,
        "name": entry and entry.name,
        "agent_id": run.agent_id,
        "conversation_id": run.conversation_id,
        "run_id": run.id,
        "stop_reason": run.stop_reason,
        "completed_at": run.completed_at,
    }
