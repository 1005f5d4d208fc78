"""Writes the bulk of an import in short commits, where nobody sees it until one last commit publishes it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from scrubjay.domain.archives import Passage
from scrubjay.domain.conversations import Conversation, default_conversation_id
from scrubjay.domain.crash import crash_point
from scrubjay.domain.errors import Conflict, Unavailable
from scrubjay.domain.facts import SourceState
from scrubjay.domain.messages import Message
from scrubjay.domain.records import new_id
from scrubjay.domain.scopes import Scope, User
from scrubjay.engine.conversations import create_conversation
from scrubjay.memory.archives import add_passages
from scrubjay.store import fact_queue, scopes, staging, transfers
from scrubjay.store.archives import ARCHIVES
from scrubjay.store.pacing import Lengthy
from scrubjay.store.sql import Store, Tx, batches
from scrubjay.transfer import histories as history_store
from scrubjay.transfer.batches import batches_within
from scrubjay.transfer.bundle import Bundle, History
from scrubjay.transfer.sweeper import finish_import

T = TypeVar("T")

_ITEMS, _CHARACTERS = 250, 1 << 20  # in one commit
_RECORDS = 50  # the same for conversations and passages, which cost more
_POLL_SECONDS = 0.1


def _characters(message: Message) -> int:
    """A file counts as a whole commit."""
    texts = [message.text, *(call.arguments for call in message.calls), *(each.text for each in message.results)]
    return _CHARACTERS if message.files else sum(map(len, texts))


def _has_scope_row(history: History) -> bool:
    return history.conversation.scope.id != history.conversation.agent_id


@asynccontextmanager
async def staged_import(store: Store, target: str) -> AsyncIterator["StagedImport"]:
    """What the block has not published is taken back. Imports with the same `target` wait for each other."""
    staged = StagedImport(store, id := new_id("import"))
    try:
        while not await store.write(lambda tx: staging.begin(tx, id, target)):
            for left in await staging.unattended(store):
                await finish_import(store, left)
            await asyncio.sleep(_POLL_SECONDS)
        yield staged
        crash_point("import_published")
    finally:
        with suppress(Unavailable):  # then the sweeper does it
            await finish_import(store, id)
            if not staged.published:
                await store.db.wipe()


class StagedImport:
    def __init__(self, store: Store, id: str) -> None:
        self._store, self._id = store, id
        self.published = False
        self._agent_ids: list[str] = []
        self._user_ids: set[str] = set()
        self._added = 0  # conversations
        self._unsettled: list[History] = []  # whose conversations the last commit must update
        self._extended: list[History] = []  # whose conversations were there before
        self._grown: set[str] = set()
        self._fact_scopes: set[Scope] = set()

    async def _write(self, work: Callable[..., Awaitable[T]], *args: Any) -> T:
        async def leased(tx: Tx) -> T:
            await staging.renew(tx, self._id)
            return await work(tx, *args)

        return await self._store.write(Lengthy(leased))

    async def add_bundle(self, bundle: Bundle) -> None:
        """Its histories, and its passages if they say whose they are. All of its ids must be new."""
        agents = [member.agent for member in bundle.agents]
        self._agent_ids = [agent.id for agent in agents]
        for agent in agents:
            await self._write(staging.add_agent, self._id, agent)
        own = {default_conversation_id(agent.id): agent for agent in agents}
        made = {id: Conversation(id=id, created_at=a.created_at, agent_id=a.id) for id, a in own.items()}
        for some in batches(bundle.scopes, _ITEMS):
            await self._write(self._add_scopes, some)
        for histories in batches(bundle.histories, _ITEMS):  # a file without users lists no scopes
            await self._write(self._add_scopes, [h.conversation.scope for h in histories if _has_scope_row(h)])
        await self._write(self._create, list(made.values()))
        self._added += len(made)
        self._unsettled += [history for history in bundle.histories if history.conversation.id in made]
        await self._add_conversations([history for history in bundle.histories if history.conversation.id not in made])
        await self._add_messages(bundle.histories, bundle.fact_sources)
        if bundle.knows_scopes:
            await self._add_passages(bundle)

    async def add_chats(self, scope: Scope, histories: Sequence[History]) -> int:
        """Adds what the scope lacks, and returns the number of new messages."""
        self._agent_ids, new, existing = [scope.agent_id], list[History](), list[History]()
        for some in batches(list({h.conversation.id: h for h in histories}.values()), _RECORDS):
            missing, stored = await self._write(history_store.missing_and_stored, some)
            new, existing = new + missing, existing + stored
        if new and scope.id != scope.agent_id:
            await self._write(scopes.ensure, scope)
        await self._add_conversations(new)
        self._unsettled += existing
        self._extended += existing
        accepted = {history.conversation.id for history in (*new, *existing)}
        return await self._add_messages([each for each in histories if each.conversation.id in accepted], {})

    async def publish(self, rest: Callable[[Tx], Awaitable[None]] | None = None) -> None:
        """`rest` stores what else belongs to the import, in the same commit."""

        async def work(tx: Tx) -> None:
            await staging.publish(tx, self._id, self._agent_ids, self._added)
            for user_id in sorted(self._user_ids):
                await scopes.USERS.insert_if_absent(tx, User(id=scopes.row_id(tx, user_id), user_id=user_id))
            if (await history_store.missing_and_stored(tx, self._extended))[1] != self._extended:
                raise Conflict("One of the chats was continued here, or deleted during the import. Try again.")
            if rest:
                await rest(tx)
            for history in self._unsettled:
                await history_store.settle(tx, history, history.conversation.id in self._grown)
            for scope in self._fact_scopes:
                await fact_queue.lock_job(tx, scope)

        crash_point("import_staged")
        await self._store.write(Lengthy(work))
        self.published = True

    async def _add_scopes(self, tx: Tx, some: Sequence[Scope]) -> None:
        await staging.add_scopes(tx, self._id, some)
        self._user_ids.update(scope.user_id for scope in some if scope.user_id)

    async def _create(self, tx: Tx, conversations: Sequence[Conversation]) -> None:
        for conversation in conversations:
            await create_conversation(tx.within(self._id), conversation)
        await staging.add_system_messages(tx, self._id, conversations)

    async def _add_conversations(self, histories: Sequence[History]) -> None:
        async def add(tx: Tx, some: Sequence[History]) -> None:
            for scope in {history.conversation.scope for history in some if _has_scope_row(history)}:
                await staging.keep_scope(tx, scope)
            await self._create(tx, [history_store.settled(h.conversation, h, grown=bool(h.messages)) for h in some])

        for some in batches(histories, _RECORDS):
            await self._write(add, some)
            self._unsettled += filter(history_store.may_await_approval, some)
        self._added += len(histories)

    async def _add_messages(self, histories: Sequence[History], states: Mapping[str, SourceState]) -> int:
        scope_of = await asyncio.to_thread(lambda: {h.conversation.id: h.conversation.scope for h in histories})

        async def insert(tx: Tx, some: Sequence[Message]) -> list[Message]:
            if not (new := await history_store.insert_missing(tx, some, scope_of)):
                return []
            seqs = await transfers.stored_seqs(tx, [message.id for message in new])
            await staging.add_messages(tx, self._id, list(seqs.values()), {m.scope_id or m.agent_id for m in new})
            sources = defaultdict(list)
            for message in new:
                if state := states.get(message.id):
                    sources[scope_of[message.conversation_id], state].append(seqs[message.id])
            for (scope, state), listed in sources.items():
                await fact_queue.add(tx, scope.id, listed, state)
                self._fact_scopes.add(scope)
            return new

        count = 0
        merged = await asyncio.to_thread(history_store.merge, histories)
        for some in batches_within(merged, _ITEMS, _CHARACTERS, _characters):
            new = await self._write(insert, some)
            self._grown.update(message.conversation_id for message in new)
            count += len(new)
            crash_point("import_partly_staged")
        entries = (entry for history in histories for entry in history_store.log_entries(history))
        for logged in batches_within(entries, 2 * _ITEMS):
            await self._write(transfers.log_once, logged)
        return count

    async def _add_passages(self, bundle: Bundle) -> None:
        async def add(tx: Tx, archive_id: str, some: Sequence[Passage]) -> None:
            await add_passages(tx, await ARCHIVES.get(tx.within(self._id), archive_id), some)
            await staging.postpone_embedding(tx, archive_id)

        for archives in batches(bundle.archives, _ITEMS):
            await self._write(lambda tx, some: ARCHIVES.insert_many(tx.within(self._id), some), archives)
        by_archive = defaultdict(list)
        for passage in bundle.passages:
            by_archive[passage.archive_id].append(passage)
        for archive_id, passages in by_archive.items():
            for some in batches_within(passages, _RECORDS, _CHARACTERS // 32, lambda passage: len(passage.text)):
                await self._write(add, archive_id, some)
