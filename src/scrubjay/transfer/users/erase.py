"""Erases a user, in short commits. Their own row goes last, so an interrupted erasure can be asked for again."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from scrubjay.context.workspace.removal import remove_folders
from scrubjay.domain.errors import NotFound
from scrubjay.domain.runs import Run
from scrubjay.engine.conversations import delete_conversation
from scrubjay.memory.forgetting.erase import erase_tool_use, forget, forget_quotes
from scrubjay.store import conversations, messages, runs, scopes, spending
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.erasure import quotes, users
from scrubjay.store.erasure.users import BATCH, Person
from scrubjay.store.pacing import Lengthy
from scrubjay.store.sql import Store, Tx, batches
from scrubjay.transfer.users.person import possible_scopes

FoldersOf = Callable[[str], Sequence[Path]]  # by the id of a scope


async def _shrink(conversation_id: str, tx: Tx) -> bool:
    """Whether there is more to delete, and no turn to stop first."""
    await CONVERSATIONS.lock(tx, conversation_id)
    if await runs.queue_of(tx, conversation_id):
        return False
    return await users.delete_run_batch(tx, conversation_id) or await conversations.delete_batch(tx, conversation_id)


@dataclass(frozen=True)
class UserErasure:
    store: Store
    person: Person
    cancel: Callable[..., Awaitable[list[Run]]]  # takes a transaction and run ids
    folders_of: FoldersOf
    wait_for: Callable[[Sequence[str]], Awaitable[None]] | None = None  # until these cancelled runs' tools have stopped

    async def run(self, *, record: bool = True) -> bool:
        """Whether anything was held. A turn may begin meanwhile, so this goes on until a search finds nothing.

        With `record`, a restore of any backup made until now erases the user again.
        """
        if not await self._round():
            return False
        while await self._round():
            pass
        if record:
            await self.store.write(partial(users.record_erasure, self.person))
        await self.store.db.wipe()
        return True

    async def _round(self) -> bool:
        store, person = self.store, self.person
        held = await users.holdings(store, person)
        for table, records in held.records.items():  # first, so that no token or reminder starts another turn
            await self._in_batches(records, partial(users.delete_records, table))
        await self._in_batches(held.waiting_lines, users.delete_waiting_lines)
        own = await users.conversation_ids(store, person.audience)
        stopped = [run for id in own for run in await store.write(partial(self._stop, id))]
        await self._in_batches(held.runs, self._cancel_some)
        if self.wait_for:
            await self.wait_for([run.id for run in (*stopped, *held.runs)])
        for id in own:
            with suppress(NotFound):
                while not await store.write(partial(self._delete_some, id)):
                    while await store.write(Lengthy(partial(_shrink, id))):
                        pass
        for scope in await scopes.of_audience(store, person.audience, None):
            while not await store.write(Lengthy(partial(users.delete_scope_batch, scope.id))):
                pass
        started = [run.id for run in held.runs if person.started(run)]
        await self._in_batches(started, erase_tool_use)
        due = [run.id for run in held.runs if person.started(run) and run.request.entry == "cron"]
        reminders = [message for id in due for message in await messages.of_run(store, id) if message.role == "user"]
        for line in (*held.lines, *reminders):
            with suppress(NotFound):
                await forget(store, line.id)
        await self._in_batches(held.runs, partial(users.remove_from_runs, person))
        await store.write(partial(users.remove_from_chats, person, held))
        quoted = await self._erase_quotes()
        folders = (folder for scope in await possible_scopes(store, person) for folder in self.folders_of(scope.id))
        present = await asyncio.to_thread(lambda: list(filter(os.path.lexists, folders)))
        await asyncio.to_thread(remove_folders, present)
        return await store.write(self._delete_user) or bool(held or quoted or own or present)

    async def _erase_quotes(self) -> bool:
        found = await quotes.find(self.store, self.person)
        await self._in_batches(found.waiting_parts, users.delete_waiting_lines)
        await self._in_batches(found.runs, partial(quotes.remove_from_runs, self.person))
        for message in found.messages:
            with suppress(NotFound):
                await forget_quotes(self.store, message.id, self.person.is_quoted_in)
        return bool(found)

    async def _in_batches(self, items: Sequence[Any], work: Callable[..., Awaitable[None]]) -> None:
        for some in batches(items, BATCH):
            await self.store.write(partial(work, some=some))

    async def _stop(self, conversation_id: str, tx: Tx) -> list[Run]:
        if (conversation := await CONVERSATIONS.lock_if_exists(tx, conversation_id)) is None:
            return []
        return await self.cancel(tx, *await runs.unfinished_ids(tx, conversation))

    async def _cancel_some(self, tx: Tx, some: Sequence[Run]) -> None:
        await self.cancel(tx, *await runs.RUNS.by_ids(tx, [run.id for run in some]))

    async def _delete_some(self, conversation_id: str, tx: Tx) -> bool:
        await self._stop(conversation_id, tx)
        if await users.delete_run_batch(tx, conversation_id) or await conversations.delete_batch(tx, conversation_id):
            return False
        await delete_conversation(tx, conversation_id)
        return True

    async def _delete_user(self, tx: Tx) -> bool:
        """Whether they had a row, a scope or usage. The row stays while a scope needs it."""
        # Under the lock, so that a call which ends meanwhile is either moved here or recorded for nobody.
        user = await scopes.USERS.lock_if_exists(tx, scopes.row_id(tx, self.person.user_id))
        spent = await spending.remove_audience(tx, self.person.audience)
        if user is None:
            return spent or bool(await scopes.of_audience(tx, self.person.audience, None))
        if not await scopes.of_audience(tx, self.person.audience, None):
            await scopes.USERS.delete(tx, user.id)
        tx.notify("forgotten")
        return True
