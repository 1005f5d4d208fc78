"""All that a run context takes from the config: checked once, and never changed afterwards."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec

from scrubjay.config.file import Config
from scrubjay.config.toml_lines import KeyPath
from scrubjay.config.validation import BadKey
from scrubjay.context.disk_cache import DiskCache
from scrubjay.context.hook_loader import HookLoader
from scrubjay.context.hooks import Hooks
from scrubjay.context.known_secrets import known_secrets
from scrubjay.context.model_aliases import ModelAliases
from scrubjay.context.policy import SHELL, ToolPolicy
from scrubjay.context.profile import LayeredProfile, ModelChain, Profile, check_profile, layer_declared, layer_stored
from scrubjay.context.skills.selection import SkillsSection
from scrubjay.domain.agents import Agent
from scrubjay.domain.blank_names import is_blank
from scrubjay.domain.deliveries import check_delivery
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.masking import Named, SecretMask
from scrubjay.domain.records import DEFAULT_PROJECT, Json
from scrubjay.store import agents
from scrubjay.store.sql import Sql


def declared_workspaces(config: Config) -> list[Path]:
    """The folders that the config names, to be hidden from the code of other agents."""
    defaults, own = config.section("defaults", Profile, Profile()), config.section("agents", dict[str, Profile], {})
    return [config.resolve(table.workspace) for table in (defaults, *own.values()) if isinstance(table.workspace, str)]


@dataclass(frozen=True, slots=True)
class AgentSettings:
    name: str | None  # in the config, if it is declared there
    keys: LayeredProfile
    hooks: Hooks
    shell: bool


class ConfigSnapshot:
    def __init__(
        self,
        config: Config,
        ids: Mapping[str, str],
        home: Path,
        environ: Mapping[str, str],
        secrets: Iterable[Named] = (),
        earlier: "ConfigSnapshot | None" = None,
    ) -> None:
        """Raises ConfigError if a section on agents, models, skills, tools or hooks is wrong.

        `ids` has the stored agent that each `[agents.NAME]` table describes. `secrets` are those of the server that
        neither the config nor `environ` holds. `earlier` is the snapshot that this one replaces.
        """
        self.config, self.ids, self.home = config, ids, Path(os.path.abspath(home))
        self.known_secrets: SecretMask = known_secrets(config, environ, *secrets)
        if earlier:  # a key that has been replaced may still be valid
            both = dict.fromkeys((*self.known_secrets.secrets, *earlier.known_secrets.secrets))
            self.known_secrets = SecretMask(both)
        self.model_aliases = ModelAliases(config)
        self.disk = DiskCache(config, config.section("skills", SkillsSection, SkillsSection()), self.home, environ)
        self.policy = config.section("tools", ToolPolicy, ToolPolicy())
        self.granted_to_all = ToolPolicy(add=self.policy.add).granted()
        self.workspaces = declared_workspaces(config)
        self.loader: HookLoader = HookLoader(config, earlier.loader if earlier else None)
        self.defaults = config.section("defaults", Profile, Profile())
        tables = config.section("agents", dict[str, Profile], {})
        try:
            self.hooks = self.loader.load(config.section("hooks", dict[str, str | tuple[str, ...]], {}), ("hooks",))
            self.default_model = self._default_model()
            self.configured_models = self._check(self.defaults, ("defaults",)).union(
                *(self._check(table, ("agents", name)) for name, table in tables.items())
            )
        except BadKey as error:
            raise config.error(error.path, error.problem) from error
        self.declared = {name: self._resolve_declared(name) for name in tables}
        self.default_agent = next((name for name, table in tables.items() if table.default), next(iter(tables), None))
        self._names = {id: name for name, id in self.ids.items()}
        self._stored = lru_cache(maxsize=1024)(self._resolve_stored)

    def mask(self, sql: Sql, secrets: Iterable[Named] = ()) -> SecretMask:
        """Masks these secrets and the server's own."""
        return SecretMask([*secrets, *(("key", key) for key in sql.vault.keys)], self.known_secrets)

    async def find_agent(self, sql: Sql, id_or_name: str) -> Agent:
        """A name from the config always means the declared agent, whatever else has taken that name."""
        declared = self.ids.get(id_or_name.lower()) if sql.project == DEFAULT_PROJECT else None
        agent = await agents.AGENTS.find(sql, declared) if declared else None
        return agent or await agents.resolve(sql, id_or_name)

    def of(self, agent: Agent) -> AgentSettings:
        if name := self._names.get(agent.id):
            return self.declared[name]
        return self._stored(msgspec.json.encode(agent.profile))

    def model_for(self, reference: str) -> str:
        """The handle for an override. Raises Invalid unless the config allows the model."""
        model = self.model_aliases.handle(reference, self.default_model)
        self.model_aliases.check(model, exempt=self.configured_models)
        return model

    def check_profile(self, profile: Json, *, admin: bool) -> None:
        try:
            self._check(check_profile(profile, admin=admin), ("profile",))
        except BadKey as error:
            raise Malformed(str(error)) from error

    def _resolve_declared(self, name: str) -> AgentSettings:
        keys = layer_declared(self.config, name)
        hooks = self.hooks + self.loader.load(keys.profile.hooks, ("agents", name, "hooks"))
        return AgentSettings(name, keys, hooks, SHELL in keys.profile.tools.granted() | self.policy.granted())

    def _resolve_stored(self, encoded: bytes) -> AgentSettings:
        own = msgspec.json.decode(encoded)
        keys = layer_stored(self.config, own)
        try:
            hooks = self.hooks + self.loader.load(keys.profile.hooks, ("profile", "hooks"))
        except BadKey as error:
            raise Invalid(f"The agent's profile can't be used: {error}") from error
        # Anyone with a key can make such an agent, so it never inherits the shell.
        return AgentSettings(None, keys, hooks, SHELL in msgspec.convert(own.get("tools") or {}, ToolPolicy).granted())

    def _default_model(self) -> str | None:
        model = self.defaults.model
        primary = model.primary if isinstance(model, ModelChain) else model
        with _at_key(("defaults", "model")):
            return self.model_aliases.handle(primary) if primary else None

    def _check(self, table: Profile, at: KeyPath) -> set[str]:
        """Returns the handles of the table's model and fallbacks."""
        self.loader.load(table.hooks, (*at, "hooks"))
        chain = table.model if isinstance(table.model, ModelChain) else ModelChain(table.model)
        with _at_key((*at, "model")):
            primary = self.model_aliases.handle(chain.primary, self.default_model) if chain.primary else None
        models = {primary} if primary else set()
        for key, references in (("model", chain.fallbacks), ("fallbacks", table.fallbacks)):
            with _at_key((*at, key)):
                beside = primary or self.default_model
                models |= {self.model_aliases.handle(name, beside) for name in references or ()}
        if table.facts_model:
            with _at_key((*at, "facts_model")):
                self.model_aliases.handle(table.facts_model, primary or self.default_model)
        if table.compaction and not 0 <= table.compaction.sliding_window_percentage <= 1:
            raise BadKey((*at, "compaction", "sliding_window_percentage"), "give a share from 0 to 1, such as 0.3.")
        for label in table.memory:
            if not label or is_blank(label):
                raise BadKey((*at, "memory", label), "a block's label can't be empty or only spaces.")
        if table.timezone:
            try:
                ZoneInfo(table.timezone)
            except (KeyError, ValueError, OSError) as error:
                raise BadKey((*at, "timezone"), f"{table.timezone!r} is not an IANA time zone.") from error
        if delivery := table.delivery:
            with _at_key((*at, "delivery", "to")):
                check_delivery(delivery)
        if at != ("profile",) and self.config.get((*at, "assistant")) is not None:
            raise BadKey((*at, "assistant"), "every declared agent is one. This key is for an agent's profile.")
        if table.default and at == ("defaults",):
            raise BadKey((*at, "default"), "set this in the table of one agent.")
        return models


CurrentConfig = Callable[[], ConfigSnapshot]  # the config can be reloaded, so keep no result beyond one task


@contextmanager
def _at_key(key: KeyPath) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise BadKey(key, str(error)) from error
