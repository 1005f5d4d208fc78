"""Tokens, costs and budgets."""

from datetime import datetime
from typing import TypedDict, cast

from scrubjay.agents.usage import UsageQuery, UsageRowJson, usage_report
from scrubjay.api.routing import Call, Router
from scrubjay.domain.agents import Agent
from scrubjay.domain.budgets import Budget, BudgetKind, Period
from scrubjay.domain.records import now
from scrubjay.domain.scopes import OWNER
from scrubjay.domain.spending import Account, Payer
from scrubjay.store import keys, spending
from scrubjay.store.agents import AGENTS, page_with_budget
from scrubjay.store.paging import Page
from scrubjay.store.sql import Store

router = Router("/v1/usage")


class BudgetLimitJson(TypedDict):
    kind: BudgetKind
    period: Period
    limit_usd: float
    resets_at: datetime
    spent_usd: float


class BudgetStandingJson(TypedDict):
    daily_usd: float | None
    monthly_usd: float | None
    spent_today_usd: float
    spent_this_month_usd: float


class AgentBudgetJson(TypedDict):
    id: str
    name: str
    declared_as: str | None
    budget: BudgetStandingJson
    user_budget: BudgetStandingJson | None


class KeyBudgetJson(TypedDict):
    id: str
    name: str
    project: str
    budget: BudgetStandingJson


@router.get(users=True)
async def get_usage(call: Call, query: UsageQuery) -> list[UsageRowJson]:
    """Calls, tokens and cost, in groups of any of model, agent, user, key, project and day. Days are in UTC."""
    all_projects = call.caller.admin and "x-scrubjay-project" not in call.request.headers
    return cast(list[UsageRowJson], await usage_report(call.store, query, call.audience, all_projects=all_projects))


@router.get("/budgets", users=True)
async def list_budgets(call: Call, agent_id: str | None = None) -> list[BudgetLimitJson]:
    """The limits on a send by this caller to the agent, and how much of each is spent."""
    agent = await AGENTS.get(call.store, agent_id) if agent_id else None
    budgets, payer = call.node.budgets, Payer(agent_id or "", call.audience or OWNER, call.caller.key_id)
    found = await budgets.standings(call.store, await budgets.of(call.store, payer, agent))
    return [
        {
            "kind": limit.kind,
            "period": limit.period,
            "limit_usd": limit.limit_usd,
            "resets_at": limit.resets_at,
            "spent_usd": spent,
        }
        for _, limit, spent in found
    ]


def _standing(budget: Budget | None, daily: float, monthly: float) -> BudgetStandingJson:
    return {
        "daily_usd": budget.daily_usd if budget else None,
        "monthly_usd": budget.monthly_usd if budget else None,
        "spent_today_usd": daily,
        "spent_this_month_usd": monthly,
    }


async def _spent(store: Store, account: Account) -> tuple[float, float]:
    spent = await spending.spent(store, [account], now().date())
    return spent.get((account, "daily"), 0.0), spent.get((account, "monthly"), 0.0)


async def _agent_json(call: Call, agent: Agent) -> AgentBudgetJson:
    settings = call.node.directory.settings_of(agent)
    own, users = settings.keys.profile.budget, settings.keys.profile.user_budget
    most = await spending.max_user_cost(call.store, agent.id, now().date()) if users else (0.0, 0.0)
    return {
        "id": agent.id,
        "name": agent.name,
        "declared_as": settings.name,
        "budget": _standing(own, *await _spent(call.store, Account("agent", agent.id))),
        "user_budget": _standing(users, *most) if users else None,
    }


@router.get("/budgets/agents")
async def list_agent_budgets(call: Call, page: Page, agent: str | None = None) -> list[AgentBudgetJson]:
    """The agents that have a budget, or the one named. A `user_budget` has the most that any one user has spent."""
    directory = call.node.directory
    if agent:
        found = [await directory.find(call.store, agent)]
    elif directory.defaults.budget or directory.defaults.user_budget:
        found = await AGENTS.page(call.store, page)
    else:
        snapshot = call.node.config.snapshot
        profiles = {name: each.keys.profile for name, each in snapshot.declared.items()}
        ids = [snapshot.ids[name] for name, each in profiles.items() if each.budget or each.user_budget]
        found = await page_with_budget(call.store, page, ids)
    return [await _agent_json(call, each) for each in found]


@router.get("/budgets/keys", admin=True)
async def list_key_budgets(call: Call) -> list[KeyBudgetJson]:
    """Every named key that is not revoked, with what it has spent."""
    shown: list[KeyBudgetJson] = []
    for key in await keys.all_keys(call.store):
        if not key.revoked_at:
            spent = await _spent(call.store.within(key.project), Account("key", key.id))
            shown.append(
                {"id": key.id, "name": key.name, "project": key.project, "budget": _standing(key.budget, *spent)}
            )
    return shown
