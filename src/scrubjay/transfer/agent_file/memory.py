"""Reads what a file's agents know and whom they know: scopes, users, blocks, folders, archives and facts."""

import asyncio
import re

from msgspec.structs import replace

from scrubjay.domain.archives import Archive, Passage, scope_archive_id
from scrubjay.domain.blocks import BlockVersion
from scrubjay.domain.files import DEFAULT_CHUNK_TOKENS, File, Folder
from scrubjay.domain.identities import Identity
from scrubjay.domain.records import fields_of, new_id
from scrubjay.domain.scopes import User, user_audience
from scrubjay.domain.timing import zone
from scrubjay.letta.blocks import BlockCreate
from scrubjay.letta.fields import MAX_NAME_LENGTH
from scrubjay.transfer.agent_file import entries
from scrubjay.transfer.agent_file.document import Document
from scrubjay.transfer.agent_file.entries import checked_entries
from scrubjay.transfer.agent_file.facts import read_facts
from scrubjay.transfer.agent_file.ids import IdMap
from scrubjay.transfer.agent_file.leftovers import Leftovers
from scrubjay.transfer.agent_file.models import ModelMapper
from scrubjay.transfer.agent_file.rows import checked_date
from scrubjay.transfer.agent_file.scopes import ScopeReader
from scrubjay.transfer.bundle import Bundle, BundledIdentity


class MemoryReader:
    """Adds to `bundle` and `warnings`. The agents must have their ids already."""

    def __init__(
        self, bundle: Bundle, warnings: list[str], ids: IdMap, scopes: ScopeReader, models: ModelMapper
    ) -> None:
        self._bundle, self._warnings, self._leftovers = bundle, warnings, Leftovers(warnings)
        self._ids, self._scopes, self._models = ids, scopes, models

    def scopes_and_users(self, document: Document) -> None:
        self._bundle.knows_scopes = document.scrubjay.scopes is not None
        for scope, _ in checked_entries(document.scrubjay.scopes or (), entries.ScopeEntry, "scope"):
            self._bundle.scopes.append(self._scopes.declare(scope))
        for entry, _ in checked_entries(document.scrubjay.users, entries.UserEntry, "user"):
            user_audience(entry.user_id)
            timezone = entry.timezone and zone(entry.timezone).key
            self._bundle.users.append(User(id="", user_id=entry.user_id, name=entry.name, timezone=timezone))

    def blocks(self, document: Document, with_versions: bool) -> None:
        for entry, raw in self._leftovers.entries([*document.blocks, *document.scrubjay.blocks], entries.BlockEntry):
            if isinstance(label := raw.get("label", ""), str):
                raw = raw | {"label": re.sub(r"[\r\n]+", " ", label)[:MAX_NAME_LENGTH] or "unlabelled"}
                if label and label != raw["label"]:
                    self._warnings.append(f"The label of {entry.id} was made into one short line.")
            body, _ = self._leftovers.cleaned(raw, BlockCreate, entry.id)
            block = replace(body.block(), description=body.description, version=entry.version, **entry.dates())
            self._bundle.blocks.append(block := self._scopes.block(block, entry))
            for old in entry.versions if with_versions else ():
                fields = fields_of(old, *old.__struct_fields__)
                fields["created_at"] = checked_date(old.created_at)
                self._bundle.block_versions.append(BlockVersion(id=new_id("version"), block_id=block.id, **fields))

    async def folders(self, document: Document) -> None:
        names, named = {}, [raw | {"name": raw.get("name") or "unnamed"} for raw in document.sources]
        for entry, _ in self._leftovers.entries(named, entries.FolderEntry):
            size = entry.embedding_config and entry.embedding_config.embedding_chunk_size
            folder = Folder(
                id=self._ids.declare("source", entry.id),
                **entry.dates(),
                **fields_of(entry, "name", "description", "instructions", "metadata"),
                embedding=await self._models.embedder(entry),
                chunk_tokens=min(max(size or DEFAULT_CHUNK_TOKENS, 16), 8192),
            )
            self._bundle.folders.append(folder)
            names[entry.id] = entry.name
        for given, _ in self._leftovers.entries(document.files, entries.FileEntry):
            file = File(
                id=self._ids.declare("file", given.id),
                **given.dates(),
                folder_id=self._ids.find("source", given.source_id),
                name=given.file_name.removeprefix(f"{names.get(given.source_id, '')}/"),
                original_name=given.original_file_name,
                media_type=given.file_type,
                size=len((given.content or "").encode()) if given.file_size is None else given.file_size,
                error=given.error_message if given.content is None else None,
            )
            self._bundle.files.append((file, given.content))

    async def archives(self, document: Document) -> None:
        archives = map(self._leftovers.named, document.scrubjay.archives)
        for entry, _ in checked_entries(archives, entries.ArchiveEntry, "archive"):
            scope_id = self._scopes.find(entry.scope_id).id if entry.scope_id else None
            archive = Archive(
                id=self._ids.declare("archive", entry.id, scope_id and scope_archive_id(scope_id)),
                scope_id=scope_id,
                **entry.dates(),
                **fields_of(entry, "name", "description", "metadata"),
                embedding=await self._models.embedder(entry),
                made_for=entry.made_for and self._ids.find("agent", entry.made_for),
            )
            self._bundle.archives.append(archive)
        await asyncio.to_thread(self._passages, document)

    def _passages(self, document: Document) -> None:
        for entry, _ in checked_entries(document.scrubjay.passages, entries.PassageEntry, "passage"):
            id, archive_id = self._ids.declare("passage", entry.id), self._ids.find("archive", entry.archive_id)
            if entry.text.strip():
                fields = entry.dates() | fields_of(entry, "text", "tags", "metadata", "private")
                self._bundle.passages.append(Passage(id=id, archive_id=archive_id, **fields))
            else:
                self._warnings.append(f"{entry.id} is blank, so it was left out.")

    def facts(self, document: Document) -> None:
        given = [entry for entry, _ in checked_entries(document.scrubjay.facts, entries.FactEntry, "fact")]
        self._bundle.facts += read_facts(given, self._ids, self._scopes)
        for id, state in document.scrubjay.fact_sources.items():
            self._bundle.fact_sources[self._ids.shared("message", id)] = state

    def identity(self, entry: entries.IdentityEntry) -> None:
        names = ("identifier_key", "name", "identity_type", "project_id", "properties")
        fields = entry.dates() | fields_of(entry, *names)
        identity = Identity(id=self._ids.declare("identity", entry.id), **fields)
        held = self._ids.all("agent", entry.agent_ids), self._ids.all("block", entry.block_ids)
        self._bundle.identities.append(BundledIdentity(identity, *held))
