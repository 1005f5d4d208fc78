"""The tools with which an agent sets its own reminders. Each belongs to the conversation that it was set in."""

from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise
from typing import Annotated

from msgspec.structs import asdict

from scrubjay.domain import timing
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.records import Value, new_id
from scrubjay.domain.schedules import Job, Schedule, Target, checked, next_slot, planned
from scrubjay.gateway.schedules import add
from scrubjay.gateway.worker import Clock
from scrubjay.store import schedules
from scrubjay.store.schedules import SCHEDULES
from scrubjay.store.sql import Sql, Tx
from scrubjay.tools.builtin import about, builtin
from scrubjay.tools.ready import Invocation, Outcome, ReadyTool

MAX_REMINDERS = 50  # in one conversation
SHORTEST_INTERVAL = timedelta(minutes=1)


class NewReminder(Value, frozen=True):
    message: Annotated[str, about("What you will be told when it is due. It must make sense alone.", max_length=4000)]
    after: Annotated[str, about("Once, this long from now, such as 20m, 1h30m or 2d.")] | None = None
    at: Annotated[str, about("Once, at this ISO 8601 time, such as 2027-01-04T09:00.")] | None = None
    every: Annotated[str, about("Again and again at this interval, such as 4h.")] | None = None
    cron: Annotated[str, about("Again and again by a cron expression, such as 0 9 * * MON.")] | None = None
    tz: Annotated[str, about("The IANA time zone of `at` or `cron`, if it is not your own.")] | None = None


class NoArguments(Value, frozen=True):
    pass


class OldReminder(Value, frozen=True):
    id: Annotated[str, about("As set_reminder or list_reminders gave it.")]


def reminder_tools(clock: Clock) -> list[ReadyTool]:
    return [
        builtin(
            "set_reminder",
            "Give yourself a turn later, in this conversation. What you answer then reaches the same person. "
            "Give exactly one of after, at, every and cron.",
            NewReminder,
            partial(_set, clock),
        ),
        builtin(
            "list_reminders",
            "Tell the present time, and list this conversation's reminders.",
            NoArguments,
            partial(_list, clock),
        ),
        builtin("cancel_reminder", "Cancel one of this conversation's reminders.", OldReminder, _cancel),
    ]


async def _place(call: Invocation) -> tuple[str, str | None, str | None]:
    """Agent, conversation id and session key. An isolated run's conversation won't last, so the main one stands in."""
    conversation = call.conversation
    if conversation is None:
        raise Invalid("Reminders can only be used in a turn.")
    if conversation.is_default or await schedules.is_temporary(call.store, conversation.id):
        return conversation.agent_id, None, None
    return conversation.agent_id, None if conversation.session_key else conversation.id, conversation.session_key


async def _here(sql: Sql, place: tuple[str, str | None, str | None]) -> list[Schedule]:
    found = await schedules.reminders_of(sql, place[0])
    return [each for each in found if (each.agent_id, each.conversation_id, each.session_key) == place]


def _shown(when: datetime | None, tz: str | None) -> str:
    return f"{when.astimezone(timing.zone(tz or 'UTC')):%A %Y-%m-%d %H:%M} ({tz})" if when else "never"


def _job(call: Invocation, args: NewReminder, now: datetime) -> Job:
    if sum(map(bool, (args.after, args.at, args.every, args.cron))) != 1:
        raise Invalid("Give exactly one of after, at, every and cron.")
    delivery = call.run.delivery if call.run else None
    job = Job(
        name=" ".join(args.message.split())[:60],
        message=args.message,
        at=now + timing.duration(args.after) if args.after else args.at or None,
        every=args.every or None,
        cron=args.cron or None,
        tz=args.tz or (call.agent.timezone if call.agent else "UTC"),
        stagger="0s",
        session="main",
        delivery=Target(**asdict(delivery)) if delivery else None,
    )
    return checked(job, now)


def _check_pace(schedule: Schedule, now: datetime) -> None:
    slots = [schedule.next_at or now]
    if slots[0] <= now:
        raise Invalid(f"That time has passed. It is now {_shown(now, schedule.job.tz)}.")
    for _ in range(3 if schedule.job.at is None else 0):
        slots.append(next_slot(schedule, slots[-1]) or now)
    if any(later - earlier < SHORTEST_INTERVAL for earlier, later in pairwise(slots)):
        raise Invalid("A reminder can repeat at most once a minute.")


async def _set(clock: Clock, call: Invocation, args: NewReminder) -> Outcome:
    now, place = clock(), await _place(call)
    schedule = Schedule(
        id=new_id("schedule"),
        created_at=now,
        job=_job(call, args, now),
        source="agent",
        agent_id=place[0],
        conversation_id=place[1],
        session_key=place[2],
        shared=bool(call.run and call.run.request.shared),
        sender=call.run.request.sender if call.run else None,
        public_only=bool(call.run and call.run.options.public_only),
    )
    schedule = planned(schedule, now)
    _check_pace(schedule, now)

    async def effect(tx: Tx) -> None:
        if len(await _here(tx, place)) >= MAX_REMINDERS:
            raise Invalid(f"This conversation has {MAX_REMINDERS} reminders already. Cancel one first.")
        await add(tx, schedule)

    return Outcome(
        f"Reminder {schedule.id} is set. It is first due {_shown(schedule.next_at, schedule.job.tz)}.", effect=effect
    )


async def _list(clock: Clock, call: Invocation, _args: NoArguments) -> Outcome:
    lines = []
    for each in await _here(call.store, await _place(call)):
        job = each.job
        repeats = f", then every {job.every}" if job.every else f", then by cron {job.cron}" if job.cron else ""
        lines.append(f"{each.id}: {_shown(each.next_at, job.tz)}{repeats}: {job.message}")
    now = _shown(clock(), call.agent.timezone if call.agent else "UTC")
    return Outcome("\n".join([f"It is now {now}.", *(lines or ["There are no reminders."])]))


async def _cancel(call: Invocation, args: OldReminder) -> Outcome:
    id = args.id.strip()
    if all(each.id != id for each in await _here(call.store, await _place(call))):
        raise NotFound(f"This conversation has no reminder {id}. Call list_reminders.")
    return Outcome("The reminder is cancelled.", effect=lambda tx: SCHEDULES.delete(tx, id))
