"""Refuses a budget together with a model whose price is not known, since its calls would count for nothing."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from scrubjay.context.hooks import Hooks
from scrubjay.context.model_choice import ModelChooser
from scrubjay.context.snapshot import AgentSettings, ConfigSnapshot
from scrubjay.domain.agents import Agent, CompactionSettings
from scrubjay.domain.budgets import Unpriced
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.runs import ContextRequest
from scrubjay.models.catalog import Models


async def require_prices(models: Models, handles: Iterable[str | None]) -> None:
    for handle in filter(None, handles):
        with suppress(NotFound):  # a model that can't be called costs nothing
            provider = models.info(handle).provider
            if await models.price(handle) is None:
                raise Unpriced(
                    f"A budget needs a price for each model, and {handle} has no known price. Choose another model"
                    + ("." if provider == "custom" else f", or add it to `prices` under [providers.{provider}].")
                )


async def check_prices(
    snapshot: ConfigSnapshot, models: Models, agent: Agent, also: str | None = None, own: AgentSettings | None = None
) -> None:
    own = own or snapshot.of(agent)
    if not (own.keys.profile.budget or own.keys.profile.user_budget):
        return
    handles = [also, agent.compaction.model]
    with suppress(Invalid, NotFound):  # it has no model yet, and each turn checks again
        chooser = ModelChooser(snapshot, models, agent, replace(own, hooks=Hooks()), None, ContextRequest(agent.id))
        choice = await chooser.choose()
        handles += [choice.model, *choice.fallbacks]
        if (profile := own.keys.profile).facts and profile.facts_model:
            handles.append(snapshot.model_aliases.handle(profile.facts_model, choice.model))
    await require_prices(models, handles)


async def check_config_prices(snapshot: ConfigSnapshot, models: Models) -> None:
    """Raises ConfigError, at the line of the budget."""
    tables = [(("agents", name), own) for name, own in snapshot.declared.items()]
    for table, own in (*tables, (("defaults",), snapshot.of(Agent(id="", name="")))):
        profile = own.keys.profile
        agent = Agent(id="", name="", compaction=profile.compaction or CompactionSettings())
        try:
            await check_prices(snapshot, models, agent, own=own)
        except Unpriced as error:
            key = "budget" if profile.budget else "user_budget"
            raise snapshot.config.error(
                (*table, key) if key in own.keys.own else ("defaults", key), str(error)
            ) from None
