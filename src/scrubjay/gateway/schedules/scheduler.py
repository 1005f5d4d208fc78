"""Starts due schedules. One commit uses up the slot and queues the turn, so each slot runs exactly once."""

import asyncio
import logging
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from msgspec.structs import replace

from scrubjay.context.builder import ContextBuilder
from scrubjay.context.directory import AgentDirectory
from scrubjay.context.run_context import RunContext
from scrubjay.domain import timing
from scrubjay.domain.budgets import OverBudget
from scrubjay.domain.conversations import default_conversation_id
from scrubjay.domain.crash import crash_point
from scrubjay.domain.errors import ApprovalPending, Busy, Conflict, Invalid, ScrubjayError, TooMany, Unavailable
from scrubjay.domain.messages import Message, new_message
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import ContextRequest, TurnOptions
from scrubjay.domain.schedules import Schedule, ScheduleRun
from scrubjay.engine.engine import Engine
from scrubjay.gateway.background import BackgroundLoop, Clock
from scrubjay.gateway.channels import access
from scrubjay.gateway.schedule_log import new_entry, record
from scrubjay.gateway.schedules import alerts, ended_keys, heartbeats, reminder_retries
from scrubjay.gateway.schedules.declared import declared_ids
from scrubjay.gateway.schedules.destination import delivery_of
from scrubjay.gateway.schedules.heartbeat_events import leave_for_heartbeat
from scrubjay.gateway.settings import CurrentSettings
from scrubjay.gateway.turns import enqueue
from scrubjay.store import backlog, expiry, runs, schedules
from scrubjay.store.agents import AGENTS
from scrubjay.store.schedules import SCHEDULES
from scrubjay.store.sql import Store, Tx

log = logging.getLogger(__name__)

BATCH = 32
RETRY_WHEN_BUSY = timedelta(seconds=10)
RETRY_WHEN_OVER_BUDGET = timedelta(minutes=1)


