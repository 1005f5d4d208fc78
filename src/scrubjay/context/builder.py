"""Resolves a request into a RunContext. Every entry point goes through here, and nothing is stored or sent."""

import os
import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import replace as changed
from pathlib import Path

from msgspec.structs import replace

from scrubjay.config.file import Config
from scrubjay.context.disk_cache import Disk, Needs
from scrubjay.context.known_secrets import known_secrets
from scrubjay.context.model_choice import Choice, ModelChooser
from scrubjay.context.run_context import RunContext
from scrubjay.context.settings import AgentSettings, Settings, declared_workspaces
from scrubjay.context.skills.selection import SkillsSnapshot
from scrubjay.context.tool_choice import ToolChooser, ToolSource
from scrubjay.context.workspace import bootstrap
from scrubjay.context.workspace.bootstrap import BootstrapFile
from scrubjay.context.workspace.tools import FileTools
from scrubjay.domain.agents import Agent
from scrubjay.domain.conversations import Conversation, default_conversation_id
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.masking import Named, SecretMask, secrets_among
from scrubjay.domain.records import DEFAULT_PROJECT, Json
from scrubjay.domain.runs import ContextRequest
from scrubjay.models.catalog import Models
from scrubjay.store import agents, project_secrets
from scrubjay.store.conversations import CONVERSATIONS, of_session
from scrubjay.store.sql import Sql
from scrubjay.tools.toolbox import Toolbox

_GROUP_SESSION = re.compile(r"(telegram|slack|discord):(group|channel):")


