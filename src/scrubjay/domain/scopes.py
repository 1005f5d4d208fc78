"""Whom a turn serves, and so which part of an agent's memory it can reach.

An audience is the owner, one user or one group chat. It is kept as text: empty, `user:ID` or `group:KEY`.
"""

import hashlib
import re
import uuid

from msgspec.structs import replace

from scrubjay.domain.errors import Malformed
from scrubjay.domain.records import Record, Value
from scrubjay.domain.text import clean

OWNER = ""
MAX_USER_ID_CHARS = 200

# A Matrix room's id has colons, and its server's name is part of it.
_GROUP_SESSION = re.compile(r"(?:telegram|slack|discord):(?:group|channel):[^:]+|matrix:group:.+?(?=:thread:\$|\Z)")
DIRECT_SESSION_PREFIX = re.compile(r"(?:(telegram|slack|discord|matrix):(?:[^:]+:)?)?direct:")


def user_audience(user_id: object) -> str:
    """Raises Malformed unless it is a usable id. No id is altered, since two people might then share one."""
    if not isinstance(user_id, str):
        raise Malformed(f"user_id must be a string, not {type(user_id).__name__}.")
    if not user_id.strip():
        raise Malformed("user_id is empty. Name a user, or leave it out to act for the owner.")
    if len(user_id) > MAX_USER_ID_CHARS:
        raise Malformed(f"user_id has {len(user_id):,} characters, and may have at most {MAX_USER_ID_CHARS}.")
    if clean(user_id) != user_id:
        raise Malformed("user_id can't hold NUL or half of a surrogate pair.")
    return f"user:{user_id}"


def user_of(audience: str) -> str | None:
    return audience.removeprefix("user:") if audience.startswith("user:") else None


def group_audience(session_key: str) -> str | None:
    """The group whose chat, or thread in it, the session key names."""
    found = _GROUP_SESSION.match(session_key)
    return found and f"group:{found[0]}"


def is_group(audience: str | None) -> bool:
    return audience is not None and audience.startswith("group:")


def is_direct_session(session_key: str) -> bool:
    """Whether the key names one person's chat on a channel."""
    return DIRECT_SESSION_PREFIX.match(session_key) is not None


def derived_id(prefix: str, *parts: str) -> str:
    """An id that every node can work out without the store, and that doesn't show what it was made from."""
    digest = hashlib.sha256("\0".join(parts).encode()).digest()
    return f"{prefix}-{uuid.UUID(bytes=digest[:16], version=4)}"


class Scope(Value, frozen=True):
    """An agent's memory of one audience. Whoever speaks in a conversation works in that conversation's scope."""

    agent_id: str  # the agent that the conversation was opened with
    audience: str = OWNER
    isolation: str | None = None  # set for a conversation that keeps what it learns to itself
    isolated_block_ids: tuple[str, ...] = ()  # its copies, which stand in for the agent's blocks of the same labels
    isolated_only: bool = False  # the agent's other blocks can't be changed

    @property
    def id(self) -> str:
        """The owner's scope has the id of its agent."""
        if self.audience == OWNER and not self.isolation:
            return self.agent_id
        return derived_id("scope", self.agent_id, self.audience, self.isolation or "")

    @property
    def base(self) -> "Scope":
        """The scope without its isolation. An isolated conversation reads both, and writes to its own."""
        return replace(self, isolation=None, isolated_block_ids=(), isolated_only=False) if self.isolation else self

    @property
    def readable_ids(self) -> tuple[str, ...]:
        return (self.id, self.base.id) if self.isolation else (self.id,)

    @property
    def main_conversation_id(self) -> str:
        """The conversation that the API calls `default`."""
        return "conv-" + self.base.id.removeprefix("agent-").removeprefix("scope-")

    @property
    def user_id(self) -> str | None:
        return user_of(self.audience)

    def is_home_of(self, agent_id: str) -> bool:
        """Whether the agent works with its own memory here, as it would with no users and no handoffs."""
        return self.audience == OWNER and self.agent_id == agent_id


class User(Record, kw_only=True, frozen=True):
    """A person who has written, or about whom something is stored."""

    user_id: str
    name: str | None = None
    timezone: str | None = None
