"""Finds what a path names."""

from scrubjay.api.routing import Call
from scrubjay.context.conversation_lookup import check_audience
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Invalid
from scrubjay.domain.runs import ContextRequest
from scrubjay.engine.runs.inbox import conversation_for
from scrubjay.store.agents import AGENTS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.sql import Tx


async def conversation_of(call: Call, conversation_id: str, agent_id: str | None = None) -> Conversation:
    """`default` with an agent's id, or that id in the conversation's place, means the audience's main conversation.

    For a user who has never written, that is an empty one which is not stored.
    """
    if conversation_id.startswith("agent-"):
        agent_id = conversation_id
    elif conversation_id != "default":
        named = check_audience(await CONVERSATIONS.get(call.store, conversation_id), call.audience)
        if call.caller.scope and named.scope.id not in call.caller.scope.readable_ids:
            raise CONVERSATIONS.missing(named.id)
        return named
    if not agent_id:
        raise Invalid("The conversation `default` needs an agent_id.")
    scope = call.scope(agent_id)
    if agent_id not in (scope.agent_id, call.caller.agent_id):  # a tool's token has one scope, whatever it names
        raise AGENTS.missing(agent_id)
    found = await CONVERSATIONS.find(call.store, scope.main_conversation_id)
    if found and found.agent_id == scope.agent_id:
        return found
    agent = await AGENTS.get(call.store, scope.agent_id)
    return Conversation(id=scope.main_conversation_id, agent_id=agent.id, audience=scope.audience)


async def is_stored(call: Call, conversation: Conversation) -> bool:
    return await CONVERSATIONS.find(call.store, conversation.id) is not None


def request_for(conversation: Conversation, project: str) -> ContextRequest:
    """Names the conversation, whether or not it is stored yet."""
    conversation_id = None if conversation.is_default else conversation.id
    return ContextRequest(conversation.agent_id, project, conversation_id, audience=conversation.audience)


async def lock_conversation(tx: Tx, conversation: Conversation) -> Conversation:
    """Stores it first if it is a user's main one that nothing has been written to."""
    return await conversation_for(tx, request_for(conversation, tx.project))
