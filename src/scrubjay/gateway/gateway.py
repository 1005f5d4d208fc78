"""Starts and stops the scheduler, the channels and the outbox, and deletes their old records."""

import logging
from datetime import datetime, timedelta
from functools import partial

from scrubjay.context.builder import ContextBuilder
from scrubjay.context.directory import AgentDirectory
from scrubjay.context.model_names import ModelNames
from scrubjay.context.snapshot import ConfigSnapshot
from scrubjay.engine.attachments import AttachmentReader
from scrubjay.engine.engine import Engine
from scrubjay.gateway.background import BackgroundLoop, Clock
from scrubjay.gateway.channels.commands import ChatCommands
from scrubjay.gateway.channels.draft_writer import DraftWriter
from scrubjay.gateway.channels.earlier_chats import return_to_owners
from scrubjay.gateway.channels.handler import MessageHandler
from scrubjay.gateway.channels.listeners import Listeners
from scrubjay.gateway.channels.pool import AdapterPool
from scrubjay.gateway.channels.routing import ids_left_behind
from scrubjay.gateway.expiry import delete_expired
from scrubjay.gateway.outbox.sender import DescribeRun, Outbox
from scrubjay.gateway.schedules.declared import declare_jobs, settle_dropped
from scrubjay.gateway.schedules.heartbeat_events import run_stranded_events
from scrubjay.gateway.schedules.planner import Planner
from scrubjay.gateway.schedules.scheduler import Scheduler
from scrubjay.gateway.settings import RECORDS_KEPT, CurrentSettings, GatewaySettings, located
from scrubjay.gateway.webhooks import Webhooks
from scrubjay.models.catalog import Models
from scrubjay.store import channels, outbox, schedules
from scrubjay.store.sql import Store, Tx

log = logging.getLogger(__name__)

SWEEP_EVERY = timedelta(minutes=10)


async def declare_gateway(tx: Tx, snapshot: ConfigSnapshot, settings: GatewaySettings, now: datetime) -> None:
    """Brings the store in line with the config, whose agents must exist. Raises ConfigError if it names others."""
    config, directory = snapshot.config, AgentDirectory(lambda: snapshot)
    for key, name in settings.named_agents():
        with located(config, *key):
            await directory.find_or_default(tx, name)
    await return_to_owners(settings, tx)
    await declare_jobs(tx, snapshot, settings, now)


class Gateway:
    def __init__(
        self,
        store: Store,
        settings: CurrentSettings,
        contexts: ContextBuilder,
        directory: AgentDirectory,
        model_names: ModelNames,
        models: Models,
        engine: Engine,
        attachments: AttachmentReader,
        commands: ChatCommands,
        describe_run: DescribeRun,
        clock: Clock,
    ) -> None:
        self._store, self._settings, self._engine, self.clock = store, settings, engine, clock
        self._pool = AdapterPool(store, settings, clock)
        self.planner = Planner(settings, directory, model_names, models, clock)
        self.scheduler = Scheduler(store, settings, contexts, directory, engine, clock)
        self.outbox = Outbox(store, settings, directory, self._pool, describe_run, clock)
        self.webhooks = Webhooks(store, settings, contexts, directory, engine, clock)
        self._commands = commands
        handler = MessageHandler(store, settings, contexts, directory, engine, attachments, commands)
        drafts = DraftWriter(store, settings, directory, engine.inbox, self._pool, clock)
        self._listeners = Listeners(store, settings, handler, drafts, self._pool, clock)
        self._sweeper = BackgroundLoop("sweeper", self._sweep, clock)
        self._next_sweep = clock() + timedelta(minutes=1)

    @property
    def settings(self) -> GatewaySettings:
        return self._settings()

    async def start(self) -> None:
        """Call it after `declare_gateway`."""
        for name, channel in self.settings.channels.items():
            if await ids_left_behind(self._store, self.settings, channel.kind):
                log.warning(
                    "%s: memory from before an identity link stays under the old id. See scrubjay doctor.", name
                )
        await self.outbox.start()
        self.scheduler.loop.start()
        self._listeners.start()
        self._sweeper.start()

    async def configure(self) -> None:
        """Acts on new settings. A channel connects anew only if its account has changed."""
        self.scheduler.configure()
        self.outbox.loop.wake()
        await self._listeners.configure()

    def wake(self) -> None:
        """Looks for due work at once. Only a clock that has jumped needs it."""
        for loop in (self.scheduler.loop, self.outbox.loop, self._listeners.loop, self._sweeper):
            loop.wake()

    async def stop_listening(self) -> None:
        """Starts no more turns. The outbox goes on, for the turns that are ending."""
        await self._sweeper.close()
        await self.scheduler.loop.close()
        await self._listeners.close()
        await self._commands.close()

    async def close(self) -> None:
        await self.stop_listening()
        await self.outbox.close()
        await self._pool.close()

    async def _sweep(self) -> datetime:
        store, now = self._store, self.clock()
        if now < self._next_sweep:
            return self._next_sweep

        async def drop_old(tx: Tx) -> None:
            await outbox.drop_settled(tx, now - RECORDS_KEPT)
            await channels.drop_seen(tx, now - RECORDS_KEPT)
            await schedules.drop_orphaned_logs(tx, now - RECORDS_KEPT)

        await store.write(drop_old)
        await store.write(partial(settle_dropped, settings=self.settings, now=now))
        await store.write(partial(run_stranded_events, self._engine, self.settings))
        await delete_expired(store, now)
        self._next_sweep = now + SWEEP_EVERY
        return self._next_sweep
