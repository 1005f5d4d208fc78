"""Adds, changes and removes schedules, and keeps those of the config in step with it."""

import uuid
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from scrubjay.config.file import Config
from scrubjay.domain.errors import Conflict, Forbidden
from scrubjay.domain.records import DEFAULT_PROJECT, new_id
from scrubjay.domain.schedules import Heartbeat, Job, Schedule, blaming, checked, planned
from scrubjay.gateway import heartbeats
from scrubjay.gateway.parts import RECORDS_KEPT, Parts
from scrubjay.gateway.settings import located
from scrubjay.store import schedules
from scrubjay.store.schedules import SCHEDULES
from scrubjay.store.sql import Duplicate, Store, Tx
from scrubjay.tools.addresses import check_url


async def new_schedule(parts: Parts, store: Store, job: Job, *, admin: bool) -> Schedule:
    """Checks the job against everything that it names. The schedule is not stored yet."""
    now = parts.clock()
    job = checked(job, now)
    agent = await parts.agent(store, job.agent)
    if job.model:
        with blaming("model"):
            parts.engine.parts.models.info(parts.contexts.model_for(job.model))
    if target := job.delivery:
        if target.mode == "announce" and not (admin and store.project == DEFAULT_PROJECT):
            raise Forbidden("Only an admin may announce in a chat channel, and only in the default project.")
        parts.settings.check_target(target)
        if target.mode == "webhook" and not admin:
            await check_url(str(target.to))
    schedule = Schedule(id=new_id("schedule"), created_at=now, job=job, agent_id=agent.id, paused=not job.enabled)
    return planned(replace(schedule, public_only=not admin), now)


async def _check_name(tx: Tx, schedule: Schedule) -> None:
    name = schedule.job.name
    if name and schedule.source == "api" and any(other.id != schedule.id for other in await schedules.named(tx, name)):
        raise Conflict(f"There is a schedule named {name!r} already.")


async def add(tx: Tx, schedule: Schedule) -> Schedule:
    await _check_name(tx, schedule)
    await SCHEDULES.insert(tx, schedule)
    tx.notify(schedules.TOPIC)
    return schedule


def _redefined(old: Schedule, new: Schedule, now: datetime) -> Schedule:
    """`new`'s definition with `old`'s history. A slot that is due stays due unless the timing changes."""
    paused = old.paused if old.job.enabled == new.job.enabled else new.paused
    schedule = replace(old, job=new.job, agent_id=new.agent_id, heartbeat=new.heartbeat, paused=paused, updated_at=now)
    if old.job.when == new.job.when and paused == old.paused:
        return schedule
    return planned(replace(schedule, failures=0), now)


def _refuse_if_configured(schedule: Schedule) -> None:
    if schedule.from_config:
        raise Conflict(f"{schedule.job.name!r} comes from scrubjay.toml. Change it there; here it can only be paused.")


def check_editable(schedule: Schedule) -> None:
    _refuse_if_configured(schedule)
    if schedule.source != "api":
        raise Conflict("A reminder or a scheduled message can be paused or deleted, but not edited.")


async def change(tx: Tx, id: str, new: Schedule) -> Schedule:
    old = await SCHEDULES.lock(tx, id)
    schedule = replace(_redefined(old, new, new.created_at), public_only=new.public_only)
    await _check_name(tx, schedule)
    await SCHEDULES.update(tx, schedule)
    tx.notify(schedules.TOPIC)
    return schedule


async def set_paused(tx: Tx, id: str, paused: bool, now: datetime) -> Schedule:
    schedule = await SCHEDULES.lock(tx, id)
    if schedule.paused != paused:
        # The job of a configured schedule stays as the file has it, so that an edit there can be told from a pause.
        job = schedule.job if schedule.from_config else replace(schedule.job, enabled=not paused)
        schedule = planned(replace(schedule, job=job, paused=paused, failures=0, updated_at=now), now)
        await SCHEDULES.update(tx, schedule)
        tx.notify(schedules.TOPIC)
    return schedule


async def remove(tx: Tx, id: str) -> None:
    _refuse_if_configured(await SCHEDULES.lock(tx, id))
    await SCHEDULES.delete(tx, id)


def _stable_id(*names: str) -> str:
    return f"schedule-{uuid.uuid5(uuid.NAMESPACE_URL, '/'.join(names))}"


async def _declared(parts: Parts, config: Config) -> list[Schedule]:
    now, found = parts.clock(), []
    agent_ids: dict[str | None, str] = {}

    async def declare(job: Job, heartbeat: Heartbeat | None = None) -> None:
        if job.agent not in agent_ids:
            with blaming("agent"):
                agent_ids[job.agent] = (await parts.agent(parts.store, job.agent)).id
        if job.model:
            with blaming("model"):
                parts.contexts.model_for(job.model)
        source: Literal["heartbeat", "config"] = "heartbeat" if heartbeat else "config"
        schedule = Schedule(id=_stable_id(source, job.name), created_at=now, job=job, agent_id=agent_ids[job.agent])
        found.append(replace(schedule, source=source, heartbeat=heartbeat, paused=not job.enabled))

    for index, job in enumerate(parts.settings.jobs):
        with located(config, "cron", index):
            await declare(job)
    for name, heartbeat in parts.settings.heartbeats.items():
        with located(config, "agents", name, "heartbeat"):
            await declare(heartbeats.job_for(name, heartbeat), heartbeat)
    return found


async def declare_schedules(parts: Parts, config: Config) -> None:
    """A job that has not changed is not touched, so a restart moves no slot.

    One that is not in this config is only hidden, as the config may be the wrong one. Its state is there if it returns.
    """
    if not parts.settings.from_file:
        return
    declared, now = await _declared(parts, config), parts.clock()
    parts.declared.update(schedule.id for schedule in declared)

    async def keep_in_step(tx: Tx) -> None:
        stored = {schedule.id: schedule for schedule in await schedules.from_config(tx)}
        await SCHEDULES.insert_many(tx, [planned(new, now) for new in declared if new.id not in stored])
        for new in declared:
            old = stored.pop(new.id, new)
            if old.dropped_at or (old.job, old.agent_id, old.heartbeat) != (new.job, new.agent_id, new.heartbeat):
                await SCHEDULES.update(tx, replace(_redefined(old, new, now), dropped_at=None))
        for old in stored.values():
            if not old.dropped_at:
                await SCHEDULES.update(tx, replace(old, dropped_at=now))
        tx.notify(schedules.TOPIC)

    try:
        await parts.store.write(keep_in_step)
    except Duplicate:  # another node started at the same moment
        await parts.store.write(keep_in_step)


async def settle_dropped(parts: Parts, tx: Tx) -> None:
    """Takes back this node's jobs that another node's config has dropped, and deletes those that nobody took back."""
    for schedule in await schedules.dropped(tx) if parts.settings.from_file else ():
        if schedule.id in parts.declared:
            await SCHEDULES.update(tx, replace(schedule, dropped_at=None))
        elif schedule.dropped_at and parts.clock() - schedule.dropped_at > RECORDS_KEPT:
            await SCHEDULES.delete(tx, schedule.id)
