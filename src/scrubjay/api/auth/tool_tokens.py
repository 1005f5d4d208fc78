"""What a tool call's token may do. A route that is not listed here is refused, so a new route is closed until it is."""

from starlette.requests import Request

from scrubjay.api.request import json_fields
from scrubjay.api.routing import Route
from scrubjay.domain.errors import Forbidden
from scrubjay.store import agents, audiences, scoped_blocks
from scrubjay.store.agents import AGENTS, AgentFilter
from scrubjay.store.blocks import BLOCKS
from scrubjay.store.sql import Sql
from scrubjay.tools.call_tokens import CallClaims

_AGENT, _BLOCK = "/v1/agents/{agent_id}", "/v1/blocks/{block_id}"
_BLOCKS, _PASSAGES = f"{_AGENT}/core-memory/blocks", f"{_AGENT}/archival-memory"
_LABELLED, _ATTACH = f"{_BLOCKS}/{{block_label:path}}", f"{_BLOCKS}/attach/{{block_id}}"
_DETACH = f"{_BLOCKS}/detach/{{block_id}}"
_BLOCK_FIELDS = ("label", "value", "limit", "description", "metadata")

# Each route, and the fields that its body may set. An agent's name and tags are left out: others address it by them.
ROUTES: dict[tuple[str, str], tuple[str, ...]] = {
    ("GET", _AGENT): (),
    ("PATCH", _AGENT): ("description", "system", "metadata", "timezone"),
    ("GET", f"{_AGENT}/messages"): (),
    ("GET", f"{_AGENT}/tools"): (),
    ("GET", f"{_AGENT}/core-memory"): (),
    ("GET", _BLOCKS): (),
    ("GET", _LABELLED): (),
    ("PATCH", _LABELLED): (*_BLOCK_FIELDS, "version"),
    ("PATCH", _ATTACH): (),
    ("PATCH", _DETACH): (),
    ("POST", "/v1/blocks/"): _BLOCK_FIELDS,
    ("GET", _BLOCK): (),
    ("PATCH", _BLOCK): (*_BLOCK_FIELDS, "version"),
    ("GET", _PASSAGES): (),
    ("GET", f"{_PASSAGES}/search"): (),
    ("POST", _PASSAGES): ("text", "tags", "created_at"),
    ("DELETE", f"{_PASSAGES}/{{memory_id}}"): (),
}
_FOR_EVERY_SCOPE = {("PATCH", _AGENT), ("PATCH", _ATTACH), ("PATCH", _DETACH), ("POST", "/v1/blocks/")}
_ADVICE = "For more, give the agent a key as its secret LETTA_API_KEY."


async def check_tool_request(claims: CallClaims, request: Request, route: Route, sql: Sql) -> None:
    fields = ROUTES.get((route.method, route.path))
    if fields is None:
        raise Forbidden(f"A tool's token can't be used for this. {_ADVICE}")
    if request.path_params.get("agent_id", claims.agent_id) != claims.agent_id:
        raise Forbidden(f"A tool's token reaches only its own agent. {_ADVICE}")
    if refused := sorted(set(await json_fields(request)).difference(fields, ["user_id"])):
        raise Forbidden(f"A tool's token can't set {', '.join(refused[:10])}. {_ADVICE}")
    if claims.scope.id != claims.agent_id and (route.method, route.path) in _FOR_EVERY_SCOPE:
        raise Forbidden(f"This tool call works in one scope, so its token can't change the agent itself. {_ADVICE}")
    await _check_block(claims, request, route, sql)


async def _check_block(claims: CallClaims, request: Request, route: Route, sql: Sql) -> None:
    block_id, label = request.path_params.get("block_id"), request.path_params.get("block_label")
    if not block_id and not label:
        return
    visible = await scoped_blocks.visible(sql, claims.scope, claims.agent_id)
    held = [each for each in visible if each.label == label or (block_id and block_id in (each.id, each.source_id))]
    if held and held[0].read_only and route.method != "GET":
        raise Forbidden(f"The block {held[0].label!r} is read-only. {_ADVICE}")
    if block_id and await audiences.is_anothers(sql, block_id, claims.scope.audience):
        raise BLOCKS.missing(block_id)
    if block_id and not held and not (route.path == _ATTACH and await _is_unattached(block_id, sql)):
        raise Forbidden(f"A tool's token reaches only its own agent's blocks. {_ADVICE}")


async def _is_unattached(block_id: str, sql: Sql) -> bool:
    """Whether no agent holds the block, as after the tool has made or detached it. A conversation's own is hidden."""
    block = await BLOCKS.find(sql, block_id)
    holders = await agents.where(sql, AgentFilter(block_id=block_id, with_hidden=True))
    return block is not None and not block.hidden and not await AGENTS.count(sql, holders)
