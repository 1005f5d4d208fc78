"""What follows a run, in the run's last commit: its reply joins the outbox, and its schedule's log is completed."""

import hashlib
import logging
from collections.abc import Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from scrubjay.domain.deliveries import OutboxItem, OutboxKind
from scrubjay.domain.messages import Message, spoken_text
from scrubjay.domain.records import DEFAULT_PROJECT, Json, new_id
from scrubjay.domain.runs import Delivery, Run
from scrubjay.domain.schedules import Schedule, ScheduleRun, after_outcome
from scrubjay.gateway import heartbeats
from scrubjay.gateway.channels import access
from scrubjay.gateway.channels.approvals import question
from scrubjay.gateway.settings import Settings
from scrubjay.gateway.worker import Clock
from scrubjay.store import channels, outbox, schedules
from scrubjay.store.messages import MESSAGES, of_run
from scrubjay.store.schedules import SCHEDULE_RUNS, SCHEDULES
from scrubjay.store.sql import Tx

log = logging.getLogger(__name__)

SUMMARY_CHARS = 2000
REPEATED_ALERT = timedelta(hours=24)
HEARTBEAT_TRIES = 3  # the next heartbeat makes up for one that failed, so only a row of failures is news

_SCHEDULED = ("cron", "heartbeat")


async def run_finished(settings: Settings, clock: Clock, tx: Tx, run: Run, messages: Sequence[Message]) -> None:
    firing = await _firing_of(tx, run)
    if run.delivery is None and run.options.callback_url is None and firing is None:
        return
    now = clock()
    if url := run.options.callback_url:
        await outbox.post(tx, _parcel(run, "callback", Delivery("webhook", url), now))
    schedule = await schedules.lock_if_there(tx, firing.schedule_id) if firing else None
    said = [text for m in messages if m.role == "assistant" and (text := spoken_text(m).strip())]
    problem = await _problem(tx, run) if firing else None
    parcel = None
    if run.delivery and run.delivery.mode != "none":
        text = await _unless_repeated(tx, schedule, _reply(run, said, schedule), now)
        if problem and schedule and (alert := _alert(run, schedule, problem)):
            text = "\n\n".join(filter(None, [text, alert]))
        parcel = await _deliver(settings, tx, run, run.delivery, text, messages, firing, now)
    if firing is None:
        return
    tx.notify(schedules.TOPIC)  # there is room for another
    if problem:
        log.warning("The job %s failed in %s: %s", firing.name or firing.schedule_id, run.id, problem)
    if run.stop_reason == "requires_approval":
        said.append("Waiting for approval of a tool call.")
    firing = replace(
        firing,
        run_id=run.id,
        stop_reason=run.stop_reason,
        error=problem,
        summary=said[-1][:SUMMARY_CHARS] if said else None,
        interruptions=run.recoveries,
        delivery_status="not-requested",
        delivery_error=None,
        ended_at=None,
    )
    if parcel is None:
        await conclude(tx, firing, now)
    elif parcel.status == "pending":
        await SCHEDULE_RUNS.update(tx, replace(firing, status="delivering", delivery_status="pending"))
    else:
        await conclude(tx, _with_delivery(firing, parcel), now)


async def _problem(tx: Tx, run: Run) -> str | None:
    """Why a job's run did not do its work, unless it did or still waits to."""
    if run.status != "completed":
        return run.error.message if run.error else f"The run ended with {run.stop_reason}."
    if run.stop_reason == "max_steps":
        return f"The run reached its max_steps of {run.options.max_steps} before it had finished."
    if run.answers and run.stop_reason != "requires_approval":
        answers = [message.decided_by for message in await of_run(tx, run.id)]
        if any(by and by.kind == "timeout" for by in answers):
            return "A tool call did not run, because nobody approved it in time."
    return None


