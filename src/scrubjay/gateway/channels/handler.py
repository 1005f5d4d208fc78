"""Turns a person's message into a turn. Its id is stored in the same commit, so a redelivery does nothing."""

import logging
import re
from datetime import datetime, timedelta
from itertools import groupby

from msgspec.structs import replace

from scrubjay.context.builder import ContextBuilder
from scrubjay.context.directory import AgentDirectory
from scrubjay.context.run_context import RunContext
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.crash import crash_point
from scrubjay.domain.deliveries import ChatLine
from scrubjay.domain.errors import Busy, ScrubjayError, TooMany, Unavailable
from scrubjay.domain.messages import Decider, Message, new_message
from scrubjay.domain.owner import is_for_owner
from scrubjay.domain.runs import ContextRequest, Delivery, Run, Sender, TurnOptions
from scrubjay.domain.scopes import OWNER, user_audience, user_of
from scrubjay.engine import history
from scrubjay.engine.engine import Engine
from scrubjay.engine.runs.approvals import decision
from scrubjay.gateway.channels import access, approvals, routing
from scrubjay.gateway.channels.adapter import Inbound
from scrubjay.gateway.channels.owner import is_owner
from scrubjay.gateway.schedule_log import request_dropped
from scrubjay.gateway.settings import GatewaySettings
from scrubjay.gateway.turns import enqueue
from scrubjay.store import channels, runs, scopes
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.runs import RUNS
from scrubjay.store.scopes import USERS
from scrubjay.store.sql import Store, Tx

log = logging.getLogger(__name__)

MAX_MERGED = 20
MAX_KEPT = 50  # messages that could not start a turn yet
MAX_RELISTED = 5  # approval requests

_COMMAND = re.compile(r"[/!](new|reset|stop)", re.IGNORECASE)


