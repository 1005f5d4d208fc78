"""Makes archives and adds passages to them, inside the caller's transaction."""

from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.domain.archives import Archive, Passage
from scrubjay.domain.errors import Invalid, TooLarge
from scrubjay.domain.records import new_id
from scrubjay.domain.search import Document
from scrubjay.memory.search.indexing import index
from scrubjay.store import archives as archive_store
from scrubjay.store.agents import AGENTS
from scrubjay.store.archives import ARCHIVES
from scrubjay.store.sql import Tx

MOST_CHARACTERS = 100_000  # in one passage
_MOST_TAGS, _LONGEST_TAG = 100, 256


async def own_archive(tx: Tx, agent_id: str) -> Archive:
    """The agent's archive, made if it has none."""
    if archive := await archive_store.of_agent(tx, agent_id):
        return archive
    agent = await AGENTS.lock(tx, agent_id)
    if archive := await archive_store.of_agent(tx, agent_id):
        return archive
    archive = Archive(
        id=new_id("archive"), name=f"{agent.name}'s archive", embedding=agent.embedding, made_for=agent.id
    )
    await ARCHIVES.insert(tx, archive)
    await archive_store.attach(tx, agent.id, archive.id)
    return archive


def _check(passage: Passage) -> None:
    if not passage.text.strip():
        raise Invalid("A passage needs some text.")
    if len(passage.text) > MOST_CHARACTERS:
        raise TooLarge(f"A passage holds at most {MOST_CHARACTERS:,} characters. Split it, or upload it as a file.")
    if len(passage.tags) > _MOST_TAGS or any(len(tag) > _LONGEST_TAG for tag in passage.tags):
        raise TooLarge(f"A passage has at most {_MOST_TAGS} tags, of at most {_LONGEST_TAG} characters each.")


async def add_passages(tx: Tx, archive: Archive, passages: Sequence[Passage]) -> list[Passage]:
    """Stores and indexes them, with the ids and dates that they have."""
    for passage in passages:
        _check(passage)
    placed = [replace(each, archive_id=archive.id, tags=tuple(dict.fromkeys(each.tags))) for each in passages]
    seqs = await archive_store.insert_passages(tx, placed)
    documents = [Document(seq, each.text, each.created_at) for seq, each in zip(seqs, placed, strict=True)]
    await index(tx, "archive", archive.id, archive.embedding, documents)
    return placed
