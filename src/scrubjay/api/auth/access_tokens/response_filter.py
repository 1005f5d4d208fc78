"""Agents, tools and the like as an access token sees them. A field that is not listed here is sent empty."""

import logging
import re
from collections.abc import Awaitable, Callable, Collection
from typing import Any

import msgspec
from starlette.responses import Response

from scrubjay.api.auth.access_tokens.message_filter import RUN_FAILED, MessageFilter
from scrubjay.api.auth.access_tokens.permissions import route_name
from scrubjay.api.errors import failure_response
from scrubjay.api.responses import JSON, JsonResponse
from scrubjay.api.routing import Call, Route
from scrubjay.api.sse import EventStream
from scrubjay.domain.budgets import Unpriced
from scrubjay.domain.errors import ModelError, Unavailable
from scrubjay.domain.keys import AccessToken
from scrubjay.domain.masking import without_settings
from scrubjay.domain.records import Json
from scrubjay.letta.message_types import ApprovalRequestMessageJson
from scrubjay.letta.messages import approval_request_json
from scrubjay.store import project_secrets
from scrubjay.store.agents import AGENTS
from scrubjay.store.messages import MESSAGES

log = logging.getLogger(__name__)

_DATES = ("created_at", "updated_at")
_AGENT = {
    *("id", "name", "description", "agent_type", "system", "metadata", "timezone", "tags", "blocks", "tools"),
    *("message_ids", "last_run_completion", "last_run_duration_ms", "last_stop_reason", *_DATES),
}
_TOOL = {"id", "name", "description", "tool_type", "json_schema", "args_json_schema", "default_requires_approval"}
_PASSAGE = {"id", "text", "tags", "metadata", "archive_id", "is_deleted", *_DATES}
_CONVERSATION = {
    *("id", "agent_id", "summary", "description", "in_context_message_ids", "isolated_block_ids", "hidden"),
    *("archived", "archived_at", "last_message_at", "active_agent_id", "stack", "user_id", "audience", *_DATES),
}
_RUN = {
    *("id", "agent_id", "conversation_id", "status", "stop_reason", "background", "request_config", "entry"),
    *("created_at", "started_at", "completed_at", "ttft_ns", "total_duration_ns", "queued_ns"),
    *("recoveries", "step_count", "usage", "parent_run_id", "user_id"),
}
_STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"'
# A short secret may be a word of the JSON's own structure, so ids, tags and the names of fields are passed over.
_ID = rb'"[a-z_]+-[0-9a-f-]{36}"'
_TAG = rb'"(?:type|message_type|role|object|status|stop_reason|finish_reason)":"[a-z_.-]+"'
_VALUE = re.compile(rb'%b|%b|"\w+":|(%b)' % (_ID, _TAG, _STRING))
# The protocols of web front ends hold tools' arguments and results as JSON, so there a name may be a secret too.
_ANY_STRING = re.compile(rb"%b|%b|(%b)" % (_ID, _TAG, _STRING))
_WEB_PATHS = ("/v1/agents/{agent_id}/ai-sdk", "/v1/agents/{agent_id}/ag-ui")


def _only(shown: Json, fields: Collection[str]) -> Json:
    return {name: value if name in fields else [] if isinstance(value, list) else None for name, value in shown.items()}


async def _pending_approval(
    call: Call, token: AccessToken, owner_id: str, request: Json | None
) -> ApprovalRequestMessageJson | None:
    if request and (token.allows(owner_id, "read_messages") or token.allows(owner_id, "approve")):
        message = await MESSAGES.find(call.store, request["id"])
        if shown := message and MessageFilter(token).message(message):
            return approval_request_json(shown)
    return None


async def _agent(call: Call, token: AccessToken, agent: Json) -> Json:
    if not token.allows(agent["id"], "read_agent"):  # the reply to a change
        return _only(agent, ("id", "updated_at"))
    return _only(agent, _AGENT) | {
        "tools": [_only(tool, _TOOL) for tool in agent["tools"]],
        "memory": _only(agent["memory"], ("agent_type", "blocks")),
        "pending_approval": await _pending_approval(call, token, agent["id"], agent["pending_approval"]),
    }


