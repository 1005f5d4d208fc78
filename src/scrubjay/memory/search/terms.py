"""Turns text in any language into the terms that are indexed and looked for.

Both databases get the same terms, so they rank alike, and no query syntax ever reaches either of them.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from Stemmer import Stemmer

from scrubjay.memory.search.english import PLAIN_FORMS, STOP_WORDS

# Scripts that are written without spaces, and Korean, whose words carry their particles.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\uac00-\ud7a3"
_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # \w leaves out their vowel signs
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_SIGNED = r"[a-z]{1,2}(?:\+\+|#|\+(?!\w))(?![a-z])|(?:[a-z]|ab)-(?![\w-])"  # C++, F#, O-
_ASCII_WORD = re.compile(f"{_SIGNED}|[a-z0-9]+")
_WORD = re.compile(f"([{_UNSPACED}{_HAN}]+)|({_SIGNED}|(?:[^\\W_{_UNSPACED}{_HAN}]|[{_INDIC}])+|[{_EMOJI}])")
_WORD_BY_ITSELF = re.compile(f"[{_HAN}\uac00-\ud7a3]")
# The mark on й stays, as it is a letter of its own.
_ACCENTS = re.compile("(?!(?<=и)\u0306)[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u00ad\u200c\u200d]")
_LATIN = re.compile("[A-Za-z\u00c0-\u024f]")
# Letters with no accent to take off, and signs that NFKD spells out and so joins to their word.
_PLAIN: dict[int, str | int] = {}
_PLAIN |= str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "™": " ", "℠": " ", "№": " "}
)
_PLAIN |= str.maketrans("٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹०१२३४५६७८९٬’ىیک", "0123456789" * 3 + ",'ييك")
_PLAIN |= str.maketrans("\u00a0\u2009\u202f", "\x1f" * 3)  # the spaces that group digits, which NFKD would make plain
_SPEAKER = re.compile(r"([^\W\d_][\w.'’-]{0,30}(?: [^\W\d_][\w.'’-]{0,30}){0,2})(?:: |：)")

_GROUPED_NUMBER = re.compile(r"[1-9](?<![0-9.,].)[0-9]{0,2}(?:,[0-9]{2}){0,4}(?:[,.'\x1f][0-9]{3}){1,6}(?![0-9])")
_CONTRACTION = re.compile(r"'(?<=\w')(?:s|d|m|ll|re|ve)\b")
_NEGATED = re.compile(r"\b([a-z]{2,6})n't\b")
_BEFORE_NOT = {"ca": "can", "wo": "will", "sha": "shall", "ai": "is"}
# A capital inside a sentence, a word in capitals, or Will where it opens no question. Each form starts after the
# capital and looks back, so that the scan skips all other characters.
_CAPITALISED = re.compile(
    r"[A-Z](?:(?<=[\w,] .)[a-z]*\b|(?<!\w.)[A-Z]+\b"
    r"|(?<=\bW)ill\b(?! (?:I|you|he|she|it|we|they|the|this|that|there|my|do)\b))"
)

# Arabic and Hebrew join articles, conjunctions and prepositions to the next word.
_ARABIC_ARTICLE = re.compile("^[وف]?(?:[بك]?ال|لل)(?=..)")
_ARABIC_ENDING = re.compile("(?<=...)(?:ت?(?:ها|هم|نا|كم|ي|ه|ك)|ات|ان|ون|ين|ية|ة)$")
_JOINED_LETTERS = "وفبكل" + "והבכלמש"
_MAX_PREFIXED = 30  # no word is longer, and listing the forms of a longer run takes quadratic time
_MIN_ROOT = 3


def words(text: str) -> list[str]:
    """Without case, accents or the marks that group digits. Unspaced scripts give each pair of characters."""
    if text.isascii():
        return _ASCII_WORD.findall(_spelled_out(text.lower()))
    decomposed = unicodedata.normalize("NFKD", text.lower().translate(_PLAIN)).casefold()
    plain = _spelled_out(unicodedata.normalize("NFC", _ACCENTS.sub("", decomposed)))
    return [word for run, spaced in _WORD.findall(plain) for word in (_pairs(run) if run else (spaced,))]


def _spelled_out(text: str) -> str:
    """The d of "I'd" must not pass for that of "vitamin D"."""
    if "n't" in text:
        text = _NEGATED.sub(lambda found: f"{_BEFORE_NOT.get(found[1], found[1])} not", text)
    return _GROUPED_NUMBER.sub(lambda found: re.sub(r"\D", "", found[0]), _CONTRACTION.sub("", text))


def _pairs(run: str) -> Iterator[str]:
    yield from (run[i : i + 2] for i in range(len(run) - 1))
    yield from run if len(run) == 1 else _WORD_BY_ITSELF.findall(run)


def _joins_prefixes(word: str) -> bool:
    return "\u05d0" <= word < "\u0700"


def _without_prefixes(word: str) -> list[str]:
    """The word, and what is left as each letter that may be a prefix goes. Any prefix leads to the same last form."""
    if len(word) > _MAX_PREFIXED:
        return [word]
    forms = [_ARABIC_ENDING.sub("", _ARABIC_ARTICLE.sub("", word))]
    while len(forms[-1]) > _MIN_ROOT and forms[-1][0] in _JOINED_LETTERS:
        forms.append(forms[-1][1:])
    return forms


@lru_cache(maxsize=8192)
def stem(word: str) -> str:
    """The script stands in for the language, and each of Snowball's stemmers leaves other scripts as they are."""
    if _joins_prefixes(word):
        return _without_prefixes(word)[-1]
    language = "english" if word < "\u0370" else "greek" if word < "\u0400" else "russian"
    return str(Stemmer(language, 0).stemWord(PLAIN_FORMS.get(word, word))) or word  # a Stemmer is not thread-safe


