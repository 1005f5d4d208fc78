"""Which files the agent has seen whole in one conversation, so that it replaces none blindly."""

import hashlib
from collections.abc import Iterable
from pathlib import Path


def _version(path: Path, text: str) -> tuple[Path, bytes]:
    return path.resolve(), hashlib.sha256(text.encode()).digest()


class SeenFiles:
    def __init__(self) -> None:
        self._lines: dict[tuple[Path, bytes], set[int]] = {}
        self._undelivered: list[tuple[tuple[Path, bytes], Iterable[int]]] = []

    def read(self, path: Path, text: str, lines: Iterable[int]) -> None:
        """Counts only after `delivered`: the model wrote this step's other calls before it saw the result."""
        self._undelivered.append((_version(path, text), lines))

    def delivered(self) -> None:
        for version, lines in self._undelivered:
            self._lines.setdefault(version, set()).update(lines)
        self._undelivered.clear()

    def clear(self) -> None:
        self._lines.clear()

    def wrote(self, path: Path, text: str) -> None:
        self._lines[_version(path, text)] = set(range(1, text.count("\n") + 2))

    def knows(self, path: Path, text: str) -> bool:
        lines = range(1, text.removesuffix("\n").count("\n") + 2)
        return not text or self._lines.get(_version(path, text), set()).issuperset(lines)
