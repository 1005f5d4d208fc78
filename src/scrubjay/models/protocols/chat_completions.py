"""OpenAI's chat completions, as OpenAI and the many servers that follow it speak them."""

import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.domain.errors import ModelError
from scrubjay.domain.messages import Image, Message, Reasoning, Text, ToolCall, ToolResult
from scrubjay.domain.prompts import ModelInfo, ModelSettings, Prompt, ToolSpec, Usage
from scrubjay.domain.records import Json, fields_of
from scrubjay.domain.text import clean_json, to_json
from scrubjay.models.failures import declined, reported_error
from scrubjay.models.known_models import capabilities_of
from scrubjay.models.protocols.history import CallIds, result_text, stored_json, valid_arguments
from scrubjay.models.protocols.reply import CompletionBuilder, OnDelta
from scrubjay.models.protocols.schemas import JSON_ONLY, strict_schema
from scrubjay.models.providers import Dialect

# Gemini refuses a call with no signature. Its documentation gives this value for calls that another model made.
_UNSIGNED = "skip_thought_signature_validator"
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")  # finish reasons of a reply that is not whole
_NOT_IN_NAME = re.compile(r"[\s<|\\/>]+")
_WANTS_REASONING = re.compile(r"kimi|deepseek|glm-|mimo", re.IGNORECASE)  # wherever they are served


class _TextMessage(Struct, gc=False):
    """The commonest kind of message, which is cheaper to make and encode this way than as a dict."""

    role: str
    content: str


def _image(image: Image) -> Json:
    return {"type": "image_url", "image_url": {"url": image.url} | ({"detail": image.detail} if image.detail else {})}


def _user(message: Message, dialect: Dialect) -> Json:
    entry: Json = {"role": "user", "content": message.text}
    if any(isinstance(part, Image) for part in message.parts):
        parts = (part for part in message.parts if isinstance(part, Image | Text))
        entry["content"] = [_image(p) if isinstance(p, Image) else {"type": "text", "text": p.text} for p in parts]
    if message.name and dialect.speaker_names:
        entry["name"] = _NOT_IN_NAME.sub("_", message.name)[:64]
    return entry


def _assistant(message: Message, dialect: Dialect, ids: CallIds) -> Json | None:
    text, calls = "", list[Json]()
    entry: Json = {"role": "assistant"}
    for part in message.parts:
        if type(part) is Text:
            text = f"{text}\n{part.text}" if text else part.text
        elif type(part) is ToolCall:
            function = {"name": part.name, "arguments": valid_arguments(part.arguments)}
            calls.append({"id": ids.for_call(part.id), "type": "function", "function": function})
            if dialect.signatures:
                _sign(entry, calls, part.signature or "", dialect)
    if not (text or calls):
        return None
    entry["content"] = text or None
    if calls:
        entry["tool_calls"] = calls
    if dialect.returns_reasoning:
        # DeepSeek wants the field in every message. Kimi takes an empty one beside a call for a missing one.
        thought = "".join(part.text for part in message.parts if isinstance(part, Reasoning))
        entry["reasoning_content"] = thought or (" " if calls else "")
    return entry


def _sign(entry: Json, calls: list[Json], signature: str, dialect: Dialect) -> None:
    if dialect.signatures == "openrouter":
        if details := stored_json(signature, "["):
            entry["reasoning_details"] = details
    elif signature and not signature.startswith(("[", "{")):
        calls[-1]["extra_content"] = {"google": {"thought_signature": signature}}
    elif len(calls) == 1:
        calls[-1]["extra_content"] = {"google": {"thought_signature": _UNSIGNED}}


