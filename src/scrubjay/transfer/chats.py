"""Conversations from a ChatGPT or Claude data export, as histories that are searchable and outside the window."""

import hashlib
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, cast

import msgspec
from msgspec import Meta

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.messages import Message, Role, Text
from scrubjay.domain.records import Json, Value
from scrubjay.domain.scopes import Scope
from scrubjay.transfer.agent_file.document import validated
from scrubjay.transfer.agent_file.rows import checked_date
from scrubjay.transfer.bundle import History

Seconds = Annotated[float, Meta(ge=0, lt=2.5e14)]  # a few exports have milliseconds

_CLAUDE_ROOT = "00000000-0000-4000-8000-000000000000"  # the parent of a first message
# ChatGPT's app draws these as sources, cards and links. The newer ones are set off by private-use characters.
_GPT_MARKER = re.compile(
    "(?P<space> ?)(?:\ue200(?P<kind>\\w*+)\ue202?(?P<fields>[^\ue200\ue201]*+)\ue201"
    r"|【\d[\d:]*+†[^【】]*+】|:?contentReference\[oaicite:\d+]\{index=\d+})"
)
_GPT_DELIMITERS = re.compile("[\ue200-\ue206]")
_ENTITY_NAME = re.compile(r'\[\s*"[^"]*"\s*,\s*("(?:[^"\\]|\\.)*+")')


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
    parent_message_uuid: str | None = None
    text: str | None = None
    content: list[Json] | None = None
    attachments: list[Json] | None = None
    created_at: datetime | None = None


class _ClaudeChat(Value, frozen=True):
    chat_messages: list[_ClaudeMessage]
    uuid: str | None = None
    name: str | None = None
    current_leaf_message_uuid: str | None = None
    created_at: datetime | None = None


def _from_timestamp(seconds: float | None) -> datetime | None:
    return datetime.fromtimestamp(seconds / 1000 if seconds > 1e11 else seconds, UTC) if seconds else None


def _shown_branch(
    parents: Mapping[str, str | None], dates: Mapping[str, datetime | None], last: str | None
) -> list[str]:
    """Edits and retries make a tree. This is the path to `last`, or else to the newest message with no reply."""
    id = last
    if id not in parents:
        answered = set(parents.values())
        leaves = [id for id in reversed(list(parents)) if id not in answered] or list(parents)
        id = max(
            leaves, key=lambda leaf: checked_date(date).timestamp() if (date := dates.get(leaf)) else 0, default=None
        )
    path: dict[str, None] = {}
    while id is not None and id in parents and id not in path:
        path[id] = None
        id = parents[id]
    return list(reversed(path))


def _shown_for(marker: re.Match[str]) -> str:
    """A marker for a place, a product or a link stands for words of the sentence. A citation stands for none."""
    kind, fields = marker["kind"] or "", marker["fields"] or ""
    if kind in ("url", "video", "link_title"):
        return marker["space"] + fields.partition("\ue202")[0]
    if kind.endswith(("entity", "product")) and (name := _ENTITY_NAME.match(fields)):
        with suppress(ValueError, msgspec.DecodeError):
            return marker["space"] + msgspec.json.decode(name[1], type=str)
    return marker["space"] if marker.string[marker.end() : marker.end() + 1].isalnum() else ""


def _text_of(part: Any) -> str:
    text = part.get("text") if isinstance(part, dict) else part
    return text if isinstance(text, str) else ""


def _from_chatgpt(chat: _GptChat) -> Iterator[_ChatMessage]:
    parents = {id: node.parent for id, node in chat.mapping.items()}
    dates = {id: _from_timestamp(node.message.create_time) for id, node in chat.mapping.items() if node.message}
    for id in _shown_branch(parents, dates, chat.current_node):
        message = chat.mapping[id].message
        if message is None or message.recipient not in (None, "all"):
            continue
        role, parts = message.author.role, (message.content or {}).get("parts")
        hidden = (message.metadata or {}).get("is_visually_hidden_from_conversation")
        if role in ("user", "assistant") and isinstance(parts, list) and not hidden:
            text = "\n".join(filter(None, map(_text_of, parts)))
            if role == "assistant":
                text = _GPT_DELIMITERS.sub("", _GPT_MARKER.sub(_shown_for, text))
            yield _ChatMessage(id, cast(Role, role), text, dates[id])


def _role(message: _ClaudeMessage) -> Role:
    return "user" if message.sender.lower() in ("human", "user") else "assistant"


def _claude_parents(messages: Mapping[str, _ClaudeMessage]) -> dict[str, str | None]:
    """Older exports name no parents. There a message follows the one before, and a reply after a reply is a retry."""
    named = [message.parent_message_uuid for message in messages.values()]
    roots = {_CLAUDE_ROOT, named[0]} if any(parent in messages for parent in named) else set()
    parents: dict[str, str | None] = {}
    previous = None
    for id, message in messages.items():
        if (parent := message.parent_message_uuid) in messages or parent in roots:
            parents[id] = parent
        elif previous and _role(message) == _role(messages[previous]) == "assistant":
            parents[id] = parents[previous]
        else:
            parents[id] = previous
        previous = id
    return parents


def _from_claude(chat: _ClaudeChat) -> Iterator[_ChatMessage]:
    messages = {message.uuid or str(index): message for index, message in enumerate(chat.chat_messages)}
    dates = {id: message.created_at for id, message in messages.items()}
    for id in _shown_branch(_claude_parents(messages), dates, chat.current_leaf_message_uuid):
        message = messages[id]
        # Beside `content`, `text` is a copy with a placeholder for each tool call.
        parts = message.content or [{"type": "text", "text": message.text}]
        texts = [_text_of(part) for part in parts if part.get("type") == "text"]
        texts += [_text_of(attachment.get("extracted_content")) for attachment in message.attachments or ()]
        yield _ChatMessage(id, _role(message), "\n".join(filter(None, texts)), message.created_at)


def _stable_id(prefix: str, *names: str) -> str:
    """The same on every import, so that a newer export adds only what is new."""
    return f"{prefix}-{uuid.UUID(bytes=hashlib.sha256(repr(names).encode()).digest()[:16], version=4)}"


def read_chat(entry: object, scope: Scope) -> History | None:
    """None for a conversation that has no text."""
    if not isinstance(entry, dict):
        raise Malformed("Each conversation must be a JSON object.")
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
