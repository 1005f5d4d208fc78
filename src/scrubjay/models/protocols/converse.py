"""Amazon Bedrock's Converse API, which serves the models that have no protocol of their own there."""

from typing import Any

from msgspec import Raw

from scrubjay.domain.errors import ModelError
from scrubjay.domain.messages import Image, Message, Reasoning, Text, ToolCall, ToolResult
from scrubjay.domain.prompts import ModelInfo, Prompt, ToolSpec, Usage
from scrubjay.domain.records import Json
from scrubjay.models.failures import declined
from scrubjay.models.protocols.history import CallIds, result_text, valid_arguments
from scrubjay.models.protocols.reply import CompletionBuilder, OnDelta
from scrubjay.models.protocols.schemas import JSON_ONLY, fit_schema, strict_schema
from scrubjay.models.providers import Dialect

_EFFORTS = ("low", "medium", "high", "xhigh", "max")


def _image(image: Image) -> Json:
    if not image.url.startswith("data:"):  # Bedrock fetches no image from the web
        return {"text": f"[image: {image.url}]"}
    head, _, data = image.url.partition(",")
    return {"image": {"format": head.partition("/")[2].partition(";")[0], "source": {"bytes": data}}}


def _blocks(message: Message, ids: CallIds, has_tools: bool) -> list[Json]:
    """Bedrock refuses past calls in a request that offers no tools, so there they are told as text."""
    blocks: list[Json] = []
    for part in message.parts:
        if type(part) is Text and part.text.strip():
            named = message.name and message.role == "user" and not blocks
            blocks.append({"text": f"{message.name}: {part.text}" if named else part.text})
        elif type(part) is Image:
            blocks.append(_image(part))
        elif type(part) is ToolCall:
            use = {"toolUseId": ids.for_call(part.id), "name": part.name, "input": Raw(valid_arguments(part.arguments))}
            blocks.append({"toolUse": use} if has_tools else {"text": f"Called {part.name} with {part.arguments}"})
        elif type(part) is ToolResult:
            content = [{"text": result_text(part)}, *map(_image, part.images)]
            result = {"toolUseId": ids.for_result(part.call_id), "content": content}
            blocks += [{"toolResult": result}] if has_tools else content
        elif type(part) is Reasoning and part.signature and has_tools and message.calls:
            blocks.append({"reasoningContent": {"reasoningText": {"text": part.text, "signature": part.signature}}})
    return blocks


def _messages(prompt: Prompt) -> list[Json]:
    """Turns that alternate, and that begin and end with the user's."""
    turns: list[Json] = []
    ids = CallIds()
    for message in prompt.messages:
        if not (blocks := _blocks(message, ids, bool(prompt.tools))):
            continue
        role = "assistant" if message.role == "assistant" else "user"
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": blocks})
        elif "toolResult" in turns[-1]["content"][-1] and "toolResult" not in blocks[0]:
            # Llama and Mistral take nothing else in a turn of results.
            turns += [_empty("assistant"), {"role": role, "content": blocks}]
        else:
            turns[-1]["content"] += blocks
    if not turns or turns[0]["role"] != "user":
        turns.insert(0, _empty("user"))
    return turns if turns[-1]["role"] == "user" else [*turns, _empty("user")]


def _empty(role: str) -> Json:
    return {"role": role, "content": [{"text": "(no message)"}]}


def _tool(tool: ToolSpec, strict: bool) -> Json:
    schema = {"type": "object", "properties": {}} | tool.parameters
    closed = strict_schema(schema) if strict else None
    spec = {"name": tool.name, "description": tool.description or tool.name, "inputSchema": {"json": closed or schema}}
    return {"toolSpec": spec | {"strict": True} if closed else spec}


def encode(model: ModelInfo, prompt: Prompt, dialect: Dialect, stream: bool) -> Json:
    settings = prompt.settings
    wanted = settings.response_format or {}
    schema = wanted.get("json_schema", {}).get("schema")
    # Few of these models can be held to a schema, so it is asked for in words.
    asked = [prompt.system, JSON_ONLY if wanted.get("type") in ("json_object", "json_schema") else ""]
    asked.append(fit_schema(schema) if schema else "")
    tools = {"tools": [_tool(tool, settings.strict) for tool in prompt.tools]}
    inference = {
        "maxTokens": settings.max_output_tokens,
        "temperature": None if settings.temperature is None else min(settings.temperature, 1),
        "topP": settings.top_p,
        "stopSequences": settings.stop,
    }
    body: Json = {
        "model": model.name,
        "system": [{"text": text} for text in asked if text.strip()],
        "messages": _messages(prompt),
        "toolConfig": prompt.tools and tools | ({"toolChoice": {"any": {}}} if prompt.require_tool else {}),
        "inferenceConfig": {name: value for name, value in inference.items() if value is not None},
        "outputConfig": settings.reasoning_effort in _EFFORTS and {"effort": settings.reasoning_effort},
        "stream": stream,
    }
    return {key: value for key, value in body.items() if value}


class ConverseReader:
    """Reads a whole response, or the events of a streamed one, each under the name of its type."""

    def __init__(self, prompt: Prompt, on_delta: OnDelta | None) -> None:
        self.reply = CompletionBuilder(prompt, on_delta)

    def feed(self, event: Any) -> None:
        match event:
            case {"contentBlockDelta": {"contentBlockIndex": index, "delta": block}}:
                self._read(index, block)
            case {"contentBlockStart": {"contentBlockIndex": index, "start": block}}:
                self._read(index, block)
            case {"messageStop": {"stopReason": reason}}:
                self._stop(reason)
            case {"metadata": {"usage": usage}}:
                self._count(usage)
            case {"output": output}:
                for index, block in enumerate(output["message"]["content"]):
                    self._read(index, block)
                self._stop(event["stopReason"])
                self._count(event["usage"])

    def _read(self, index: int, block: Json) -> None:
        if text := block.get("text"):
            self.reply.text(text)
        elif use := block.get("toolUse"):
            self.reply.call(index, use.get("toolUseId"), use.get("name"), use.get("input"))
        elif thought := block.get("reasoningContent"):
            thought = thought.get("reasoningText", thought)
            self.reply.reasoning(thought.get("text") or "")
            if signature := thought.get("signature"):
                self.reply.end_reasoning(signature)

    def _count(self, usage: Json) -> None:
        fresh, read, written, output = (
            int(usage.get(f"{name}Tokens") or 0) for name in ("input", "cacheReadInput", "cacheWriteInput", "output")
        )
        self.reply.usage = Usage(fresh + read + written, output, read, written)

    def _stop(self, reason: str) -> None:
        if reason in ("guardrail_intervened", "content_filtered"):
            raise declined()
        if reason in ("malformed_model_output", "malformed_tool_use"):
            raise ModelError("empty", f"the reply can't be used ({reason})")
        self.reply.ended = True
        self.reply.truncated = reason in ("max_tokens", "model_context_window_exceeded")
