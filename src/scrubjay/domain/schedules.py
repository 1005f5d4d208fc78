"""Jobs (what the user asks for), schedules (stored jobs with their state) and schedule runs (their logs)."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import force_setattr, replace

from scrubjay.domain import timing
from scrubjay.domain.blank_names import check_name
from scrubjay.domain.deliveries import DeliveryStatus, check_delivery
from scrubjay.domain.errors import Forbidden, Invalid, Malformed, NotFound
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Json, Record, Value
from scrubjay.domain.runs import Delivery, DeliveryMode, Sender, StopReason, Thinking, mode_for
from scrubjay.domain.scopes import OWNER, user_audience

BACKOFF = tuple(timedelta(seconds=seconds) for seconds in (30, 60, 300, 900, 3600))
HOURLY_STAGGER = timedelta(minutes=5)

WakeMode = Literal["now", "next-heartbeat"]


class BadField(Malformed):
    """A wrong value, with the key that holds it, so that a config error can name the line."""

    def __init__(self, key: str, reason: str) -> None:
        super().__init__(f"{key}: {reason}")
        self.key, self.reason = key, reason


@contextmanager
def blaming(key: str) -> Iterator[None]:
    try:
        yield
    except (Invalid, NotFound, Forbidden) as error:
        raise BadField(key, str(error)) from None


class Target(Value, frozen=True, forbid_unknown_fields=True):
    """A `Delivery` as users write it: a chat's id may be a number."""

    mode: DeliveryMode | None = None
    to: str | int | None = None
    channel: str | None = None
    thread: str | int | None = None
    best_effort: bool = False

    def __post_init__(self) -> None:
        if self.mode is None:
            force_setattr(self, "mode", mode_for(self.to, self.channel, self.thread))

    def delivery(self) -> Delivery:
        to, thread = (None if value is None else str(value) for value in (self.to, self.thread))
        return Delivery(self.mode, to, self.channel, thread, self.best_effort)


class Job(Value, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(max_length=200)] = ""
    agent: str | None = None  # None: the config's default agent
    user_id: str | None = None  # None: it runs for the owner
    message: str
    at: Annotated[Any, Meta(description="An ISO 8601 time.")] = None  # TOML has times of its own
    every: str | None = None
    cron: str | None = None
    tz: str | None = None
    stagger: str | None = None
    session: Literal["isolated", "main"] = "isolated"
    wake_mode: WakeMode = "now"
    model: str | None = None
    thinking: Thinking | None = None
    timeout: str | None = None
    max_steps: Annotated[int, Meta(ge=1, le=10_000)] = 50
    delivery: Target | None = None
    enabled: bool = True
    delete_after_run: bool | None = None  # None: it stays as done, until newer ones push it out

    @property
    def audience(self) -> str:
        return OWNER if self.user_id is None else user_audience(self.user_id)

    @property
    def when(self) -> tuple[object, ...]:
        return self.at, self.every, self.cron, "UTC" if self.tz == "Etc/UTC" else self.tz, self.stagger


class ActiveHours(Value, frozen=True, forbid_unknown_fields=True):
    start: str
    end: str
    tz: str | None = None


class Heartbeat(Value, frozen=True, forbid_unknown_fields=True):
    every: str = "30m"
    prompt: str | None = None
    model: str | None = None
    target: str | None = None  # "none", "last" or a channel's name
    to: str | int | None = None
    ack_max_chars: Annotated[int, Meta(ge=0)] = 300
    active_hours: ActiveHours | None = None


class Schedule(Record, kw_only=True, frozen=True):
    job: Job
    agent_id: str
    audience: str = OWNER  # whom its turns serve
    source: Literal["config", "heartbeat", "api", "message", "agent"] = "api"
    heartbeat: Heartbeat | None = None
    public_only: bool = False  # whoever made it may not reach private addresses
    key_id: str | None = None  # the named key that made it, whose budget pays for its turns
    for_agents: tuple[str, ...] = ()  # of a reminder: as in the turn that set it
    # A reminder goes back to where it was set, instead of to the agent's own history.
    conversation_id: str | None = None
    session_key: str | None = None
    for_terminal: bool = False  # an open terminal gets its reply, before any chat
    sender: Sender | None = None  # it fires only while this person may write to the agent
    # A scheduled message of the Letta API is sent as it was given.
    messages: tuple[Message, ...] = ()
    callback_url: str | None = None
    view: Json = {}

    next_at: datetime | None = None  # None: paused, or done
    done_at: datetime | None = None  # when a one-time job succeeded
    paused: bool = False
    postponed: str | None = None  # why the slot that is due has to wait
    last_slot: datetime | None = None
    last_firing_id: str | None = None
    last_run_id: str | None = None
    firings: int = 0
    failures: int = 0  # in a row
    retries: int = 0  # of a reminder's present slot
    last_alert: tuple[str, datetime] | None = None  # a heartbeat's, as a digest
    dropped_at: datetime | None = None  # when a config was loaded that no longer had it

    @property
    def from_config(self) -> bool:
        return self.source in ("config", "heartbeat")

    @property
    def is_disposable(self) -> bool:
        """It is done, and nobody asked for it to be kept."""
        return self.done_at is not None and self.source == "api" and self.job.delete_after_run is None


