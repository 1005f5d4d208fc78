"""Scores candidates: BM25 and vector similarity added up, and for messages their neighbours and speakers too.

The weights are log-odds, rounded from a fit to three conversations of the LoCoMo benchmark. See docs/search.md.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scrubjay.domain.records import micros
from scrubjay.domain.search import ABOUT_SELF, ASKS, TELLS_TIME, Entry, Query
from scrubjay.memory.search.english import ASKS_ABOUT_ANSWER, ASKS_WHEN
from scrubjay.memory.search.indexer import HASH_LENGTH, Tokens, speaker_term
from scrubjay.memory.search.lexical import Terms
from scrubjay.memory.search.query_words import QueryWords
from scrubjay.memory.search.similarity import Similarity
from scrubjay.memory.search.terms import all_terms, stem, words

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
_ROLE = 1.5
_PHRASE = 2.0
_MINOR = 1.5
_PERIOD = 3.0

# The floor. Strengths are those of `Similarity`.
_RELATED, _NOT_UNRELATED = 0.19, 0.1
_BY_CHANCE = 0.02  # the best of many unrelated entries is this much stronger for each unit of the log of their number
_ENOUGH_OF_QUERY = 0.5
_RARE_SHARE, _RARE_COUNT = 0.02, 3


@dataclass(frozen=True, slots=True)
class QueryFeatures:
    """What is known of a query. Terms are given as the hashes that entries hold."""

    weights: Mapping[str, float]
    total: float
    holders: Mapping[str, Collection[int]]  # where they are known, no other entry is read for the term
    rare: Collection[str]
    minor: Sequence[str]
    pairs: Mapping[tuple[str, str], float]  # each with its share of their weight
    speakers: Sequence[str]
    role: str  # whose words it most likely asks about
    similarities: Mapping[int, Similarity]
    unembedded: Collection[int]
    mean_length: float
    asks_when: bool
    looks_up: bool  # it is no question, so an entry with all of its words is the very thing wanted
    period: range  # in microseconds
    period_terms: Collection[str]
    period_only: bool
    strict: bool
    close: float  # the strength that satisfies a strict query
    every_term: frozenset[str]


def features_of(
    query: Query,
    asked: QueryWords,
    terms: Terms,
    tokens: Tokens,
    similarities: Mapping[int, Similarity],
    unembedded: Collection[int],
    mean_length: float,
    holders: Mapping[str, Collection[int]] | None = None,
) -> QueryFeatures:
    hashed, period = tokens.hash, asked.period
    pairs = {pair: weight for pair in asked.pairs if (weight := sum(terms.weights.get(term, 0) for term in pair))}
    rare = max(_RARE_COUNT, _RARE_SHARE * terms.size)
    return QueryFeatures(
        weights={hashed(term): weight for term, weight in terms.weights.items()},
        total=terms.total,
        holders={hashed(term): seqs for term, seqs in (holders or {}).items()},
        rare={hashed(term) for term in terms.weights if terms.counts[term] <= rare},
        minor=[hashed(term) for term in asked.minor],
        pairs={(hashed(a), hashed(b)): weight / sum(pairs.values()) for (a, b), weight in pairs.items()},
        speakers=[hashed(speaker_term(word)) for word in terms.speakers],
        role="assistant" if ASKS_ABOUT_ANSWER.search(asked.text) else "user",
        similarities=similarities,
        unembedded=unembedded,
        mean_length=max(mean_length, 1),
        asks_when=ASKS_WHEN.match(asked.text) is not None,
        looks_up=terms.complete and not asked.text.endswith(("?", "？", "؟")),
        period=range(micros(period.start), micros(period.end) + 1) if period else range(0),
        period_terms={hashed(stem(word)) for word in words(period.words)} if period else (),
        period_only=asked.period_only,
        strict=query.strict,
        close=_RELATED + _BY_CHANCE * math.log(terms.size),
        every_term=frozenset(map(hashed, all_terms(asked.text)) if query.strict else ()),
    )


class _Match(NamedTuple):
    """What an entry has in its favour, by itself."""

    terms: Mapping[str, float]
    similarity: float
    exactness: float
    relevant: bool


def _term_scores(entries: Sequence[Entry], features: QueryFeatures) -> dict[int, dict[str, float]]:
    """BM25, scaled so that the best entry scores 1 if it has the whole query, and less if it has only part."""
    scores: dict[int, dict[str, float]] = {}
    for term, weight in features.weights.items():
        holders = features.holders.get(term)
        for entry in entries if holders is None else [entry for entry in entries if entry.seq in holders]:
            if count := entry.terms.count(term):
                norm = _K1 * (1 - _B + _B * entry.length / features.mean_length)
                scores.setdefault(entry.seq, {})[term] = weight * count * (_K1 + 1) / (count + norm)
    best = max((sum(terms.values()) for terms in scores.values()), default=1)
    scale = math.sqrt(best * max(best, features.total))
    return {seq: {term: score / scale for term, score in terms.items()} for seq, terms in scores.items()}


def _exactness(entry: Entry, terms: Mapping[str, float], features: QueryFeatures) -> float:
    """For having all the query's words, having them in its order, and having its small words too."""
    suffix, weights = entry.terms[HASH_LENGTH : entry.terms.find(" ") + 1], features.weights
    phrase = sum(
        share
        for (first, second), share in features.pairs.items()
        if (first in terms or first not in weights)
        and (second in terms or second not in weights)
        and f"{first}{suffix}{second}" in entry.terms
    )
    minor = sum(term in entry.terms for term in features.minor) / max(len(features.minor), 1)
    return _PHRASE * phrase + _MINOR * minor + _LOOKED_UP * (features.looks_up and len(terms) == len(weights))


