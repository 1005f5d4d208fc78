"""An agent file as JSON: both layouts and double encoding, brought to one shape.

Our own additions are under the top-level key `scrubjay`, which Letta ignores. Its `extras` hold, by id, the fields of
an entry that Letta would refuse or misread.
"""

import codecs
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO, TypeVar

import msgspec
from msgspec.structs import replace

from scrubjay.domain.encoding import decode
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.facts import SourceState
from scrubjay.domain.large_json import WINDOW, parse_in_pieces
from scrubjay.domain.records import Json, Value

T = TypeVar("T")

VERSION = 2  # of a file with scopes, which a reader of version 1 would take for the owner's
_LISTS = ("agents", "groups", "blocks", "files", "sources", "tools", "mcp_servers")
_LOGS = (("agents", "*", "messages"), ("scrubjay", "conversations", "*", "messages"))


class Extension(Value, frozen=True):
    version: int = VERSION
    extras: dict[str, Json] = {}
    conversations: list[Json] = []
    archives: list[Json] = []
    passages: list[Json] = []
    identities: list[Json] = []
    scopes: list[Json] | None = None  # None in a file from a server that knows no users
    blocks: list[Json] = []  # those that are not the owner's
    users: list[Json] = []
    facts: list[Json] = []
    fact_sources: dict[str, SourceState] = {}  # by message id


class Document(Value, frozen=True):
    agents: list[Json] = []
    groups: list[Json] = []
    blocks: list[Json] = []
    files: list[Json] = []
    sources: list[Json] = []
    tools: list[Json] = []
    mcp_servers: list[Json] = []
    skills: list[Json] = []
    scrubjay: Extension = Extension()


def _slices(text: str) -> Iterator[str]:
    return (text[start : start + WINDOW] for start in range(0, len(text), WINDOW))


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, WINDOW), b"")


def _is_plain_utf8(file: BinaryIO) -> bool:
    try:
        return not any("\0" in text for text in codecs.iterdecode(_chunks(file), "utf-8"))
    except UnicodeDecodeError:
        return False


def _text(file: BinaryIO) -> Iterator[str]:
    if _is_plain_utf8(file):
        return codecs.iterdecode(_chunks(file), "utf-8-sig")
    return _slices(decode(b"".join(_chunks(file)), "The agent file"))


def parse_file(file: BinaryIO) -> Document:
    if next(_chunks(file), b"").startswith(b"PK\x03\x04"):
        raise Invalid("This is a zip archive, not an agent file.")
    try:
        data = parse_in_pieces(_text(file), _LOGS)
        data = parse_in_pieces(_slices(data), _LOGS) if isinstance(data, str) else data
    except Malformed as error:
        empty = not any(chunk.strip() for chunk in _chunks(file))
        cause = "It is empty." if empty else f"It may be cut short, or not be an agent file. {error}"
        raise Invalid(f"The agent file can't be read. {cause}") from error
    return agent_file(data)


def agent_file(data: Any) -> Document:
    if isinstance(data, dict) and "agents" not in data and "core_memory" in data:
        data = _from_single(data)
    if not isinstance(data, dict) or "agents" not in data:
        raise Invalid("This JSON is not an agent file: it has neither `agents` nor `core_memory` at its top.")
    document = with_extras(validated(without_nulls(data), Document, "The agent file"))
    if not document.agents:
        raise Invalid("The agent file holds no agent.")
    return document


def with_extras(document: Document) -> Document:
    if document.scrubjay.version > VERSION:
        raise Invalid("The agent file was written by a newer Scrubjay. Upgrade this one.")
    extras = document.scrubjay.extras
    merged = {name: [e | extras.get(str(e.get("id")), {}) for e in getattr(document, name)] for name in _LISTS}
    return replace(document, **merged)


def without_nulls(entry: Json) -> Json:
    return {key: value for key, value in entry.items() if value is not None}


def validated(data: Any, shape: type[T], what: str) -> T:
    try:
        return msgspec.convert(data, shape, strict=False)
    except msgspec.ValidationError as error:
        raise Invalid(f"{what} is not valid: {error}") from error


def secret_values(listed: Any) -> Any:
    """The single layout and the API list secrets as objects with a `key` and a `value`."""
    if not isinstance(listed, list):
        return listed
    return {str(each.get("key")): each.get("value") or "" for each in listed if isinstance(each, dict)}


class _SingleAgentFile(Value, frozen=True):
    core_memory: list[Json]
    tools: list[Json] = []
    messages: list[Json] = []
    in_context_message_indices: list[int] = []
    tags: list[str | Json] = []


def _numbered(prefix: str, entries: list[Json]) -> list[Json]:
    return [entry | {"id": f"{prefix}-{number}"} for number, entry in enumerate(entries)]


def _from_single(data: Json) -> Json:
    single = validated(without_nulls(data), _SingleAgentFile, "The agent file")
    blocks = [block | {"metadata": block.get("metadata_")} for block in _numbered("block", single.core_memory)]
    tools = _numbered("tool", single.tools)
    agent = data | {
        "id": "agent-0",
        "metadata": data.get("metadata_"),
        "tags": [tag.get("tag") if isinstance(tag, dict) else tag for tag in single.tags],
        "tools": None,
        "include_base_tools": False,
        "include_base_tool_rules": False,
        "block_ids": [block["id"] for block in blocks],
        "tool_ids": [tool["id"] for tool in tools],
        "messages": _numbered("message", single.messages),
        "in_context_message_ids": [f"message-{index}" for index in single.in_context_message_indices],
    }
    return {"agents": [agent], "blocks": blocks, "tools": tools}
