"""Resets, compacts and previews a conversation's window between turns."""

from dataclasses import dataclass

from msgspec.structs import replace

from scrubjay.context.run_context import RunContext
from scrubjay.domain.agents import CompactionSettings
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Busy, Conflict, Invalid
from scrubjay.domain.masking import NO_SECRETS, SecretMask
from scrubjay.domain.messages import RESET, Message
from scrubjay.domain.omissions import apply_omissions
from scrubjay.domain.prompts import Prompt
from scrubjay.domain.records import micros
from scrubjay.domain.runs import Step, TurnOptions
from scrubjay.domain.tool_rules import CallHistory
from scrubjay.engine.loop.compaction import Compactor
from scrubjay.engine.loop.prompt_builder import Draft, PromptSources, draft_prompt, with_user_instructions
from scrubjay.engine.loop.prompt_images import with_image_data
from scrubjay.engine.loop.tool_search import as_sent
from scrubjay.engine.loop.tool_set import ToolSet
from scrubjay.engine.open_calls import closing_results
from scrubjay.memory.forgetting.removed_text import apply_masks, find_masks
from scrubjay.memory.prompt_history import model_messages
from scrubjay.memory.prompt_secrets import PromptMask
from scrubjay.models.catalog import Models
from scrubjay.store import messages, prompts, runs, scoped_blocks
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import Store, Tx


async def _idle(tx: Tx, conversation_id: str) -> Conversation:
    conversation = await CONVERSATIONS.lock(tx, conversation_id)
    if live := [entry for entry in await runs.queue_of(tx, conversation_id) if entry.node]:
        raise Busy(conversation_id, live[0].run_id)
    return conversation


async def reset(tx: Tx, conversation_id: str) -> None:
    """Empties the window and denies what waits for approval. Blocks and the log stay."""
    conversation = await _idle(tx, conversation_id)
    if conversation.pending:
        asked = await MESSAGES.get(tx, conversation.pending.message_id)
        denied = closing_results(asked, {}, (), RESET)
        await messages.append(tx, conversation, [denied])
    context = await messages.in_window(tx, conversation_id)
    await messages.evict(tx, replace(conversation, pending=None), [message.id for message in context])
    await prompts.drop_views(tx, conversation_id)


@dataclass(frozen=True, slots=True)
class PromptPreview:
    """What a turn would start from now."""

    conversation: Conversation
    context: list[Message]
    draft: Draft


async def preview_prompt(store: Store, sources: PromptSources, ctx: RunContext) -> PromptPreview:
    if (conversation := ctx.conversation) is None:
        raise Invalid("This session has no conversation yet.")
    context = await messages.in_window(store, conversation.id)
    tool_set = ToolSet(ctx, (), CallHistory())
    draft = await draft_prompt(store, ctx, conversation, context, tool_set, TurnOptions(), sources)
    return PromptPreview(conversation, context, draft)


async def compact(
    store: Store, models: Models, sources: PromptSources, ctx: RunContext, settings: CompactionSettings
) -> Message:
    """Compacts on request, and returns the summary."""
    before = await preview_prompt(store, sources, ctx)
    compactor = Compactor(models, ctx, settings, before.context, before.draft)
    done = await compactor.compact("manual", ctx.context_window, mid_turn=before.conversation.pending is not None)
    if done is None:
        raise Invalid("There are not enough messages in the context to compact.")
    summary = replace(done.summary, conversation_id=before.conversation.id)

    async def store_summary(tx: Tx) -> None:
        conversation = await _idle(tx, before.conversation.id)
        if conversation.generation != before.conversation.generation:
            raise Conflict("The context was reset or compacted while the summary was being written.")
        if (await messages.in_window(tx, conversation.id))[: len(before.context)] != before.context:
            raise Conflict("Something in the context was forgotten while the summary was being written. Ask again.")
        await messages.evict(tx, conversation, done.evicted)
        await messages.append(tx, conversation, [summary])
        await prompts.drop_views(tx, conversation.id)

    await store.write(store_summary)
    return summary


async def step_prompt(sql: Store, step: Step, mask: SecretMask = NO_SECRETS) -> Prompt | None:
    """What the model was sent in a step, rebuilt from the log in the way that `draft_prompt` built it."""
    if (trace := step.trace) is None or (head := await prompts.head_of(sql, step.agent_id, trace.digest)) is None:
        return None
    context = await messages.context_as_it_was(sql, step.conversation_id, trace.generation, trace.last_seq)
    held = await scoped_blocks.visible(sql, (await CONVERSATIONS.get(sql, step.conversation_id)).scope, step.agent_id)
    masks = await find_masks(sql, step.agent_id, held, context, until=micros(step.created_at))
    sent = apply_omissions(PromptMask(mask.secrets).window(apply_masks(context, masks)), trace.omissions)
    shown = model_messages(sent, step.agent_id, step.context_window, trace.timezone)
    shown = await with_image_data(sql, with_user_instructions(shown, (await runs.RUNS.get(sql, step.run_id)).options))
    return Prompt(head[0], as_sent(shown, head[1]), head[1], trace.require_tool, trace.settings, step.context_window)
