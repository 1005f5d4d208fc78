"""Anthropic's Messages API, with prompt caching and thinking blocks."""

from typing import Any

from msgspec import Raw

from scrubjay.domain.errors import ModelError
from scrubjay.domain.messages import Image, Message, Reasoning, Text, ToolCall, ToolResult
from scrubjay.domain.prompts import ModelInfo, Prompt, ToolSpec, Usage
from scrubjay.domain.records import Json
from scrubjay.domain.text import clean_json, to_json
from scrubjay.models.failures import declined, reported_error
from scrubjay.models.known_models import capabilities_of
from scrubjay.models.protocols.history import CallIds, result_text, valid_arguments
from scrubjay.models.protocols.reply import CompletionBuilder, OnDelta
from scrubjay.models.protocols.schemas import JSON_ONLY, strict_schema
from scrubjay.models.providers import Dialect

_CACHED = {"type": "ephemeral"}
_THINKING = ("thinking", "redacted_thinking")
_DEFAULT_OUTPUT = 16_384  # for a model whose own limit is not known
_MIN_BUDGET = 1024
_BUDGETS = {"low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 24_576}


def _image(image: Image) -> Json:
    if not image.url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": image.url}}
    head, _, data = image.url.partition(",")
    return {"type": "image", "source": {"type": "base64", "media_type": head[5:].partition(";")[0], "data": data}}


def _result(result: ToolResult, call_id: str) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": call_id, "content": result_text(result)}
    if result.images:
        block["content"] = [{"type": "text", "text": block["content"]}, *map(_image, result.images)]
    return block if result.ok else block | {"is_error": True}


def _blocks(message: Message, ids: CallIds) -> list[Json]:
    blocks: list[Json] = []
    for part in message.parts:
        if type(part) is Text:
            if part.text and not part.text.isspace():  # it refuses a blank block
                named = message.name and message.role == "user" and not blocks
                blocks.append({"type": "text", "text": f"{message.name}: {part.text}" if named else part.text})
        elif type(part) is ToolCall:
            arguments = Raw(valid_arguments(part.arguments))
            blocks.append({"type": "tool_use", "id": ids.for_call(part.id), "name": part.name, "input": arguments})
        elif type(part) is ToolResult:
            blocks.append(_result(part, ids.for_result(part.call_id)))
        elif type(part) is Image:
            blocks.append(_image(part))
        elif type(part) is Reasoning and part.redacted:
            blocks.append({"type": "redacted_thinking", "data": part.redacted})
        elif type(part) is Reasoning and part.signature:  # unsigned reasoning is another model's
            blocks.append({"type": "thinking", "thinking": part.text, "signature": part.signature})
    return blocks if blocks and blocks[-1]["type"] not in _THINKING else []


def _messages(prompt: Prompt) -> list[Json]:
    """Turns that alternate, and that begin and end with the user's."""
    turns: list[Json] = []
    ids = CallIds()
    for message in prompt.messages:
        role = "assistant" if message.role == "assistant" else "user"
        blocks = _blocks(message, ids)
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    for index, end in ((0, 0), (len(turns) + 1, -1)):
        if not turns or turns[end]["role"] != "user":
            turns.insert(index, {"role": "user", "content": [{"type": "text", "text": "(no message)"}]})
    # The last mark writes the cache. The one before it is where the previous call wrote, however many blocks ago.
    for turn in turns[-1:-4:-2]:
        turn["content"][-1]["cache_control"] = _CACHED
    return turns


def _tool(tool: ToolSpec, strict: bool) -> Json:
    schema = {"type": "object", "properties": {}} | tool.parameters
    entry = {"name": tool.name, "description": tool.description, "input_schema": schema}
    closed = strict_schema(schema, claude=True) if strict else None
    return entry | {"input_schema": closed, "strict": True} if closed else entry


def _thinking(model: ModelInfo, prompt: Prompt, turns: list[Json], limit: int) -> Json:
    settings = prompt.settings
    effort, budget = settings.reasoning_effort, settings.thinking_budget
    if capabilities_of(model.name).adaptive_thinking:
        if budget == 0 and effort in ("xhigh", "max"):  # these need thinking
            effort = "high"
        options: Json = {"output_config": {"effort": effort}} if effort in _BUDGETS else {}
        if budget == 0 or effort == "none":
            return options | {"thinking": {"type": "disabled"}}
        return options | {"thinking": {"type": "adaptive", "display": "summarized"}} if budget or options else options
    budget = _BUDGETS.get(effort or "", 0) if budget is None else budget
    # With a set budget it can't be made to call a tool, nor go on from a call that it made without thinking.
    opened = next((t for t, u in zip(turns[-2::-2], turns[-3::-2], strict=False) if not _answers_calls(u)), None)
    mid_turn = _answers_calls(turns[-1]) and not (opened and opened["content"][0]["type"] in _THINKING)
    if not budget or prompt.require_tool or mid_turn:
        return {}
    budget = max(budget, _MIN_BUDGET)
    if limit <= budget:  # thinking counts towards the limit
        limit = min(limit + budget, model.max_output_tokens or limit + budget)
    return {"max_tokens": limit, "thinking": {"type": "enabled", "budget_tokens": min(budget, limit - 1)}}


def _answers_calls(turn: Json) -> bool:
    return bool(turn["content"][0]["type"] == "tool_result")


def encode(model: ModelInfo, prompt: Prompt, dialect: Dialect, stream: bool) -> Json:
    settings = prompt.settings
    wanted = settings.response_format or {}
    system = f"{prompt.system}\n\n{JSON_ONLY}" if wanted.get("type") == "json_object" else prompt.system
    body: Json = {"model": model.name}
    if prompt.tools:
        body["tools"] = [_tool(tool, settings.strict) for tool in prompt.tools]
    if system.strip():
        body["system"] = [{"type": "text", "text": system, "cache_control": _CACHED}]
    body["messages"] = _messages(prompt)
    limit = settings.max_output_tokens or model.max_output_tokens or _DEFAULT_OUTPUT
    body["max_tokens"] = min(limit, model.max_output_tokens or limit)
    body |= _thinking(model, prompt, body["messages"], body["max_tokens"])
    if prompt.tools and (prompt.require_tool or not settings.parallel_tool_calls):
        choice = "any" if prompt.require_tool else "auto"
        body["tool_choice"] = {"type": choice, "disable_parallel_tool_use": not settings.parallel_tool_calls}
    if "thinking" not in body and not capabilities_of(model.name).fixed_sampling:
        if settings.top_p not in (None, 1):  # Claude takes only one of the two
            body["top_p"] = settings.top_p
        elif settings.temperature is not None:
            body["temperature"] = min(settings.temperature, 1)
        if settings.top_k and settings.top_k > 0:
            body["top_k"] = settings.top_k
    if settings.stop:
        body["stop_sequences"] = settings.stop
    if wanted.get("type") == "json_schema":
        schema = wanted.get("json_schema", {}).get("schema", {})
        schema = strict_schema(schema, claude=True) or schema
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
    return body | {"stream": True} if stream else body


class MessagesReader:
    """Reads a whole message, or the events of a streamed one."""

    def __init__(self, prompt: Prompt, on_delta: OnDelta | None) -> None:
        self.reply = CompletionBuilder(prompt, on_delta, loose=False)
        self._counts: Json = {}
        self._signature = ""

    def feed(self, event: Any) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._read(event["index"], event["delta"])
            case "content_block_start":
                self._read(event["index"], event["content_block"])
            case "content_block_stop":
                self._end_block()
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._count(event.get("usage"))
                self._stop(event["delta"].get("stop_reason"))
            case "error":
                raise reported_error(event)
            case "message" | None:
                self._stop(event.get("stop_reason"))
                blocks = event["content"]
                if self.reply.truncated and blocks and blocks[-1]["type"] == "tool_use":
                    # What it had of the arguments comes as a whole object. Left open, as in a stream, it can't run.
                    blocks[-1]["input"] = to_json(clean_json(blocks[-1].get("input") or {}))[:-1]
                for index, block in enumerate(blocks):
                    self._read(index, block)
                    self._end_block()
                self._count(event.get("usage"))

    def _read(self, index: int, block: Json) -> None:
        match block["type"]:
            case "text" | "text_delta":
                self.reply.text(block.get("text") or "")
            case "thinking" | "thinking_delta" | "signature_delta":
                self.reply.reasoning(block.get("thinking") or "")
                self._signature += block.get("signature") or ""
            case "redacted_thinking":
                self.reply.end_reasoning(redacted=block["data"])
            case "tool_use":
                self.reply.call(index, block.get("id"), block["name"], block.get("input") or None)
            case "input_json_delta":
                self.reply.call(index, None, None, block["partial_json"])

    def _end_block(self) -> None:
        self.reply.end_reasoning(self._signature or None)
        self._signature = ""

    def _count(self, usage: Json | None) -> None:
        self._counts |= {name: count for name, count in (usage or {}).items() if count}
        fresh, read, written, output = (
            int(self._counts.get(f"{name}_tokens", 0))
            for name in ("input", "cache_read_input", "cache_creation_input", "output")
        )
        thinking = int(self._counts.get("output_tokens_details", {}).get("thinking_tokens") or 0)
        self.reply.usage = Usage(fresh + read + written, output, read, written, thinking)

    def _stop(self, reason: str | None) -> None:
        # What came before either of these is unfinished, and its calls must not run.
        if reason == "refusal":
            raise declined()
        if reason == "schema_enforcement_failed":
            raise ModelError("empty", "the reply did not fit its schema")
        self.reply.ended = reason is not None
        self.reply.truncated = reason in ("max_tokens", "model_context_window_exceeded")
