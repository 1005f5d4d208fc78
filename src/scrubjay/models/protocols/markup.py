"""Splits a model's text at the markup of its chat template, which a server without the right parser leaves in it."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from scrubjay.domain.prompts import Prompt


class Piece(NamedTuple):
    """`end_of_reasoning` is a closing tag with no opening one, and `token` is any other control token."""

    kind: Literal["text", "reasoning", "end_of_reasoning", "calls", "unclosed_calls", "token"]
    text: str = ""


# Opening and closing markers.
_REASONING = {
    "<think>": "</think>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>": "<channel|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
}
# People ask for these tags too, so they count only at the start of a reply to a prompt that doesn't name them.
_PLAIN_WORDS = {f"<{word}>": f"</{word}>" for word in ("thinking", "thought", "reasoning")}
_CALLS = {
    "<tool_call>": "</tool_call>",
    "<tool_calls>": "</tool_calls>",
    "<function_calls>": "</function_calls>",
    "<function=": "</function>",
    "<minimax:tool_call>": "</minimax:tool_call>",
    "<seed:tool_call>": "</seed:tool_call>",
    "[TOOL_CALLS]": "</s>",
    "<|python_tag|>": "<|eom_id|>",
    "<|tool_call>": "<tool_call|>",
    "<|tool_calls_section_begin|>": "<|tool_calls_section_end|>",
    "<|tool_call_begin|>": "<|tool_call_end|>",
    "<｜tool▁calls▁begin｜>": "<｜tool▁calls▁end｜>",
    "<｜DSML｜function_calls>": "</｜DSML｜function_calls>",
    "<｜DSML｜tool_calls>": "</｜DSML｜tool_calls>",
}
_HEADERS = {"<|start|>": "<|message|>", "<|channel|>": "<|message|>"}  # gpt-oss names each message's channel so
_BLOCKS = _REASONING | _PLAIN_WORDS | _CALLS | _HEADERS
_END_OF_MESSAGE = re.compile(r"<\|(?:end|call|return)\|>")

_TOKEN = r"<\|\w{1,40}\|>|</?｜[\w▁｜]{1,40}>|<(?:end_of_turn|turn\||eos|seed:eos)>|</?(?:s|answer)>"
_MARKERS = [*_BLOCKS, *_REASONING.values(), *(end for end in _CALLS.values() if end not in ("</s>", "</function>"))]
_MARKER = re.compile("|".join([r"<\|channel>thought", *map(re.escape, _MARKERS), _TOKEN]))
_UNFINISHED = re.compile(r"(?:<[\w/|｜:▁]{0,44}|<\|channel>[a-z]{0,6}|\[/?[A-Z_]{0,10}|◁/?[a-z]{0,5})\Z")
_NOTABLE, _NOTABLE_IN_JSON = re.compile(r"[<\[◁`\n]"), re.compile(r'[<\[◁"\\]')
_BACKTICKS = re.compile("`+")
_BEFORE_MENTION, _AFTER_MENTION = " \"'“‘(", re.compile(r""" [a-z]|["'”’),.;?]""")


