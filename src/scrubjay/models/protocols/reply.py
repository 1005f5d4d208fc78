"""Builds a Completion from a provider's chunks, and repairs the mistakes of loosely compatible servers."""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from scrubjay.domain.errors import Malformed, ModelError
from scrubjay.domain.messages import Part, Reasoning, Text, ToolCall
from scrubjay.domain.prompts import Completion, Delta, Prompt, Usage
from scrubjay.domain.text import clean, clean_json, parse_json, to_json

OnDelta = Callable[[Delta], None]

_THINK, _END_THINK = "<think>", "</think>"
_CALL_WRAPPER = re.compile(r"</?tool_call>|```(?:json|tool_call)?|\[TOOL_CALLS\]|<\|python_tag\|>")
_CALL_OPENINGS = (
    *(fence + bracket for fence in ("", "```", "```json", "```tool_call") for bracket in ('{"', '[{"')),
    *("<tool_call>", "[TOOL_CALLS]", "<|python_tag|>"),
)
_PARTIAL_OPENINGS = {opening[:length] for opening in _CALL_OPENINGS for length in range(len(opening))}


class _Joiner:
    """Cleans streamed text, where a surrogate pair may be split between two chunks."""

    __slots__ = ("_half",)

    def __init__(self) -> None:
        self._half = ""

    def feed(self, chunk: str) -> str:
        chunk, self._half = self._half + chunk, ""
        if "\ud800" <= chunk[-1:] <= "\udbff":
            chunk, self._half = chunk[:-1], chunk[-1]
        return clean(chunk)

    def rest(self) -> str:
        half, self._half = self._half, ""
        return clean(half)


@dataclass(slots=True)
class _PartialCall:
    id: str
    given_id: str | None
    name: str = ""
    chunks: list[str] = field(default_factory=list)
    joiner: _Joiner = field(default_factory=_Joiner)
    signature: str | None = None
    named_again: bool = False  # with no arguments: a second call begins if some follow


def calls_in_text(text: str, offered: set[str]) -> list[tuple[str, str]]:
    """Names and arguments, if the text is nothing but JSON calls to offered tools."""
    calls = []
    text = text.strip()
    if text.startswith("```") and text.endswith("```"):
        text = text.removesuffix("```")
    if opening := _CALL_WRAPPER.match(text):
        text = text[opening.end() :]
    for source in re.split(r"</tool_call>\s*<tool_call>", text.removesuffix("</tool_call>")):
        try:
            value = parse_json(source)
        except Malformed:
            return []
        for item in value if isinstance(value, list) else [value]:
            call = item.get("function", item) if isinstance(item, dict) else None
            if not isinstance(call, dict) or not isinstance(call.get("name"), str) or call["name"] not in offered:
                return []
            arguments = call.get("arguments", call.get("parameters", {} if len(call) == 1 else None))
            if not isinstance(arguments, dict | str) or "description" in call:  # that would be the tool's schema
                return []
            calls.append((call["name"], arguments if isinstance(arguments, str) else to_json(arguments)))
    return calls


