"""The full-text half of a search: which terms to look for, what each is worth, and which entries to look at."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from scrubjay.domain.search import Filter, Kind, Partition
from scrubjay.memory.search.indexer import Tokens, speaker_term
from scrubjay.memory.search.terms import stem
from scrubjay.store.search import entries
from scrubjay.store.sql import Store

_MAX_TERMS = 24  # the rarest are kept
_MAX_COUNTED = 10_000  # any term that is more common is weighed as if it were this common
_MAX_POSTINGS = 1000  # read for each term
_WIDE, _ENOUGH = 600, 30
_MAX_PARTITIONS = 32  # with more, one prefix for the whole project is cheaper than a token for each
_MIN_SPEAKER_MESSAGES = 3  # "Note: buy milk", once, names no speaker


class Terms(NamedTuple):
    weights: dict[str, float]  # each term that the partitions hold, rarest first
    counts: dict[str, int]
    total: float  # the weight of all the query's terms, found or not
    complete: bool  # whether every term was found
    size: int  # the number of entries
    mean_length: float
    speakers: Sequence[str] = ()  # words of the query that name someone who speaks here
    postings: Mapping[str, Sequence[int]] = {}  # the newest entries with each term, whatever the filter

    @property
    def shares(self) -> dict[str, float]:
        return {term: weight / self.total for term, weight in self.weights.items()}


def _named(partitions: Sequence[Partition]) -> Sequence[Partition] | None:
    return partitions if len(partitions) <= _MAX_PARTITIONS else None


async def _count(
    store: Store, kind: Kind, partitions: Sequence[Partition], terms: Sequence[str], max_count: int
) -> dict[str, int]:
    tokens = Tokens(store.project, kind)
    counts = await entries.counts(store, [[tokens.within(term, _named(partitions))] for term in terms], max_count)
    return dict(zip(terms, counts, strict=True))


async def known_speakers(store: Store, partitions: Sequence[Partition], candidates: Iterable[str]) -> set[str]:
    terms = {speaker_term(word): word for word in candidates}
    counts = await _count(store, "messages", partitions, list(terms), _MIN_SPEAKER_MESSAGES)
    return {terms[term] for term, count in counts.items() if count >= _MIN_SPEAKER_MESSAGES}


async def weigh(
    store: Store, kind: Kind, partitions: Sequence[Partition], keywords: Sequence[str], speakers: Sequence[str]
) -> Terms:
    stems = list(dict.fromkeys(map(stem, [word for word in keywords if word not in speakers] or keywords)))
    tokens = Tokens(store.project, kind)
    matches = [[tokens.within(term, _named(partitions))] for term in stems]
    postings = dict(zip(stems, await entries.postings(store, matches, Filter(), _MAX_POSTINGS), strict=True))
    counts = {term: len(seqs) for term, seqs in postings.items()}
    counts |= await _count(store, kind, partitions, [t for t in stems if counts[t] == _MAX_POSTINGS], _MAX_COUNTED)
    terms = weighed(counts, sum(each.size for each in partitions), sum(each.words for each in partitions))
    return terms._replace(speakers=speakers, postings=postings)


def weighed(counts: dict[str, int], size: int, length: int) -> Terms:
    """From the number of entries that hold each term, and the number and length of all."""
    rarity = {term: math.log(1 + (max(size - count, 0) + 0.5) / (count + 0.5)) for term, count in counts.items()}
    found = sorted((term for term in counts if counts[term]), key=counts.__getitem__)
    weights = {term: rarity[term] for term in found[:_MAX_TERMS]}
    total = sum(weights.values()) + sum(rarity[term] for term in list(counts)[:_MAX_TERMS] if not counts[term])
    return Terms(weights, counts, total, len(found) == len(counts), size, max(length / size, 1))


async def candidates(
    store: Store, kind: Kind, partitions: Sequence[Partition], terms: Terms, only: Filter, limit: int, enough: int
) -> list[int]:
    """The entries that hold the most weight of terms. The cost doesn't grow with the number of matches."""
    if not entries.has_conditions(only):
        return await _heaviest(store, kind, partitions, terms, only, limit)
    # Testing every posting is slow, and needless if the filter lets enough of the best through.
    wide = await _heaviest(store, kind, partitions, terms, Filter(), max(_WIDE, limit))
    passing = await entries.filtered(store, wide, only)
    if len(passing) >= max(enough, _ENOUGH) or len(wide) < _WIDE:
        return [seq for seq in wide if seq in passing][:limit]
    return await _heaviest(store, kind, partitions, terms, only, limit)


async def _heaviest(
    store: Store, kind: Kind, partitions: Sequence[Partition], terms: Terms, only: Filter, limit: int
) -> list[int]:
    rarest = list(terms.weights)
    groups: list[tuple[str, ...]] = [(term,) for term in rarest if entries.has_conditions(only)]
    # Only the newest postings of a common term are read. Older entries that have it count when they have another too.
    joint = [*combinations(rarest[:4], 2), *(tuple(rarest[:n]) for n in range(3, min(len(rarest), 8) + 1))]
    groups += [group for group in joint if terms.counts[group[-1]] > _MAX_POSTINGS]
    tokens = Tokens(store.project, kind)
    matches = [[tokens.within(term, _named(partitions)) for term in group] for group in groups]
    holders = {term: [] if entries.has_conditions(only) else list(terms.postings[term]) for term in rarest}
    for group, seqs in zip(groups, await entries.postings(store, matches, only, _MAX_POSTINGS), strict=True):
        for term in group:
            holders[term] += seqs
    scores: dict[int, float] = {}
    for term, seqs in holders.items():
        more = dict.fromkeys(seqs, terms.weights[term])
        scores |= more | {seq: scores[seq] + more[seq] for seq in scores.keys() & more}
    # The sort is stable and postings come newest first, so that is the order of equals.
    return sorted(scores, key=scores.__getitem__, reverse=True)[:limit]
