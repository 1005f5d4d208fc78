"""Finds agents by name, and tells what the config says about them."""

from scrubjay.context.profile import Profile
from scrubjay.context.snapshot import AgentSettings, CurrentConfig
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json
from scrubjay.store.sql import Sql


class AgentDirectory:
    def __init__(self, current: CurrentConfig) -> None:
        self._current = current

    @property
    def defaults(self) -> Profile:
        return self._current().defaults

    @property
    def default_agent(self) -> str | None:
        return self._current().default_agent

    async def find(self, sql: Sql, id_or_name: str) -> Agent:
        return await self._current().find_agent(sql, id_or_name)

    async def find_or_default(self, sql: Sql, id_or_name: str | None) -> Agent:
        if not (id_or_name := id_or_name or self.default_agent):
            raise Invalid("Name an agent: the config has none to serve as the default.")
        return await self.find(sql, id_or_name)

    def settings_of(self, agent: Agent) -> AgentSettings:
        return self._current().of(agent)

    def declared_name(self, agent: Agent) -> str | None:
        """The name of the `[agents.NAME]` table that describes it."""
        return self.settings_of(agent).name

    def declared_id(self, name: str) -> str | None:
        return self._current().ids.get(name.lower())

    def check_profile(self, profile: Json, *, admin: bool) -> None:
        self._current().check_profile(profile, admin=admin)
