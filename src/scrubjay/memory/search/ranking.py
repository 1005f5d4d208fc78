"""Scores candidates: BM25 and vector similarity added up, and for messages their neighbours and speakers too.

The weights for messages are rounded from one fit to BEAM, REALTALK and LoCoMo together. See docs/search.md.
This module imports numpy, so it is itself imported at the first search.
"""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from scrubjay.domain.records import micros
from scrubjay.domain.search import ABOUT_SELF, ASKS, TELLS_TIME, Entry
from scrubjay.memory.search.english import ASKS_ABOUT_ANSWER, ASKS_WHEN, FIRST_PERSON
from scrubjay.memory.search.indexer import Tokens, speaker_term
from scrubjay.memory.search.lexical import Terms
from scrubjay.memory.search.matches import Array, Occurrences
from scrubjay.memory.search.query_words import QueryWords
from scrubjay.memory.search.similarity import Similarity
from scrubjay.memory.search.terms import stem, words

NEIGHBOURS = 3  # messages on either side that share in a message's score

_K1, _B = 1.2, 0.5
# The share of a term's score that a message gets from the one that many places earlier. An answer repeats few words.
_SHARES = {0: 1.0, 1: 0.5, -1: 0.5, 2: 0.6, -2: 0.4, 3: 0.3, -3: 0.3}
_ANSWER_SHARE = 0.9

_WORDS, _SIMILARITY = 4.4, 4.0  # for an entry that stands alone
_PHRASE, _MINOR, _LOOKED_UP = 2.0, 1.5, 3.0
_PERIOD, _PERIOD_ONLY = 3.0, 10.0
_TOLD_LATER = 0.7  # the share of that for an entry from just after the period

# For a message: how well it matches, and how likely such a message is to be asked about.
_MATCH = {
    "words": 1.7,
    "shared_words": 3.3,
    "similarity": 2.8,
    "adjacent": 1.0,
    "nearby": 1.9,
    "question": 0.3,
    "replies": 0.3,
}
_PRIOR = {
    "speaker": 1.2,
    "subject": 2.2,
    "role": 2.1,
    "about_self": 1.0,
    "length": 0.6,
    "chunks": -1.1,  # the best of many chunks matches better by chance
    "asks": -0.3,
    "tells_time": 0.3,
    "tells_when": 1.1,
}
_WORDS_A_CHUNK, _MAX_CHUNKS = 85, 8

# The floor. Strengths are those of `Similarity`.
_RELATED, _NOT_UNRELATED = 0.19, 0.1
_BY_CHANCE = 0.02  # the best of many unrelated entries is this much stronger for each unit of the log of their number
_ENOUGH_OF_QUERY = 0.5
_RARE_SHARE, _RARE_COUNT = 0.02, 3
_UNLIKE = Similarity(0, 0, 0)


