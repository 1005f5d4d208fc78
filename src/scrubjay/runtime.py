"""Opens a store and wires the parts together."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from scrubjay.agents.declared import declare_agents
from scrubjay.agents.lifecycle import note_last_run
from scrubjay.agents.teams import Teams
from scrubjay.config.file import Config, load_config
from scrubjay.context.builder import ContextBuilder
from scrubjay.context.run_context import RunContext
from scrubjay.context.settings import declared_workspaces
from scrubjay.domain.errors import ConfigError
from scrubjay.domain.home import close_to_others, home_folder, is_file_address, store_address
from scrubjay.domain.masking import Named
from scrubjay.domain.messages import Message, new_message
from scrubjay.domain.records import DEFAULT_PROJECT
from scrubjay.domain.runs import ContextRequest, Delivery
from scrubjay.domain.settings import ServerSettings
from scrubjay.domain.text import clean
from scrubjay.engine.engine import Engine
from scrubjay.engine.handoffs.navigator import Navigator
from scrubjay.engine.parts import Parts
from scrubjay.engine.remembering import wire_memory
from scrubjay.engine.runs.batches import note_batch_run
from scrubjay.engine.runs.feed import TurnResult
from scrubjay.gateway.gateway import Gateway
from scrubjay.memory.search.settings import SearchSettings
from scrubjay.memory.service import Memory
from scrubjay.models.catalog import Models
from scrubjay.models.providers import Provider
from scrubjay.store.backends.endpoints import tcp_endpoints
from scrubjay.store.connect import check_secret_key, is_postgres, open_database
from scrubjay.store.sql import Database, Store
from scrubjay.store.vault import secret_keys
from scrubjay.tools.settings import McpSettings, SandboxSettings, ToolSettings, WebSettings
from scrubjay.tools.toolbox import Toolbox


def _tool_settings(
    config: Config, address: str, loopback: bool, api_url: str | None, environ: Mapping[str, str]
) -> ToolSettings:
    files = [Path(address)] if is_file_address(address) else []
    return ToolSettings(
        sandbox=config.section("sandbox", SandboxSettings, SandboxSettings()),
        web=config.section("web", WebSettings, WebSettings()),
        mcp=config.section("mcp", McpSettings, McpSettings()),
        on_loopback=loopback,
        api_url=api_url,
        database=tcp_endpoints(address, environ) if is_postgres(address) else (),
        private_paths=(*files, config.path, *declared_workspaces(config)),
    )


class Node:
    def __init__(
        self,
        db: Database,
        config: Config,
        home: Path,
        tool_settings: ToolSettings,
        environ: Mapping[str, str],
        secrets: Sequence[Named],
    ) -> None:
        self.db, self.config, self.home = db, config, home
        self.store = Store(db, DEFAULT_PROJECT)
        self.settings = config.section("server", ServerSettings, ServerSettings())
        self.models = Models(config.section("providers", dict[str, Provider], {}), home, environ)
        self.toolbox = Toolbox(home, tool_settings)
        self.contexts = ContextBuilder(config, self.models, self.toolbox, home, environ, secrets)
        self.navigator = Navigator(self.contexts)
        self.engine = Engine(self.store, Parts(self.models, self.contexts, self.navigator, self.settings))
        self.toolbox.register(*Teams(self.engine).tools())
        self.engine.on_finish(note_last_run)
        self.engine.on_finish(note_batch_run)
        self.memory = Memory(self.store, self.models, config.section("search", SearchSettings, SearchSettings()))
        wire_memory(self.memory, self.engine, self.toolbox)
        self.gateway = Gateway(self.store, config, self.contexts, self.toolbox, self.engine, environ)
        self._beginning: asyncio.Task[None] | None = None

    async def prepare(self, cleanup: AsyncExitStack) -> None:
        cleanup.push_async_callback(self.models.close)
        cleanup.push_async_callback(self.memory.close)
        cleanup.push_async_callback(self.toolbox.close)
        cleanup.push_async_callback(self.gateway.close)
        cleanup.push_async_callback(self.engine.stop, 0)
        await self.toolbox.install_builtins(self.store)
        await self.memory.start(busy=lambda: self.engine.busy)
        await declare_agents(self.store, self.contexts)
        await self.navigator.check_config(self.store)
        await self.contexts.hooks.call("server_start", runtime=self)
        cleanup.push_async_callback(self.contexts.hooks.call, "server_end", runtime=self)

    async def begin(self) -> None:
        """Starts running turns, schedules and channels, unless that has been done."""

        async def begin() -> None:
            await self.gateway.start()
            await self.engine.start()

        self._beginning = self._beginning or asyncio.create_task(begin())
        await asyncio.shield(self._beginning)

    async def drain(self) -> None:
        """Starts nothing more, and gives running turns the time to end."""
        if self._beginning:
            await asyncio.wait([self._beginning])
        await self.gateway.stop_listening()
        await self.engine.stop(self.settings.drain_seconds)

    async def project(self, name: str) -> Store:
        store = self.store.within(name)
        await self.toolbox.install_builtins(store)
        return store

    async def build_run_context(
        self,
        agent: str,
        session_key: str | None = None,
        workspace: str | os.PathLike[str] | None = None,
        requested_model: str | None = None,
        allow_skills: bool = True,
    ) -> RunContext:
        """Resolves all that a turn of `agent` (an id or a name) needs. Nothing is stored or sent."""
        request = ContextRequest(
            clean(agent),
            session_key=session_key and clean(session_key),
            workspace=os.path.abspath(workspace) if workspace else None,
            requested_model=requested_model,
            allow_skills=allow_skills,
            entry="embedded",
        )
        return await self.contexts.build(self.store, request)

    async def run_agent_turn(
        self, ctx: RunContext, message: str | Sequence[Message], delivery: Delivery | None = None
    ) -> TurnResult:
        messages = [new_message("user", clean(message))] if isinstance(message, str) else message
        return await (await self.engine.submit(ctx, messages, delivery=delivery)).result()


def make_home(environ: Mapping[str, str]) -> Path:
    home = home_folder(environ)
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"The home folder {home} can't be made: {error.strerror}. Set SCRUBJAY_HOME.") from error
    return home


@asynccontextmanager
async def open_node(
    db: str | os.PathLike[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    *,
    loopback: bool = True,
    api_url: str | None = None,
    admin_keys: Sequence[str] = (),
    begin: bool = True,
    environ: Mapping[str, str] = os.environ,
) -> AsyncIterator[Node]:
    """`loopback` says that only this machine can reach the runtime, and `api_url` where its API listens.

    `admin_keys` are masked in what tools return.
    """
    home = make_home(environ)
    loaded = load_config(Path(config) if config else None, home)
    address = store_address(environ, db)
    tool_settings = _tool_settings(loaded, address, loopback, api_url, environ)
    close_to_others(home, declared_workspaces(loaded))
    async with AsyncExitStack() as cleanup:
        database = await open_database(address, secret_keys(environ))
        cleanup.push_async_callback(database.close)
        await check_secret_key(database)
        secrets = [("database", address), *(("key", key) for key in admin_keys)]
        node = Node(database, loaded, home, tool_settings, environ, secrets)
        await node.prepare(cleanup)
        if begin:
            await node.begin()
        yield node
