"""Opens a store and wires the parts together."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from scrubjay.agents.declared import declare_agents, declared_ids
from scrubjay.agents.lifecycle import note_last_run
from scrubjay.agents.model_lookup import ModelLookup
from scrubjay.agents.sleeptime import count_turn
from scrubjay.agents.teams import Teams, TeamSettings
from scrubjay.config.file import Config, load_config
from scrubjay.context.builder import ContextBuilder
from scrubjay.context.directory import AgentDirectory
from scrubjay.context.model_names import ModelNames
from scrubjay.context.run_context import RunContext
from scrubjay.context.snapshot import ConfigSnapshot, declared_workspaces
from scrubjay.context.tool_choice import ToolSource
from scrubjay.context.workspaces import Workspaces
from scrubjay.domain.errors import ConfigError
from scrubjay.domain.home import close_to_others, home_folder, is_file_address, store_address
from scrubjay.domain.messages import Message, new_message
from scrubjay.domain.records import DEFAULT_PROJECT, now
from scrubjay.domain.runs import ContextRequest, Delivery
from scrubjay.domain.settings import ServerSettings
from scrubjay.domain.text import clean
from scrubjay.engine.engine import Engine
from scrubjay.engine.handoffs.navigator import Navigator
from scrubjay.engine.loop.prompt_builder import PromptSources
from scrubjay.engine.loop.turn import AgentLoop
from scrubjay.engine.memory_hooks import folders_section, note_turn_end, recall_memories
from scrubjay.engine.runs.batches import note_batch_run
from scrubjay.engine.runs.feed import TurnResult
from scrubjay.engine.runs.finisher import FinishHook
from scrubjay.engine.runs.inbox import Inbox
from scrubjay.engine.runs.queue import Queue
from scrubjay.gateway.background import Clock
from scrubjay.gateway.finish_hook import run_finished
from scrubjay.gateway.gateway import Gateway
from scrubjay.gateway.schedules.reminders import reminder_tools
from scrubjay.gateway.settings import read_settings
from scrubjay.letta.send import reply_json
from scrubjay.memory.search.settings import SearchSettings
from scrubjay.memory.service import Memory
from scrubjay.models.catalog import Models
from scrubjay.models.providers import Provider
from scrubjay.store.backends.endpoints import tcp_endpoints
from scrubjay.store.connect import check_secret_key, is_postgres, open_database
from scrubjay.store.sql import Store
from scrubjay.store.vault import secret_keys
from scrubjay.tools.builtins.files import file_tools
from scrubjay.tools.builtins.search import search_tools
from scrubjay.tools.settings import McpSettings, SandboxSettings, ToolSettings, WebSettings
from scrubjay.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from scrubjay.transfer.service import Transfer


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
    """The parts of one process. Each is built from those above it, and none is changed afterwards."""

    def __init__(
        self,
        store: Store,
        snapshot: ConfigSnapshot,
        tool_settings: ToolSettings,
        environ: Mapping[str, str],
        clock: Clock,
        tool_sources: Sequence[ToolSource],
        finish_hooks: Sequence[FinishHook],
    ) -> None:
        config, home = snapshot.config, snapshot.home
        self.db, self.store, self.snapshot, self.home = store.db, store, snapshot, home
        self.settings = settings = config.section("server", ServerSettings, ServerSettings())
        gateway_settings = read_settings(config, environ, clock())

        def current() -> ConfigSnapshot:
            return self.snapshot

        self.models = models = Models(config.section("providers", dict[str, Provider], {}), home, environ)
        self.memory = memory = Memory(store, models, config.section("search", SearchSettings, SearchSettings()))
        self.search, self.vectors = memory.search, memory.vector_search
        self.directory = directory = AgentDirectory(current)
        self.model_names = ModelNames(current, models)
        self.model_lookup = ModelLookup(models, self.model_names, memory)
        self.workspaces = Workspaces(current)
        self.navigator = navigator = Navigator(config, directory)

        # Accepting runs comes before executing them, because tools and finish hooks start runs too.
        queue = Queue()
        self.inbox = inbox = Inbox(queue, settings.queue_depth)

        teams = Teams(inbox, directory, config.section("teams", TeamSettings, TeamSettings()))
        reminders = reminder_tools(clock)
        builtins = [*teams.tools(), *search_tools(memory.search), *file_tools(memory), *reminders]
        self.toolbox = Toolbox(home, tool_settings, builtins)
        self.mcp = self.toolbox.mcp
        self.contexts = contexts = ContextBuilder(
            current,
            models,
            self.toolbox,
            tool_sources=[
                navigator.tools,
                lambda agent: reminders if directory.declared_name(agent) else (),
                *tool_sources,
            ],
        )

        self.prompts = PromptSources(
            sections=[partial(folders_section, memory)], recall=partial(recall_memories, memory)
        )
        self.engine = engine = Engine(
            store,
            settings,
            queue,
            inbox,
            AgentLoop(contexts, models, self.prompts, navigator, settings.approval_timeout),
            finish_hooks=[
                note_last_run,
                note_batch_run,
                partial(note_turn_end, memory),
                partial(count_turn, inbox),
                partial(run_finished, gateway_settings, clock),
                *finish_hooks,
            ],
        )
        self.gateway = gateway = Gateway(
            store, config, gateway_settings, contexts, directory, self.model_names, models, engine, reply_json, clock
        )
        self.planner, self.scheduler, self.webhooks = gateway.planner, gateway.scheduler, gateway.webhooks
        self._beginning: asyncio.Task[None] | None = None

    async def prepare(self, cleanup: AsyncExitStack) -> None:
        cleanup.push_async_callback(self.models.close)
        cleanup.push_async_callback(self.memory.close)
        cleanup.push_async_callback(self.toolbox.close)
        cleanup.push_async_callback(self.gateway.close)
        cleanup.push_async_callback(self.engine.stop, 0)
        await self.toolbox.install_builtins(self.store)
        await self.memory.start(busy=lambda: self.engine.running > 0)
        await declare_agents(self.store, self.snapshot)
        await self.navigator.check_config(self.store)
        await self.snapshot.hooks.call("server_start", runtime=self)
        cleanup.push_async_callback(self.snapshot.hooks.call, "server_end", runtime=self)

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

    def transfer(self, store: Store, caller: str, *, admin: bool) -> "Transfer":
        """Import and export in the store's project, with this caller's rights."""
        from scrubjay.transfer.service import Transfer  # on first use, which keeps start-up short

        services = self.model_lookup, self.directory, self.model_names, self.snapshot, self.toolbox, self.navigator
        return Transfer(store, *services, self.memory.view_limits, caller, admin)

    async def build_run_context(
        self,
        agent: str,
        session_key: str | None = None,
        workspace: str | os.PathLike[str] | None = None,
        requested_model: str | None = None,
        allow_skills: bool = True,
        audience: str | None = None,
    ) -> RunContext:
        """Resolves all that a turn of `agent` (an id or a name) needs. Nothing is stored or sent."""
        request = ContextRequest(
            clean(agent),
            session_key=session_key and clean(session_key),
            workspace=os.fspath(workspace) if workspace else None,
            requested_model=requested_model,
            allow_skills=allow_skills,
            entry="embedded",
            audience=audience,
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
    clock: Clock = now,
    tool_sources: Sequence[ToolSource] = (),
    finish_hooks: Sequence[FinishHook] = (),
) -> AsyncIterator[Node]:
    """`loopback` says that only this machine can reach the node, and `api_url` where its API listens.

    `admin_keys` are masked in what tools return. `tool_sources` and `finish_hooks` come after the node's own.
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
        store = Store(database, DEFAULT_PROJECT)
        snapshot = ConfigSnapshot(loaded, await declared_ids(store, loaded.agent_names), home, environ, secrets)
        node = Node(store, snapshot, tool_settings, environ, clock, tool_sources, finish_hooks)
        await node.prepare(cleanup)
        if begin:
            await node.begin()
        yield node
