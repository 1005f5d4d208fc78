"""Makes archives and adds passages to them, inside the caller's transaction."""

from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.domain.agents import Agent
from scrubjay.domain.archives import Archive, Passage
from scrubjay.domain.errors import Invalid, TooLarge
from scrubjay.domain.records import new_id, now
from scrubjay.memory.search.indexer import index, model_for, passage_document
from scrubjay.store import archives as archive_store
from scrubjay.store.agents import AGENTS
from scrubjay.store.archives import ARCHIVES, PASSAGES
from scrubjay.store.erasure import rewrite
from scrubjay.store.search import partitions
from scrubjay.store.sql import Tx

MAX_CHARACTERS = 100_000  # in one passage
_MAX_TAGS, _MAX_TAG_CHARS = 100, 256


def archive_for(agent: Agent, id: str, scope_id: str | None = None) -> Archive:
    name = f"{agent.name[:480]}'s archive"
    return Archive(id=id, name=name, embedding=agent.embedding, made_for=agent.id, scope_id=scope_id)


async def own_archive(tx: Tx, agent_id: str) -> Archive:
    """The agent's archive, made if it has none."""
    if archive := await archive_store.of_agent(tx, agent_id):
        return archive
    agent = await AGENTS.lock(tx, agent_id)
    if archive := await archive_store.of_agent(tx, agent_id):
        return archive
    archive = archive_for(agent, new_id("archive"))
    await ARCHIVES.insert(tx, archive)
    await archive_store.attach(tx, agent.id, archive.id)
    return archive


def _check(passage: Passage) -> None:
    if not passage.text.strip():
        raise Invalid("A passage needs some text.")
    if len(passage.text) > MAX_CHARACTERS:
        raise TooLarge(f"A passage holds at most {MAX_CHARACTERS:,} characters. Split it, or upload it as a file.")
    if len(passage.tags) > _MAX_TAGS or any(len(tag) > _MAX_TAG_CHARS for tag in passage.tags):
        raise TooLarge(f"A passage has at most {_MAX_TAGS} tags, of at most {_MAX_TAG_CHARS} characters each.")


async def add_passages(tx: Tx, archive: Archive, passages: Sequence[Passage]) -> list[Passage]:
    """Stores and indexes them, with the ids and dates that they have."""
    for passage in passages:
        _check(passage)
    scoped = archive.scope_id is not None
    placed = [
        replace(each, archive_id=archive.id, tags=tuple(dict.fromkeys(each.tags)), private=each.private or scoped)
        for each in passages
    ]
    seqs = await archive_store.insert_passages(tx, placed)
    documents = [passage_document(*each) for each in zip(seqs, placed, strict=True)]
    await index(tx, "archive", archive.id, archive.embedding, documents)
    return placed


async def change_passage(tx: Tx, old: Passage, new: Passage) -> Passage:
    """The caller has locked `old`."""
    _check(new := replace(new, tags=tuple(dict.fromkeys(new.tags)), updated_at=now()))
    await archive_store.update_passage(tx, new)
    if new.text != old.text:
        archive = await ARCHIVES.get(tx, new.archive_id or "")
        await rewrite.unindex(tx, "passages", new.id)
        document = passage_document(await archive_store.seq_of(tx, new.id), new)
        await index(tx, "archive", archive.id, archive.embedding, [document])
    return new


async def delete_passage(tx: Tx, archive_id: str, passage_id: str) -> None:
    if (await PASSAGES.get(tx, passage_id)).archive_id != archive_id:
        raise PASSAGES.missing(passage_id)
    await PASSAGES.delete(tx, passage_id)


async def change_archive(tx: Tx, archive: Archive) -> Archive:
    """With another embedding model, its vectors are made again."""
    archive = replace(archive, updated_at=now())
    await ARCHIVES.update(tx, archive)
    await partitions.set_model(tx, "archive", archive.id, model_for(archive.embedding))
    return archive


async def follow_agent(tx: Tx, agent: Agent) -> None:
    """Has the agent's messages, and the archives that were made for it, embedded by the model that it names now."""
    await partitions.set_messages_model(tx, agent.id, model_for(agent.embedding))
    for archive in (await archive_store.of_agent(tx, agent.id), *await archive_store.of_scopes(tx, agent.id)):
        if archive and archive.made_for == agent.id and archive.embedding != agent.embedding:
            await change_archive(tx, replace(await ARCHIVES.lock(tx, archive.id), embedding=agent.embedding))


async def delete_archive_batch(tx: Tx, archive_id: str) -> bool:
    """Deletes some of the archive, so that a large one never holds up other writes. True once all of it is gone."""
    await ARCHIVES.lock(tx, archive_id)
    if await archive_store.delete_passage_batch(tx, "archive", archive_id):
        return False
    await ARCHIVES.delete(tx, archive_id)
    return True
