"""Decoded rows that every turn reads and few change, kept until they do change.

Only SQLite has one, as its one process sees every write. Triggers name what a write touches, so no code has to
remember to. They are temporary: nothing of them is in the file. Another program's edit empties the cache.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, Literal

# Of an agent, but "view" and "window" of a conversation, and "secrets" of a project.
Topic = Literal["agent", "tools", "blocks", "folders", "view", "window", "secrets"]

MAX_BYTES = 8 << 20  # of JSON. As records it takes about twice that.
_ENTRY_BYTES = 256

# When rows of a table change, which topic of which owners is stale. `row` is the row, before and after.
_WATCHED = (
    ("agents", "INSERT UPDATE DELETE", "'agent', row.id", ""),
    ("agent_tools", "INSERT UPDATE DELETE", "'tools', row.agent_id", ""),
    ("tools", "INSERT UPDATE DELETE", "'tools', NULL", ""),  # any agent's, as the config can grant a tool by name
    ("agent_blocks", "INSERT UPDATE DELETE", "'blocks', row.agent_id", ""),
    ("blocks", "UPDATE", "'blocks', agent_id", "FROM agent_blocks WHERE block_id = row.id"),
    ("agent_folders", "INSERT UPDATE DELETE", "'folders', row.agent_id", ""),
    ("folders", "UPDATE", "'folders', agent_id", "FROM agent_folders WHERE folder_id = row.id"),
    ("project_secrets", "INSERT UPDATE DELETE", "'secrets', row.project", ""),
    ("memory_views", "INSERT UPDATE DELETE", "'view', row.conversation_id", ""),
    ("messages", "UPDATE", "'window', conversation_id", "FROM log WHERE message_seq = row.seq AND left_in IS NULL"),
    ("log", "UPDATE DELETE", "'window', row.conversation_id", ""),
    # A reader fetches what has been added at the end of a window by itself.
    (
        "log",
        "INSERT",
        "'window', row.conversation_id",
        "FROM log WHERE conversation_id = row.conversation_id AND message_seq > row.message_seq LIMIT 1",
    ),
)
_ROWS = {"INSERT": ("new",), "UPDATE": ("old", "new"), "DELETE": ("old",)}


def triggers(function: str) -> Iterator[str]:
    """Statements that have SQLite call `function` with the arguments of `Cache.change`."""
    for table, events, arguments, source in _WATCHED:
        for event in events.split():
            calls = (f"SELECT {function}({arguments}) {source};".replace("row.", f"{row}.") for row in _ROWS[event])
            yield f"CREATE TEMP TRIGGER watch_{table}_{event} AFTER {event} ON {table} BEGIN {' '.join(calls)} END"


class Cache:
    """Holds committed data only. Between the `get` that missed and its `put`, nothing may yield to another task."""

    def __init__(self, max_bytes: int = 0, before_get: Callable[[], None] = lambda: None) -> None:
        self._max_bytes, self._bytes, self._before_get = max_bytes, 0, before_get
        self._entries: OrderedDict[tuple[str, str | None], tuple[Any, int]] = OrderedDict()
        self._changing: set[tuple[str, str | None]] = set()

    def get(self, topic: Topic, owner: str) -> Any:
        self._before_get()
        if (entry := self._entries.get(key := (topic, owner))) is None:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def put(self, topic: Topic, owner: str, value: object, size: int) -> None:
        key, size = (topic, owner), size + _ENTRY_BYTES
        self._drop(key)
        if size > self._max_bytes // 2 or key in self._changing or (topic, None) in self._changing:
            return
        self._entries[key] = value, size
        self._bytes += size
        while self._bytes > self._max_bytes:
            self._drop(next(iter(self._entries)))

    def change(self, topic: Topic, owner: str | None) -> None:
        """The open transaction changes this, for all owners if none is named. It isn't kept again until `settle`."""
        if (key := (topic, owner)) not in self._changing:
            self._changing.add(key)
            for stale in [key] if owner else [held for held in self._entries if held[0] == topic]:
                self._drop(stale)

    def settle(self) -> None:
        """The transaction has ended, one way or the other."""
        self._changing.clear()

    def clear(self) -> None:
        self._entries.clear()
        self._bytes = 0

    def _drop(self, key: tuple[str, str | None]) -> None:
        if entry := self._entries.pop(key, None):
            self._bytes -= entry[1]


NO_CACHE = Cache()
