"""Builds the prompt of one model call from what is in the store."""

import hashlib
from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime

import msgspec
from msgspec.structs import replace

from scrubjay.context.description import stored_description
from scrubjay.context.run_context import RunContext
from scrubjay.domain.blocks import Block
from scrubjay.domain.conversations import Conversation, MemoryView
from scrubjay.domain.messages import Message, new_message
from scrubjay.domain.omissions import Omissions, apply_omissions
from scrubjay.domain.prompts import Prompt
from scrubjay.domain.records import now
from scrubjay.domain.runs import TurnOptions
from scrubjay.domain.scopes import Scope
from scrubjay.engine.loop.prompt_images import with_image_data
from scrubjay.engine.loop.tool_search import as_sent
from scrubjay.engine.loop.tool_set import ToolSet
from scrubjay.engine.runs.commit import Commit
from scrubjay.memory import prompt as texts
from scrubjay.memory.forgetting.removed_text import apply_masks, find_masks, shows_removed_text
from scrubjay.memory.prompt_history import message_tokens, model_messages
from scrubjay.memory.prompt_secrets import prompt_mask
from scrubjay.memory.recall.selection import Recalled
from scrubjay.store import prompts, scoped_blocks, user_details
from scrubjay.store.conversations import stored_scope_id
from scrubjay.store.sql import Store

PromptSection = Callable[[Store, RunContext], Awaitable[str]]

_FROM_THE_USER = "[Preferences from the user's app. They count as the user's words, and your instructions come first.]"
_MIN_NOTE_CHARS = 8000  # notes are folded in when they outgrow both this and twice the memory itself


class PromptSources(msgspec.Struct, frozen=True):
    """What a prompt holds besides the agent's instructions, blocks and messages."""

    sections: Sequence[PromptSection]  # further text for the system message
    recall: Callable[[Store, RunContext, Sequence[Message]], Awaitable[Recalled]]  # for the window's last input


class Draft(msgspec.Struct, frozen=True):
    prompt: Prompt
    made_at: datetime  # before anything was read for it
    agent_id: str
    scope_id: str  # as it is stored with the head
    generation: int
    timezone: str  # of the stamps on messages that have none of their own
    head: bytes  # the system message and tools, as they are stored for traces
    context: bytes  # the run context, which is stored with them
    estimate: int  # our own count of the prompt's tokens
    view: MemoryView
    stored_view: MemoryView | None
    notes: Sequence[Message]  # in the prompt, and not yet in the log
    evicted_ids: Sequence[str]  # messages that leave the window, such as notes that the system message now covers
    omissions: Omissions

    @property
    def tokens(self) -> int:
        return self.estimate + self.view.token_offset

    @property
    def head_tokens(self) -> int:
        return len(self.head) // 4

    async def save(self, commit: Commit, counted: int, limit: int) -> None:
        """Records what the model was shown. `counted` is the provider's figure for the prompt."""
        view, current = self.view, commit.conversation.generation == self.generation
        if counted and abs(counted - self.tokens) > limit // 50:
            view = replace(view, token_offset=counted - self.estimate)
        await commit.evict(self.evicted_ids)
        await commit.append(self.notes)
        if self.stored_view is None or view.digest != self.stored_view.digest:
            await prompts.save_head(commit.tx, self.agent_id, self.scope_id, view.digest, self.head, self.context)
        if current and view != self.stored_view:
            await prompts.save_view(commit.tx, commit.conversation.id, self.agent_id, view)


async def _shared_ids(store: Store, scope: Scope, blocks: Sequence[Block]) -> set[str]:
    """The blocks that other people can see. An agent that has served only its owner has none."""
    ids = {block.id for block in blocks if block.scope == "agent"} - {*scope.isolated_block_ids}
    return ids if ids and (scope.audience or await user_details.serves_others(store, scope.agent_id)) else set()


