"""Schedules, their logs and deliveries as the API shows them."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta
from msgspec.structs import asdict

from scrubjay.domain import timing
from scrubjay.domain.deliveries import OutboxItem
from scrubjay.domain.messages import Image, Message, Text
from scrubjay.domain.records import Json, Value, fields_of, micros
from scrubjay.domain.runs import Delivery
from scrubjay.domain.schedules import Schedule, ScheduleRun, Target
from scrubjay.letta.message_input import MessageInput
from scrubjay.letta.messages import MessageType, content_json


class ScheduleInput(Value, frozen=True):
    type: Literal["one-time", "recurring"] = "one-time"
    scheduled_at: Annotated[float, Meta(ge=0, lt=3.2e13, description="Unix time in milliseconds.")] | None = None
    cron_expression: str | None = None


class ScheduledMessageCreate(Value, frozen=True):
    messages: Annotated[list[MessageInput], Meta(min_length=1)]
    schedule: ScheduleInput
    callback_url: str | None = None
    include_return_message_types: list[MessageType] | None = None
    max_steps: Annotated[float, Meta(ge=1, le=10_000)] | None = None


def redacted_url(url: str) -> str:
    """A webhook's path or password is often its only secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/..."


def schedule_run_json(run: ScheduleRun) -> Json:
    shown = asdict(run)
    del shown["updated_at"]
    return shown


def _target_json(target: Target | Delivery | None) -> Json | None:
    if target is None:
        return None
    return asdict(target) | ({"to": redacted_url(str(target.to))} if target.mode == "webhook" else {})


def schedule_json(schedule: Schedule, last: ScheduleRun | None, destination: Delivery | None) -> Json:
    job = schedule.job
    return {
        **fields_of(schedule, "id", "agent_id", "source", "postponed", "done_at", "created_at", "updated_at"),
        **asdict(job),
        "delivery": _target_json(job.delivery),
        "delivers_to": _target_json(destination),
        "enabled": not schedule.paused,
        "next_run_at": schedule.next_at,
        "consecutive_errors": schedule.failures,
        "last_run": schedule_run_json(last) if last else None,
    }


def delivery_json(item: OutboxItem) -> Json:
    delivery = item.delivery
    return {
        **fields_of(item, "id", "kind", "status", "error", "agent_id", "run_id", "text", "created_at"),
        "channel": delivery.channel,
        "to": delivery.to if item.kind == "chat" else redacted_url(delivery.to or ""),
        "thread": delivery.thread,
        "pieces_sent": item.sent,
        "next_attempt_at": None if item.claimed else item.due_at,
        "can_retry": item.failed and not item.buttons,
        "settled_at": item.updated_at,
    }


def _given_json(message: Message) -> Json:
    content = content_json([part for part in message.parts if isinstance(part, Text | Image)])
    fields = {"name": message.name, "otid": message.otid, "sender_id": message.sender_id}
    return {"type": "message", "role": message.role, "content": content, **fields}


def scheduled_message_json(schedule: Schedule) -> Json:
    job = schedule.job
    when: Json = {"type": "recurring", "cron_expression": job.cron}
    if job.at is not None:
        when = {"type": "one-time", "scheduled_at": micros(timing.moment(job.at)) / 1000}
    return {
        "id": schedule.id,
        "agent_id": schedule.agent_id,
        "message": {
            "messages": [_given_json(message) for message in schedule.messages],
            "callback_url": schedule.callback_url,
            "include_return_message_types": schedule.view.get("include_return_message_types"),
            "max_steps": job.max_steps,
        },
        "schedule": when,
        "next_scheduled_time": schedule.next_at,
    }
