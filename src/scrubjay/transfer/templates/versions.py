"""Keeps a template's versions, and brings the agents that were made from it up to date."""

from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from scrubjay.agents.lifecycle import update_agent
from scrubjay.domain.agents import Agent, base_tool_names
from scrubjay.domain.blocks import Block
from scrubjay.domain.files import FILE_TOOLS
from scrubjay.domain.records import Json, new_id, now
from scrubjay.domain.templates import WORKING_COPY, Template, TemplateVersion, filled
from scrubjay.memory.files import folders
from scrubjay.store import blocks, files, templates, tools
from scrubjay.store.agents import AGENTS
from scrubjay.store.sql import Tx
from scrubjay.store.templates import TEMPLATES, VERSIONS, TemplateAgent
from scrubjay.transfer.agent_file.document import Document, Extension, secret_values
from scrubjay.transfer.bundle import Bundle, BundledAgent
from scrubjay.transfer.importer import Importer

AUTHOR = "template"  # recorded in block versions
_HISTORY_FIELDS = (
    *("created_at", "updated_at", "messages", "in_context_message_ids", "archive_id", "last_run"),
    *("version", "versions", "turns_counter"),
)
_CREDENTIAL_FIELDS = ("token", "auth_token", "custom_headers")
_MIGRATED = (
    *("agent_type", "system", "model", "model_settings", "context_window", "embedding", "embedding_chunk_size"),
    *("compaction", "tool_rules", "message_buffer_autoclear", "max_files_open", "per_file_view_window_char_limit"),
    "profile",
)


@dataclass(frozen=True, slots=True)
class MigrationOptions:
    keep_values: bool
    keep_other_blocks: bool
    keep_secrets: bool
    keep_other_folders: bool


def _template_entry(entry: Json) -> Json:
    kept = {key: value for key, value in entry.items() if key not in (*_HISTORY_FIELDS, *_CREDENTIAL_FIELDS)}
    for key in kept.keys() & {"secrets", "tool_exec_environment_variables"}:
        secrets = secret_values(kept[key])
        kept[key] = dict.fromkeys(secrets, "") if isinstance(secrets, dict) else None
    if isinstance(command := kept.get("stdio_config"), dict):
        kept["stdio_config"] = command | {"env": None}
    return kept


def as_template(document: Document) -> Json:
    """The agent file without histories, dates, passages, identities, scopes and the values of secrets."""
    lists: Json = msgspec.structs.asdict(replace(document, scrubjay=Extension()))
    return {name: list(map(_template_entry, entries)) for name, entries in lists.items() if isinstance(entries, list)}


async def set_working_copy(tx: Tx, template: Template, document: Json) -> None:
    working = await templates.numbered(tx, template, WORKING_COPY)
    await VERSIONS.update(tx, replace(working, document=document, updated_at=now()))
    await TEMPLATES.update(tx, replace(template, updated_at=now()))


async def save_version(tx: Tx, template: Template, message: str | None) -> tuple[Template, TemplateVersion]:
    """Freezes the working copy of a locked template."""
    document = (await templates.numbered(tx, template, WORKING_COPY)).document
    template = replace(template, latest=template.latest + 1, updated_at=now())
    version = TemplateVersion(
        id=new_id("template"), template_id=template.id, version=template.latest, document=document, message=message
    )
    await VERSIONS.insert(tx, version)
    await TEMPLATES.update(tx, template)
    return template, version


async def migrate(
    tx: Tx, importer: Importer, bundle: Bundle, version: TemplateVersion, options: MigrationOptions
) -> None:
    """Updates the template's agents to this version. Their names, tags and histories stay as they are."""
    await importer.store_tools(bundle)
    await importer.store_folders(bundle)
    by_id = {block.id: block for block in bundle.blocks}
    for made in await templates.agents_of(tx, version.template_id):
        if made.place < len(bundle.agents):
            member = importer.with_stored_tool_names(bundle.agents[made.place])
            agent = replace(await AGENTS.lock(tx, made.agent_id), template_id=version.id)
            await _settings(tx, importer, agent, member, options)
            # A sleep-time helper gets its manager's blocks before each pass.
            if made.place == 0 or not bundle.groups:
                await _blocks(tx, made, [by_id[id] for id in member.block_ids], options)
            await _folders(tx, agent.id, [importer.ids[id] for id in member.folder_ids], options)


async def _settings(tx: Tx, importer: Importer, agent: Agent, member: BundledAgent, options: MigrationOptions) -> None:
    secrets = member.agent.secrets | (agent.secrets if options.keep_secrets else {})
    agent = replace(agent, **{name: getattr(member.agent, name) for name in _MIGRATED}, secrets=secrets)
    names = [*member.tool_names, *(base_tool_names(agent) if member.base_tools else ())]
    names += FILE_TOOLS if await files.folders_of(tx, agent.id) else ()
    named = [tool.id for tool in (await tools.by_names(tx, names)).values()]
    # Attached afresh, so that the rules which come with a tool are added again.
    await update_agent(tx, agent, tool_ids=[])
    own = [importer.ids[id] for id in member.tool_ids if id in importer.ids]
    await update_agent(tx, agent, tool_ids=[*named, *own], base_rules=member.base_rules)


async def _blocks(tx: Tx, made: TemplateAgent, wanted: list[Block], options: MigrationOptions) -> None:
    attached = {block.label: block for block in await blocks.of_agent(tx, made.agent_id)}
    for block in wanted:
        value = filled(block.value, made.variables)
        if (present := attached.pop(block.label, None)) is None:
            new = replace(block, id=new_id("block"), value=value)
            await blocks.insert(tx, new, AUTHOR)
            await blocks.attach(tx, made.agent_id, new)
            continue
        old = await blocks.BLOCKS.lock(tx, present.id)
        kept = options.keep_values or old.preserve_on_migration or block.preserve_on_migration
        settings = {name: getattr(block, name) for name in ("description", "limit", "read_only")}
        await blocks.update(tx, old, replace(old, **settings, value=old.value if kept else value), AUTHOR)
    for block in () if options.keep_other_blocks else attached.values():
        await blocks.detach(tx, made.agent_id, block.id)


async def _folders(tx: Tx, agent_id: str, wanted: list[str], options: MigrationOptions) -> None:
    for folder_id in wanted:
        await folders.attach_folder(tx, agent_id, folder_id)
    for folder in () if options.keep_other_folders else await files.folders_of(tx, agent_id):
        if folder.id not in wanted:
            await folders.detach_folder(tx, agent_id, folder.id)
