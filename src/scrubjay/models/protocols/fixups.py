"""What to change in a request that a provider has refused.

Models change what they accept faster than a table could follow, so the fixup is chosen by the error's text.
"""

import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from scrubjay.domain.errors import ModelError
from scrubjay.domain.omissions import without_reasoning
from scrubjay.domain.prompts import Prompt
from scrubjay.domain.records import Json
from scrubjay.models.protocols.schemas import fit_schema, portable_parameters
from scrubjay.models.providers import Dialect

Change = Callable[[Json], Json]


class RequestFixup(NamedTuple):
    pattern: str  # matched against the provider's error
    change: Change = lambda body: body
    lasting: bool = True  # it holds for the model, not just for this prompt
    prepare: Callable[[Prompt, Dialect], tuple[Prompt, Dialect]] | None = None  # runs before the body is encoded

    @property
    def id(self) -> str:
        """Two that have one pattern are for different protocols, so they can share it."""
        return f"{zlib.crc32(self.pattern.encode()):x}"


def _without(*keys: str) -> Change:
    return lambda body: {key: value for key, value in body.items() if key not in keys}


def _renamed(old: str, new: str) -> Change:
    return lambda body: {new if key == old else key: value for key, value in body.items()}


def _within(key: str, change: Change) -> Change:
    return lambda body: body | {key: change(body[key])} if key in body else body


def _thinking_off(instead: Json) -> Change:
    return lambda body: _without("thinking")(body) | instead if body.get("thinking") == {"type": "disabled"} else body


def _decoded(items: Any) -> list[Json]:
    """A body's lists may hold structs and JSON that is already encoded."""
    return msgspec.json.decode(msgspec.json.encode(items), type=list[Json])


def _each_tool(change: Change) -> Change:
    def changed(body: Json) -> Json:
        tools = _decoded(body.get("tools", ()))
        new = [_within("function", change)(tool) if "function" in tool else change(tool) for tool in tools]
        return body if new == tools else body | {"tools": new}

    return changed


def _portable(tool: Json) -> Json:
    return _within("input_schema" if "input_schema" in tool else "parameters", portable_parameters)(tool)


def _lax(tool: Json) -> Json:
    return tool | {"strict": False} if tool.get("strict") else tool


def _answering_results(body: Json) -> Json:
    """Mistral's models take no user message straight after a tool's result."""
    messages: list[Json] = []
    for message in (given := _decoded(body.get("messages", ()))):
        if messages and (messages[-1]["role"], message["role"]) == ("tool", "user"):
            messages.append({"role": "assistant", "content": "(no message)"})
        messages.append(message)
    return body if messages == given else body | {"messages": messages}


def _without_reasoning_content(body: Json) -> Json:
    messages = list(map(_without("reasoning_content"), given := _decoded(body.get("messages", ()))))
    return body if messages == given else body | {"messages": messages}


def _without_cache_hints(body: Json) -> Json:
    if "prompt_cache_key" not in body or not body.get("input"):
        return body
    system, *rest = body["input"]
    plain = system | {"content": list(map(_without("prompt_cache_breakpoint"), system["content"]))}
    return _without("prompt_cache_key")(body) | {"input": [plain, *rest]}


def _unstreamed(body: Json) -> Json:
    return _without("stream_options")(body) | {"stream": False} if body.get("stream") else body


def _schema_in_words(prompt: Prompt, dialect: Dialect) -> tuple[Prompt, Dialect]:
    """DeepSeek, and many models at Groq, can be held to JSON but not to a schema."""
    if (wanted := prompt.settings.response_format or {}).get("type") != "json_schema":
        return prompt, dialect
    system = f"{prompt.system}\n\n{fit_schema(wanted.get('json_schema', {}).get('schema', {}))}"
    settings = replace(prompt.settings, response_format={"type": "json_object"})
    return replace(prompt, system=system, settings=settings), dialect


def _forget_reasoning(prompt: Prompt, dialect: Dialect) -> tuple[Prompt, Dialect]:
    return replace(prompt, messages=list(map(without_reasoning, prompt.messages))), dialect


