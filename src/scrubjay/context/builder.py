"""Resolves a request into a RunContext. Every entry point goes through here, and nothing is stored or sent."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace as changed
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from scrubjay.context import speaker
from scrubjay.context.conversation_lookup import find_conversation
from scrubjay.context.model_choice import ModelChoice, ModelChooser
from scrubjay.context.run_context import RunContext
from scrubjay.context.snapshot import AgentSettings, ConfigSnapshot, CurrentConfig
from scrubjay.context.tool_choice import ToolChooser, ToolSource
from scrubjay.context.workspace import bootstrap
from scrubjay.context.workspace.bootstrap import BootstrapFile
from scrubjay.context.workspace.files import workspace_path
from scrubjay.context.workspace.tools import FileTools
from scrubjay.context.workspaces import disk_query
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.home import scope_folder
from scrubjay.domain.masking import SecretMask, secrets_among
from scrubjay.domain.runs import ContextRequest, Delivery
from scrubjay.domain.scopes import OWNER, Scope, user_of
from scrubjay.models.catalog import Models
from scrubjay.store import agents, project_secrets, user_details
from scrubjay.store.ahead import read_ahead
from scrubjay.store.sql import Sql, Store
from scrubjay.store.tools import held_or_named
from scrubjay.tools.toolbox import Toolbox


class ContextBuilder:
    def __init__(
        self, current: CurrentConfig, models: Models, toolbox: Toolbox, tool_sources: Sequence[ToolSource] = ()
    ) -> None:
        self._current, self._models = current, models
        self._named_workspaces = toolbox.sandbox.named_workspaces

        def private_paths() -> tuple[Path, ...]:
            # A workspace is private only to other agents, and one inside another is the outer one's to read.
            snapshot = current()
            others = set(toolbox.settings.private_paths) - {*snapshot.workspaces}
            return snapshot.home, snapshot.config.path, *others, *snapshot.loader.files

        self.file_tools = FileTools(private_paths, lambda path: current().disk.invalidate(path))
        self._tools = ToolChooser(toolbox, self.file_tools, tool_sources)

    async def mask_of(self, store: Sql, agent_id: str) -> SecretMask:
        """Masks the secrets of the server, the project and the agent, for what is shown outside a turn."""
        agent, shared = await agents.AGENTS.find(store, agent_id), await project_secrets.values(store)
        return self._current().mask(store, (*shared.items(), *(agent.secrets.items() if agent else ())))

    async def build(self, store: Sql, request: ContextRequest, *, need_model: bool = True) -> RunContext:
        """Without `need_model`, an agent that has no usable model gets "" and a warning. That is only for showing."""
        snapshot, models = self._current(), self._models.pinned()
        if isinstance(store, Store):
            store = await read_ahead(store, partial(_usual_reads, snapshot, request))
        owner = agent = await snapshot.find_agent(store, request.agent)
        request = _with_plain_key(request, owner)
        audience, conversation = await find_conversation(store, owner.id, request)
        request = replace(request, audience=audience, facts_off=not snapshot.of(owner).keys.profile.facts)
        session = (conversation.session_key if conversation else request.session_key) or ""
        if conversation and conversation.speaker_id != owner.id:
            agent = await agents.AGENTS.find(store, conversation.speaker_id) or owner
        own, is_first = snapshot.of(agent), agent is owner
        # Every turn shares the stored records and the dicts in them, so the user's Python gets copies.
        if exposed := own.hooks.callables or request.entry == "embedded":
            agent = deepcopy(agent)
        profile = own.keys.profile
        if request.workspace:
            request = replace(request, workspace=workspace_path(request.workspace))
        query, origins = disk_query(snapshot, agent, own, request)
        if request.workspace and query.workspace:
            self._named_workspaces.add(query.workspace)
        scope = conversation.scope if conversation else Scope(owner.id, audience)
        # A folder that the owner's request names belongs to the conversation, whoever speaks in it.
        at_home = scope.is_home_of(agent.id) or (audience == OWNER and request.workspace)
        own_folder = scope_folder(snapshot.home, scope.base.id) if query.workspace and not at_home else None
        if not at_home:
            query = replace(query, shared_only=True)
        if own_folder:
            origins["workspace"] = "this scope's own folder"
        # Only skills and tools that reach outside use the project's secrets, so a plain turn doesn't read them.
        shared = await project_secrets.values(store) if query.skills else {}
        if shared:
            query = replace(query, secret_names=(*query.secret_names, *shared))
        found = await snapshot.disk.read(query)
        files = (*found.files, *await bootstrap.own_notes(own_folder)) if own_folder else found.files
        user, identity = await user_details.of_user(store, scope.user_id) if scope.user_id else (None, None)
        shown = await _bootstrap_files(files, agent, own, request, session)
        # A conversation's model and its settings were chosen for the agent that it was opened with.
        chooser = ModelChooser(snapshot, models, agent, own, conversation if is_first else None, request)
        try:
            choice = await chooser.choose()
        except (Invalid, NotFound) as error:
            if need_model or request.requested_model:
                raise
            choice = ModelChoice(warnings=[str(error)])
        chain, skills = (choice.model, *choice.fallbacks), found.skills
        reads_documents = conversation is not None and conversation.has_long_documents
        chosen = await self._tools.choose(
            store, snapshot, agent, own, request, chain, query.workspace, skills.usable, reads_documents
        )
        tools = tuple(changed(tool, spec=deepcopy(tool.spec)) for tool in chosen.tools) if exposed else chosen.tools
        if not query.skills and any(tool.outside for tool in tools):
            shared = await project_secrets.values(store)
        # Anyone with a key can give an agent code of their own, which would read the config's secrets.
        of_skills = skills.env if own.name else {}
        secrets = (*shared.items(), *secrets_among(of_skills.items()), *agent.secrets.items())
        origins |= {key: own.keys.origin(key) for key in ("tools", "hooks", "delivery", "timeout", "recall")}
        sections = (bootstrap.render(shown), skills.listing, speaker.render(request, user, identity))
        return RunContext(
            request=request,
            owner_id=owner.id,
            conversation=conversation,
            agent=chosen.agent,
            instructions=agent.system or profile.system or "",
            sections=tuple(filter(None, sections)),
            model=choice.model,
            fallbacks=choice.fallbacks,
            model_settings=choice.settings,
            context_window=choice.context_window,
            tools=tools,
            hooks=own.hooks,
            models=models,
            workspace=own_folder or query.workspace,
            shared_workspace=query.workspace if own_folder else None,
            user=user,
            env={**shared, **of_skills, **agent.secrets},
            mask=snapshot.mask(store, secrets),
            delivery=_delivery_for(audience, profile.delivery),
            timeout=profile.timeout or None,
            recall=profile.recall,
            bootstrap_files=shown,
            skills=skills,
            removed_tools=chosen.removed,
            origins=choice.origins | origins,
            warnings=(*choice.warnings, *chosen.warnings),
        )


async def _usual_reads(snapshot: ConfigSnapshot, request: ContextRequest, sql: Sql) -> None:
    agent_id = snapshot.ids.get(request.agent.lower(), request.agent)
    await agents.AGENTS.find(sql, agent_id)
    await held_or_named(sql, agent_id, snapshot.granted_to_all)
    if user_id := user_of(request.audience or OWNER):
        await user_details.of_user(sql, user_id)
    await find_conversation(sql, agent_id, request)


def _delivery_for(audience: str, default: Delivery | None) -> Delivery | None:
    """The agent's default chat is not told what the agent says to a user or a group."""
    return None if default and default.mode == "announce" and audience != OWNER else default


def _with_plain_key(request: ContextRequest, owner: Agent) -> ContextRequest:
    """A session key may be written in full, as `agent:NAME:KEY`. `main` is the agent's own history."""
    if request.session_key is None:
        return request
    match request.session_key.split(":", 2):
        case ["agent", name, key] if name.lower() in (owner.name.lower(), owner.id):
            pass
        case _:
            key = request.session_key
    return replace(request, session_key=None if key == "main" else key)


async def _bootstrap_files(
    found: tuple[BootstrapFile, ...], agent: Agent, own: AgentSettings, request: ContextRequest, session: str
) -> tuple[BootstrapFile, ...]:
    if not found:
        return ()
    shown = bootstrap.visible_to(request, session, found)
    if "bootstrap" in own.hooks:
        texts = {file.name: file.text for file in shown}
        answer = await own.hooks.call_or_refuse("bootstrap", agent=agent, request=request, files=texts)
        shown = bootstrap.edited(shown, texts if answer is None else answer)
    return bootstrap.fit(shown, own.keys.profile.bootstrap_max_chars, own.keys.profile.bootstrap_total_max_chars)
