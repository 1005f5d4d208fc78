"""One atomic change to a run and its conversation."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from scrubjay.domain.attachments import detach
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.events import DeltaEvent, MessageEvent, aspects
from scrubjay.domain.messages import Message
from scrubjay.domain.records import now
from scrubjay.domain.runs import Run
from scrubjay.store import attachments, events, messages, prompts, runs
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Tx

# Streamed deltas are numbered before they are stored, so a takeover skips more numbers than can have been used.
SEQ_JUMP = 1_000_000_000


class Superseded(Exception):
    """The run was cancelled, deleted or taken over, so its former holder can commit nothing."""


class ForgottenSinceCommit(Exception):
    """Something was forgotten since the run's last commit, so what it has made since was not stored."""


class Commit:
    """The caller has locked `conversation`. Change it and `run` here, then `save`."""

    def __init__(self, tx: Tx, conversation: Conversation, run: Run, deltas: Sequence[DeltaEvent] = ()) -> None:
        self.tx, self.conversation = tx, conversation
        self.run = replace(run, last_seq=deltas[-1].seq) if deltas else run
        self.message_events: list[MessageEvent] = []
        self.forgotten = conversation.forgotten
        self._deltas, self._stored, self._epoch = deltas, conversation, run.epoch

    def change_run(self, **fields: Any) -> None:
        self.run = replace(self.run, **fields)

    def change_conversation(self, **fields: Any) -> None:
        self.conversation = replace(self.conversation, **fields)

    def skip_unstored_deltas(self) -> None:
        if self.run.options.stream_tokens and self.run.status == "running":
            self.change_run(last_seq=self.run.last_seq + SEQ_JUMP)

    async def append(
        self, new: Sequence[Message], *, publish: bool = False, in_window: bool = True, streamed: Collection[str] = ()
    ) -> list[int]:
        """Adds messages to the log. With `publish`, followers get them too, and have seen the `streamed` aspects."""
        speaker_id = self.run.speaker_id or self.conversation.speaker_id
        ids = {"conversation_id": self.conversation.id, "run_id": self.run.id}
        new, files = detach([replace(message, agent_id=message.agent_id or speaker_id, **ids) for message in new])
        for message in new if publish else ():
            for aspect in aspects(message):
                self.change_run(last_seq=self.run.last_seq + 1)
                spoken = aspect == "calls" and "speech" in streamed
                self.message_events.append(MessageEvent(self.run.last_seq, message, aspect, aspect in streamed, spoken))
        return await messages.append(self.tx, self.conversation, new, in_window=in_window, files=files) if new else []

    async def admit(self, count: int | None = None, *, in_window: bool = True) -> None:
        """Moves input from the run's inbox to the history: all of it, or the first `count` messages."""
        inbox, moment = self.run.inbox, now()
        if entering := inbox[:count]:
            await self.append([replace(message, created_at=moment) for message in entering], in_window=in_window)
            if any(file.unshown for message in entering for file in message.files):
                self.change_conversation(has_long_documents=True)
            self.change_run(inbox=inbox[len(entering) :])

    async def evict(self, message_ids: Sequence[str]) -> None:
        if message_ids:
            self.conversation = self._stored = await messages.evict(self.tx, self.conversation, message_ids)

    async def forget(self, message_ids: Sequence[str]) -> None:
        """Evicts messages that may have shown the model its memory, which must then be rendered afresh."""
        await self.evict(message_ids)
        await prompts.drop_views(self.tx, self.conversation.id)

    async def empty_window(self) -> None:
        await self.forget([message.id for message in await messages.in_window(self.tx, self.conversation.id)])

    async def save(self) -> None:
        self.change_run(epoch=self._epoch + 1)
        if not await runs.update_fenced(self.tx, self.run, self._epoch):
            raise Superseded
        self._save_rest()

    async def save_new(self) -> None:
        inbox, files = detach(self.run.inbox)
        if files:
            self.change_run(inbox=tuple(inbox))
        RUNS.insert_later(self.tx, self.run)
        self._save_rest()
        if files:
            await attachments.keep_waiting(self.tx, self.conversation.scope, self.run.id, files)

    def _save_rest(self) -> None:
        if self.conversation is not self._stored:
            CONVERSATIONS.update_later(self.tx, self.conversation)
        events.append(self.tx, self.run.id, self._deltas, self.message_events)
