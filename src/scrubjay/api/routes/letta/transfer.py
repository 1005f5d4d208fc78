"""Export and import. The parts that do the work are imported on first use, which keeps start-up short."""

import asyncio
from typing import Annotated

import msgspec
from msgspec import Meta
from starlette.datastructures import UploadFile
from starlette.responses import Response

from scrubjay.api.lookup import conversation_of
from scrubjay.api.routing import Call, Router, convert
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.records import Json, Value
from scrubjay.domain.text import clean, parse_json
from scrubjay.letta.fields import Name
from scrubjay.store.agents import AGENTS
from scrubjay.store.sql import Tx
from scrubjay.transfer.agent_file.document import Document, parse_file, with_extras

router = Router("/v1")

LARGEST_FILE = 256 << 20
_OLDER_NAMES = {
    "override_name": "name",
    "override_model_handle": "model",
    "override_embedding_handle": "embedding",
    "env_vars_json": "secrets",
}


class ImportForm(Value, frozen=True):
    name: Name | None = None
    append_copy_suffix: bool = True
    model: Name | None = None
    embedding: Name | None = None
    model_map: dict[str, Name] = {}
    secrets: dict[str, str] = {}
    override_existing_tools: bool = False
    strip_messages: bool = False
    project_id: Name | None = None
    trust: bool = False
    dry_run: bool = False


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
    conversations: Annotated[list[Json], Meta(max_length=1000)]
    dry_run: bool = False


@router.get("/agents/{agent_id}/export")
async def export_agent(
    call: Call,
    agent_id: str,
    conversation_id: str | None = None,
    scrub_messages: bool = False,
    use_legacy_format: bool = False,
) -> Response:
    """The agent file: settings, memory, tools, files, passages and whole histories, but no secret's value."""
    from scrubjay.transfer.agent_file.masking import without_secrets
    from scrubjay.transfer.agent_file.writer import Writer
    from scrubjay.transfer.exporter import gather

    if use_legacy_format:
        raise Invalid("The single-agent layout is read, but not written. Leave out use_legacy_format.")
    agent = await AGENTS.get(call.store, agent_id)
    only = await conversation_of(call.store, conversation_id, agent_id) if conversation_id else None
    if only and only.agent_id != agent_id:
        raise Invalid(f"{conversation_id} is a conversation of another agent.")
    bundle = await gather(call.store, agent, only=only, past=not scrub_messages)
    agents = [member.agent for member in bundle.members]
    document = await without_secrets(call, await Writer(call, bundle).write(), agents, bundle.mcp_servers)
    text = await asyncio.to_thread(lambda: msgspec.json.format(msgspec.json.encode(document)))
    return Response(text, media_type="application/json")


@router.post("/agents/{agent_id}/export", reads=True)
async def export_agent_by_post(call: Call, agent_id: str, body: ExportBody) -> Response:
    return await export_agent(call, agent_id, body.conversation_id, body.scrub_messages)


async def _form(call: Call) -> tuple[bytes, ImportForm]:
    try:
        form = await call.request.form(max_files=1, max_fields=20)
    except (ValueError, LookupError) as error:
        raise Malformed(f"The multipart form can't be read: {error}") from None
    try:
        if not isinstance(upload := form.get("file"), UploadFile):
            raise Malformed("Send a multipart form whose field `file` is the agent file.")
        given = {name: clean(value) for name, value in form.items() if isinstance(value, str) and value}
        fields: Json = {new: given[old] for old, new in _OLDER_NAMES.items() if old in given} | given
        if header := call.request.headers.get("x-override-embedding-model"):
            fields.setdefault("embedding", clean(header))
        for name in fields.keys() & {"secrets", "model_map"}:
            try:
                fields[name] = parse_json(fields[name])
            except Malformed:
                raise Invalid(f"The field `{name}` must be a JSON object.") from None
        return await upload.read(), convert(fields, ImportForm, "form")
    finally:
        await form.close()


@router.post("/agents/import", max_body=LARGEST_FILE)
async def import_agents(call: Call) -> Json:
    """Takes a multipart form whose field `file` is an agent file. Returns `agent_ids` and `warnings`."""
    from scrubjay.transfer.agent_file.reader import Choices
    from scrubjay.transfer.service import import_document

    raw, form = await _form(call)
    document = await asyncio.to_thread(parse_file, raw)
    choices = Choices(
        name=form.name,
        suffix="_copy" if form.append_copy_suffix else "",
        model=form.model,
        embedding=form.embedding,
        model_map=form.model_map,
        secrets=form.secrets,
        project_id=form.project_id,
        strip_messages=form.strip_messages,
        trust=form.trust,
    )
    overwrite = form.override_existing_tools
    return await import_document(call, document, choices, overwrite_tools=overwrite, dry_run=form.dry_run)


@router.post("/import", admin=True, max_body=LARGEST_FILE)
async def import_records(call: Call, body: Records) -> Json:
    """Stores another server's records under their own ids, unless they are here already.

    `document` is laid out like an agent file, and may refer to what earlier requests brought.
    """
    from scrubjay.transfer.agent_file.reader import Choices
    from scrubjay.transfer.service import import_document

    choices = Choices(model=body.model, embedding=body.embedding, model_map=body.model_map, keep_ids=True, trust=True)
    return await import_document(call, with_extras(body.document), choices, dry_run=body.dry_run)


@router.post("/agents/{agent_id}/import-chats", max_body=LARGEST_FILE)
async def import_chats(call: Call, agent_id: str, body: Chats) -> Json:
    """Takes items of a ChatGPT or Claude `conversations.json`. They become searchable, and stay out of the context."""
    from scrubjay.transfer.chats import read_chat
    from scrubjay.transfer.histories import store_histories

    await AGENTS.get(call.store, agent_id)
    read = await asyncio.to_thread(lambda: [read_chat(entry, agent_id) for entry in body.conversations])
    histories = [history for history in read if history]

    async def work(tx: Tx) -> int:
        added, _ = await store_histories(tx, histories)
        return added

    return {
        "conversations": len(histories),
        "messages": sum(len(history.messages) for history in histories),
        "new_messages": 0 if body.dry_run else await call.store.write(work),
    }
