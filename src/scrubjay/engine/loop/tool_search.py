"""Stands in for tools that are too many to list: one tool finds them, and another calls them.

Their definitions reach the model as results, so the list of tools, and with it the cached prefix, never changes.
A call is stored under the real tool's name, which is all that rules, approvals, hooks and clients see.
"""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches

import msgspec
from msgspec.structs import replace

from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.messages import Message, Part, ToolCall, ToolResult
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.records import Json
from scrubjay.domain.text import parse_json, to_json
from scrubjay.memory.prompt_history import result_limit
from scrubjay.memory.search.terms import stem, words
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput

MAX_TOOLS = 128  # OpenAI's limit, which other providers have taken over
_WINDOW_SHARE = 0.25
_RESULTS = 5
_MAX_NAME_CHARS = 6000
_CALL_DESCRIPTION = "Call a tool whose definition you have found by searching."
_QUERY = {"query": {"type": "string", "description": "A tool's name, or a few words on what it should do."}}
_CALL = {
    "name": {"type": "string"},
    # As text, because some providers allow nothing in an object whose properties aren't listed.
    "arguments": {"type": "string", "description": "The arguments, as a JSON object."},
}


def _spec(name: str, description: str, properties: Json) -> ToolSpec:
    return ToolSpec(name, description, {"type": "object", "properties": properties, "required": [*properties]})


def _terms(text: str) -> list[str]:
    return [stem(word) for word in words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))]


def ranked(specs: Sequence[ToolSpec], query: str) -> list[ToolSpec]:
    """The tools that the query names, or else those that share words with it. Rare words and names count most."""
    asked = set(query.replace(",", " ").split())
    if len(named := [spec for spec in specs if spec.name in asked]) == len(asked):
        return named
    wanted = set(_terms(query[:1000]))
    names = [set(_terms(spec.name)) for spec in specs]
    texts = [{*_terms(" ".join([spec.description[:2000], *spec.parameters.get("properties", ())]))} for spec in specs]
    matches = [wanted & (name | text) for name, text in zip(names, texts, strict=True)]
    counts = Counter(term for match in matches for term in match)

    def score(index: int) -> float:
        name = names[index]
        weights = (math.log(1 + len(specs) / counts[term]) * (3 if term in name else 1) for term in matches[index])
        return sum(weights) + len(name & wanted) / (len(name) or 1)

    return [specs[index] for index in sorted(range(len(specs)), key=score, reverse=True) if matches[index]]


def _names(specs: Sequence[ToolSpec], max_chars: int) -> str:
    names = ", ".join(spec.name for spec in specs)
    return names if len(names) <= max_chars else names[:max_chars].rpartition(",")[0] + " and more"


class ToolSearch:
    def __init__(self, deferred: Sequence[ToolSpec], taken: set[str], window: int) -> None:
        self.deferred, self._taken, self._window = {spec.name: spec for spec in deferred}, taken, window
        search, self._call = self._free("tool_search"), self._free("tool_call")
        description = (
            f"Get the definitions of your {len(deferred)} other tools, to use them with {self._call}. "
            f"They are: {_names(deferred, min(window // 5, _MAX_NAME_CHARS))}."
        )
        finder = RunnableTool(_spec(search, description, _QUERY), self._find, return_char_limit=window * 4)
        self.tools = {
            search: finder,
            self._call: RunnableTool(_spec(self._call, _CALL_DESCRIPTION, _CALL), self._refuse),
        }

    def _free(self, name: str) -> str:
        return self._free(f"{name}_") if name in self._taken else name

    async def _find(self, call: Invocation) -> ToolOutput:
        specs, room = list(self.deferred.values()), result_limit(self._window, 2)
        if not (found := ranked(specs, str(call.args.get("query") or ""))):
            return ToolOutput(f"No tool matches. Search for one of these names: {_names(specs, room)}.")
        lines: list[str] = []
        for spec in found[:_RESULTS]:
            line = to_json({"name": spec.name, "description": spec.description, "parameters": spec.parameters})
            if (room := room - len(line.encode())) < 0 and lines:
                break
            lines.append(line)
        if rest := found[len(lines) :]:
            lines.append(f"Further matches: {_names(rest, 400)}.")
        return ToolOutput("\n".join(lines))

    async def _refuse(self, call: Invocation) -> ToolOutput:
        """Only a call that `unwrapped` could not read comes here."""
        name = str(call.args.get("name") or "")[:100]
        alike = [self.deferred[each] for each in get_close_matches(name, self.deferred, _RESULTS)]
        near = alike or ranked(list(self.deferred.values()), name)[:_RESULTS]
        raise Invalid(f"No tool is named {name!r}." + (f" The nearest are: {_names(near, 300)}." if near else ""))

    def unwrapped(self, call: ToolCall) -> ToolCall:
        """The call of the tool that is meant. Broken arguments are kept, and fail as that tool's."""
        with suppress(Malformed):
            outer = parse_json(call.arguments) if call.name == self._call else None
            if isinstance(outer, dict) and isinstance(name := outer.pop("name", None), str) and name in self._taken:
                inner = outer.pop("arguments", None) or {}
                with suppress(Malformed):
                    inner = parse_json(inner) if isinstance(inner, str) else inner
                if isinstance(inner, dict):
                    inner = outer | inner  # `request_heartbeat`, and arguments that were written a level too high
                return replace(call, name=name, arguments=inner if isinstance(inner, str) else to_json(inner))
        return call


def tool_search_for(
    tools: Mapping[str, RunnableTool], client: Mapping[str, ToolSpec], window: int
) -> ToolSearch | None:
    """None if all can be listed. MCP tools give way first, then Python tools, and a client's only if too many."""
    own = [tool for tool in tools.values() if tool.tool_type in ("external_mcp", "custom")]
    if len(own) <= _RESULTS and len(tools) + len(client) <= MAX_TOOLS:
        return None
    mcp, python = ([tool.spec for tool in own if tool.tool_type == kind] for kind in ("external_mcp", "custom"))
    others = [tool.spec for tool in tools.values() if tool.tool_type not in ("external_mcp", "custom")]
    deferred: list[ToolSpec] = []
    for group, weighed in ((mcp, [*mcp, *python]), (python, python), ([*client.values()], []), (others, [])):
        listed = len(tools) + len(client) - len(deferred) + (2 if deferred else 0)
        too_large = len(weighed) > _RESULTS and len(msgspec.json.encode(weighed)) / 4 > window * _WINDOW_SHARE
        if listed > MAX_TOOLS or too_large:
            deferred += group
    return ToolSearch(deferred, {*tools, *client}, window) if deferred else None


def as_sent(messages: list[Message], specs: Sequence[ToolSpec]) -> list[Message]:
    """With each call of an unlisted tool in the form that the model must use, as it copies what it sees."""
    if not (caller := next((spec.name for spec in specs if spec.description == _CALL_DESCRIPTION), None)):
        return messages
    listed = {spec.name for spec in specs}

    def wrapped(part: Part) -> Part:
        if isinstance(part, ToolCall) and part.name not in listed:
            return replace(part, name=caller, arguments=to_json({"name": part.name, "arguments": part.arguments}))
        return replace(part, name=caller) if isinstance(part, ToolResult) and part.name not in listed else part

    return [replace(m, parts=tuple(map(wrapped, m.parts))) if m.calls or m.results else m for m in messages]
