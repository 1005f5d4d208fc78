"""The config's sections on agents, checked once at the start, and each agent's settings over the defaults."""

import hashlib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec

from scrubjay.config.file import Config
from scrubjay.config.toml_lines import KeyPath
from scrubjay.config.validation import BadKey
from scrubjay.context.hook_loader import HookLoader
from scrubjay.context.hooks import Hooks
from scrubjay.context.model_names import ModelNames
from scrubjay.context.policy import SHELL, ToolPolicy
from scrubjay.context.profile import Layered, ModelChain, Profile, check_profile, layer_declared, layer_stored
from scrubjay.context.skills.selection import SkillsSection
from scrubjay.domain.agents import Agent
from scrubjay.domain.deliveries import check_delivery
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.records import Json


def declared_id(name: str) -> str:
    """The same on every node, so that nodes starting together can't make the agent twice."""
    return f"agent-{uuid.UUID(bytes=hashlib.sha256(f'declared/{name}'.encode()).digest()[:16], version=4)}"


def declared_workspaces(config: Config) -> list[Path]:
    """The folders that the config names, to be hidden from the code of other agents."""
    tables = [
        config.section("defaults", Profile, Profile()),
        *config.section("agents", dict[str, Profile], {}).values(),
    ]
    return [config.resolve(table.workspace) for table in tables if isinstance(table.workspace, str)]


@dataclass(frozen=True, slots=True)
class AgentSettings:
    name: str | None  # in the config, if it is declared there
    keys: Layered
    hooks: Hooks
    shell: bool


class Settings:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.model_names = ModelNames(config)
        self.skills = config.section("skills", SkillsSection, SkillsSection())
        self.policy = config.section("tools", ToolPolicy, ToolPolicy())
        self.configured_models: set[str] = set()  # the agents' own and their fallbacks
        self.loader = HookLoader(config)
        self.defaults = config.section("defaults", Profile, Profile())
        tables = config.section("agents", dict[str, Profile], {})
        try:
            self.hooks = self.loader.load(config.section("hooks", dict[str, str | tuple[str, ...]], {}), ("hooks",))
            self.default_model = self._default_model()
            self._check(self.defaults, ("defaults",), config.get("defaults"))
            for name, table in tables.items():
                self._check(table, ("agents", name), config.get(("agents", name)))
        except BadKey as error:
            raise config.error(error.path, error.problem) from error
        self.declared = {name: self._settle_declared(name) for name in tables}
        self.default_agent = next((name for name, table in tables.items() if table.default), next(iter(tables), None))
        self.ids = {name: declared_id(name) for name in tables}
        self._names = {id: name for name, id in self.ids.items()}
        self._stored = lru_cache(maxsize=1024)(self._settle_stored)

    def bind(self, name: str, agent_id: str) -> None:
        """Says which stored agent a config table describes. Taking its name gives another agent nothing."""
        del self._names[self.ids[name]]
        self.ids[name], self._names[agent_id] = agent_id, name

    def of(self, agent: Agent) -> AgentSettings:
        if name := self._names.get(agent.id):
            return self.declared[name]
        return self._stored(msgspec.json.encode(agent.profile))

    def check_profile(self, profile: Json, *, admin: bool) -> None:
        try:
            self._check(check_profile(profile, admin=admin), ("profile",), profile)
        except BadKey as error:
            raise Malformed(str(error)) from error

    def _settle_declared(self, name: str) -> AgentSettings:
        keys = layer_declared(self._config, name)
        hooks = self.hooks + self.loader.load(keys.profile.hooks, ("agents", name, "hooks"))
        return AgentSettings(name, keys, hooks, SHELL in keys.profile.tools.granted() | self.policy.granted())

    def _settle_stored(self, encoded: bytes) -> AgentSettings:
        own = msgspec.json.decode(encoded)
        keys = layer_stored(self._config, own)
        try:
            hooks = self.hooks + self.loader.load(keys.profile.hooks, ("profile", "hooks"))
        except BadKey as error:
            raise Invalid(f"The agent's profile can't be used: {error}") from error
        # Anyone with a key can make such an agent, so it never inherits the shell.
        return AgentSettings(None, keys, hooks, SHELL in msgspec.convert(own.get("tools") or {}, ToolPolicy).granted())

    def _default_model(self) -> str | None:
        model = self.defaults.model
        primary = model.primary if isinstance(model, ModelChain) else model
        with _blaming(("defaults", "model")):
            return self.model_names.handle(primary) if primary else None

    def _check(self, table: Profile, at: KeyPath, written: Json) -> None:
        self.loader.load(table.hooks, (*at, "hooks"))
        chain = table.model if isinstance(table.model, ModelChain) else ModelChain(table.model)
        with _blaming((*at, "model")):
            primary = self.model_names.handle(chain.primary, self.default_model) if chain.primary else None
        for key, references in (("model", chain.fallbacks), ("fallbacks", table.fallbacks)):
            with _blaming((*at, key)):
                beside = primary or self.default_model
                self.configured_models |= {self.model_names.handle(name, beside) for name in references or ()}
        self.configured_models |= {primary} if primary else set()
        if table.compaction and not 0 <= table.compaction.sliding_window_percentage <= 1:
            raise BadKey((*at, "compaction", "sliding_window_percentage"), "give a share from 0 to 1, such as 0.3.")
        if table.timezone:
            try:
                ZoneInfo(table.timezone)
            except (KeyError, ValueError, OSError) as error:
                raise BadKey((*at, "timezone"), f"{table.timezone!r} is not an IANA time zone.") from error
        if delivery := table.delivery:
            with _blaming((*at, "delivery", "to")):
                check_delivery(delivery)
        if table.default and at == ("defaults",):
            raise BadKey((*at, "default"), "set this in the table of one agent.")


@contextmanager
def _blaming(key: KeyPath) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise BadKey(key, str(error)) from error
