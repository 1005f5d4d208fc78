"""Turns a bundle into an agent file that Letta 0.16.8 accepts, and from which Scrubjay gets everything back."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable
from typing import Any

import msgspec
from msgspec.structs import asdict

from scrubjay.agents.model_lookup import ModelLookup
from scrubjay.context.directory import AgentDirectory
from scrubjay.context.model_names import ModelNames
from scrubjay.domain.agents import Agent
from scrubjay.domain.archives import Archive, Passage
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.facts import Fact
from scrubjay.domain.files import File, Folder, ViewLimits
from scrubjay.domain.groups import Group
from scrubjay.domain.json_stream import Streamed, in_slices, one_by_one
from scrubjay.domain.messages import Message, new_message
from scrubjay.domain.records import Json, Record, fields_of, now
from scrubjay.domain.scopes import OWNER, Scope
from scrubjay.domain.tools import Tool
from scrubjay.engine.conversations import borrowed_conversation_id
from scrubjay.letta import system_messages
from scrubjay.letta.blocks import block_json
from scrubjay.letta.memory import embedding_json
from scrubjay.letta.model_settings import compaction_json, llm_config_json
from scrubjay.letta.tool_rules import rule_json
from scrubjay.store.sql import Sql
from scrubjay.transfer.agent_file.document import VERSION, without_nulls
from scrubjay.transfer.agent_file.entries import ExactModel, VersionEntry
from scrubjay.transfer.agent_file.models import digest_of
from scrubjay.transfer.agent_file.rows import write_row
from scrubjay.transfer.agent_file.tools import server_entry, tool_entry
from scrubjay.transfer.bundle import Bundle, BundledAgent, BundledIdentity, History
from scrubjay.transfer.exporter import exported_log
from scrubjay.transfer.facts import ExportedFacts

# Letta looks a built-in up by name and fails on one that it lacks.
_SHARED_BUILTINS = """
archival_memory_insert archival_memory_search conversation_search core_memory_append core_memory_replace fetch_webpage
grep_files memory memory_apply_patch memory_finish_edits memory_insert memory_replace memory_rethink open_files run_code
semantic_search_files send_message send_message_to_agent_and_wait_for_reply send_message_to_agent_async
send_message_to_agents_matching_tags web_search
"""
_VIEW_LIMITS = ("max_files_open", "per_file_view_window_char_limit")  # Letta needs numbers here
_AS_STORED = ("name", "description", "agent_type", "tags", "metadata", "timezone", "hidden", "message_buffer_autoclear")


def _dates(record: Record) -> Json:
    return fields_of(record, "created_at", "updated_at")


def _unknown_to_letta(tool: Tool) -> bool:
    return tool.is_builtin and tool.name not in _SHARED_BUILTINS.split()


class AgentFileWriter:
    def __init__(
        self,
        sql: Sql,
        models: ModelLookup,
        directory: AgentDirectory,
        model_names: ModelNames,
        view_limits: Callable[[Agent], ViewLimits],
        bundle: Bundle,
    ) -> None:
        self._sql, self._models, self._directory, self._model_names = sql, models, directory, model_names
        self._view_limits, self._bundle = view_limits, bundle
        self._folder_names = {folder.id: folder.name for folder in bundle.folders}
        self._ids: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self._extras: dict[str, Json] = {}
        self._facts = ExportedFacts(sql, bundle.facts)

    def _id(self, id: str) -> str:
        """The record's id in the file, such as `agent-0` or `block-3`."""
        if id not in self._ids:
            prefix = id.partition("-")[0]
            self._ids[id] = f"{prefix}-{self._counts[prefix]}"
            self._counts[prefix] += 1
        return self._ids[id]

    def _entry(self, record: Record, entry: Json, extras: Json | None = None) -> Json:
        self._extras[self._id(record.id)] = without_nulls(_dates(record)) | (extras or {})
        return entry | {"id": self._id(record.id)}

    async def write(self) -> Streamed:
        """Its messages are read as it is encoded."""
        bundle = self._bundle
        own = {history.conversation.agent_id: history for history in bundle.histories if history.is_agents_own}
        agents = [await self._agent(member, own[member.agent.id]) for member in bundle.agents]
        return Streamed(agents=one_by_one(agents), **await asyncio.to_thread(self._rest))

    async def _agent(self, member: BundledAgent, history: History) -> Streamed:
        agent = member.agent
        model = self._models.describe(agent.model or await self._model_names.default_model() or "")
        config = msgspec.to_builtins(llm_config_json(model, agent.model_settings, agent.context_window))
        compaction: Json = dict(compaction_json(agent.compaction))
        compaction["model_settings"] = compaction["model_settings"] and without_nulls(compaction["model_settings"])
        tools = [tool for tool in self._bundle.tools if tool.id in member.tool_ids]
        limits = dict(zip(_VIEW_LIMITS, self._view_limits(agent), strict=True))
        entry = fields_of(agent, *_AS_STORED) | {
            **limits,
            "system": system_messages.with_instructions(self._directory, agent).system,
            "llm_config": config,
            "embedding_config": agent.embedding
            and embedding_json(self._models, agent.embedding, agent.embedding_chunk_size),
            "compaction_settings": compaction,
            "tool_rules": [rule_json(rule) for rule in agent.tool_rules],
            **dict.fromkeys(("secrets", "tool_exec_environment_variables"), dict.fromkeys(agent.secrets, "")),
            "block_ids": [self._id(id) for id in member.block_ids],
            "tool_ids": [self._id(tool.id) for tool in tools if not _unknown_to_letta(tool)],
            "source_ids": [self._id(id) for id in member.folder_ids],
            "group_ids": [self._id(group.id) for group in self._bundle.groups if group.manager_id == agent.id],
            "files_agents": self._file_links(member),
            "include_base_tools": False,
            "include_base_tool_rules": False,
            "enable_sleeptime": False,  # or Letta would make a second helper
        }
        extras = fields_of(agent, "enable_sleeptime", "profile", "project_id", "embedding") | {
            "exact_model": ExactModel(digest_of(config), agent.model, agent.model_settings, agent.context_window),
            "tools": [tool.name for tool in tools if _unknown_to_letta(tool)],
            "archive_id": member.archive_id and self._id(member.archive_id),
            "last_run": member.last_run,
            **{name: None for name in limits if getattr(agent, name) is None},
        }
        entry = self._entry(agent, entry, extras)
        prompt = await system_messages.render(self._directory, self._sql, history.conversation)
        return Streamed(entry | self._log(history.conversation, prompt, agent.uses_heartbeats))

    def _all_extras(self) -> dict[str, Json]:
        """The config's keys don't travel, but without `facts` the facts would go unused."""
        for agent in (member.agent for member in self._bundle.agents if self._bundle.facts or self._facts.sources):
            if self._directory.settings_of(agent).keys.profile.facts:
                self._extras[self._id(agent.id)]["profile"] = agent.profile | {"facts": True}
        return self._extras

    def _log(self, conversation: Conversation, prompt: str = "", text_is_reasoning: bool = False) -> Json:
        system = new_message("system", prompt, created_at=conversation.created_at)
        names: dict[str, str] = {}
        summaries, others = [system.id], list[str]()

        def row(message: Message) -> Json:
            return write_row(message, self._id(message.id), names, text_is_reasoning=text_is_reasoning)

        async def rows() -> AsyncIterator[list[Json]]:
            yield [row(system)]
            if (log_id := self._bundle.logs.get(conversation.id)) is None:
                return
            async for batch in exported_log(self._sql, log_id, conversation.agent_id):
                await self._facts.note([message for message, _ in batch])
                for message in (message for message, shown in batch if shown):
                    (summaries if message.role == "summary" else others).append(message.id)
                yield [row(message) for message, _ in batch]

        return {"messages": rows(), "in_context_message_ids": lambda: list(map(self._id, summaries + others))}

    def _file_links(self, member: BundledAgent) -> list[Json]:
        opened = {each.file_id: each for each in member.open_files}
        order = {id: index for index, id in enumerate(opened)}
        kept = [file for file, _ in self._bundle.files if file.folder_id in member.folder_ids]
        return [
            {
                "id": self._id(f"file_agent-{member.agent.id}-{file.id}"),
                "agent_id": self._id(member.agent.id),
                "file_id": self._id(file.id),
                "source_id": self._id(file.folder_id),
                "file_name": f"{self._folder_names[file.folder_id]}/{file.name}",
                "is_open": file.id in opened,
                "start_line": opened[file.id].first_line if file.id in opened else None,
                "end_line": opened[file.id].last_line if file.id in opened else None,
            }
            for file in sorted(kept, key=lambda file: order.get(file.id, -1))
        ]

    def _rest(self) -> Json:
        bundle, servers = self._bundle, {server.id: server for server in self._bundle.mcp_servers}
        shared = [tool for tool in bundle.tools if not _unknown_to_letta(tool)]
        owners, scoped = self._blocks()
        return {
            "groups": [self._group(group) for group in bundle.groups],
            "blocks": owners,
            "sources": [self._folder(folder) for folder in bundle.folders],
            "files": one_by_one([Streamed(self._file(file, text)) for file, text in bundle.files]),
            "tools": [self._entry(tool, *tool_entry(tool, servers.get(tool.mcp_server_id or ""))) for tool in shared],
            "mcp_servers": [self._entry(server, *server_entry(server)) for server in servers.values()],
            "skills": [],
            "metadata": {"written_by": "scrubjay"},
            "created_at": now(),
            "scrubjay": self._extension(scoped),
        }

    def _group(self, group: Group) -> Json:
        manager = {"manager_type": group.kind, "manager_agent_id": self._id(group.manager_id or "")}
        entry = {
            "agent_ids": [self._id(id) for id in group.agent_ids],
            "description": group.description,
            "manager_config": manager | {"sleeptime_agent_frequency": group.frequency},
        }
        return self._entry(group, entry, {"turns_counter": group.turns})

    def _scope_id(self, scope_id: str | None) -> str | None:
        return scope_id and self._id(f"scope-{scope_id}")  # the owner's has its agent's id

    def _blocks(self) -> tuple[list[Json], list[Json]]:
        """The owner's blocks, and those that Letta must not see."""
        others = (h.conversation for h in self._bundle.histories if h.conversation.audience != OWNER)
        isolated = {id for conversation in others for id in conversation.isolated_block_ids}
        versions = defaultdict(list)
        for version in self._bundle.block_versions:
            versions[version.block_id].append(fields_of(version, *VersionEntry.__struct_fields__))
        owners, scoped = [], []
        for block in self._bundle.blocks:
            extras = fields_of(block, "version", "tags", "scope", "private", "shared_label", "shared_description")
            extras["versions"] = versions[block.id]
            entry = {
                name: value for name, value in without_nulls(dict(block_json(block))).items() if name not in extras
            }
            if block.scope_id or block.id in isolated:
                scope_id, source_id = self._scope_id(block.scope_id), block.source_id and self._id(block.source_id)
                scoped.append(entry | self._extension_entry(block, **extras, scope_id=scope_id, source_id=source_id))
            else:
                owners.append(self._entry(block, entry, extras))
        return owners, scoped

    def _folder(self, folder: Folder) -> Json:
        entry = fields_of(folder, "name", "description", "instructions", "metadata")
        entry["embedding_config"] = embedding_json(self._models, folder.embedding, folder.chunk_tokens)
        return self._entry(folder, entry, {"embedding": folder.embedding or ""})

    def _file(self, file: File, text: str | None) -> Json:
        entry = {
            "source_id": self._id(file.folder_id),
            "file_name": f"{self._folder_names[file.folder_id]}/{file.name}",
            "original_file_name": file.original_name,
            "file_type": file.media_type,
            "file_size": file.size,
            "error_message": file.error,
            "content": text,
        }
        return self._entry(file, entry)

    def _extension_entry(self, record: Record, *names: str, **more: Any) -> Json:
        return without_nulls({"id": self._id(record.id), **_dates(record), **fields_of(record, *names), **more})

    def _conversation(self, history: History, kept: set[str]) -> Streamed:
        conversation = history.conversation
        borrowed_id = borrowed_conversation_id(conversation.agent_id, conversation.scope)
        entry = self._extension_entry(
            conversation,
            *("summary", "description", "session_key", "hidden", "archived_at", "last_message_at", "model"),
            agent_id=self._id(conversation.agent_id),
            audience=conversation.audience,
            main=conversation.is_default or conversation.id == borrowed_id or None,
            scope_agent_id=conversation.scope_agent_id and self._id(conversation.scope_agent_id),
            isolation=conversation.isolation and self._id(conversation.isolation),
            settings=conversation.model_settings,
            context_window_limit=conversation.context_window,
            isolated_block_ids=[self._id(id) for id in conversation.isolated_block_ids if id in kept],
        )
        return Streamed(entry | self._log(conversation))

    def _scope(self, scope: Scope) -> Json:
        return {
            "id": self._scope_id(scope.id),
            "agent_id": self._id(scope.agent_id),
            "audience": scope.audience,
            "isolation": scope.isolation and self._id(scope.isolation),
        }

    def _archive(self, archive: Archive) -> Json:
        links = {"made_for": self._ids.get(archive.made_for or ""), "scope_id": self._scope_id(archive.scope_id)}
        return self._extension_entry(archive, "name", "description", "metadata", "embedding", **links)

    def _passage(self, passage: Passage) -> Json:
        archive_id = self._id(passage.archive_id or "")
        return self._extension_entry(passage, "text", "tags", "metadata", "private", archive_id=archive_id)

    def _fact(self, fact: Fact) -> Json:
        at_home = fact.scope_id.startswith("agent-")
        return self._extension_entry(
            fact,
            *("text", "topic", "quote", "valid_from", "valid_to", "core", "retracted_at", "digests", "quote_span"),
            agent_id=self._id(fact.scope_id) if at_home else None,
            scope_id=None if at_home else self._scope_id(fact.scope_id),
            message_id=fact.message_id and self._id(fact.message_id),
            replaced_by=fact.replaced_by and self._id(fact.replaced_by),
        )

    def _identity(self, person: BundledIdentity) -> Json:
        links = {"agent_ids": list(map(self._id, person.agent_ids)), "block_ids": list(map(self._id, person.block_ids))}
        return asdict(person.identity) | {"id": self._id(person.identity.id), **links}

    def _extension(self, scoped_blocks: list[Json]) -> Streamed:
        """Facts and extras come last, as they depend on the messages that were written."""
        bundle, kept = self._bundle, {block.id for block in self._bundle.blocks}
        return Streamed(
            version=VERSION if bundle.scopes else 1,
            scopes=in_slices(bundle.scopes, self._scope),
            users=in_slices(bundle.users, lambda user: self._extension_entry(user, "user_id", "name", "timezone")),
            blocks=in_slices(scoped_blocks),
            conversations=one_by_one(self._conversation(h, kept) for h in bundle.histories if not h.is_agents_own),
            archives=in_slices(bundle.archives, self._archive),
            passages=in_slices(bundle.passages, self._passage),
            identities=in_slices(bundle.identities, self._identity),
            facts=in_slices(bundle.facts, lambda fact: self._fact(self._facts.shown(fact))),
            fact_sources=lambda: {self._id(id): state for id, state in self._facts.sources.items()},
            extras=self._all_extras,
        )