class Scheduler:
    def __init__(
        self,
        store: Store,
        settings: CurrentSettings,
        contexts: ContextBuilder,
        directory: AgentDirectory,
        engine: Engine,
        clock: Clock,
    ) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self._contexts, self._directory, self._engine = contexts, directory, engine
        self._declared = declared_ids(settings())
        self.loop = BackgroundLoop("scheduler", self.tick, self._clock)
        self._store.db.listen(schedules.TOPIC, self.loop.wake)

    def configure(self) -> None:
        self._declared = declared_ids(self._settings())
        self.loop.wake()

    async def tick(self) -> datetime | None:
        """Fires what is due, and returns when the next slot is. Slots beyond the limit stay due until a run ends."""
        store, limit = self._store, self._settings().sessions.max_concurrent_jobs
        while due := await schedules.due(store, now := self._clock(), BATCH, self._declared):
            if not self._engine.starts_runs:  # runs that can't start yet would escape the limit
                return self._clock() + timedelta(milliseconds=50)
            if (room := limit - await schedules.count_running(store)) <= 0:
                return None
            fired = (self.fire_if_due(store.within(project), id) for project, id in due[:room])
            for result in await asyncio.gather(*fired, return_exceptions=True):
                if isinstance(result, BaseException):
                    raise result
        return await schedules.earliest(store, now)

    def _is_foreign(self, schedule: Schedule) -> bool:
        """Whether it comes from another node's config, whose models, tool policy and channels it needs."""
        return schedule.from_config and schedule.id not in self._declared

    async def _context(self, store: Store, schedule: Schedule) -> RunContext:
        ctx = await self._contexts.build(store, _request(store, schedule))
        if schedule.heartbeat and ctx.agent.id != schedule.agent_id:  # after a handoff, it runs in a new session
            ctx = await self._contexts.build(store, replace(ctx.request, session_key=new_id("heartbeat")))
        return ctx

    async def run_now(self, store: Store, id: str, key_id: str | None = None) -> ScheduleRun:
        """Runs a schedule now, even a paused one. Its slots stay as they are. `key_id` pays, if given."""
        schedule = await SCHEDULES.get(store, id)
        if self._is_foreign(schedule):
            raise Conflict(f"{schedule.job.name!r} comes from a scrubjay.toml that this server was not started with.")
        ctx = await self._context(store, replace(schedule, key_id=key_id or schedule.key_id))
        if refusal := await self._engine.refusal(ctx):
            raise refusal

        async def fire(tx: Tx) -> ScheduleRun:
            locked = await SCHEDULES.lock(tx, id)
            if await _still_running(tx, locked):
                raise Conflict(f"Its last run, {locked.last_run_id}, has not ended yet.")
            return await record(tx, locked, await self._start(tx, locked, ctx, new_entry(locked, None, self._clock())))

        return await store.write(fire)

    async def fire_if_due(self, store: Store, id: str) -> ScheduleRun | None:
        schedule = await SCHEDULES.find(store, id)
        if not (schedule and schedule.next_at and schedule.next_at <= self._clock()) or self._is_foreign(schedule):
            return None
        if await ended_keys.has_ended(store, schedule.key_id, self._clock()):
            await store.write(partial(self._pause_for_key, schedule))
            return None
        try:
            ctx = await self._context(store, schedule)
            beat = schedule.heartbeat
            skip = heartbeats.reason_to_skip(beat, ctx.workspace, ctx.timezone, self._clock()) if beat else None
            if not skip and isinstance(refusal := await self._engine.refusal(ctx), OverBudget):
                return await store.write(partial(self._hold_back, schedule, str(refusal)))
            crash_point("slot_due")
            entry = await store.write(partial(self._fire, schedule, ctx, skip))
            crash_point("slot_fired")
            return entry
        except Unavailable:
            raise
        except Exception as error:
            if not isinstance(error, ScrubjayError):
                log.exception("Schedule %s could not start", id)
            reason = str(error) if isinstance(error, ScrubjayError) else "Internal error. The log has the cause."
            return await store.write(partial(self._fail, schedule, reason))

    async def _claim(self, tx: Tx, seen: Schedule) -> Schedule | None:
        """The locked schedule, unless another node has taken the slot or somebody has changed the job."""
        schedule = await SCHEDULES.lock_if_exists(tx, seen.id)
        unchanged = schedule and (schedule.next_at, schedule.updated_at) == (seen.next_at, seen.updated_at)
        return schedule if unchanged else None

    async def _fire(self, seen: Schedule, ctx: RunContext, skip: str | None, tx: Tx) -> ScheduleRun | None:
        if (schedule := await self._claim(tx, seen)) is None:
            return None
        entry = new_entry(schedule, schedule.next_at, self._clock())
        if skip and await backlog.count_lines(tx, schedule.agent_id, heartbeats.EVENTS):
            skip = None
        if await access.is_blocked(tx, self._settings(), schedule.sender):
            skip = "The person that it was set for may no longer write to the agent."
        running = await _still_running(tx, schedule)
        try:
            if running and schedule.job.at is not None:
                raise TooMany("It is being run by hand.")
            if skip or running:
                entry = replace(entry, status="skipped", summary=skip or "The last run had not ended yet.")
            elif schedule.heartbeat and await runs.queue_of(tx, default_conversation_id(schedule.agent_id)):
                raise TooMany("The agent is in the middle of a turn.")
            else:
                entry = await self._start(tx, schedule, ctx, entry)
        except (Busy, TooMany, ApprovalPending) as error:
            later = self._clock() + RETRY_WHEN_BUSY
            await SCHEDULES.update(tx, replace(schedule, next_at=later, postponed=str(error)))
            return None
        return await record(tx, schedule, entry)

    async def _pause_for_key(self, seen: Schedule, tx: Tx) -> None:
        if (schedule := await self._claim(tx, seen)) and schedule.key_id == seen.key_id:
            await alerts.key_ended(self._settings(), tx, await ended_keys.pause(tx, schedule), self._clock())

    async def _send_as_text(self, tx: Tx, schedule: Schedule, reason: str) -> ScheduleRun | None:
        entry, target = new_entry(schedule, schedule.next_at, self._clock()), schedule.job.delivery
        wanted = target.delivery() if target else None
        return await reminder_retries.send_without_turn(self._settings(), tx, schedule, entry, wanted, reason)

    async def _hold_back(self, seen: Schedule, reason: str, tx: Tx) -> ScheduleRun | None:
        """While a budget is spent, a job that recurs skips its slot, and one that has only one waits."""
        if (schedule := await self._claim(tx, seen)) is None:
            return None
        if sent := await self._send_as_text(tx, schedule, reason):
            return sent
        now = self._clock()
        if schedule.job.at is not None:
            await SCHEDULES.update(tx, replace(schedule, next_at=now + RETRY_WHEN_OVER_BUDGET, postponed=reason))
            return None
        return await record(
            tx, schedule, replace(new_entry(schedule, seen.next_at, now), status="skipped", summary=reason)
        )

    async def _fail(self, seen: Schedule, reason: str, tx: Tx) -> ScheduleRun | None:
        if (schedule := await self._claim(tx, seen)) is None:
            return None
        if sent := await self._send_as_text(tx, schedule, reason):
            return sent
        settings, agent = self._settings(), await AGENTS.get(tx, schedule.agent_id)
        if not await access.is_blocked(tx, settings, schedule.sender):
            own = None
            with suppress(Invalid):  # its profile may be what is wrong
                own = self._directory.settings_of(agent).keys.profile.delivery
            delivery = await delivery_of(tx, settings, schedule, own)
            await alerts.never_started(settings, tx, schedule, delivery, self._clock())
        entry = new_entry(schedule, seen.next_at, self._clock())
        return await record(tx, schedule, replace(entry, status="error", error=reason))

    async def _start(self, tx: Tx, schedule: Schedule, ctx: RunContext, entry: ScheduleRun) -> ScheduleRun:
        job, now = schedule.job, entry.created_at
        if job.wake_mode == "next-heartbeat" and await leave_for_heartbeat(tx, schedule.agent_id, job.message):
            return replace(entry, status="ok", summary="Left for the next heartbeat.")
        options = TurnOptions(
            max_steps=job.max_steps,
            background=True,
            callback_url=schedule.callback_url,
            public_only=schedule.public_only,
            timeout=timing.duration(job.timeout).total_seconds() if job.timeout else None,
            view=schedule.view,
        )
        async with tx.savepoint():
            events = await backlog.take_lines(tx, schedule.agent_id, heartbeats.EVENTS) if schedule.heartbeat else []
            await reminder_retries.drop_last_try(tx, schedule)
            messages = _messages(schedule, events)
            delivery = await delivery_of(tx, self._settings(), schedule, ctx.delivery)
            run = await enqueue(self._engine, tx, ctx.request, messages, delivery, options)
        if job.session == "isolated" or (schedule.heartbeat and ctx.request.session_key):
            await expiry.mark_temporary(tx, run.conversation_id, now, self._settings().run_retention)
        return replace(entry, run_id=run.id, conversation_id=run.conversation_id)