# Claude ties a thinking block to all that came before it, and OpenAI ties encrypted reasoning to the account.
STALE_REASONING = RequestFixup(
    r"signature.{0,40}thinking|bound to a different|thinking.{0,80}cannot be modified|encrypted.content"
    r"|of type 'reasoning'|thought.signature",
    lasting=False,
    prepare=_forget_reasoning,
)
_FIXUPS = (
    RequestFixup(
        r"reasoning_content.{0,60}(missing|passed back)|missing.{0,10}reasoning_content",
        prepare=lambda prompt, dialect: (prompt, replace(dialect, returns_reasoning=True)),
    ),
    RequestFixup(r"^(?!.*(missing|passed back)).*reasoning_content", _without_reasoning_content),
    RequestFixup(r"prompt_cache_", _without_cache_hints),
    RequestFixup(r"set reasoning_effort to 'none'", lambda body: body | {"reasoning_effort": "none"}),
    RequestFixup(
        r"reasoning.effort|support thinking|(think|reasoning) value|'minimal' is not",
        _without("reasoning_effort", "reasoning", "think"),
    ),
    RequestFixup(r"output_config.effort|support (the )?effort", _within("output_config", _without("effort"))),
    RequestFixup(r"temperature.{0,80}(support|deprecated)|support.{0,40}temperature", _without("temperature")),
    RequestFixup(r"support.{0,40}temperature", _within("inferenceConfig", _without("temperature"))),
    RequestFixup(r"effort|outputConfig", _without("outputConfig")),
    RequestFixup(r"toolChoice", _within("toolConfig", _without("toolChoice"))),
    RequestFixup(r"frequency.?penalty|penalty is not enabled", _without("frequency_penalty")),
    RequestFixup(r"presence.?penalty|penalty is not enabled", _without("presence_penalty")),
    RequestFixup(r"top_p.{0,80}(support|deprecated)|support.{0,40}top_p", _without("top_p")),
    RequestFixup(r"top_p.{0,80}(both|support|deprecated)", _within("inferenceConfig", _without("topP")), lasting=False),
    *(RequestFixup(name, _without(name)) for name in ("top_k", "min_p", "repeat_penalty", "repetition_penalty")),
    RequestFixup(r"use 'max_completion_tokens'", _renamed("max_tokens", "max_completion_tokens")),
    RequestFixup(r"response_format type is unavailable|not support response.format", prepare=_schema_in_words),
    RequestFixup(r"stream_options", _without("stream_options")),
    RequestFixup(r"verified to stream", _unstreamed),
    RequestFixup(r"\bstream(ing)?\b", _unstreamed, lasting=False),  # some can't with tools, or with JSON
    RequestFixup(r"parallel_tool_calls", _without("parallel_tool_calls")),
    RequestFixup(r"verbosity", _without("verbosity")),
    RequestFixup(r"verbosity", _within("text", _without("verbosity"))),
    RequestFixup(r"tool_choice.{0,80}not supported|support.{0,40}tool_choice", _without("tool_choice")),
    RequestFixup(r"between_tools.{0,20}instead", _thinking_off({"thinking": {"type": "between_tools"}})),
    RequestFixup(r"thinking.type.disabled", _thinking_off({})),
    RequestFixup(r"role 'user' after role 'tool'", _answering_results),
    RequestFixup(r"at the top level|missing items|items: missing", _each_tool(_portable)),
    RequestFixup(
        r"strict tools|too complex|grammar is too large|schemas contains too many|invalid schema for function"
        r"|tools\.\d+\.custom",
        _each_tool(_lax),
        lasting=False,
    ),
    STALE_REASONING,
)


def fixups_for(error: ModelError) -> Iterator[RequestFixup]:
    if error.kind == "format":
        yield from (fixup for fixup in _FIXUPS if re.search(fixup.pattern, str(error), re.IGNORECASE))


def fixups_with(ids: Sequence[str]) -> list[RequestFixup]:
    return [fixup for id in ids for fixup in _FIXUPS if fixup.id == id]


def wants_responses(error: ModelError) -> bool:
    """Whether a refusal of chat completions points to the Responses API."""
    return re.search(r"v1/responses|Responses API", str(error)) is not None
