"""Adds, changes and removes schedules."""

from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from scrubjay.context.directory import AgentDirectory
from scrubjay.context.model_names import ModelNames
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Conflict, Forbidden
from scrubjay.domain.records import DEFAULT_PROJECT, new_id
from scrubjay.domain.schedules import Job, Schedule, blaming, checked, planned
from scrubjay.gateway.background import Clock
from scrubjay.gateway.schedules import ended_keys
from scrubjay.gateway.settings import CurrentSettings
from scrubjay.models.catalog import Models
from scrubjay.store import schedules, scopes
from scrubjay.store.schedules import SCHEDULES
from scrubjay.store.sql import Sql, Store, Tx
from scrubjay.tools.addresses import check_url


async def _take_name(tx: Tx, schedule: Schedule) -> None:
    """A one-time job that is done gives up its place to a new job with its name."""
    name = schedule.job.name
    for other in await schedules.named(tx, name) if name and schedule.source == "api" else ():
        if other.id == schedule.id:
            continue
        if not other.is_disposable:
            raise Conflict(f"There is a schedule named {name!r} already.")
        await SCHEDULES.delete(tx, other.id)


async def add(tx: Tx, schedule: Schedule) -> Schedule:
    await _take_name(tx, schedule)
    await SCHEDULES.insert(tx, schedule)
    tx.notify(schedules.TOPIC)
    return schedule


def redefined(old: Schedule, new: Schedule, now: datetime) -> Schedule:
    """`new`'s definition with `old`'s history. A slot that is due stays due unless the timing changes."""
    paused = old.paused if old.job.enabled == new.job.enabled else new.paused
    schedule = replace(old, job=new.job, agent_id=new.agent_id, heartbeat=new.heartbeat, paused=paused, updated_at=now)
    schedule = replace(schedule, audience=new.audience, done_at=old.done_at if old.job.at == new.job.at else None)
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
    ended = await ended_keys.has_ended(tx, old.key_id, new.created_at)
    key_id = new.key_id or (None if ended else old.key_id)
    schedule = replace(redefined(old, new, new.created_at), public_only=new.public_only, key_id=key_id)
    await _take_name(tx, schedule)
    await SCHEDULES.update(tx, schedule)
    tx.notify(schedules.TOPIC)
    return schedule


async def set_paused(tx: Tx, id: str, paused: bool, key_id: str | None, now: datetime) -> Schedule:
    """`key_id` is the caller's, who takes over a schedule whose own key no longer works."""
    schedule = await SCHEDULES.lock(tx, id)
    if schedule.paused != paused:
        if not paused and await ended_keys.has_ended(tx, schedule.key_id, now):
            schedule = replace(schedule, key_id=key_id)
        # The job of a configured schedule stays as the file has it, so that an edit there can be told from a pause.
        job = schedule.job if schedule.from_config else replace(schedule.job, enabled=not paused)
        schedule = planned(replace(schedule, job=job, paused=paused, failures=0, retries=0, updated_at=now), now)
        await SCHEDULES.update(tx, schedule)
        tx.notify(schedules.TOPIC)
    return schedule


async def remove(tx: Tx, id: str) -> None:
    _refuse_if_configured(await SCHEDULES.lock(tx, id))
    await SCHEDULES.delete(tx, id)


async def default_zone(sql: Sql, job: Job, agent: Agent) -> str:
    """The person's, else the agent's, else the server's."""
    return await scopes.timezone_of(sql, job.user_id) or agent.zone


@dataclass(frozen=True, slots=True)
class Planner:
    """Makes schedules from the jobs that requests bring."""

    settings: CurrentSettings
    directory: AgentDirectory
    model_names: ModelNames
    models: Models
    clock: Clock

    async def draft(self, store: Store, job: Job, *, admin: bool) -> Schedule:
        """Checks the job against everything that it names. The schedule is not stored yet."""
        now = self.clock()
        agent = await self.directory.find_or_default(store, job.agent)
        job = checked(job, now, await default_zone(store, job, agent))
        if job.model:
            with blaming("model"):
                self.models.info(self.model_names.model_for(job.model))
        if target := job.delivery:
            if target.mode == "announce" and not (admin and store.project == DEFAULT_PROJECT):
                raise Forbidden("Only an admin may announce in a chat channel, and only in the default project.")
            self.settings().check_target(target)
            if target.mode == "webhook" and not admin:
                await check_url(str(target.to))
        schedule = Schedule(id=new_id("schedule"), created_at=now, job=job, agent_id=agent.id, paused=not job.enabled)
        return planned(replace(schedule, audience=job.audience, public_only=not admin), now)
