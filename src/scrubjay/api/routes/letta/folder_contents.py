"""A folder by its name, the passages that its files were cut into, and the sizes of all folders."""

from collections.abc import Sequence
from typing import TypedDict

from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import NotFound
from scrubjay.domain.records import Json
from scrubjay.letta.memory import DatedJson, OrderBy, embedding_json
from scrubjay.letta.model_types import EmbeddingConfigJson
from scrubjay.store import folder_contents
from scrubjay.store.files import FILES, FOLDERS
from scrubjay.store.paging import Page

router = Router("/v1/folders")


class FileSizeJson(TypedDict):
    file_id: str
    file_name: str
    file_size: int


class FolderSizeJson(TypedDict):
    source_id: str
    source_name: str
    file_count: int
    files: Sequence[FileSizeJson]
    total_size: int


class FolderTotalsJson(TypedDict):
    total_sources: int
    total_files: int
    total_size: int
    sources: Sequence[FolderSizeJson]


class FilePassageJson(DatedJson):
    text: str
    file_id: str
    metadata: Json
    source_id: str
    embedding: None
    embedding_config: EmbeddingConfigJson
    is_deleted: bool
    file_name: str


@router.get("/name/{name:path}")
async def find_folder_id(call: Call, name: str) -> str:
    if folder := await FOLDERS.named(call.store, name):
        return folder.id
    raise NotFound(f"No folder is named {name[:100]!r}.")


@router.get("/metadata")
async def retrieve_folder_totals(call: Call, include_detailed_per_source_metadata: bool = False) -> FolderTotalsJson:
    """Sizes are in bytes."""
    names = {folder.id: folder.name for folder in await FOLDERS.scan(call.store, "1 = 1")}
    held: dict[str, list[FileSizeJson]] = {id: [] for id in names}
    for file in await folder_contents.file_sizes(call.store):
        if file.folder_id in held:
            held[file.folder_id].append({"file_id": file.id, "file_name": file.name, "file_size": file.size})
    sources: list[FolderSizeJson] = [
        {
            "source_id": id,
            "source_name": names[id],
            "file_count": len(files),
            "files": files,
            "total_size": sum(file["file_size"] for file in files),
        }
        for id, files in held.items()
    ]
    return {
        "total_sources": len(sources),
        "total_files": sum(source["file_count"] for source in sources),
        "total_size": sum(source["total_size"] for source in sources),
        "sources": sources if include_detailed_per_source_metadata else [],
    }


@router.get("/{folder_id}/passages")
async def list_folder_passages(
    call: Call, folder_id: str, page: Page = Page(limit=100, order="asc"), order_by: OrderBy = "created_at"
) -> list[FilePassageJson]:
    folder = await FOLDERS.get(call.store, folder_id)
    found = await folder_contents.page_passages(call.store, folder.id, page)
    files = await FILES.by_ids(call.store, {passage.file_id or "" for passage in found})
    config = embedding_json(call.models, folder.embedding, folder.chunk_tokens)
    return [
        {
            "id": passage.id,
            "created_at": passage.created_at,
            "text": passage.text,
            "metadata": passage.metadata,
            "file_id": file.id,
            "source_id": folder.id,
            "embedding": None,
            "embedding_config": config,
            "is_deleted": False,
            "file_name": f"{folder.name}/{file.name}",
            "updated_at": passage.created_at,
        }
        for passage in found
        if (file := files.get(passage.file_id or ""))
    ]
