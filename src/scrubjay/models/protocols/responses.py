"""OpenAI's Responses API, used without server-side state. Only there can its newer models reason and call tools."""

import hashlib
import re
from typing import Any

from scrubjay.domain.messages import Image, Message, Text, ToolResult
from scrubjay.domain.prompts import ModelInfo, Prompt, ToolSpec, Usage
from scrubjay.domain.records import Json
from scrubjay.domain.text import clean_json, to_json
from scrubjay.models.failures import declined, reported_error
from scrubjay.models.known_models import capabilities_of
from scrubjay.models.protocols.history import CallIds, result_text, stored_json, valid_arguments
from scrubjay.models.protocols.reply import CompletionBuilder, OnDelta
from scrubjay.models.protocols.schemas import JSON_ONLY, strict_schema
from scrubjay.models.providers import Dialect

_MIN_OUTPUT = 16
_PHASES = ("commentary", "final_answer")
_TAKES_BREAKPOINTS = re.compile(r"gpt-(5[.-][6-9]\b|[6-9])")


def _content(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    return {"type": "input_image", "image_url": part.url, "detail": part.detail or "auto"}


def _output(result: ToolResult, call_id: str) -> Json:
    text = result_text(result)
    output = [_content(Text(text)), *map(_content, result.images)] if result.images else text
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def _items(message: Message, ids: CallIds) -> list[Any]:
    if message.role == "tool":
        return [_output(result, ids.for_result(result.call_id)) for result in message.results]
    if message.role != "assistant":
        speaker = [Text(f"{message.name}:")] if message.name else []
        content = [_content(part) for part in (*speaker, *message.parts) if isinstance(part, Text | Image)]
        return [{"role": "user", "content": content}]
    calls = message.calls
    items: list[Any] = [thought for call in calls if (thought := stored_json(call.signature, "{"))]
    if text := message.text:
        phase = next(part.phase for part in message.parts if isinstance(part, Text))
        items.append({"role": "assistant", "content": text} | ({"phase": phase} if phase else {}))
    for call in calls:
        arguments = valid_arguments(call.arguments)
        items.append(
            {"type": "function_call", "call_id": ids.for_call(call.id), "name": call.name, "arguments": arguments}
        )
    return items


def _tool(tool: ToolSpec, strict: bool) -> Json:
    parameters = tool.parameters or {"type": "object", "properties": {}}
    closed = strict_schema(parameters) if strict else None
    entry = {"type": "function", "name": tool.name, "description": tool.description}
    return entry | {"parameters": closed or parameters, "strict": closed is not None}


def _system(model: ModelInfo, text: str) -> Json:
    """A message of `input`, where it is cached. A top-level `instructions` can't be marked for the cache."""
    content = _content(Text(text))
    if _TAKES_BREAKPOINTS.search(model.name):  # so that the agent's other conversations find it too
        content["prompt_cache_breakpoint"] = {"mode": "explicit"}
    # Open models' templates seldom know the role "developer".
    return {"role": "developer" if capabilities_of(model.name).reasons else "system", "content": [content]}


def encode(model: ModelInfo, prompt: Prompt, dialect: Dialect, stream: bool) -> Json:
    settings, ids, system = prompt.settings, CallIds(), prompt.system
    text: Json = (
        {"verbosity": settings.verbosity}
        if settings.verbosity and not capabilities_of(model.name).never_reasons
        else {}
    )
    items = [item for message in prompt.messages for item in _items(message, ids)]
    if wanted := settings.response_format:
        text["format"] = {"type": wanted.get("type")}
        if wanted.get("type") == "json_schema":
            text["format"] |= {"name": "reply", "strict": False, **wanted.get("json_schema", {})}
        elif wanted.get("type") == "json_object":
            system = f"{system}\n\n{JSON_ONLY}"
    known = capabilities_of(model.name)
    effort = None if known.never_reasons else settings.reasoning_effort
    body = {
        "model": model.name,
        "tools": [_tool(tool, settings.strict) for tool in prompt.tools] or None,
        "input": [_system(model, system), *items] if system else items,
        "prompt_cache_key": hashlib.sha256(system.encode()).hexdigest()[:32] if system else None,
        "store": False,
        "include": None if known.never_reasons else ["reasoning.encrypted_content"],
        "temperature": None if known.fixed_sampling else settings.temperature,
        "top_p": None if known.fixed_sampling else settings.top_p,
        "tool_choice": "required" if prompt.tools and prompt.require_tool else None,
        "parallel_tool_calls": False if prompt.tools and not settings.parallel_tool_calls else None,
        "max_output_tokens": settings.max_output_tokens and max(settings.max_output_tokens, _MIN_OUTPUT),
        "reasoning": {"effort": effort} if effort else None,
        "text": text or None,
        "stream": stream or None,
    }
    return {key: value for key, value in body.items() if value is not None}


class ResponsesReader:
    """Reads a whole response, or the events of a streamed one."""

    def __init__(self, prompt: Prompt, on_delta: OnDelta | None) -> None:
        self.reply = CompletionBuilder(prompt, on_delta)
        self._thought: str | None = None  # an encrypted reasoning item, which goes back with the call that it led to

    def feed(self, event: Any) -> None:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self.reply.text(event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.reply.reasoning(event["delta"])
            case "response.function_call_arguments.delta":
                self.reply.call(event["output_index"], None, None, event["delta"])
            case "response.output_item.added" if event["item"]["type"] == "function_call":
                self._read(event["output_index"], event["item"])
            case "response.output_item.done" if event["item"]["type"] == "reasoning":
                self._read(event["output_index"], event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._end(event["response"])
            case "error":
                raise reported_error(event)
            case None:
                for index, item in enumerate(event.get("output") or ()):
                    if item["type"] == "reasoning":
                        self.reply.reasoning("\n".join(part["text"] for part in item.get("summary") or ()))
                    self._read(index, item)
                self._end(event)

    def _read(self, index: int, item: Json) -> None:
        match item["type"]:
            case "message":
                self.reply.text("".join(part.get("text") or part.get("refusal") or "" for part in item["content"]))
            case "reasoning" if item.get("encrypted_content"):
                kept = {key: item[key] for key in ("type", "id", "summary", "encrypted_content")}
                self._thought = to_json(clean_json(kept))
            case "function_call":
                self.reply.call(index, item["call_id"], item["name"], item.get("arguments"))
                if self._thought:
                    self.reply.sign_call(self._thought)
                    self._thought = None

    def _end(self, response: Json) -> None:
        if response.get("error"):
            raise reported_error(response)
        for item in response.get("output") or ():  # several messages become one text, with the last one's phase
            if item.get("phase") in _PHASES:
                self.reply.phase = item["phase"]
        usage = response.get("usage") or {}
        read, written = usage.get("input_tokens_details") or {}, usage.get("output_tokens_details") or {}
        counts = (usage.get("input_tokens"), usage.get("output_tokens"), read.get("cached_tokens"))
        counts_too = (read.get("cache_write_tokens"), written.get("reasoning_tokens"))
        self.reply.usage = Usage(*(int(count or 0) for count in (*counts, *counts_too)))
        cut_by = (response.get("incomplete_details") or {}).get("reason")
        if cut_by == "content_filter":
            raise declined()
        self.reply.ended, self.reply.truncated = True, cut_by is not None
