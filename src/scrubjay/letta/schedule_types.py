"""The types of schedules, their logs and deliveries as the API shows them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, TypedDict

from scrubjay.domain.deliveries import DeliveryStatus, OutboxKind
from scrubjay.domain.runs import DeliveryMode, StopReason, Thinking
from scrubjay.domain.schedules import WakeMode
from scrubjay.letta.message_types import ContentJson


class ScheduleRunJson(TypedDict):
    id: str
    created_at: datetime
    schedule_id: str
    agent_id: str
    audience: str
    name: str
    number: int
    slot: datetime | None
    status: Literal["running", "delivering", "waiting", "ok", "error", "skipped"]
    stop_reason: StopReason | None
    run_id: str | None
    conversation_id: str | None
    summary: str | None
    error: str | None
    interruptions: int
    delivery_status: Literal[DeliveryStatus, "not-requested"]
    delivery_error: str | None
    ended_at: datetime | None


class DestinationJson(TypedDict):
    mode: DeliveryMode | None
    to: str | int | None
    channel: str | None
    thread: str | int | None
    best_effort: bool


class ScheduleJson(TypedDict):
    id: str
    agent_id: str
    source: Literal["config", "heartbeat", "api", "message", "agent"]
    postponed: str | None
    done_at: datetime | None
    created_at: datetime
    updated_at: datetime | None
    name: str
    agent: str | None
    user_id: str | None
    message: str
    at: str | None
    every: str | None
    cron: str | None
    tz: str | None
    stagger: str | None
    session: Literal["isolated", "main"]
    wake_mode: WakeMode
    model: str | None
    thinking: Thinking | None
    timeout: str | None
    max_steps: int
    delete_after_run: bool | None
    delivery: DestinationJson | None
    delivers_to: DestinationJson | None
    enabled: bool
    next_run_at: datetime | None
    consecutive_errors: int
    last_run: ScheduleRunJson | None


class DeliveryJson(TypedDict):
    id: str
    kind: OutboxKind
    status: DeliveryStatus
    error: str | None
    agent_id: str | None
    run_id: str | None
    text: str
    created_at: datetime
    channel: str | None
    to: str | None
    thread: str | None
    pieces_sent: int
    next_attempt_at: datetime | None
    can_retry: bool
    settled_at: datetime | None


class ScheduledInputJson(TypedDict):
    type: Literal["message"]
    role: str
    content: ContentJson
    name: str | None
    otid: str | None
    sender_id: str | None


class ScheduledSendJson(TypedDict):
    messages: Sequence[ScheduledInputJson]
    callback_url: str | None
    include_return_message_types: Sequence[str] | None
    max_steps: int


class RecurringJson(TypedDict):
    type: Literal["recurring"]
    cron_expression: str | None


class OneTimeJson(TypedDict):
    type: Literal["one-time"]
    scheduled_at: float


class ScheduledMessageJson(TypedDict):
    id: str
    agent_id: str
    message: ScheduledSendJson
    schedule: RecurringJson | OneTimeJson
    next_scheduled_time: datetime | None
