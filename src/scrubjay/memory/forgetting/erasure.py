"""Searches for an item's copies and rewrites them, in rounds, until none is left."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from msgspec.structs import replace

from scrubjay.domain.archives import Passage
from scrubjay.domain.blocks import Block, BlockVersion
from scrubjay.domain.errors import Conflict
from scrubjay.domain.facts import Fact
from scrubjay.domain.messages import Message, Text
from scrubjay.domain.records import micros, now
from scrubjay.domain.redaction import FORGOTTEN
from scrubjay.domain.runs import Run
from scrubjay.domain.schedules import Schedule
from scrubjay.domain.scopes import OWNER
from scrubjay.memory.forgetting.copies import Copies, Original, every_text
from scrubjay.memory.forgetting.derived import source_of
from scrubjay.memory.forgetting.exposure import exposed_agents, is_read_by_all
from scrubjay.memory.forgetting.file_copies import file_copies
from scrubjay.memory.forgetting.originals import erase_record
from scrubjay.memory.forgetting.removed_text import drop_hashes
from scrubjay.memory.forgetting.written_files import delete_written_files
from scrubjay.store import archives, attachments, block_versions, blocks, facts, removals
from scrubjay.store.archives import PASSAGES
from scrubjay.store.blocks import BLOCKS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.erasure import find, rewrite
from scrubjay.store.erasure.find import AgentRecords
from scrubjay.store.messages import MESSAGES
from scrubjay.store.outbox import OUTBOX
from scrubjay.store.pacing import Lengthy
from scrubjay.store.runs import RUNS, STEPS
from scrubjay.store.schedules import SCHEDULE_RUNS, SCHEDULES
from scrubjay.store.sql import Row, Store, Tx
from scrubjay.store.table import Table

_AUTHOR = "forget"
_MAX_ROUNDS = 10
_NO_SUMMARY = Text("The summary of earlier messages was erased. The messages that remain can still be searched.")


@dataclass(frozen=True, slots=True)
class Forgotten:
    id: str
    copies: Copies
    redacted_message_ids: Sequence[str]
    redacted_schedule_ids: Sequence[str]
    redacted_block_ids: Sequence[str]
    erased_summary_ids: Sequence[str]
    erased_passage_ids: Sequence[str]
    erased_fact_ids: Sequence[str]
    erased_sentences: Sequence[str]
    # The rest stay, and may still tell of it, if only in other words.
    quoting: Sequence[Message]
    versions: Sequence[BlockVersion]
    summaries: Sequence[Message]
    passages: Sequence[Passage]
    schedules: Sequence[Schedule]
    log_emptied: bool


async def _left_in_passages(searched: AgentRecords, copies: Copies, record: Original, run: Run | None) -> list[Passage]:
    """Those that quote it, and those that were added during its turn."""
    period = (record.created_at, run.completed_at) if run and run.completed_at else None
    return [
        passage
        for passage in await searched.passages(copies.openings, period)
        if copies.quoted_in(passage.text)
        or (period and micros(period[0]) <= micros(passage.created_at) <= micros(period[1]))
    ]


async def _left_in_schedules(searched: AgentRecords, copies: Copies, record: Original) -> list[Schedule]:
    """Those that quote it, and the reminders that were set since."""
    return [
        schedule
        for schedule in await searched.schedules()
        if copies.quoted_in(schedule.job.message)
        or (schedule.source == "agent" and micros(schedule.created_at) >= micros(record.created_at))
    ]


@dataclass(frozen=True, slots=True)
class _Plan:
    """What one search of the store found. Whole tables are searched before the write, so no turn waits for that."""

    own: AgentRecords  # of the audience that the item belongs to
    searched: AgentRecords  # the same, or of every audience if all of them could read it
    copies: Copies
    newest_seq: int  # of messages, when the search began
    quoting: Sequence[Message]  # as they will be after the write
    redacted: Sequence[Message]  # as they are before it
    passages: Sequence[Passage]
    block_ids: Sequence[str]  # all that were searched
    versions: Sequence[BlockVersion]  # that hold a copy
    rewrites: Sequence[tuple[Table[Any], Sequence[str], Callable[[Any], Any]]]
    heads: Sequence[Row]

    @property
    def empty(self) -> bool:
        return not (self.passages or self.versions or any(ids for _, ids, _ in self.rewrites))


class Erasure:
    """The erasure of one item. It adds up what its rounds of searching and rewriting have found."""

    def __init__(
        self,
        store: Store,
        record: Original,
        run: Run | None,
        derived: Sequence[str],
        audience: str,
        agent_ids: set[str],
    ) -> None:
        self._store, self._record, self._run = store, record, run
        self._audience, self._agent_ids = audience, agent_ids
        self._derived, self._sentences = set(derived), set(derived)
        self._public = False
        self._plans: list[_Plan] = []
        self._summary_ids: set[str] = set()
        self._message_ids: set[str] = set()
        self._block_ids: set[str] = set()
        self._fact_ids: set[str] = set()
        self._file_copies: dict[str, str] = {}

    async def _versions(self, searched: AgentRecords) -> dict[str, list[BlockVersion]]:
        ids = await searched.block_ids()
        ids |= {self._record.id} if isinstance(self._record, Block) else set()
        ids |= {version.block_id for version in await searched.versions_since(self._record)}
        return {id: await find.versions_of(self._store, id) for id in sorted(ids)}

    async def _facts(self) -> Sequence[Fact]:
        record = self._record
        return [record] if isinstance(record, Fact) else await facts.of_messages(self._store, [record.id])

    async def _remove_original(self, tx: Tx) -> None:
        await erase_record(tx, self._record)

    async def _find_derived(self, searched: AgentRecords, versions: Iterable[Sequence[BlockVersion]]) -> list[Passage]:
        record = self._record
        for fact in await self._facts():
            if not fact.deleted:
                self._fact_ids.add(fact.id)
                self._derived.add(fact.text)
        if not isinstance(record, Message):
            return []
        source = await source_of(self._store, searched, record)
        for of_block in versions:
            self._sentences |= {each for each in source.sentences_in(of_block) if FORGOTTEN not in each}
        period = (record.created_at, self._run.completed_at or now()) if self._run else None
        passages = await source.passages_among(self._store, await searched.passages([], period))
        self._derived |= {*self._sentences, *(passage.text.strip() for passage in passages)}
        return passages

    async def _plan(self) -> _Plan:
        store, record = self._store, self._record
        newest_seq = await find.newest_seq(store)
        self._agent_ids = await exposed_agents(store, record, self._audience, self._agent_ids)
        own = await AgentRecords.of(store, self._agent_ids, self._audience)
        versions = await self._versions(own)
        passages = await self._find_derived(own, versions.values())
        if isinstance(record, Message):
            self._file_copies |= await file_copies(store, record)
        copies = Copies(record, list(self._derived), self._file_copies)
        every_version = chain.from_iterable(versions.values())
        in_blocks = await asyncio.to_thread(lambda: [each for each in every_version if copies.block(each) != each])
        self._block_ids |= {version.block_id for version in in_blocks}
        # Whoever shares a block, or the archive, has been shown the copy too.
        for block_id in self._block_ids:
            self._agent_ids |= set(await removals.holders_ever(store, block_id))
        for passage in passages:
            self._agent_ids |= set(await archives.holders(store, passage.archive_id or ""))
        own = searched = await AgentRecords.of(store, self._agent_ids, self._audience)
        holding = [record, *passages, *(await BLOCKS.by_ids(store, self._block_ids)).values()]
        self._public |= self._audience == OWNER and any(is_read_by_all(each, copies) for each in holding)
        if self._public:
            # Other audiences' prompts and tool results have shown it. Their own blocks and passages are left alone.
            searched = await AgentRecords.of(store, self._agent_ids, None)
        marks = [*copies.openings, *copies.file_ids, record.id]
        messages = [m for m in await searched.holding(MESSAGES, marks) if m.id != record.id]
        rewritten = await asyncio.to_thread(list, map(copies.message, messages))
        redacted = [old for old, new in zip(messages, rewritten, strict=True) if new != old]
        runs = await searched.holding(RUNS, copies.openings)
        changes: list[tuple[Table[Any], Sequence[Any], Callable[[Any], Any]]] = [
            (CONVERSATIONS, await searched.holding(CONVERSATIONS, copies.title_openings), copies.conversation),
            (RUNS, runs, copies.run),
            (MESSAGES, redacted, copies.message),
            (STEPS, await searched.holding(STEPS, copies.openings), copies.step),
            (SCHEDULES, await searched.schedules(), copies.schedule),
            (SCHEDULE_RUNS, await searched.holding(SCHEDULE_RUNS, copies.title_openings), copies.schedule_run),
            (OUTBOX, await searched.holding(OUTBOX, copies.title_openings), copies.outbox_item),
        ]
        kept = [*rewritten, *(copies.message(message) for each in runs for message in each.inbox)]
        return _Plan(
            own=own,
            searched=searched,
            copies=copies,
            newest_seq=newest_seq,
            quoting=[each for each in kept if each.role != "summary" and copies.quoted_by(each)],
            redacted=redacted,
            passages=passages,
            block_ids=list(versions),
            versions=in_blocks,
            rewrites=[(table, [r.id for r in found if change(r) != r], change) for table, found, change in changes],
            heads=await searched.heads_holding(copies.openings),
        )

    async def _rewrite(self, plan: _Plan, tx: Tx) -> tuple[list[Message], list[Message]]:
        """Returns the messages that it redacted, and the summaries that it erased."""
        copies = plan.copies
        original = [] if self._plans else [self._record]
        await rewrite.invalidate_prompts(tx, plan.searched, copies.phrases)
        # What turns have added to messages and blocks since the search goes now, or they would read it and copy it on.
        added = await plan.searched.messages_after(tx, plan.newest_seq)
        late = [each for each in added if each not in plan.redacted and copies.message(each) != each]
        redacted = [*plan.redacted, *late]
        sources = [each for each in (*original, *redacted) if isinstance(each, Message)]
        for id in await find.conversations_with(tx, [each.id for each in sources]):
            await CONVERSATIONS.lock_if_exists(tx, id)  # so that none is compacted meanwhile
        summaries = await find.summaries_of(tx, [each.id for each in sources])
        if original:
            await self._remove_original(tx)
        for file_id, message_id in self._file_copies.items():
            await attachments.delete(tx, message_id, [file_id])
        for passage in (await PASSAGES.by_ids(tx, [each.id for each in plan.passages])).values():
            await erase_record(tx, passage)
        for found in (await BLOCKS.by_ids(tx, plan.block_ids)).values():
            block = await BLOCKS.lock(tx, found.id) if copies.block(found) != found else found
            await blocks.update(tx, block, copies.block(block), _AUTHOR, keep_prompts=True)  # they are outdated above
        for id in sorted({version.block_id for version in plan.versions}):
            await BLOCKS.lock_if_exists(tx, id)
            await block_versions.rewrite(tx, id, {version.id for version in plan.versions}, copies.block)
        for table, ids, change in plan.rewrites:
            await rewrite.records(tx, table, ids, change)
        await rewrite.records(tx, MESSAGES, [each.id for each in late], copies.message)
        await rewrite.records(tx, MESSAGES, [each.id for each in summaries], lambda m: replace(m, parts=(_NO_SUMMARY,)))
        for message in redacted:
            await delete_written_files(tx, message, copies.message(message))
            if message.role in ("user", "assistant", "system") and message.origin in (None, "handoff"):
                await rewrite.unindex(tx, "messages", message.id)
                await rewrite.reindex(tx, message.id)
        for run_id in {each.run_id for each in sources if each.run_id}:
            await rewrite.clear_run(tx, run_id)
        await self._rewrite_texts(plan, tx)
        tx.notify("forgotten")
        return redacted, summaries

    @staticmethod
    async def _rewrite_texts(plan: _Plan, tx: Tx) -> None:
        await rewrite.backlog(tx, plan.searched, plan.copies.text)
        await rewrite.heads(tx, plan.heads, lambda head: (plan.copies.text(head[0]), head[1]))

    async def _round(self, plan: _Plan) -> None:
        redacted, summaries = await self._store.write(Lengthy(partial(self._rewrite, plan)))  # it walks the log
        self._message_ids |= {each.id for each in redacted if each.origin != "prompt"}
        self._summary_ids |= {each.id for each in summaries}
        self._plans.append(plan)
        if self._store.dialect == "postgres":  # where a turn can start, and read the text, during that transaction
            await self._store.write(lambda tx: rewrite.invalidate_prompts(tx, plan.searched, plan.copies.phrases))

    async def finish(self) -> Forgotten:
        """A turn can commit a copy between a search and its write, so this goes on until a search finds none."""
        await self._round(await self._plan())
        while not (plan := await self._plan()).empty:
            if len(self._plans) >= _MAX_ROUNDS:
                raise Conflict(f"{self._record.id} is erased, but its text keeps being written anew. Search for it.")
            await self._round(plan)
        await self._store.write(partial(self._rewrite_texts, plan))
        own, copies, record, plans = plan.own, plan.copies, self._record, self._plans
        texts = [*copies.texts, *copies.derived, *(every_text(record) if isinstance(record, Message) else ())]
        await drop_hashes(self._store, plan.searched, plan.block_ids, self._block_ids, texts)
        rewritten = [id for each in plans for table, ids, _ in each.rewrites if table is SCHEDULES for id in ids]
        source = await MESSAGES.find(self._store, record.message_id or "") if isinstance(record, Fact) else None
        since = isinstance(record, Message | Passage)  # a block's sentences have no one date
        return Forgotten(
            id=record.id,
            copies=copies,
            redacted_message_ids=sorted(self._message_ids - self._summary_ids),
            redacted_schedule_ids=list(dict.fromkeys(rewritten)),
            redacted_block_ids=sorted(self._block_ids),
            erased_summary_ids=sorted(self._summary_ids),
            erased_passage_ids=[passage.id for each in plans for passage in each.passages],
            erased_fact_ids=sorted(self._fact_ids),
            erased_sentences=sorted(self._sentences),
            quoting=list({each.id: each for each in (*plan.quoting, *filter(None, [source]))}.values()),
            versions=[v for v in await own.versions_since(record) if since and v.author != _AUTHOR],
            summaries=[m for m in await own.summaries_since(record) if m.parts != (_NO_SUMMARY,)],
            passages=await _left_in_passages(own, copies, record, self._run),
            schedules=await _left_in_schedules(own, copies, record),
            log_emptied=await self._store.db.wipe(),
        )
