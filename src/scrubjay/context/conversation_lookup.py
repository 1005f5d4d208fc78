"""Finds the conversation and the audience that a request means."""

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import NotFound
from scrubjay.domain.runs import ContextRequest
from scrubjay.domain.scopes import OWNER, Scope, group_audience, is_direct_session, user_of
from scrubjay.store import conversations
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.sql import Sql


def check_audience(conversation: Conversation, audience: str | None) -> Conversation:
    """A request that names no audience takes the conversation's."""
    if audience not in (None, conversation.audience):
        user_id = user_of(audience or OWNER)
        whom = f"user_id {user_id!r}" if user_id else "the group" if audience else "the owner"
        raise NotFound(f"Conversation {conversation.id} not found for {whom}.")
    return conversation


async def find_conversation(sql: Sql, agent_id: str, request: ContextRequest) -> tuple[str, Conversation | None]:
    """The audience, and its conversation unless the request's turn would be the first in it."""
    if request.conversation_id:
        named = await CONVERSATIONS.get(sql, request.conversation_id)
        if named.agent_id != agent_id:
            raise NotFound(f"Conversation {named.id} not found for agent {agent_id}.")
        return check_audience(named, request.audience).audience, named
    audience, key = request.audience, request.session_key
    if not key:
        scope = Scope(agent_id, audience or OWNER)
        return scope.audience, await CONVERSATIONS.find(sql, scope.main_conversation_id)
    # A chat's session key says whose it is, however the turn reached it.
    if audience is None and is_direct_session(key):
        found = await conversations.of_session(sql, agent_id, key, None)
        return found.audience if found else OWNER, found
    if audience is None:
        audience = group_audience(key) or OWNER
    return audience, await conversations.of_session(sql, agent_id, key, audience)
