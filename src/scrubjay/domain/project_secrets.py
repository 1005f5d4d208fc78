"""A secret that the tools of every agent in a project get."""

from scrubjay.domain.records import Record

MAX_SECRETS = 200
MAX_VALUE_CHARS = 32_000


class ProjectSecret(Record, kw_only=True, frozen=True):
    key: str
    value: str = ""
