"""Schedules, their logs and deliveries as the API shows them."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from scrubjay.domain import timing
from scrubjay.domain.deliveries import OutboxItem
from scrubjay.domain.messages import Image, Message, Text
from scrubjay.domain.records import Value, micros
from scrubjay.domain.runs import Delivery
from scrubjay.domain.schedules import Schedule, ScheduleRun, Target
from scrubjay.letta.message_input import MessageInput
from scrubjay.letta.messages import MessageType, content_json
from scrubjay.letta.schedule_types import (
    DeliveryJson,
    DestinationJson,
    OneTimeJson,
    RecurringJson,
    ScheduledInputJson,
    ScheduledMessageJson,
    ScheduleJson,
    ScheduleRunJson,
)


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


def schedule_run_json(run: ScheduleRun) -> ScheduleRunJson:
    return {
        "id": run.id,
        "created_at": run.created_at,
        "schedule_id": run.schedule_id,
        "agent_id": run.agent_id,
        "audience": run.audience,
        "name": run.name,
        "number": run.number,
        "slot": run.slot,
        "status": run.status,
        "stop_reason": run.stop_reason,
        "run_id": run.run_id,
        "conversation_id": run.conversation_id,
        "summary": run.summary,
        "error": run.error,
        "interruptions": run.interruptions,
        "delivery_status": run.delivery_status,
        "delivery_error": run.delivery_error,
        "ended_at": run.ended_at,
    }


def _target_json(target: Target | Delivery | None) -> DestinationJson | None:
    if target is None:
        return None
    return {
        "mode": target.mode,
        "to": redacted_url(str(target.to)) if target.mode == "webhook" else target.to,
        "channel": target.channel,
        "thread": target.thread,
        "best_effort": target.best_effort,
    }


def schedule_json(schedule: Schedule, last: ScheduleRun | None, destination: Delivery | None) -> ScheduleJson:
    job = schedule.job
    return {
        "id": schedule.id,
        "agent_id": schedule.agent_id,
        "source": schedule.source,
        "postponed": schedule.postponed,
        "done_at": schedule.done_at,
        "created_at": schedule.created_at,
        "updated_at": schedule.updated_at,
        "name": job.name,
        "agent": job.agent,
        "user_id": job.user_id,
        "message": job.message,
        "at": job.at,
        "every": job.every,
        "cron": job.cron,
        "tz": job.tz,
        "stagger": job.stagger,
        "session": job.session,
        "wake_mode": job.wake_mode,
        "model": job.model,
        "thinking": job.thinking,
        "timeout": job.timeout,
        "max_steps": job.max_steps,
        "delete_after_run": job.delete_after_run,
        "delivery": _target_json(job.delivery),
        "delivers_to": _target_json(destination),
        "enabled": not schedule.paused,
        "next_run_at": schedule.next_at,
        "consecutive_errors": schedule.failures,
        "last_run": schedule_run_json(last) if last else None,
    }


def delivery_json(item: OutboxItem) -> DeliveryJson:
    delivery = item.delivery
    return {
        "id": item.id,
        "kind": item.kind,
        "status": item.status,
        "error": item.error,
        "agent_id": item.agent_id,
        "run_id": item.run_id,
        "text": item.text,
        "created_at": item.created_at,
        "channel": delivery.channel,
        "to": delivery.to if item.kind == "chat" else redacted_url(delivery.to or ""),
        "thread": delivery.thread,
        "pieces_sent": item.sent,
        "next_attempt_at": None if item.claimed else item.due_at,
        "can_retry": item.failed and not item.buttons,
        "settled_at": item.updated_at,
    }


def _given_json(message: Message) -> ScheduledInputJson:
    content = content_json([part for part in message.parts if isinstance(part, Text | Image)])
    return {
        "type": "message",
        "role": message.role,
        "content": content,
        "name": message.name,
        "otid": message.otid,
        "sender_id": message.sender_id,
    }


def scheduled_message_json(schedule: Schedule) -> ScheduledMessageJson:
    job = schedule.job
    when: RecurringJson | OneTimeJson = {"type": "recurring", "cron_expression": job.cron}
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
