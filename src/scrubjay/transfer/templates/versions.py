"""Keeps a template's versions."""

import msgspec
from msgspec.structs import replace

from scrubjay.domain.records import Json, new_id, now
from scrubjay.domain.templates import WORKING_COPY, Template, TemplateVersion
from scrubjay.store import templates
from scrubjay.store.sql import Tx
from scrubjay.store.templates import TEMPLATES, VERSIONS
from scrubjay.transfer.agent_file.document import Document, Extension, agent_file, secret_values
from scrubjay.transfer.agent_file.reader import AgentFileReader
from scrubjay.transfer.options import ImportOptions
from scrubjay.transfer.service import Transfer

_HISTORY_FIELDS = (
    *("created_at", "updated_at", "messages", "in_context_message_ids", "archive_id", "last_run"),
    *("version", "versions", "turns_counter"),
)
_CREDENTIAL_FIELDS = ("token", "auth_token", "custom_headers")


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


async def read_template(transfer: Transfer, document: Json, trust: bool = True) -> AgentFileReader:
    """A stored template was checked when it came in, so it is trusted."""
    return await transfer.read(agent_file(document), ImportOptions(append_copy_suffix=False, trust=trust))
