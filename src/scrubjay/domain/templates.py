"""A template is an agent file with numbered versions, from which agents are made."""

import re
from collections.abc import Mapping

from scrubjay.domain.records import Json, Record

WORKING_COPY = 0

_VARIABLE = re.compile(r"\{\{ *(\w+) *\}\}")


class Template(Record, kw_only=True, frozen=True):
    name: str
    description: str | None = None
    latest: int = 0
    made_from: str | None = None  # the agent, whose secrets its tools may hold


class TemplateVersion(Record, kw_only=True, frozen=True):
    template_id: str
    version: int
    document: Json
    message: str | None = None


def filled(text: str, variables: Mapping[str, str]) -> str:
    """Replaces each `{{name}}` that has a value."""
    return _VARIABLE.sub(lambda match: variables.get(match[1], match[0]), text)
