"""Refuses a name that would show as nothing. An empty one is left to its field, where it may mean "not given"."""

import re
from typing import Any

from scrubjay.domain.errors import Malformed

_FIELDS = ("name", "label", "server_name", "summary", "identifier_key", "template_name")
_BLANK = re.compile(r"[\s\u200b-\u200f\u2060\ufeff]+")


def is_blank(name: object) -> bool:
    return isinstance(name, str) and bool(_BLANK.fullmatch(name))


def check_name(field: str, name: Any) -> None:
    if is_blank(name):
        raise Malformed(f"The {field} can't be only spaces.")


def check_names(body: Any) -> None:
    """For the JSON body of any route: the thing that it describes, and a new agent's blocks."""
    if isinstance(body, dict):
        for field in _FIELDS:
            check_name(field, body.get(field))
        if isinstance(blocks := body.get("memory_blocks"), list):
            for block in blocks:
                check_names(block)