class MarkupSplitter:
    """Gives the same pieces wherever the chunks are cut. Markup in code, in JSON strings or in a sentence is text."""

    def __init__(self, prompt: Prompt) -> None:
        self._prompt = prompt
        self._rest = ""  # may be the start of a marker
        self._previous = ""  # the last character of text since the last marker
        self._notable: re.Pattern[str] | None = None  # chosen at the first character that is not blank
        self._quote = ""  # what opened the code or string that the text is in
        self._opener = ""  # of the block that the text is in
        self._closer = _END_OF_MESSAGE
        self._block: list[str] = []
        self._struck = False  # after HTML's `<s>`, `</s>` is not the end of the sequence
        self._in_answer = False  # Hunyuan and GLM wrap the whole reply in `<answer>`

    def feed(self, chunk: str, *, last: bool = False) -> list[Piece]:
        if chunk and self._notable and not (self._rest or self._opener or self._notable.search(chunk)):
            self._previous = chunk[-1]  # nearly every token is plain text
            return [Piece("text", chunk)]
        text, pieces, at = self._rest + chunk, list[Piece](), 0
        while at < len(text):
            read = self._read_block if self._opener else self._read_text
            if (end := read(text, at, last, pieces)) == at:
                break
            at = end
        self._rest = text[at:]
        if last and self._opener in _CALLS:
            pieces.append(Piece("unclosed_calls", "".join(self._block)))
        if len(pieces) < 2:
            return pieces
        joined: list[Piece] = []
        for kind, group in groupby(pieces, lambda piece: piece.kind):
            run = list(group)
            joined += [Piece(kind, "".join(piece.text for piece in run))] if kind == "text" else run
        return joined

    def _read_block(self, text: str, at: int, last: bool, pieces: list[Piece]) -> int:
        closer = self._closer.search(text, at)
        unfinished = None if closer or last else _UNFINISHED.search(text, max(at, len(text) - 48))
        end = found.start() if (found := closer or unfinished) else len(text)
        if self._opener in _CALLS or self._opener in _HEADERS:
            self._block.append(text[at:end])
        else:
            pieces.append(Piece("reasoning", text[at:end]))
        if closer:
            pieces += self._close(closer[0])
        return closer.end() if closer else end

    def _close(self, closer: str) -> Iterator[Piece]:
        opener, self._opener, block = self._opener, "", "".join(self._block)
        if opener in _CALLS:
            yield Piece("calls", block + closer)
        elif opener in _HEADERS and (recipient := re.search(r"to=(?:functions\.)?([\w.-]+)", block)):
            self._opener, self._closer, self._block = "<function=", _END_OF_MESSAGE, [f"<function={recipient[1]}>"]
        elif opener in _HEADERS and "analysis" in block:
            self._opener, self._closer = "<think>", _END_OF_MESSAGE

    def _read_text(self, text: str, at: int, last: bool, pieces: list[Piece]) -> int:
        notable = (self._notable or _NOTABLE).search(text, at)
        end = notable.start() if notable else len(text)
        if end == at:
            if not self._quote and text[at] in "<[◁":
                if (after := self._read_marker(text, at, last, pieces)) is not None:
                    return after
                end = at + 1
            else:
                end = self._read_quote(text, at, last)
        if end > at:
            if self._notable is None and (start := text[at:end].lstrip()):
                self._notable = _NOTABLE_IN_JSON if start[0] == "{" else _NOTABLE
                if start[0] == "{":  # what follows is read by the pattern just chosen
                    end -= len(start) - 1
            self._previous = text[end - 1]
            pieces.append(Piece("text", text[at:end]))
        return end

    def _read_quote(self, text: str, at: int, last: bool) -> int:
        """Follows code spans, fences and JSON strings. Stays at `at` if it needs the next chunk."""
        end = ticks.end() if (ticks := _BACKTICKS.match(text, at)) else at + 1
        if text[at] in "`\\" and end == len(text) and not last:
            return at
        mark = text[at:end]
        if mark == self._quote or (mark == "\n" and len(self._quote) < 3):
            self._quote = ""
        elif not self._quote and mark[0] in '`"':
            self._quote = mark
        return min(end + (mark == "\\"), len(text))

    def _read_marker(self, text: str, at: int, last: bool, pieces: list[Piece]) -> int | None:
        """Where the marker ends, `at` if it needs the next chunk, or None if there is none."""
        if not last and _UNFINISHED.match(text, at):
            return at
        if (found := _MARKER.match(text, at)) is None:
            return None
        marker, end = found[0].removesuffix("thought"), found.end()
        self._struck |= marker == "<s>"
        if self._previous and self._previous in _BEFORE_MENTION and self._notable:
            if not last and text[end : end + 2] in ("", " "):
                return at
            if _AFTER_MENTION.match(text, end):
                return None
        if (marker in _PLAIN_WORDS or marker == "<answer>") and (self._notable or self._is_asked_for(marker)):
            return None
        if marker == "<s>" or (marker == "</s>" and self._struck) or (marker == "</answer>" and not self._in_answer):
            return None
        self._in_answer |= marker == "<answer>"
        self._previous = ""
        if marker in _BLOCKS:
            self._opener, self._closer, self._block = marker, re.compile(re.escape(_BLOCKS[marker])), [marker]
        if marker in _REASONING.values():
            self._notable = None
            pieces.append(Piece("end_of_reasoning"))
        else:
            pieces.append(Piece("token"))
        return end

    def _is_asked_for(self, tag: str) -> bool:
        prompt = self._prompt
        return tag in prompt.system or any(tag in message.text for message in prompt.messages if message.role == "user")
