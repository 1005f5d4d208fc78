"""What a search asks, and what the index holds."""

from datetime import datetime
from typing import Literal, NamedTuple

from scrubjay.domain.records import Value

Kind = Literal["messages", "archive", "folder", "tools"]
Mode = Literal["hybrid", "fts", "vector"]

# The bits of an entry's `traits`.
ASKS = 1
TELLS_TIME = 2
ABOUT_SELF = 4


class Filter(Value, frozen=True):
    start: datetime | None = None
    end: datetime | None = None  # included
    roles: tuple[str, ...] = ()
    conversation_id: str | None = None
    unseen_in: str | None = None  # leaves out the messages in that conversation's window
    not_in_run: str | None = None  # leaves out that run's messages
    tags: tuple[str, ...] = ()
    all_tags: bool = False
    public_of: tuple[str, ...] = ()  # the archives whose private passages are left out
    tool_ids: tuple[str, ...] | None = None


class Query(Value, frozen=True):
    text: str
    limit: int = 10
    mode: Mode = "hybrid"
    only: Filter = Filter()
    timeout: float = 2.0  # seconds that it waits for an embedder, before it makes do with full text
    fresh: bool = True  # within that time, it waits for the last few entries to be embedded
    timezone: str | None = "UTC"  # the asker's, in which "last Tuesday" is read; with None it is only words
    now: datetime | None = None  # None for the clock's
    strict: bool = False  # for a search that nobody asked for: small talk and weak matches find nothing


class Nearest(NamedTuple):
    """The chunk of an entry that is most like a query."""

    cosine: float
    chunk: int


class Partition(NamedTuple):
    seq: int
    project: str
    kind: Kind
    owner: str  # the id of the scope, archive or folder
    model: str  # the handle of its embedder; empty for the local one
    made_by: str  # the model and size of its vectors, as `name:dimensions`
    generation: int  # goes up whenever its vectors are thrown away
    size: int
    words: int
    embedded: int


class Document(NamedTuple):
    """Something to index. `source` is the `seq` of its message, passage or tool."""

    source: int
    text: str
    created_at: datetime
    role: str | None = None  # a message's, or "private" for such a passage
    thread: str | None = None
    speaker: str | None = None


class Entry(NamedTuple):
    seq: int
    partition: int
    position: int
    source: int
    thread: str | None
    place: int
    created_at: int
    role: str | None
    traits: int
    length: int
    terms: str
    term_order: bytes | None = None  # if `terms` has no repeats: the index there of each word, as little-endian uint16
