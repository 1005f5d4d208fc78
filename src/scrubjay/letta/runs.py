"""Runs and steps as the API shows them."""

from datetime import datetime

from scrubjay.domain.conversations import default_conversation_id
from scrubjay.domain.prompts import ModelInfo, Usage
from scrubjay.domain.records import Json, micros
from scrubjay.domain.runs import Run, RunError, Step
from scrubjay.domain.scopes import OWNER, user_of
from scrubjay.letta.messages import messages_json
from scrubjay.letta.run_types import (
    RequestConfigJson,
    RunFailureJson,
    RunJson,
    RunMetricsJson,
    StepJson,
    StepMetricsJson,
    UsageJson,
)


def nanos(moment: datetime) -> int:
    return micros(moment) * 1000


def _between(start: datetime | None, end: datetime | None) -> int | None:
    return nanos(end) - nanos(start) if start and end else None


def _error_json(error: RunError | None) -> RunFailureJson | None:
    return {"kind": error.kind, "message": error.message, "status": error.status} if error else None


def usage_json(usage: Usage) -> UsageJson:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        "prompt_tokens_details": {
            "cached_tokens": usage.cached_tokens,
            "cache_read_tokens": usage.cached_tokens,
            "cache_creation_tokens": usage.cache_write_tokens,
        },
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "cost_usd": usage.cost_usd,
    }


def _conversation_id(agent_id: str, conversation_id: str) -> str | None:
    return None if conversation_id == default_conversation_id(agent_id) else conversation_id


def _request_config_json(view: Json) -> RequestConfigJson:
    return {
        "use_assistant_message": view.get("use_assistant_message", True),
        "assistant_message_tool_name": view.get("assistant_message_tool_name", "send_message"),
        "assistant_message_tool_kwarg": view.get("assistant_message_tool_kwarg", "message"),
        "include_return_message_types": view.get("include_return_message_types"),
    }


def run_json(run: Run) -> RunJson:
    error = _error_json(run.error)
    # Letta's clients look for the cause of a failure in the metadata.
    cause = (
        None
        if error is None
        else {"error_type": error["kind"], "message": error["message"], "detail": error["message"]}
    )
    return {
        "id": run.id,
        "agent_id": run.agent_id,
        "status": run.status,
        "stop_reason": run.stop_reason,
        "callback_sent_at": run.callback_sent_at,
        "callback_status_code": run.callback_status_code,
        "callback_error": run.callback_error,
        "created_at": run.created_at,
        "completed_at": run.completed_at,
        "ttft_ns": run.ttft_ns,
        "started_at": run.started_at,
        "recoveries": run.recoveries,
        "conversation_id": _conversation_id(run.agent_id, run.conversation_id),
        "user_id": user_of(run.request.audience or OWNER),
        "background": run.options.background,
        "callback_url": run.options.callback_url,
        "parent_run_id": run.options.parent_run_id,
        "metadata": {**run.options.metadata, "error": cause} if cause else run.options.metadata,
        "request_config": _request_config_json(run.options.view),
        "base_template_id": None,
        "total_duration_ns": _between(run.created_at, run.completed_at),
        "queued_ns": _between(run.created_at, run.started_at),
        "error": error,
        "step_count": run.steps,
        "usage": usage_json(run.usage),
        "entry": run.request.entry,
        "steered_run_id": run.steered_run_id,
        "queued_messages": messages_json(each for each in run.inbox if each.role == "user" and each.origin is None),
    }


def _status(step: Step) -> str:
    return "cancelled" if step.stop_reason == "cancelled" else "failed" if step.error else "success"


def step_json(step: Step, model: ModelInfo, user_id: str | None) -> StepJson:
    return {
        "id": step.id,
        "run_id": step.run_id,
        "agent_id": step.agent_id,
        "stop_reason": step.stop_reason,
        "feedback": step.feedback,
        "tags": step.tags,
        "created_at": step.created_at,
        "user_id": user_id,
        "status": _status(step),
        "model": model.name,
        "model_handle": step.model,
        "model_endpoint": model.endpoint,
        "provider_name": model.provider,
        "provider_category": "base",
        "context_window_limit": step.context_window,
        **usage_json(step.usage),
        "usage": usage_json(step.usage),
        "cached_input_tokens": step.usage.cached_tokens,
        "cache_write_tokens": step.usage.cache_write_tokens,
        "reasoning_tokens": step.usage.reasoning_tokens,
        "error_type": step.error.kind if step.error else None,
        "error_data": _error_json(step.error),
        "trace_id": step.run_id,
        "messages": (),
        "conversation_id": _conversation_id(step.agent_id, step.conversation_id),
        "error": _error_json(step.error),
        "attempts": [
            {"model": attempt.model, "kind": attempt.kind, "reason": attempt.reason} for attempt in step.attempts
        ],
        "retries": [{"model": retry.model, "kind": retry.kind, "status": retry.status} for retry in step.retries],
        "llm_request_ns": step.model_ns,
        "tool_execution_ns": step.tools_ns,
    }


def step_metrics_json(step: Step) -> StepMetricsJson:
    return {
        "id": step.id,
        "run_id": step.run_id,
        "agent_id": step.agent_id,
        "step_start_ns": nanos(step.created_at),
        "step_ns": step.model_ns + step.tools_ns,
        "llm_request_start_ns": nanos(step.created_at),
        "llm_request_ns": step.model_ns,
        "tool_execution_ns": step.tools_ns,
    }


def run_metrics_json(run: Run, tool_ids: list[str]) -> RunMetricsJson:
    return {
        "id": run.id,
        "agent_id": run.agent_id,
        "run_start_ns": nanos(run.started_at or run.created_at),
        "run_ns": _between(run.started_at, run.completed_at),
        "num_steps": run.steps,
        "tools_used": tool_ids,
    }
