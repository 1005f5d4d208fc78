"""The system message that a history lists. The model's own prompt is rendered apart from it.

It is rendered whenever it is listed, unless it holds a snapshot. A conversation made over HTTP gets one, as in Letta,
which stands until it is recompiled or messages leave the window.
"""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from scrubjay.context.directory import AgentDirectory
from scrubjay.domain.agents import Agent
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.messages import Message, Text
from scrubjay.domain.records import now
from scrubjay.memory import passages
from scrubjay.memory.prompt import default_instructions, render_blocks, render_rules, system_text
from scrubjay.store import conversations, prompts, scoped_blocks
from scrubjay.store.agents import AGENTS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import Sql, Store, Tx


def with_instructions(directory: AgentDirectory, agent: Agent) -> Agent:
    """The agent with the default `system` text filled in, if it has none of its own."""
    return agent if agent.system else replace(agent, system=directory.defaults.system or default_instructions(agent))


async def _metadata(sql: Sql, conversation: Conversation, compiled_at: datetime) -> str:
    archived = await passages.count(sql, conversation.scope, conversation.agent_id)
    recalled = await conversations.count_out_of_context(sql, conversation.id)
    lines = [
        f"AGENT_ID: {conversation.agent_id}",
        f"CONVERSATION_ID: {'default' if conversation.is_default else conversation.id}",
        f"System prompt last recompiled: {compiled_at:%Y-%m-%d %I:%M:%S %p %Z%z}",
        f"{recalled} previous messages are stored in recall memory",
        *([f"{archived} total memories are stored in archival memory"] if archived else []),
    ]
    return "\n".join(["<memory_metadata>", *(f"- {line}" for line in lines), "</memory_metadata>"])


async def render(
    directory: AgentDirectory, sql: Sql, conversation: Conversation, compiled_at: datetime | None = None
) -> str:
    agent = with_instructions(directory, await AGENTS.get(sql, conversation.agent_id))
    attached = await scoped_blocks.visible(sql, conversation.scope, agent.id)
    compiled_at = compiled_at or max(record.updated_at or record.created_at for record in (agent, *attached))
    metadata = await _metadata(sql, conversation, compiled_at.astimezone(ZoneInfo(agent.zone)))
    memory = render_blocks(attached) if agent.shows_blocks else ""
    return system_text(agent.system, [memory, render_rules(agent.tool_rules), metadata])


async def take_snapshot(directory: AgentDirectory, tx: Tx, conversation: Conversation) -> str:
    text = await render(directory, tx, conversation)
    if not conversation.is_default:
        message = await MESSAGES.get(tx, conversations.system_message_id(conversation.id))
        await MESSAGES.update(tx, replace(message, parts=(Text(text),), details={"of": conversation.generation}))
    return text


async def recompile(
    directory: AgentDirectory, store: Store, conversation: Conversation, dry_run: bool, *, restamp: bool = False
) -> str:
    """Also folds the notes about changed blocks into the system message that the model reads."""
    if dry_run:
        return await render(directory, store, conversation, now() if restamp else None)

    async def work(tx: Tx) -> str:
        if restamp:
            await AGENTS.update(tx, replace(await AGENTS.lock(tx, conversation.agent_id), updated_at=now()))
        await prompts.drop_views(tx, conversation.id)
        current = await (CONVERSATIONS.find if conversation.is_default else CONVERSATIONS.get)(tx, conversation.id)
        return await take_snapshot(directory, tx, current or conversation)  # a user's may not be stored yet

    return await store.write(work)


async def with_rendered_prompts(directory: AgentDirectory, sql: Sql, messages: Sequence[Message]) -> list[Message]:
    return [await _rendered(directory, sql, message) if message.origin == "prompt" else message for message in messages]


async def _rendered(directory: AgentDirectory, sql: Sql, message: Message) -> Message:
    conversation = await CONVERSATIONS.get(sql, message.conversation_id)
    if message.details == {"of": conversation.generation}:
        return message
    return replace(message, parts=(Text(await render(directory, sql, conversation)),))
