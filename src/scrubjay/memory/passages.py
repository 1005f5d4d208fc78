"""Passages as an agent has them in one scope: what was saved in that scope, and the knowledge base.

The knowledge base is what the operator adds with no user. It shares the agent's attached archive with what is saved in
the owner's scope, which is marked as private. Every other scope has an archive of its own.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.domain.archives import Archive, Passage, Readable, scope_archive_id
from scrubjay.domain.errors import Conflict, Forbidden
from scrubjay.domain.records import Json
from scrubjay.domain.scopes import OWNER, Scope
from scrubjay.domain.search import Query
from scrubjay.memory.archives import add_passages, archive_for, change_passage, own_archive
from scrubjay.memory.search.engine import Hits, Search
from scrubjay.memory.withdrawal import withdraw
from scrubjay.store import archives, merges, scopes
from scrubjay.store.agents import AGENTS
from scrubjay.store.archives import ARCHIVES, PASSAGES
from scrubjay.store.paging import Page
from scrubjay.store.sql import Sql, Store, Tx


async def readable(sql: Sql, scope: Scope, agent_id: str) -> Readable:
    """`agent_id` is the agent that speaks, which brings its own knowledge base."""
    whole = [scope_archive_id(id) for id in scope.readable_ids if id != scope.agent_id]
    public: list[str] = []
    for id in dict.fromkeys((scope.agent_id, agent_id)):
        if (archive := await archives.of_agent(sql, id)) and archive.id not in (*whole, *public):
            (whole if scope.audience == OWNER and id == scope.agent_id else public).append(archive.id)
    return Readable(tuple(whole), tuple(public))


async def scope_archive(tx: Tx, scope: Scope) -> Archive:
    """Where the scope's passages go, made if need be."""
    if scope.id == scope.agent_id:
        return await own_archive(tx, scope.agent_id)
    agent, id = await AGENTS.get(tx, scope.agent_id), scope_archive_id(scope.id)
    await scopes.lock(tx, scope)
    await ARCHIVES.insert_if_absent(tx, archive_for(agent, id, scope.id))
    return await ARCHIVES.get(tx, id)


async def add(tx: Tx, scope: Scope, new: Sequence[Passage], *, by_operator: bool) -> tuple[Archive, list[Passage]]:
    """Only what the operator adds in the owner's scope joins the knowledge base."""
    archive = await scope_archive(tx, scope)
    return archive, await add_passages(tx, archive, [replace(each, private=not by_operator) for each in new])


async def page(sql: Sql, scope: Scope, agent_id: str, page: Page, containing: str | None = None) -> list[Passage]:
    return await archives.page_readable(sql, await readable(sql, scope, agent_id), page, containing)


async def count(sql: Sql, scope: Scope, agent_id: str) -> int:
    return await archives.count_readable(sql, await readable(sql, scope, agent_id))


async def find(search: Search, store: Store, scope: Scope, agent_id: str, query: Query) -> Hits[Passage]:
    within = await readable(store, scope, agent_id)
    only = replace(query.only, public_of=within.public)
    return await search.memories(store, within.archive_ids, replace(query, only=only))


async def _changeable(tx: Tx, scope: Scope, agent_id: str, passage_id: str, by_operator: bool) -> Passage:
    """A passage that the scope can't read is not found."""
    passage, within = await PASSAGES.get(tx, passage_id), await readable(tx, scope, agent_id)
    if passage.archive_id not in within.whole:
        if passage.private or passage.archive_id not in within.public:
            raise PASSAGES.missing(passage_id)
        if not by_operator:
            raise Forbidden(f"{passage_id} is part of the knowledge base, which only the operator can change.")
    return passage


async def delete(tx: Tx, scope: Scope, agent_id: str, passage_id: str, *, by_operator: bool) -> None:
    await PASSAGES.delete(tx, (await _changeable(tx, scope, agent_id, passage_id, by_operator)).id)


async def edit(
    store: Store,
    scope: Scope,
    agent_id: str,
    passage_id: str,
    changes: Json,
    *,
    by_operator: bool,
    expected_text: str | None = None,
) -> Passage:
    """`changes` may have `text`, `tags` and `metadata`. Whoever could read the passage still can, and nobody else."""

    async def work(tx: Tx) -> tuple[Passage, Passage]:
        seen = await _changeable(tx, scope, agent_id, passage_id, by_operator)
        old = await merges.lock_listed(tx, seen.archive_id or "", seen.id)
        if expected_text not in (None, old.text):
            raise Conflict("The passage's text has changed. Read it again.")
        return old, await change_passage(tx, old, replace(old, **changes))

    old, new = await store.write(work)
    if new.text != old.text:
        await withdraw(store, scope, [new.id])
    return new
