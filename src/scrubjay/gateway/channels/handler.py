"""Takes a person's message from its platform to the engine.

Its id is stored in the commit that acts on it, so a redelivery does nothing.
"""

import logging
from datetime import datetime
from functools import partial

from msgspec.structs import replace

from scrubjay.context.builder import ContextBuilder
from scrubjay.context.directory import AgentDirectory
from scrubjay.context.run_context import RunContext
from scrubjay.domain.crash import crash_point
from scrubjay.domain.errors import ScrubjayError, Unavailable
from scrubjay.domain.runs import ContextRequest, Run
from scrubjay.domain.scopes import user_audience
from scrubjay.engine.attachments import AttachmentReader
from scrubjay.engine.engine import Engine
from scrubjay.gateway.channels import access, approvals, moves, routing, sessions
from scrubjay.gateway.channels.adapter import Inbound
from scrubjay.gateway.channels.answers import OwnersAnswer
from scrubjay.gateway.channels.arrival import Arrival, identify
from scrubjay.gateway.channels.chat_turn import ChatTurn
from scrubjay.gateway.channels.command_list import parse_command
from scrubjay.gateway.channels.commands import ChatCommands, CommandCall
from scrubjay.gateway.channels.content import Content, ContentReader
from scrubjay.gateway.channels.markup.tree import escaped
from scrubjay.gateway.channels.pairing import ask_to_pair
from scrubjay.gateway.settings import CurrentSettings
from scrubjay.store import channels, scopes
from scrubjay.store.scopes import USERS
from scrubjay.store.sql import Store, Tx

log = logging.getLogger(__name__)

_NO_TEXT = "[no text]"  # what a hook is given for a bare file or forward, as its answer "" would drop the message
_SESSION_COMMANDS = ("new", "reset", "stop")


