"""Recognises a removed text in other texts by hashes of its phrases, so that the text itself need not be kept.

A phrase is four words in a row, a shorter line, or a word with a digit that is no year or date. Case and punctuation
don't count.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from zlib import crc32

_LONGEST = 4  # words
_SHORTEST = 4  # characters
_FEW = 3  # when an edit takes out no more words than this, each is a phrase by itself

_UNSPACED = "\u0e00-\u0eff\u3041-\u30ff\u3400-\u9fff"  # in these scripts each character counts as a word
_DATE = r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?(?:T[\d:]+(?:\.\d+)?Z?)?|\d\d?[-/.]\d\d?[-/.](?:19|20)\d\d)(?!\w)"
_MONTHS = "january|february|march|april|june|july|august|september|october|november|december"
_CALENDAR_WORD = re.compile(rf"(?:{_DATE}|(?:19|20)\d\d|\d\d(?:st|nd|rd|th|am|pm)|{_MONTHS}) ".encode(), re.IGNORECASE)
_PIN = re.compile(r"\b(?:pin|code|passcode|password)\b[^\d\n,.;]{0,12}(\d{4})(?![-/.]?\w)", re.IGNORECASE)
_JOINERS = ("-", ".", "/")
_WORD = re.compile(rf"\\[nrt]|({_DATE}|[{_UNSPACED}]|[^\W_{_UNSPACED}]+)")  # JSON's escapes are no part of a word
_TOKEN = re.compile(rf"[^\W{_UNSPACED}]+|\S")


def _words(text: str) -> list[bytes]:
    return [f"{word.casefold()} ".encode() for word in _WORD.findall(text) if word]


def _hash(words: Sequence[bytes]) -> int:
    return reduce(lambda so_far, word: crc32(word, so_far), words, 0)


def _is_distinctive(words: Sequence[bytes]) -> bool:
    return sum(len(word) - 1 for word in words) >= _SHORTEST and not all(map(_CALENDAR_WORD.fullmatch, words))


def _runs(words: Sequence[bytes]) -> Iterator[tuple[int, int, int]]:
    """The hash, first word and last word of every run that could be a phrase."""
    for first in range(len(words)):
        phrase = 0
        for last, word in enumerate(words[first : first + _LONGEST], first):
            phrase = crc32(word, phrase)
            yield phrase, first, last


def phrases_of(text: str) -> set[int]:
    found = {_hash(_words(pin)) for pin in _PIN.findall(text)}  # even one that reads as a year
    for words in map(_words, text.splitlines()):
        runs = [words[first : first + _LONGEST] for first in range(max(len(words) - _LONGEST + 1, 1))]
        runs += [[word] for word in words if re.search(rb"\d", word)]
        found.update(_hash(run) for run in runs if _is_distinctive(run))
    return found


def found_in(text: str) -> set[int]:
    """Every phrase that the text would match."""
    return {phrase for phrase, _, _ in _runs(_words(text))}


def only_adds(old: str, new: str) -> bool:
    """Whether all of the old text's words and signs are still there, in their order."""
    rest = iter(_TOKEN.findall(new))
    return all(token in rest for token in _TOKEN.findall(old))


def removed(old: str, new: str) -> set[int]:
    gone = set(_words(old)) - set(_words(new))
    few = {_hash([word]) for word in gone if _is_distinctive([word])} if len(gone) <= _FEW else set()
    return (phrases_of(old) | few) - found_in(new)


def mask(text: str, is_removed: Callable[[int], bool], mark: str, *, keep_numbers: bool = False) -> str:
    """The text with `mark` in place of each stretch of removed phrases. `keep_numbers` spares a number by itself."""
    words = _words(text)
    found = [
        (first, last)
        for phrase, first, last in _runs(words)
        if is_removed(phrase) and not (keep_numbers and first == last and words[first].strip().isdigit())
    ]
    if not found:
        return text
    spans = [word.span() for word in _WORD.finditer(text) if word[1]]
    # Words such as those of INV-1042-A go together or not at all.
    joined = {at for at in range(1, len(spans)) if text[spans[at - 1][1] : spans[at][0]] in _JOINERS}
    stretches: list[list[int]] = []
    for first, last in found:
        if stretches and last <= stretches[-1][1]:
            continue
        while first in joined:
            first -= 1
        while last + 1 in joined:
            last += 1
        if stretches and first <= stretches[-1][1] + 1:
            stretches[-1][1] = last
        else:
            stretches.append([first, last])
    starts, ends = [0, *(spans[last][1] for _, last in stretches)], [*(spans[first][0] for first, _ in stretches), None]
    return mark.join(text[start:end] for start, end in zip(starts, ends, strict=True))