class Ranking:
    """One query against its candidates. Each array has a column for each entry. Those below the floor get no score."""

    def __init__(
        self,
        entries: Sequence[Entry],
        tokens: Tokens,
        asked: QueryWords,
        terms: Terms,
        similarities: Mapping[int, Similarity],
        unembedded: Collection[int],
    ) -> None:
        self._entries, self._asked, self._terms = entries, asked, terms
        wanted = [*terms.weights, *asked.terms, *asked.minor, *map(speaker_term, terms.speakers)]
        self._found = Occurrences(entries, tokens, wanted)
        self._lengths = np.array([entry.length for entry in entries])
        self._weights = np.array(list(terms.weights.values()))
        self._words = self._bm25()
        self._held = self._words > 0
        nearness = [similarities.get(entry.seq, _UNLIKE) for entry in entries]
        self._strength = np.array([each.strength for each in nearness])
        self._compared = np.array([bool(similarities) and entry.seq not in unembedded for entry in entries])
        # An entry that still waits for its vector is taken to mean what its words say, so that it competes fairly.
        guessed = self._words.sum(axis=0) * bool(similarities)
        self._similarity = np.where(self._compared, [each.rank for each in nearness], guessed)
        self._timely: Array = np.zeros(len(entries))
        if period := asked.period:
            times = np.array([entry.created_at for entry in entries])
            later = _TOLD_LATER * (times <= micros(period.told_by))
            self._timely = (times >= micros(period.start)) * np.where(times <= micros(period.end), 1, later)
        # It is no question, so an entry with all of its words is the very thing wanted.
        self._looks_up = terms.complete and not asked.is_question

    def alone(self) -> dict[int, float]:
        """For passages, tools and facts."""
        scores = _WORDS * self._words.sum(axis=0) + _SIMILARITY * self._similarity + self._bonus(self._words)
        return self._by_seq(scores, self._relevant())

    def with_neighbours(self) -> dict[int, float]:
        """For messages, given with their neighbours."""
        asked, about_answer = self._asked, ASKS_ABOUT_ANSWER.search(self._asked.text) is not None
        traits = np.array([entry.traits for entry in self._entries])
        earlier = _earlier(self._entries)
        words_, similarity, relevant, asks = map(
            _padded, (self._words, self._similarity, self._relevant(), traits & ASKS)
        )
        answers = asks[earlier[1]] > 0
        shares = {**_SHARES, 1: np.where(answers, _ANSWER_SHARE, _SHARES[1])}
        shared = np.max([words_[:, earlier[offset]] * share for offset, share in shares.items()], axis=0)
        match = {
            "words": self._words.sum(axis=0),
            "shared_words": shared.sum(axis=0),
            "question": similarity[earlier[1]] * answers,
            "replies": np.max([similarity[earlier[offset]] for offset in (-1, -2, -3)], axis=0),
            "similarity": self._similarity,
            "adjacent": np.max([similarity[earlier[offset]] for offset in (-1, 0, 1)], axis=0),
            "nearby": np.max([similarity[indexes] for indexes in earlier.values()], axis=0),
        }
        # A look-up finds matches and the answers to them. Only a question also finds what merely stands near a match.
        found = relevant[earlier[0]] | (answers & relevant[earlier[1]])
        if not (self._looks_up or asked.strict or asked.period_only or asked.bare):
            found = np.any([relevant[indexes] for indexes in earlier.values()], axis=0)
        if asked.strict:  # a message that only repeats the query tells nothing
            found &= self._found.counts(asked.terms).sum(axis=0) < self._lengths
        favoured = np.array([entry.role == ("assistant" if about_answer else "user") for entry in self._entries])
        matching = _weighted(_MATCH, match) + self._bonus(shared)
        scores = matching + _weighted(_PRIOR, self._priors(traits, favoured, about_answer))
        best = np.argmax(np.where(found, matching, -np.inf))
        if found[best] and not favoured[best]:  # favouring one role must not bury the best match of all
            scores[best] = max(scores[best], math.nextafter(scores[found].max(), -math.inf))
        return self._by_seq(scores, found)

    def _by_seq(self, scores: Array, found: Array) -> dict[int, float]:
        return dict(
            zip([self._entries[n].seq for n in np.flatnonzero(found).tolist()], scores[found].tolist(), strict=True)
        )

    def _bm25(self) -> Array:
        """A row for each term. The best entry's add up to 1 if it has the whole query, and to less if only part."""
        counts = self._found.counts(list(self._terms.weights))
        norms = _K1 * (1 - _B + _B * self._lengths / self._terms.mean_length)
        scores: Array = self._weights[:, None] * counts * (_K1 + 1) / (counts + norms)
        best = float(scores.sum(axis=0).max()) or 1
        return scores / math.sqrt(best * max(best, self._terms.total))

    def _bonus(self, covered: Array) -> Array:
        """For having all the query's words, in its order, with its small words, and for being of its period."""
        asked, weights = self._asked, self._terms.weights
        pairs = {pair: weight for pair in asked.pairs if (weight := sum(weights.get(term, 0) for term in pair))}
        bonus: Array = np.where(self._held.all(axis=0), _LOOKED_UP * self._looks_up, 0.0)
        for pair, weight in pairs.items():
            bonus[self._found.in_order(*pair)] += _PHRASE * weight / sum(pairs.values())
        bonus += _MINOR * (self._found.counts(asked.minor) > 0).sum(axis=0) / max(len(asked.minor), 1)
        bonus *= self._held.any(axis=0)
        if asked.period:  # an entry of the period needn't name it
            naming = set(map(stem, words(asked.period.words)))
            shares = np.array([share * (term in naming) for term, share in self._terms.shares.items()])
            unsaid = (shares[:, None] * (covered == 0)).sum(axis=0)
            bonus += self._timely * ((_PERIOD_ONLY if asked.period_only else _PERIOD) + _WORDS * unsaid)
        return bonus

    def _relevant(self) -> Array:
        terms, strength = self._terms, self._strength
        listed: Array = (self._timely == 1) & self._asked.period_only
        if not self._asked.strict:
            return np.asarray(listed | self._held.any(axis=0) | (strength >= _RELATED))
        close = strength >= _RELATED + _BY_CHANCE * math.log(terms.size)
        enough = (self._weights[:, None] * self._held).sum(axis=0) >= _ENOUGH_OF_QUERY * terms.total
        rare = np.array(
            [terms.counts[term] <= max(_RARE_COUNT, _RARE_SHARE * terms.size) for term in terms.weights], bool
        )
        telling = self._held[rare].any(axis=0) & ~(self._compared & (strength < _NOT_UNRELATED))
        return np.asarray(listed | close | enough | telling)

    def _priors(self, traits: Array, favoured: Array, about_answer: bool) -> dict[str, Array]:
        """Statements about oneself hold more of what is later asked about than short questions and long answers do."""
        asked, speakers = self._asked, self._terms.speakers
        named = self._found.counts([speaker_term(word) for word in speakers]) > 0
        several = any(joiner in ("and", "or") and name in map(stem, speakers) for joiner, name in asked.pairs)
        personal = about_answer or not FIRST_PERSON.isdisjoint(asked.terms)
        tells_time = traits & TELLS_TIME > 0
        return {
            "speaker": named.any(axis=0),
            "subject": named[: None if several else 1].any(axis=0),
            "role": favoured * (1 if personal else 0.5),
            "about_self": (traits & ABOUT_SELF > 0) & favoured & (not about_answer),
            "length": np.log((self._lengths / self._terms.mean_length).clip(1 / 3, 2)),
            "chunks": np.log((1 + self._lengths // _WORDS_A_CHUNK).clip(max=_MAX_CHUNKS)),
            "asks": traits & ASKS > 0,
            "tells_time": tells_time,
            "tells_when": tells_time & (ASKS_WHEN.match(asked.text) is not None),
        }


def _weighted(weights: Mapping[str, float], features: Mapping[str, Array]) -> Array:
    total: Array = np.sum([weight * features[name] for name, weight in weights.items()], axis=0)
    return total


def _earlier(entries: Sequence[Entry]) -> dict[int, Array]:
    """For each offset, the index of the entry that many places earlier in its conversation, or -1 if there is none."""
    threads: dict[tuple[int, str | None], int] = {}
    keys = np.array([(threads.setdefault((e.partition, e.thread), len(threads)) << 40) + e.place for e in entries])
    order = np.argsort(keys)
    near = {offset: order[np.searchsorted(keys[order], keys - offset).clip(max=len(keys) - 1)] for offset in _SHARES}
    return {offset: np.where(keys[indexes] == keys - offset, indexes, -1) for offset, indexes in near.items()}


def _padded(values: Array) -> Array:
    """With a last column of zeros, which the index -1 reads."""
    return np.concatenate([values, np.zeros((*values.shape[:-1], 1), values.dtype)], axis=-1)
