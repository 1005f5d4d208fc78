"""Gathers the tools that an agent could have, and keeps those that policy allows."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.context import policy
from scrubjay.context.skills.files import Skill
from scrubjay.context.skills.tools import load_skill_tool, shell_tool
from scrubjay.context.snapshot import AgentSettings, ConfigSnapshot
from scrubjay.context.workspace.tools import FileTools
from scrubjay.domain.agents import Agent
from scrubjay.domain.owner import is_for_owner
from scrubjay.domain.runs import INTERNAL_ENTRIES, ContextRequest
from scrubjay.domain.scopes import OWNER, user_of
from scrubjay.domain.tool_rules import ToolRule, has_rule
from scrubjay.domain.tools import Tool
from scrubjay.store.mcp_servers import MCP_SERVERS
from scrubjay.store.sql import Sql
from scrubjay.store.tools import held_or_named
from scrubjay.tools.builtins.attachments import READ_ATTACHMENT_TOOL
from scrubjay.tools.builtins.user_details import SET_USER_DETAILS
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
        reads_documents: bool,
    ) -> ChosenTools:
        server, own_policy = snapshot.policy, own.keys.profile.tools
        found = {tool.name: tool for tool in self._file_tools.tools} if workspace else {}
        if skills:
            found[policy.LOAD_SKILL] = load_skill_tool(skills)
        if workspace and own.shell:
            found[policy.SHELL] = shell_tool(self._toolbox, skills)
        stored = await held_or_named(sql, agent.id, own_policy.granted() | snapshot.granted_to_all)
        found |= {tool.name: self._toolbox.ready(tool) for tool, held in stored if held or tool.name not in found}
        found |= {tool.name: tool for source in self._sources for tool in source(agent)}
        # Other agents' messages are not the user's words.
        if user_of(request.audience or OWNER) and request.entry not in INTERNAL_ENTRIES:
            found.setdefault(SET_USER_DETAILS.name, SET_USER_DETAILS)
        if reads_documents and found.keys() - {SET_USER_DETAILS.name}:
            found.setdefault(READ_ATTACHMENT_TOOL.name, READ_ATTACHMENT_TOOL)

        # A tool that an import renamed answers to its first name too, or it would slip past `deny` and `ask`.
        first = {tool.name: tool.original_name for tool, _ in stored if tool.original_name}
        layers = policy.layers_for(server, own_policy, models, request)
        removed = {name: why for name in found if layers and (why := policy.refusal(layers, name, first.get(name)))}
        if not is_for_owner(request):
            for name in await _owner_only(sql, request, found, [tool for tool, _ in stored]):
                if why := policy.owner_only_refusal((server, own_policy), request, name):
                    removed.setdefault(name, why)
            found = {name: tool.without_user_id() for name, tool in found.items()}
        tools = tuple(found[name] for name in sorted(found) if name not in removed)
        if tools == (SET_USER_DETAILS,):  # an agent with no tools may have a model that takes none
            tools = ()

        asked = {tool.name for tool, _ in stored if tool.default_requires_approval}
        asked -= {tool.name for tool, held in stored if held}  # the agent's own rules speak for those
        if patterns := (*server.ask, *own_policy.ask):
            asked |= {
                name for name in found for each in {name, first.get(name, name)} if policy.is_listed(each, patterns)
            }
        added = (*server.add, *own_policy.add)
        absent = [name for name in added if name.lower() not in policy.GROUPS and name not in found]
        warnings = [f"tools.add names {name!r}, but this agent can have no such tool." for name in absent]
        return ChosenTools(_with_approval_rules(agent, asked), tools, removed, warnings)


async def _owner_only(
    sql: Sql, request: ContextRequest, found: dict[str, RunnableTool], stored: Sequence[Tool]
) -> list[str]:
    """A stdio MCP server is one unconfined process for everybody, so it could carry anything between them.

    One with a login acts as the person who logged in.
    """
    servers = await MCP_SERVERS.by_ids(sql, list({tool.mcp_server_id for tool in stored if tool.mcp_server_id}))
    local = {id for id, server in servers.items() if server.transport == "stdio" or server.logged_in}
    builtins = (name for name, tool in found.items() if tool.tool_type.startswith("letta_"))
    return [
        *(name for name in builtins if not policy.is_for_others(name, request)),
        *(tool.name for tool in stored if tool.mcp_server_id in local),
    ]


def _with_approval_rules(agent: Agent, names: set[str]) -> Agent:
    rules = [ToolRule("requires_approval", name) for name in sorted(names)]
    rules = [rule for rule in rules if not has_rule(agent.tool_rules, rule.type, rule.tool_name)]
    return replace(agent, tool_rules=(*agent.tool_rules, *rules)) if rules else agent