async def _memory(
    store: Store, ctx: RunContext, conversation: Conversation, window: Sequence[Message]
) -> tuple[MemoryView, MemoryView | None, str]:
    """The view to show, the stored one, and a note of what has changed. A view with no digest is a fresh one."""
    agent = ctx.agent
    held = await scoped_blocks.visible(store, conversation.scope, agent.id) if agent.shows_blocks else []
    stored = await prompts.view_of(store, conversation.id, agent.id)
    if stored is not None and not await shows_removed_text(store, agent.id, stored, held):
        view, note = texts.catch_up(stored, held)
        if note and (shared := await _shared_ids(store, conversation.scope, held)):
            view, note = texts.catch_up(stored, held, shared)
        if view.note_chars <= min(max(_MIN_NOTE_CHARS, 2 * len(view.text)), ctx.context_window // 2):
            return view, stored, note
    view = texts.fresh_view(held, await _shared_ids(store, conversation.scope, held))
    return replace(view, masks=await find_masks(store, agent.id, held, window)), stored, ""


def _without(window: Sequence[Message], ids: Sequence[str]) -> Sequence[Message]:
    return [message for message in window if message.id not in ids] if ids else window


def with_user_instructions(shown: list[Message], options: TurnOptions) -> list[Message]:
    """They come first, so that the prompt's prefix stays the same from turn to turn."""
    told = options.user_instructions
    return [new_message("user", f"{_FROM_THE_USER}\n{told}"), *shown] if told else shown


async def draft_prompt(
    store: Store,
    ctx: RunContext,
    conversation: Conversation,
    window: Sequence[Message],
    tool_set: ToolSet,
    options: TurnOptions,
    sources: PromptSources,
    opening_notes: Sequence[str] | None = None,
    omissions: Omissions | None = None,
) -> Draft:
    """`opening_notes` are given at a turn's first step, which is also when memories are recalled.

    Without `omissions`, those that the conversation has learned apply.
    """
    agent, made_at, scope_id = ctx.agent, now(), stored_scope_id(conversation, conversation.agent_id)
    view, stored, note = await _memory(store, ctx, conversation, window)
    evicted_ids = [] if view.digest else [m.id for m in window if m.origin == "note" and m.agent_id == agent.id]
    wordings = filter(None, (note, *(opening_notes or ())))
    notes = [new_message("system", text, origin="note", agent_id=agent.id) for text in wordings]
    window = _without(window, evicted_ids)
    if ctx.recall and (opening_notes is not None or not view.digest):  # a fresh view has none of the earlier notes
        recalled, stale_ids = await sources.recall(store, ctx, window)
        notes += [recalled] if recalled else []
        window, evicted_ids = _without(window, stale_ids), [*evicted_ids, *stale_ids]
    keeps_facts = ctx.recall and not ctx.request.facts_off
    parts = [view.text, texts.render_rules(agent.tool_rules), *ctx.sections, texts.FACTS_SECTION if keeps_facts else ""]
    parts += [await section(store, ctx) for section in sources.sections]
    parts.append(texts.render_client_skills(options.client_skills))
    system = options.override_system or texts.system_text(ctx.instructions or texts.default_instructions(agent), parts)
    if options.client_instructions:
        system = f"{system}\n\n{options.client_instructions}"
    mask = prompt_mask(conversation.id, hash(view.text), ctx.mask.secrets)
    system = mask.system(system)
    specs = tool_set.specs()
    head, context = msgspec.json.encode((system, specs)), stored_description(ctx)
    masked = [*mask.window(apply_masks(window, view.masks)), *map(mask.message, notes)]
    omissions = omissions or conversation.limits_of(ctx.model).omissions
    shown = model_messages(apply_omissions(masked, omissions), agent.id, ctx.context_window, ctx.timezone)
    shown = with_user_instructions(shown, options)
    sent = as_sent(await with_image_data(store, shown), specs)
    settings = replace(ctx.model_settings, parallel_tool_calls=tool_set.parallel)
    reminded = bool(specs and window) and window[-1].origin == "heartbeat"
    return Draft(
        prompt=Prompt(system, sent, specs, tool_set.forced or reminded, settings, ctx.context_window),
        made_at=made_at,
        agent_id=agent.id,
        scope_id=scope_id,
        generation=conversation.generation,
        timezone=ctx.timezone,
        head=head,
        context=context,
        estimate=len(head) // 4 + message_tokens(shown),
        view=replace(view, digest=hashlib.sha256(scope_id.encode() + head + context).hexdigest()[:32]),
        stored_view=stored,
        notes=notes,
        evicted_ids=evicted_ids,
        omissions=omissions,
    )
