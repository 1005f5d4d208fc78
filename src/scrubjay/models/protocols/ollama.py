"""Ollama's own chat API. Only there can a request set the window, and forbid Ollama to cut the prompt."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Raw

from scrubjay.domain.messages import Image, Message, Reasoning
from scrubjay.domain.prompts import ModelInfo, ModelSettings, Prompt, Usage
from scrubjay.domain.records import Json, fields_of
from scrubjay.models.failures import reported_error
from scrubjay.models.protocols.history import CallIds, result_text, valid_arguments
from scrubjay.models.protocols.reply import CompletionBuilder, OnDelta
from scrubjay.models.protocols.schemas import JSON_ONLY
from scrubjay.models.providers import Dialect

_THINK: dict[str | None, bool | str] = {"none": False, "minimal": "low", "xhigh": "max"}


def _message(role: str, text: str, images: Sequence[Image] = ()) -> Json:
    """Ollama fetches no image, so the model is told the address of one that isn't inline."""
    links = [f"[image: {image.url}]" for image in images if not image.url.startswith("data:")]
    inline = [image.url.partition(",")[2] for image in images if image.url.startswith("data:")]
    return {"role": role, "content": "\n".join([text, *links])} | ({"images": inline} if inline else {})


def _messages(messages: Sequence[Message]) -> Iterator[Json]:
    ids, tool_names = CallIds(), dict[str, str]()
    for message in messages:
        if message.role == "tool":
            for result in message.results:
                answers = {"tool_name": tool_names.get(result.call_id), "tool_call_id": ids.for_result(result.call_id)}
                yield _message("tool", result_text(result), result.images) | answers
        elif message.role != "assistant":
            text = f"{message.name}: {message.text}" if message.name else message.text
            yield _message("user", text, [part for part in message.parts if isinstance(part, Image)])
        elif calls := message.calls:
            tool_names |= {call.id: call.name for call in calls}
            thinking = "".join(part.text for part in message.parts if isinstance(part, Reasoning))
            made = [
                {"id": ids.for_call(c.id), "function": {"name": c.name, "arguments": Raw(valid_arguments(c.arguments))}}
                for c in calls
            ]
            yield _message("assistant", message.text) | {"thinking": thinking, "tool_calls": made}
        elif message.text:
            yield _message("assistant", message.text)


def _think(settings: ModelSettings) -> bool | str | None:
    if settings.reasoning_effort or settings.thinking_budget is None:
        return _THINK.get(settings.reasoning_effort, settings.reasoning_effort)
    return settings.thinking_budget > 0


def encode(model: ModelInfo, prompt: Prompt, dialect: Dialect, stream: bool) -> Json:
    settings = prompt.settings
    wanted = settings.response_format or {}
    any_json = wanted.get("type") == "json_object"
    system = f"{prompt.system}\n\n{JSON_ONLY}" if any_json else prompt.system
    options = {
        "num_ctx": model.context_window,
        "num_predict": settings.max_output_tokens,
        **fields_of(settings, "temperature", "top_p", "frequency_penalty", "presence_penalty", "stop", "seed"),
        **fields_of(settings, "top_k", "min_p", "repeat_penalty"),
    }
    functions = [
        {
            "name": t.name,
            "description": t.description,
            "parameters": {"type": "object", "properties": {}} | t.parameters,
        }
        for t in prompt.tools
    ]
    body = {
        "model": model.name,
        "tools": [{"type": "function", "function": function} for function in functions] or None,
        "messages": [*([_message("system", system)] if system else ()), *_messages(prompt.messages)],
        "format": "json" if any_json else wanted.get("json_schema", {}).get("schema"),
        "think": _think(settings),
        "options": {name: value for name, value in options.items() if value is not None},
        "truncate": False,  # or it drops the oldest messages
        "shift": False,  # or it drops tokens when the reply reaches the end of the window
        "stream": stream,
    }
    return {key: value for key, value in body.items() if value is not None}


class OllamaReader:
    """Reads a whole reply, or the lines of a streamed one, which have the same shape."""

    def __init__(self, prompt: Prompt, on_delta: OnDelta | None) -> None:
        self.reply = CompletionBuilder(prompt, on_delta)
        self._calls = 0

    def feed(self, event: Any) -> None:
        reply = self.reply
        if event.get("error"):
            raise reported_error(event, event.get("status", 500))
        message = event.get("message") or {}
        if thinking := message.get("thinking"):
            reply.reasoning(thinking)
        if content := message.get("content"):
            reply.text(content)
        for call in message.get("tool_calls") or ():  # each comes whole
            reply.call(self._calls, call.get("id"), call["function"]["name"], call["function"].get("arguments"))
            self._calls += 1
        if event.get("done"):
            reply.usage = Usage(int(event.get("prompt_eval_count") or 0), int(event.get("eval_count") or 0))
            reply.ended, reply.truncated = True, event.get("done_reason") == "length"
