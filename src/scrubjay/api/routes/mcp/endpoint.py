"""`/mcp`: finds the agent, and hands the request to the MCP library."""

from starlette.responses import Response

from scrubjay.api.failures import Failure
from scrubjay.api.routing import Call, Router, json_response
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Forbidden, Invalid, ScrubjayError
from scrubjay.domain.pacing import import_in_thread

MAX_BODY_BYTES = 4 << 20

_INVALID_REQUEST, _INTERNAL_ERROR = -32600, -32603


def _error(failure: Failure) -> Response:
    """A JSON-RPC error, for a request that is refused before it is read."""
    error = {"code": _INTERNAL_ERROR if failure.status >= 500 else _INVALID_REQUEST, "message": failure.message}
    return json_response({"jsonrpc": "2.0", "id": None, "error": error}, failure.status, failure.headers)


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


@router.post(reads=True, users=True, max_body=MAX_BODY_BYTES)
async def serve_mcp(call: Call, agent: str | None = None) -> Response:
    """MCP over streamable HTTP. `agent` is a name or an id. The tools are those that the key or token has rights to."""
    if "audience" in call.request.query_params:
        raise Invalid("/mcp takes no audience. Name a user with user_id.")
    if agent is None and "agent" in call.request.query_params:  # an unset variable must not select the default one
        raise Invalid("The query parameter agent is empty.")
    found = await _agent(call, agent)
    await import_in_thread("scrubjay.api.routes.mcp.server")
    from scrubjay.api.routes.mcp.server import respond

    return await respond(call, found)
