"""What a model was sent and what it answered, in the form of chat completions whatever the provider."""

from collections.abc import Sequence

from msgspec import to_builtins

from scrubjay.domain.messages import Image, Message, Reasoning
from scrubjay.domain.prompts import Prompt
from scrubjay.domain.records import Json, fields_of
from scrubjay.domain.runs import Run, Step
from scrubjay.letta.runs import nanos, usage_json


def _chat_messages(message: Message) -> list[Json]:
    if message.role == "tool":
        return [{"role": "tool", "tool_call_id": each.call_id, "content": each.text} for each in message.results]
    extras = {
        "images": [part.url for part in message.parts if isinstance(part, Image)],
        "reasoning": "\n".join(part.text for part in message.parts if isinstance(part, Reasoning)),
        "tool_calls": [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ],
    }
    return [{"role": message.role, "content": message.text} | {key: value for key, value in extras.items() if value}]


def _request_json(model: str, prompt: Prompt) -> Json:
    history = [item for message in prompt.messages for item in _chat_messages(message)]
    settings: Json = to_builtins(prompt.settings)
    return {
        "model": model,
        "messages": [{"role": "system", "content": prompt.system}, *history],
        "tools": [{"type": "function", "function": tool} for tool in prompt.tools],
        "tool_choice": "required" if prompt.require_tool else "auto",
        **settings,
    }


def step_trace_json(step: Step, prompt: Prompt, messages: Sequence[Message]) -> Json:
    answers = [item for message in messages if message.role == "assistant" for item in _chat_messages(message)]
    return {
        "id": "provider_trace-" + step.id.removeprefix("step-"),
        "step_id": step.id,
        **fields_of(step, "run_id", "agent_id", "created_at"),
        "call_type": "agent_step",
        "latency_ms": step.model_ns // 1_000_000,
        "request_json": _request_json(step.model, prompt),
        "response_json": {
            "model": step.model,
            "choices": [{"index": 0, "message": answer} for answer in answers[:1]],
            "usage": usage_json(step.usage),
            "error": step.error,
        },
    }


def spans_json(run: Run, steps: Sequence[Step]) -> list[Json]:
    """The run, and each step's model call and tools, as spans in order of their start."""

    def span(name: str, id: str, parent: str | None, start: int, duration: int | None, **attributes: object) -> Json:
        ids = {"trace_id": run.id, "span_id": id, "parent_span_id": parent}
        return {**ids, "name": name, "start_ns": start, "duration_ns": duration, "attributes": attributes}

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
