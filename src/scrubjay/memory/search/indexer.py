"""Puts documents into the index."""

import zlib
from collections.abc import Sequence

from scrubjay.domain.groups import TRANSCRIPT_OF
from scrubjay.domain.messages import Message, spoken_text
from scrubjay.domain.search import ABOUT_SELF, ASKS, TELLS_TIME, Document, Kind, Partition
from scrubjay.memory.search.english import FIRST_PERSON, TIME_WORDS
from scrubjay.memory.search.terms import split_speaker, stem, words
from scrubjay.store.agents import AGENTS
from scrubjay.store.archives import PASSAGES
from scrubjay.store.messages import MESSAGES
from scrubjay.store.search import entries, partitions
from scrubjay.store.search.entries import Analysis
from scrubjay.store.sql import Store, Tx

LOCAL = ""  # a scope's model, when it is the one on this computer
BATCH = 100  # messages in one commit: a few milliseconds, which is how long a new turn may have to wait
_MOST_TOKENS = 50_000  # PostgreSQL allows an entry 1 MB of lexemes


def model_for(embedding: str | None) -> str:
    """`letta/` was the hosted service's free model, which needed no key either."""
    return LOCAL if not embedding or embedding.startswith(("local/", "letta/")) else embedding


class Tokens:
    """Spells a term for the index: its hash, then its scope.

    So a scope's postings lie together and cost nothing to other scopes, its statistics are its own, and the hash as a
    prefix finds the term in the whole project.
    """

    def __init__(self, project: str, kind: Kind) -> None:
        self._salt = zlib.crc32(f"{project}/{kind}".encode())

    def hash(self, term: str) -> str:
        return f"{zlib.crc32(term.encode(), self._salt):08x}"

    def within(self, term: str, scopes: Sequence[Partition] | None) -> list[str]:
        return [self.hash(term) + "*"] if scopes is None else [f"{self.hash(term)}{scope.seq:x}" for scope in scopes]


def speaker_term(word: str) -> str:
    return f"@{word}"


def _analyse(document: Document, scope: Partition, tokens: Tokens) -> Analysis:
    found = words(document.text)
    terms = [stem(word) for word in found]
    traits = 0
    if document.thread:
        speaker = document.speaker or split_speaker(document.text)[0]
        terms += [speaker_term(word) for word in words(speaker)]
        traits = (
            ASKS * any(mark in document.text for mark in "?？؟")
            | TELLS_TIME * (not TIME_WORDS.isdisjoint(found))
            | ABOUT_SELF * (not FIRST_PERSON.isdisjoint(found))
        )
    if len(terms) > _MOST_TOKENS:
        terms = list(dict.fromkeys(terms))[:_MOST_TOKENS]
    suffix = f"{scope.seq:x}"
    return Analysis(traits, len(found), " ".join([tokens.hash(term) + suffix for term in terms]))


async def index(tx: Tx, kind: Kind, owner: str, embedding: str | None, documents: Sequence[Document]) -> None:
    """Full text finds the documents as soon as this commits. Their vectors follow in the background."""
    await _add(tx, await partitions.lock(tx, kind, owner, model_for(embedding)), documents)


async def _add(tx: Tx, scope: Partition, documents: Sequence[Document]) -> None:
    if documents:
        tokens = Tokens(scope.project, scope.kind)
        await entries.add(tx, scope, [(each, _analyse(each, scope, tokens)) for each in documents])


def _spoken(seq: int, message: Message) -> Document:
    return Document(seq, spoken_text(message), message.created_at, message.role, message.conversation_id, message.name)


async def index_waiting(store: Store, agent_id: str, limit: int = BATCH) -> None:
    """Indexes one batch of the agent's waiting messages."""

    async def work(tx: Tx) -> None:
        # The scope is locked first, so that a node which catches up for a query waits for a batch that another took.
        agent = await AGENTS.find(tx, agent_id)
        scope = agent and await partitions.lock(tx, "messages", agent_id, model_for(agent.embedding))
        waiting = await partitions.take_backlog(tx, agent_id, limit)
        documents = [_spoken(seq, message) for seq, message in waiting if TRANSCRIPT_OF not in (message.details or ())]
        if scope:
            await _add(tx, scope, [each for each in documents if each.text.strip()])

    await store.write(work)


async def reindex_some(store: Store) -> bool:
    """Gives new terms to one batch of the entries that a migration marked as stale. False if there are none."""

    async def work(tx: Tx) -> None:
        sources = await entries.take_stale(tx, scope, BATCH)
        if scope.kind == "messages":
            documents = [_spoken(*each) for each in (await entries.sources(tx, MESSAGES, sources)).items()]
        else:
            passages = await entries.sources(tx, PASSAGES, sources)
            documents = [Document(seq, each.text, each.created_at) for seq, each in passages.items()]
        tokens = Tokens(scope.project, scope.kind)
        await entries.set_terms(tx, scope, {d.source: _analyse(d, scope, tokens).terms for d in documents})

    for scope in (scopes := await partitions.stale(store, 1)):
        await store.within(scope.project).write(work)
    return bool(scopes)


async def catch_up(store: Store, agent_id: str | None) -> None:
    """Indexes all the messages of an agent, or with None of the project, that were stored before this call."""
    for owner, waiting in await partitions.backlog(store, agent_id):
        for _ in range(0, waiting, BATCH):
            await index_waiting(store, owner)
