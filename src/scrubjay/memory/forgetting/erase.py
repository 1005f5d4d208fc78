"""Erases a message, a passage or a fact, with its copies and what agents saved from it."""

import asyncio
import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from scrubjay.domain.archives import Passage
from scrubjay.domain.blocks import Block
from scrubjay.domain.errors import Invalid
from scrubjay.domain.facts import Fact
from scrubjay.domain.messages import Message, Part, Text, spoken_by
from scrubjay.domain.redaction import DISTINCTIVE
from scrubjay.domain.runs import Run
from scrubjay.memory.facts import edits
from scrubjay.memory.forgetting.copies import Original
from scrubjay.memory.forgetting.derived import key_words
from scrubjay.memory.forgetting.erasure import Erasure, Forgotten
from scrubjay.memory.forgetting.exposure import origin_of
from scrubjay.memory.forgetting.originals import check_erasable, erase_record
from scrubjay.memory.forgetting.search import has_every_word, matching_sentences, tool_text
from scrubjay.store import attachments
from scrubjay.store.archives import PASSAGES
from scrubjay.store.blocks import BLOCKS
from scrubjay.store.erasure import find, quotes, rewrite
from scrubjay.store.messages import MESSAGES, of_run
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store, Tx

_QUOTED_LINE = re.compile(r"^> (.*)", re.MULTILINE)


async def _find(store: Store, id: str) -> Message | Passage | Fact:
    if id.startswith("message-"):
        if (message := await MESSAGES.get(store, id)).origin == "prompt":
            raise Invalid("The system message is made from the agent's instructions and blocks. Change those.")
        return await attachments.with_unshown_text(store, message)
    if id.startswith("passage-"):
        if (passage := await PASSAGES.get(store, id)).file_id:
            raise Invalid(f"That passage is part of a file. Delete the file, {passage.file_id}.")
        return passage
    if id.startswith("fact-"):
        return (await edits.get(store, id))[0]
    raise Invalid(f"{id!r} is not the id of a message, a passage or a fact.")


async def erase_tool_use(tx: Tx, some: Sequence[str]) -> None:
    """Blanks the calls and results of these finished runs. What a tool only read stays where it was read."""
    for run_id in some:
        for message in await of_run(tx, run_id):
            if message.role == "tool" or not all(map(spoken_by, message.calls)):
                await erase_record(tx, message)
        await rewrite.clear_run(tx, run_id)


class _QuoteErasure(Erasure):
    """Its record has only what a message quotes. The sender's own words stay, and so do the facts from them."""

    def __init__(
        self,
        store: Store,
        quoted: Message,
        run: Run | None,
        is_removed: Callable[[Part], bool],
        origin: tuple[str, set[str]],
    ) -> None:
        super().__init__(store, quoted, run, (), *origin)
        self._quoted, self._is_removed = quoted, is_removed

    async def _facts(self) -> Sequence[Fact]:
        return ()

    async def _remove_original(self, tx: Tx) -> None:
        id = self._quoted.id
        await rewrite.records(tx, MESSAGES, [id], lambda message: quotes.without(message, self._is_removed))
        await attachments.delete(tx, id, [file.id for file in self._quoted.files])
        await rewrite.unindex(tx, "messages", id)
        await rewrite.reindex(tx, id)


async def forget_quotes(store: Store, id: str, is_removed: Callable[[Part], bool]) -> None:
    """Erases those parts of a message, with their copies."""
    message = await attachments.with_unshown_text(store, await MESSAGES.get(store, id))
    parts = list(filter(is_removed, message.parts))
    # A copy may lack the heading, and the mark before each line.
    bare = ("\n".join(_QUOTED_LINE.findall(part.text)) for part in parts if isinstance(part, Text) and not part.file)
    quoted = replace(message, sender_id=None, parts=(*parts, *(Text(t) for t in bare if len(t) >= DISTINCTIVE)))
    run = await RUNS.find(store, message.run_id) if message.run_id else None
    await asyncio.shield(_QuoteErasure(store, quoted, run, is_removed, await origin_of(store, message, run)).finish())


async def _forget(store: Store, record: Original, query: str) -> Forgotten:
    run = await RUNS.find(store, record.run_id) if isinstance(record, Message) and record.run_id else None
    versions = await find.versions_of(store, record.id) if isinstance(record, Block) else []
    sentences = matching_sentences(query, versions) if versions else []
    # A caller that leaves must not stop it between two rounds.
    return await asyncio.shield(Erasure(store, record, run, sentences, *await origin_of(store, record, run)).finish())


async def forget(store: Store, id: str) -> Forgotten:
    return await _forget(store, await _find(store, id), "")


def _is_tool_use(record: Original) -> bool:
    return isinstance(record, Message) and bool(tool_text(record))


async def forget_matches(store: Store, ids: Sequence[str], query: str) -> list[Forgotten]:
    """Of a block, the sentences that match the query. If any id is refused, nothing is erased."""
    records = [
        await (BLOCKS.get(store, id) if id.startswith("block-") else _find(store, id)) for id in dict.fromkeys(ids)
    ]
    if not key_words(query) and any(isinstance(record, Block) for record in records):
        raise Invalid("With a block's id, give the query that says which of its sentences to erase.")
    for record in records:
        await check_erasable(store, record)
    done: list[Forgotten] = []
    for record in sorted(records, key=_is_tool_use):
        if _is_tool_use(record) and key_words(query):
            # It may have matched only by a copy of another match. Then the rest of it stays.
            record = await MESSAGES.get(store, record.id)
            if not has_every_word(query, tool_text(record)):
                continue
        if not any(record.id in (*each.erased_passage_ids, *each.erased_fact_ids) for each in done):
            done.append(await _forget(store, record, query))
    return done
