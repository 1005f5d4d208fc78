"""Which folder is an agent's workspace, and which skills it has on disk."""

from collections.abc import Iterable
from pathlib import Path

from scrubjay.context.disk_cache import DiskQuery
from scrubjay.context.skills.selection import SkillsSnapshot
from scrubjay.context.snapshot import AgentSettings, ConfigSnapshot, CurrentConfig
from scrubjay.domain.agents import Agent
from scrubjay.domain.home import scope_folder
from scrubjay.domain.runs import ContextRequest


def disk_query(
    snapshot: ConfigSnapshot, agent: Agent, own: AgentSettings, request: ContextRequest
) -> tuple[DiskQuery, dict[str, str]]:
    """What the turn needs from the disk, and the origins of its workspace and skills."""
    profile = own.keys.profile
    folder, chosen_by = (Path(request.workspace), "the request") if request.workspace else _own(snapshot, agent, own)
    skills, origin = profile.skills, own.keys.origin("skills")
    if not request.allow_skills:
        skills, origin = False, "the request"
    elif skills is None:
        skills = bool(request.workspace)
    query = DiskQuery(folder, not profile.skip_bootstrap, skills, tuple(agent.secrets))
    return query, {"workspace": chosen_by, "skills": origin}


def _own(snapshot: ConfigSnapshot, agent: Agent, own: AgentSettings) -> tuple[Path | None, str]:
    wanted, origin = own.keys.profile.workspace, own.keys.origin("workspace")
    if wanted is False or (wanted is None and own.name is None):
        return None, origin
    is_default = own.name is not None and own.name == snapshot.default_agent
    if isinstance(wanted, str):
        if is_default or "workspace" in own.keys.own:
            return snapshot.config.resolve(wanted), origin
        origin = "built-in default"  # agents don't share the folder that [defaults] names
    return _in_home(snapshot, agent, own.name), origin


def _in_home(snapshot: ConfigSnapshot, agent: Agent, name: str | None) -> Path:
    return snapshot.home / ("workspace" if name and name == snapshot.default_agent else f"workspace-{name or agent.id}")


class Workspaces:
    def __init__(self, current: CurrentConfig) -> None:
        self._current = current

    async def skills(self, agent: Agent | None = None) -> SkillsSnapshot:
        """The agent's skills, or with no agent all that lie outside workspaces."""
        snapshot, query = self._current(), DiskQuery(None, False, True)
        if agent:
            query, _ = disk_query(snapshot, agent, snapshot.of(agent), ContextRequest(agent.id))
        return (await snapshot.disk.read(query)).skills

    def made_for(self, agent: Agent) -> list[Path]:
        """The folders that the server has made for the agent. A link in the place of one is the user's work."""
        snapshot = self._current()
        own = snapshot.of(agent)
        present, _ = _own(snapshot, agent, own)
        # The default agent's folder may be left from another agent, unless this one is using it.
        made = {_in_home(snapshot, agent, None), *{_in_home(snapshot, agent, own.name)} & {present}}
        return [each for each in made if each.parent == snapshot.home and each.is_dir() and not each.is_symlink()]

    def has_named(self, agent: Agent) -> bool:
        """Whether its workspace is a folder that the config or its profile names."""
        snapshot = self._current()
        present, _ = _own(snapshot, agent, snapshot.of(agent))
        return present is not None and present.resolve() in self.named_by([agent])

    def of_scopes(self, scope_ids: Iterable[str]) -> list[Path]:
        """Their folders, which may not exist."""
        home = self._current().home
        return [scope_folder(home, id) for id in scope_ids]

    def named_by(self, agents: Iterable[Agent]) -> list[Path]:
        """The folders that the config or these agents' profiles name, resolved."""
        snapshot, wanted = self._current(), (agent.profile.get("workspace") for agent in agents)
        named = [snapshot.config.resolve(each) for each in wanted if isinstance(each, str)]
        return [folder.resolve() for folder in (*named, *snapshot.workspaces)]

    def invalidate(self, folder: Path) -> None:
        """Has the next build read the folder again."""
        self._current().disk.invalidate(folder)
