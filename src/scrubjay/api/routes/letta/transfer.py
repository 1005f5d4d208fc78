"""Export and import. The parts that do the work are imported on first use, which keeps start-up short."""

from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta
from starlette.responses import Response, StreamingResponse

from scrubjay.api.forms import read_form
from scrubjay.api.lookup import conversation_of
from scrubjay.api.responses import JSON, Content, Form
from scrubjay.api.routing import Call, Router, convert
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.pacing import import_in_thread
from scrubjay.domain.records import Json, Value
from scrubjay.domain.text import clean, parse_json
from scrubjay.letta.fields import Name
from scrubjay.store.agents import AGENTS
from scrubjay.transfer.agent_file.document import Document, with_extras
from scrubjay.transfer.options import AgentImportResult, ChatImportResult, ImportOptions

if TYPE_CHECKING:
    from scrubjay.transfer.service import Transfer

router = Router("/v1")

_MAX_FILE_BYTES = 256 << 20
_OLDER_NAMES = {
    "override_name": "name",
    "override_model_handle": "model",
    "override_embedding_handle": "embedding",
    "env_vars_json": "secrets",
}


AgentFile = Annotated[Response, Content(JSON, Document)]


async def transfer_for(call: Call) -> "Transfer":
    await import_in_thread("scrubjay.transfer.service")
    return call.node.transfer(call.store, call.caller.name, admin=call.caller.admin)


class ExportBody(Value, frozen=True):
    conversation_id: str | None = None
    scrub_messages: bool = False


class Records(Value, frozen=True):
    document: Document
    model: Name | None = None
    embedding: Name | None = None
    model_map: dict[str, Name] = {}
    dry_run: bool = False


class Chats(Value, frozen=True):
    conversations: Annotated[list[Any], Meta(max_length=1000)]
    dry_run: bool = False


@router.get("/agents/{agent_id}/export")
async def export_agent(
    call: Call,
    agent_id: str,
    conversation_id: str | None = None,
    scrub_messages: bool = False,
    use_legacy_format: bool = False,
) -> AgentFile:
    """The agent file: settings, memory, tools, files, passages and whole histories, but no secret's value."""
    if use_legacy_format:
        raise Invalid("The single-agent layout is read, but not written. Leave out use_legacy_format.")
    agent = await AGENTS.get(call.store, agent_id)
    only = await conversation_of(call, conversation_id, agent_id) if conversation_id else None
    chunks = await (await transfer_for(call)).export_agent(agent, only, scrub_messages)
    return StreamingResponse(chunks, media_type="application/json")


@router.post("/agents/{agent_id}/export", reads=True)
async def export_agent_by_post(call: Call, agent_id: str, body: ExportBody) -> AgentFile:
    return await export_agent(call, agent_id, body.conversation_id, body.scrub_messages)


def _import_options(call: Call, given: dict[str, str]) -> ImportOptions:
    fields: Json = {new: given[old] for old, new in _OLDER_NAMES.items() if old in given} | given
    if header := call.request.headers.get("x-override-embedding-model"):
        fields.setdefault("embedding", clean(header))
    for name in fields.keys() & {"secrets", "model_map"}:
        try:
            fields[name] = parse_json(fields[name])
        except Malformed:
            raise Invalid(f"The field `{name}` must be a JSON object.") from None
    return convert(fields, ImportOptions, "form")


@router.post("/agents/import", max_body=_MAX_FILE_BYTES, takes=Form(ImportOptions))
async def import_agents(call: Call) -> AgentImportResult:
    """Takes a multipart form whose field `file` is an agent file. Returns `agent_ids` and `warnings`."""
    async with read_form(call.request) as (upload, fields):
        if upload is None:
            raise Malformed("Send a multipart form whose field `file` is the agent file.")
        return await (await transfer_for(call)).import_agents(upload.file, _import_options(call, fields))


@router.post("/import", admin=True, max_body=_MAX_FILE_BYTES)
async def import_records(call: Call, body: Records) -> AgentImportResult:
    """Stores another server's records under their own ids, unless they are here already.

    `document` is laid out like an agent file, and may refer to what earlier requests brought.
    """
    options = ImportOptions(
        model=body.model,
        embedding=body.embedding,
        model_map=body.model_map,
        dry_run=body.dry_run,
        append_copy_suffix=False,
        trust=True,
    )
    return await (await transfer_for(call)).import_records(with_extras(body.document), options)


@router.post("/agents/{agent_id}/import-chats", users=True, max_body=_MAX_FILE_BYTES, unparsed=[("conversations",)])
async def import_chats(call: Call, agent_id: str, body: Chats) -> ChatImportResult:
    """Takes items of a ChatGPT or Claude `conversations.json`. They become searchable, and stay out of the context."""
    transfer = await transfer_for(call)
    return await transfer.import_chats(call.scope(agent_id), body.conversations, body.dry_run)
