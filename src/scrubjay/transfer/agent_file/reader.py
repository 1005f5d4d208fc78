"""Turns an agent file into a bundle. It only reads: nothing is stored and no tool's code is run."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from scrubjay.agents.model_lookup import ModelLookup
from scrubjay.context.directory import AgentDirectory
from scrubjay.context.profile import admin_actions, check_profile
from scrubjay.domain.agents import MULTI_AGENT_TOOLS, Agent
from scrubjay.domain.blank_names import check_name
from scrubjay.domain.conversations import Conversation, default_conversation_id
from scrubjay.domain.errors import Forbidden, Invalid, Malformed
from scrubjay.domain.masking import MASKED
from scrubjay.domain.mcp import McpServer
from scrubjay.domain.prompts import ModelSettings
from scrubjay.domain.records import Json, fields_of, new_id
from scrubjay.engine.conversations import borrowed_conversation_id
from scrubjay.engine.handoffs.links import links_from, stored_edges
from scrubjay.engine.handoffs.navigator import Navigator
from scrubjay.letta.agent_input import AgentCreate, first_messages
from scrubjay.letta.fields import MAX_NAME_LENGTH
from scrubjay.letta.model_settings import SettingsInput
from scrubjay.memory.prompt import default_instructions
from scrubjay.store.sql import Sql
from scrubjay.tools.toolbox import Toolbox
from scrubjay.transfer.agent_file import entries
from scrubjay.transfer.agent_file.agents import agent_body, blank_secrets, without_unsupported
from scrubjay.transfer.agent_file.document import Document, validated
from scrubjay.transfer.agent_file.entries import Entry, Log, checked_entries
from scrubjay.transfer.agent_file.groups import read_group
from scrubjay.transfer.agent_file.ids import IdMap
from scrubjay.transfer.agent_file.leftovers import Leftovers
from scrubjay.transfer.agent_file.logs import read_log
from scrubjay.transfer.agent_file.memory import MemoryReader
from scrubjay.transfer.agent_file.models import ModelMapper, digest_of
from scrubjay.transfer.agent_file.rows import checked_date
from scrubjay.transfer.agent_file.scopes import ScopeReader, without_shared_memory
from scrubjay.transfer.agent_file.tools import read_server, read_tool, server_name, server_risks
from scrubjay.transfer.bundle import Bundle, BundledAgent, History
from scrubjay.transfer.options import ImportOptions

E = TypeVar("E", bound=Entry)


def _masked_parts(bundle: Bundle) -> list[str]:
    """Warns of each part that may not work because the export masked a secret in it."""
    texts = [
        *((f"The tool {tool.name}", tool.source_code or "") for tool in bundle.tools),
        *((f"The MCP server {server.name}", " ".join([server.url, *server.args])) for server in bundle.mcp_servers),
        *((f"The system prompt of {member.agent.name}", member.agent.system or "") for member in bundle.agents),
        *((f"The profile of {member.agent.name}", str(member.agent.profile)) for member in bundle.agents),
    ]
    return [f"{part} has {MASKED} in place of a secret's value." for part, text in texts if MASKED in text]


class AgentFileReader:
    """Reads one document. With `keep_ids`, it holds another server's records, which keep their ids."""

    def __init__(
        self,
        sql: Sql,
        models: ModelLookup,
        directory: AgentDirectory,
        toolbox: Toolbox,
        navigator: Navigator,
        options: ImportOptions,
        *,
        caller: str,
        admin: bool,
        keep_ids: bool,
    ) -> None:
        self._sql, self._directory, self._toolbox, self._navigator = sql, directory, toolbox, navigator
        self._options, self._caller, self._admin, self._ids = options, caller, admin, IdMap(keep_ids)
        self._helpers: list[str] = []  # by their ids in the file
        self._scopes = ScopeReader(self._ids)
        self.bundle = Bundle()
        self.warnings: list[str] = []
        self._leftovers = Leftovers(self.warnings)
        self.risks: list[str] = []  # what only a trusted file may ask for
        self.missing_models: list[str] = []
        self._models = ModelMapper(models, admin, self.warnings, self.risks, self.missing_models, options)

    def _optional(self, given: Iterable[Json], shape: type[E], prefix: str) -> Iterator[tuple[E, Json, str]]:
        """The entries that can be read, each with its new id. An agent can do without the others."""
        for raw in given:
            id = self._ids.declare(prefix, name := str(raw.get("id")))
            try:
                ((entry, cleaned),) = self._leftovers.entries([raw], shape)
            except Invalid as error:
                self._leftovers.leave_out(name[:50], error)
            else:
                yield entry, cleaned, id

    async def read(self, document: Document) -> "AgentFileReader":
        extension = document.scrubjay
        agents = self._leftovers.entries(document.agents, entries.AgentEntry)
        for entry, _ in agents:
            self._ids.declare("agent", entry.id)
        groups = [(group, id) for group, _, id in self._optional(document.groups, entries.GroupEntry, "group")]
        self._helpers = [id for g, _ in groups if g.manager_config.manager_type == "sleeptime" for id in g.agent_ids]
        named = await asyncio.to_thread(
            checked_entries, extension.conversations, entries.ConversationEntry, "conversation"
        )
        opened = await asyncio.to_thread(
            lambda: {entry.id: self._scopes.conversation(entry, raw) for entry, raw in named if entry.id != "default"}
        )
        memory = MemoryReader(self.bundle, self.warnings, self._ids, self._scopes, self._models)
        await asyncio.to_thread(memory.scopes_and_users, document)
        await self._tools(document)
        await asyncio.to_thread(memory.blocks, document, not self._options.strip_messages)
        await memory.folders(document)
        await memory.archives(document)
        for entry, raw in agents:
            await self._agent(entry, raw)
        for conversation, raw in () if self._options.strip_messages else named:
            await self._conversation(conversation, raw, opened.get(conversation.id))
        await asyncio.to_thread(memory.facts, document)
        members = [member.agent for member in self.bundle.agents]
        self.bundle.groups += filter(None, (read_group(*each, self._ids, members, self.warnings) for each in groups))
        identities = map(self._leftovers.named, extension.identities)
        for person, _ in checked_entries(identities, entries.IdentityEntry, "identity"):
            memory.identity(person)
        for skill in document.skills:
            name = str(skill.get("name"))[:100]
            self.warnings.append(f"The skill {name} was left out. Install it on this server by itself.")
        declared = {key for member in self.bundle.agents for key in member.agent.secrets}
        for key in sorted(self._options.secrets.keys() - declared):
            self.warnings.append(f"No agent in the file has a secret named {key[:100]}, so its value was not used.")
        self.warnings += _masked_parts(self.bundle)
        if self.risks and not (self._options.trust or self._options.preview):
            raise Invalid(
                f"The file asks to {'; to '.join(dict.fromkeys(self.risks))}. "
                "If you trust its author, import it with --trust (over HTTP: `trust`)."
            )
        return self

    async def _tools(self, document: Document) -> None:
        servers: dict[str, McpServer] = {}
        admin = self._admin
        for entry, _, id in self._optional(document.mcp_servers, entries.ServerEntry, "mcp_server"):
            server = read_server(entry, id, admin)
            try:
                if server.url or server.command:
                    await self._toolbox.mcp.check(server)
            except (Invalid, Forbidden) as error:
                if not admin:
                    raise
                self.warnings.append(f"The MCP server {server.name} can't be used as it is. {error}")
            servers[server.name] = server
            self.risks += await server_risks(server)
        for tool, raw, id in self._optional(document.tools, entries.ToolEntry, "tool"):
            if (name := server_name(tool)) and name not in servers:
                servers[name] = McpServer(id=new_id("mcp_server"), name=name, transport="streamable_http")
            try:
                read = await asyncio.to_thread(read_tool, tool, raw, id, servers[name].id if name else None, admin)
                self.bundle.tools.append(read)
            except Invalid as error:
                self.warnings.append(f"The tool {tool.name} was left out. {error}")
        self.bundle.mcp_servers += servers.values()

    async def _settings(self, entry: entries.AgentEntry, raw: Json, body: AgentCreate) -> Agent:
        options = self._options
        if body.profile:
            self.risks += admin_actions(check_profile(body.profile, admin=self._admin))
            if body.profile.get("hooks") and not self._options.trust:  # even checking a hook runs its file
                body = replace(body, profile=body.profile | {"hooks": {}})
            self._directory.check_profile(body.profile or {}, admin=self._admin)
        agent = body.applied_to(body.blank(self._caller))
        handle, url = self._models.named_by(body.llm_config) if body.llm_config else (body.model, None)
        agent = replace(agent, model=handle, model_settings=replace(agent.model_settings, endpoint=url))
        if (exact := entry.exact_model) and exact.digest == digest_of(raw.get("llm_config")):
            agent = replace(
                agent, model=exact.model, model_settings=exact.settings, context_window=exact.context_window
            )
        agent = replace(
            await self._models.for_agent(agent),
            id=self._ids.find("agent", entry.id),
            **entry.dates(),
            name=self._name(entry.id, agent.name),
            system="" if agent.system == default_instructions(agent) else agent.system,
            embedding=await self._models.embedder(entry),
            secrets={key: options.secrets.get(key, value) for key, value in agent.secrets.items()},
            created_by=entry.created_by_id if self._ids.keep else agent.created_by,
            tool_rules=tuple(rule.rule() for rule in body.tool_rules or ()),  # duplicates are kept
            project_id=options.project_id or agent.project_id,
        )
        self.warnings += blank_secrets(agent)
        await self._check_handoffs(agent)
        return agent

    async def _check_handoffs(self, agent: Agent) -> None:
        links = links_from(stored_edges(agent), "api")
        if self._ids.keep:  # a target may follow, under its old id
            return
        for edge in (link.edge for link in links):
            try:
                await self._navigator.check_target(self._sql, edge)
            except Malformed:
                self.warnings.append(
                    f"The handoff {edge.tool_name} of {agent.name} leads to {edge.to}, which is not here yet. "
                    "Add it again once its target is."
                )

    def _name(self, id: str, own: str) -> str:
        name, suffix = self._options.name, "_copy" if self._options.append_copy_suffix else ""
        check_name("name", name)
        if name and id in self._helpers:  # or the name would no longer tell which agent is meant
            index = self._helpers.index(id)
            return f"{name[:480]}-sleeptime" + (f"-{index + 1}" if index else "")
        return name or own[: MAX_NAME_LENGTH - len(suffix)] + suffix

    async def _agent(self, entry: entries.AgentEntry, raw: Json) -> None:
        body, ids = agent_body(raw, self._leftovers), self._ids
        agent = await self._settings(entry, raw, body)
        own_blocks = [block.block() for block in body.memory_blocks or ()]
        self.bundle.blocks += own_blocks
        links = [(link, ids.find("file", link.file_id)) for link in entry.files_agents]
        ended = entry.last_run.completed_at
        member = BundledAgent(
            agent=agent,
            block_ids=self._one_of_each_label(agent, [*ids.all("block", entry.block_ids), *(b.id for b in own_blocks)]),
            tool_ids=ids.all("tool", entry.tool_ids),
            tool_names=(*(body.tools or ()), *(MULTI_AGENT_TOOLS if body.include_multi_agent_tools else ())),
            base_tools=body.include_base_tools is not False,
            base_rules=body.include_base_tool_rules,
            folder_ids=ids.all("source", entry.folder_ids or entry.source_ids),
            open_files=tuple(link.opened(id) for link, id in links if link.is_open),
            archive_id=entry.archive_id and ids.find("archive", entry.archive_id),
            last_run=replace(entry.last_run, completed_at=ended and checked_date(ended)),
        )
        self.bundle.agents.append(member)
        own = Conversation(id=default_conversation_id(agent.id), agent_id=agent.id)
        if self._options.strip_messages:
            return
        if raw.get("messages"):
            await self._history(own, raw, agent.uses_heartbeats)
        elif first := first_messages(body.initial_message_sequence):
            self.bundle.histories.append(History(own, first, frozenset(message.id for message in first)))

    def _one_of_each_label(self, agent: Agent, block_ids: Sequence[str]) -> tuple[str, ...]:
        """The first, as in Letta. The others are stored, but not attached."""
        labels, first = {block.id: block.label for block in self.bundle.blocks}, dict[str, str]()
        for id in block_ids:
            if first.setdefault(label := labels.get(id, id), id) != id:
                self._leftovers.leave_out(f"A second block {label} of {agent.name}", f"It is stored as {id}")
        return tuple(first.values())

    async def _history(self, conversation: Conversation, raw: Json, text_is_reasoning: bool = False) -> None:
        log = validated(raw, Log, f"The history of {raw['id']}")
        is_own = conversation.id == default_conversation_id(conversation.agent_id)

        def read() -> History:
            messages, window_ids = read_log(log, self._ids, self._leftovers, text_is_reasoning, is_own)
            unshown = any(file.unshown for message in messages for file in message.files)
            return History(replace(conversation, has_long_documents=unshown), messages, window_ids)

        self.bundle.histories.append(await asyncio.to_thread(read))

    async def _conversation(self, entry: entries.ConversationEntry, raw: Json, opened: Conversation | None) -> None:
        if opened is None:
            agent_id = self._ids.find("agent", entry.agent_id)
            await self._history(Conversation(id=default_conversation_id(agent_id), agent_id=agent_id), raw)
            return
        settings = entry.settings
        if entry.model_settings:
            given = validated(without_unsupported(entry.model_settings), SettingsInput, f"The model of {entry.id}")
            settings = given.over(ModelSettings())
        conversation = replace(
            opened,
            **entry.dates(),
            **fields_of(entry, "summary", "description", "session_key", "hidden"),
            isolation=entry.isolation and self._ids.shared("conv", entry.isolation),
            archived_at=entry.archived_at and checked_date(entry.archived_at),
            last_message_at=entry.last_message_at and checked_date(entry.last_message_at),
            model=entry.model,
            model_settings=settings,
            context_window=entry.context_window_limit,
            isolated_block_ids=self._ids.all("block", entry.isolated_block_ids),
        )
        if entry.main and entry.scope_agent_id:
            conversation = replace(conversation, id=borrowed_conversation_id(conversation.agent_id, conversation.scope))
        await self._history(await self._models.for_conversation(conversation), raw)
        if conversation.audience and entry.audience is None:
            self.bundle.histories.append(await asyncio.to_thread(without_shared_memory, self.bundle.histories.pop()))
