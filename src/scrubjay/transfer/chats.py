"""Conversations from a ChatGPT or Claude data export, as histories that are searchable and outside the window."""

import hashlib
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, cast

from msgspec import Meta

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import Message, Role, Text
from scrubjay.domain.records import Json, Value
from scrubjay.domain.scopes import Scope
from scrubjay.transfer.agent_file.document import validated
from scrubjay.transfer.agent_file.rows import checked_date
from scrubjay.transfer.bundle import History

Seconds = Annotated[float, Meta(ge=0, lt=2.5e14)]  # a few exports have milliseconds


class _ChatMessage(NamedTuple):
    id: str
    role: Role
    text: str
    date: datetime | None


class _Author(Value, frozen=True):
    role: str = ""


class _GptMessage(Value, frozen=True):
    author: _Author = _Author()
    create_time: Seconds | None = None
    content: Json | None = None
    recipient: str | None = None
    metadata: Json | None = None


class _GptNode(Value, frozen=True):
    message: _GptMessage | None = None
    parent: str | None = None


class _GptChat(Value, frozen=True):
    mapping: dict[str, _GptNode]
    id: str | None = None
    conversation_id: str | None = None
    title: str | None = None
    create_time: Seconds | None = None
    current_node: str | None = None


class _ClaudeMessage(Value, frozen=True):
    sender: str
    uuid: str | None = None
    text: str | None = None
    content: list[Json] | None = None
    attachments: list[Json] | None = None
    created_at: datetime | None = None


class _ClaudeChat(Value, frozen=True):
    chat_messages: list[_ClaudeMessage]
    uuid: str | None = None
    name: str | None = None
    created_at: datetime | None = None


def _from_timestamp(seconds: float | None) -> datetime | None:
    return datetime.fromtimestamp(seconds / 1000 if seconds > 1e11 else seconds, UTC) if seconds else None


def _shown_branch(chat: _GptChat) -> list[str]:
    """Edits and retries make a tree. This is the path that the user last saw."""
    id = chat.current_node if chat.current_node in chat.mapping else next(reversed(chat.mapping), None)
    path: dict[str, None] = {}
    while id is not None and id in chat.mapping and id not in path:
        path[id] = None
        id = chat.mapping[id].parent
    return list(reversed(path))


def _text_of(part: Any) -> str:
    text = part.get("text") if isinstance(part, dict) else part
    return text if isinstance(text, str) else ""


def _from_chatgpt(chat: _GptChat) -> Iterator[_ChatMessage]:
    for id in _shown_branch(chat):
        message = chat.mapping[id].message
        if message is None or message.recipient not in (None, "all"):
            continue
        role, parts = message.author.role, (message.content or {}).get("parts")
        hidden = (message.metadata or {}).get("is_visually_hidden_from_conversation")
        if role in ("user", "assistant") and isinstance(parts, list) and not hidden:
            text = "\n".join(filter(None, map(_text_of, parts)))
            yield _ChatMessage(id, cast(Role, role), text, _from_timestamp(message.create_time))


def _from_claude(chat: _ClaudeChat) -> Iterator[_ChatMessage]:
    for index, message in enumerate(chat.chat_messages):
        texts = [_text_of(part) for part in message.content or () if part.get("type") == "text"] or [message.text or ""]
        texts += [_text_of(attachment.get("extracted_content")) for attachment in message.attachments or ()]
        role: Role = "user" if message.sender.lower() in ("human", "user") else "assistant"
        yield _ChatMessage(message.uuid or str(index), role, "\n".join(filter(None, texts)), message.created_at)


def _stable_id(prefix: str, *names: str) -> str:
    """The same on every import, so that a newer export adds only what is new."""
    return f"{prefix}-{uuid.UUID(bytes=hashlib.sha256(repr(names).encode()).digest()[:16], version=4)}"


def read_chat(entry: Json, scope: Scope) -> History | None:
    """None for a conversation that has no text."""
    if "mapping" in entry:
        gpt = validated(entry, _GptChat, "A ChatGPT conversation")
        source, key, title = "ChatGPT", gpt.conversation_id or gpt.id, gpt.title
        started, items = _from_timestamp(gpt.create_time), list(_from_chatgpt(gpt))
    elif "chat_messages" in entry:
        claude = validated(entry, _ClaudeChat, "A Claude conversation")
        source, key, title = "Claude", claude.uuid, claude.name
        started, items = claude.created_at, list(_from_claude(claude))
    else:
        raise Invalid("This is not a ChatGPT or Claude conversation: it has neither `mapping` nor `chat_messages`.")
    key = key or f"{title} {started}"
    started = date = checked_date(started or next((item.date for item in items if item.date), None))
    messages = []
    for item in items:
        date = checked_date(item.date or date)
        if item.text.strip():
            id = _stable_id("message", scope.id, key, item.id)
            messages.append(Message(id=id, created_at=date, role=item.role, parts=(Text(item.text),)))
    conversation = Conversation(
        id=_stable_id("conv", scope.id, key),
        created_at=started,
        agent_id=scope.agent_id,
        audience=scope.audience,
        summary=title,
        last_message_at=date,
        description=f"Imported from {source}.",
    )
    return History(conversation, messages, frozenset()) if messages else None