def _messages(prompt: Prompt, dialect: Dialect) -> list[Json | _TextMessage]:
    system, wanted = prompt.system, prompt.settings.response_format
    if wanted and wanted.get("type") == "json_object":
        system = f"{system}\n\n{JSON_ONLY}"
    entries: list[Json | _TextMessage] = [_TextMessage("system", system)] if system else []
    ids = CallIds(dialect.call_id_length)
    images: list[Json] = []  # a tool message can't hold them, so they follow the step's last result
    for message in prompt.messages:
        role, parts = message.role, message.parts
        if role == "tool":
            for part in parts:
                if type(part) is ToolResult:
                    call_id = ids.for_result(part.call_id)
                    entries.append({"role": "tool", "tool_call_id": call_id, "content": result_text(part)})
                    if part.images:
                        images += [{"type": "text", "text": f"From tool call {call_id}:"}, *map(_image, part.images)]
            continue
        if images:
            entries.append({"role": "user", "content": images})
            images = []
        plain = len(parts) == 1 and not (dialect.returns_reasoning and role == "assistant")
        if plain and type(only := parts[0]) is Text and only.text and message.name is None:
            entries.append(_TextMessage(role, only.text))
        elif role != "assistant":
            entries.append(_user(message, dialect))
        elif entry := _assistant(message, dialect, ids):
            entries.append(entry)
    if images:
        entries.append({"role": "user", "content": images})
    return entries


def _mark_for_cache(entries: list[Json | _TextMessage]) -> None:
    """Claude caches only up to a mark: the system message, the end of this prompt and the end of the previous one."""
    roles = [entry.role if isinstance(entry, _TextMessage) else entry["role"] for entry in entries]
    ends = [
        at for at, role in enumerate(roles) if role != "assistant" and roles[at + 1 : at + 2] in ([], ["assistant"])
    ]
    for at in {*ends[-2:], *([0] if roles[:1] == ["system"] else [])}:
        entry = entries[at]
        entry = {"role": entry.role, "content": entry.content} if isinstance(entry, _TextMessage) else entry
        content = entry["content"]
        parts: list[Json] = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if texts := [part for part in parts if part.get("text")]:
            texts[-1]["cache_control"] = {"type": "ephemeral"}
            entries[at] = entry | {"content": parts}


def _tool(tool: ToolSpec, strict: bool) -> Json:
    parameters = tool.parameters or {"type": "object", "properties": {}}
    function: Json = {"name": tool.name, "description": tool.description, "parameters": parameters}
    if strict and (closed := strict_schema(parameters)):
        function |= {"parameters": closed, "strict": True}
    return {"type": "function", "function": function}


def _serves_open_models(model: ModelInfo, dialect: Dialect) -> bool:
    """Such servers have more sampling settings than OpenAI's API. Any of them may be set up as OpenAI's kind."""
    if dialect.service == "openai":
        return "api.openai.com" not in (model.endpoint or "")
    return dialect.service in (None, "openrouter")


def _options(model: ModelInfo, settings: ModelSettings, dialect: Dialect) -> Json:
    known = capabilities_of(model.name)
    effort = settings.reasoning_effort
    options: Json = {
        "max_completion_tokens" if known.reasons else dialect.output_limit_field: settings.max_output_tokens
    }
    if not known.fixed_sampling:
        options |= fields_of(settings, "temperature", "top_p", "frequency_penalty", "presence_penalty", "logit_bias")
        if _serves_open_models(model, dialect):
            options |= fields_of(settings, "top_k", "min_p", "repeat_penalty", "repetition_penalty")
    options |= fields_of(settings, "stop", "seed")
    budget = settings.thinking_budget
    if dialect.reasoning_object:
        if effort or budget is not None:
            options["reasoning"] = (
                {"effort": effort} if effort else {"max_tokens": budget} if budget else {"effort": "none"}
            )
    elif dialect.signatures == "gemini" and budget is not None and not effort:
        thinking = {"thinking_budget": budget, "include_thoughts": False}
        options["extra_body"] = {"google": {"thinking_config": thinking}}
    elif not known.never_reasons:
        options |= {"reasoning_effort": effort, "verbosity": settings.verbosity}
    if (wanted := settings.response_format) and wanted.get("type") != "text":
        if wanted.get("type") == "json_schema":
            wanted = {"type": "json_schema", "json_schema": {"name": "reply", **wanted.get("json_schema", {})}}
        options["response_format"] = wanted
    return {option: value for option, value in options.items() if value is not None}


