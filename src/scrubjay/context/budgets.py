"""Decides whether a model may be called: no budget that would pay is spent, and the call's price is known."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple

from scrubjay.context.known_prices import check_prices, require_prices
from scrubjay.context.run_context import RunContext
from scrubjay.context.snapshot import CurrentConfig
from scrubjay.domain.agents import Agent
from scrubjay.domain.budgets import Budget, Limit, OverBudget, Unpriced
from scrubjay.domain.errors import ScrubjayError
from scrubjay.domain.records import now
from scrubjay.domain.runs import ContextRequest
from scrubjay.domain.scopes import OWNER, derived_id, user_of
from scrubjay.domain.spending import Account, Payer, payer_of
from scrubjay.models.catalog import Models
from scrubjay.store import spending
from scrubjay.store.agents import AGENTS
from scrubjay.store.keys import KEYS
from scrubjay.store.sql import Sql, Store, Tx

log = logging.getLogger(__name__)

# Sends the owner a text about an account, in the commit that notes that they were told.
TellOwner = Callable[[Tx, Account, str], Awaitable[None]]


class AccountBudget(NamedTuple):
    account: Account
    budget: Budget
    whose: str  # in the owner's words


class Standing(NamedTuple):
    of: AccountBudget
    limit: Limit
    spent_usd: float


class Budgets:
    def __init__(self, current: CurrentConfig, models: Models, tell: TellOwner) -> None:
        self._current, self._models, self._tell = current, models, tell

    async def check_turn(self, store: Store, ctx: RunContext) -> None:
        """Raises OverBudget or Unpriced. With no budget, a plain turn makes no query."""
        if budgets := await self._of_turn(store, ctx.request, ctx.owner_id, ctx.agent):
            await self._check(store, budgets, [ctx.model, *ctx.fallbacks, ctx.agent.compaction.model])

    async def refusal(self, store: Store, ctx: RunContext) -> ScrubjayError | None:
        """What `check_turn` would raise. The inbox raises it unless the turn repeats one that was accepted."""
        try:
            await self.check_turn(store, ctx)
        except (OverBudget, Unpriced) as error:
            return error
        return None

    async def check_request(self, store: Store, request: ContextRequest) -> None:
        """Raises OverBudget, for a turn whose context is built only when it starts."""
        agent = await self._current().find_agent(store, request.agent)
        await self._check(store, await self._of_turn(store, request, agent.id, agent), ())

    async def _of_turn(self, sql: Sql, request: ContextRequest, owner_id: str, speaker: Agent) -> list[AccountBudget]:
        payer = payer_of(request, owner_id, speaker.id)
        return await self.of(sql, payer._replace(key_id=None) if request.key_unlimited else payer, speaker)

    async def check_settings(self, agent: Agent, also: str | None = None) -> None:
        """Raises Unpriced if the agent has a budget, and one of its models, or `also`, has no price."""
        await check_prices(self._current(), self._models, agent, also)

    async def check_background(self, store: Store, payer: Payer, models: Sequence[str]) -> None:
        """Raises OverBudget or Unpriced, unless work outside a turn may call these models now."""
        await self._check(store, await self.of(store, payer), models)

    async def of(self, sql: Sql, payer: Payer, at_hand: Agent | None = None) -> list[AccountBudget]:
        """The budgets that the payer's calls count against."""
        found = []
        for id in payer.agent_ids:
            if agent := at_hand if at_hand and at_hand.id == id else await AGENTS.find(sql, id):
                profile, whose = self._current().of(agent).keys.profile, f"the agent {agent.name}"
                if profile.budget:
                    found.append(AccountBudget(Account("agent", id), profile.budget, whose))
                if profile.user_budget and payer.audience != OWNER:
                    whose = f"{user_of(payer.audience) or payer.audience} with {whose}"
                    found.append(AccountBudget(Account("user", id, payer.audience), profile.user_budget, whose))
        if payer.key_id and (key := await KEYS.find(sql, payer.key_id)) and key.budget:
            found.append(AccountBudget(Account("key", key.id), key.budget, f"the key {key.name}"))
        return found

    async def standings(self, sql: Sql, budgets: Sequence[AccountBudget]) -> list[Standing]:
        today = now().date()
        spent = await spending.spent(sql, [each.account for each in budgets], today) if budgets else {}
        return [
            Standing(each, limit, spent.get((each.account, limit.period), 0.0))
            for each in budgets
            for limit in each.budget.limits(each.account.kind, today)
        ]

    async def _check(self, store: Store, budgets: Sequence[AccountBudget], models: Iterable[str | None]) -> None:
        used_up = [each for each in await self.standings(store, budgets) if each.spent_usd >= each.limit.limit_usd]
        for each in used_up:
            await self._alert(store, each)
        if used_up:  # the one that keeps the caller waiting longest
            raise OverBudget(max((each.limit for each in used_up), key=lambda limit: limit.resets_at))
        if budgets:
            await require_prices(self._models, models)

    async def _alert(self, store: Store, standing: Standing) -> None:
        """Once for each limit and period, on whichever node first finds it spent."""
        (account, _, whose), limit, _ = standing
        id = derived_id("alert", *account, limit.period, str(limit.resets_at), str(limit.limit_usd))

        async def tell(tx: Tx) -> None:
            if await spending.add_alert(tx, id, limit.resets_at, now()):
                await self._tell(tx, account, limit.spent_notice(whose))
                # The log can't be erased, so it names no user.
                logged = f"a user of {account.id}" if account.kind == "user" else whose
                tx.after_commit(lambda: log.warning("%s", limit.spent_notice(logged)))

        if not await spending.was_alerted(store, id):
            await store.write(tell)
