"""Answers the commands that show or change what the agent holds. Each reaches only its own chat's scope."""

import asyncio
import hashlib
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from scrubjay.agents.lifecycle import update_agent
from scrubjay.agents.model_lookup import ModelUpdate
from scrubjay.context.budgets import Budgets
from scrubjay.context.builder import ContextBuilder
from scrubjay.context.directory import AgentDirectory
from scrubjay.context.run_context import RunContext
from scrubjay.domain.deliveries import new_outbox_item
from scrubjay.domain.errors import Busy, Conflict, Invalid, ModelError, NotFound, ScrubjayError
from scrubjay.domain.runs import Delivery, Sender
from scrubjay.domain.scopes import OWNER
from scrubjay.domain.spending import payer_of
from scrubjay.engine import history
from scrubjay.engine.loop.prompt_builder import PromptSources
from scrubjay.gateway.background import Clock, cancel_tasks
from scrubjay.gateway.channels.command_list import COMMANDS, busy_notice
from scrubjay.memory.forgetting.erase import forget_matches
from scrubjay.memory.forgetting.search import Match, find_in_scopes
from scrubjay.memory.search.engine import Search
from scrubjay.store import audiences, facts, outbox, runs, schedules, scoped_blocks, scopes, spending
from scrubjay.store.agents import AGENTS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.sql import Store, Tx

log = logging.getLogger(__name__)

MAX_FACTS_SHOWN = 30
MAX_MATCHES_SHOWN = 10
MAX_MATCHES = 200
MAX_QUERY_CHARS = 1000
_SNIPPET_CHARS = 160
_GRACE_SECONDS = 2

OWNER_ONLY = "Only my owner can do that."
FAILED = "Sorry, that did not work. The server's log has the cause."

_CONFIRMED = re.compile(r"#([0-9a-f]{6}) (.+)")


@dataclass(frozen=True, slots=True)
class CommandCall:
    name: str
    argument: str
    ctx: RunContext
    sender: Sender
    chat: Delivery
    prefix: str  # with which commands are typed on this platform

    @property
    def is_alone(self) -> bool:
        """Whether the scope is the sender's own, and only they read the answer."""
        return self.sender.direct and (self.sender.owner or self.ctx.scope.audience != OWNER)

    @property
    def may_change(self) -> bool:
        return self.sender.owner or self.is_alone