def encode(model: ModelInfo, prompt: Prompt, dialect: Dialect, stream: bool) -> Json:
    settings = prompt.settings
    body: Json = {"model": model.name}
    if prompt.tools:
        body["tools"] = [_tool(tool, settings.strict) for tool in prompt.tools]
    if not dialect.signatures and _WANTS_REASONING.search(model.name):
        dialect = replace(dialect, returns_reasoning=True)
    body["messages"] = _messages(prompt, dialect)
    if dialect.signatures == "openrouter" and "claude" in model.name:
        _mark_for_cache(body["messages"])
    if prompt.tools and prompt.require_tool:
        body["tool_choice"] = "required"
    if prompt.tools and not settings.parallel_tool_calls and dialect.parallel_switch:
        body["parallel_tool_calls"] = False
    body |= _options(model, settings, dialect)
    if stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return body


def _usage(usage: Json) -> Usage:
    read, written = usage.get("prompt_tokens_details") or {}, usage.get("completion_tokens_details") or {}
    prompt_tokens = max(int(usage.get("prompt_tokens") or 0), 0)  # some servers write -1 for "not counted"
    return Usage(
        prompt_tokens,
        # Gemini counts its thinking in the total alone.
        max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - prompt_tokens),
        int(read.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0),
        int(read.get("cache_write_tokens") or 0),
        int(written.get("reasoning_tokens") or 0),
    )


class ChatReader:
    """Reads a whole completion, or the chunks of a streamed one."""

    def __init__(self, prompt: Prompt, on_delta: OnDelta | None) -> None:
        self.reply = CompletionBuilder(prompt, on_delta)
        self._details: list[Json] = []

    def feed(self, event: Any) -> None:
        reply = self.reply
        if event.get("error"):
            raise reported_error(event)
        if usage := event.get("usage"):
            reply.usage = _usage(usage)
        if not (choices := event.get("choices")):
            return
        choice = choices[0]
        if choice.get("error"):
            raise reported_error(choice)
        whole = not choice.get("delta") and not reply.ended
        self._read((choice.get("message") if whole else choice.get("delta")) or {}, whole)
        if reason := choice.get("finish_reason"):
            if reason == "content_filter":
                raise declined()
            if reason in _BROKEN_OFF:
                raise ModelError("server_error", f"the provider broke off the reply ({reason})")
            reply.ended, reply.truncated = True, reason in ("length", "model_length")  # the second is Mistral's
            if self._details:
                reply.sign_call(to_json(clean_json(self._details)), 0)

    def _read(self, message: Json, whole: bool) -> None:
        reply = self.reply
        if thought := message.get("reasoning_content") or message.get("reasoning"):
            reply.reasoning(thought)
        content = message.get("content") or message.get("refusal")
        if isinstance(content, list):
            for part in content:  # Mistral's reasoning is a part that holds parts
                reply.reasoning("".join(inner.get("text") or "" for inner in part.get("thinking") or ()))
            content = "".join(part.get("text") or "" for part in content)
        if content:
            reply.text(content)
        for position, call in enumerate(message.get("tool_calls") or ()):
            function = call.get("function") or {}
            index = position if whole else call.get("index")
            reply.call(index, call.get("id"), function.get("name"), function.get("arguments"))
            if signature := ((call.get("extra_content") or {}).get("google") or {}).get("thought_signature"):
                reply.sign_call(signature)
        for detail in message.get("reasoning_details") or ():
            self._keep_detail(detail)

    def _keep_detail(self, detail: Json) -> None:
        """OpenRouter streams a signed block of reasoning in pieces, and wants it back whole."""
        last = self._details[-1] if self._details else {}
        if detail.get("type") == last.get("type") == "reasoning.text" and detail.get("index") == last.get("index"):
            text = (last.get("text") or "") + (detail.get("text") or "")
            last |= {key: value for key, value in detail.items() if value} | {"text": text}
        else:
            self._details.append(detail)
