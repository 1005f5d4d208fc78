"""Starts a chat's turn, with all that waited for it, or else keeps the message for a later one."""

from msgspec.structs import replace

from scrubjay.context.run_context import RunContext
from scrubjay.domain.attachments import detach
from scrubjay.domain.deliveries import ChatLine
from scrubjay.domain.errors import Busy, TooMany
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import ContextRequest, Run, TurnOptions
from scrubjay.engine.engine import Engine
from scrubjay.gateway.channels import announcements, approvals
from scrubjay.gateway.channels.arrival import Arrival
from scrubjay.gateway.channels.content import Content, to_messages
from scrubjay.gateway.channels.notices import send_notice
from scrubjay.gateway.turns import enqueue
from scrubjay.store import attachments, backlog, channels, runs
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Tx

MAX_MERGED = 20
MAX_KEPT = 50  # messages that could not start a turn yet


class ChatTurn:
    def __init__(self, tx: Tx, engine: Engine, ctx: RunContext, arrival: Arrival) -> None:
        self._tx, self._engine, self._ctx, self._arrival = tx, engine, ctx, arrival
        self._chat_backlog = place = arrival.session or f"{arrival.account}:{arrival.sender.chat_id}"
        # What somebody asked in a group waits for their own next message, so that it never counts as another's.
        self._own_backlog = place if arrival.sender.direct else f"{place} {arrival.sender.id}"

    async def keep_as_context(self, line: ChatLine) -> None:
        await self._keep(line, self._chat_backlog, self._arrival.history_limit)

    async def drop_what_waits(self) -> None:
        await self._take_backlog()
        await announcements.take_unread(self._tx, self._arrival)

    async def start(self, content: Content, *, was_reset: bool, stream: bool) -> Run | None:
        """Returns the run, unless the message has to wait."""
        tx, ctx, arrival, sender = self._tx, self._ctx, self._arrival, self._arrival.sender
        pending = (await CONVERSATIONS.lock(tx, ctx.conversation.id)).pending if ctx.conversation else None
        answer = approvals.parse_answer(arrival.typed)
        if pending and not sender.owner and answer and not answer.casual:
            await self._tell_waiting("You can't answer that request.", pending.message_id)
            return None
        try:
            async with tx.savepoint():
                earlier = await self._take_backlog()
                # A turn has the least rights among those whose words it reads.
                alone = sender.direct or all(line.sender_id and not line.user_id for line in earlier)
                owner = sender.owner and alone and not content.quotes_others
                request = replace(ctx.request, sender=replace(sender, owner=owner))
                kept = ctx.conversation.id if ctx.conversation and not was_reset else None
                messages = await announcements.as_input(tx, arrival, kept, ctx.timezone)
                messages += to_messages(earlier, content.line, ctx.timezone)
                joined = await self._join_queued_turn(request, messages)
                # Behind a request it doesn't steer, as it is promised an answer of its own.
                options = TurnOptions(background=True, steer=not pending, stream_tokens=stream and not pending)
                run = None if joined else await enqueue(self._engine, tx, request, messages, arrival.chat, options)
        except (Busy, TooMany):
            await arrival.notify(tx, "I am still busy. I will read that with your next message.")
            await self._keep(content.line, self._own_backlog, MAX_KEPT)
            return None
        if pending:
            await self._tell_waiting("I will answer that once the open request is settled.", pending.message_id)
        return None if pending else run

    async def _tell_waiting(self, opening: str, request_id: str) -> None:
        tx, arrival = self._tx, self._arrival
        asking = await MESSAGES.get(tx, request_id)
        run = await RUNS.get(tx, asking.run_id or "")
        if not arrival.sender.owner:
            asked = await approvals.put_to_owner(tx, arrival.settings, run, [asking], arrival.now)
            await arrival.notify(tx, f"{opening} {asked}")
            return
        await channels.note_question(tx, run.id, arrival.chat)
        text = f"{opening} First I need your decision.\n\n{approvals.question(run, [asking])}"
        await send_notice(tx, arrival.chat, text, arrival.now, arrival.audience, approvals.buttons(run))

    async def _join_queued_turn(self, request: ContextRequest, messages: list[Message]) -> bool:
        """One person's messages that arrive during a turn get one answer together."""
        tx, seen = self._tx, self._ctx.conversation
        if seen is None or not await runs.queue_of(tx, seen.id):
            return False
        conversation = await CONVERSATIONS.lock(tx, seen.id)
        queue = await runs.queue_of(tx, conversation.id)
        if not queue or queue[-1].node or conversation.session_key != self._arrival.session:
            return False
        run = await RUNS.lock(tx, queue[-1].run_id)
        alike = run.request.entry == "channel" and run.delivery == self._arrival.chat and not run.answers
        alike = alike and run.request.sender == request.sender
        if not alike or run.status != "created" or not 0 < len(run.inbox) < MAX_MERGED:
            return False
        stored, files = detach(messages)
        await attachments.keep_waiting(tx, conversation.scope, run.id, files)
        return await RUNS.update(tx, replace(run, inbox=(*run.inbox, *stored)))

    async def _take_backlog(self) -> list[ChatLine]:
        places = (self._chat_backlog, self._own_backlog)
        return await backlog.take_chat_lines(self._tx, self._ctx.owner_id, self._arrival.audience, places)

    async def _keep(self, line: ChatLine, place: str, limit: int) -> None:
        if limit:
            await backlog.hold_chat_line(self._tx, self._ctx.owner_id, self._arrival.audience, place, line, limit)
