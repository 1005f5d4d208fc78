"""The tools that an agent holds."""

from msgspec import Struct

from scrubjay.agents.tools import require_approval, set_attached
from scrubjay.api.routes.letta.agent_states import agent_json
from scrubjay.api.routing import Call, Router
from scrubjay.context.policy import SHELL
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Forbidden, Malformed, NotFound
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import ContextRequest
from scrubjay.letta.agents import AgentJson
from scrubjay.letta.fields import AgentId, ToolId
from scrubjay.letta.tools import ToolJson, ToolResultJson, ToolRun, result_json, tool_json
from scrubjay.store import tools as tool_store
from scrubjay.store.agents import AGENTS
from scrubjay.store.paging import Page
from scrubjay.store.tools import TOOLS
from scrubjay.tools.direct import run_directly
from scrubjay.tools.runnable import Invocation

router = Router("/v1/agents/{agent_id}/tools")


class Approval(Struct):
    requires_approval: bool | None = None


async def _answer(call: Call, agent: Agent) -> AgentJson | None:
    return None if call.from_sdk else await agent_json(call, agent)


@router.get(users=True)
async def list_agent_tools(call: Call, agent_id: AgentId, page: Page) -> list[ToolJson]:
    await AGENTS.get(call.store, agent_id)
    return [tool_json(tool) for tool in await TOOLS.page(call.store, page, tool_store.held_by(agent_id))]


@router.patch("/attach/{tool_id}")
async def attach_tool(call: Call, agent_id: AgentId, tool_id: ToolId) -> AgentJson | None:
    return await _answer(call, await call.store.write(lambda tx: set_attached(tx, agent_id, tool_id, True)))


@router.patch("/detach/{tool_id}")
async def detach_tool(call: Call, agent_id: AgentId, tool_id: ToolId) -> AgentJson | None:
    return await _answer(call, await call.store.write(lambda tx: set_attached(tx, agent_id, tool_id, False)))


@router.patch("/approval/{tool_name}")
async def update_approval(
    call: Call, agent_id: AgentId, tool_name: str, body: Approval, requires_approval: bool | None = None
) -> AgentJson | None:
    wanted = requires_approval if body.requires_approval is None else body.requires_approval
    if wanted is None:
        raise Malformed("requires_approval is required.")

    return await _answer(call, await call.store.write(lambda tx: require_approval(tx, agent_id, tool_name, wanted)))


@router.post("/{tool_name}/run", users=True)
async def run_agent_tool(call: Call, agent_id: AgentId, tool_name: str, body: ToolRun) -> ToolResultJson:
    """Runs one of the agent's tools with its memory, secrets and workspace, and no model."""
    await AGENTS.get(call.store, agent_id)
    request = ContextRequest(agent=agent_id, project=call.store.project, audience=call.audience)
    ctx = await call.node.contexts.build(call.store, request, need_model=False)
    tool = next((tool for tool in ctx.tools if tool.name == tool_name), None)
    if tool is None and tool_name in ctx.removed_tools:
        raise Forbidden(f"The config's tool policy denies {tool_name} to this agent.")
    if tool is None:
        raise NotFound(f"The agent has no tool named {tool_name!r}.")
    if tool_name in ("run_code", SHELL):
        call.node.toolbox.check_may_add_code(call.caller.admin)
    invocation = Invocation(
        new_id("call"),
        body.args or {},
        call.store,
        ctx.agent,
        ctx.conversation,
        workspace=ctx.workspace,
        env=ctx.env,
        mask=ctx.mask,
        shared_workspace=ctx.shared_workspace,
        user_timezone=ctx.timezone,
        audience=ctx.scope.audience,
    )
    return result_json(await run_directly(tool, invocation))
