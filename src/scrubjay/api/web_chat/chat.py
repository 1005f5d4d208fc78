"""A page's chat as the caller may see it: its messages, the turn that is under way, and the calls that wait."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, TypedDict

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.api.auth.access_tokens.message_filter import MessageFilter
from scrubjay.api.chats import chat_conversation, waiting_message
from scrubjay.api.routing import Call
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import Run
from scrubjay.store import message_pages, runs
from scrubjay.store.agents import AGENTS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.paging import Page
from scrubjay.store.runs import RUNS

DEFAULT_TURNS = 100

Turns = Annotated[int, Meta(ge=1, le=1000)]


def _is_shown(message: Message) -> bool:
    if message.role == "user":
        return message.origin is None
    return message.origin == "move" or message.role in ("assistant", "tool", "approval")


@dataclass(frozen=True, slots=True)
class Transcript:
    messages: list[Message]  # oldest first
    run: Run | None  # the newest

    @property
    def settled(self) -> list[Message]:
        """Without the output of an unfinished run, which a follower gets as events."""
        if self.run is None or self.run.finished:
            return self.messages
        return [each for each in self.messages if each.run_id != self.run.id or each.role in ("user", "approval")]


class CancelledJson(TypedDict):
    run_ids: Sequence[str]


@dataclass(frozen=True, slots=True)
class Chat:
    call: Call
    agent_id: str
    conversation: Conversation | None  # None until its first message

    @classmethod
    async def find(cls, call: Call, agent_id: str, chat_id: str) -> "Chat":
        agent = await AGENTS.get(call.store, agent_id)
        return cls(call, agent.id, await chat_conversation(call, agent.id, chat_id))

    @property
    def may_approve(self) -> bool:
        return self.call.caller.may(self.agent_id, "approve")

    @property
    def may_read(self) -> bool:
        return self.call.caller.may(self.agent_id, "read_messages")

    def _visible(self, messages: Sequence[Message]) -> list[Message]:
        token = self.call.caller.token
        return list(filter(_is_shown, MessageFilter(token).messages(messages) if token else messages))

    async def waiting(self) -> Message | None:
        return await waiting_message(self.call, self.conversation)

    async def transcript(self, turns: int = DEFAULT_TURNS) -> Transcript:
        """The newest turns, with input that still waits in the queue."""
        if self.conversation is None:
            return Transcript([], None)
        store, sources = self.call.store, message_pages.of_conversation(self.conversation.id)
        active = await runs.unfinished(store, "conversation_id", self.conversation.id)
        found: list[Message] = []
        async for batch in message_pages.walk(store, sources, message_pages.only(store), Page(limit=50, order="desc")):
            found += self._visible(batch)
            if sum(message.role == "user" for message in found) >= turns:
                break
        logged = {message.id for message in found}
        queued = [replace(each, run_id=run.id) for run in active for each in run.inbox if each.id not in logged]
        messages = [*reversed(found), *self._visible(queued)]
        starts = [index for index, message in enumerate(messages) if message.role == "user"]
        last_id = next((message.run_id for message in found if message.run_id), None)
        run = active[-1] if active else await RUNS.find(store, last_id) if last_id else None
        if run and run.stop_reason == "requires_approval":  # a reset closes its calls, and leaves it as it is
            run = run if (await CONVERSATIONS.get(store, run.conversation_id)).pending else None
        if run and self.call.caller.token:
            run = MessageFilter.run(run)
        return Transcript(messages[starts[-turns] :] if len(starts) >= turns else messages, run)

    async def cancel(self) -> CancelledJson:
        """It is no error if nothing is running."""
        if (conversation := self.conversation) is None:
            return {"run_ids": []}
        ended = await self.call.store.write(lambda tx: self.call.node.engine.cancel_all(tx, conversation.id))
        return {"run_ids": [run.id for run in ended]}


def check_all_answered(asked: Message, answered: Collection[str]) -> None:
    missing = [f"{call.name} ({call.id})" for call in asked.calls if call.id in {*asked.awaiting} - {*answered}]
    if missing:
        raise Invalid(f"The calls of one step are answered together. These have no answer yet: {', '.join(missing)}.")