class ScheduleRun(Record, kw_only=True, frozen=True):
    schedule_id: str
    agent_id: str
    audience: str = OWNER
    name: str = ""
    number: int
    slot: datetime | None  # None: run by hand
    status: Literal["running", "delivering", "waiting", "ok", "error", "skipped"] = "running"
    stop_reason: StopReason | None = None  # its run's
    run_id: str | None = None
    conversation_id: str | None = None
    summary: str | None = None
    error: str | None = None
    interruptions: int = 0  # restarts that its run lived through
    delivery_status: DeliveryStatus | Literal["not-requested"] = "not-requested"
    delivery_error: str | None = None
    ended_at: datetime | None = None


def checked(job: Job, now: datetime, default_zone: str = "UTC") -> Job:
    """The job as it is stored, with its time and zone spelled out. Raises BadField."""
    given = [key for key in ("at", "every", "cron") if getattr(job, key) is not None]
    if len(given) != 1:
        raise BadField(given[-1] if given else "cron", "Give exactly one of at, every and cron.")
    if not job.message.strip():
        raise BadField("message", "It is empty.")
    with blaming("name"):
        check_name("name", job.name)
    with blaming("user_id"):
        if job.audience != OWNER and job.wake_mode != "now":
            raise Malformed("The heartbeat is the owner's, so a user's job can't wait for it.")
    with blaming("tz"):
        tz = None if job.tz is None else str(timing.zone(job.tz))
    for key in ("every", "timeout"):
        with blaming(key):
            if (text := getattr(job, key)) is not None and timing.duration(text) < timedelta(seconds=1):
                raise Malformed("The shortest is 1s.")
    with blaming("stagger"):
        if job.stagger is not None and timing.duration(job.stagger) and job.cron is None:
            raise Malformed("Only a cron expression can be staggered.")
    _check_outcome(job)
    with blaming(given[0]):
        if job.every is None:
            tz = tz or default_zone
        if job.cron is not None:
            timing.next_cron(job.cron, tz, now)
        return replace(job, tz=tz, at=None if job.at is None else timing.moment(job.at, tz).isoformat())


def _check_outcome(job: Job) -> None:
    if job.wake_mode != "now" and job.session != "main":
        raise BadField("wake_mode", 'Only a job with session = "main" can wait for the heartbeat.')
    if job.wake_mode != "now" and (job.model or job.thinking or job.delivery or job.timeout):
        raise BadField(
            "wake_mode", "A job that waits for the heartbeat can't set model, thinking, timeout or delivery."
        )
    if job.delivery:
        with blaming("delivery"):
            check_delivery(job.delivery.delivery())
            if job.user_id and job.delivery.mode == "announce" and job.delivery.to is None:
                raise Malformed("A user's job is not sent to the owner. Name its chat in `to`.")


def _stagger(schedule: Schedule, cron: str) -> timedelta:
    if schedule.job.stagger is not None:
        window = timing.duration(schedule.job.stagger)
    else:
        window = HOURLY_STAGGER if timing.is_on_the_hour(cron) else timedelta()
    return timedelta(seconds=zlib.crc32(schedule.id.encode()) % max(1, int(window.total_seconds())))


def next_slot(schedule: Schedule, now: datetime) -> datetime | None:
    """The slot to wait for. It is never one that has fired, even if the clock has been set back."""
    job = schedule.job
    if job.at is not None:
        at = timing.moment(job.at)
        return None if at == schedule.last_slot else at
    after = max(now, schedule.last_slot or now)
    if job.cron is not None:
        delay = _stagger(schedule, job.cron)
        return timing.next_cron(job.cron, job.tz or "UTC", after - delay) + delay
    return timing.next_on_grid(schedule.created_at, timing.duration(job.every or ""), after)


def planned(schedule: Schedule, now: datetime) -> Schedule:
    return replace(schedule, next_at=None if schedule.paused else next_slot(schedule, now), postponed=None)


def after_outcome(schedule: Schedule, *, failed: bool, now: datetime) -> Schedule:
    """Backs off after an error, for longer with each one in a row."""
    if not failed:
        return replace(schedule, failures=0)
    next_at = schedule.next_at
    if next_at and schedule.job.at is None:
        next_at = max(next_at, now + BACKOFF[min(schedule.failures, len(BACKOFF) - 1)])
    return replace(schedule, failures=schedule.failures + 1, next_at=next_at)