def _alert(run: Run, schedule: Schedule, problem: str) -> str:
    """What a job's chat is told when it starts failing. An error's own text may name hosts or accounts."""
    to_chat = run.delivery and run.delivery.mode == "announce"
    told_anyway = run.status == "cancelled" or (run.status == "failed" and run.answers)
    if not to_chat or told_anyway or not _starts_failing(schedule):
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
    settings: Settings, tx: Tx, schedule: Schedule, delivery: Delivery | None, now: datetime
) -> None:
    """Tells a job's chat of a failure that left no run."""
    to_chat = delivery is not None and delivery.mode == "announce" and _starts_failing(schedule)
    if delivery and to_chat and (chat := await _chat(settings, tx, schedule.agent_id, delivery, now)):
        text = f"{_failure(schedule)} It could not start. The server's owner can look up {schedule.id}."
        await access.say(tx, chat, text, now)


async def request_dropped(tx: Tx, run_id: str, now: datetime) -> None:
    """For a reset or a deletion, which ends a wait for approval with no run of its own."""
    if firing := await schedules.firing_of(tx, run_id):
        problem = "The conversation was reset or deleted while a tool call waited for approval."
        await conclude(tx, replace(firing, error=problem, summary=None), now)


async def _firing_of(tx: Tx, run: Run) -> ScheduleRun | None:
    """The line of a run that stopped for approval is written again by the answer's run, or by a cancel."""
    asked = await MESSAGES.find(tx, run.answers) if run.answers else None
    if asked and asked.run_id and (firing := await schedules.firing_of(tx, asked.run_id)):
        return firing
    return await schedules.firing_of(tx, run.id) if asked or run.request.entry in _SCHEDULED else None


def _parcel(run: Run, kind: OutboxKind, delivery: Delivery, now: datetime) -> OutboxItem:
    parcel = OutboxItem(id=new_id("delivery"), created_at=now, due_at=now, kind=kind, delivery=delivery)
    return replace(parcel, agent_id=run.agent_id, run_id=run.id, public_only=run.options.public_only)


def _reply(run: Run, said: list[str], schedule: Schedule | None) -> str:
    """A person in a chat gets all that was said, and is told of a failure. Unasked, only the outcome is sent."""
    approved_in_vain = run.status == "failed" and run.answers and run.delivery and run.delivery.mode == "announce"
    if (run.request.entry == "channel" and run.status != "cancelled") or approved_in_vain:
        lines = [text for text in said if text != heartbeats.NO_REPLY]
        if run.status == "failed":  # the error's own text is for the owner, and may name hosts or accounts
            lines.append(
                f"Sorry, I could not finish that ({run.stop_reason}). The server's owner can look up {run.id}."
            )
        elif run.stop_reason == "max_steps":
            lines.append("I stopped at my limit of steps for one turn. Write again and I will go on.")
        return "\n\n".join(lines)
    if run.request.entry == "webhook" and run.status == "failed" and run.delivery and run.delivery.mode == "announce":
        return f"I could not deal with an event from a webhook. The server's owner can look up {run.id}."
    if run.status != "completed" or not said:
        return ""
    if schedule and schedule.heartbeat:
        return heartbeats.worth_sending(said[-1], schedule.heartbeat.ack_max_chars)
    return heartbeats.worth_sending(said[-1])


async def _unless_repeated(tx: Tx, schedule: Schedule | None, text: str, now: datetime) -> str:
    if not (text and schedule and schedule.heartbeat):
        return text
    digest = hashlib.sha256(text.encode()).hexdigest()
    if schedule.last_alert and schedule.last_alert[0] == digest and now - schedule.last_alert[1] < REPEATED_ALERT:
        return ""
    await SCHEDULES.update(tx, replace(schedule, last_alert=(digest, now)))
    return text


