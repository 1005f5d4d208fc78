"""Opens a store and wires the parts together."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from scrubjay.agents.declared import declare_agents, declared_ids
from scrubjay.agents.lifecycle import note_last_run
from scrubjay.agents.model_lookup import ModelLookup
from scrubjay.agents.sleeptime import count_turn
from scrubjay.agents.teams import Teams
from scrubjay.config.file import Config, config_path, load_config
from scrubjay.config.stored_keys import FILE_NAME as KEYS_FILE
from scrubjay.config.stored_keys import read_keys
from scrubjay.config.watcher import ConfigWatcher, Stamps, stamps
from scrubjay.context.budgets import Budgets
from scrubjay.context.builder import ContextBuilder
from scrubjay.context.directory import AgentDirectory
from scrubjay.context.known_prices import check_config_prices
from scrubjay.context.model_names import ModelNames
from scrubjay.context.run_context import RunContext
from scrubjay.context.snapshot import ConfigSnapshot, declared_workspaces
from scrubjay.context.tool_choice import ToolSource
from scrubjay.context.workspaces import Workspaces
from scrubjay.domain.errors import ConfigError, RollBack
from scrubjay.domain.home import close_to_others, home_folder, store_address
from scrubjay.domain.messages import Message, new_message
from scrubjay.domain.records import DEFAULT_PROJECT, now
from scrubjay.domain.runs import ContextRequest, Delivery
from scrubjay.domain.text import clean
from scrubjay.engine.attachments import AttachmentReader
from scrubjay.engine.engine import Engine
from scrubjay.engine.facts.queueing import queue_messages
from scrubjay.engine.facts.worker import FactWorker
from scrubjay.engine.handoffs.navigator import Navigator
from scrubjay.engine.loop.prompt_builder import PromptSources
from scrubjay.engine.loop.turn import AgentLoop
from scrubjay.engine.memory_hooks import folders_section, note_turn_end, recall_memories
from scrubjay.engine.runs.batches import note_batch_run
from scrubjay.engine.runs.finisher import FinishHook
from scrubjay.engine.runs.handle import TurnResult
from scrubjay.engine.runs.inbox import Inbox
from scrubjay.engine.runs.queue import Queue
from scrubjay.engine.runs.recorder import Recorder
from scrubjay.engine.runs.relay import Relay
from scrubjay.gateway.background import Clock
from scrubjay.gateway.budget_alerts import tell_owner
from scrubjay.gateway.channels.commands import ChatCommands
from scrubjay.gateway.finish_hook import run_finished
from scrubjay.gateway.gateway import Gateway, declare_gateway
from scrubjay.gateway.schedules.reminders import reminder_tools
from scrubjay.gateway.settings import GatewaySettings
from scrubjay.letta.send import reply_json
from scrubjay.memory.service import Memory
from scrubjay.models.catalog import Models
from scrubjay.node_config import Launch, NodeConfig, needs_restart
from scrubjay.store.connect import check_secret_key, open_database
from scrubjay.store.sql import Duplicate, Store, Tx
from scrubjay.store.vault import secret_keys
from scrubjay.tools.builtins.attachments import READ_ATTACHMENT_TOOL, send_file_tool
from scrubjay.tools.builtins.files import file_tools
from scrubjay.tools.builtins.search import search_tools
from scrubjay.tools.mcp.declared import DeclaredServers
from scrubjay.tools.toolbox import Toolbox
from scrubjay.transfer.sweeper import ImportSweeper

if TYPE_CHECKING:
    from scrubjay.transfer.service import Transfer


log = logging.getLogger(__name__)


class Node:
    """The parts of one process. Each is built from those above it.

    When the config changes, a part asks for the current settings through a function, or gets them in `configure`.
    """

    def __init__(
        self,
        store: Store,
        launch: Launch,
        config: NodeConfig,
        read_at: Stamps,
        clock: Clock,
        tool_sources: Sequence[ToolSource],
        finish_hooks: Sequence[FinishHook],
    ) -> None:
        home = config.snapshot.home
        self.db, self.store, self.home, self.config = store.db, store, home, config
        self._launch, self._clock, self._started_with = launch, clock, config.file
        self.settings = settings = config.server
        self.watcher = ConfigWatcher(
            _watched(config.file.path, home), read_at, self._reload, partial(store.db.changes.announce, "config")
        )

        def current() -> ConfigSnapshot:
            return self.config.snapshot

        def gateway_settings() -> GatewaySettings:
            return self.config.gateway

        self.models = models = Models({}, home, launch.environ)
        models.configure(config.providers, config.environ)
        self.memory = memory = Memory(store, models, config.search)
        self.search, self.vectors = memory.search, memory.vector_search
        self.directory = directory = AgentDirectory(current)
        self.model_names = ModelNames(current, models)
        self.model_lookup = ModelLookup(models, self.model_names, memory)
        self.budgets = budgets = Budgets(current, models, partial(tell_owner, gateway_settings, clock))
        max_mb = config.search.max_upload_mb
        self.attachments = AttachmentReader(store, lambda: self.config.attachments, max_mb, budgets)
        self.workspaces = Workspaces(current)
        self.navigator = navigator = Navigator(lambda: self.config.links, directory)

        # Accepting runs comes before executing them, because tools and finish hooks start runs too.
        queue = Queue()
        self.inbox = inbox = Inbox(queue, settings.queue_depth)
        self._relay = store.shared and Relay(store.shared, queue.feeds)

        teams = Teams(inbox, directory, lambda: self.config.teams)
        reminders = reminder_tools(clock)
        send_file = send_file_tool(lambda *args: self.contexts.file_tools.read_bytes(*args), self.attachments.max_bytes)
        builtins = [*teams.tools(), *search_tools(memory.search), *file_tools(memory), *reminders]
        builtins += [READ_ATTACHMENT_TOOL, send_file]
        self.toolbox = Toolbox(home, config.tools, builtins)
        self.mcp = self.toolbox.mcp
        self._mcp_servers = DeclaredServers(self.mcp, store)
        self.contexts: ContextBuilder = ContextBuilder(
            current,
            models,
            self.toolbox,
            tool_sources=[
                navigator.tools,
                lambda agent: (*reminders, send_file) if directory.settings_of(agent).keys.profile.assistant else (),
                *tool_sources,
            ],
        )

        contexts = self.contexts
        self.prompts = PromptSources(
            sections=[partial(folders_section, memory)], recall=partial(recall_memories, memory)
        )
        hooks: list[FinishHook] = [
            note_last_run,
            note_batch_run,
            partial(note_turn_end, memory),
            partial(count_turn, inbox),
            partial(queue_messages, current, lambda: self.config.facts, clock),
            lambda tx, run, messages: run_finished(gateway_settings(), clock, tx, run, messages),
            *finish_hooks,
        ]
        self.recorder = Recorder(hooks)
        self.engine = engine = Engine(
            store,
            settings,
            queue,
            inbox,
            AgentLoop(contexts, budgets, self.prompts, navigator, settings.approval_timeout),
            finish_hooks=hooks,
        )
        self.facts = FactWorker(
            store, current, lambda: self.config.facts, contexts, models, budgets, clock, busy=lambda: engine.running > 0
        )
        commands = ChatCommands(store, contexts, directory, budgets, self.prompts, memory.search, clock)
        self.gateway = gateway = Gateway(
            *(store, gateway_settings, contexts, directory, self.model_names, models, engine),
            *(self.attachments, commands, reply_json, clock),
        )
        self.planner, self.scheduler, self.webhooks = gateway.planner, gateway.scheduler, gateway.webhooks
        self._import_sweeper = ImportSweeper(store)
        self._beginning: asyncio.Task[None] | None = None

    @property
    def snapshot(self) -> ConfigSnapshot:
        return self.config.snapshot

    @property
    def needs_restart(self) -> list[str]:
        return needs_restart(self._started_with, self.config.file)

    async def _declare(self, config: NodeConfig, earlier: NodeConfig | None, tx: Tx) -> None:
        """Stores what the config declares. Raises ConfigError if it names something that the store lacks."""
        await declare_agents(tx, config.snapshot, earlier.snapshot if earlier else None)
        await config.links.check_targets(tx, AgentDirectory(lambda: config.snapshot))
        snapshot, servers = config.snapshot, config.tools.mcp.servers
        await self._mcp_servers.declare(tx, config.file, servers, snapshot.find_agent, snapshot.default_agent)

    async def _write_declared(self, work: Callable[[Tx], Awaitable[None]]) -> None:
        for _ in range(2):
            with suppress(Duplicate):  # another node was quicker, and the next try finds its rows
                return await self.store.write(work)
        return await self.store.write(work)

    def saved_config(self) -> Config:
        # A file that has gone is a mistake, not an empty config.
        return load_config(self.config.file.path if self.config.gateway.from_file else None, self.home)

    async def check_config(self, file: Config, keys: Mapping[str, str]) -> None:
        """Raises what a reload of these would raise, and changes nothing."""
        with suppress(RollBack):
            await self._store_config(file, keys, dry_run=True)

    async def _store_config(self, file: Config, keys: Mapping[str, str], *, dry_run: bool = False) -> NodeConfig:
        old, ids = self.config, await declared_ids(self.store, file.agent_names)
        new = NodeConfig(self._launch, file, keys, ids, self._clock(), old)
        trial = Models(new.providers, self.home, new.environ)
        try:
            for handle in new.snapshot.configured_models - old.snapshot.configured_models:
                if problem := trial.why_not_for_chat(handle):
                    raise ConfigError(problem)
            await check_config_prices(new.snapshot, trial)
        finally:
            await trial.close()

        async def declare(tx: Tx) -> None:
            await self._declare(new, old, tx)
            await declare_gateway(tx, new.snapshot, new.gateway, self._clock())
            if dry_run:
                raise RollBack

        await self._write_declared(declare)
        return new

    async def _reload(self) -> None:
        """Applies all of the saved config or none of it. Turns that have their context keep it."""
        self.config = new = await self._store_config(self.saved_config(), read_keys(self.home))
        self.models.configure(new.providers, new.environ)
        self.toolbox.configure(new.tools)
        await self.gateway.configure()
        close_to_others(self.home, new.snapshot.workspaces)
        await self._mcp_servers.refresh()
        log.info("Applied %s.", new.file.path)
        if waiting := self.needs_restart:
            log.warning("These take effect only after a restart: %s.", ", ".join(waiting))

    async def prepare(self, cleanup: AsyncExitStack) -> None:
        cleanup.push_async_callback(self.models.close)
        cleanup.push_async_callback(self.memory.close)
        cleanup.push_async_callback(self.toolbox.close)
        cleanup.push_async_callback(self._mcp_servers.close)
        cleanup.push_async_callback(self.gateway.close)
        if self._relay:
            cleanup.push_async_callback(self._relay.close)
        cleanup.push_async_callback(self.engine.stop, 0)
        cleanup.push_async_callback(self.facts.close)
        cleanup.push_async_callback(self.watcher.close)
        cleanup.push_async_callback(self._import_sweeper.close)
        await self._import_sweeper.start()
        await check_config_prices(self.snapshot, self.models)
        await self.toolbox.install_builtins(self.store)
        await self.memory.start(busy=lambda: self.engine.running > 0)
        await self._write_declared(partial(self._declare, self.config, None))
        await self.snapshot.hooks.call("server_start", runtime=self)
        cleanup.push_async_callback(self.snapshot.hooks.call, "server_end", runtime=self)

    async def begin(self) -> None:
        """Starts running turns, schedules and channels, and following the config, unless that has been done."""

        async def begin() -> None:
            snapshot, settings = self.snapshot, self.config.gateway
            await self._write_declared(lambda tx: declare_gateway(tx, snapshot, settings, self._clock()))
            await self._mcp_servers.refresh()
            await self.gateway.start()
            await self.engine.start()
            await self.facts.start()
            self.watcher.start()

        self._beginning = self._beginning or asyncio.create_task(begin())
        await asyncio.shield(self._beginning)

    async def drain(self) -> None:
        """Starts nothing more, and gives running turns the time to end."""
        self.db.changes.end_subscriptions()
        if self._beginning:
            await asyncio.wait([self._beginning])
        await self.watcher.close()
        await self.facts.close()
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
        return Transfer(store, *services, self.budgets, self.memory.view_limits, caller, admin)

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
        messages = await self.attachments.read_all(ctx, messages)
        return await (await self.engine.submit(ctx, messages, delivery=delivery)).result()


def _watched(config: Path, home: Path) -> list[Path]:
    return [config, home / KEYS_FILE]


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
    path = Path(config) if config else None
    read_at = stamps(_watched(config_path(path, home), home))
    file, keys = load_config(path, home), read_keys(home)
    launch = Launch(home, environ, store_address(environ, db), loopback, api_url, admin_keys)
    close_to_others(home, declared_workspaces(file))
    async with AsyncExitStack() as cleanup:
        database = await open_database(launch.address, secret_keys(environ))
        cleanup.push_async_callback(database.close)
        await check_secret_key(database)
        store = Store(database, DEFAULT_PROJECT)
        first = NodeConfig(launch, file, keys, await declared_ids(store, file.agent_names), clock())
        node = Node(store, launch, first, read_at, clock, tool_sources, finish_hooks)
        await node.prepare(cleanup)
        if begin:
            await node.begin()
        yield node