class ContextBuilder:
    def __init__(
        self,
        config: Config,
        models: Models,
        toolbox: Toolbox,
        home: Path,
        environ: Mapping[str, str] = os.environ,
        secrets: Iterable[Named] = (),
    ) -> None:
        """Raises ConfigError if a section on agents, models, skills, tools or hooks is wrong.

        `secrets` are those of the server that neither the config nor `environ` holds.
        """
        self.config, self._home = config, Path(os.path.abspath(home))
        self.settings = settings = Settings(config)
        self.hooks, self.defaults, self.default_agent = settings.hooks, settings.defaults, settings.default_agent
        self.disk = Disk(config, settings.skills, self._home, environ)
        self._mask = known_secrets(config, environ, *secrets)
        self._models = ModelChooser(settings, models)
        self._named_workspaces = toolbox.sandbox.named_workspaces
        # A workspace is private only to other agents, and one inside another is the outer one's to read.
        private = {home, config.path, *set(toolbox.settings.private_paths).difference(declared_workspaces(config))}
        file_tools = FileTools(lambda: (*private, *settings.loader.files), self.disk.forget)
        self._tools = ToolChooser(settings.policy, toolbox, file_tools)

    def add_tools(self, source: ToolSource) -> None:
        """Asks `source` at every build for more tools of the agent that answers. Policy applies to them too."""
        self._tools.sources.append(source)

    def declared_name(self, agent: Agent) -> str | None:
        """The name of the `[agents.NAME]` table that describes it."""
        return self.settings.of(agent).name

    def check_profile(self, profile: Json, *, admin: bool) -> None:
        self.settings.check_profile(profile, admin=admin)

    async def default_model(self) -> str | None:
        return await self._models.default_model()

    def handle(self, reference: str) -> str:
        """The handle that an alias or a bare name stands for."""
        return self.settings.model_names.handle(reference, self.settings.default_model)

    def model_for(self, reference: str) -> str:
        """Like `handle`, for an override: raises Invalid unless the config allows the model."""
        model = self.handle(reference)
        self.settings.model_names.check(model, exempt=self.settings.configured_models)
        return model

    def mask(self, sql: Sql, secrets: Iterable[Named] = ()) -> SecretMask:
        """Masks these secrets and the server's own."""
        return SecretMask([*secrets, *(("key", key) for key in sql.vault.keys)], self._mask)

    async def find_agent(self, sql: Sql, id_or_name: str) -> Agent:
        """A name from the config always means the declared agent, whatever else has taken that name."""
        declared = self.settings.ids.get(id_or_name.lower()) if sql.project == DEFAULT_PROJECT else None
        agent = await agents.AGENTS.find(sql, declared) if declared else None
        return agent or await agents.resolve(sql, id_or_name)

    async def skills(self, agent: Agent | None = None) -> SkillsSnapshot:
        """The agent's skills, or with no agent all that lie outside workspaces."""
        if agent is None:
            return (await self.disk.look(Needs(None, False, True))).skills
        needs, _ = self._needs(agent, self.settings.of(agent), ContextRequest(agent.id))
        return (await self.disk.look(needs)).skills

    async def build(self, store: Sql, request: ContextRequest, *, need_model: bool = True) -> RunContext:
        """Without `need_model`, an agent that has no usable model gets "" and a warning. That is only for showing."""
        owner = agent = await self.find_agent(store, request.agent)
        request = _with_plain_key(request, owner)
        conversation = await _conversation(store, owner, request)
        # What a turn may see follows the conversation, however the turn reached it.
        session = (conversation.session_key if conversation else request.session_key) or ""
        if not request.shared and _GROUP_SESSION.match(session):
            request = replace(request, shared=True)
        if conversation and conversation.speaker_id != owner.id:
            agent = await agents.AGENTS.find(store, conversation.speaker_id) or owner
        own, is_owner = self.settings.of(agent), agent is owner
        # Every turn shares the stored records and the dicts in them, so the user's Python gets copies.
        if exposed := own.hooks.callables or request.entry == "embedded":
            agent = deepcopy(agent)
        profile = own.keys.profile
        needs, origins = self._needs(agent, own, request)
        # Only skills and tools that reach outside use the project's secrets, so a plain turn doesn't read them.
        shared = await project_secrets.values(store) if needs.skills else {}
        found = await self.disk.look(replace(needs, secret_names=(*needs.secret_names, *shared)) if shared else needs)
        shown = await _bootstrap_files(found.files, agent, own, request, session)
        try:
            # A conversation's model and its settings were chosen for the agent that it was opened with.
            choice = await self._models.choose(agent, own, conversation if is_owner else None, request)
        except (Invalid, NotFound) as error:
            if need_model or request.requested_model:
                raise
            choice = Choice(warnings=[str(error)])
        chain = (choice.model, *choice.fallbacks)
        offered = await self._tools.choose(store, agent, own, request, chain, needs.workspace, found.skills.usable)
        tools = tuple(changed(tool, spec=deepcopy(tool.spec)) for tool in offered.tools) if exposed else offered.tools
        if not needs.skills and any(tool.outside for tool in tools):
            shared = await project_secrets.values(store)
        # Anyone with a key can give an agent code of their own, which would read the config's secrets.
        of_skills = found.skills.env if own.name else {}
        secrets = (*shared.items(), *secrets_among(of_skills.items()), *agent.secrets.items())
        origins |= {key: own.keys.origin(key) for key in ("tools", "hooks", "delivery", "timeout", "recall")}
        return RunContext(
            request=request,
            owner_id=owner.id,
            conversation=conversation,
            agent=offered.agent,
            instructions=agent.system or profile.system or "",
            sections=tuple(filter(None, (bootstrap.render(shown), found.skills.listing))),
            model=choice.model,
            fallbacks=choice.fallbacks,
            model_settings=choice.settings,
            context_window=choice.context_window,
            tools=tools,
            hooks=own.hooks,
            workspace=needs.workspace,
            env={**shared, **of_skills, **agent.secrets},
            mask=self.mask(store, secrets),
            delivery=profile.delivery,
            timeout=profile.timeout or None,
            recall=profile.recall,
            bootstrap_files=shown,
            skills=found.skills,
            removed_tools=offered.removed,
            origins=choice.origins | origins,
            warnings=(*choice.warnings, *offered.warnings),
        )

    def _needs(self, agent: Agent, own: AgentSettings, request: ContextRequest) -> tuple[Needs, dict[str, str]]:
        profile = own.keys.profile
        folder, folder_origin = self._workspace(agent, own, request)
        skills, origin = profile.skills, own.keys.origin("skills")
        if not request.allow_skills:
            skills, origin = False, "the request"
        elif skills is None:
            skills = bool(own.name or request.workspace)
        needs = Needs(folder, not profile.skip_bootstrap, skills, tuple(agent.secrets))
        return needs, {"workspace": folder_origin, "skills": origin}

    def _workspace(self, agent: Agent, own: AgentSettings, request: ContextRequest) -> tuple[Path | None, str]:
        if request.workspace:
            named = Path(os.path.abspath(os.path.expanduser(request.workspace)))
            self._named_workspaces.add(named)
            return named, "the request"
        wanted, origin = own.keys.profile.workspace, own.keys.origin("workspace")
        if wanted is False or (wanted is None and own.name is None):
            return None, origin
        is_default = own.name is not None and own.name == self.default_agent
        if isinstance(wanted, str):
            if is_default or "workspace" in own.keys.own:
                return self.config.resolve(wanted), origin
            origin = "built-in default"  # agents don't share the folder that [defaults] names
        return self._made_workspace(agent, own.name), origin

    def _made_workspace(self, agent: Agent, name: str | None) -> Path:
        return self._home / ("workspace" if name and name == self.default_agent else f"workspace-{name or agent.id}")

    def made_workspaces(self, agent: Agent) -> list[Path]:
        """The folders that the server has made for the agent. A link in the place of one is the user's work."""
        own = self.settings.of(agent)
        present, _ = self._workspace(agent, own, ContextRequest(agent.id))
        # The default agent's folder may be left from another agent, unless this one is using it.
        made = {self._made_workspace(agent, None), *{self._made_workspace(agent, own.name)} & {present}}
        return [each for each in made if each.parent == self._home and each.is_dir() and not each.is_symlink()]

    def named_workspaces(self, agents: Iterable[Agent]) -> list[Path]:
        """The folders that the config or these agents' profiles name, resolved."""
        wanted = (agent.profile.get("workspace") for agent in agents)
        named = [self.config.resolve(each) for each in wanted if isinstance(each, str)]
        return [folder.resolve() for folder in (*named, *declared_workspaces(self.config))]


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


async def _conversation(sql: Sql, owner: Agent, request: ContextRequest) -> Conversation | None:
    if request.session_key and not request.conversation_id:
        return await of_session(sql, owner.id, request.session_key)
    wanted = request.conversation_id or default_conversation_id(owner.id)
    conversation = await CONVERSATIONS.get(sql, wanted)
    if conversation.agent_id != owner.id:
        raise NotFound(f"Conversation {wanted} not found for agent {owner.id}.")
    return conversation


async def _bootstrap_files(
    found: tuple[BootstrapFile, ...], agent: Agent, own: AgentSettings, request: ContextRequest, session: str
) -> tuple[BootstrapFile, ...]:
    if not found:
        return ()
    shown = bootstrap.visible_to(request, session, found)
    if "bootstrap" in own.hooks:
        texts = {file.name: file.text for file in shown}
        answer = await own.hooks.consult("bootstrap", agent=agent, request=request, files=texts)
        shown = bootstrap.edited(shown, texts if answer is None else answer)
    return bootstrap.fit(shown, own.keys.profile.bootstrap_max_chars, own.keys.profile.bootstrap_total_max_chars)
