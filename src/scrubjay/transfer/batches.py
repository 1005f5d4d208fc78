"""Splits an import into batches, so that each request and each commit stays short."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from scrubjay.domain.records import Json

_MAX_BYTES, _MAX_ITEMS = 1 << 20, 500


T = TypeVar("T")


def batches_within(
    items: Iterable[T], max_items: int, full_at: float = math.inf, size_of: Callable[[T], int] = lambda _: 0
) -> Iterator[list[T]]:
    """A batch ends with the item that brings its size to `full_at`."""
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= full_at or len(batch) >= max_items:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def request_batches(items: Iterable[Json]) -> Iterator[list[Json]]:
    """Each fits in one request."""
    return batches_within(items, _MAX_ITEMS, _MAX_BYTES, lambda item: len(json.dumps(item)))
