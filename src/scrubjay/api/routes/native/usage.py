"""Tokens, costs and budgets."""

from msgspec.structs import asdict

from scrubjay.agents.usage import UsageQuery, usage_report
from scrubjay.api.routing import Call, Router
from scrubjay.domain.records import Json
from scrubjay.domain.scopes import OWNER
from scrubjay.domain.spending import Payer
from scrubjay.store.agents import AGENTS

router = Router("/v1/usage")


@router.get(users=True)
async def get_usage(call: Call, query: UsageQuery) -> list[Json]:
    """Calls, tokens and cost, in groups of any of model, agent, user, key, project and day. Days are in UTC."""
    all_projects = call.caller.admin and "x-scrubjay-project" not in call.request.headers
    return await usage_report(call.store, query, call.audience, all_projects=all_projects)


@router.get("/budgets", users=True)
async def list_budgets(call: Call, agent_id: str | None = None) -> list[Json]:
    """The limits on a send by this caller to the agent, and how much of each is spent."""
    agent = await AGENTS.get(call.store, agent_id) if agent_id else None
    budgets, payer = call.node.budgets, Payer(agent_id or "", call.audience or OWNER, call.caller.key_id)
    found = await budgets.standings(call.store, await budgets.of(call.store, payer, agent))
    return [asdict(each.limit) | {"spent_usd": each.spent_usd} for each in found]
