"""The tools with which an agent sets its own reminders. Each belongs to one person in one conversation."""

from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise
from typing import Annotated

from msgspec.structs import asdict

from scrubjay.domain import timing
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.records import Value, new_id
from scrubjay.domain.runs import Delivery, Sender
from scrubjay.domain.schedules import Job, Schedule, Target, checked, next_slot, planned
from scrubjay.domain.scopes import OWNER, user_of
from scrubjay.gateway.background import Clock
from scrubjay.gateway.schedules.planner import add
from scrubjay.store import expiry, schedules, scopes
from scrubjay.store.schedules import SCHEDULES
from scrubjay.store.sql import Sql, Tx
from scrubjay.tools.builtins.define import NoArguments, about, builtin
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput

MAX_REMINDERS = 50  # of one person in one conversation
MIN_INTERVAL = timedelta(minutes=1)

_ABOUT_MESSAGE = "What you will be told when it is due. It must make sense alone, to you and to this person."


class NewReminder(Value, frozen=True):
    message: Annotated[str, about(_ABOUT_MESSAGE, max_length=4000)]
    after: Annotated[str, about("Once, this long from now, such as 20m, 1h30m or 2d.")] | None = None
    at: Annotated[str, about("Once, at this local time, such as 2027-01-04T09:00.")] | None = None
    every: Annotated[str, about("Again and again at this interval, such as 4h.")] | None = None
    cron: Annotated[str, about("Again and again by a cron expression, such as 0 9 * * MON.")] | None = None
    tz: Annotated[str, about("The IANA time zone of `at` or `cron`, if it is not this person's.")] | None = None


class OldReminder(Value, frozen=True):
    id: Annotated[str, about("As set_reminder or list_reminders gave it.")]


def reminder_tools(clock: Clock) -> list[RunnableTool]:
    about_set = (
        "Give yourself a turn later, in this conversation. What you answer then reaches the same person. "
        "Give exactly one of after, at, every and cron."
    )
    about_list = "List this person's reminders in this conversation."
    return [
        builtin("set_reminder", about_set, NewReminder, partial(_set, clock)),
        builtin("list_reminders", about_list, NoArguments, partial(_list, clock)),
        builtin("cancel_reminder", "Cancel one of this conversation's reminders.", OldReminder, _cancel),
    ]


async def _session_of(call: Invocation) -> tuple[str, str | None, str | None]:
    """Agent, conversation id and session key. The main session replaces a temporary conversation."""
    conversation = call.conversation
    if conversation is None:
        raise Invalid("Reminders can only be used in a turn.")
    if conversation.is_default or await expiry.is_temporary(call.store, conversation.id):
        return conversation.agent_id, None, None
    return conversation.agent_id, None if conversation.session_key else conversation.id, conversation.session_key


def _sender(call: Invocation) -> Sender | None:
    return call.run.request.sender if call.run else None


def _is_callers(reminder: Schedule, caller: Sender | None) -> bool:
    """Several people write in a group, and with `dm_scope = "main"`. A turn with no sender is the owner's."""
    setter = reminder.sender
    if user_of(reminder.audience) or (setter and caller and (setter.channel, setter.id) == (caller.channel, caller.id)):
        return True
    return all(each is None or each.owner for each in (setter, caller))


async def _reminders_in(sql: Sql, call: Invocation, session: tuple[str, str | None, str | None]) -> list[Schedule]:
    found = await schedules.reminders_of(sql, session[0], call.scope.audience)
    here = [each for each in found if (each.agent_id, each.conversation_id, each.session_key) == session]
    return [each for each in here if _is_callers(each, _sender(call))]


async def _timezone(call: Invocation) -> str:
    """The speaker's, or else the agent's. A group isn't shown a zone that was set in private."""
    sender = _sender(call)
    return await scopes.timezone_of(call.store, sender.user_id if sender and sender.direct else None) or call.timezone


