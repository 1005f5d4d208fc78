"""Archives: memories that stay out of the prompt until they are searched for."""

from scrubjay.domain.records import Json, Record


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
