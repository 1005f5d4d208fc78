"""The line on which each key of a TOML file stands, which tomllib doesn't tell."""

import re
import tomllib
from collections import deque

KeyPath = tuple[str | int, ...]

_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|'{3}.*?'{3,5}|"(?:\\.|[^"\\])*+"|'[^']*'|#[^\n]*|[\n\[\]{}=,.]|[^\s\[\]{}=,.#"']+''',
    re.DOTALL,
)


def key_lines(text: str) -> dict[KeyPath, int]:
    """Maps the path of every table, key and array item to its first line. `text` must be valid TOML."""
    return _Scanner(text).scan()


class _Scanner:
    def __init__(self, text: str) -> None:
        self._tokens: deque[tuple[str, int]] = deque()
        self._lines: dict[KeyPath, int] = {}
        self._arrays: dict[KeyPath, int] = {}  # the newest index of each array of tables
        line = 1
        for token in _TOKEN.findall(text + "\n"):
            if not token.startswith("#"):
                self._tokens.append((token, line))
            line += token.count("\n")

    def scan(self) -> dict[KeyPath, int]:
        table: KeyPath = ()
        while self._tokens:
            if self._take("["):
                table = self._header()
            elif not self._take("\n"):
                self._pair(table)
        return self._lines

    def _take(self, *wanted: str) -> bool:
        return self._tokens[0][0] in wanted and bool(self._tokens.popleft())

    def _key(self, path: KeyPath) -> KeyPath:
        while True:
            token, line = self._tokens.popleft()
            path = (*path, tomllib.loads(f"key = {token}")["key"] if token[0] in "\"'" else token)
            self._lines.setdefault(path, line)
            if not self._take("."):
                return path
            if path in self._arrays:
                path = (*path, self._arrays[path])

    def _header(self) -> KeyPath:
        is_array, line = self._take("["), self._tokens[0][1]
        path = self._key(())
        while self._take("]"):
            pass
        if is_array:
            self._arrays[path] = self._arrays.get(path, -1) + 1
            path = (*path, self._arrays[path])
        self._lines[path] = line
        return path

    def _pair(self, table: KeyPath) -> None:
        path = self._key(table)
        self._take("=")
        self._value(path)

    def _value(self, path: KeyPath) -> None:
        if self._take("{"):
            while not self._take("}"):
                if not self._take(",", "\n"):
                    self._pair(path)
        elif self._take("["):
            index = 0
            while not self._take("]"):
                if not self._take(",", "\n"):
                    self._lines[(*path, index)] = self._tokens[0][1]
                    self._value((*path, index))
                    index += 1
        else:
            while self._tokens[0][0] not in (",", "]", "}", "\n"):
                self._tokens.popleft()