async def _block(call: Call, token: AccessToken, block: Json) -> Json:
    reads = token.allows(call.request.path_params["agent_id"], "read_agent")
    return block if reads else _only(block, ("id", "label"))


async def _tool(call: Call, token: AccessToken, tool: Json) -> Json:
    return _only(tool, _TOOL)


async def _passage(call: Call, token: AccessToken, passage: Json) -> Json:
    return _only(passage, _PASSAGE)


async def _conversation(call: Call, token: AccessToken, conversation: Json) -> Json:
    pending = await _pending_approval(call, token, conversation["agent_id"], conversation["pending_approval"])
    return _only(conversation, _CONVERSATION) | {"pending_approval": pending}


async def _run(call: Call, token: AccessToken, run: Json) -> Json:
    error = run["error"] and run["error"] | {"message": RUN_FAILED}
    cause = {"error": {"error_type": error["kind"], "message": RUN_FAILED, "detail": RUN_FAILED}} if error else {}
    return _only(run, _RUN) | {"error": error, "metadata": cause}


# Routes that show messages filter them with a MessageFilter instead.
_FILTERS: dict[str, Callable[[Call, AccessToken, Json], Awaitable[Json]]] = {
    "GET /v1/agents/{agent_id}": _agent,
    "PATCH /v1/agents/{agent_id}": _agent,
    "GET /v1/agents/{agent_id}/tools": _tool,
    "PATCH /v1/agents/{agent_id}/core-memory/blocks/{block_label}": _block,
    "GET /v1/agents/{agent_id}/archival-memory": _passage,
    "POST /v1/agents/{agent_id}/archival-memory": _passage,
    "GET /v1/conversations": _conversation,
    "POST /v1/conversations": _conversation,
    "GET /v1/conversations/{conversation_id}": _conversation,
    "GET /v1/runs/{run_id}": _run,
    "POST /v1/agents/{agent_id}/messages/async": _run,
}


async def filtered_response(route: Route, call: Call, token: AccessToken) -> Response:
    """Also masks secrets, which an old message or a block that a tool wrote may hold."""
    if route.public:
        return await route.answer(call)
    agents = await AGENTS.by_ids(call.store, {grant.agent_id for grant in token.grants})
    secrets = [*(await project_secrets.values(call.store)).items()]
    secrets += [secret for agent in agents.values() for secret in agent.secrets.items()]
    mask = call.node.snapshot.mask(call.store, without_settings(secrets))

    strings = _ANY_STRING if route.path.startswith(_WEB_PATHS) else _VALUE

    def masked_string(found: re.Match[bytes]) -> bytes:
        return msgspec.json.encode(mask(msgspec.json.decode(found[1]))) if found[1] else found[0]

    def masked(json: bytes) -> bytes:
        return strings.sub(masked_string, json)

    response = await _filtered_fields(route, call, token)
    is_json = response.headers.get("content-type", "").startswith(JSON)
    if isinstance(response, EventStream):
        response.rewrite_chunks(masked)
    elif is_json and (body := masked(bytes(response.body))) != response.body:
        response.body, response.headers["content-length"] = body, str(len(body))
    return response


async def _filtered_fields(route: Route, call: Call, token: AccessToken) -> Response:
    try:
        response = await route.answer(call)
    except (ModelError, Unavailable, Unpriced) as error:  # their texts name providers, hosts and accounts
        log.warning("%s failed for %s: %s", route_name(route), token.id, error)
        reason = "The request failed. The server's log has the cause."
        if isinstance(error, ModelError):
            return failure_response(error.kind, reason, error.status)
        raise (Unpriced if isinstance(error, Unpriced) else Unavailable)(reason) from None
    if (apply_filter := _FILTERS.get(route_name(route))) is None:
        return response
    shown: Any = msgspec.json.decode(response.body)
    if isinstance(shown, list):
        return JsonResponse([await apply_filter(call, token, each) for each in shown])
    return JsonResponse(await apply_filter(call, token, shown))
