"""Reads what belongs to a scope. Ids that derive from an agent's id are derived again from its new one."""

import re

from msgspec.structs import replace

from scrubjay.domain.blocks import Block
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Invalid
from scrubjay.domain.large_json import parsed
from scrubjay.domain.messages import Part, ToolResult
from scrubjay.domain.records import Json, fields_of
from scrubjay.domain.scopes import (
    DIRECT_SESSION_PREFIX,
    OWNER,
    Scope,
    derived_id,
    group_audience,
    is_group,
    user_audience,
    user_of,
)
from scrubjay.transfer.agent_file.entries import BlockEntry, ConversationEntry, ScopeEntry
from scrubjay.transfer.agent_file.ids import IdMap
from scrubjay.transfer.bundle import History

_DIRECT_SESSION = re.compile(DIRECT_SESSION_PREFIX.pattern + "(.+)")
_SHOWS_MEMORY = re.compile(r"(core_)?memory(_.+)?|(conversation|archival_memory)_search|workspace_(read|list)")


def _audience_of_chat(session_key: str, rows: object) -> str:
    """For a file without scopes. A key has the person's id in small letters, or a name from `identity_links`."""
    if not (direct := _DIRECT_SESSION.fullmatch(session_key)):
        return group_audience(session_key) or OWNER
    listed = map(parsed, rows) if isinstance(rows, list) else []
    senders = [str(row.get("sender_id") or "") for row in listed if isinstance(row, dict)]
    named = (sender for sender in senders if sender.partition(":")[2].lower() == direct[2])
    return user_audience(next(named, f"{direct[1]}:{direct[2]}" if direct[1] and not any(senders) else direct[2]))


def without_shared_memory(history: History) -> History:
    """In a chat from before there were scopes, tools' results show memory that is now the owner's alone."""

    def hidden(part: Part) -> Part:
        if isinstance(part, ToolResult) and _SHOWS_MEMORY.fullmatch(part.name):
            return ToolResult(part.call_id, "[Removed when memory was divided among users.]", part.ok, part.name)
        return part

    return replace(history, messages=[replace(m, parts=tuple(map(hidden, m.parts))) for m in history.messages])


def _checked(audience: str) -> str:
    if (user_id := user_of(audience)) is not None:
        return user_audience(user_id)
    if audience != OWNER and not is_group(audience):
        raise Invalid(f"{audience[:50]!r} is not an audience: it must be empty, `user:ID` or `group:KEY`.")
    return audience


def _with_default_scope(block: Block, entry: BlockEntry) -> Block:
    """The scope that the block would have got when it was made."""
    if (first := min(entry.versions, key=lambda each: each.version, default=None)) is None:
        return block
    if first.author.startswith("run-"):  # an agent made it
        return replace(block, scope="user", private=True)
    label = "human" if block.label == "human" else first.label
    return replace(block, scope=Block(id="", label=label, value=first.value, read_only=block.read_only).scope)


class ScopeReader:
    def __init__(self, ids: IdMap) -> None:
        self._ids = ids
        self._scopes: dict[str, Scope] = {}

    def declare(self, entry: ScopeEntry) -> Scope:
        """Call it after `conversation`, as an isolated scope is named after one."""
        isolation = entry.isolation and self._ids.shared("conv", entry.isolation)
        scope = Scope(self._ids.find("agent", entry.agent_id), _checked(entry.audience), isolation)
        self._ids.declare("scope", entry.id, scope.id)
        self._scopes[entry.id] = scope
        return scope

    def find(self, id: str) -> Scope:
        if id not in self._scopes:
            raise Invalid(f"The agent file refers to {id[:50]}, and holds no scope with that id.")
        return self._scopes[id]

    def conversation(self, entry: ConversationEntry, raw: Json) -> Conversation:
        """Its id, and whom it serves."""
        ids = self._ids
        if entry.audience is not None:
            audience = OWNER if entry.audience == "owner" else _checked(entry.audience)  # as the API calls it
        else:
            audience = _audience_of_chat(entry.session_key or "", raw.get("messages"))
        scope = Scope(ids.find("agent", entry.agent_id), audience)
        derived = scope.main_conversation_id if entry.main and not entry.scope_agent_id else None
        return Conversation(
            id=ids.declare("conv", entry.id, derived),
            agent_id=scope.agent_id,
            audience=audience,
            scope_agent_id=entry.scope_agent_id and ids.find("agent", entry.scope_agent_id),
        )

    def block(self, block: Block, entry: BlockEntry) -> Block:
        """The block with its id, in its scope."""
        if entry.scope:
            block = replace(block, **fields_of(entry, "scope", "private", "shared_label", "shared_description"))
        else:
            block = _with_default_scope(block, entry)
        if entry.scope_id is None:
            return replace(block, id=self._ids.declare("block", entry.id))
        scope_id = self.find(entry.scope_id).id
        source_id = entry.source_id and self._ids.find("block", entry.source_id)
        id = self._ids.declare("block", entry.id, source_id and derived_id("block", source_id, scope_id))
        return replace(block, id=id, scope_id=scope_id, source_id=source_id)
