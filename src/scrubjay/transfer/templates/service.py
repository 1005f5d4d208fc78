"""Creates and updates templates, and makes agents from them."""

from msgspec.structs import replace

from scrubjay.domain.conversations import Conversation, default_conversation_id
from scrubjay.domain.errors import Conflict, Invalid, Malformed
from scrubjay.domain.records import Json, new_id
from scrubjay.domain.templates import WORKING_COPY, Template, TemplateVersion, filled
from scrubjay.letta.agent_input import first_messages
from scrubjay.letta.templates import (
    AgentsCreate,
    DeploymentJson,
    Rollout,
    RolloutRequest,
    TemplateCreate,
    TemplateSave,
    TemplateUpdate,
)
from scrubjay.store import identities, templates
from scrubjay.store.agents import AGENTS
from scrubjay.store.mcp_servers import MCP_SERVERS
from scrubjay.store.sql import Tx
from scrubjay.store.templates import TEMPLATES, VERSIONS
from scrubjay.transfer.agent_file.agents import blank_secrets
from scrubjay.transfer.agent_file.document import agent_file
from scrubjay.transfer.agent_file.reader import AgentFileReader
from scrubjay.transfer.bundle import Bundle, History
from scrubjay.transfer.exporter import load_bundle
from scrubjay.transfer.service import Transfer
from scrubjay.transfer.templates.rollout import RolloutRunner
from scrubjay.transfer.templates.versions import as_template, read_template, save_version, set_working_copy


async def _store_tools(transfer: Transfer, tx: Tx, read: AgentFileReader, overwrite: bool) -> list[str]:
    """Returns the warnings, except those about blank secrets, which every template has."""
    importer = transfer.importer(tx, overwrite_tools=overwrite, share_folders=True)
    await importer.tools.store(read.bundle)
    expected = {warning for member in read.bundle.agents for warning in blank_secrets(member.agent)}
    return [warning for warning in dict.fromkeys([*read.warnings, *importer.warnings]) if warning not in expected]


async def create(transfer: Transfer, body: TemplateCreate) -> tuple[Template, list[str]]:
    given, made_from = body.agent_file, None
    if body.type == "agent" and body.agent_id:
        agent = await AGENTS.get(transfer.store, body.agent_id)
        bundle = await load_bundle(transfer.store, agent, with_history=False, with_scopes=False)
        written = await transfer.write(bundle)
        agents, made_from = [member.agent for member in bundle.agents], body.agent_id
        # Tools and MCP servers stay unmasked in the store, so that they still match the project's own.
        shared = {name: written[name] for name in ("tools", "mcp_servers")}
        given = await transfer.mask(written, agents, bundle.mcp_servers) | shared
        for id, extras in written["scrubjay"]["extras"].items():  # and so does a profile's webhook
            if "profile" in extras:
                given["scrubjay"]["extras"][id]["profile"] = extras["profile"]
    elif body.type == "agent" or given is None:
        raise Malformed("A template of type `agent` needs an agent_id, and one of type `agent_file` an agent_file.")
    document = as_template(agent_file(given))
    read, id = await read_template(transfer, document, body.trust or body.type == "agent"), new_id("template")
    description = read.bundle.agents[0].agent.description
    template = Template(id=id, name=body.name or id[:17], description=description, made_from=made_from)

    async def work(tx: Tx) -> tuple[Template, list[str]]:
        await templates.insert(tx, template)
        warnings = await _store_tools(transfer, tx, read, body.update_existing_tools)
        working = TemplateVersion(id=new_id("template"), template_id=id, version=WORKING_COPY, document=document)
        await VERSIONS.insert(tx, working)
        return (await save_version(tx, template, None))[0], warnings

    return await transfer.store.write(work)


async def shown(transfer: Transfer, template: Template, version: TemplateVersion) -> Json:
    """The version's agent file, with secrets masked."""
    agents = await AGENTS.by_ids(transfer.store, filter(None, [template.made_from]))
    return await transfer.mask(version.document, agents.values(), await MCP_SERVERS.all(transfer.store))