class ChatCommands:
    def __init__(
        self,
        store: Store,
        contexts: ContextBuilder,
        directory: AgentDirectory,
        budgets: Budgets,
        prompts: PromptSources,
        search: Search,
        clock: Clock,
    ) -> None:
        self._store, self._contexts, self._directory, self._clock = store, contexts, directory, clock
        self._budgets, self._prompts, self._search = budgets, prompts, search
        self._running: set[asyncio.Task[None]] = set()
        self._handlers: dict[str, Callable[[CommandCall], Awaitable[str]]] = {
            "help": self._help,
            "status": self._status,
            "model": self._model,
            "memory": self._memory,
            "forget": self._forget,
            "compact": self._compact,
        }

    async def run(self, call: CommandCall) -> None:
        """Returns once the answer is in the outbox, unless it needs a model: the channel's other chats can't wait."""
        if call.name != "compact":
            await self._answer(call)
            return
        task = asyncio.create_task(self._answer(call))
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def close(self) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=_GRACE_SECONDS)
        await cancel_tasks(self._running)

    async def _answer(self, call: CommandCall) -> None:
        try:
            text = await self._handlers[call.name](call)
        except Busy:
            text = busy_notice(call.prefix)
        except (Invalid, NotFound, Conflict) as error:
            text = str(error) if call.is_alone and call.sender.owner else self._withheld(call, error)
        except Exception as error:
            text = self._withheld(call, error)
        # It names the agent, so that it passes the agent's hooks as anything else from its memory would.
        agent_id, audience = call.ctx.owner_id, call.ctx.scope.audience
        item = new_outbox_item("chat", call.chat, self._clock(), text=text, agent_id=agent_id, audience=audience)
        await self._store.write(partial(outbox.post, item=item))

    @staticmethod
    def _withheld(call: CommandCall, error: Exception) -> str:
        """An error's own text may name hosts or accounts."""
        log.error("The command %s failed: %s", call.name, error, exc_info=not isinstance(error, ScrubjayError))
        return "The model did not answer, so nothing has changed." if isinstance(error, ModelError) else FAILED

    async def _help(self, call: CommandCall) -> str:
        lines = [
            f"- `{f'{call.prefix}{name} {each.argument.upper()}'.strip()}`: {each.description}"
            for name, each in COMMANDS.items()
        ]
        return "\n".join(["Write to me as you would to a person, or send a command:", *lines])

    async def _status(self, call: CommandCall) -> str:
        ctx, conversation = call.ctx, call.ctx.conversation
        lines = [f"Agent: {ctx.agent.name}", f"Model: `{ctx.model}`"]
        if call.sender.direct and not call.is_alone:  # the conversation is the owner's
            return _bullets(lines)
        if conversation is None:
            lines.append("Context: empty")
        else:
            used = (await history.preview_prompt(self._store, self._prompts, ctx)).draft.tokens
            lines.append(f"Context: about {used:,} of {ctx.context_window:,} tokens")
        turns = len(await runs.queue_of(self._store, conversation.id)) if conversation else 0
        if conversation and conversation.pending:
            lines.append("Now: waiting for an approval")
        else:
            lines.append(f"Now: working, with {turns - 1} more waiting" if turns else "Now: idle")
        reminders = await schedules.reminders_of(self._store, ctx.owner_id, ctx.scope.audience)
        return _bullets([*lines, f"Reminders: {len(reminders)}"])

    async def _model(self, call: CommandCall) -> str:
        ctx = call.ctx
        if not call.argument:
            how = f" Change it with `{call.prefix}model NAME`." if call.sender.owner else ""
            return f"The model is `{ctx.model}`.{how}"
        if not call.sender.owner:
            return OWNER_ONLY
        try:  # as for any turn that names a model, so aliases and the config's allowlist apply
            chosen = await self._contexts.build(self._store, replace(ctx.request, requested_model=call.argument))
            await ctx.models.resolve(chosen.model)
        except (Invalid, NotFound):
            if call.is_alone:
                raise
            return "I can't use that model. Try it in our direct chat to see why."
        update = ModelUpdate(chosen.model)
        await self._budgets.check_settings(update.applied_to(ctx.agent))

        async def change(tx: Tx) -> None:
            if ctx.conversation and ctx.conversation.model:  # it would hide the agent's
                conversation = await CONVERSATIONS.lock(tx, ctx.conversation.id)
                await CONVERSATIONS.update(tx, replace(conversation, model=None, context_window=None))
            await update_agent(tx, update.applied_to(await AGENTS.lock(tx, ctx.agent.id)))

        await self._store.write(change)
        settings = self._directory.settings_of(ctx.agent)
        configured = settings.name and "model" in settings.keys.own
        until = " The config names a model too, which comes back at the next restart." if configured else ""
        return f"The model is now `{chosen.model}`, in all of my chats.{until}"

    async def _memory(self, call: CommandCall) -> str:
        scope = call.ctx.scope
        if scope.audience == OWNER and not call.is_alone:
            return OWNER_ONLY
        blocks = await scoped_blocks.visible(self._store, scope, call.ctx.agent.id)
        # The others are the owner's instructions, which are for the model to read.
        own = [each for each in blocks if each.value.strip() and (scope.audience == OWNER or each.scope_id)]
        topic = call.argument.casefold()
        sections = [
            f"**{each.label}**\n{each.value.strip()}"
            for each in own
            if topic in f"{each.label} {each.value}".casefold()
        ]
        current = [each for each in await facts.of_scopes(self._store, scope.readable_ids) if each.current]
        held = [each.text for each in current if topic in f"{each.topic} {each.text}".casefold()]
        if held:
            count = f" (the newest {MAX_FACTS_SHOWN} of {len(held):,})" if len(held) > MAX_FACTS_SHOWN else ""
            sections.append(f"**Facts**{count}\n{_bullets(held[-MAX_FACTS_SHOWN:])}")
        return "\n\n".join(sections) or f"I have noted nothing here {'about that' if topic else 'yet'}."

    async def _matches(self, call: CommandCall, query: str) -> list[Match]:
        audience = call.ctx.scope.audience
        within = await scopes.of_audience(self._store, audience, call.ctx.owner_id)
        found = await find_in_scopes(self._search, self._store, within, query, MAX_MATCHES)
        if audience == OWNER:
            return found
        # A user or a group can read a shared archive too, but it is not theirs to erase.
        return [each for each in found if await audiences.of_id(self._store, each.id) == audience]

    async def _forget(self, call: CommandCall) -> str:
        """The code stands for the matches that were shown, so nothing is erased that came to match later."""
        if not call.may_change:
            return OWNER_ONLY
        confirmed = _CONFIRMED.fullmatch(call.argument)
        code, query = confirmed.groups() if confirmed else (None, call.argument)
        if not 0 < len(query) <= MAX_QUERY_CHARS:
            return f"Give a few words to look for, as in `{call.prefix}forget old address`. I ask before I erase."
        try:
            found = await self._matches(call, query)
        except Invalid as error:
            return str(error)
        if not found:
            return "I hold nothing here that has all of those words."
        wanted = hashlib.sha256(repr(sorted((each.id, each.text) for each in found)).encode()).hexdigest()[:6]
        if code != wanted:
            more = [f"and {len(found) - MAX_MATCHES_SHOWN} more"] if len(found) > MAX_MATCHES_SHOWN else []
            shown = _bullets([*map(_snippet, found[:MAX_MATCHES_SHOWN]), *more])
            opening = "The matches have changed. I now found:" if code else "I found:"
            return f"{opening}\n{shown}\n\nTo erase all of this for good, send `{call.prefix}forget #{wanted} {query}`"
        try:
            await forget_matches(self._store, [each.id for each in found], query)
        except Conflict:
            return f"A turn is still using some of that. Wait for it or send `{call.prefix}stop`, and ask again."
        # The list that was sent has pieces of it, too short to be found as copies.
        await self._store.write(lambda tx: outbox.drop_command_replies(tx, call.ctx.owner_id, call.ctx.scope.audience))
        return "Erased. The messages in this chat are the platform's, so delete those there."

    async def _compact(self, call: CommandCall) -> str:
        ctx, too_short = call.ctx, "There is not enough in this conversation to summarize."
        if not call.may_change:
            return OWNER_ONLY
        if ctx.conversation is None:
            return too_short
        if live := [each for each in await runs.queue_of(self._store, ctx.conversation.id) if each.node]:
            raise Busy(ctx.conversation.id, live[0].run_id)
        if refusal := await self._budgets.refusal(self._store, ctx):
            return str(refusal) if call.is_alone and call.sender.owner else "My budget does not allow that now."
        try:
            async with spending.metered(self._store, payer_of(ctx.request, ctx.owner_id, ctx.agent.id)):
                summary = await history.compact(self._store, ctx.models, self._prompts, ctx, ctx.agent.compaction)
        except Invalid:
            return too_short
        stats = (summary.details or {})["stats"]
        return (
            f"Summarized: {stats['messages_count_before']} messages in my context are now "
            f"{stats['messages_count_after']}. I can still search the older ones."
        )


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _snippet(match: Match) -> str:
    text = " ".join(match.text.split())
    kind = {"user": "message", "assistant": "my reply"}.get(match.kind, match.kind)
    return f"{kind}: {text[:_SNIPPET_CHARS]}{'…' * (len(text) > _SNIPPET_CHARS)}"
