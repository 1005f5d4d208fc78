"""Agents."""

from msgspec.structs import replace

from scrubjay.agents import deletion, lifecycle
from scrubjay.agents.relations import save_relations
from scrubjay.api.lookup import conversation_of
from scrubjay.api.responses import NoticeJson
from scrubjay.api.routes.letta.agent_states import Includes, agent_json, agents_json
from scrubjay.api.routing import Call, Router
from scrubjay.domain.agents import MULTI_AGENT_TOOLS, Agent
from scrubjay.domain.conversations import default_conversation_id
from scrubjay.domain.errors import Invalid
from scrubjay.domain.openings import opening_messages
from scrubjay.domain.records import Value
from scrubjay.domain.runs import StopReason
from scrubjay.engine.conversations import keep_in_context
from scrubjay.letta import system_messages
from scrubjay.letta.agent_input import AgentCreate, AgentFields, AgentUpdate, first_messages
from scrubjay.letta.agents import AgentJson
from scrubjay.letta.fields import AgentId, Names, given
from scrubjay.letta.model_input import model_update
from scrubjay.store import agents as agent_store
from scrubjay.store import identities
from scrubjay.store.agents import AGENTS, AgentFilter, AgentOrder
from scrubjay.store.paging import Page, Where
from scrubjay.store.sql import Sql, Tx

router = Router("/v1/agents")


def _check_profile(call: Call, body: AgentFields, old: Agent | None = None) -> None:
    # Sending back what is stored asks for nothing new, even if only an admin could have set it.
    if body.profile and not (old and old.profile == body.profile):
        if old and (name := call.node.directory.declared_name(old)) and set(body.profile) != {"navigation"}:
            raise Invalid(f"This agent's profile is the table [agents.{name}] of scrubjay.toml. Change it there.")
        call.node.directory.check_profile(body.profile, admin=call.caller.admin)


async def _saved(call: Call, tx: Tx, old: Agent | None, new: Agent, body: AgentFields) -> Agent:
    await save_relations(
        tx,
        call.node.navigator,
        new,
        old,
        call.node.memory.view_limits(new),
        folder_ids=body.source_ids if body.folder_ids is None else body.folder_ids,
        identity_ids=body.identity_ids,
        default_folder=isinstance(body, AgentCreate) and bool(body.include_default_source),
        author=call.caller.name,
    )
    return await AGENTS.get(tx, new.id)


@router.post("/")
async def create_agent(call: Call, body: AgentCreate) -> AgentJson:
    _check_profile(call, body)
    models = await model_update(call.models, body, admin=call.caller.admin)
    agent = body.applied_to(models.applied_to(body.blank(call.caller.name)))
    if not agent.model and not call.node.directory.defaults.model:
        raise Invalid("The agent needs a model. Give a handle from /v1/models, or set one under [defaults].")
    if agent.profile.get("assistant") and not body.timezone:
        agent = replace(agent, timezone=call.node.directory.defaults.timezone)
    await call.node.budgets.check_settings(agent)
    blocks = body.blocks()
    messages = first_messages(body.initial_message_sequence)
    if body.initial_message_sequence is None and agent.uses_heartbeats:
        messages = opening_messages(agent)

    async def work(tx: Tx) -> Agent:
        created = await lifecycle.create_agent(
            tx,
            agent,
            blocks=blocks,
            block_ids=body.block_ids or (),
            tool_names=[*(body.tools or ()), *(MULTI_AGENT_TOOLS if body.include_multi_agent_tools else ())],
            tool_ids=body.tool_ids or (),
            base_tools=body.include_base_tools is not False,
            base_rules=body.include_base_tool_rules,
            messages=messages,
            author=call.caller.name,
        )
        return await _saved(call, tx, None, created, body)

    return await agent_json(call, await call.store.write(work))


class AgentQuery(Value, frozen=True):
    name: str | None = None
    query_text: str | None = None
    tags: Names = ()
    match_all_tags: bool = False
    last_stop_reason: StopReason | None = None
    project_id: str | None = None
    template_id: str | None = None
    base_template_id: str | None = None
    created_by_id: str | None = None
    identity_id: str | None = None
    identifier_keys: Names = ()
    show_hidden_agents: bool = False

    async def where(self, sql: Sql) -> Where:
        wanted = AgentFilter(
            name=self.name,
            name_contains=self.query_text,
            tags=self.tags,
            match_all_tags=self.match_all_tags,
            last_stop_reason=self.last_stop_reason,
            fields=given(self, "project_id", "template_id", "base_template_id") | {"created_by": self.created_by_id},
            with_hidden=self.show_hidden_agents,
        )
        where = await agent_store.where(sql, wanted)
        return await identities.require(sql, where, "agent", self.identity_id, self.identifier_keys)


@router.get("/", users=True)
async def list_agents(
    call: Call,
    page: Page,
    query: AgentQuery,
    includes: Includes,
    order_by: AgentOrder | None = None,
    sort_by: AgentOrder = "created_at",
    ascending: bool = False,
) -> list[AgentJson]:
    page = replace(page, order="asc") if ascending else page
    found = await agent_store.page(call.store, page, await query.where(call.store), order_by or sort_by)
    return await agents_json(call, found, includes.names(call))


@router.get("/count")
async def count_agents(call: Call, query: AgentQuery) -> int:
    return await AGENTS.count(call.store, await query.where(call.store))


@router.get("/{agent_id}", users=True)
async def retrieve_agent(call: Call, agent_id: AgentId, includes: Includes) -> AgentJson:
    return await agent_json(call, await AGENTS.get(call.store, agent_id), includes.names(call))


@router.patch("/{agent_id}")
async def update_agent(call: Call, agent_id: AgentId, body: AgentUpdate) -> AgentJson:
    _check_profile(call, body, seen := await AGENTS.get(call.store, agent_id))
    choice = await model_update(call.models, body, admin=call.caller.admin)
    wanted = body.applied_to(choice.applied_to(seen))
    if (wanted.model, wanted.profile, wanted.compaction) != (seen.model, seen.profile, seen.compaction):
        await call.node.budgets.check_settings(wanted)

    async def work(tx: Tx) -> Agent:
        old = await AGENTS.lock(tx, agent_id)
        new = body.applied_to(choice.applied_to(old))
        new = await lifecycle.update_agent(tx, new, block_ids=body.block_ids, tool_ids=body.tool_ids)
        last_run = (await agent_store.last_runs(tx, [agent_id]))[agent_id]
        if (overridden := body.last_run(last_run)) != last_run:
            agent_store.set_last_run(tx, agent_id, overridden)
        if body.message_ids is not None:
            await keep_in_context(tx, default_conversation_id(agent_id), body.message_ids)
        return await _saved(call, tx, old, new, body)

    return await agent_json(call, await call.store.write(work))


@router.delete("/{agent_id}")
async def delete_agent(call: Call, agent_id: AgentId, purge: bool = False) -> NoticeJson:
    """With `purge`, also the blocks, the archive and the server's workspace that no other agent has."""
    await deletion.delete_agent(call.node.engine, call.node.workspaces, call.store, agent_id, purge=purge)
    return {"message": f"Agent {agent_id} was deleted."}


@router.post("/{agent_id}/recompile", users=True)
@router.post("/{agent_id}/system-prompt/recompile", users=True, name="recompile_system_prompt")
async def recompile_agent(call: Call, agent_id: AgentId, dry_run: bool = False, update_timestamp: bool = False) -> str:
    conversation = await conversation_of(call, "default", agent_id)
    directory = call.node.directory
    return await system_messages.recompile(directory, call.store, conversation, dry_run, restamp=update_timestamp)