async def _deliver(
    settings: Settings,
    tx: Tx,
    run: Run,
    delivery: Delivery,
    text: str,
    messages: Sequence[Message],
    firing: ScheduleRun | None,
    now: datetime,
) -> OutboxItem | None:
    asks = delivery.mode == "announce" and run.stop_reason == "requires_approval"
    if asks:
        text = "\n\n".join(filter(None, [text, question(messages)]))
    if not text:
        return None
    kind: OutboxKind = "chat" if delivery.mode == "announce" else "webhook"
    event = _event(run, firing) if kind == "webhook" else {}
    parcel = _parcel(run, kind, delivery, now)
    parcel = replace(parcel, text=text, event=event, firing_id=firing and firing.id)
    if kind == "webhook":  # the token is the owner's, so it goes only to addresses that an admin chose
        parcel = replace(parcel, signed=bool(settings.delivery_token) and not parcel.public_only)
    else:
        chat = await _chat(settings, tx, run.agent_id, delivery, now)
        if chat is None:
            reason = "There is no chat to announce in. Give a channel and `to`, or write to the agent's bot first."
            parcel = replace(parcel, status="not-delivered", due_at=None, error=reason)
            log.warning("Delivery %s of run %s failed: %s", parcel.id, run.id, reason)
        else:
            parcel = replace(parcel, delivery=chat)
            if asks:
                await channels.note_question(tx, run.id, chat)
    await outbox.post(tx, parcel)
    return parcel


async def _chat(settings: Settings, tx: Tx, agent_id: str, wanted: Delivery, now: datetime) -> Delivery | None:
    names = list(settings.channels) if tx.project == DEFAULT_PROJECT else []
    if wanted.to is None:
        last = await access.last_route(tx, settings, agent_id)
        if last is None or wanted.channel not in (None, last.channel):
            return None
        wanted = replace(wanted, channel=last.channel, to=last.to)
    if not names or wanted.channel not in (None, *names):
        names = await _elsewhere(settings, tx, now)
    channel = wanted.channel or (names[0] if len(names) == 1 else None)
    return replace(wanted, channel=channel) if channel in names else None


async def _elsewhere(settings: Settings, tx: Tx, now: datetime) -> list[str]:
    """The channels that another node has. A runtime with no config file also counts on a later start."""
    return list(await channels.states(tx, now)) if settings.from_file else await channels.ever_held(tx)


def _event(run: Run, firing: ScheduleRun | None) -> Json:
    return {
        "event": "finished",
        "schedule_id": firing and firing.schedule_id,
        "name": firing and firing.name,
        "agent_id": run.agent_id,
        "conversation_id": run.conversation_id,
        "run_id": run.id,
        "stop_reason": run.stop_reason,
        "completed_at": run.completed_at,
    }


def _with_delivery(firing: ScheduleRun, parcel: OutboxItem) -> ScheduleRun:
    if parcel.status != "delivered" and not parcel.delivery.best_effort:
        firing = replace(firing, error=firing.error or parcel.error)
    return replace(firing, delivery_status=parcel.status, delivery_error=parcel.error)


async def parcel_settled(tx: Tx, parcel: OutboxItem, now: datetime) -> None:
    firing = await SCHEDULE_RUNS.find(tx, parcel.firing_id) if parcel.firing_id else None
    if firing and firing.run_id == parcel.run_id:  # else the question that it carried has been answered since
        await conclude(tx, _with_delivery(firing, parcel), now)


async def conclude(tx: Tx, firing: ScheduleRun, now: datetime) -> ScheduleRun:
    """Closes a line of the log. Its schedule backs off after an error, and a one-time schedule ends."""
    schedule = await schedules.lock_if_there(tx, firing.schedule_id)
    if firing.error:
        firing = replace(firing, status="error")
    elif firing.run_id:
        firing = replace(firing, status="waiting" if firing.stop_reason == "requires_approval" else "ok")
    firing = replace(firing, ended_at=now)
    await SCHEDULE_RUNS.update(tx, firing)
    if schedule is None or firing.status == "waiting":
        return firing
    schedule = after_outcome(schedule, failed=firing.status == "error", now=now)
    if firing.delivery_status == "not-delivered":
        schedule = replace(schedule, last_alert=None)  # nobody has seen it, so it is no repeat next time
    if schedule.job.at is not None and firing.slot and schedule.next_at is None:
        # One from the config has to stay, or the next start would add it again.
        if firing.status == "ok" and schedule.job.delete_after_run and not schedule.from_config:
            await SCHEDULES.delete(tx, schedule.id)
            return firing
        job = schedule.job if schedule.from_config else replace(schedule.job, enabled=False)
        schedule = replace(schedule, job=job, paused=not schedule.from_config)
    await SCHEDULES.update(tx, schedule)
    return firing