async def _still_running(tx: Tx, schedule: Schedule) -> bool:
    return schedule.last_run_id is not None and await runs.is_unfinished(tx, schedule.last_run_id)


def _request(store: Store, schedule: Schedule) -> ContextRequest:
    isolated = schedule.job.session == "isolated"
    return ContextRequest(
        agent=schedule.agent_id,
        project=store.project,
        conversation_id=schedule.conversation_id,
        session_key=f"cron:{schedule.id}:{new_id('run').replace('-', ':', 1)}" if isolated else schedule.session_key,
        requested_model=schedule.job.model,
        entry="heartbeat" if schedule.heartbeat else "cron",
        audience=schedule.audience,
        thinking=schedule.job.thinking,
        sender=schedule.sender,
        key_id=schedule.key_id,
        for_agents=schedule.for_agents,
    )


def _messages(schedule: Schedule, events: list[str]) -> list[Message]:
    if schedule.messages:
        return [new_message(m.role, m.parts, name=m.name, sender_id=m.sender_id) for m in schedule.messages]
    job = schedule.job
    if schedule.heartbeat:
        what = "Heartbeat"
    elif schedule.source == "agent":
        what = "A reminder that you set is due"
    else:
        what = f"Scheduled job {job.name} ({schedule.id})" if job.name else f"Scheduled job {schedule.id}"
    return [new_message("user", f"[{what}.]\n{heartbeats.with_events(events, job.message)}", timezone=job.tz)]
