"""What to change in a request that a provider has refused.

Models change what they accept faster than a table could follow, so the fixup is chosen by the error's text.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from scrubjay.domain.errors import ModelError
from scrubjay.domain.records import Json
from scrubjay.models.protocols import anthropic, responses
from scrubjay.models.protocols.schemas import portable_parameters

Change = Callable[[Json], Json]


class RequestFixup(NamedTuple):
    pattern: str  # matched against the provider's error
    change: Change
    lasting: bool = True  # it holds for the model, not just for this prompt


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


_FIXUPS = (
    RequestFixup(r"set reasoning_effort to 'none'", lambda body: body | {"reasoning_effort": "none"}),
    RequestFixup(
        r"reasoning.effort|support thinking|(think|reasoning) value|'minimal' is not",
        _without("reasoning_effort", "reasoning"),
    ),
    RequestFixup(r"output_config.effort|support (the )?effort", _within("output_config", _without("effort"))),
    RequestFixup(r"temperature.{0,80}(support|deprecated)|support.{0,40}temperature", _without("temperature")),
    RequestFixup(r"frequency.?penalty|penalty is not enabled", _without("frequency_penalty")),
    RequestFixup(r"use 'max_completion_tokens'", _renamed("max_tokens", "max_completion_tokens")),
    RequestFixup(r"stream_options", _without("stream_options")),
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
    # Claude ties a thinking block to the model and the prompt that it came from, and compaction changes the prompt.
    RequestFixup(
        r"signature.{0,40}thinking|bound to a different|thinking.{0,80}cannot be modified",
        anthropic.without_thinking,
        lasting=False,
    ),
    RequestFixup(r"encrypted.content|of type 'reasoning'", responses.without_reasoning, lasting=False),
)


def fixup_for(error: ModelError, body: Json, applied: list[RequestFixup]) -> RequestFixup | None:
    if error.kind != "format":
        return None
    fitting = (c for c in _FIXUPS if c not in applied and re.search(c.pattern, str(error), re.IGNORECASE))
    return next((fixup for fixup in fitting if fixup.change(body) != body), None)
