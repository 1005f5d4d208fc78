"""Import and export for one caller in one project. The routes and the Python API both go through here."""

import asyncio
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from scrubjay.agents.model_lookup import ModelLookup
from scrubjay.context.budgets import Budgets
from scrubjay.context.directory import AgentDirectory
from scrubjay.context.model_names import ModelNames
from scrubjay.context.snapshot import ConfigSnapshot
from scrubjay.domain.agents import Agent
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Invalid, RollBack
from scrubjay.domain.files import ViewLimits
from scrubjay.domain.mcp import McpServer
from scrubjay.domain.records import Json
from scrubjay.domain.scopes import Scope
from scrubjay.domain.text import parse_json
from scrubjay.engine.handoffs.navigator import Navigator
from scrubjay.store.agents import AGENTS
from scrubjay.store.sql import Store, Tx
from scrubjay.tools.toolbox import Toolbox
from scrubjay.transfer.agent_file.document import Document, parse_file
from scrubjay.transfer.agent_file.masking import without_secrets
from scrubjay.transfer.agent_file.reader import AgentFileReader
from scrubjay.transfer.agent_file.writer import AgentFileWriter
from scrubjay.transfer.batches import batches
from scrubjay.transfer.bundle import Bundle
from scrubjay.transfer.chats import read_chat
from scrubjay.transfer.exporter import load_bundle
from scrubjay.transfer.histories import store_histories
from scrubjay.transfer.importer import Importer
from scrubjay.transfer.input_files import read_chat_export
from scrubjay.transfer.options import AgentImportResult, ChatImportResult, ImportOptions
from scrubjay.transfer.preview import preview_of


@dataclass(frozen=True)
class Transfer:
    store: Store
    models: ModelLookup
    directory: AgentDirectory
    model_names: ModelNames
    snapshot: ConfigSnapshot
    toolbox: Toolbox
    navigator: Navigator
    budgets: Budgets
    view_limits: Callable[[Agent], ViewLimits]
    caller: str  # recorded as the creator of imported agents
    admin: bool

    async def export_agent(self, agent: Agent, only: Conversation | None, scrub_messages: bool) -> bytes:
        """The agent file, with secrets masked. `only` is a conversation to export as the agent's one history."""
        if only and only.agent_id != agent.id:
            raise Invalid(f"{only.id} is a conversation of another agent.")
        bundle = await load_bundle(self.store, agent, only=only, with_history=not scrub_messages)
        agents = [member.agent for member in bundle.agents]
        document = await self.mask(await self.write(bundle), agents, bundle.mcp_servers)
        return await asyncio.to_thread(lambda: msgspec.json.format(msgspec.json.encode(document)))

    async def import_agents(self, file: bytes, options: ImportOptions) -> AgentImportResult:
        return await self.import_document(await asyncio.to_thread(parse_file, file), options)

    async def import_document(
        self, document: Document, options: ImportOptions, *, keep_ids: bool = False
    ) -> AgentImportResult:
        """Stores all of it or nothing, in one commit. `keep_ids` is for records that are copied from a server."""
        read = await self.read(document, options, keep_ids=keep_ids)
        conflicts: list[str] = []
        dry_run = options.dry_run or options.preview

        async def work(tx: Tx) -> None:
            importer = self.importer(tx, overwrite_tools=options.override_existing_tools, keep_ids=keep_ids)
            await importer.store_bundle(read.bundle)
            conflicts[:] = importer.warnings
            if dry_run:
                raise RollBack

        # A server's records refer to those of earlier requests, which a dry run has not stored.
        if not (dry_run and keep_ids):
            with suppress(RollBack):
                await self.store.write(work)
        agent_ids = [] if dry_run else [member.agent.id for member in read.bundle.agents]
        preview = await preview_of(self.store, read) if options.preview else msgspec.UNSET
        return AgentImportResult(agent_ids, list(dict.fromkeys([*read.warnings, *conflicts])), preview)

    async def import_chats(self, scope: Scope, chats: Iterable[Json], dry_run: bool) -> ChatImportResult:
        """Stores items of a ChatGPT or Claude `conversations.json` in one commit."""
        await AGENTS.get(self.store, scope.agent_id)
        histories = await asyncio.to_thread(lambda: list(filter(None, (read_chat(chat, scope) for chat in chats))))
        new = 0 if dry_run else (await self.store.write(lambda tx: store_histories(tx, histories)))[0]
        return ChatImportResult(len(histories), sum(len(history.messages) for history in histories), new)

    async def import_chat_file(self, scope: Scope, path: Path, dry_run: bool) -> ChatImportResult:
        """Checks a whole ChatGPT or Claude export, then stores it in short commits."""
        if (chats := await asyncio.to_thread(read_chat_export, path)) is None:
            raise Invalid(f"{path} is not a ChatGPT or Claude export: it is neither a zip nor a JSON list.")
        # `parse_json` limits the depth and removes characters that can't be stored, as it does for a request.
        parts = await asyncio.to_thread(lambda: [parse_json(json.dumps(batch)) for batch in batches(chats)])
        results = [await self.import_chats(scope, part, dry_run=True) for part in parts]
        if not dry_run:
            results = [await self.import_chats(scope, part, dry_run=False) for part in parts]
        totals = (sum(getattr(result, name) for result in results) for name in ChatImportResult.__struct_fields__)
        return ChatImportResult(*totals)

    async def read(self, document: Document, options: ImportOptions, *, keep_ids: bool = False) -> AgentFileReader:
        services = self.store, self.models, self.directory, self.toolbox, self.navigator
        reader = AgentFileReader(*services, options, caller=self.caller, admin=self.admin, keep_ids=keep_ids)
        await reader.read(document)
        for member in reader.bundle.agents:
            await self.budgets.check_settings(member.agent)
        return reader

    async def write(self, bundle: Bundle) -> Json:
        """The bundle as an agent file. Pass it through `mask` before anyone sees it."""
        writer = AgentFileWriter(self.store, self.models, self.directory, self.model_names, self.view_limits, bundle)
        return await writer.write()

    async def mask(self, document: Json, agents: Iterable[Agent], servers: Iterable[McpServer]) -> Json:
        return await without_secrets(self.snapshot, self.store, document, agents, servers)

    def importer(
        self, tx: Tx, *, overwrite_tools: bool = False, keep_ids: bool = False, share_folders: bool = False
    ) -> Importer:
        may_add_code = partial(self.toolbox.check_may_add_code, self.admin)
        return Importer(
            tx,
            may_add_code,
            self.view_limits,
            overwrite_tools=overwrite_tools,
            keep_ids=keep_ids,
            share_folders=share_folders,
        )
