"""Reads from a transaction's statements what it changed, so that no write has to remember to say so."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from scrubjay.domain.changes import KINDS, Action, Change, Kind

# The table that holds each kind's records. Its `id` is the change's.
RECORDS: dict[str, Kind] = {
    "agent_groups": "groups",
    "agents": "agents",
    "api_keys": "keys",
    "blocks": "blocks",
    "conversations": "conversations",
    "facts": "facts",
    "files": "files",
    "folders": "folders",
    "mcp_servers": "mcp_servers",
    "messages": "messages",
    "outbox": "deliveries",
    "pairings": "pairings",
    "passages": "passages",
    "project_secrets": "secrets",
    "runs": "runs",
    "schedules": "schedules",
    "tools": "tools",
}
# What else a write to a table updates.
AFFECTED: dict[str, tuple[Kind, ...]] = {
    "agent_archives": ("passages",),
    "agent_blocks": ("blocks", "agents"),
    "agent_folders": ("folders", "files", "agents"),
    "agent_tags": ("agents",),
    "agent_tools": ("agents",),
    "block_versions": ("blocks",),
    "conversations": ("approvals",),
    "firings": ("schedules",),
    "open_files": ("files",),
    "scopes": ("users",),
    "spending": ("usage",),
    "steps": ("runs",),
    "users": ("users",),
}
# What a deletion takes along through foreign keys, which no statement shows.
CASCADES: dict[str, tuple[Kind, ...]] = {
    "agents": KINDS,
    "archives": ("passages",),
    "blocks": ("agents",),
    "conversations": ("messages", "runs", "schedules"),
    "files": ("passages",),
    "folders": ("files", "agents"),
    "messages": ("facts",),
    "scopes": KINDS,
    "tools": ("agents",),
}

_ACTIONS: dict[str, Action] = {"INSERT INTO": "created", "UPDATE": "updated", "DELETE FROM": "deleted"}
_WRITE = re.compile(r"\b(INSERT INTO|UPDATE|DELETE FROM) (\w+)")
_INSERTED = re.compile(r"INSERT INTO \w+ \(([\w, ]+)\) VALUES \(([?, ]+)\)")
_TESTED = re.compile(r"(?:WHERE|AND) (\w+) = \?")
_NOT_PLAIN = re.compile(r"\b(?:OR|SELECT)\b|\?\d")
_MAX_WITH_IDS = 500


class _Effect(NamedTuple):
    """A change, with the position among the statement's arguments of each id that it is sure of."""

    kind: Kind
    action: Action | None
    positions: tuple[int | None, ...] = ()


def _positions(query: str) -> dict[str, int]:
    """Which argument every written row has in a column. Only a plain statement shows that."""
    if inserted := _INSERTED.match(query):
        return {column.strip(): at for at, column in enumerate(inserted[1].split(","))}
    if _NOT_PLAIN.search(query):
        return {}
    return {test[1]: query.count("?", 0, test.start()) for test in _TESTED.finditer(query)}


@lru_cache(maxsize=512)
def _effects(query: str) -> tuple[_Effect, ...]:
    effects, at = [], _positions(query).get
    for verb, table in _WRITE.findall(query):
        action = None if "DO UPDATE" in query else _ACTIONS[verb]
        agent = at("id" if table == "agents" else "agent_id")
        conversation = at("id" if table == "conversations" else "conversation_id")
        if kind := RECORDS.get(table):
            effects.append(_Effect(kind, action, (at("id"), agent, conversation)))
        if table == "log":  # which puts messages in a conversation, and takes them out
            effects.append(_Effect("messages", action, (None, None, conversation)))
        effects += [_Effect(kind, "updated", (None, agent, conversation)) for kind in AFFECTED.get(table, ())]
        if action == "deleted":
            effects += [_Effect(kind, None) for kind in CASCADES.get(table, ())]
    return tuple(effects)


class Journal:
    """A transaction's writes. Keeping them costs next to nothing, and they are read only if someone listens."""

    __slots__ = ("_detailed", "_others")

    def __init__(self) -> None:
        self._detailed: list[tuple[str, str, Sequence[Any]]] = []
        self._others: set[tuple[str, str]] = set()

    def note(self, project: str, query: str, args: Sequence[Any] = ()) -> None:
        if args and len(self._detailed) < _MAX_WITH_IDS:
            self._detailed.append((project, query, args))
        else:
            self._others.add((project, query))

    def changes(self) -> Iterator[tuple[str, Change]]:
        """Each with its project."""
        for project, query, args in self._detailed:
            for kind, action, positions in _effects(query):
                yield project, Change(kind, action, *[None if at is None else args[at] for at in positions])
        for project, query in self._others:
            for kind, action, _ in _effects(query):
                yield project, Change(kind, action)
