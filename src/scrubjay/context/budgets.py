"""Decides whether a model may be called: no budget that would pay is spent, and the call's price is known."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from scrubjay.context.run_context import RunContext
from scrubjay.context.snapshot import CurrentConfig
from scrubjay.domain.agents import Agent
from scrubjay.domain.budgets import Budget, Limit, OverBudget
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.scopes import OWNER, Scope, derived_id, user_of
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
    def __init__(self, current: CurrentConfig, models: Models, tell: TellOwner, clock: Callable[[], datetime]) -> None:
        self._current, self._models, self._tell, self._clock = current, models, tell, clock

    async def check_turn(self, store: Store, ctx: RunContext, summary_model: str | None = None) -> None:
        """Raises OverBudget, or Invalid for a model with no price. With no budget, a plain turn makes no query."""
        payer = payer_of(ctx.request, ctx.owner_id, ctx.agent.id)
        if ctx.request.key_unlimited:
            payer = payer._replace(key_id=None)
        if budgets := await self.of(store, payer, ctx.agent):
            await self._check(store, budgets, [ctx.model, *ctx.fallbacks, summary_model or ctx.agent.compaction.model])

    async def allows(self, store: Store, scope: Scope, models: Sequence[str]) -> bool:
        """Whether background work in the scope may call these models now."""
        try:
            await self._check(store, await self.of(store, Payer(scope.agent_id, scope.audience)), models)
        except (OverBudget, Invalid):
            return False
        return True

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
        today = self._clock().date()
        spent = await spending.spent(sql, [each.account for each in budgets], today) if budgets else {}
        return [
            Standing(each, limit, spent.get((each.account, limit.period), 0.0))
            for each in budgets
            for limit in each.budget.limits(each.account.kind, today)
        ]

    async def require_prices(self, handles: Iterable[str | None]) -> None:
        for handle in filter(None, handles):
            with suppress(NotFound):  # a model that can't be called costs nothing
                provider = self._models.info(handle).provider
                if not await self._models.has_price(handle):
                    raise Invalid(
                        f"A budget can't be kept with {handle}, because its price is not known. Choose another model"
                        + ("." if provider == "custom" else f", or add it to `prices` under [providers.{provider}].")
                    )

    async def _check(self, store: Store, budgets: Sequence[AccountBudget], models: Iterable[str | None]) -> None:
        used_up = [each for each in await self.standings(store, budgets) if each.spent_usd >= each.limit.limit_usd]
        for each in used_up:
            await self._alert(store, each)
        if used_up:  # the one that keeps the caller waiting longest
            raise OverBudget(max((each.limit for each in used_up), key=lambda limit: limit.resets_at))
        if budgets:
            await self.require_prices(models)

    async def _alert(self, store: Store, standing: Standing) -> None:
        """Once for each limit and period, on whichever node first finds it spent."""
        (account, _, whose), limit, _ = standing
        id = derived_id("alert", *account, limit.period, str(limit.resets_at), str(limit.limit_usd))

        async def tell(tx: Tx) -> None:
            if await spending.add_alert(tx, id, limit.resets_at, self._clock()):
                await self._tell(tx, account, limit.spent_notice(whose))
                # The log can't be erased, so it names no user.
                logged = f"a user of {account.id}" if account.kind == "user" else whose
                tx.after_commit(lambda: log.warning("%s", limit.spent_notice(logged)))

        if not await spending.was_alerted(store, id):
            await store.write(tell)
