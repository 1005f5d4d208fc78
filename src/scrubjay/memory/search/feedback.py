"""Pseudo-relevance feedback: the best hits show what a query is about, and the rest rank higher if they are like them.

This module imports numpy, so it is itself imported at the first search that needs it.
"""

from collections.abc import Sequence

import numpy as np

POOL = 60  # hits that are compared; what all of them have in common tells nothing, and is taken out first

_EXAMPLES = 7
_TEMPERATURE = 2.0  # an example that scores this much less counts for 1/e as much
_WEIGHT = 1.25
_MIN_LIKENESS = 0.02  # so that the likest of several unlike hits doesn't pass for a find
_RESTATES = 0.5  # the likeness at which one hit may be a correction of another


def rescored(scores: Sequence[float], times: Sequence[int], vectors: Sequence[bytes | None]) -> list[float]:
    """Takes the hits' scores, best first, numbers that rise with time, and the vectors of the first `POOL` hits.

    A statement must not pass its correction by having been repeated. So the examples keep their scores, as does a hit
    that has no vector yet, and a hit loses no more than an older one that it restates.
    """
    known = np.flatnonzero([vector is not None for vector in vectors])
    examples, others = known[known < _EXAMPLES], known[known >= _EXAMPLES]
    if not (len(examples) and len(others)) or len({len(vector) for vector in vectors if vector}) > 1:
        return list(scores)
    rows = np.frombuffer(b"".join(filter(None, vectors)), np.int8).reshape(len(known), -1).astype(np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    rows -= rows.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-3)
    result = np.array(scores)
    topic = np.average(rows[: len(examples)], axis=0, weights=np.exp((result[examples] - scores[0]) / _TEMPERATURE))
    rows, when = rows[len(examples) :], np.array(times)[others]
    restates = (np.vecdot(rows[:, None], rows) > _RESTATES) & (when[:, None] > when) | np.eye(len(rows), dtype=bool)
    likeness = np.where(restates, np.vecdot(rows, topic), -np.inf).max(axis=1)
    result[others] -= _WEIGHT * (1 - (likeness / max(likeness.max(), _MIN_LIKENESS)).clip(min=-1))
    result[len(vectors) :] -= 2 * _WEIGHT  # as much as any in the pool, so that these stay below it
    return list(map(float, result))
