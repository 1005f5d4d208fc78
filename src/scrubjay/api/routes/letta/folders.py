"""Folders, and the agents that hold them."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.api.routes.letta.agent_states import agent_json
from scrubjay.api.routing import Call, Router, convert
from scrubjay.domain.files import Folder
from scrubjay.domain.records import Json, Value, new_id
from scrubjay.letta.agents import AgentJson
from scrubjay.letta.fields import Name, given
from scrubjay.letta.memory import FolderJson, OrderBy, folder_json
from scrubjay.letta.model_input import embedding_handle
from scrubjay.letta.model_settings import EmbeddingConfig
from scrubjay.memory.files import folders
from scrubjay.memory.forgetting import traces
from scrubjay.store import files
from scrubjay.store.agents import AGENTS
from scrubjay.store.files import FOLDERS
from scrubjay.store.pacing import Lengthy
from scrubjay.store.paging import Page
from scrubjay.store.sql import Tx

router = Router("/v1")

ChunkTokens = Annotated[int, Meta(ge=20, le=8192)]


class FolderUpdate(Value, frozen=True, kw_only=True):
    name: Name | None = None
    description: str | None = None
    instructions: str | None = None
    metadata: Json | None = None
    embedding: Name | None = None
    embedding_config: EmbeddingConfig | None = None
    embedding_chunk_size: ChunkTokens | None = None

    async def changes(self, call: Call) -> Json:
        changes = given(self, "name", "description", "instructions", "metadata")
        if handle := await embedding_handle(call.models, self.embedding, self.embedding_config):
            changes["embedding"] = handle
        if size := self.embedding_chunk_size or (self.embedding_config and self.embedding_config.embedding_chunk_size):
            changes["chunk_tokens"] = convert(size, ChunkTokens, "embedding_chunk_size")
        return changes


class FolderCreate(FolderUpdate, frozen=True, kw_only=True):
    name: Name


@router.post("/folders/")
async def create_folder(call: Call, body: FolderCreate) -> FolderJson:
    folder = Folder(id=new_id("source"), **await body.changes(call))
    return folder_json(call.models, await call.store.write(lambda tx: folders.create_folder(tx, folder)))


@router.get("/folders/")
async def list_folders(
    call: Call, page: Page = Page(order="asc"), name: str | None = None, order_by: OrderBy = "created_at"
) -> list[FolderJson]:
    return [folder_json(call.models, folder) for folder in await files.page_folders(call.store, page, name=name)]


@router.get("/folders/count")
async def count_folders(call: Call) -> int:
    return await FOLDERS.count(call.store)


@router.get("/folders/{folder_id}")
async def retrieve_folder(call: Call, folder_id: str) -> FolderJson:
    return folder_json(call.models, await FOLDERS.get(call.store, folder_id))


@router.patch("/folders/{folder_id}")
async def update_folder(call: Call, folder_id: str, body: FolderUpdate) -> FolderJson:
    changes = await body.changes(call)

    async def work(tx: Tx) -> Folder:
        return await folders.update_folder(tx, replace(await FOLDERS.lock(tx, folder_id), **changes))

    return folder_json(call.models, await call.store.write(work))


@router.delete("/folders/{folder_id}")
async def delete_folder(call: Call, folder_id: str) -> None:
    async with traces.without_files(call.store, folder_id):
        while not await call.store.write(Lengthy(lambda tx: folders.delete_folder_batch(tx, folder_id))):
            pass


@router.get("/folders/{folder_id}/agents", name="list_folder_agents", sdk_iterates=False)
async def list_holders(
    call: Call, folder_id: str, page: Page = Page(limit=100), order_by: OrderBy = "created_at"
) -> list[str]:
    await FOLDERS.get(call.store, folder_id)
    return await files.holders(call.store, folder_id, page)


@router.get("/agents/{agent_id}/folders")
async def list_held_folders(
    call: Call, agent_id: str, page: Page, order_by: OrderBy = "created_at"
) -> list[FolderJson]:
    await AGENTS.get(call.store, agent_id)
    held = await files.page_folders(call.store, page, agent_id=agent_id)
    return [folder_json(call.models, folder) for folder in held]


@router.patch("/agents/{agent_id}/folders/attach/{folder_id}")
async def attach_folder(call: Call, agent_id: str, folder_id: str) -> AgentJson:
    agent = await AGENTS.get(call.store, agent_id)
    limits = call.node.memory.view_limits(agent)
    await call.store.write(lambda tx: folders.attach_folder(tx, agent_id, folder_id, limits))
    return await agent_json(call, agent)


@router.patch("/agents/{agent_id}/folders/detach/{folder_id}")
async def detach_folder(call: Call, agent_id: str, folder_id: str) -> AgentJson:
    agent = await AGENTS.get(call.store, agent_id)
    await FOLDERS.get(call.store, folder_id)
    await call.store.write(lambda tx: folders.detach_folder(tx, agent_id, folder_id))
    return await agent_json(call, agent)
