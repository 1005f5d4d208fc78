"""What fills a context window, and compacting it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

from msgspec import structs

from scrubjay.api.lookup import conversation_of, request_for
from scrubjay.api.routing import Call, Router
from scrubjay.context.run_context import RunContext
from scrubjay.domain.errors import NotFound
from scrubjay.domain.prompts import Usage
from scrubjay.domain.recall_notes import is_recall_note
from scrubjay.domain.records import Json, Value
from scrubjay.domain.spending import payer_of
from scrubjay.domain.text import estimate_tokens, to_json
from scrubjay.engine import history
from scrubjay.letta.message_types import MessageJson
from scrubjay.letta.messages import messages_json
from scrubjay.letta.model_settings import CompactionInput
from scrubjay.letta.run_types import UsageJson
from scrubjay.letta.runs import usage_json
from scrubjay.memory import passages
from scrubjay.memory.prompt import render_rules
from scrubjay.memory.prompt_shares import shares_of
from scrubjay.store import attachments, messages, spending
from scrubjay.tools.builtins.memory import block_tool_names

router = Router("/v1")


class CompactBody(Value, frozen=True):
    compaction_settings: CompactionInput | None = None
    agent_id: str | None = None


class CompactionJson(TypedDict):
    summary: str
    num_messages_before: int
    num_messages_after: int
    usage: UsageJson


class ContextWindowJson(TypedDict):
    context_window_size_max: int
    context_window_size_current: int
    num_messages: int
    num_archival_memory: int
    num_recall_memory: int
    system_prompt: str
    num_tokens_system: int
    core_memory: str
    num_tokens_core_memory: int
    tool_usage_rules: str
    num_tokens_tool_usage_rules: int
    directories: str
    num_tokens_directories: int
    summary_memory: str
    num_tokens_summary_memory: int
    functions_definitions: Sequence[Json]
    num_tokens_functions_definitions: int
    messages: Sequence[MessageJson]
    num_tokens_messages: int
    external_memory_summary: str
    num_tokens_external_memory_summary: int
    memory_filesystem: None
    num_tokens_memory_filesystem: int


async def _context(call: Call, conversation_id: str, agent_id: str | None) -> RunContext:
    conversation = await conversation_of(call, conversation_id, agent_id)
    if agent_id not in (None, conversation.agent_id):
        raise NotFound(f"Conversation {conversation.id} not found for agent {agent_id}.")
    ctx = await call.node.contexts.build(call.store, request_for(conversation, call.store.project))
    return replace(ctx, conversation=ctx.conversation or conversation)


async def _compact(call: Call, ctx: RunContext, body: CompactBody) -> CompactionJson:
    settings = body.compaction_settings.over(ctx.agent.compaction) if body.compaction_settings else ctx.agent.compaction
    request = call.caller.paying_for(ctx.request)
    ctx = replace(ctx, request=request, agent=structs.replace(ctx.agent, compaction=settings))
    await call.node.budgets.check_turn(call.store, ctx)
    async with spending.metered(call.store, payer_of(request, ctx.owner_id, ctx.agent.id)) as charges:
        summary = await history.compact(call.store, call.node.models, call.node.prompts, ctx, settings)
    stats = (summary.details or {})["stats"]
    return {
        "summary": summary.text,
        "num_messages_before": stats["messages_count_before"],
        "num_messages_after": stats["messages_count_after"],
        "usage": usage_json(sum((each.usage for each in charges), Usage())),
    }


@router.post("/agents/{agent_id}/summarize", users=True)
async def compact_agent(call: Call, agent_id: str, body: CompactBody) -> CompactionJson:
    return await _compact(call, await _context(call, "default", agent_id), body)


@router.post("/conversations/{conversation_id}/compact", users=True)
async def compact_conversation(
    call: Call, conversation_id: str, body: CompactBody, agent_id: str | None = None
) -> CompactionJson:
    return await _compact(call, await _context(call, conversation_id, body.agent_id or agent_id), body)


def _tokens(text: str) -> int:
    return estimate_tokens(text) if text else 0


@router.get("/agents/{agent_id}/context", users=True)
async def retrieve_context_window(
    call: Call, agent_id: str, conversation_id: str = "default", include_image_data: bool = True
) -> ContextWindowJson:
    """The next prompt, part by part. Token counts are estimates; the total follows the provider's last count."""
    ctx = await _context(call, conversation_id, agent_id)
    preview = await history.preview_prompt(call.store, call.node.prompts, ctx)
    draft, rules = preview.draft, render_rules(ctx.agent.tool_rules)
    summary = "\n".join(message.text for message in preview.context if message.role == "summary")
    listed = [message for message in preview.context if message.role != "summary" and message.origin != "note"]
    window = [message for message in (*preview.context, *draft.notes) if message.id not in draft.evicted_ids]
    shares = shares_of(draft.prompt.messages, window, block_tool_names())
    directories = "\n\n".join([await section(call.store, ctx) for section in call.node.prompts.sections])
    system = draft.prompt.system
    for part in filter(None, (draft.view.text, rules, directories)):
        system = system.replace(part, "", 1)
    functions = [{"type": "function", "function": spec} for spec in draft.prompt.tools]
    return {
        "context_window_size_max": ctx.context_window,
        "context_window_size_current": draft.tokens,
        "num_messages": len(listed) + bool(summary) + 1,
        "num_archival_memory": await passages.count(call.store, ctx.scope, ctx.agent.id),
        "num_recall_memory": await messages.count_in_log(call.store, preview.conversation.id),
        "system_prompt": system.strip(),
        "num_tokens_system": _tokens(system),
        "core_memory": draft.view.text,
        "num_tokens_core_memory": _tokens(draft.view.text) + shares.block_edits,
        "tool_usage_rules": rules,
        "num_tokens_tool_usage_rules": _tokens(rules),
        "directories": directories,
        "num_tokens_directories": _tokens(directories),
        "summary_memory": summary,
        "num_tokens_summary_memory": shares.summary,
        "functions_definitions": functions,
        "num_tokens_functions_definitions": _tokens(to_json(functions)) if functions else 0,
        "messages": messages_json(await attachments.with_images(call.store, listed) if include_image_data else listed),
        "num_tokens_messages": shares.messages,
        "external_memory_summary": "\n".join(message.text for message in window if is_recall_note(message)),
        "num_tokens_external_memory_summary": shares.recalled,
        "memory_filesystem": None,  # the prompt has no such section
        "num_tokens_memory_filesystem": 0,
    }
