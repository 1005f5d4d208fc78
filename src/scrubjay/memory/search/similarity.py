"""Turns cosines into figures that mean the same for any embedding model."""

import math
from array import array
from collections.abc import Mapping, Sequence
from itertools import combinations
from operator import mul
from statistics import fmean, median
from typing import NamedTuple

from scrubjay.domain.search import Nearest

# Some models give unrelated texts a cosine near 0, and others near 0.8. Each model is measured once, on these.
_UNRELATED = ("The ferry leaves at dawn.", "Knead until smooth.", "Why do bond yields rise?", "Our goalkeeper limped.")
_NONSENSE = ("qzvx jkwp", "asdfgh zxcvb", "florbix snarglewump", "glimmock drabbet", "k7d2x9q", "wuzzle prang blorft")
_CLEAR_OF_NONSENSE = 2
_SAME = 0.9
PROBES = (*_UNRELATED, *_NONSENSE)


class Similarity(NamedTuple):
    rank: float  # from 0 for the least near of those found, to 1 for the nearest
    strength: float  # 0 for unrelated texts, and 1 for the same
    chunk: int


def _unit(vector: bytes) -> list[float]:
    numbers = array("b", vector)
    length = math.hypot(*numbers)
    return [number / length for number in numbers]


class Calibration:
    """What one model makes of texts that have nothing to do with each other."""

    def __init__(self, probes: Sequence[bytes | None]) -> None:
        unrelated = [_unit(vector) for vector in probes[: len(_UNRELATED)] if vector]
        nonsense = [_unit(vector) for vector in probes[len(_UNRELATED) :] if vector]
        self._nonsense = list(map(fmean, zip(*nonsense, strict=True)))
        self._background = min(median([sum(map(mul, *pair)) for pair in combinations(unrelated, 2)] or [0]), 0.95)
        self.dimensions = max(len(vector or b"") for vector in probes)

    def similarities(
        self, query: bytes, found: Mapping[int, Nearest], nearest: Mapping[int, Nearest]
    ) -> dict[int, Similarity]:
        """`nearest` sets the scale. An entry has no strength unless the query is far more like it than nonsense."""
        unit = _unit(query)
        nonsense = sum(map(mul, unit, self._nonsense))
        floor = min(_CLEAR_OF_NONSENSE * (nonsense - self._background) / (1 - self._background), _SAME)
        strengths = {key: (cosine - self._background) / (1 - self._background) for key, (cosine, _) in found.items()}
        scale = [strengths[key] for key in nearest] or [0]
        low = min(scale)
        spread = max(max(scale) - low, 0.1)  # so that the best of a few near-equals doesn't pass for a find
        return {
            key: Similarity((each - low) / spread * (each > low), each if each > floor else 0, found[key].chunk)
            for key, each in strengths.items()
        }
