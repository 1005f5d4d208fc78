"""A merge of passages, and the rule for which passages may be merged without anyone reading them."""

import re
import unicodedata
from collections.abc import Hashable
from datetime import datetime

from scrubjay.domain.archives import Passage
from scrubjay.domain.records import Json, Record, Value, from_micros, micros

_GAP = re.compile(r"(?<=\S) {2,}")  # indentation stays
_CAPITAL = re.compile(r"^[^\W\d_]{2,}(?= )")
_FULL_STOP = re.compile(r"(?<=\w)\.$")
_RELATIVE_TIME = re.compile(
    r"\b(?:now|just|today|tonight|tomorrow|yesterday|ago"
    r"|(?:this|next|last) (?:morning|afternoon|evening|night|week|weekend|month|year|\w+day))\b",
    re.IGNORECASE,
)


class Unmerged(Value, frozen=True):
    """What a merge changed in the passage that it kept."""

    tags: tuple[str, ...] = ()
    metadata: Json = {}
    updated_at: datetime | None = None


class Merge(Record, kw_only=True, frozen=True):
    archive_id: str
    passage_id: str  # the result
    merged_ids: tuple[str, ...]  # the passages that it hid
    before: Unmerged | None  # None: the result is a new passage


def plain_form(text: str) -> str:
    """The text without what can't change its meaning: extra spaces, a first capital and a final full stop."""
    text = _FULL_STOP.sub("", _GAP.sub(" ", unicodedata.normalize("NFC", text).strip()))
    return _CAPITAL.sub(lambda word: word[0].lower() if word[0].istitle() else word[0], text)


def statement(passage: Passage) -> Hashable:
    """Equal for passages that say the same. "Paid today" says something else on each day."""
    day = from_micros(micros(passage.created_at)).date() if _RELATIVE_TIME.search(passage.text) else None
    return plain_form(passage.text), day, passage.private


def disagree(one: Json, other: Json) -> bool:
    """Whether merging the two passages' metadata would lose a value."""
    return any(one[key] != other[key] for key in one.keys() & other.keys())
