"""What clients are told when something changes: its kind and ids, and never its content."""

from collections.abc import Iterable
from typing import Literal, get_args

from msgspec import Struct

Kind = Literal[
    "agents", "approvals", "blocks", "channels", "config", "conversations", "deliveries", "facts", "files", "folders",
    "groups", "keys", "mcp_servers", "messages", "pairings", "passages", "runs", "schedules", "secrets", "skills",
    "tools", "usage", "users",
]  # fmt: skip
Action = Literal["created", "updated", "deleted"]

KINDS: tuple[Kind, ...] = get_args(Kind)
ADMIN_KINDS: frozenset[Kind] = frozenset(("channels", "keys", "pairings"))

MAX_OF_A_KIND = 50


class Change(Struct, frozen=True, omit_defaults=True):
    """A field that is left out means "any"."""

    kind: Kind
    action: Action | None = None
    id: str | None = None
    agent_id: str | None = None
    conversation_id: str | None = None


EVERYTHING = tuple(Change(kind) for kind in KINDS)


class ChangeSet:
    """Holds each change once. Many of one kind and action become a single one without ids, so it stays small."""

    def __init__(self) -> None:
        self._groups: dict[Change, dict[Change, None]] = {}

    def add(self, changes: Iterable[Change]) -> None:
        for change in changes:
            general = Change(change.kind, change.action)
            group = self._groups.setdefault(general, {})
            if general not in group:
                group[change] = None
                if change == general or len(group) > MAX_OF_A_KIND:
                    self._groups[general] = {general: None}

    def take(self) -> list[Change]:
        groups, self._groups = self._groups, {}
        return [change for group in groups.values() for change in group]