async def update(transfer: Transfer, template_id: str, body: TemplateUpdate) -> list[str]:
    document = as_template(agent_file(body.agent_file_json))
    read = await read_template(transfer, document, body.trust)

    async def work(tx: Tx) -> list[str]:
        template = await TEMPLATES.lock(tx, template_id)
        working, latest = [await templates.numbered(tx, template, n) for n in (WORKING_COPY, template.latest)]
        if body.save_existing_changes and working.document != latest.document:
            template, _ = await save_version(tx, template, "Saved before an update.")
        warnings = await _store_tools(transfer, tx, read, body.update_existing_tools)
        await set_working_copy(tx, template, document)
        return warnings

    return await transfer.store.write(work)


async def roll_back(transfer: Transfer, version: TemplateVersion) -> None:
    async def work(tx: Tx) -> None:
        await set_working_copy(tx, await TEMPLATES.lock(tx, version.template_id), version.document)

    await transfer.store.write(work)


async def roll_out(transfer: Transfer, version: TemplateVersion, request: RolloutRequest) -> Rollout:
    if version.version == WORKING_COPY and not request.dry_run:
        raise Invalid("The working copy can only be tried with dry_run. Save it, and roll that version out.")
    runner = RolloutRunner(transfer, version, (await read_template(transfer, version.document)).bundle, request)
    if not request.dry_run:
        await transfer.store.write(runner.prepare)
    return await runner.run()


async def save(transfer: Transfer, template: Template, body: TemplateSave) -> tuple[Template, Rollout | None]:
    """A dry run saves nothing."""
    if not body.migrate_agents and (body.dry_run or body.tags):
        raise Invalid("dry_run and tags are for a rollout, so they need migrate_agents.")
    working = await templates.numbered(transfer.store, template, WORKING_COPY)
    if body.dry_run:
        return template, await roll_out(transfer, working, body)
    bundle = (await read_template(transfer, working.document)).bundle if body.migrate_agents else None

    async def work(tx: Tx) -> tuple[Template, RolloutRunner | None]:
        saved, version = await save_version(tx, await TEMPLATES.lock(tx, template.id), body.message)
        if version.document != working.document:
            raise Conflict("The template was changed meanwhile. Try again.")
        if runner := RolloutRunner(transfer, version, bundle, body) if bundle else None:
            await runner.prepare(tx)
        return saved, runner

    saved, runner = await transfer.store.write(work)
    return saved, await runner.run() if runner else None


def _personalise(bundle: Bundle, version: TemplateVersion, body: AgentsCreate, deployment_id: str) -> None:
    origin = {"template_id": version.id, "base_template_id": version.template_id}
    bundle.blocks[:] = [
        replace(block, **origin, value=filled(block.value, body.memory_variables), deployment_id=deployment_id)
        for block in bundle.blocks
    ]
    name = body.agent_name or f"{bundle.agents[0].agent.name[:400]}-{deployment_id[-8:]}"
    for index, member in enumerate(bundle.agents):
        agent = replace(
            member.agent,
            **origin,
            name=f"{name}-{member.agent.name}"[:500] if index else name,
            tags=(*member.agent.tags, *body.tags),
            secrets=member.agent.secrets | body.tool_variables,
        )
        bundle.agents[index] = replace(member, agent=agent)
    if body.initial_message_sequence is not None:
        first, id = first_messages(body.initial_message_sequence), bundle.agents[0].agent.id
        own = Conversation(id=default_conversation_id(id), agent_id=id)
        bundle.histories[:] = [History(own, first, frozenset(message.id for message in first))]


async def make_agents(transfer: Transfer, version: TemplateVersion, body: AgentsCreate) -> DeploymentJson:
    bundle, deployment_id = (await read_template(transfer, version.document)).bundle, new_id("deployment")
    _personalise(bundle, version, body, deployment_id)
    ids = [member.agent.id for member in bundle.agents]

    async def work(tx: Tx) -> None:
        await transfer.importer(tx, share_folders=True).store_bundle(bundle)
        for index, id in enumerate(ids):
            await identities.put_for_agent(tx, id, body.identity_ids)
            await templates.add_agent(tx, version.template_id, id, index, body.memory_variables)

    await transfer.store.write(work)
    return {"agent_ids": ids, "deployment_id": deployment_id, "group_id": next((g.id for g in bundle.groups), None)}
