"""Shows a long reply in its chat while it is being written. The outbox then replaces the draft with the reply.

The draft's id is stored, so whichever node ends the run can do that.
"""

import asyncio
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from scrubjay.context.directory import AgentDirectory
from scrubjay.domain.deliveries import OutboxItem, new_outbox_item
from scrubjay.domain.events import DeltaEvent, Event, MessageEvent
from scrubjay.domain.messages import spoken_text
from scrubjay.domain.runs import Delivery, Run
from scrubjay.domain.scopes import OWNER
from scrubjay.engine.runs.inbox import Inbox
from scrubjay.gateway.background import Clock, cancel_tasks
from scrubjay.gateway.channels import access
from scrubjay.gateway.channels.drafts import SEND_SECONDS
from scrubjay.gateway.channels.pool import AdapterPool
from scrubjay.gateway.settings import CurrentSettings
from scrubjay.gateway.silence import shown_so_far, without_tokens
from scrubjay.store import chat_moves, drafts, outbox
from scrubjay.store.agents import AGENTS
from scrubjay.store.outbox import OUTBOX
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store, Tx

MIN_CHARS = 200  # a shorter reply arrives whole
POLL_SECONDS = 1.0  # seconds; and so does one that is done within this time
# How long a reply waits for its draft's last edit, if that node has died. No edit takes as long.
HANDOVER = timedelta(seconds=SEND_SECONDS + 5)


class PartialReply:
    """The text that the chat would get if the turn ended now."""

    def __init__(self) -> None:
        self._committed: dict[str, str] = {}
        self._message_id, self._deltas = "", list[str]()

    def add(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, DeltaEvent):
                if event.message_id != self._message_id:  # also when a model call is tried again
                    self._message_id, self._deltas = event.message_id, []
                self._deltas += [event.delta.text] if event.delta.kind == "text" else []
            elif isinstance(event, MessageEvent) and event.message.role == "assistant":
                self._committed[event.message.id], self._deltas = without_tokens(spoken_text(event.message)), []

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [*self._committed.values(), shown_so_far("".join(self._deltas))]))


class DraftWriter:
    def __init__(
        self,
        store: Store,
        settings: CurrentSettings,
        directory: AgentDirectory,
        inbox: Inbox,
        pool: AdapterPool,
        clock: Clock,
    ) -> None:
        self._settings, self._directory = settings, directory
        self._store, self._inbox, self._pool, self._clock = store, inbox, pool, clock

    async def follow(self, run: Run) -> None:
        """Returns when the run has ended."""
        reply, chat = PartialReply(), run.delivery

        async def read() -> None:
            async for batch in self._inbox.follow(self._store, run).batches():
                reply.add(batch)

        reading, draft, stored = asyncio.create_task(read()), None, False
        try:
            while not (await asyncio.wait([reading], timeout=POLL_SECONDS))[0]:
                if not (chat and chat.channel and run.options.stream_tokens) or len(text := reply.text) < MIN_CHARS:
                    continue
                # The run may have ended on another node, or while this one was stalled.
                if await self._is_withheld(run) or (stored and not await drafts.exists(self._store, run.id)):
                    break
                if not stored and await outbox.has_unsettled(self._store, f"{chat.channel}:{chat.to}"):
                    continue  # it would overtake an earlier reply
                if draft is None:
                    to = await chat_moves.current_id(self._store, chat.channel, chat.to or "")
                    draft = self._pool.draft(replace(chat, to=to), f"{run.id}:draft")
                await draft.show(text)
                if draft.message_id and not stored:
                    if not await self._store.write(partial(self._store_draft, run, chat, draft.message_id)):
                        break
                    stored = True
            await reading
        finally:
            await cancel_tasks([reading])
            if stored:
                await self._store.write(partial(self._hand_over, run))

    async def _is_withheld(self, run: Run) -> bool:
        """Whether the reply may not go out as it is. That can change during a turn, or its wait for approval."""
        agent = await AGENTS.get(self._store, run.agent_id)
        hooked = "message_sending" in self._directory.settings_of(agent).hooks
        return hooked or await access.is_blocked(self._store, self._settings(), run.request.sender)

    async def _store_draft(self, run: Run, chat: Delivery, message_id: str, tx: Tx) -> bool:
        """False if the run ended while the draft was being posted. Its reply is then a message of its own."""
        found = await RUNS.lock_if_exists(tx, run.id)
        if found and not found.finished:
            await drafts.save(tx, run.id, message_id)
            return True
        await outbox.post(tx, removal(run, chat, message_id, self._clock()))
        return False

    async def _hand_over(self, run: Run, tx: Tx) -> None:
        if await drafts.stop_editing(tx, run.id):
            return
        for item in await outbox.lock_unsettled_of_run(tx, run.id):
            if item.draft and item.epoch == 0:  # no send has been tried
                await OUTBOX.update(tx, replace(item, due_at=self._clock()))
                tx.notify(outbox.TOPIC)


def removal(run: Run, chat: Delivery, message_id: str, now: datetime) -> OutboxItem:
    return new_outbox_item("chat", chat, now, draft=message_id, run_id=run.id, audience=run.request.audience or OWNER)


class TakenDraft(NamedTuple):
    message_id: str
    free_at: datetime  # from when the outbox may replace it


async def take_draft(tx: Tx, run: Run, now: datetime) -> TakenDraft | None:
    """For the commit that ends a run."""
    found = await drafts.take(tx, run.id) if run.options.stream_tokens else None
    return TakenDraft(found.message_id, now + HANDOVER if found.editing else now) if found else None
