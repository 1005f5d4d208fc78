"""Which parts of a message are its writer's own statements, and so can support a fact."""

import re

_CODE_BLOCK = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1[^\n]*$|\Z)", re.MULTILINE | re.DOTALL)
_QUOTED_LINE = re.compile(r"^[ \t]*>.*$", re.MULTILINE)
# Mail programs put one of these above another person's message, which then runs to the end.
_FORWARDED = re.compile(
    r"^[ \t\[-]*(?:begin forwarded message|forwarded (?:message|from)|original message|fwd?:"
    r"|from:.*\n(?:to|sent|date|subject):|on .{6,120} wrote:[ \t]*$)",
    re.MULTILINE | re.IGNORECASE,
)
# What follows "Translate this:" is material, whoever wrote it.
_TO_WORK_ON = re.compile(
    r"\b(?:translate|rewrite|rephrase|proofread|summari[sz]e|(?:reply|respond) to)\b[^.:?!\n]{0,60}:\s", re.IGNORECASE
)
_IN_QUOTATION_MARKS = re.compile(
    r'"[^"]{1,2000}"|“[^“”]{1,2000}”|„[^„“”]{1,2000}[“”]|«[^«»]{1,2000}»|「[^「」]{1,2000}」'
)
_MAX_NAME_WORDS = 3  # so few words in quotation marks are a name or a title, and not speech
_CLAUSE_END = re.compile(r"[.!。！](?!\w)|[。！?？؟\n]")
_QUESTION_MARKS = "?？؟"
_MAX_QUESTION_CHARS = 200
_PAUSE = re.compile(r"[,;:，、،¿—–]| - ")
_WORD = re.compile(r"\w+")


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
    if not (words := _WORD.findall(quote)):
        return None
    for found in re.finditer(r"\W+".join(map(re.escape, words)), text, re.IGNORECASE):
        if not _ends_in_question(text, found.end()):
            return found[0]
    return None


def _ends_in_question(text: str, at: int) -> bool:
    end = _CLAUSE_END.search(text, at)
    return end is not None and end[0] in _QUESTION_MARKS and not _PAUSE.search(text, at, end.start())


def last_question(text: str) -> str:
    """The question that the text ends with, if it does."""
    text = text.strip()[-_MAX_QUESTION_CHARS:]
    start = max((end.end() for end in _CLAUSE_END.finditer(text[:-1])), default=0)
    return text[start:].strip() if text.endswith(tuple(_QUESTION_MARKS)) else ""
