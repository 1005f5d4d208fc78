"""Reads a query's text: the words that count most, those that count a little, and the period that it names."""

from itertools import pairwise
from typing import NamedTuple

from scrubjay.domain.records import now
from scrubjay.domain.search import Query
from scrubjay.domain.text import clean
from scrubjay.memory.search.english import PLAIN_FORMS, SMALL_TALK, STOP_WORDS, TALK
from scrubjay.memory.search.periods import Period, period_in
from scrubjay.memory.search.terms import longer_forms, names, stem, words

MAX_CHARACTERS = 4000
_MAX_WORDS = 200
_SHORT = 4  # words; in so few, each was chosen, and capitals may have been left out
_TALK = frozenset(map(stem, TALK))


class QueryWords(NamedTuple):
    text: str
    terms: list[str]  # of all its words
    keywords: list[str]  # empty if there is nothing to look for
    minor: list[str]  # terms that only choose between entries that the keywords found
    pairs: list[tuple[str, str]]  # terms that follow each other
    period: Period | None
    period_only: bool  # it asks for whatever was said then
    strict: bool

    @property
    def is_question(self) -> bool:
        return any(mark in self.text for mark in "?？؟")

    @property
    def bare(self) -> bool:
        """A few key words, and no sentence."""
        return len(self.terms) <= _SHORT and not self.is_question


def read_query(query: Query, *, dated: bool) -> QueryWords:
    text = clean(query.text[:MAX_CHARACTERS]).strip()
    said = words(text)
    every = list(dict.fromkeys(said))[:_MAX_WORDS]
    period = period_in(text, query.timezone, query.now or now()) if dated and query.timezone else None
    keywords = [word for word in every if word not in STOP_WORDS]
    if len(said) <= _SHORT or any(word.islower() for word in text.split()):
        keywords += dict.fromkeys(names(text))
    asks_about_talk = period is not None and any(stem(word) in _TALK for word in keywords)
    if query.strict and not asks_about_talk:
        keywords = [word for word in keywords if PLAIN_FORMS.get(word, word) not in SMALL_TALK]
    elif not keywords:
        keywords = every
    period_only = period is not None and {*map(stem, keywords)} <= _TALK | {*map(stem, words(period.words))}
    minor = longer_forms(keywords)
    if len(said) <= _SHORT:
        minor += [term for word in every if word not in keywords for term in (stem(word), f"^{word}")]
    terms = list(dict.fromkeys(map(stem, every)))
    pairs = list(dict.fromkeys(pairwise(map(stem, said[:_MAX_WORDS]))))
    return QueryWords(text, terms, keywords, minor, pairs, period, period_only, query.strict)
