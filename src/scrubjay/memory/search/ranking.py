"""Scores candidates: BM25 and vector similarity added up, and for messages their neighbours and speakers too.

The weights are log-odds, rounded from a fit to three conversations of the LoCoMo benchmark. See docs/search.md.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from scrubjay.domain.search import ABOUT_SELF, ASKS, TELLS_TIME, Entry

NEIGHBOURS = 3  # messages on either side that share in a message's score

_K1, _B = 1.2, 0.4
# The share of a term's score that goes to the message that many places later. An answer rarely repeats the question.
_SHARES = {0: 1.0, 1: 0.5, -1: 0.5, 2: 0.6, -2: 0.4, 3: 0.3, -3: 0.3}
_ANSWER_SHARE = 0.9

_WORDS = 5.5
_SIMILARITY = 4.0  # for an entry that stands alone; a message has the next three instead
_OWN_SIMILARITY, _QUESTION_SIMILARITY, _NEARBY_SIMILARITY = 1.5, 0.7, 2.5
_SPEAKER = 1.2  # counted twice for the first one named
_LENGTH = 0.6
_TRAITS = {ASKS: -0.3, TELLS_TIME: 0.5, ABOUT_SELF: 0.4}
_TELLS_WHEN = 1.4
_LOOKED_UP = 3.0


@dataclass(frozen=True, slots=True)
class QueryFeatures:
    """What is known of a query. Terms are given as the hashes that entries hold."""

    weights: Mapping[str, float]
    total: float
    speakers: Sequence[str]
    similarities: Mapping[int, float]  # by entry: 1 for the nearest, 0 for the background
    unembedded: Collection[int]
    mean_length: float
    asks_when: bool
    looks_up: bool  # it is no question, so an entry with all of its words is the very thing wanted


def _term_scores(entries: Sequence[Entry], features: QueryFeatures) -> dict[int, dict[str, float]]:
    """BM25, scaled so that the best entry scores 1 if it has the whole query, and less if it has only part."""
    scores: dict[int, dict[str, float]] = {}
    for entry in entries:
        norm = _K1 * (1 - _B + _B * entry.length / features.mean_length)
        for term, weight in features.weights.items():
            if count := entry.terms.count(term):
                scores.setdefault(entry.seq, {})[term] = weight * count * (_K1 + 1) / (count + norm)
    best = max((sum(terms.values()) for terms in scores.values()), default=1)
    scale = math.sqrt(best * max(best, features.total))
    return {seq: {term: score / scale for term, score in terms.items()} for seq, terms in scores.items()}


def _similarities(scores: Mapping[int, Mapping[str, float]], features: QueryFeatures) -> Mapping[int, float]:
    """An entry that still waits for its vector is taken to mean what its words say, so that it competes fairly."""
    if not features.similarities:
        return {}
    return {**features.similarities, **{seq: sum(scores[seq].values()) for seq in features.unembedded if seq in scores}}


def _looked_up(terms: Mapping[str, float], features: QueryFeatures) -> float:
    return _LOOKED_UP if features.looks_up and terms and len(terms) == len(features.weights) else 0


def score_alone(entries: Sequence[Entry], features: QueryFeatures) -> dict[int, float]:
    """For passages and tools. An entry with nothing in its favour is left out."""
    scores = _term_scores(entries, features)
    similarities = _similarities(scores, features)
    return {
        entry.seq: _WORDS * sum(terms.values())
        + _SIMILARITY * similarities.get(entry.seq, 0)
        + _looked_up(terms, features)
        for entry in entries
        if (terms := scores.get(entry.seq, {})) or entry.seq in similarities
    }


def _prior(entry: Entry, features: QueryFeatures) -> float:
    """Long statements about oneself hold more of what is later asked about than short questions do."""
    named = [speaker in entry.terms for speaker in features.speakers]
    return (
        _SPEAKER * (any(named) + any(named[:1]))
        + _LENGTH * math.log(min(max(entry.length / features.mean_length, 1 / 3), 2))
        + sum([weight for trait, weight in _TRAITS.items() if entry.traits & trait])
        + (_TELLS_WHEN if features.asks_when and entry.traits & TELLS_TIME else 0)
    )


def score_with_neighbours(entries: Sequence[Entry], features: QueryFeatures) -> dict[int, float]:
    """For messages, given with their neighbours."""
    own = _term_scores(entries, features)
    similarities = _similarities(own, features)
    placed = {(entry.partition, entry.thread, entry.place): entry.seq for entry in entries}
    covered: dict[int, dict[str, float]] = {}
    nearby: dict[int, float] = {}
    asked: dict[int, float] = {}
    for entry in entries:
        terms, similarity = own.get(entry.seq, {}), similarities.get(entry.seq)
        for offset, share in _SHARES.items() if terms or similarity is not None else ():
            if (seq := placed.get((entry.partition, entry.thread, entry.place + offset))) is None:
                continue
            if offset == 1 and entry.traits & ASKS:
                share, asked[seq] = _ANSWER_SHARE, similarity or 0
            best = covered.setdefault(seq, {})
            for term, score in terms.items():
                best[term] = max(best.get(term, 0), share * score)
            nearby[seq] = max(nearby.get(seq, 0), similarity or 0)
    # A look-up finds matches and the answers to them. Only a question also finds what merely stands near a match.
    found = {*own, *similarities, *asked} if features.looks_up else covered
    return {
        entry.seq: _WORDS * sum(covered[entry.seq].values())
        + _OWN_SIMILARITY * similarities.get(entry.seq, 0)
        + _QUESTION_SIMILARITY * asked.get(entry.seq, 0)
        + _NEARBY_SIMILARITY * nearby[entry.seq]
        + _looked_up(own.get(entry.seq, {}), features)
        + _prior(entry, features)
        for entry in entries
        if entry.seq in found and entry.seq in covered
    }
