"""The system message that a history lists. The model's own prompt is rendered apart from it.

It is rendered whenever it is listed, unless it holds a snapshot. A conversation made over HTTP gets one, as in Letta,
which stands until it is recompiled or messages leave the context.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from scrubjay.api.agent_states import with_instructions
from scrubjay.api.routing import Call
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.messages import Message, Text
from scrubjay.engine import history
from scrubjay.memory.prompt import listed_system_text
from scrubjay.store import blocks, conversations
from scrubjay.store.agents import AGENTS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.sql import Sql, Tx


async def render(call: Call, sql: Sql, conversation: Conversation) -> str:
    agent = await AGENTS.get(sql, conversation.agent_id)
    held = await blocks.of_agent(sql, agent.id, conversation.isolated_block_ids)
    changed_at = max(record.updated_at or record.created_at for record in (agent, *held))
    name = "default" if conversation.is_default else conversation.id
    recalled = await conversations.count_out_of_context(sql, conversation.id)
    return listed_system_text(with_instructions(call, agent), held, name, changed_at, recalled)


async def take_snapshot(call: Call, tx: Tx, conversation: Conversation) -> str:
    text = await render(call, tx, conversation)
    if not conversation.is_default:
        message = await MESSAGES.get(tx, conversations.system_message_id(conversation.id))
        await MESSAGES.update(tx, replace(message, parts=(Text(text),), details={"of": conversation.generation}))
    return text


async def recompile(call: Call, conversation: Conversation, dry_run: bool) -> str:
    """Also folds the notes about changed blocks into the system message that the model reads."""
    if dry_run:
        return await render(call, call.store, conversation)

    async def work(tx: Tx) -> str:
        await history.refold(tx, conversation.id)
        return await take_snapshot(call, tx, await CONVERSATIONS.get(tx, conversation.id))

    return await call.store.write(work)


async def filled_in(call: Call, messages: Sequence[Message]) -> list[Message]:
    return [await _filled_in(call, message) if message.origin == "prompt" else message for message in messages]


async def _filled_in(call: Call, message: Message) -> Message:
    conversation = await CONVERSATIONS.get(call.store, message.conversation_id)
    if message.details == {"of": conversation.generation}:
        return message
    return replace(message, parts=(Text(await render(call, call.store, conversation)),))
