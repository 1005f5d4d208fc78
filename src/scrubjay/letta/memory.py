"""Archives, passages, folders and files as the API takes and shows them."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from typing import Annotated, Literal, TypedDict

from msgspec import Meta

from scrubjay.agents.model_lookup import ModelLookup
from scrubjay.domain.archives import Archive, Passage
from scrubjay.domain.errors import Malformed
from scrubjay.domain.files import File, Folder, Status
from scrubjay.domain.records import Json, Value, new_id, now
from scrubjay.letta.fields import Names
from scrubjay.letta.model_settings import embedding_config_json
from scrubjay.letta.model_types import EmbeddingConfigJson

Limit = Annotated[int, Meta(ge=0, le=1000)]
OrderBy = Literal["created_at"]
TagMatch = Literal["any", "all"]


def parse_datetime(text: str | None, name: str, time_of_day: time = time.min) -> datetime | None:
    """ISO 8601. A date alone means that time of its day, and with no offset it is in UTC."""
    if not text:
        return None
    try:
        is_day = len(text) <= len("2026-01-31")
        found = datetime.combine(date.fromisoformat(text), time_of_day) if is_day else datetime.fromisoformat(text)
        return found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise Malformed(f"Invalid {name}: {text[:50]!r} is not an ISO 8601 date or time.") from None


class PassageCreate(Value, frozen=True):
    text: str
    tags: Names | None = None
    metadata: Json | None = None
    created_at: str | None = None
    user_id: str | None = None

    def passage(self) -> Passage:
        made = parse_datetime(self.created_at, "created_at") or now()
        tags, metadata = self.tags or (), self.metadata or {}
        return Passage(id=new_id("passage"), created_at=made, text=self.text, tags=tags, metadata=metadata)


class DatedJson(TypedDict):
    id: str
    created_at: datetime
    updated_at: datetime


class ArchiveJson(DatedJson):
    name: str
    description: str | None
    metadata: Json
    embedding_config: EmbeddingConfigJson
    vector_db_provider: str


class PassageJson(DatedJson):
    archive_id: str
    embedding: None
    embedding_config: EmbeddingConfigJson
    is_deleted: bool
    text: str
    tags: Sequence[str]
    metadata: Json
    private: bool


class FolderJson(DatedJson):
    name: str
    description: str | None
    instructions: str | None
    metadata: Json
    embedding_config: EmbeddingConfigJson
    vector_db_provider: str


class FileJson(DatedJson):
    source_id: str
    file_name: str
    original_file_name: str
    file_type: str
    file_size: int
    processing_status: Status
    error_message: str | None
    total_chunks: int | None
    chunks_embedded: int
    content: str | None


def embedding_json(models: ModelLookup, handle: str | None, chunk_tokens: int | None = None) -> EmbeddingConfigJson:
    return embedding_config_json(models.describe_embedder(handle), chunk_tokens)


def _dates(record: Archive | Passage | Folder | File) -> DatedJson:
    return {"id": record.id, "created_at": record.created_at, "updated_at": record.updated_at or record.created_at}


def archive_json(models: ModelLookup, archive: Archive) -> ArchiveJson:
    return {
        **_dates(archive),
        "name": archive.name,
        "description": archive.description,
        "metadata": archive.metadata,
        "embedding_config": embedding_json(models, archive.embedding),
        "vector_db_provider": "native",
    }


def passages_json(models: ModelLookup, archive: Archive, passages: list[Passage]) -> list[PassageJson]:
    """`embedding` is always null: vectors are made later, and kept only in a shortened form."""
    embedding = embedding_json(models, archive.embedding)
    return [
        {
            **_dates(each),
            "archive_id": archive.id,
            "embedding": None,
            "embedding_config": embedding,
            "is_deleted": False,
            "text": each.text,
            "tags": each.tags,
            "metadata": each.metadata,
            "private": each.private,
        }
        for each in passages
    ]


def folder_json(models: ModelLookup, folder: Folder) -> FolderJson:
    return {
        **_dates(folder),
        "name": folder.name,
        "description": folder.description,
        "instructions": folder.instructions,
        "metadata": folder.metadata,
        "embedding_config": embedding_json(models, folder.embedding, folder.chunk_tokens),
        "vector_db_provider": "native",
    }


def file_json(file: File, embedded: int, content: str | None) -> FileJson:
    return {
        **_dates(file),
        "source_id": file.folder_id,
        "file_name": file.name,
        "original_file_name": file.original_name or file.name,
        "file_type": file.media_type,
        "file_size": file.size,
        "processing_status": file.status,
        "error_message": file.error,
        "total_chunks": file.chunks,
        "chunks_embedded": embedded,
        "content": content,
    }