class MessageHandler:
    def __init__(
        self,
        store: Store,
        settings: CurrentSettings,
        contexts: ContextBuilder,
        directory: AgentDirectory,
        engine: Engine,
        attachments: AttachmentReader,
        commands: ChatCommands,
    ) -> None:
        self._store, self._settings, self._engine = store, settings, engine
        self._contexts, self._directory = contexts, directory
        self._attachments, self._commands = attachments, commands

    async def receive(self, account: str, message: Inbound, now: datetime) -> Run | None:
        """Returns the run that it started, if any. Raises only Unavailable, and then nothing was kept."""
        settings = self._settings()
        if new_id := message.moved_to:
            await self._store.write(lambda tx: moves.follow(tx, settings, account, message.chat_id, new_id))
            return None
        arrival = await identify(self._store, settings, account, message, now)
        try:
            return await self._receive(arrival)
        except Unavailable:
            raise
        except Exception as error:
            # The platform would send the update again and again, and hold up every later one.
            log.error("%s could not be answered: %s", arrival.id, error, exc_info=not isinstance(error, ScrubjayError))
            await self._store.write(partial(_apologize, arrival))
            return None

    async def _receive(self, arrival: Arrival) -> Run | None:
        store = self._store
        level = await access.access_level(store, arrival.channel, arrival.sender)
        if level == "refused":
            # A direct chat's id can be the person's, and erasing a user doesn't reach the log.
            place = "a direct chat" if arrival.sender.direct else arrival.message.chat_id
            log.info("%s: a sender in %s is not allowed to write.", arrival.account, place)
            return None
        if await channels.was_seen(store, arrival.id):
            return None
        if level == "stranger":
            await store.write(partial(_pair, arrival))
            return None
        if arrival.message.press:
            run = await store.write(partial(self._press, arrival))
            if arrival.sender.owner:
                await arrival.message.press.remove_buttons()
            return run
        if not (arrival.addressed or arrival.history_limit):
            return None
        name = routing.agent_for(arrival.settings, arrival.account, arrival.message, arrival.chat_ids)
        agent = await self._directory.find_or_default(store, name)
        request = ContextRequest(
            agent.id, session_key=arrival.session, entry="channel", audience=arrival.audience, sender=arrival.sender
        )
        # A command needs no model, and may be how the owner replaces one that is gone.
        ctx = await self._contexts.build(store, request, need_model=not parse_command(arrival.typed))
        if (hooked := await _hooked(ctx, arrival)) is None:
            return None
        if command := parse_command(hooked.typed):
            await self._command(ctx, hooked, *command)
            return None
        content = await ContentReader(self._attachments, ctx, hooked).read()
        if not (content.line.text or content.line.parts):
            return None
        # Only a draft needs the tokens, and it would show them before such a hook has seen the whole reply.
        stream = "message_sending" not in self._directory.settings_of(agent).hooks
        run = await store.write(partial(self._accept, ctx, hooked, content, stream))
        crash_point("update_accepted")
        return run

    async def _press(self, arrival: Arrival, tx: Tx) -> Run | None:
        if not await channels.is_new(tx, arrival.id, arrival.now):
            return None
        answer = approvals.parse_answer(arrival.message.text)
        if not (arrival.sender.owner and answer and answer.code):
            await arrival.notify(tx, "Only my owner can answer that request.")
            return None
        questions = await approvals.open_questions(tx, arrival.chat, arrival.sender)
        return await OwnersAnswer(tx, arrival, *questions).take(self._engine, answer)

    async def _command(self, ctx: RunContext, arrival: Arrival, name: str, argument: str) -> None:
        await ctx.hooks.call("command", ctx=ctx, command=name)

        async def accept(tx: Tx) -> bool:
            if not await channels.is_new(tx, arrival.id, arrival.now):
                return False
            await _note_sender(tx, ctx, arrival)
            if name in _SESSION_COMMANDS:
                await arrival.notify(tx, await self._change_session(tx, ctx, arrival, name))
            return True

        if await self._store.write(accept) and name not in _SESSION_COMMANDS:
            prefix = arrival.channel.platform.command_prefix
            await self._commands.run(CommandCall(name, argument, ctx, arrival.sender, arrival.chat, prefix))

    async def _change_session(self, tx: Tx, ctx: RunContext, arrival: Arrival, command: str) -> str:
        engine, conversation = self._engine, ctx.conversation
        if command == "stop":
            return await sessions.stop(tx, engine, arrival, conversation)
        if conversation and (refusal := await sessions.reset(tx, engine, arrival, conversation, asked=True)):
            return refusal
        await ChatTurn(tx, engine, ctx, arrival).drop_what_waits()
        return "This is a new conversation. What I keep in memory is still there."

    async def _accept(self, ctx: RunContext, arrival: Arrival, content: Content, stream: bool, tx: Tx) -> Run | None:
        if not await channels.is_new(tx, arrival.id, arrival.now):
            return None
        turn, conversation = ChatTurn(tx, self._engine, ctx, arrival), ctx.conversation
        if not arrival.addressed:
            await turn.keep_as_context(content.line)
            return None
        await _note_sender(tx, ctx, arrival)
        # An answer has no place for a file, which would be lost.
        if arrival.sender.owner and not arrival.message.files and (given := approvals.parse_answer(arrival.typed)):
            owners = OwnersAnswer(tx, arrival, *await approvals.open_questions(tx, arrival.chat, arrival.sender))
            if answer := await owners.understood(given, conversation.id if conversation else None):
                return await owners.take(self._engine, answer)
        if content.problems:
            await arrival.notify(tx, escaped("\n".join(dict.fromkeys(content.problems))))
        was_reset = False
        if await sessions.was_idle(tx, arrival, ctx.owner_id) and conversation:
            was_reset = not await sessions.reset(tx, self._engine, arrival, conversation, asked=False)
        return await turn.start(content, was_reset=was_reset, stream=stream)


async def _hooked(ctx: RunContext, arrival: Arrival) -> Arrival | None:
    """With the text that the hooks have left. None if they drop the message."""
    message = arrival.message
    changed = await ctx.hooks.call("message_received", ctx=ctx, text=message.text or _NO_TEXT, message=message)
    if changed in (None, _NO_TEXT):
        return arrival
    return arrival.with_text(changed) if changed else None


async def _pair(arrival: Arrival, tx: Tx) -> None:
    if await channels.is_new(tx, arrival.id, arrival.now):
        await ask_to_pair(tx, arrival.chat, arrival.message, user_audience(arrival.user_id), arrival.now)


async def _apologize(arrival: Arrival, tx: Tx) -> None:
    if await channels.is_new(tx, arrival.id, arrival.now) and arrival.addressed:
        await arrival.notify(tx, "Sorry, I could not take that message. The server's log has the cause.")


async def _note_sender(tx: Tx, ctx: RunContext, arrival: Arrival) -> None:
    """Notes where the owner can be reached, or a user's name."""
    sender, name = arrival.sender, " ".join(arrival.sender.name.split())
    if sender.owner and sender.direct:
        await channels.set_route(tx, ctx.owner_id, arrival.account, sender.chat_id, sender.id)
    if sender.user_id and name and not (user := await scopes.lock_user(tx, sender.user_id)).name:
        await USERS.update(tx, replace(user, name=name))
