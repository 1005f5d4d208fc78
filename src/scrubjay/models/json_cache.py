"""A dict saved in a JSON file. Errors are ignored, because its entries can be learned again."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")


def write_atomically(path: Path, data: bytes) -> None:
    draft = path.with_suffix(f".{os.getpid()}.tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft.write_bytes(data)
    draft.replace(path)


class JsonCache(Generic[T]):
    def __init__(self, path: Path, kind: type[T]) -> None:
        self._path = path
        self._kind = kind

    @cached_property
    def entries(self) -> dict[str, T]:
        try:
            stored = msgspec.json.decode(self._path.read_bytes(), type=dict[str, object])
            return {name: msgspec.convert(value, self._kind) for name, value in stored.items()}
        except (OSError, ValueError, msgspec.DecodeError):
            return {}

    def save(self) -> None:
        with suppress(OSError):
            write_atomically(self._path, msgspec.json.encode(self.entries))
