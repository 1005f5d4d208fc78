"""Finds the user, agent, chat and conversation that a request names."""

from dataclasses import replace

from scrubjay.api.audience import OPEN_WEBUI_HEADER, Named, fields_as_sent, in_header, resolve_audience
from scrubjay.api.auth.access_tokens.permissions import granted_agent
from scrubjay.api.lookup import conversation_of
from scrubjay.api.routing import Call
from scrubjay.domain.agents import Agent
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Forbidden
from scrubjay.domain.text import clean
from scrubjay.store.conversations import CONVERSATIONS

_CHAT_HEADERS = ("X-Scrubjay-Chat", "X-OpenWebUI-Chat-Id")


async def for_user(call: Call) -> Call:
    """The call with the user whom it names in one of the ways of OpenAI's clients."""
    as_sent = await fields_as_sent(call.request)
    named: list[Named] = [(f"`{name}`", as_sent.get(name)) for name in ("user", "safety_identifier")]
    named += in_header(call.request, OPEN_WEBUI_HEADER)
    return replace(call, audience=resolve_audience(call.caller, call.audience, *named))


async def agent_of(call: Call, model: str) -> Agent:
    if token := call.caller.token:
        return await granted_agent(call.store, token, model)
    return await call.node.directory.find(call.store, model)


def check_writes(call: Call, agent: Agent) -> None:
    """For work that starts no turn. `start_turn` makes this check itself."""
    if not call.caller.may(agent.id, "write_messages"):
        raise Forbidden("This access token doesn't have write_messages for that agent.")


def chat_id_of(call: Call) -> str | None:
    given = (clean(str(text)) for name in _CHAT_HEADERS for _, text in in_header(call.request, name))
    return next(filter(None, given), None)


async def agents_conversation(call: Call, agent: Agent, conversation_id: str) -> Conversation:
    conversation = await conversation_of(call, conversation_id, agent.id)
    if conversation.agent_id != agent.id or (call.caller.token and conversation.scope.agent_id != agent.id):
        raise CONVERSATIONS.missing(conversation.id)
    return conversation
