"""Turns text in any language into the terms that are indexed and looked for.

Both databases get the same terms, so they rank alike, and no query syntax ever reaches either of them.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

from Stemmer import Stemmer

from scrubjay.memory.search.english import PLAIN_FORMS

# Scripts that are written without spaces, and Korean, whose words carry their particles.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\uac00-\ud7a3"
_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # \w leaves out their vowel signs
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_ASCII_WORD = re.compile("[a-z0-9]+")
_WORD = re.compile(f"([{_UNSPACED}{_HAN}]+)|((?:[^\\W_{_UNSPACED}{_HAN}]|[{_INDIC}])+|[{_EMOJI}])")
_WORD_BY_ITSELF = re.compile(f"[{_HAN}\uac00-\ud7a3]")
# The mark on й stays, as it is a letter of its own.
_ACCENTS = re.compile("(?!(?<=и)\u0306)[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u00ad\u200c\u200d]")
_LATIN = re.compile("[A-Za-z\u00c0-\u024f]")
# Letters with no accent to take off, and signs that NFKD spells out and so joins to their word.
_PLAIN = str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "™": " ", "℠": " ", "№": " "}
)
_SPEAKER = re.compile(r"([^\W\d_][\w.'’-]{0,30}(?: [^\W\d_][\w.'’-]{0,30}){0,2})(?:: |：)")


def words(text: str) -> list[str]:
    """Without case or accents. Unspaced scripts give each pair of neighbouring characters."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    decomposed = unicodedata.normalize("NFKD", text.lower().translate(_PLAIN)).casefold()
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", decomposed))
    return [word for run, spaced in _WORD.findall(plain) for word in (_pairs(run) if run else (spaced,))]


def _pairs(run: str) -> Iterator[str]:
    yield from (run[i : i + 2] for i in range(len(run) - 1))
    yield from run if len(run) == 1 else _WORD_BY_ITSELF.findall(run)


@lru_cache(maxsize=8192)
def stem(word: str) -> str:
    """Snowball's stem. The script stands in for the language, and each stemmer leaves other scripts as they are."""
    language = "english" if word < "\u0370" else "greek" if word < "\u0400" else "russian"
    return str(Stemmer(language, 0).stemWord(PLAIN_FORMS.get(word, word))) or word  # a Stemmer is not thread-safe


def is_latin(text: str) -> bool:
    return len(_LATIN.findall(text)) * 2 > sum(map(str.isalpha, text))


def split_speaker(text: str) -> tuple[str, str]:
    """The name and the rest of `Name: what they said`, the form of transcripts and group chats."""
    found = _SPEAKER.match(text)
    return (found[1], text[found.end() :]) if found else ("", text)
