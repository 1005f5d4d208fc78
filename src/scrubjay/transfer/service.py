"""Import and export for one caller in one project. The routes and the Python API both go through here."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from scrubjay.agents.model_lookup import ModelLookup
from scrubjay.context.budgets import Budgets
from scrubjay.context.directory import AgentDirectory
from scrubjay.context.model_names import ModelNames
from scrubjay.context.snapshot import ConfigSnapshot
from scrubjay.domain import json_stream
from scrubjay.domain.agents import Agent
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Conflict, Invalid, RollBack
from scrubjay.domain.files import ViewLimits
from scrubjay.domain.large_json import parsed
from scrubjay.domain.mcp import McpServer
from scrubjay.domain.records import Json
from scrubjay.domain.scopes import Scope
from scrubjay.domain.text import parse_json
from scrubjay.engine.handoffs.navigator import Navigator
from scrubjay.store.agents import AGENTS
from scrubjay.store.pacing import Lengthy, PacedStore
from scrubjay.store.sql import Store, Tx
from scrubjay.tools.toolbox import Toolbox
from scrubjay.transfer.agent_file.document import Document, parse_file
from scrubjay.transfer.agent_file.masking import secret_remover
from scrubjay.transfer.agent_file.reader import AgentFileReader
from scrubjay.transfer.agent_file.writer import AgentFileWriter
from scrubjay.transfer.batches import request_batches
from scrubjay.transfer.bundle import Bundle, History
from scrubjay.transfer.chats import read_chat
from scrubjay.transfer.exporter import load_bundle
from scrubjay.transfer.importer import Importer
from scrubjay.transfer.input_files import read_chat_export
from scrubjay.transfer.name_conflicts import Renames, rename_in_histories
from scrubjay.transfer.options import AgentImportResult, ChatImportResult, ImportOptions
from scrubjay.transfer.preview import preview_of
from scrubjay.transfer.staging import staged_import


def _result(read: AgentFileReader, conflicts: list[str], dry_run: bool) -> AgentImportResult:
    agent_ids = [] if dry_run else [member.agent.id for member in read.bundle.agents]
    return AgentImportResult(agent_ids, list(dict.fromkeys([*read.warnings, *conflicts])))


def _trim_for_dry_run(histories: list[History]) -> None:
    """Keeps the messages that have files or are in the window. Storing the others gives no error or warning."""
    for history in histories:
        history.messages[:] = [each for each in history.messages if each.files or each.id in history.window_ids]


def _free_gradually(histories: list[History]) -> None:
    """Freeing many messages at once would stop every thread for as long as it took."""
    for history in histories:
        while history.messages:
            del history.messages[-1000:]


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

    async def export_agent(self, agent: Agent, only: Conversation | None, scrub_messages: bool) -> AsyncIterator[bytes]:
        """The agent file, with secrets masked. `only` is a conversation to export as the agent's one history."""
        if only and only.agent_id != agent.id:
            raise Invalid(f"{only.id} is a conversation of another agent.")
        bundle = await load_bundle(PacedStore(self.store), agent, only=only, with_history=not scrub_messages)
        agents = [member.agent for member in bundle.agents]
        mask = await secret_remover(self.snapshot, self.store, agents, bundle.mcp_servers)
        return json_stream.encode(await self._document(bundle), mask, partial(AGENTS.get, self.store, agent.id))

    async def import_agents(self, file: BinaryIO, options: ImportOptions) -> AgentImportResult:
        """Stores all of it or nothing."""
        read = await self.read(await asyncio.to_thread(parse_file, file), options)
        preview = await preview_of(self.store, read) if options.preview else msgspec.UNSET
        bundle, conflicts, dry_run = read.bundle, list[str](), options.dry_run or options.preview
        importer_in = partial(self.importer, overwrite_tools=options.override_existing_tools)
        renames: dict[str, Renames] = {}

        async def find_renames(tx: Tx) -> None:
            await (importer := importer_in(tx)).tools.store(bundle)
            renames.update(importer.tools.renames(bundle))
            raise RollBack

        async def store_rest(tx: Tx) -> None:
            await (importer := importer_in(tx)).store_bundle(bundle, staged=True)
            if importer.tools.renames(bundle) != renames:
                raise Conflict("A tool with the name of one in the file was changed during the import. Try again.")
            conflicts[:] = importer.warnings
            if dry_run:
                raise RollBack

        with suppress(RollBack):
            await self.store.write(find_renames)
        bundle.histories = await asyncio.to_thread(rename_in_histories, bundle.histories, renames)
        if dry_run:
            await asyncio.to_thread(_trim_for_dry_run, bundle.histories)
        with suppress(RollBack):
            async with staged_import(self.store, bundle.agents[0].agent.id) as staged:
                await staged.add_bundle(bundle)
                await staged.publish(store_rest)
        await asyncio.to_thread(_free_gradually, bundle.histories)
        return replace(_result(read, conflicts, dry_run), preview=preview)

    async def import_records(self, document: Document, options: ImportOptions) -> AgentImportResult:
        """Stores records that are copied from a server under their own ids, in one commit."""
        read, conflicts = await self.read(document, options, keep_ids=True), list[str]()

        async def work(tx: Tx) -> list[str]:
            importer = self.importer(tx, overwrite_tools=options.override_existing_tools, keep_ids=True)
            await importer.store_bundle(read.bundle)
            return importer.warnings

        if not options.dry_run:  # they refer to those of earlier requests, which a dry run has not stored
            conflicts = await self.store.write(Lengthy(work))
        return _result(read, conflicts, options.dry_run)

    async def import_chats(self, scope: Scope, chats: Iterable[Json | bytes], dry_run: bool) -> ChatImportResult:
        """Stores items of a ChatGPT or Claude `conversations.json`: all of them or none."""
        await AGENTS.get(self.store, scope.agent_id)
        histories = await asyncio.to_thread(lambda: list(filter(None, (read_chat(parsed(c), scope) for c in chats))))
        found, new = (len(histories), sum(len(history.messages) for history in histories)), 0
        if not dry_run:
            async with staged_import(self.store, scope.id) as staged:
                new = await staged.add_chats(scope, histories)
                await staged.publish()
        await asyncio.to_thread(_free_gradually, histories)
        return ChatImportResult(*found, new)

    async def import_chat_file(self, scope: Scope, path: Path, dry_run: bool) -> ChatImportResult:
        """Checks a whole ChatGPT or Claude export, then stores it about a megabyte at a time."""
        if (chats := await asyncio.to_thread(read_chat_export, path)) is None:
            raise Invalid(f"{path} is not a ChatGPT or Claude export: it is neither a zip nor a JSON list.")
        # `parse_json` limits the depth and removes characters that can't be stored, as it does for a request.
        parts = await asyncio.to_thread(lambda: [parse_json(json.dumps(batch)) for batch in request_batches(chats)])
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

    async def _document(self, bundle: Bundle) -> json_stream.Streamed:
        services = PacedStore(self.store), self.models, self.directory, self.model_names, self.view_limits
        return await AgentFileWriter(*services, bundle).write()

    async def write(self, bundle: Bundle) -> Json:
        """A small bundle as an agent file. Pass it through `mask` before anyone sees it."""
        return msgspec.json.decode(
            await json_stream.joined(json_stream.encode(await self._document(bundle))), type=Json
        )

    async def mask(self, document: Json, agents: Iterable[Agent], servers: Iterable[McpServer]) -> Json:
        return await asyncio.to_thread(await secret_remover(self.snapshot, self.store, agents, servers), document)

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
