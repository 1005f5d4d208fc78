"""Turns a person's message into a turn. Its id is stored in the same commit, so a redelivery does nothing."""

import logging
import re
from datetime import datetime, timedelta

from msgspec.structs import replace

from scrubjay.context.builder import ContextBuilder
from scrubjay.context.directory import AgentDirectory
from scrubjay.context.run_context import RunContext
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.crash import crash_point
from scrubjay.domain.errors import ApprovalPending, Busy, ScrubjayError, TooMany, Unavailable
from scrubjay.domain.messages import Message, new_message
from scrubjay.domain.runs import ContextRequest, Delivery, Run, Sender
from scrubjay.engine import history
from scrubjay.engine.engine import Engine
from scrubjay.gateway.channels import access, approvals, routing
from scrubjay.gateway.channels.adapter import Inbound
from scrubjay.gateway.schedule_log import request_dropped
from scrubjay.gateway.settings import GatewaySettings
from scrubjay.gateway.turns import agent_or_default, enqueue
from scrubjay.store import channels, runs
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store, Tx

log = logging.getLogger(__name__)

MAX_MERGED = 20
MAX_KEPT = 50  # messages that could not start a turn yet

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
        sender = Sender(self._account, message.sender_id, message.chat_id, message.kind == "direct", message.guild_id)
        level = await access.access_level(store, self._channel, sender)
        if level == "refused":
            log.info("%s: %s in %s is not allowed to write.", self._account, message.sender_id, message.chat_id)
            return None
        if await channels.was_seen(store, self._id):
            return None
        if level == "stranger":
            await store.write(self._pair)
            return None
        agent = await agent_or_default(
            self._directory, store, routing.agent_for(self._settings, self._account, message)
        )
        request = ContextRequest(agent.id, session_key=self._session, entry="channel", sender=sender)
        ctx = await self._contexts.build(store, request)
        changed = await ctx.hooks.call("message_received", ctx=ctx, text=message.text, message=message)
        if changed == "":
            return None
        if isinstance(changed, str):
            self._message = replace(message, text=changed)
        if self._command:
            await ctx.hooks.call("command", ctx=ctx, command=self._command)
        run = await store.write(lambda tx: self._accept(tx, ctx, known=level == "known"))
        crash_point("update_accepted")
        return run

    @property
    def _addressed(self) -> bool:
        return self._message.kind == "direct" or self._message.mentioned or not self._channel.require_mention

    @property
    def _command(self) -> str | None:
        found = _COMMAND.fullmatch(self._message.text) if self._addressed else None
        return found[1].lower() if found else None

    async def _pair(self, tx: Tx) -> None:
        if await channels.is_new(tx, self._id, self._now):
            await access.ask_to_pair(tx, self._chat, self._message, self._now)

    async def _apologize(self, tx: Tx) -> None:
        if await channels.is_new(tx, self._id, self._now) and self._addressed:
            await self._notify(tx, "Sorry, I could not take that message. The server's log has the cause.")

    async def _notify(self, tx: Tx, text: str) -> None:
        await access.send_notice(tx, self._chat, text, self._now)

    async def _accept(self, tx: Tx, ctx: RunContext, *, known: bool) -> Run | None:
        if not await channels.is_new(tx, self._id, self._now):
            return None
        if not self._addressed:
            limit = self._channel.history_limit
            await self._keep(tx, ctx, self._channel.platform.history_limit if limit is None else limit)
            return None
        if known:
            await channels.set_route(tx, ctx.owner_id, self._account, self._message.chat_id, self._message.sender_id)
        if answered := await approvals.answer(tx, self._chat, self._message.sender_id, self._message.text):
            asked, decisions = answered
            request = replace(asked.request, conversation_id=asked.conversation_id, session_key=None)
            return await enqueue(self._engine, tx, request, [decisions], self._chat, asked.options)
        if self._command == "stop":
            stopped = ctx.conversation and await self._engine.cancel_all(tx, ctx.conversation.id)
            await self._notify(tx, "Stopped." if stopped else "There is nothing to stop.")
            return None
        if self._command:
            await channels.take_lines(tx, ctx.owner_id, self._backlog_key)
            await self._notify(tx, await self._reset(tx, ctx.conversation))
            return None
        if await self._was_idle(tx, ctx):
            await self._reset(tx, ctx.conversation)
        return await self._start_turn(tx, ctx)

    async def _was_idle(self, tx: Tx, ctx: RunContext) -> bool:
        if (minutes := self._settings.sessions.idle_minutes) is None:
            return False
        before = await channels.touch_session(tx, ctx.scope.audience, ctx.owner_id, self._session or "main", self._now)
        return before is not None and self._now - before >= timedelta(minutes=minutes)

    async def _start_turn(self, tx: Tx, ctx: RunContext) -> Run | None:
        try:
            async with tx.savepoint():
                earlier = await channels.take_lines(tx, ctx.owner_id, self._backlog_key)
                heading = ["[Earlier in this chat, not yet answered]", *earlier, "[The message to answer]"]
                text = "\n".join([*heading, self._line] if earlier else [self._line])
                message = new_message("user", text, sender_id=f"{self._channel.kind}:{self._message.sender_id}")
                if await self._join_queued_turn(tx, ctx, message):
                    return None
                return await enqueue(self._engine, tx, ctx.request, [message], self._chat)
        except ApprovalPending as pending:
            question = await approvals.ask_again(tx, self._chat, pending.request_id)
            await self._notify(
                tx, f"I will read that with your next message. First I need your decision.\n\n{question}"
            )
        except (Busy, TooMany):
            await self._notify(tx, "I am still busy. I will read that with your next message.")
        await self._keep(tx, ctx, MAX_KEPT)
        return None

    async def _join_queued_turn(self, tx: Tx, ctx: RunContext, message: Message) -> bool:
        """Messages that arrive during a turn get one answer together."""
        if ctx.conversation is None or len(await runs.queue_of(tx, ctx.conversation.id)) < 2:
            return False
        conversation = await CONVERSATIONS.lock(tx, ctx.conversation.id)
        queue = await runs.queue_of(tx, conversation.id)
        if len(queue) < 2 or queue[-1].node or conversation.session_key != self._session:
            return False
        run = await RUNS.lock(tx, queue[-1].run_id)
        alike = run.request.entry == "channel" and run.delivery == self._chat and not run.answers
        if not alike or run.status != "created" or not 0 < len(run.inbox) < MAX_MERGED:
            return False
        return await RUNS.update(tx, replace(run, inbox=(*run.inbox, message)))

    @property
    def _backlog_key(self) -> str:
        return self._session or f"{self._account}:{self._message.chat_id}"

    async def _keep(self, tx: Tx, ctx: RunContext, limit: int) -> None:
        if limit:
            await channels.hold_line(tx, ctx.owner_id, self._backlog_key, self._line, keep=limit)

    @property
    def _line(self) -> str:
        message = self._message
        text = message.text
        if message.attachments:
            text = f"{text}\n[Also sent, but not passed on to you: {', '.join(message.attachments)}]".lstrip()
        if message.kind == "direct":
            return text
        # Further lines are indented, so that nobody can write one that looks like somebody else's.
        name = " ".join(re.sub(r"[():\[\]]", " ", message.sender_name).split())
        return f"{name} ({message.sender_id}): ".lstrip() + "\n  ".join(text.splitlines())

    async def _reset(self, tx: Tx, seen: Conversation | None) -> str:
        """The old conversation stays listed, but loses its session key. The main session is emptied instead."""
        if seen:
            conversation = await CONVERSATIONS.lock(tx, seen.id)
            if await runs.queue_of(tx, conversation.id):
                return "I am in the middle of a turn. Wait for it, or send `!stop` first."
            if conversation.is_default:
                await CONVERSATIONS.update(tx, replace(conversation, active_agent_id=None, stack=()))
                await history.reset(tx, conversation.id)
                if conversation.pending:
                    await request_dropped(tx, conversation.pending.run_id, self._now)
            else:
                await CONVERSATIONS.update(tx, replace(conversation, session_key=None))
                await self._engine.cancel_all(
                    tx, conversation.id
                )  # or the chat could still approve what it left behind
        return "This is a new conversation. What I keep in memory is still there."
