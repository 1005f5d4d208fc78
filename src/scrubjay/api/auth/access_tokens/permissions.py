"""What an access token may do. A route that is not listed here is refused, so a new route is closed until it is."""

import re
from collections.abc import AsyncIterator, Sequence

from starlette.requests import Request

from scrubjay.api.request import json_fields
from scrubjay.api.routing import Route
from scrubjay.context.run_context import RunContext
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Forbidden, Invalid
from scrubjay.domain.keys import Access, AccessToken
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Json
from scrubjay.domain.runs import TurnOptions
from scrubjay.domain.text import clean
from scrubjay.engine.runs.approvals import AnswerRights
from scrubjay.store import attachments
from scrubjay.store.agents import AGENTS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Sql

_AGENT, _CONVERSATION, _RUN = "/v1/agents/{agent_id}", "/v1/conversations/{conversation_id}", "/v1/runs/{run_id}"
_BLOCKS, _PASSAGES = f"{_AGENT}/core-memory/blocks", f"{_AGENT}/archival-memory"
_FACTS = f"{_AGENT}/facts"

# `approve` opens these too, for a request that holds an answer and nothing else.
_SENDS = [
    f"POST {_AGENT}/messages",
    f"POST {_AGENT}/messages/stream",
    f"POST {_AGENT}/messages/async",
    f"POST {_CONVERSATION}/messages",
]
# OpenAI's API names the agent as a `model`. What these routes take of a request is checked when it becomes a turn.
_MODELS, _RESPONSE = "GET /openai/v1/models", "/openai/v1/responses/{run_id}"
_OPENAI_SENDS = ["POST /v1/chat/completions", "POST /openai/v1/chat/completions", "POST /openai/v1/responses"]
# These read only their own protocol's fields. The rights that a request needs depend on what it holds.
_AI_SDK, _AG_UI, _MCP = f"{_AGENT}/ai-sdk", f"{_AGENT}/ag-ui", "POST /mcp"
_WEB_SENDS: dict[str, list[Access]] = {
    f"POST {_AI_SDK}": ["write_messages", "approve"],
    f"POST {_AG_UI}": ["write_messages", "approve", "read_messages"],
}
_ROUTES: dict[Access, list[str]] = {
    "read_messages": [
        f"GET {_AGENT}/messages",
        "GET /v1/conversations",
        f"GET {_CONVERSATION}",
        f"GET {_CONVERSATION}/messages",
        f"POST {_CONVERSATION}/stream",
        f"GET {_RUN}",
        f"GET {_RUN}/messages",
        "GET /v1/attachments/{attachment_id}",
        f"POST {_RUN}/stream",
        f"GET {_AI_SDK}/{{chat_id}}",
        f"GET {_AI_SDK}/{{chat_id}}/stream",
        f"GET {_RESPONSE}",
        f"GET {_RESPONSE}/input_items",
    ],
    "write_messages": [
        *_SENDS,
        *_WEB_SENDS,
        f"POST {_AI_SDK}/{{chat_id}}/cancel",
        f"POST {_AG_UI}/{{thread_id}}/cancel",
        *_OPENAI_SENDS,
        _MODELS,
        f"{_MODELS}/{{model}}",
        f"POST {_RESPONSE}/cancel",
        f"POST {_AGENT}/messages/cancel",
        "POST /v1/conversations",
        f"POST {_CONVERSATION}/cancel",
    ],
    "read_agent": [
        _MCP,
        f"GET {_AGENT}",
        f"GET {_AGENT}/tools",
        f"GET {_BLOCKS}",
        f"GET {_BLOCKS}/{{block_label}}",
        f"GET {_PASSAGES}",
        f"GET {_PASSAGES}/search",
        f"GET {_FACTS}",
        f"GET {_FACTS}/{{fact_id}}",
    ],
    "write_agent": [
        f"PATCH {_AGENT}",
        f"PATCH {_BLOCKS}/{{block_label}}",
        f"POST {_PASSAGES}",
        f"DELETE {_PASSAGES}/{{memory_id}}",
        f"PATCH {_FACTS}/{{fact_id}}",
        f"DELETE {_FACTS}/{{fact_id}}",
    ],
    "approve": ["GET /v1/approvals"],
}
REQUIRED_ACCESS: dict[str, Access] = {route: access for access, routes in _ROUTES.items() for route in routes}

# The fields that a body may set. The others attach the project's things, choose a model, add to the system
# message or name an address.
_FIELDS: dict[Access, set[str]] = {
    "read_messages": {"agent_id", "run_id", "otid", "starting_after", "include_pings", "poll_interval", "batch_size"},
    "write_messages": {
        *("agent_id", "messages", "input", "role", "content", "otid", "run_ids", "max_steps", "client_tools"),
        *("streaming", "stream_tokens", "background", "include_pings", "enable_thinking", "steer"),
        *("include_return_message_types", "include_compaction_messages", "use_assistant_message"),
        *("assistant_message_tool_name", "assistant_message_tool_kwarg"),
        *("summary", "description", "isolated_block_labels"),
    },
    "read_agent": set(),
    "approve": set(),
    "write_agent": {"name", "description", "system", "metadata", "timezone", "value", "text", "created_at"},
}
# The model is sent later system messages, notes and summaries as user messages inside these tags.
_SERVER_TAG = re.compile(r"<[\s/]*(system_message|system_note|summary_of_earlier_messages)\b", re.IGNORECASE)


