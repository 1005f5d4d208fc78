"""The older clients' search for agents, as a view of the list."""

from collections.abc import Sequence
from typing import Annotated, Literal, TypedDict

from msgspec import Meta, field

from scrubjay.api.routes.letta.agent_states import agents_json
from scrubjay.api.routes.letta.agents import AgentQuery
from scrubjay.api.routing import Call, Router, convert
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Value
from scrubjay.letta.agents import AgentJson
from scrubjay.letta.fields import Names
from scrubjay.store import agents, templates
from scrubjay.store.agents import AgentOrder
from scrubjay.store.paging import Page

router = Router("/v1/agents")


class Condition(Value, frozen=True):
    field: Literal["name", "tags", "identity", "templateName", "version"]
    value: str | Names
    operator: Literal["eq", "contains"] = "eq"


class AgentSearch(Value, frozen=True):
    search: Annotated[list[Condition], Meta(max_length=10)] = []
    combinator: Literal["AND"] = "AND"
    project_id: str | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    after: str | None = None
    sort_by: AgentOrder = field(default="created_at", name="sortBy")
    ascending: bool = False


class AgentPageJson(TypedDict):
    agents: Sequence[AgentJson]
    nextCursor: str | None


async def _as_filter(call: Call, condition: Condition) -> tuple[str, object]:
    """The field of `AgentQuery`, and its value."""
    if condition.field == "tags":
        return "tags", (condition.value,) if isinstance(condition.value, str) else condition.value
    value = convert(condition.value, str, f"value for {condition.field}")
    if condition.field == "name":
        return "name" if condition.operator == "eq" else "query_text", value
    if condition.field == "identity":
        return "identity_id", value
    if condition.field == "templateName":
        return "base_template_id", (await templates.named(call.store, value)).id
    return "template_id", (await templates.referenced(call.store, value)).id


@router.post("/search", reads=True)
async def search_agents(call: Call, body: AgentSearch) -> AgentPageJson:
    """An agent must meet every condition. A `version` is a template's, such as `support:3`."""
    filters = dict([await _as_filter(call, condition) for condition in body.search])
    if len(filters) < len(body.search):
        raise Invalid("The search has the same kind of condition twice.")
    query = convert({**filters, "project_id": body.project_id, "match_all_tags": True}, AgentQuery)
    page = Page(after=body.after, limit=body.limit + 1, order="asc" if body.ascending else "desc")
    found = await agents.page(call.store, page, await query.where(call.store), body.sort_by)
    cursor = found[body.limit - 1].id if len(found) > body.limit else None
    return {"agents": await agents_json(call, found[: body.limit]), "nextCursor": cursor}
