"""Puts documents into the index."""

import zlib
from collections.abc import Sequence

from scrubjay.domain.archives import Passage
from scrubjay.domain.attachments import searched_text
from scrubjay.domain.groups import TRANSCRIPT_OF
from scrubjay.domain.messages import Message
from scrubjay.domain.search import ABOUT_SELF, ASKS, TELLS_TIME, Document, Kind, Partition
from scrubjay.memory.search.english import FIRST_PERSON, TIME_WORDS
from scrubjay.memory.search.terms import extra_terms, split_speaker, stem, words
from scrubjay.store import attachments, scopes
from scrubjay.store.agents import AGENTS
from scrubjay.store.archives import PASSAGES
from scrubjay.store.messages import MESSAGES
from scrubjay.store.pacing import Lengthy
from scrubjay.store.search import entries
from scrubjay.store.search import partitions as partition_store
from scrubjay.store.search.entries import Analysis
from scrubjay.store.sql import Store, Tx, batches

LOCAL = ""  # a partition's model, when it is the one on this computer
BATCH = 100  # messages in one commit: a few milliseconds, which is how long a new turn may have to wait
MAX_AWAITED = 2000  # messages of a scope that a search indexes before it answers
HASH_LENGTH = 8
_MAX_TOKENS = 50_000  # PostgreSQL allows an entry 1 MB of lexemes


def model_for(embedding: str | None) -> str:
    """`letta/` was the hosted service's free model, which needed no key either."""
    return LOCAL if not embedding or embedding.startswith(("local/", "letta/")) else embedding


class Tokens:
    """Spells a term for the index: its hash, then its partition.

    So a partition's postings lie together and cost nothing to other partitions, its statistics are its own, and the
    hash as a prefix finds the term in the whole project.
    """

    def __init__(self, project: str, kind: Kind) -> None:
        self._salt = zlib.crc32(f"{project}/{kind}".encode())

    def hash(self, term: str) -> str:
        return f"{zlib.crc32(term.encode(), self._salt):08x}"

    def within(self, term: str, partitions: Sequence[Partition] | None) -> list[str]:
        if partitions is None:
            return [self.hash(term) + "*"]
        return [f"{self.hash(term)}{partition.seq:x}" for partition in partitions]


def speaker_term(word: str) -> str:
    return f"@{word}"


def _analyse(document: Document, partition: Partition, tokens: Tokens) -> Analysis:
    found = words(document.text)
    terms = [*map(stem, found), *extra_terms(document.text, found)]
    traits = 0
    if document.thread:
        speaker = document.speaker or split_speaker(document.text)[0]
        terms += [speaker_term(word) for word in words(speaker)]
        traits = (
            ASKS * any(mark in document.text for mark in "?？؟")
            | TELLS_TIME * (not TIME_WORDS.isdisjoint(found))
            | ABOUT_SELF * (not FIRST_PERSON.isdisjoint(found))
        )
    if len(terms) > _MAX_TOKENS:
        terms = list(dict.fromkeys(terms))[:_MAX_TOKENS]
    suffix = f"{partition.seq:x}"
    return Analysis(traits, len(found), " ".join([tokens.hash(term) + suffix for term in terms]))


async def index(tx: Tx, kind: Kind, owner: str, embedding: str | None, documents: Sequence[Document]) -> None:
    """Full text finds the documents as soon as this commits. Their vectors follow in the background."""
    await _add(tx, await partition_store.lock(tx, kind, owner, model_for(embedding)), documents)


async def _add(tx: Tx, partition: Partition, documents: Sequence[Document]) -> None:
    """In pieces, since on PostgreSQL this runs on the event loop, which is free only while a statement is under way."""
    tokens = Tokens(partition.project, partition.kind)
    for some in batches(documents, BATCH):
        await entries.add(tx, partition, [(each, _analyse(each, partition, tokens)) for each in some])
        partition = partition._replace(size=partition.size + len(some))


async def _spoken(tx: Tx, seq: int, message: Message) -> Document:
    text = searched_text(await attachments.with_unshown_text(tx, message))
    return Document(seq, text, message.created_at, message.role, message.conversation_id, message.name)


def passage_document(seq: int, passage: Passage) -> Document:
    return Document(seq, passage.text, passage.created_at, "private" if passage.private else None)


async def index_waiting(store: Store, scope_id: str, limit: int = BATCH, *, lengthy: bool = False) -> None:
    """Indexes one batch of the scope's waiting messages, but not what a sleep-time helper reads and says there."""

    async def work(tx: Tx) -> None:
        # The partition is locked first, so that a query's catch-up waits for a batch that another node took.
        scope = await scopes.find(tx, scope_id)
        agent = scope and await AGENTS.find(tx, scope.agent_id)
        partition = agent and await partition_store.lock(tx, "messages", scope_id, model_for(agent.embedding))
        waiting = await partition_store.take_backlog(tx, scope_id, limit)
        if agent and partition:
            guests = await AGENTS.by_ids(tx, {message.agent_id for _, message in waiting} - {agent.id})
            helpers = {id for id, guest in guests.items() if guest.agent_type == "sleeptime_agent"}
            documents = [
                await _spoken(tx, seq, message)
                for seq, message in waiting
                if message.agent_id not in helpers and TRANSCRIPT_OF not in (message.details or ())
            ]
            await _add(tx, partition, [each for each in documents if each.text.strip()])

    await store.write(Lengthy(work) if lengthy else work)


async def reindex_some(store: Store) -> bool:
    """Gives new terms to one batch of the entries that a migration marked as stale. False if there are none."""

    async def work(tx: Tx) -> None:
        sources = await entries.take_stale(tx, partition, BATCH)
        if partition.kind == "messages":
            documents = [await _spoken(tx, *each) for each in (await entries.sources(tx, MESSAGES, sources)).items()]
        else:
            passages = await entries.sources(tx, PASSAGES, sources)
            documents = [passage_document(*each) for each in passages.items()]
        tokens = Tokens(partition.project, partition.kind)
        await entries.set_terms(tx, partition, {d.source: _analyse(d, partition, tokens).terms for d in documents})

    for partition in (partitions := await partition_store.stale(store, 1)):
        await store.within(partition.project).write(work)
    return bool(partitions)


async def catch_up(store: Store, scope_ids: Sequence[str], *, whole: bool = False) -> None:
    """Indexes the scopes' messages that were stored before this call.

    Unless the `whole` index is needed, a long backlog gets only its first batches. The background does the rest.
    """
    for owner, waiting in await partition_store.backlog(store, scope_ids):
        for _ in range(0, waiting if whole else min(waiting, MAX_AWAITED), BATCH):
            await index_waiting(store, owner, lengthy=waiting > BATCH)
