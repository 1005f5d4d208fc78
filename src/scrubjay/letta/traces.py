"""What a model was sent and what it answered, in the form of chat completions whatever the provider."""

from collections.abc import Sequence
from datetime import datetime
from typing import TypedDict

from scrubjay.domain.messages import Message, Reasoning
from scrubjay.domain.prompts import ModelInfo, Prompt
from scrubjay.domain.records import Json
from scrubjay.domain.runs import Run, RunError, Step
from scrubjay.letta.run_types import UsageJson
from scrubjay.letta.runs import nanos, usage_json
from scrubjay.models.protocols import chat_completions
from scrubjay.models.providers import Dialect


class TraceChoiceJson(TypedDict):
    index: int
    message: Json


class TraceResponseJson(TypedDict):
    model: str
    choices: Sequence[TraceChoiceJson]
    usage: UsageJson
    error: RunError | None


class StepTraceJson(TypedDict):
    id: str
    step_id: str
    run_id: str
    agent_id: str
    created_at: datetime
    call_type: str
    latency_ms: int
    request_json: Json | None
    protocol: str | None
    provider_request_json: Json | None
    response_json: TraceResponseJson


class SpanJson(TypedDict):
    trace_id: str
    span_id: str
    parent_span_id: str | None
    name: str
    start_ns: int
    duration_ns: int | None
    attributes: Json


def _answer_json(message: Message) -> Json:
    extras = {
        "reasoning": "\n".join(part.text for part in message.parts if isinstance(part, Reasoning)),
        "tool_calls": [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ],
    }
    return {"role": "assistant", "content": message.text} | {key: value for key, value in extras.items() if value}


def step_trace_json(
    step: Step, model: ModelInfo, prompt: Prompt, sent: tuple[str, Json] | None, messages: Sequence[Message]
) -> StepTraceJson:
    """`sent` is the provider's protocol and the body in it, if there was one."""
    protocol, body = sent or (None, None)
    as_chat = protocol == "openai"
    answers = [_answer_json(message) for message in messages if message.role == "assistant"]
    return {
        "id": "provider_trace-" + step.id.removeprefix("step-"),
        "step_id": step.id,
        "run_id": step.run_id,
        "agent_id": step.agent_id,
        "created_at": step.created_at,
        "call_type": "agent_step",
        "latency_ms": step.model_ns // 1_000_000,
        "request_json": body if as_chat else chat_completions.encode(model, prompt, Dialect(), False),
        "protocol": protocol,
        "provider_request_json": None if as_chat else body,
        "response_json": {
            "model": step.model,
            "choices": [{"index": 0, "message": answer} for answer in answers[:1]],
            "usage": usage_json(step.usage),
            "error": step.error,
        },
    }


def spans_json(run: Run, steps: Sequence[Step]) -> list[SpanJson]:
    """The run, and each step's model call and tools, as spans in order of their start."""

    def span(
        name: str, id: str, parent: str | None, start: int, duration: int | None, **attributes: object
    ) -> SpanJson:
        return {
            "trace_id": run.id,
            "span_id": id,
            "parent_span_id": parent,
            "name": name,
            "start_ns": start,
            "duration_ns": duration,
            "attributes": attributes,
        }

    start = nanos(run.created_at)
    duration = nanos(run.completed_at) - start if run.completed_at else None
    spans = [span("run", run.id, None, start, duration, status=run.status, stop_reason=run.stop_reason)]
    for step in steps:
        start = nanos(step.created_at)
        spans.append(span("step", step.id, run.id, start, step.model_ns + step.tools_ns, error=step.error))
        spans.append(span("model", f"{step.id}/model", step.id, start, step.model_ns, model=step.model))
        if step.tools_ns:
            spans.append(span("tools", f"{step.id}/tools", step.id, start + step.model_ns, step.tools_ns))
    return spans
