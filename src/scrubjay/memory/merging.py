"""Merges passages, and undoes merges."""

from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.domain.archives import Archive, Passage
from scrubjay.domain.errors import Invalid
from scrubjay.domain.merges import Merge, Unmerged
from scrubjay.domain.records import micros, new_id, now
from scrubjay.memory.archives import add_passages
from scrubjay.memory.search import indexer
from scrubjay.store import archives as archive_store
from scrubjay.store import merges
from scrubjay.store.archives import PASSAGES
from scrubjay.store.erasure import rewrite
from scrubjay.store.merges import MERGES
from scrubjay.store.sql import Tx


async def merge(tx: Tx, archive: Archive, ids: Sequence[str], text: str | None = None) -> Passage:
    """Keeps the first passage, with the tags and metadata of all. With a new `text`, a new passage replaces them."""
    locked = {id: await merges.lock_listed(tx, archive.id, id) for id in sorted(set(ids))}
    passages = [locked[id] for id in dict.fromkeys(ids)]
    if len(passages) < 2:
        raise Invalid("Name at least two passages to merge.")
    first = passages[0]
    if any(passage.private != first.private for passage in passages):
        raise Invalid(
            "What an agent saved for its owner can't be merged with the knowledge base, which all users read."
        )
    tags = tuple(dict.fromkeys(tag for passage in passages for tag in passage.tags))
    metadata = {key: value for passage in reversed(passages) for key, value in passage.metadata.items()}
    kept = replace(first, tags=tags, metadata=metadata, updated_at=now())
    if text is None or text == first.text:
        before = Unmerged(first.tags, first.metadata, first.updated_at)
        await archive_store.update_passage(tx, kept)
    else:
        before, earliest = None, min((passage.created_at for passage in passages), key=micros)
        [kept] = await add_passages(tx, archive, [replace(kept, id=new_id("passage"), text=text, created_at=earliest)])
    hidden = tuple(passage.id for passage in passages if passage.id != kept.id)
    for id in hidden:
        await rewrite.unindex(tx, "passages", id)
    await merges.hide(tx, hidden, kept.id)
    record = Merge(id=new_id("merge"), archive_id=archive.id, passage_id=kept.id, merged_ids=hidden, before=before)
    await MERGES.insert(tx, record)
    return kept


async def unmerge(tx: Tx, archive: Archive, passage_id: str) -> list[Passage]:
    """Undoes the newest merge into the passage. Returns its passages as they were, less any deleted since."""
    kept = await merges.lock_listed(tx, archive.id, passage_id)
    if (record := await merges.newest(tx, kept.id)) is None:
        raise Invalid(f"There is no merge into {kept.id} to undo.")
    back, documents = [], []
    for id in record.merged_ids:
        if (seq := await merges.reveal(tx, id)) is not None:
            back.append(passage := await PASSAGES.get(tx, id))
            documents.append(indexer.passage_document(seq, passage))
    if not (back or record.before):
        raise Invalid(f"The passages that {kept.id} replaced have all been deleted.")
    if documents:
        await indexer.index(tx, "archive", archive.id, archive.embedding, documents)
    await MERGES.delete(tx, record.id)
    if (before := record.before) is None:
        await rewrite.unindex(tx, "passages", kept.id)
        await PASSAGES.delete(tx, kept.id)
        return back
    kept = replace(kept, tags=before.tags, metadata=before.metadata, updated_at=before.updated_at)
    await archive_store.update_passage(tx, kept)
    return [kept, *back]
