"""Splits an import into batches, so that each request and each commit stays short."""

import json
from collections.abc import Iterable, Iterator

from scrubjay.domain.records import Json

_MAX_BYTES, _MAX_ITEMS = 1 << 20, 500


def batches(items: Iterable[Json]) -> Iterator[list[Json]]:
    batch: list[Json] = []
    size = 0
    for item in items:
        batch.append(item)
        size += len(json.dumps(item))
        if size >= _MAX_BYTES or len(batch) >= _MAX_ITEMS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
