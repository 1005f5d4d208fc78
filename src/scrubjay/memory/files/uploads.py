"""Reads and indexes uploaded files in the background. Every step is in the store, so it goes on after a crash."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar

from msgspec.structs import replace

from scrubjay.domain.agents import Agent
from scrubjay.domain.archives import Passage
from scrubjay.domain.crash import crash_point
from scrubjay.domain.errors import Invalid, NotFound, Unavailable
from scrubjay.domain.file_chunks import chunks
from scrubjay.domain.files import File, ViewLimits, split_lines
from scrubjay.domain.records import new_id, now
from scrubjay.domain.search import Document
from scrubjay.memory.files.folders import auto_open, delete_replaced_batch, settle_replacement
from scrubjay.memory.files.media_types import typed_name
from scrubjay.memory.files.reader import READ_SECONDS, read_document
from scrubjay.memory.search.indexer import index
from scrubjay.memory.search.vector_search import VectorSearch
from scrubjay.store import files as file_store
from scrubjay.store.agents import AGENTS
from scrubjay.store.archives import insert_passages
from scrubjay.store.files import FILES, FOLDERS
from scrubjay.store.pacing import Lengthy
from scrubjay.store.search import partitions as partition_store
from scrubjay.store.sql import Store, Tx

log = logging.getLogger(__name__)

T = TypeVar("T")

_LEASE = timedelta(seconds=READ_SECONDS + 30)
_BATCH = 32  # chunks in one commit


class Upload:
    """The work on one file."""

    def __init__(self, store: Store, file_id: str, limits: Callable[[Agent], ViewLimits], max_mb: int) -> None:
        self._store, self._id, self._limits, self._max_mb = store, file_id, limits, max_mb
        self._held_until: datetime | None = None

    async def process(self, pause: Callable[[], Awaitable[None]]) -> None:
        try:
            await self._step(partial(self._change, status="parsing"))
            file = await FILES.get(self._store, self._id)
            texts = await self._read(file)
            for start in range(await file_store.chunks_stored(self._store, self._id), len(texts), _BATCH):
                await self._step(partial(self._index, texts=texts[start : start + _BATCH]))
                crash_point("file_partly_indexed")
                await pause()
            while file.replacing and await self._step(partial(delete_replaced_batch, file=file)):
                crash_point("file_partly_replaced")
                await pause()
            await self._step(partial(self._finish, status="completed", chunks=len(texts)))
        except Invalid as error:
            await self._step(partial(self._finish, status="error", error=str(error)))
        except (NotFound, Unavailable):
            raise
        except Exception:  # left in the queue, it would hold up every later upload
            log.exception("The file %s could not be indexed", self._id)
            await self._step(partial(self._finish, status="error", error="The server failed to index it. See its log."))

    async def _step(self, work: Callable[[Tx], Awaitable[T]]) -> T:
        """Raises NotFound if the file was deleted, or is another node's now."""
        until = now() + _LEASE

        async def leased(tx: Tx) -> T:
            if not await file_store.lease(tx, self._id, self._held_until, until):
                raise NotFound(self._id)
            return await work(tx)

        result = await self._store.write(Lengthy(leased))
        self._held_until = until
        return result

    async def _read(self, file: File) -> list[tuple[int, str]]:
        if (raw := await file_store.raw_of(self._store, self._id)) is None:
            text = await file_store.text_of(self._store, self._id) or ""
        else:
            name = typed_name(file.original_name or "", file.name)
            text = await read_document(raw, name, file.media_type, max_mb=self._max_mb, charset=file.charset)
            await self._step(partial(self._keep, text=text))
        folder = await FOLDERS.get(self._store, file.folder_id)
        return await asyncio.to_thread(list, chunks(text, folder.chunk_tokens))

    async def _change(self, tx: Tx, **fields: Any) -> None:
        await FILES.update(tx, replace(await FILES.get(tx, self._id), updated_at=now(), **fields))

    async def _keep(self, tx: Tx, text: str) -> None:
        await file_store.put_text(tx, self._id, text)
        await file_store.drop_raw(tx, self._id)
        await self._change(tx, lines=len(split_lines(text)))
        await self._open(tx, await FILES.get(tx, self._id))

    async def _open(self, tx: Tx, file: File) -> None:
        await FOLDERS.lock(tx, file.folder_id)
        for agent in (await AGENTS.by_ids(tx, await file_store.holders(tx, file.folder_id))).values():
            await auto_open(tx, agent.id, file, self._limits(agent))

    async def _index(self, tx: Tx, texts: Sequence[tuple[int, str]]) -> None:
        file = await FILES.get(tx, self._id)
        folder = await FOLDERS.lock(tx, file.folder_id)
        passages = [Passage(id=new_id("passage"), text=text, file_id=file.id, first_line=line) for line, text in texts]
        seqs = await insert_passages(tx, passages)
        documents = [Document(seq, text, file.created_at) for seq, (_, text) in zip(seqs, texts, strict=True)]
        await index(tx, "folder", folder.id, folder.embedding, documents)

    async def _finish(self, tx: Tx, **fields: Any) -> None:
        await self._change(tx, **fields)
        await file_store.unqueue(tx, self._id)
        if (file := await FILES.get(tx, self._id)).replacing:
            await self._open(tx, await settle_replacement(tx, file))


async def with_progress(store: Store, vector_search: VectorSearch, files: Sequence[File]) -> list[tuple[File, int]]:
    """Files of one folder, each with the number of its chunks that have vectors.

    One is `embedding` only while an embedder is at work. Without one it is complete, since full text finds it all.
    """
    partitions = await partition_store.find(store, "folder", [file.folder_id for file in files[:1]])
    if not partitions:
        return [(file, 0) for file in files]
    counts = await file_store.chunks_embedded(store, [file.id for file in files], partitions[0].embedded)
    waiting = vector_search.expects(partitions[0])
    return [
        (replace(file, status="embedding") if waiting and done < (file.chunks or 0) else file, done)
        for file in files
        for done in [counts.get(file.id, 0)]
    ]
