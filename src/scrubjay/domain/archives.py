"""Archives: memories that stay out of the prompt until they are searched for."""

from typing import NamedTuple

from scrubjay.domain.records import Json, Record
from scrubjay.domain.scopes import derived_id

SAVED_OVER_MCP = "mcp"  # the tag of what an MCP client has asked to be remembered


class Archive(Record, kw_only=True, frozen=True):
    name: str
    description: str | None = None
    embedding: str | None = None  # a model's handle; None: the local one
    metadata: Json = {}
    made_for: str | None = None  # the agent whose first insert made it; it follows that agent's embedding model
    scope_id: str | None = None  # set if it holds what agents save in that one scope


class Passage(Record, kw_only=True, frozen=True):
    """A memory in an archive, or a chunk of a file."""

    text: str
    archive_id: str | None = None
    file_id: str | None = None
    first_line: int | None = None  # of a chunk, counting from 1
    tags: tuple[str, ...] = ()
    metadata: Json = {}
    private: bool = False  # it belongs to a scope, and is no part of a knowledge base


class Readable(NamedTuple):
    """The ids of the archives that a scope reads."""

    whole: tuple[str, ...]
    public: tuple[str, ...] = ()  # without their private passages

    @property
    def archive_ids(self) -> tuple[str, ...]:
        return (*self.whole, *self.public)


def scope_archive_id(scope_id: str) -> str:
    return derived_id("archive", scope_id)