class CompletionBuilder:
    """With `loose`, leading `<think>` tags become reasoning, and a call written as text becomes a call."""

    def __init__(self, prompt: Prompt, on_delta: OnDelta | None, *, loose: bool = True) -> None:
        self.usage = Usage()
        self.truncated = False
        self.phase: str | None = None  # of the text
        self.ended = False  # the provider said that the reply is complete
        self._prompt = prompt
        self._on_delta = on_delta
        self._text: list[str] = []
        self._thought: list[str] = []
        self._thoughts: list[Reasoning] = []
        self._text_joiner, self._thought_joiner = _Joiner(), _Joiner()
        self._calls: list[_PartialCall] = []
        self._by_index: dict[Any, _PartialCall] = {}
        self._used_ids: set[str] | None = None
        self._loose = loose
        self._mode = "opening"  # then "thinking", "after_thinking", "maybe_call" or "text"
        self._held = ""

    @property
    def started(self) -> bool:
        return bool(self._text or self._thought or self._thoughts or self._calls or self._held)

    def text(self, chunk: str) -> None:
        self._route(self._text_joiner.feed(chunk))

    def reasoning(self, chunk: str) -> None:
        self._emit_reasoning(self._thought_joiner.feed(chunk))

    def end_reasoning(self, signature: str | None = None, redacted: str | None = None) -> None:
        self._emit_reasoning(self._thought_joiner.rest())
        text, self._thought = "".join(self._thought), []
        if text.strip() or signature or redacted:
            self._thoughts.append(Reasoning(text, signature, redacted))

    def call(self, index: Any, call_id: str | None, name: str | None, arguments: Any) -> None:
        """Adds a chunk of a call. Some servers leave out the id or the index, or give every call the same index."""
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else to_json(clean_json(arguments))
        call = self._by_index.get(index)
        if call and call.named_again:
            name = name or call.name
        if call is None or self._is_another(call, call_id, name, arguments):
            call = self._by_index[index] = _PartialCall(self._distinct_id(call_id), call_id)
            self._calls.append(call)
        call.chunks.append(chunk := call.joiner.feed(arguments))
        if name and not call.name:
            call.name = clean(name)
            self._emit(Delta("call", "".join(call.chunks), call.id, call.name))
        elif chunk and call.name:
            self._emit(Delta("call", chunk, call.id))

    def sign_call(self, signature: str, position: int = -1) -> None:
        if self._calls:
            self._calls[position].signature = clean(signature)

    def finish(self, handle: str) -> Completion:
        self._route(self._text_joiner.rest())
        self._release()
        self.end_reasoning()
        parts: list[Part] = [*self._thoughts]
        if text := "".join(self._text):
            parts.append(Text(text, self.phase))
        for call in self._calls:
            if call.name:
                arguments = "".join(call.chunks)
                # A call that was cut off before its arguments must not pass for one that has none.
                nothing = "{" if self.truncated and call is self._calls[-1] else "{}"
                ending = call.joiner.rest() if arguments.strip() else nothing
                if ending:
                    self._emit(Delta("call", ending, call.id))
                parts.append(ToolCall(call.id, call.name, arguments + ending, call.signature))
        if len(parts) == len(self._thoughts) and not self.truncated:
            raise ModelError("empty", "the reply had no text and no tool call")
        return Completion(handle, tuple(parts), self.usage, self.truncated)

    def _is_another(self, call: _PartialCall, call_id: str | None, name: str | None, arguments: str) -> bool:
        if not (name and call.name):
            return False
        if name != call.name or (call_id and call.given_id and call_id != call.given_id):
            return True
        try:  # a repeated name starts a second call only if the first call's arguments are complete
            call.named_again = isinstance(parse_json("".join(call.chunks)), dict)
        except Malformed:
            return False
        return call.named_again and bool(arguments.strip())

    def _distinct_id(self, given: str | None) -> str:
        if self._used_ids is None:
            self._used_ids = {p.id for m in self._prompt.messages for p in m.parts if type(p) is ToolCall}
        # Short ids are counters ("call_0"), which would recur once their first use has left the window.
        usable = isinstance(given, str) and len(given) > 8 and given == clean(given) and given not in self._used_ids
        chosen = given if usable and given else f"call_{secrets.token_hex(12)}"
        self._used_ids.add(chosen)
        return chosen

    def _emit(self, delta: Delta) -> None:
        if self._on_delta:
            self._on_delta(delta)

    def _emit_reasoning(self, chunk: str) -> None:
        if chunk and (self._thought or chunk.strip() or not self._loose):
            follows = not self._thought and any(earlier.text for earlier in self._thoughts)
            self._thought.append(chunk)
            self._emit(Delta("reasoning", f"\n{chunk}" if follows else chunk))  # a message joins its reasoning parts so

    def _emit_text(self, chunk: str) -> None:
        if chunk:
            self._text.append(chunk)
            self._emit(Delta("text", chunk))

    def _route(self, chunk: str) -> None:
        """Passes text on as soon as it can be neither a tag nor a call."""
        if self._mode == "text":
            self._emit_text(chunk)
            return
        self._held += chunk
        if self._mode == "opening" and self._loose:
            start = self._held.lstrip()
            if start.startswith(_THINK):
                self._mode, self._held = "thinking", start.removeprefix(_THINK)
            elif _THINK.startswith(start):
                return
        if self._mode == "thinking":
            self._route_thought()
        if self._mode == "after_thinking":
            self._held = self._held.lstrip()
        if self._mode in ("opening", "after_thinking") and (start := "".join(self._held[:200].split())):
            openings = _CALL_OPENINGS if self._loose and self._prompt.tools else ()
            if start.startswith(openings):
                self._mode = "maybe_call"
            elif not openings or start not in _PARTIAL_OPENINGS:
                self._mode, chunk, self._held = "text", self._held, ""
                self._emit_text(chunk)

    def _route_thought(self) -> None:
        thought, closed, rest = self._held.partition(_END_THINK)
        if closed:
            self._mode = "after_thinking"
        elif (at := thought.rfind("<")) >= 0 and _END_THINK.startswith(thought[at:]):
            thought, rest = thought[:at], thought[at:]
        self._held = rest
        self._emit_reasoning(thought if self._thought else thought.lstrip())

    def _release(self) -> None:
        held, self._held = self._held, ""
        if self._mode == "thinking":
            self._emit_reasoning(held)
        elif self._mode == "maybe_call" and (calls := calls_in_text(held, {t.name for t in self._prompt.tools})):
            if not self._calls:  # else the text only repeats them
                for index, (name, arguments) in enumerate(calls):
                    self.call(index, None, name, arguments)
        elif held.strip():
            self._emit_text(held)
