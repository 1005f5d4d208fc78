"""Archives and their passages, by the archive's id or by an agent's."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, TypedDict

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.api.disconnects import while_connected
from scrubjay.api.responses import NoContent, NoticeJson
from scrubjay.api.routing import Call, Router
from scrubjay.domain.archives import Archive, Passage
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Value, new_id
from scrubjay.letta.fields import Name, Names, given
from scrubjay.letta.memory import ArchiveJson, OrderBy, PassageCreate, PassageJson, archive_json, passages_json
from scrubjay.letta.model_input import embedding_handle
from scrubjay.letta.model_settings import EmbeddingConfig
from scrubjay.memory import duplicates, merging, passages
from scrubjay.memory.archives import add_passages, change_archive, delete_archive_batch, delete_passage
from scrubjay.store import archives, merges
from scrubjay.store.agents import AGENTS
from scrubjay.store.archives import ARCHIVES, PASSAGES
from scrubjay.store.pacing import Lengthy
from scrubjay.store.paging import Page
from scrubjay.store.sql import Tx

router = Router("/v1")

_OWN = "/agents/{agent_id}/archival-memory"
_OLDEST_FIRST = Page(limit=100, order="asc")


class ArchiveUpdate(Value, frozen=True):
    name: Name | None = None
    description: str | None = None
    embedding: Name | None = None


class ArchiveCreate(Value, frozen=True):
    name: Name
    description: str | None = None
    embedding: Name | None = None
    embedding_config: EmbeddingConfig | None = None


class PassageBatch(Value, frozen=True):
    passages: Annotated[list[PassageCreate], Meta(max_length=5000)]


class Merge(Value, frozen=True):
    passage_ids: Names
    text: str | None = None


class PassageMergeJson(TypedDict):
    id: str
    created_at: datetime
    passage_id: str
    merged: Sequence[PassageJson]


@router.post("/archives/")
async def create_archive(call: Call, body: ArchiveCreate) -> ArchiveJson:
    embedding = await embedding_handle(call.models, body.embedding, body.embedding_config)
    archive = Archive(id=new_id("archive"), name=body.name, description=body.description, embedding=embedding)
    await call.store.write(lambda tx: ARCHIVES.insert(tx, archive))
    return archive_json(call.models, archive)


@router.get("/archives/")
async def list_archives(
    call: Call, page: Page, name: str | None = None, agent_id: str | None = None, order_by: OrderBy = "created_at"
) -> list[ArchiveJson]:
    return [archive_json(call.models, archive) for archive in await archives.page(call.store, page, name, agent_id)]


@router.get("/archives/{archive_id}")
async def retrieve_archive(call: Call, archive_id: str) -> ArchiveJson:
    return archive_json(call.models, await ARCHIVES.get(call.store, archive_id))


@router.patch("/archives/{archive_id}")
async def update_archive(call: Call, archive_id: str, body: ArchiveUpdate) -> ArchiveJson:
    changes = given(body)
    if body.embedding:
        changes |= {"embedding": await embedding_handle(call.models, body.embedding, None), "made_for": None}

    async def work(tx: Tx) -> Archive:
        return await change_archive(tx, replace(await ARCHIVES.lock(tx, archive_id), **changes))

    return archive_json(call.models, await call.store.write(work))


@router.delete("/archives/{archive_id}")
async def delete_archive(call: Call, archive_id: str) -> NoContent:
    while not await call.store.write(Lengthy(lambda tx: delete_archive_batch(tx, archive_id))):
        pass
    return NoContent()


@router.patch("/agents/{agent_id}/archives/attach/{archive_id}")
async def attach_archive(call: Call, agent_id: str, archive_id: str) -> None:
    async def work(tx: Tx) -> None:
        await archives.attach(tx, (await AGENTS.lock(tx, agent_id)).id, (await ARCHIVES.get(tx, archive_id)).id)

    await call.store.write(work)


@router.patch("/agents/{agent_id}/archives/detach/{archive_id}")
async def detach_archive(call: Call, agent_id: str, archive_id: str) -> None:
    async def work(tx: Tx) -> None:
        await archives.detach(tx, (await AGENTS.get(tx, agent_id)).id, (await ARCHIVES.get(tx, archive_id)).id)

    await call.store.write(work)


@router.post("/archives/{archive_id}/passages")
async def create_passage(call: Call, archive_id: str, body: PassageCreate) -> PassageJson:
    return (await create_passages(call, archive_id, PassageBatch([body])))[0]


@router.post("/archives/{archive_id}/passages/batch")
async def create_passages(call: Call, archive_id: str, body: PassageBatch) -> list[PassageJson]:
    if any(each.user_id is not None for each in body.passages):
        raise Invalid("A passage with a user_id goes to an agent: POST /v1/agents/{agent_id}/archival-memory.")
    new = await asyncio.to_thread(lambda: [each.passage() for each in body.passages])

    async def work(tx: Tx) -> tuple[Archive, list[Passage]]:
        archive = await ARCHIVES.lock(tx, archive_id)
        return archive, await add_passages(tx, archive, new)

    archive, added = await call.store.write(Lengthy(work))
    return await asyncio.to_thread(passages_json, call.models, archive, added)


@router.get("/archives/{archive_id}/passages")
async def list_passages(
    call: Call, archive_id: str, page: Page = _OLDEST_FIRST, search: str | None = None
) -> list[PassageJson]:
    archive = await ARCHIVES.get(call.store, archive_id)
    return passages_json(call.models, archive, await archives.page_passages(call.store, archive_id, page, search))


@router.delete("/archives/{archive_id}/passages/{passage_id}")
async def remove_passage(call: Call, archive_id: str, passage_id: str) -> NoContent:
    await call.store.write(lambda tx: delete_passage(tx, archive_id, passage_id))
    return NoContent()


@router.get("/archives/{archive_id}/duplicates")
async def list_duplicates(
    call: Call, archive_id: str, similarity: Annotated[float, Meta(ge=0.5, le=1)] = 0.92, exact: bool = False
) -> list[list[PassageJson]]:
    """Groups of passages that read alike, and may differ in meaning. With `exact`, of those that say the same."""
    archive = await ARCHIVES.get(call.store, archive_id)
    if exact:
        scan = duplicates.find_same(call.store, archive_id)
    else:
        scan = duplicates.find_similar(call.store, call.node.vectors, archive_id, similarity)
    found = await while_connected(call.request, scan)
    return await asyncio.to_thread(lambda: [passages_json(call.models, archive, group) for group in found])


@router.post("/archives/{archive_id}/passages/merge")
async def merge_passages(call: Call, archive_id: str, body: Merge) -> PassageJson:
    """Keeps the first passage, with the tags of all, and hides the others until the merge is undone."""
    archive = await ARCHIVES.get(call.store, archive_id)
    kept = await call.store.write(lambda tx: merging.merge(tx, archive, body.passage_ids, body.text))
    return passages_json(call.models, archive, [kept])[0]


@router.get("/archives/{archive_id}/merges")
async def list_merges(call: Call, archive_id: str, page: Page) -> list[PassageMergeJson]:
    """The merges that can be undone, each with the passages that it hid."""
    archive = await ARCHIVES.get(call.store, archive_id)
    found = await merges.page(call.store, archive_id, page)
    hidden = await PASSAGES.by_ids(call.store, [id for merge in found for id in merge.merged_ids])
    return [
        {
            "id": merge.id,
            "created_at": merge.created_at,
            "passage_id": merge.passage_id,
            "merged": passages_json(call.models, archive, [hidden[id] for id in merge.merged_ids if id in hidden]),
        }
        for merge in found
    ]


@router.post("/archives/{archive_id}/passages/{passage_id}/unmerge")
async def unmerge_passage(call: Call, archive_id: str, passage_id: str) -> list[PassageJson]:
    """Undoes the newest merge into a passage, and returns that merge's passages as they were."""
    archive = await ARCHIVES.get(call.store, archive_id)
    restored = await call.store.write(lambda tx: merging.unmerge(tx, archive, passage_id))
    return passages_json(call.models, archive, restored)


