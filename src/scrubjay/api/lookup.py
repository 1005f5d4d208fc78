"""Finds what a path names."""

from scrubjay.domain.conversations import Conversation, default_conversation_id
from scrubjay.domain.errors import Invalid
from scrubjay.store.agents import AGENTS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.sql import Sql


async def conversation_of(sql: Sql, conversation_id: str, agent_id: str | None = None) -> Conversation:
    """`default` with an agent's id, or that id in the conversation's place, means the agent's own history."""
    if conversation_id.startswith("agent-"):
        agent_id = conversation_id
    elif conversation_id != "default":
        return await CONVERSATIONS.get(sql, conversation_id)
    if not agent_id:
        raise Invalid("The conversation `default` needs an agent_id.")
    found = await CONVERSATIONS.find(sql, default_conversation_id(agent_id))
    if found is None or found.agent_id != agent_id:
        raise AGENTS.missing(agent_id)
    return found