def longer_forms(found: Iterable[str]) -> list[str]:
    """Terms that tell apart words with one stem, where a letter that it lacks was no prefix."""
    return [form for word in found if _joins_prefixes(word) for form in _without_prefixes(word)[:-1]]


def names(text: str) -> list[str]:
    """A term for each stop word that is written as a name: Will, vitamin A, the US."""
    found = (word.lower() for word in _CAPITALISED.findall(text) if word != "I")
    return [f"^{word}" for word in found if word in STOP_WORDS]


def extra_terms(text: str, found: Iterable[str]) -> list[str]:
    """What a text is indexed by besides the stems of its words. `100,200` may be a list, so its parts count too."""
    parts = [part for number in _GROUPED_NUMBER.findall(text) for part in re.split(r"\D", number)]
    return [*names(text), *parts, *(() if text.isascii() else longer_forms(found))]


def all_terms(text: str) -> list[str]:
    found = words(text)
    return [*map(stem, found), *extra_terms(text, found)]


def terms_among(texts: Iterable[str], wanted: Collection[str]) -> list[set[str]]:
    """Those of the wanted terms that each text has. Quick for English, whose stems start as their words do."""
    only_stems = not any(term[0] == "^" or term.isdigit() for term in wanted)
    starts = tuple(term[: 3 if len(term) > 3 else 1] for term in wanted)

    def likely(text: str) -> set[str]:
        if not (only_stems and text.isascii()):
            return set(all_terms(text))
        return {stem(word) for word in words(text) if word.startswith(starts) or word in PLAIN_FORMS}

    return [likely(text).intersection(wanted) for text in texts]


def is_latin(text: str) -> bool:
    return len(_LATIN.findall(text)) * 2 > sum(map(str.isalpha, text))


def split_speaker(text: str) -> tuple[str, str]:
    """The name and the rest of `Name: what they said`, the form of transcripts and group chats."""
    found = _SPEAKER.match(text)
    return (found[1], text[found.end() :]) if found else ("", text)
