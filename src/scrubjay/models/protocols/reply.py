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
from scrubjay.models.protocols.markup import MarkupSplitter, Piece
from scrubjay.models.protocols.text_calls import calls_in_markup, calls_in_text

OnDelta = Callable[[Delta], None]

_FENCES = ("", "```", "```json", "```tool_call")
_CALL_OPENINGS = tuple(fence + bracket for fence in _FENCES for bracket in ('{"', '[{"'))
# The templates of these models end with the opening tag of their reasoning, so that a reply has only the closing one.
_STARTS_IN_REASONING = re.compile(
    r"deepseek.?r1|qwq|thinking|qwen3\.[5-9]|glm-(z1|4\.[7-9]|5)|minimax-m", re.IGNORECASE
)
_PARTIAL_OPENINGS = {opening[:length] for opening in _CALL_OPENINGS for length in range(len(opening))}
_MAX_UNREAD = 2000  # characters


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


class CompletionBuilder:
    """With `loose`, reasoning and calls that the server left in the text are taken out of it."""

    def __init__(self, prompt: Prompt, on_delta: OnDelta | None, *, loose: bool = True) -> None:
        self.usage = Usage()
        self.truncated = False
        self.phase: str | None = None  # of the text
        self.ended = False  # the provider said that the reply is complete
        self.started_in_reasoning: bool | None = None  # with no opening tag; None if this reply doesn't tell
        self.received = 0  # characters
        self._prompt = prompt
        self._on_delta = on_delta
        self._unread = ""  # text that has arrived, and has not been searched for markup yet
        self._text: list[str] = []
        self._thought: list[str] = []
        self._thoughts: list[Reasoning] = []
        self._text_joiner, self._thought_joiner = _Joiner(), _Joiner()
        self._calls: list[_PartialCall] = []
        self._by_index: dict[Any, _PartialCall] = {}
        self._used_ids: set[str] | None = None
        self._loose = loose
        self._splitter = MarkupSplitter(prompt) if loose else None
        self._mode = "opening"  # then "maybe_call" or "text"
        self._held = ""
        self._after_markup = False
        self._call_markup: list[Piece] = []
        self._withholding = False  # the text so far is not streamed, as it may turn out to be reasoning
        self._known_to_reason = False

    def expect(self, model_name: str, starts_in_reasoning: bool | None) -> None:
        """Says how this model's last reply began. Until there is one, its name is the guide."""
        self._known_to_reason = bool(starts_in_reasoning)
        likely = _STARTS_IN_REASONING.search(model_name) if starts_in_reasoning is None else starts_in_reasoning
        self._withholding = self._loose and bool(likely)

    @property
    def started(self) -> bool:
        has_text = self._unread or self._text or self._held
        return bool(has_text or self._thought or self._thoughts or self._calls or self._call_markup)

    def text(self, chunk: str) -> None:
        """If nobody follows the reply, its tokens are read many at a time, which costs far less."""
        self.received += len(chunk)
        self._unread += chunk
        if self._on_delta or len(self._unread) > _MAX_UNREAD:
            self._read_text()

    def reasoning(self, chunk: str) -> None:
        self.received += len(chunk)
        self._read_text()
        self._emit_reasoning(self._thought_joiner.feed(chunk))

    def end_reasoning(self, signature: str | None = None, redacted: str | None = None) -> None:
        self._read_text()
        self._emit_reasoning(self._thought_joiner.rest())
        text, self._thought = "".join(self._thought), []
        if text.strip() or signature or redacted:
            self._thoughts.append(Reasoning(text, signature, redacted))

    def call(self, index: Any, call_id: str | None, name: str | None, arguments: Any) -> None:
        """Adds a chunk of a call. Some servers leave out the id or the index, or give every call the same index."""
        self._read_text()
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else to_json(clean_json(arguments))
        self.received += len(arguments)
        name = name and name.partition("<|")[0]  # vLLM can leave gpt-oss's next token in the name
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
        self._read_text()
        self._split(self._text_joiner.rest(), last=True)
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
            self._stop_withholding()
            follows = not self._thought and any(earlier.text for earlier in self._thoughts)
            self._thought.append(chunk)
            self._emit(Delta("reasoning", f"\n{chunk}" if follows else chunk))  # a message joins its reasoning parts so

    def _emit_text(self, chunk: str) -> None:
        if chunk:
            self._text.append(chunk)
            if not self._withholding:
                self._emit(Delta("text", chunk))

    def _stop_withholding(self) -> None:
        if self._withholding and self._text:
            self._emit(Delta("text", "".join(self._text)))
        self._withholding = False

    def _read_text(self) -> None:
        if text := self._unread:
            self._unread = ""
            self._split(self._text_joiner.feed(text))

    def _split(self, chunk: str, *, last: bool = False) -> None:
        for piece in self._splitter.feed(chunk, last=last) if self._splitter else [Piece("text", chunk)]:
            if piece.kind == "text":
                self._route(piece.text)
                continue
            self._after_markup = True
            if piece.kind == "reasoning":
                self._emit_reasoning(piece.text if self._thought else piece.text.lstrip())
            elif piece.kind == "end_of_reasoning":
                self._text_was_reasoning()
            elif piece.kind != "token":
                self._call_markup.append(piece)

    def _route(self, chunk: str) -> None:
        """Passes text on as soon as it can't be a call in plain JSON."""
        if self._mode == "text":
            self._emit_text(chunk)
            return
        self._held = (self._held + chunk).lstrip() if self._after_markup else self._held + chunk
        if self._mode == "opening" and (start := "".join(self._held[:200].split())):
            openings = _CALL_OPENINGS if self._loose and self._prompt.tools else ()
            if start.startswith(openings):
                self._mode = "maybe_call"
            elif not openings or start not in _PARTIAL_OPENINGS:
                self._mode, chunk, self._held = "text", self._held, ""
                self._emit_text(chunk)

    def _text_was_reasoning(self) -> None:
        """Followers who have been shown it as text are told to start again."""
        if self._calls:
            return
        text, shown = "".join([*self._text, self._held]).lstrip(), self._text and not self._withholding
        self._text, self._held, self._mode, self._withholding = [], "", "opening", False
        if text and not (self._thought or self._thoughts):
            self.started_in_reasoning = True
        if shown:
            self._emit(Delta("restart"))
            if earlier := "\n".join(filter(None, [*(each.text for each in self._thoughts), "".join(self._thought)])):
                self._emit(Delta("reasoning", earlier))
        self._emit_reasoning(text)

    def _release(self) -> None:
        if self._withholding and self._known_to_reason and self.truncated:  # cut off before the closing tag
            self._text_was_reasoning()
        if self._text and not self.truncated and self.started_in_reasoning is None:
            self.started_in_reasoning = False
        self._stop_withholding()
        held, self._held, tools = self._held, "", self._prompt.tools
        calls = calls_in_text(held, {tool.name for tool in tools}) if self._mode == "maybe_call" else []
        if held.strip() and not calls:
            self._emit_text(held)
        for piece in self._call_markup if tools else ():
            found = calls_in_markup(piece.text, tools)
            if found and piece.kind == "unclosed_calls" and self.truncated:
                found[-1] = found[-1][0], "{"  # so that it can't run
            calls += found
        if not self._calls:  # else the text only repeats them
            for index, (name, arguments) in enumerate(calls):
                self.call(index, None, name, arguments)