def route_name(route: Route) -> str:
    return f"{route.method} {route.path.rstrip('/').replace(':path}', '}')}"


async def check_request(token: AccessToken, request: Request, route: Route, sql: Sql) -> None:
    if request.headers.get("origin", token.origin).lower() != token.origin:
        raise Forbidden(f"This access token is for pages from {token.origin}.")
    if route.public and route.method == "GET":
        return
    access = REQUIRED_ACCESS.get(route_name(route))
    if access is None:
        raise Forbidden("An access token can't be used for this.")
    if token.audience and route_name(route) == f"PATCH {_AGENT}":
        raise Forbidden("A user's access token can't change the agent, which all users share.")
    if route_name(route) == _MCP:  # it finds the agent by name, and offers the tools that the token's rights allow
        return
    if rights := _WEB_SENDS.get(route_name(route)):
        if not any(token.allows(request.path_params["agent_id"], each) for each in rights):
            raise Forbidden(f"This access token doesn't have {access} for that agent.")
        return
    if route_name(route) == _MODELS:  # it lists the token's own agents
        return
    if route_name(route) in (*_OPENAI_SENDS, f"{_MODELS}/{{model}}"):
        await granted_agent(
            sql, token, str(request.path_params.get("model") or (await json_fields(request)).get("model"))
        )
        return
    # With nothing in its path, a route covers the whole project unless this parameter narrows it.
    if not request.path_params and not request.query_params.get("agent_id"):
        raise Forbidden("With an access token, this needs the query parameter agent_id.")
    body = await json_fields(request)
    agents = [agent async for agent in _agents_named(request, body, sql)]
    enough: list[Access] = [access, "approve"] if route_name(route) in _SENDS else [access]
    if not agents or not all(agent and any(token.allows(agent, each) for each in enough) for agent in agents):
        raise Forbidden(f"This access token doesn't have {access} for that agent.")
    allowed = _FIELDS[access] | {"user_id"} | ({"tags"} if route.path == _PASSAGES else set())
    allowed |= {"topic", "core", "valid_to"} if route.path.startswith(_FACTS) else set()
    if refused := sorted(body.keys() - allowed):
        raise Forbidden(f"An access token can't set {', '.join(refused[:10])}.")


async def granted_agent(sql: Sql, token: AccessToken, id_or_name: str) -> Agent:
    """Among those that the token may write to or answer. It learns nothing of others, not even that they exist."""
    ids = {grant.agent_id for grant in token.grants if {"write_messages", "approve"} & set(grant.access)}
    found = [agent for agent in (await AGENTS.by_ids(sql, ids)).values() if id_or_name in (agent.id, agent.name)]
    if not found:
        raise Forbidden("This access token doesn't have write_messages for that agent.")
    if len(found) > 1:
        raise Invalid(f"Several agents are named {id_or_name!r}. Use an id, such as {found[0].id}.")
    return found[0]


async def _agents_named(request: Request, body: Json, sql: Sql) -> AsyncIterator[str | None]:
    """The owner of everything that the request names, wherever it names it. None for a thing that doesn't exist."""
    for name, given in (*request.path_params.items(), *request.query_params.multi_items(), *body.items()):
        if not given or (name, given) == ("conversation_id", "default"):
            continue
        if name == "agent_id" or (name == "conversation_id" and str(given).startswith("agent-")):
            yield str(given)
        elif name == "conversation_id":
            conversation = await CONVERSATIONS.find(sql, str(given))
            yield conversation.agent_id if conversation else None
            yield conversation.scope.agent_id if conversation else None
        elif name == "attachment_id":
            scope = await attachments.scope_of(sql, clean(str(given)))
            yield scope.agent_id if scope else None
        elif name in ("run_id", "run_ids"):
            runs = await RUNS.by_ids(sql, ids := set(map(str, given)) if isinstance(given, list) else {str(given)})
            for id in ids:
                yield runs[id].agent_id if id in runs else None
            for each in (await CONVERSATIONS.by_ids(sql, {run.conversation_id for run in runs.values()})).values():
                yield each.scope.agent_id


def check_send(token: AccessToken, ctx: RunContext, messages: Sequence[Message], options: TurnOptions) -> AnswerRights:
    """A token sends only what a user could. Returns its rights to answer calls, which the engine enforces."""
    writes = token.allows(ctx.owner_id, "write_messages")
    adds = options.client_tools or options.user_instructions
    if not writes and (adds or any(message.role != "approval" for message in messages)):
        raise Forbidden("This access token doesn't have write_messages for that agent. It can only answer approvals.")
    for message in messages:
        if message.role not in ("user", "approval"):
            raise Forbidden(f"An access token sends messages with the role user, not {message.role}.")
        if message.sender_id or message.group_id:
            raise Forbidden("An access token can't set sender_id or group_id.")
    for text in (options.user_instructions, *(message.text for message in messages)):
        if tag := _SERVER_TAG.search(text):
            raise Forbidden(f"An access token can't send the tag <{tag[1]}>, which marks the server's own messages.")
    if taken := sorted({spec.name for spec in options.client_tools} & {tool.name for tool in ctx.tools}):
        raise Forbidden(f"An access token's client tool can't take the name of the agent's own tool {taken[0]}.")
    return AnswerRights(server_tools=token.allows(ctx.owner_id, "approve"), client_tools=writes)
