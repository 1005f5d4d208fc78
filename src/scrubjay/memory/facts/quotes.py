"""Which parts of a message are its writer's own statements, and so can support a fact."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, islice

_CODE_BLOCK = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1[^\n]*$|\Z)", re.MULTILINE | re.DOTALL)
_QUOTED_LINE = re.compile(r"^[ \t]*>.*$", re.MULTILINE)
# Mail programs put one of these above another person's message, which then runs to the end.
_FORWARDED = re.compile(
    r"^[ \t\[-]*(?:begin forwarded message|forwarded (?:message|from)|original message|fwd?:"
    r"|from:.*\n(?:to|sent|date|subject):|on .{6,120} wrote:[ \t\r]*$)",
    re.MULTILINE | re.IGNORECASE,
)
# What follows "Translate this:" or "Kai wrote:" is not a statement of the writer's.
_TO_WORK_ON = re.compile(
    r"\b(?:translate|rewrite|rephrase|proofread|summari[sz]e|(?:reply|respond) to)\b[^.:?!\n]{0,60}:\s"
    r"|(?<!\bI )\b(?:wrote|writes|said|says|texted)(?: me| this)?:\s",
    re.IGNORECASE,
)
# After a digit the mark means inches, and inside a Hebrew word an abbreviation.
_IN_QUOTATION_MARKS = re.compile(r'(?<![\dא-ת])"[^"]+"|“[^“”]+”|„[^„“”]+[“”]|«[^«»]+»|「[^「」]+」')
_MAX_NAME_WORDS = 3  # so few words in quotation marks are a name or a title, and not speech
_CLAUSE_END = re.compile(r"[.!。！](?!\w)|[。！？؟\n]|\?(?![\w.%-]+=)")  # but not the query of a URL
_QUESTION_MARKS = "?？؟"
_MAX_QUESTION_CHARS = 200
_PAUSE = re.compile(r"(?!(?<=\d).\d|://)[,;:，、،¿—–]| - ")  # but not in 1,200, 10:30 or a URL
_WORD = re.compile(r"\w+")
_MAX_OCCURRENCES = 20  # of a quote that are looked at, as each costs a pass over the text


def own_words(text: str) -> str:
    """Without code, and without what is quoted or forwarded."""
    for opening in (_FORWARDED, _TO_WORK_ON):
        if found := opening.search(text):
            text = text[: found.start()]
    text = _QUOTED_LINE.sub("", _CODE_BLOCK.sub("", text))
    return _IN_QUOTATION_MARKS.sub(lambda found: '"…"' if _is_speech(found[0]) else found[0], text).strip()


def _is_speech(quoted: str) -> bool:
    return (
        len(quoted.split()) > _MAX_NAME_WORDS or _CLAUSE_END.search(quoted) is not None or quoted[1:3] in ("I ", "I'")
    )


def without_questions(text: str) -> str:
    """A question is dropped from its last pause on, as in "I am vegan, so what shall I cook?"."""
    kept, start = [], 0
    for end in _CLAUSE_END.finditer(f"{text}\n"):
        sentence, start = text[start : end.end()], end.end()
        if end[0] in _QUESTION_MARKS:
            pauses = [pause.start() for pause in _PAUSE.finditer(sentence)]
            sentence = f"{sentence[: pauses[-1]]}." if pauses and _WORD.search(sentence, 0, pauses[-1]) else ""
        kept.append(sentence)
    return "".join(kept).strip()


def only_asks(text: str) -> bool:
    return _WORD.search(without_questions(text)) is None


def find_quote(quote: str, text: str) -> str | None:
    """The words as the text has them. None if they aren't there, or are there only as a question.

    Case, spacing and punctuation may differ, as models tidy them when they copy.
    """
    for start, end in islice(_occurrences(quote, text), _MAX_OCCURRENCES):
        if not _ends_in_question(text, end):
            return text[start:end]
    return None


def _folded(words: list[str]) -> str:
    """In lower case, with each letter still in its place."""
    return " ".join(words).replace("İ", "i").lower().replace("ı", "i").replace("ς", "σ")


def _occurrences(quote: str, text: str) -> Iterator[tuple[int, int]]:
    """A plain search of the words alone. A pattern made of the quote would take quadratic time on a repetitive text."""
    words = list(_WORD.finditer(text))
    wanted, plain = _folded(_WORD.findall(quote)), _folded([word[0] for word in words])
    starts = list(accumulate((len(word[0]) + 1 for word in words), initial=0))

    def in_text(at: int) -> int:
        index = bisect_right(starts, at) - 1
        return words[index].start() + at - starts[index]

    end = 0
    while wanted and (start := plain.find(wanted, end)) >= 0:
        end = start + len(wanted)
        yield in_text(start), in_text(end)


def _ends_in_question(text: str, at: int) -> bool:
    end = _CLAUSE_END.search(text, at)
    return end is not None and end[0] in _QUESTION_MARKS and not _PAUSE.search(text, at, end.start())


def last_question(text: str) -> str:
    """The question that the text ends with, if it does."""
    text = text.strip()[-_MAX_QUESTION_CHARS:]
    start = max((end.end() for end in _CLAUSE_END.finditer(text[:-1])), default=0)
    return text[start:].strip() if text.endswith(tuple(_QUESTION_MARKS)) else ""
