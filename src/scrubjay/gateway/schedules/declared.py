"""Keeps the stored schedules in line with the jobs and heartbeats that the config declares."""

import uuid
from collections.abc import Mapping
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from scrubjay.context.directory import AgentDirectory
from scrubjay.context.snapshot import ConfigSnapshot
from scrubjay.domain.agents import Agent
from scrubjay.domain.schedules import Heartbeat, Job, Schedule, blaming, checked, planned
from scrubjay.gateway.schedules import heartbeats
from scrubjay.gateway.schedules.planner import default_zone, redefined
from scrubjay.gateway.settings import RECORDS_KEPT, GatewaySettings, located
from scrubjay.store import schedules
from scrubjay.store.schedules import SCHEDULES
from scrubjay.store.sql import Sql, Tx


def _stable_id(*names: str) -> str:
    return f"schedule-{uuid.uuid5(uuid.NAMESPACE_URL, '/'.join(names))}"


def declared_ids(settings: GatewaySettings) -> set[str]:
    """The ids of the schedules in this node's config."""
    beats = {_stable_id("heartbeat", heartbeats.job_for(*each).name) for each in settings.heartbeats.items()}
    return beats | {_stable_id("config", job.name) for job in settings.jobs}


def _has_run(stored: Schedule | None, job: Job, now: datetime) -> bool:
    """Whether the one time that the file gives has been used. Read in another zone, it would run again."""
    if stored is None or stored.last_slot is None or job.at is None or stored.next_at:
        return False
    return bool(stored.job.at == checked(job, now, stored.job.tz or "UTC").at)


async def _configured(
    sql: Sql, snapshot: ConfigSnapshot, settings: GatewaySettings, stored: Mapping[str, Schedule], now: datetime
) -> list[Schedule]:
    config, directory, found = snapshot.config, AgentDirectory(lambda: snapshot), []
    agents: dict[str | None, Agent] = {}

    async def declare(job: Job, heartbeat: Heartbeat | None = None) -> None:
        if job.agent not in agents:
            with blaming("agent"):
                agents[job.agent] = await directory.find_or_default(sql, job.agent)
        if job.model:
            with blaming("model"):
                snapshot.model_for(job.model)
        source: Literal["heartbeat", "config"] = "heartbeat" if heartbeat else "config"
        id, agent = _stable_id(source, job.name), agents[job.agent]
        used = _has_run(stored.get(id), job, now)
        zone = (stored[id].job.tz or "UTC") if used else await default_zone(sql, job, agent)
        schedule = Schedule(id=id, created_at=now, job=checked(job, now, zone), agent_id=agent.id)
        schedule = replace(schedule, audience=job.audience, source=source, heartbeat=heartbeat)
        found.append(replace(schedule, paused=not job.enabled))

    for index, job in enumerate(settings.jobs):
        with located(config, "cron", index):
            await declare(job)
    for name, heartbeat in settings.heartbeats.items():
        with located(config, "agents", name, "heartbeat"):
            await declare(heartbeats.job_for(name, heartbeat), heartbeat)
    return found


async def declare_jobs(tx: Tx, snapshot: ConfigSnapshot, settings: GatewaySettings, now: datetime) -> None:
    """A job that has not changed is not touched, so a restart moves no slot.

    A job that this config lacks is hidden and keeps its state, as the config may be the wrong one.
    """
    if not settings.from_file:
        return
    stored = {schedule.id: schedule for schedule in await schedules.from_config(tx)}
    declared = await _configured(tx, snapshot, settings, stored, now)
    await SCHEDULES.insert_many(tx, [planned(new, now) for new in declared if new.id not in stored])
    for new in declared:
        old = stored.pop(new.id, new)
        if old.dropped_at or (old.job, old.agent_id, old.heartbeat) != (new.job, new.agent_id, new.heartbeat):
            await SCHEDULES.update(tx, replace(redefined(old, new, now), dropped_at=None))
    for old in stored.values():
        if not old.dropped_at:
            await SCHEDULES.update(tx, replace(old, dropped_at=now))
    tx.notify(schedules.TOPIC)


async def settle_dropped(tx: Tx, settings: GatewaySettings, now: datetime) -> None:
    """Restores this node's jobs that another node's config hid, and deletes those that no node restored."""
    declared = declared_ids(settings)
    for schedule in await schedules.dropped(tx) if settings.from_file else ():
        if schedule.id in declared:
            await SCHEDULES.update(tx, replace(schedule, dropped_at=None))
        elif schedule.dropped_at and now - schedule.dropped_at > RECORDS_KEPT:
            await SCHEDULES.delete(tx, schedule.id)
