"""Gathers the tools that an agent could have, and keeps those that policy allows."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.context.policy import GROUPS, LOAD_SKILL, SHELL, is_listed, layers_for, refusal
from scrubjay.context.skills.files import Skill
from scrubjay.context.skills.tools import load_skill_tool, shell_tool
from scrubjay.context.snapshot import AgentSettings, ConfigSnapshot
from scrubjay.context.workspace.tools import FileTools
from scrubjay.domain.agents import Agent
from scrubjay.domain.runs import ContextRequest
from scrubjay.domain.tool_rules import ToolRule, has_rule
from scrubjay.store.sql import Sql
from scrubjay.store.tools import held_or_named
from scrubjay.tools.runnable import RunnableTool
from scrubjay.tools.toolbox import Toolbox

ToolSource = Callable[[Agent], Iterable[RunnableTool]]  # asked at every build for more tools of the agent that answers


class ChosenTools(Struct, frozen=True):
    agent: Agent  # with a rule for each tool that must wait for approval
    tools: tuple[RunnableTool, ...]
    removed: dict[str, str]
    warnings: list[str]


class ToolChooser:
    def __init__(self, toolbox: Toolbox, file_tools: FileTools, sources: Sequence[ToolSource]) -> None:
        self._toolbox, self._file_tools, self._sources = toolbox, file_tools, sources

    async def choose(
        self,
        sql: Sql,
        snapshot: ConfigSnapshot,
        agent: Agent,
        own: AgentSettings,
        request: ContextRequest,
        models: Sequence[str],
        workspace: Path | None,
        skills: tuple[Skill, ...],
    ) -> ChosenTools:
        server, policy = snapshot.policy, own.keys.profile.tools
        found = {tool.name: tool for tool in self._file_tools.tools} if workspace else {}
        if skills:
            found[LOAD_SKILL] = load_skill_tool(skills)
        if workspace and own.shell:
            found[SHELL] = shell_tool(self._toolbox, skills)
        stored = await held_or_named(sql, agent.id, policy.granted() | snapshot.granted_to_all)
        found |= {tool.name: self._toolbox.ready(tool) for tool, held in stored if held or tool.name not in found}
        found |= {tool.name: tool for source in self._sources for tool in source(agent)}

        # A tool that an import renamed answers to its first name too, or it would slip past `deny` and `ask`.
        first = {tool.name: tool.original_name for tool, _ in stored if tool.original_name}
        layers = layers_for(server, policy, models, request)
        removed = {name: why for name in found if (why := refusal(layers, name, first.get(name)))} if layers else {}
        tools = tuple(found[name] for name in sorted(found) if name not in removed)

        asked = {tool.name for tool, _ in stored if tool.default_requires_approval}
        asked -= {tool.name for tool, held in stored if held}  # the agent's own rules speak for those
        if patterns := (*server.ask, *policy.ask):
            asked |= {name for name in found if is_listed(name, patterns) or is_listed(first.get(name, name), patterns)}
        absent = [name for name in (*server.add, *policy.add) if name.lower() not in GROUPS and name not in found]
        warnings = [f"tools.add names {name!r}, but this agent can have no such tool." for name in absent]
        return ChosenTools(_with_approval_rules(agent, asked), tools, removed, warnings)


def _with_approval_rules(agent: Agent, names: set[str]) -> Agent:
    rules = [ToolRule("requires_approval", name) for name in sorted(names)]
    rules = [rule for rule in rules if not has_rule(agent.tool_rules, rule.type, rule.tool_name)]
    return replace(agent, tool_rules=(*agent.tool_rules, *rules)) if rules else agent
