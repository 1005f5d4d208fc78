"""A front end's requests for itself, such as for a chat's title. The agent's model answers, and nothing is kept."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.api.chats import chat_conversation
from scrubjay.api.routes.openai.lookup import chat_id_of, check_writes
from scrubjay.api.routes.openai.options import checked_sampling
from scrubjay.api.routes.openai.replies import Reply
from scrubjay.api.routing import Call
from scrubjay.api.turns import Turn, context_for, for_caller
from scrubjay.domain.agents import Agent
from scrubjay.domain.chats import Sent, quotes_reply
from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import Message, Reasoning, ToolCall, new_message, spoken_text
from scrubjay.domain.prompts import Prompt
from scrubjay.domain.records import new_id, now
from scrubjay.domain.runs import ContextRequest, Run, StopReason, TurnOptions
from scrubjay.domain.spending import payer_of
from scrubjay.memory.prompt_history import model_messages
from scrubjay.store.messages import recent
from scrubjay.store.spending import metered

_TASK_HEADERS = ("X-Scrubjay-Task", "X-OpenWebUI-Task")
_READ_CHARS = 10_000  # instructions come first, and the chat that they quote can be long
_MAX_QUOTING_CHARS = 100_000

_QUOTED_CHAT = re.compile(r"^(?:<(?:chat|conversation)_history>|\W{0,4}(?:user|human)\W{0,3}:)", re.I | re.M)
_ABOUT_CHAT = re.compile(r"\b(?:chat|conversation)\b", re.I)
_TASK_WORDS = re.compile(
    r"\b(?:title|tags|follow.?ups?|search queries|auto-?complet\w+|image generation)\b", re.IGNORECASE
)
_MAKE = r"\b(?:generate|provide|create|write|suggest|give)\b[^.?!\n]{0,60}"
_TITLE_OF_CHAT = re.compile(rf"{_MAKE}\btitle\b[^.?!\n]{{0,40}}\b(?:this|the|our) (?:chat|conversation)\b", re.I)
_TITLE_WRITER = re.compile(rf"{_MAKE}(?:\b(?:chat|conversation) title|\btitle\b[^.?!\n]{{0,80}}\bconversation)", re.I)
_TASK_ON_HISTORY = re.compile(r"#+ Task:\s+[^\n]{0,300}\b(?:chat|conversation) history\b")
_EMOJI = re.compile(r"\bemoji\b[^\n]{0,300}\n+Message: ```")
_TOOL_PICKER = re.compile(r"(?:History|Query):")


def looks_like_side_request(system: str, history: Sequence[Sent]) -> bool:
    """Whether the wording is that of a front end's request about a chat, such as for its title."""
    last = history[-1].message.own_text[:_READ_CHARS] if history else system[:_READ_CHARS]
    if _TITLE_OF_CHAT.search(last[:200]) and (len(history) > 1 or "\n" in last.strip()):
        return True
    if len(history) > 1:
        return False
    if quoted := _QUOTED_CHAT.search(last):
        asked = last[: quoted.start()]
        if quoted[0].startswith("<") and ("JSON" in asked or _TASK_WORDS.search(asked)):
            return True
        if _TASK_WORDS.search(asked) and _ABOUT_CHAT.search(asked):
            return True
    if _TASK_ON_HISTORY.match(last):
        return True
    return bool(
        _TITLE_WRITER.search(system[:200])
        or _EMOJI.search(last)
        or ('"tool_calls"' in system and _TOOL_PICKER.match(last))
    )


async def _quotes_own_chat(call: Call, agent: Agent, message: Message) -> bool:
    """Finds a side request in any language. It would otherwise count as an edit of the chat's first message."""
    chat_id = chat_id_of(call)
    conversation = await chat_conversation(call, agent.id, chat_id) if chat_id else None
    if conversation is None:
        return False
    replies = map(spoken_text, (await recent(call.store, conversation.id, "assistant"))[:3])
    quoted = [reply for reply in replies if quotes_reply(message.own_text[:_MAX_QUOTING_CHARS], reply)]
    # A reply may only repeat the user's words, which the user then sends again.
    typed = await recent(call.store, conversation.id, "user") if quoted else []
    return any(not any(quotes_reply(each.own_text, reply) for each in typed) for reply in quoted)


async def is_side_request(
    call: Call, agent: Agent, history: Sequence[Sent], options: TurnOptions, *, names_conversation: bool
) -> bool:
    if any(call.request.headers.get(name, "").strip() for name in _TASK_HEADERS):
        return True
    if names_conversation or any(each.message.role != "user" or each.message.files for each in history[-1:]):
        return False
    if looks_like_side_request(options.client_instructions, history):
        return True
    return len(history) == 1 and await _quotes_own_chat(call, agent, history[0].message)


async def answer_side_request(call: Call, agent: Agent, history: Sequence[Sent], options: TurnOptions) -> Reply:
    """One model call, with none of the agent's instructions, memory or tools. It counts against the same budgets."""
    check_writes(call, agent)
    messages, system = [each.message for each in history], options.client_instructions
    if any(message.files for message in messages):
        raise Invalid("A request that is marked as a task can't hold files.")
    if not messages:
        messages, system = [new_message("user", system)], ""
    wanted = for_caller(call, Turn(ContextRequest(agent.id), messages, options)).request
    ctx = await context_for(call, replace(wanted, session_key=new_id("task")), messages)  # so that no handoff applies
    options = checked_sampling(ctx, options)
    await call.node.budgets.check_turn(call.store, ctx)
    settings = replace(replace(ctx.model_settings, response_format=None), **options.sampling)
    shown = model_messages(messages, "", ctx.context_window, None)
    prompt = Prompt(system, shown, options.client_tools, options.require_client_tool, settings, ctx.context_window)
    async with metered(call.store, payer_of(ctx.request, agent.id, agent.id)):
        done = await ctx.models.complete((ctx.model, *ctx.fallbacks), prompt)
    calls = tuple(part.id for part in done.parts if isinstance(part, ToolCall))
    parts = [part for part in done.parts if not isinstance(part, Reasoning)]
    stop: StopReason = "requires_approval" if calls else "max_tokens_exceeded" if done.truncated else "end_turn"
    run = Run(id=new_id("run"), agent_id=agent.id, conversation_id="", request=ctx.request, options=options)
    run = replace(run, status="completed", stop_reason=stop, usage=done.usage, completed_at=now())
    return Reply(run, [new_message("assistant", parts, awaiting=calls, client_calls=calls)])