def _relevant(entry: Entry, terms: Mapping[str, float], features: QueryFeatures) -> bool:
    strength = similarity.strength if (similarity := features.similarities.get(entry.seq)) else 0
    if features.period_only and entry.created_at in features.period:
        return True
    if not features.strict:
        return bool(terms) or strength >= _RELATED
    held = sum(features.weights[term] for term in terms)
    if strength >= features.close or held >= _ENOUGH_OF_QUERY * features.total > 0:
        return True
    unrelated = features.similarities and entry.seq not in features.unembedded and strength < _NOT_UNRELATED
    return not unrelated and any(term in features.rare for term in terms)


def _matches(entries: Sequence[Entry], features: QueryFeatures) -> dict[int, _Match]:
    scores, found = _term_scores(entries, features), {}
    for entry in entries:
        terms = scores.get(entry.seq, {})
        similarity = features.similarities[entry.seq].rank if entry.seq in features.similarities else 0
        if features.similarities and entry.seq in features.unembedded:
            similarity = sum(terms.values())  # it is taken to mean what its words say, so that it competes fairly
        exactness = _exactness(entry, terms, features) if terms else 0
        found[entry.seq] = _Match(terms, similarity, exactness, _relevant(entry, terms, features))
    return found


def _timely(entry: Entry, terms: Mapping[str, float], features: QueryFeatures) -> float:
    """An entry of the period needn't name it."""
    if entry.created_at not in features.period:
        return 0
    unsaid = sum(features.weights.get(term, 0) for term in features.period_terms if term not in terms)
    lookup = (_LOOKED_UP + _PHRASE + _MINOR + _SIMILARITY) * features.period_only
    return _PERIOD + lookup + _WORDS * unsaid / (features.total or 1)


def _repeats(entry: Entry, features: QueryFeatures) -> bool:
    """Whether it says nothing that the query doesn't. Only a strict query minds."""
    if entry.length > len(features.every_term):
        return False
    return features.strict and all(term[:HASH_LENGTH] in features.every_term for term in entry.terms.split())


def score_alone(entries: Sequence[Entry], features: QueryFeatures) -> dict[int, float]:
    """For passages, tools and facts. An entry below the floor is left out."""
    matches = _matches(entries, features)
    return {
        entry.seq: _WORDS * sum(match.terms.values())
        + _SIMILARITY * match.similarity
        + match.exactness
        + _timely(entry, match.terms, features)
        for entry in entries
        if (match := matches[entry.seq]).relevant
    }


def _prior(entry: Entry, features: QueryFeatures) -> float:
    """Long statements about oneself hold more of what is later asked about than short questions do."""
    named = [speaker in entry.terms for speaker in features.speakers]
    return (
        _SPEAKER * (any(named) + any(named[:1]))
        + _ROLE * (entry.role == features.role)
        + _LENGTH * math.log(min(max(entry.length / features.mean_length, 1 / 3), 2))
        + sum([weight for trait, weight in _TRAITS.items() if entry.traits & trait])
        + (_TELLS_WHEN if features.asks_when and entry.traits & TELLS_TIME else 0)
    )


def score_with_neighbours(entries: Sequence[Entry], features: QueryFeatures) -> dict[int, float]:
    """For messages, given with their neighbours."""
    matches = _matches(entries, features)
    placed = {(entry.partition, entry.thread, entry.place): entry.seq for entry in entries}
    covered: dict[int, dict[str, float]] = {entry.seq: {} for entry in entries}
    nearby: dict[int, float] = {}
    asked: dict[int, float] = {}
    found = set()
    # A look-up finds matches and the answers to them. Only a question also finds what merely stands near a match.
    widely = not (features.looks_up or features.strict or features.period_only)
    for entry in entries:
        terms, similarity, _, relevant = matches[entry.seq]
        for offset, share in _SHARES.items() if terms or similarity or relevant else ():
            if (seq := placed.get((entry.partition, entry.thread, entry.place + offset))) is None:
                continue
            if answers := offset == 1 and entry.traits & ASKS:
                share, asked[seq] = _ANSWER_SHARE, similarity
            if relevant and (widely or answers or not offset):
                found.add(seq)
            best = covered[seq]
            for term, score in terms.items():
                best[term] = max(best.get(term, 0), share * score)
            nearby[seq] = max(nearby.get(seq, 0), similarity)
    return {
        entry.seq: _WORDS * sum(covered[entry.seq].values())
        + _OWN_SIMILARITY * matches[entry.seq].similarity
        + _QUESTION_SIMILARITY * asked.get(entry.seq, 0)
        + _NEARBY_SIMILARITY * nearby[entry.seq]
        + matches[entry.seq].exactness
        + _timely(entry, covered[entry.seq], features)
        + _prior(entry, features)
        for entry in entries
        if entry.seq in found and not _repeats(entry, features)
    }