async def shown_passages(call: Call, found: Sequence[Passage]) -> dict[str, PassageJson]:
    """By id, in the same order. They may be of several archives, and one that was just deleted is left out."""
    held = await ARCHIVES.by_ids(call.store, {passage.archive_id or "" for passage in found})
    shown = {
        each["id"]: each
        for archive in held.values()
        for each in passages_json(call.models, archive, [p for p in found if p.archive_id == archive.id])
    }
    return {passage.id: shown[passage.id] for passage in found if passage.id in shown}


@router.post(_OWN, users=True)
async def create_own_passage(call: Call, agent_id: str, body: PassageCreate) -> list[PassageJson]:
    """It joins the knowledge base, which all users can read, unless a user is named or a token sends it."""
    new, scope, by_operator = [body.passage()], call.scope(agent_id), call.audience is None
    added = await call.store.write(lambda tx: passages.add(tx, scope, new, by_operator=by_operator))
    return passages_json(call.models, *added)


@router.get(_OWN, users=True, sdk_iterates=False)
async def list_own_passages(
    call: Call, agent_id: str, page: Page = _OLDEST_FIRST, ascending: bool | None = None, search: str | None = None
) -> list[PassageJson]:
    await AGENTS.get(call.store, agent_id)
    if ascending is not None:
        page = replace(page, order="asc" if ascending else "desc")
    found = await passages.page(call.store, call.scope(agent_id), agent_id, page, search)
    return list((await shown_passages(call, found)).values())


@router.delete(_OWN + "/{memory_id}", users=True)
async def remove_own_passage(call: Call, agent_id: str, memory_id: str) -> NoticeJson:
    await AGENTS.get(call.store, agent_id)
    scope, by_operator = call.scope(agent_id), call.audience is None
    await call.store.write(lambda tx: passages.delete(tx, scope, agent_id, memory_id, by_operator=by_operator))
    return {"message": f"Passage {memory_id} was deleted."}
