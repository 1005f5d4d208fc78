"""Counts a query's terms in many entries at once. It imports numpy, so it is imported at the first search."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scrubjay.domain.search import Entry
from scrubjay.memory.search.indexer import HASH_LENGTH, Tokens

Array = NDArray[Any]
_MIX, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(48)  # spreads hashes over a table of 65,536


def _hashes(entries: Sequence[Entry]) -> tuple[Array, Array]:
    """Those of all the entries' terms in a row, and the index at which each entry's end."""
    texts = [entry.terms for entry in entries]
    widths = [text.find(" ") + 1 or len(text) + 1 for text in texts]
    width = max(*widths, HASH_LENGTH)
    for index, own in enumerate(widths):
        if own < width:  # the number of its partition is shorter, or it has no terms
            texts[index] = " ".join([term.ljust(width - 1) for term in texts[index].split(" ")])
    rows = np.frombuffer(
        " ".join([*texts, ""]).encode(), np.dtype({"names": ["hash"], "formats": ["<u8"], "itemsize": width})
    )
    hashes, ends = rows["hash"].copy(), np.cumsum([len(text) + 1 for text in texts]) // width
    if not any(entry.term_order for entry in entries):
        return hashes, ends
    of_each = [
        hashes[start:end][np.frombuffer(entry.term_order, "<u2")] if entry.term_order else hashes[start:end]
        for entry, (start, end) in zip(entries, pairwise([0, *ends.tolist()]), strict=True)
    ]
    return np.concatenate(of_each), np.cumsum([len(each) for each in of_each])


class Occurrences:
    """Where the wanted terms stand in the entries. A hash is eight characters, and so is read as one number."""

    def __init__(self, entries: Sequence[Entry], tokens: Tokens, wanted: Sequence[str]) -> None:
        self._size = len(entries)
        hashes = {term: tokens.hash(term) for term in wanted}
        distinct = sorted(set(hashes.values()), key=lambda each: each[::-1])  # as little-endian numbers sort
        self._rows = {term: distinct.index(each) for term, each in hashes.items()}
        numbers = np.frombuffer("".join(distinct).encode(), "<u8")
        held, ends = _hashes(entries)
        table = np.zeros(1 << 16, bool)
        table[(numbers * _MIX) >> _SHIFT] = True
        maybe = np.flatnonzero(table[((held * _MIX) >> _SHIFT).view(np.int64)])
        rows = np.searchsorted(numbers, held[maybe]).clip(max=len(numbers) - 1)
        exact = numbers[rows] == held[maybe]
        places, rows = maybe[exact], rows[exact]
        owners = np.searchsorted(ends, places, "right")
        counts = np.bincount(rows * self._size + owners, minlength=len(numbers) * self._size)
        self._counts = counts.reshape(len(numbers), self._size)
        joined = np.flatnonzero((np.diff(places) == 1) & (np.diff(owners) == 0))
        self._firsts, self._seconds, self._pair_owners = rows[joined], rows[joined + 1], owners[joined]

    def counts(self, terms: Sequence[str]) -> Array:
        """A row for each term, and a column for each entry."""
        return self._counts[[self._rows[term] for term in terms]]

    def in_order(self, first: str, second: str) -> Array:
        """The indexes of the entries that have one term right after the other."""
        return np.extract(
            (self._firsts == self._rows[first]) & (self._seconds == self._rows[second]), self._pair_owners
        )
