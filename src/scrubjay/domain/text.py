"""Rules for text that comes from outside."""

import json
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import msgspec

from scrubjay.domain.errors import Malformed

MAX_JSON_DEPTH = 64

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_SUSPECT_ESCAPE = re.compile(rb"\\u(?:0000|[dD][89a-fA-F])")
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def clean(text: str) -> str:
    """Text that both databases and every provider accept: no NUL, and U+FFFD for half a surrogate pair."""
    if _UNSTORABLE.search(text) is None:
        return text
    return text.replace("\x00", "").encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def clean_json(value: Any) -> Any:
    """`clean`, applied to every string and key of a JSON value."""
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, list):
        return [clean_json(item) for item in value]
    if isinstance(value, dict):
        return {clean_json(key): clean_json(item) for key, item in value.items()}
    return value


def _check_depth(raw: bytes) -> None:
    if raw.count(b"[") + raw.count(b"{") <= MAX_JSON_DEPTH:
        return
    depth = 0
    for bracket in _STRING.sub(b"", raw).translate(None, _NOT_BRACKETS):
        depth += 1 if bracket in b"[{" else -1
        if depth > MAX_JSON_DEPTH:
            raise Malformed(f"The JSON is nested more than {MAX_JSON_DEPTH} levels deep.")


def parse_json(source: bytes | str) -> Any:
    """JSON from outside, cleaned. Raises Malformed if it is broken or too deeply nested."""
    raw = clean(source).encode() if isinstance(source, str) else source
    raw = raw.removeprefix(b"\xef\xbb\xbf")
    _check_depth(raw)
    try:
        if _SUSPECT_ESCAPE.search(raw):
            # Only the standard library reads lone surrogates. The second pass refuses its NaN and Infinity.
            raw = json.dumps(clean_json(json.loads(raw))).encode()
        return msgspec.json.decode(raw)
    except (ValueError, msgspec.DecodeError) as error:
        raise Malformed(f"Not valid JSON: {error}") from error


def to_json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def shared_start(a: Sequence[str], b: Sequence[str]) -> int:
    """How many characters, or words, both begin with."""
    return sum(takewhile(bool, map(str.__eq__, a, b)))


def clip(text: str, limit: int) -> str:
    """The first `limit` characters, with a note if there were more."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}... [NOTE: function output was truncated from {len(text)} characters to {limit}]"


def estimate_tokens(text: str) -> int:
    """A guess that needs no tokenizer: four bytes of UTF-8 to a token."""
    return (len(text) if text.isascii() else len(text.encode())) // 4 + 1


def dollars(amount: float) -> str:
    """In cents, and below a dollar with up to six places, since one call often costs less than a cent."""
    whole, _, fraction = f"{amount:,.{6 if amount < 1 else 2}f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"
