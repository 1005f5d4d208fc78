"""Parses large JSON a piece at a time. One call of a C parser would stop every other thread until it returned."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from scrubjay.domain.errors import Malformed
from scrubjay.domain.text import MAX_JSON_DEPTH, parse_json

Path = tuple[str, ...]  # the keys that lead to a value, with "*" for an item of a list

WINDOW = 1 << 17  # characters
_UNPARSED_WINDOWS = 16  # a longer item is parsed after all
_SPACE = re.compile(r"[ \t\r\n]*")
_TOO_DEEP = f"The JSON is nested more than {MAX_JSON_DEPTH} levels deep."

_scan = json.JSONDecoder().raw_decode


def parse_in_pieces(chunks: Iterable[str], unparsed: Collection[Path] = (), window: int = WINDOW) -> Any:
    """Like `parse_json`. Items of the `unparsed` lists may stay bytes, in a fifth of the memory: see `parsed`."""
    reader = _Reader(iter(chunks), unparsed, window)
    value = reader.value(())
    if reader.peek():
        raise reader.fault("more follows its end")
    return value


def parsed(item: Any) -> Any:
    return parse_json(item) if isinstance(item, bytes) else item


class _Reader:
    def __init__(self, chunks: Iterator[str], unparsed: Collection[Path], window: int) -> None:
        self._chunks, self._window = chunks, window
        self._items = {(*path, "*") for path in unparsed}
        self._leading = {path[:length] for path in self._items for length in range(len(path))}
        self._text, self._at, self._dropped, self._ended = "", 0, 0, False

    def _fill(self, wanted: int) -> None:
        if self._ended or (size := len(self._text) - self._at) >= wanted:
            return
        parts = [self._text[self._at :]]
        while size < wanted and not self._ended:
            chunk = next(self._chunks, None)
            parts.append(chunk or "")
            size, self._ended = size + len(parts[-1]), chunk is None
        self._text, self._at, self._dropped = "".join(parts), 0, self._dropped + self._at

    def fault(self, cause: str) -> Malformed:
        cause = cause if self.peek() else "it ends too early"
        return Malformed(f"Not valid JSON: {cause} (character {self._dropped + self._at}).")

    def peek(self) -> str:
        """The next character that is no space. Empty at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._at = space.end()
            if self._at < len(self._text) or self._ended:
                return self._text[self._at : self._at + 1]
            self._fill(1)

    def _take(self, expected: str) -> str:
        if not (found := self.peek()) or found not in expected:
            raise self.fault(f"expected {' or '.join(expected)}")
        self._at += 1
        return found

    def _source(self, max_chars: float) -> str | None:
        """The text of the next value. None if it is broken, or longer than about `max_chars`."""
        wanted = self._window
        while True:
            self._fill(wanted)
            try:
                _, end = _scan(self._text, self._at)
            except RecursionError:
                raise Malformed(_TOO_DEEP) from None
            except ValueError:
                pass
            else:
                if self._ended or end + 2 < len(self._text):  # or a number may go on, as after `1e+`
                    source, self._at = self._text[self._at : end], end
                    return source
            if self._ended or wanted >= max_chars:
                return None
            wanted *= 4

    def value(self, path: Path) -> Any:
        if (first := self.peek()) not in ("[", "{"):
            if (source := self._source(float("inf"))) is None:
                raise self.fault("expected a value")
            return parse_json(source)
        if path in self._items:
            if source := self._source(_UNPARSED_WINDOWS * self._window):
                return source.encode()
        elif path not in self._leading and (source := self._source(self._window)):
            return parse_json(source)
        if len(path) >= MAX_JSON_DEPTH:
            raise Malformed(_TOO_DEEP)
        if first == "[":
            return [self.value((*path, "*")) for _ in self._members("[", "]")]
        return dict(self._field(path) for _ in self._members("{", "}"))

    def _members(self, start: str, end: str) -> Iterator[None]:
        self._take(start)
        if self.peek() == end:
            self._take(end)
            return
        yield
        while self._take("," + end) == ",":
            yield

    def _field(self, path: Path) -> tuple[str, Any]:
        if self.peek() != '"':
            raise self.fault("expected a key")
        key = self.value(path)
        self._take(":")
        return key, self.value((*path, key))
