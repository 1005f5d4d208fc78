"""One reading of the config file and the stored keys, decoded and checked for every part of a node."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from scrubjay.agents.teams import TeamSettings
from scrubjay.config.file import Config
from scrubjay.config.stored_keys import FILE_NAME as KEYS_FILE
from scrubjay.config.telemetry import telemetry_settings
from scrubjay.config.toml_lines import KeyPath
from scrubjay.config.validation import dotted
from scrubjay.context.directory import AgentDirectory
from scrubjay.context.snapshot import ConfigSnapshot, declared_workspaces
from scrubjay.domain.attachments import AttachmentSettings
from scrubjay.domain.errors import ConfigError
from scrubjay.domain.facts import FactSettings
from scrubjay.domain.home import is_file_address
from scrubjay.domain.records import DEFAULT_PROJECT, now
from scrubjay.domain.settings import ServerSettings
from scrubjay.engine.handoffs.links import DeclaredLinks
from scrubjay.gateway.settings import GatewaySettings, located, read_settings
from scrubjay.memory.search.settings import SearchSettings
from scrubjay.models.endpoints import find_endpoints
from scrubjay.models.providers import Provider
from scrubjay.store.backends.postgres_hosts import tcp_endpoints
from scrubjay.store.connect import is_postgres, open_database
from scrubjay.store.sql import Store
from scrubjay.store.vault import secret_keys
from scrubjay.tools.settings import McpSettings, SandboxSettings, ToolSettings, WebSettings

# A change to anything else takes effect while the server runs.
READ_AT_START: tuple[KeyPath, ...] = (
    *(("server",), ("telemetry",), ("search",)),
    *(("sandbox", "confine"), ("sandbox", "max_running"), ("hooks", "server_start"), ("hooks", "server_end")),
)


@dataclass(frozen=True, slots=True)
class Launch:
    """What a node is given at its start, besides the config."""

    home: Path
    environ: Mapping[str, str] = field(repr=False)
    address: str = field(default=":memory:", repr=False)  # of the store
    loopback: bool = True
    api_url: str | None = None
    admin_keys: Sequence[str] = field(default=(), repr=False)


class NodeConfig:
    def __init__(
        self,
        launch: Launch,
        file: Config,
        keys: Mapping[str, str],
        ids: Mapping[str, str],
        read_at: datetime,
        earlier: "NodeConfig | None" = None,
    ) -> None:
        """Raises ConfigError for every mistake that can be found without the store.

        `keys` are the stored keys, and `ids` the stored agent that each `[agents.NAME]` table describes.
        """
        self.file, self.keys, self.read_at = file, keys, read_at
        # For the parts that take a key by its variable's name. Skills and child processes get `launch.environ`.
        self.environ: Mapping[str, str] = ChainMap(dict(keys), launch.environ)  # type: ignore[arg-type]
        secrets = [("database", launch.address), *(("key", key) for key in (*launch.admin_keys, *keys.values()))]
        self.snapshot: ConfigSnapshot = ConfigSnapshot(
            file, ids, launch.home, launch.environ, secrets, earlier.snapshot if earlier else None
        )
        self.server = file.section("server", ServerSettings, ServerSettings())
        self.search = file.section("search", SearchSettings, SearchSettings())
        self.facts = file.section("facts", FactSettings, FactSettings())
        self.attachments = file.section("attachments", AttachmentSettings, AttachmentSettings())
        self.teams = file.section("teams", TeamSettings, TeamSettings())
        self.providers = _providers(file, self.environ)
        self.tools = _tool_settings(launch, file, self.environ)
        self.links = DeclaredLinks(file)
        self.gateway: GatewaySettings = read_settings(file, self.environ, read_at)
        telemetry_settings(file, launch.environ)


def check_config(file: Config, keys: Mapping[str, str], home: Path, environ: Mapping[str, str]) -> NodeConfig:
    """Reads the config as a server would, without a store."""
    return NodeConfig(Launch(home, environ), file, keys, {}, now())


async def check_agent_names(config: NodeConfig, address: str) -> None:
    """For when no server runs: raises ConfigError for an agent that is neither declared nor stored at `address`."""
    named = [*config.gateway.named_agents(), *config.links.named_agents()]
    for server, table in config.tools.mcp.servers.items():
        named += [(("mcp", "servers", server, "agents"), name) for name in table.agents or ()]
    declared, default = config.file.agent_names, config.snapshot.default_agent or ""
    if not (others := [(key, name) for key, name in named if (name or default).lower() not in declared]):
        return
    is_new = is_file_address(address) and not Path(address).exists()
    database = await open_database(":memory:" if is_new else address, secret_keys(config.environ))
    try:
        for key, name in others:
            with located(config.file, *key):
                await AgentDirectory(lambda: config.snapshot).find_or_default(Store(database, DEFAULT_PROJECT), name)
    finally:
        await database.close()


def needs_restart(started: Config, current: Config) -> list[str]:
    """The keys that have changed, of those that are read only at the start."""
    return [dotted(key) for top in READ_AT_START for key in _differences(started, current, top)]


def _differences(old: Config, new: Config, key: KeyPath) -> Iterator[KeyPath]:
    if len(key) == 1:
        for name in {**(old.get(key) or {}), **(new.get(key) or {})}:
            yield from _differences(old, new, (*key, name))
    elif old.get(key) != new.get(key):
        yield key


def _providers(file: Config, environ: Mapping[str, str]) -> dict[str, Provider]:
    providers = file.section("providers", dict[str, Provider], {})
    try:
        find_endpoints(providers, environ)
    except ConfigError:
        for name, provider in providers.items():
            try:
                find_endpoints({name: provider}, {})
            except ConfigError as error:
                raise file.error(("providers", name), str(error)) from None
        raise  # the environment is at fault
    return providers


def _tool_settings(launch: Launch, file: Config, environ: Mapping[str, str]) -> ToolSettings:
    address, web = launch.address, file.section("web", WebSettings, WebSettings())
    files = [Path(address)] if is_file_address(address) else []
    return ToolSettings(
        sandbox=file.section("sandbox", SandboxSettings, SandboxSettings()),
        web=web,
        exa_key=environ.get(web.exa_api_key_env, "").strip() or None,
        mcp=file.section("mcp", McpSettings, McpSettings()),
        mcp_environ=environ,
        on_loopback=launch.loopback,
        api_url=launch.api_url,
        database=tcp_endpoints(address, launch.environ) if is_postgres(address) else (),
        private_paths=(*files, file.path, launch.home / KEYS_FILE, *declared_workspaces(file)),
    )