def _format_time(when: datetime | None, tz: str | None) -> str:
    return f"{when.astimezone(timing.zone(tz or 'UTC')):%A %Y-%m-%d %H:%M} ({tz})" if when else "never"


def _is_in_terminal(call: Invocation) -> bool:
    return call.run is not None and call.run.request.entry == "terminal" and call.scope.audience == OWNER


def _job(call: Invocation, args: NewReminder, tz: str, now: datetime) -> Job:
    if sum(map(bool, (args.after, args.at, args.every, args.cron))) != 1:
        raise Invalid("Give exactly one of after, at, every and cron.")
    delivery = call.run.delivery if call.run else None
    if delivery is None and _is_in_terminal(call):
        delivery = Delivery("announce", best_effort=True)  # the owner's chat, if there is one
    job = Job(
        name=" ".join(args.message.split())[:60],
        message=args.message,
        at=now + timing.duration(args.after) if args.after else args.at or None,
        every=args.every or None,
        cron=args.cron or None,
        tz=args.tz or tz,  # also for `every`, whose slots are listed in it
        stagger="0s",
        session="main",
        delivery=Target(**asdict(delivery)) if delivery else None,
    )
    return checked(job, now, tz)


def _check_times(schedule: Schedule, now: datetime) -> None:
    slots = [schedule.next_at or now]
    if slots[0] <= now:
        raise Invalid(f"That time has passed. It is now {_format_time(now, schedule.job.tz)}.")
    for _ in range(3 if schedule.job.at is None else 0):
        slots.append(next_slot(schedule, slots[-1]) or now)
    if any(later - earlier < MIN_INTERVAL for earlier, later in pairwise(slots)):
        raise Invalid("A reminder can repeat at most once a minute.")


async def _set(clock: Clock, call: Invocation, args: NewReminder) -> ToolOutput:
    now, session = clock(), await _session_of(call)
    schedule = Schedule(
        id=new_id("schedule"),
        created_at=now,
        job=_job(call, args, await _timezone(call), now),
        source="agent",
        agent_id=session[0],
        conversation_id=session[1],
        session_key=session[2],
        audience=call.scope.audience,
        sender=_sender(call),
        for_terminal=_is_in_terminal(call),
        public_only=bool(call.run and call.run.options.public_only),
        key_id=call.run.request.key_id if call.run else None,
        for_agents=call.run.request.for_agents if call.run else (),
    )
    schedule = planned(schedule, now)
    _check_times(schedule, now)

    async def effect(tx: Tx) -> None:
        if len(await _reminders_in(tx, call, session)) >= MAX_REMINDERS:
            raise Invalid(f"This conversation has {MAX_REMINDERS} reminders already. Cancel one first.")
        await add(tx, schedule)

    due = _format_time(schedule.next_at, schedule.job.tz)
    return ToolOutput(f"Reminder {schedule.id} is set. It is first due {due}.", effect=effect)


async def _list(clock: Clock, call: Invocation, _args: NoArguments) -> ToolOutput:
    lines = []
    for each in await _reminders_in(call.store, call, await _session_of(call)):
        job = each.job
        repeats = f", then every {job.every}" if job.every else f", then by cron {job.cron}" if job.cron else ""
        lines.append(f"{each.id}: {_format_time(each.next_at, job.tz)}{repeats}: {job.message}")
    now = _format_time(clock(), await _timezone(call))
    return ToolOutput("\n".join([f"It is now {now}.", *(lines or ["There are no reminders."])]))


async def _cancel(call: Invocation, args: OldReminder) -> ToolOutput:
    id = args.id.strip()
    if all(each.id != id for each in await _reminders_in(call.store, call, await _session_of(call))):
        raise NotFound(f"This conversation has no reminder {id}. Call list_reminders.")
    return ToolOutput("The reminder is cancelled.", effect=lambda tx: SCHEDULES.delete(tx, id))