class MessageHandler:
    """Takes one message from its platform to the engine."""

    def __init__(
        self,
        store: Store,
        settings: GatewaySettings,
        contexts: ContextBuilder,
        directory: AgentDirectory,
        engine: Engine,
        account: str,
        message: Inbound,
        now: datetime,
    ) -> None:
        self._store, self._settings, self._engine = store, settings, engine
        self._contexts, self._directory = contexts, directory
        self._account, self._message, self._now = account, message, now
        self._channel = self._settings.channels[account]
        self._chat = Delivery("announce", message.chat_id, account, message.thread)
        self._id = f"{account}:{message.id}"
        self._session = routing.session_key(self._settings, account, message)
        self._user_id = routing.user_id(settings, account, message.sender_id)
        self._sender = Sender(
            *(account, message.sender_id, message.chat_id, message.kind == "direct", message.guild_id),
            user_id=self._user_id,
            name=message.sender_name,
        )

    async def receive(self) -> Run | None:
        """Returns the run that it started, if any. Raises only Unavailable, and then nothing was kept."""
        try:
            return await self._receive()
        except Unavailable:
            raise
        except Exception as error:
            # The platform would send the update again and again, and hold up every later one.
            log.error("%s could not be answered: %s", self._id, error, exc_info=not isinstance(error, ScrubjayError))
            await self._store.write(self._apologize)
            return None

    async def _receive(self) -> Run | None:
        store, message = self._store, self._message
        if await is_owner(store, self._account, self._channel, message.sender_id):
            self._sender = replace(self._sender, owner=True, user_id=None)
        level = await access.access_level(store, self._channel, self._sender)
        if level == "refused":
            # A direct chat's id can be the person's, and erasing a user doesn't reach the log.
            place = "a direct chat" if message.kind == "direct" else message.chat_id
            log.info("%s: a sender in %s is not allowed to write.", self._account, place)
            return None
        if await channels.was_seen(store, self._id):
            return None
        if level == "stranger":
            await store.write(self._pair)
            return None
        agent = await self._directory.find_or_default(store, routing.agent_for(self._settings, self._account, message))
        request = ContextRequest(
            agent.id, session_key=self._session, entry="channel", audience=self._audience, sender=self._sender
        )
        ctx = await self._contexts.build(store, request)
        changed = await ctx.hooks.call("message_received", ctx=ctx, text=message.text, message=message)
        if changed == "":
            return None
        if isinstance(changed, str):
            self._message = replace(message, text=changed)
        if self._command:
            await ctx.hooks.call("command", ctx=ctx, command=self._command)
        run = await store.write(lambda tx: self._accept(tx, ctx))
        crash_point("update_accepted")
        return run

    @property
    def _audience(self) -> str:
        return routing.audience(self._session, self._sender)

    @property
    def _addressed(self) -> bool:
        return self._message.kind == "direct" or self._message.mentioned or not self._channel.require_mention

    @property
    def _command(self) -> str | None:
        found = _COMMAND.fullmatch(self._message.text) if self._addressed else None
        return found[1].lower() if found else None

    async def _pair(self, tx: Tx) -> None:
        if await channels.is_new(tx, self._id, self._now):
            await access.ask_to_pair(tx, self._chat, self._message, user_audience(self._user_id), self._now)

    async def _apologize(self, tx: Tx) -> None:
        if await channels.is_new(tx, self._id, self._now) and self._addressed:
            await self._notify(tx, "Sorry, I could not take that message. The server's log has the cause.")

    async def _notify(self, tx: Tx, text: str) -> None:
        await access.send_notice(tx, self._chat, text, self._now, self._audience)

    async def _accept(self, tx: Tx, ctx: RunContext) -> Run | None:
        sender = self._sender
        if not await channels.is_new(tx, self._id, self._now):
            return None
        if not self._addressed:
            limit = self._channel.history_limit
            limit = self._channel.platform.history_limit if limit is None else limit
            await self._keep(tx, ctx, self._chat_backlog, limit)
            return None
        if sender.owner and sender.direct:
            await channels.set_route(tx, ctx.owner_id, self._account, sender.chat_id, sender.id)
        await self._note_name(tx)
        if sender.owner and (answer := approvals.parse_answer(self._message.text)):
            waiting, withdrawn = await approvals.open_questions(tx, self._chat, sender)
            if waiting or withdrawn or answer.code:
                return await self._answer(tx, answer, waiting, withdrawn)
        if self._command == "stop":
            await self._notify(tx, await self._stop(tx, ctx.conversation))
            return None
        if self._command:
            await self._notify(tx, await self._reset(tx, ctx, drop_backlog=True))
            return None
        if await self._was_idle(tx, ctx):
            await self._reset(tx, ctx, drop_backlog=False)
        return await self._start_turn(tx, ctx)

    async def _note_name(self, tx: Tx) -> None:
        user_id, name = self._sender.user_id, " ".join(self._sender.name.split())
        if user_id and name and not (user := await scopes.lock_user(tx, user_id)).name:
            await USERS.update(tx, replace(user, name=name))

    async def _answer(
        self, tx: Tx, answer: approvals.Answer, waiting: list[tuple[Run, str]], withdrawn: list[Run]
    ) -> Run | None:
        meant = [each for each in waiting if answer.code in (None, approvals.code_of(each[0]))]
        if not meant:
            await self._notify(
                tx, f"No request #{answer.code} is waiting." if answer.code else approvals.withdrawal(withdrawn[0])
            )
            return None
        # Other people decide when their requests arrive and go, so a bare answer could be taken for the wrong one.
        ambiguous = len(waiting) + len(withdrawn) > 1 and not all(is_for_owner(run.request) for run, _ in waiting)
        if ambiguous and not answer.code:
            await self._notify(tx, "I have sent you more than one request. Answer with the code of the one you mean.")
            for run, request_id in reversed(waiting[:MAX_RELISTED]):
                text = approvals.question(run, [await MESSAGES.get(tx, request_id)], with_code=True)
                await access.send_notice(tx, self._chat, text, self._now, run.request.audience or OWNER)
            return None
        asked, request_id = meant[0]
        await channels.drop_question(tx, asked.id)
        by = Decider("channel", f"{self._account}:{self._sender.id}")
        decisions = await decision(tx, request_id, answer.approve, answer.reason, by)
        request = replace(asked.request, conversation_id=asked.conversation_id, session_key=None)
        chat = self._chat if is_for_owner(asked.request) else None
        run = await enqueue(self._engine, tx, request, [decisions], chat, asked.options)
        to = run.delivery and run.delivery.to
        if to not in (self._chat.to, self._sender.id) and (to or not chat):
            await self._notify(tx, "Approved." if answer.approve else "Denied.")
        return run

    async def _unfinished(self, tx: Tx, conversation: Conversation) -> tuple[list[str], list[str]]:
        """The ids of the unfinished runs that the sender may end, and of those that they may not."""
        ids = await runs.unfinished_ids(tx, conversation)
        if self._sender.owner or user_of(conversation.audience):
            return ids, []
        senders = {id: (await RUNS.get(tx, id)).request.sender for id in ids}
        own = [id for id, by in senders.items() if by and (by.channel, by.id) == (self._account, self._sender.id)]
        return own, [id for id in ids if id not in own]

    async def _stop(self, tx: Tx, seen: Conversation | None) -> str:
        own, others = await self._unfinished(tx, await CONVERSATIONS.lock(tx, seen.id)) if seen else ([], [])
        if own and await self._engine.cancel_runs(tx, *own):
            return "Stopped."
        return "Only the person who asked, or my owner, can stop that." if others else "There is nothing to stop."

    async def _was_idle(self, tx: Tx, ctx: RunContext) -> bool:
        if (minutes := self._settings.sessions.idle_minutes) is None:
            return False
        before = await channels.touch_session(tx, self._audience, ctx.owner_id, self._session or "main", self._now)
        return before is not None and self._now - before >= timedelta(minutes=minutes)

    async def _start_turn(self, tx: Tx, ctx: RunContext) -> Run | None:
        pending = (await CONVERSATIONS.lock(tx, ctx.conversation.id)).pending if ctx.conversation else None
        if pending and not self._sender.owner and approvals.parse_answer(self._message.text):
            await self._notify(tx, f"You can't answer that request. {await self._waiting(tx, pending.message_id)}")
            return None
        try:
            async with tx.savepoint():
                earlier = await self._take_backlog(tx, ctx)
                # A turn has the least rights among those whose words it reads.
                alone = self._sender.direct or all(line.sender_id and not line.user_id for line in earlier)
                request = replace(ctx.request, sender=replace(self._sender, owner=self._sender.owner and alone))
                messages = _messages(earlier, self._line, ctx.timezone)
                joined = await self._join_queued_turn(tx, ctx, request, messages)
                options = TurnOptions(background=True, steer=not pending)  # or it is promised an answer of its own
                run = None if joined else await enqueue(self._engine, tx, request, messages, self._chat, options)
        except (Busy, TooMany):
            await self._notify(tx, "I am still busy. I will read that with your next message.")
            await self._keep(tx, ctx, self._own_backlog, MAX_KEPT)
            return None
        if pending:
            waiting = await self._waiting(tx, pending.message_id)
            await self._notify(tx, f"I will answer that once the open request is settled. {waiting}")
        return None if pending else run

    async def _waiting(self, tx: Tx, request_id: str) -> str:
        asking = await MESSAGES.get(tx, request_id)
        run = await RUNS.get(tx, asking.run_id or "")
        if not self._sender.owner:
            return await approvals.put_to_owner(tx, self._settings, run, [asking], self._now)
        await channels.note_question(tx, run.id, self._chat)
        return f"First I need your decision.\n\n{approvals.question(run, [asking])}"

    async def _join_queued_turn(
        self, tx: Tx, ctx: RunContext, request: ContextRequest, messages: list[Message]
    ) -> bool:
        """One person's messages that arrive during a turn get one answer together."""
        if ctx.conversation is None or not await runs.queue_of(tx, ctx.conversation.id):
            return False
        conversation = await CONVERSATIONS.lock(tx, ctx.conversation.id)
        queue = await runs.queue_of(tx, conversation.id)
        if not queue or queue[-1].node or conversation.session_key != self._session:
            return False
        run = await RUNS.lock(tx, queue[-1].run_id)
        alike = run.request.entry == "channel" and run.delivery == self._chat and not run.answers
        alike = alike and run.request.sender == request.sender
        if not alike or run.status != "created" or not 0 < len(run.inbox) < MAX_MERGED:
            return False
        return await RUNS.update(tx, replace(run, inbox=(*run.inbox, *messages)))

    @property
    def _chat_backlog(self) -> str:
        return self._session or f"{self._account}:{self._message.chat_id}"

    @property
    def _own_backlog(self) -> str:
        """What somebody asked in a group waits for their own next message, so that it never counts as another's."""
        return self._chat_backlog if self._sender.direct else f"{self._chat_backlog} {self._sender.id}"

    async def _take_backlog(self, tx: Tx, ctx: RunContext) -> list[ChatLine]:
        return await channels.take_chat_lines(tx, ctx.owner_id, self._audience, (self._chat_backlog, self._own_backlog))

    async def _keep(self, tx: Tx, ctx: RunContext, place: str, limit: int) -> None:
        if limit:
            await channels.hold_chat_line(tx, ctx.owner_id, self._audience, place, self._line, limit)

    @property
    def _line(self) -> ChatLine:
        message, text = self._message, self._message.text
        if message.attachments:
            text = f"{text}\n[Also sent, but not passed on to you: {', '.join(message.attachments)}]".lstrip()
        if message.kind != "direct":
            # Further lines are indented, so that nobody can write one that looks like somebody else's.
            name = " ".join(re.sub(r"[():\[\]]", " ", message.sender_name).split())
            text = f"{name} ({message.sender_id}): ".lstrip() + "\n  ".join(text.splitlines())
        return ChatLine(text, self._user_id, self._sender.user_id)

    async def _reset(self, tx: Tx, ctx: RunContext, *, drop_backlog: bool) -> str:
        """The old conversation stays listed, but loses its session key. The main session is emptied instead."""
        if ctx.conversation:
            conversation = await CONVERSATIONS.lock(tx, ctx.conversation.id)
            if (await self._unfinished(tx, conversation))[1]:
                return "Somebody else's request is still open here. Wait for it to end."
            if conversation.pending and drop_backlog:  # the messages that wait behind the request
                await self._engine.cancel_runs(tx, *[each.run_id for each in await runs.queue_of(tx, conversation.id)])
            if await runs.queue_of(tx, conversation.id):
                return "I am in the middle of a turn. Wait for it, or send `!stop` first."
            if conversation.is_default:
                await CONVERSATIONS.update(tx, replace(conversation, active_agent_id=None, stack=()))
                await history.reset(tx, conversation.id)
                if conversation.pending:
                    await request_dropped(tx, conversation.pending.run_id, self._now)
            else:
                await CONVERSATIONS.update(tx, replace(conversation, session_key=None))
                # Or the chat could still approve what it left behind.
                await self._engine.cancel_all(tx, conversation.id)
        if drop_backlog:
            await self._take_backlog(tx, ctx)
        return "This is a new conversation. What I keep in memory is still there."


def _messages(earlier: list[ChatLine], last: ChatLine, timezone: str) -> list[Message]:
    """A message for each stretch of lines by one sender."""
    lines = [*earlier, last]
    if earlier:
        lines[0] = replace(lines[0], text=f"[Earlier in this chat, not yet answered]\n{lines[0].text}")
        lines[-1] = replace(last, text=f"[The message to answer]\n{last.text}")
    return [
        new_message("user", "\n".join(line.text for line in stretch), sender_id=sender_id, timezone=timezone)
        for sender_id, stretch in groupby(lines, lambda line: line.sender_id)
    ]
