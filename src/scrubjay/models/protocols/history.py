"""Encoding of past tool calls and results, shared by the protocols.

Each output depends only on earlier messages, so a prompt's prefix has the same bytes on every turn.
"""

import hashlib
import re

import msgspec

from scrubjay.domain.messages import ToolResult

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}").fullmatch
_check_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_encode = msgspec.json.encode


def result_text(result: ToolResult) -> str:
    return _encode({"status": "OK" if result.ok else "Failed", "message": result.text}).decode()


def valid_arguments(arguments: str) -> str:
    """A call's arguments as a JSON object. Providers refuse a history that holds anything else."""
    try:
        _check_object(arguments)
    except (msgspec.DecodeError, RecursionError):
        return _encode({"invalid_json": arguments}).decode() if arguments.strip() else "{}"
    return arguments


def stored_json(signature: str | None, opening: str) -> msgspec.Raw | None:
    """A call's signature, if it is JSON that starts so: a list from OpenRouter, an object from OpenAI."""
    if not signature or not signature.startswith(opening):
        return None
    try:
        return msgspec.json.decode(signature, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):  # an imported history can hold anything
        return None


class CallIds:
    """Gives the calls of one prompt ids that are distinct and that the provider accepts, whoever made them."""

    def __init__(self, length: int | None = None) -> None:
        self._length = length
        self._used: set[str] = set()
        self._unanswered: dict[str, list[str]] = {}

    def for_call(self, stored: str) -> str:
        sent = stored
        if self._length or stored in self._used or not _PORTABLE_ID(stored):
            sent = hashlib.sha256(f"{len(self._used)}:{stored}".encode()).hexdigest()[: self._length or 24]
            self._unanswered.setdefault(stored, []).append(sent)
        else:
            self._unanswered[stored] = [sent]
        self._used.add(sent)
        return sent

    def for_result(self, stored: str) -> str:
        waiting = self._unanswered.get(stored)
        return waiting.pop(0) if waiting else stored
