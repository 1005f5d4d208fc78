"""The handoffs that agents may make, as the config or a profile declares them."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from scrubjay.config.file import Config
from scrubjay.config.toml_lines import KeyPath
from scrubjay.context.directory import AgentDirectory
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Invalid, Malformed, NotFound
from scrubjay.domain.navigation import Edge
from scrubjay.domain.records import Value
from scrubjay.engine.handoffs.handlers import Handler, handler_for
from scrubjay.store.sql import Sql

IsAvailable = Callable[[str], bool | Awaitable[bool]]  # of the client's id


class NavigationSettings(Value, frozen=True):
    log: bool = True


@dataclass(frozen=True, slots=True)
class Link:
    edge: Edge
    handler: Handler
    source: str  # "config", "api" or "python"
    is_available: IsAvailable | None = None


def links_from(edges: Sequence[Edge], source: str) -> list[Link]:
    names = [edge.tool_name for edge in edges]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise Malformed(f"Two navigations would both be the tool {repeated[0]}. Give one a `name`.")
    return [Link(edge, handler_for(edge), source) for edge in edges]


def stored_edges(agent: Agent) -> list[Edge]:
    try:
        return msgspec.convert(agent.profile.get("navigation") or [], list[Edge])
    except msgspec.ValidationError as error:
        raise Malformed(f"Invalid profile.navigation: {error}") from error


class DeclaredLinks:
    """The config's navigations."""

    def __init__(self, config: Config) -> None:
        """Raises ConfigError for a wrong one."""
        self._config = config
        self.log = config.section("navigation", NavigationSettings, NavigationSettings()).log
        self.by_agent: dict[str, list[Link]] = {}  # by the agent's name in the config
        for name in config.agent_names:
            edges = config.section(key := self._key(name), list[Edge], [])
            for count in range(1, len(edges) + 1):
                try:
                    self.by_agent[name] = links_from(edges[:count], "config")
                except Malformed as error:
                    raise config.error((*key, count - 1), str(error)) from error

    def _key(self, name: str) -> tuple[str, ...]:
        own = ("agents", name, "navigation")
        return ("defaults", "navigation") if self._config.get(own) is None else own

    def named_agents(self) -> Iterator[tuple[KeyPath, str]]:
        for name, links in self.by_agent.items():
            for index, link in enumerate(links):
                if link.edge.to:
                    yield (*self._key(name), index, "to"), link.edge.to

    async def check_targets(self, sql: Sql, directory: AgentDirectory) -> None:
        """Call it once the config's agents exist."""
        for key, name in self.named_agents():
            try:
                await find_target(sql, directory, name)
            except Invalid as error:
                raise self._config.error(key, str(error)) from error


async def find_target(sql: Sql, directory: AgentDirectory, name: str) -> Agent:
    try:
        return await directory.find(sql, name)
    except NotFound:
        raise Malformed(f"The navigation's target {name!r} is no agent's name or id.") from None
