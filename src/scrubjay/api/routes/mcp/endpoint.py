"""`/mcp`: finds the agent, and hands the request to the MCP library."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from starlette.responses import Response

from scrubjay.api.failures import Failure
from scrubjay.api.responses import JSON, Content, JsonResponse
from scrubjay.api.routing import Call, Router
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Forbidden, Invalid, ScrubjayError
from scrubjay.domain.pacing import import_in_thread
from scrubjay.domain.records import Json

MAX_BODY_BYTES = 4 << 20

_INVALID_REQUEST, _INTERNAL_ERROR = -32600, -32603


class RpcErrorJson(TypedDict):
    code: int
    message: str
    data: NotRequired[Any]


class FailureJson(TypedDict):
    jsonrpc: Literal["2.0"]
    id: str | int | None
    error: RpcErrorJson


class ResultJson(TypedDict):
    jsonrpc: Literal["2.0"]
    id: str | int
    result: Json


class RequestJson(TypedDict):
    """With no `id` it is a notification, and gets 202."""

    jsonrpc: Literal["2.0"]
    id: NotRequired[str | int]
    method: str
    params: NotRequired[Json]


def _error(failure: Failure) -> JsonResponse[FailureJson]:
    """A JSON-RPC error, for a request that is refused before it is read."""
    error: RpcErrorJson = {
        "code": _INTERNAL_ERROR if failure.status >= 500 else _INVALID_REQUEST,
        "message": failure.message,
    }
    return JsonResponse({"jsonrpc": "2.0", "id": None, "error": error}, failure.status, failure.headers)


router = Router("/mcp", error_shape=_error)


async def _agent(call: Call, named: str | None) -> Agent:
    """A token isn't told which other agents exist."""
    if (token := call.caller.token) is None:
        return await call.node.directory.find_or_default(call.store, named)
    try:
        agent = await call.node.directory.find_or_default(call.store, named)
    except ScrubjayError:
        agent = None
    if agent is None or not any(grant.agent_id == agent.id and grant.access for grant in token.grants):
        raise Forbidden("The query parameter agent must name an agent that this access token is for.")
    return agent


@router.post(reads=True, users=True, max_body=MAX_BODY_BYTES, takes=RequestJson)
async def serve_mcp(
    call: Call, agent: str | None = None
) -> Annotated[Response, Content(JSON, ResultJson | FailureJson), Content(status=202)]:
    """MCP over streamable HTTP. `agent` is a name or an id. The tools are those that the key or token has rights to."""
    if agent is None and "agent" in call.request.query_params:  # an unset variable must not select the default one
        raise Invalid("The query parameter agent is empty.")
    found = await _agent(call, agent)
    await import_in_thread("scrubjay.api.routes.mcp.server")
    from scrubjay.api.routes.mcp.server import respond

    return await respond(call, found)
