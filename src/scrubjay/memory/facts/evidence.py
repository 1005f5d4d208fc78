"""Checks a model's verdict on two facts against their wording, as a quote is checked against its message.

A small model calls nearly any two facts of one topic a change, and would let a second allergy close the first. Without
a sign of change both facts stay, each with its date, which does less harm than closing a true one.
"""

import re
from collections.abc import Collection
from typing import Protocol

from scrubjay.domain.text import shared_start
from scrubjay.memory.search.english import STOP_WORDS
from scrubjay.memory.search.terms import stem
from scrubjay.memory.search.terms import words as words_of

_WORD = re.compile(r"[\w'’]+")
_ADDS = re.compile(r"\b(?:also|too|as well|another|second)\b", re.IGNORECASE)
_DENIES = re.compile(r"\b(?:not|no|never|stopped|quit|left|sold|died)\b|n['’]t\b", re.IGNORECASE)
_CHANGES = re.compile(r"\b(?:now|moved|changed|switched|left|quit|joined|new|instead)\b", re.IGNORECASE)
_LIVES_IN = re.compile(r"The user (?:now |has )?(?:lives in|moved to) ([A-Z]\w+)")
_MOVED_TO = re.compile(r"The user (?:has )?(?:now lives in|moved to) ([A-Z]\w+)")
_MAYBE_LONG_AGO = re.compile(r"\b(?:in|when|as|at|for|after|before)\b")  # "moved to Rome in 1999" is left to the model
_ONE_AT_A_TIME = ("name", "home", "work")
_SEVERAL_AT_A_TIME = ("family", "pet", "health", "diet", "hobby", "event")


class Worded(Protocol):
    @property
    def text(self) -> str: ...
    @property
    def topic(self) -> str: ...


def content_terms(text: str) -> set[str]:
    return {stem(word) for word in words_of(text) if word not in STOP_WORDS} - {"user", "s"}


def _denies(fact: Worded) -> bool:
    return _DENIES.search(fact.text) is not None


def _particulars(words: list[str]) -> set[str]:
    """Names and numbers."""
    return {word.lower() for word in words if word[0].isupper() or word[0].isdigit()}


def _kind_of(words: list[str]) -> str:
    return "number" if any(word[0].isdigit() for word in words) else "name" if _particulars(words) else "other"


def _fill_one_slot(old: Worded, new: Worded) -> bool:
    """Whether they start alike and then give values of one kind, for something that has one value at a time."""
    was, now = _WORD.findall(old.text), _WORD.findall(new.text)
    start = shared_start(was, now)
    frame, was, now = was[:start], was[start:], now[start:]
    end = shared_start(was[::-1], now[::-1])
    was, now = was[: len(was) - end], now[: len(now) - end]
    if len(frame) < 3 or not (was and now) or _kind_of(was) != _kind_of(now):
        return False
    if all(word[0].isdigit() for word in was + now):
        return new.topic != "event"
    owned = frame[1].endswith(("'s", "’s")) and not {"is", "are"}.isdisjoint(frame)  # The user's car is ...
    return old.topic == new.topic in _ONE_AT_A_TIME or (owned and new.topic not in _SEVERAL_AT_A_TIME)


def is_the_change(fact: Worded, quote: str, topics: Collection[str]) -> bool:
    """Whether this fact may be the change in a message on these topics. A move says nothing about an allergy."""
    if fact.topic in _ONE_AT_A_TIME or not any(topic in topics for topic in _ONE_AT_A_TIME):
        return True
    return any(sign.search(f"{fact.text} {quote}") for sign in (_CHANGES, _DENIES))


def may_replace(old: Worded, new: Worded, *, quote: str, announced: bool) -> bool:
    """`announced` says that the new fact's message told of a change or a correction."""
    if _ADDS.search(f"{new.text} {quote}"):
        return False
    denial = _denies(old) != _denies(new) and content_terms(old.text) & content_terms(new.text)
    worded_as_change = old.topic == new.topic in _ONE_AT_A_TIME and _CHANGES.search(new.text)
    return bool(announced or denial or worded_as_change) or _fill_one_slot(old, new)


def is_a_move(old: Worded, new: Worded) -> bool:
    """The commonest change needs no verdict, which is as well: a small model misses it once a date is added."""
    was, now = _LIVES_IN.match(old.text), _MOVED_TO.match(new.text)
    return bool(was and now and was[1] != now[1] and not _MAYBE_LONG_AGO.search(new.text, now.end()))


def may_repeat(old: Worded, new: Worded) -> bool:
    """Not if the new one brings a name, a number or a denial of its own."""
    known = {word.lower() for word in _WORD.findall(old.text)}
    return _denies(old) == _denies(new) and _particulars(_WORD.findall(new.text)[1:]) <= known
