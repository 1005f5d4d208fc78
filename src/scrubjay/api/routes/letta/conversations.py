"""Conversations. Sending to one and reading its messages have modules of their own."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Literal

from msgspec.structs import replace

from scrubjay.agents import deletion
from scrubjay.api.lookup import conversation_of, lock_conversation
from scrubjay.api.routes.letta.agent_states import IDS_PER_QUERY, approval_requests
from scrubjay.api.routing import Call, Router
from scrubjay.context.conversation_lookup import find_conversation
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Conflict, Invalid
from scrubjay.domain.records import Json, Value, new_id, now
from scrubjay.domain.runs import ContextRequest
from scrubjay.domain.scopes import OWNER
from scrubjay.engine import conversations
from scrubjay.engine.titles import titles_of
from scrubjay.letta import system_messages
from scrubjay.letta.conversations import ConversationCreate, ConversationFields, ConversationJson, conversation_json
from scrubjay.letta.fields import ConversationId
from scrubjay.store import conversations as conversation_store
from scrubjay.store.agents import AGENTS
from scrubjay.store.conversations import CONVERSATIONS, ArchiveStatus
from scrubjay.store.paging import Page, Where
from scrubjay.store.sql import Sql, Tx, batches

router = Router("/v1/conversations")


class ForkBody(Value, frozen=True):
    agent_id: str | None = None
    message_id: str | None = None


class Recompile(Value, frozen=True):
    agent_id: str | None = None
    compaction_settings: Json | None = None


async def conversations_json(sql: Sql, found: Sequence[Conversation]) -> list[ConversationJson]:
    shown = []
    for some in batches(found, IDS_PER_QUERY):
        message_ids = await conversation_store.context_ids(sql, [each.id for each in some])
        requests = await approval_requests(sql, some)
        titles = await titles_of(sql, some)
        shown += [
            conversation_json(each, message_ids[each.id], requests.get(each.id), titles.get(each.id)) for each in some
        ]
    return shown


async def _with_title(call: Call, page: Page, where: Where, order_by: str, text: str) -> list[Conversation]:
    """Titles are not stored, so this reads on until the page is full."""
    if page.before:
        raise Invalid("title_search pages forwards only. Use `after` in place of `before`.")
    found: list[Conversation] = []
    batch = replace(page, limit=IDS_PER_QUERY)
    while len(found) < page.limit and (some := await CONVERSATIONS.page(call.store, batch, deepcopy(where), order_by)):
        titles = await titles_of(call.store, some)
        found += [each for each in some if text.casefold() in titles.get(each.id, "").casefold()]
        batch = replace(batch, after=some[-1].id)
    return found[: page.limit]


async def _shown(call: Call, conversation: Conversation) -> ConversationJson:
    return (await conversations_json(call.store, [conversation]))[0]


async def _checked_model(call: Call, body: ConversationFields, agent_id: str) -> ConversationFields:
    if not isinstance(body.model, str):
        return body
    model = await call.node.models.resolve_chat(call.node.model_names.model_for(body.model))
    await call.node.budgets.check_settings(await AGENTS.get(call.store, agent_id), model.handle)
    return replace(body, model=model.handle)


@router.post("/", users=True)
async def create_conversation(call: Call, agent_id: str, body: ConversationCreate) -> ConversationJson:
    fields = await _checked_model(call, body, agent_id)

    async def work(tx: Tx) -> Conversation:
        agent = await AGENTS.get(tx, agent_id)
        request = ContextRequest(agent.id, session_key=body.session_key, audience=call.audience)
        audience, taken = await find_conversation(tx, agent.id, request)
        if body.session_key and taken:
            raise Conflict(f"The session key {body.session_key!r} already names the conversation {taken.id}.")
        blank = Conversation(id=new_id("conv"), agent_id=agent.id, audience=audience, session_key=body.session_key)
        created = await conversations.create_conversation(
            tx,
            fields.applied_to(blank, agent.model_settings),
            isolated_labels=body.isolated_block_labels or (),
            author=call.caller.name,
        )
        await system_messages.take_snapshot(call.node.directory, tx, created)
        return created

    return await _shown(call, await call.store.write(work))


@router.get("/", users=True, sdk_iterates=False)
async def list_conversations(
    call: Call,
    page: Page,
    agent_id: str | None = None,
    archive_status: ArchiveStatus = "unarchived",
    summary_search: str | None = None,
    title_search: str | None = None,
    session_key: str | None = None,
    owner_only: bool = False,
    order_by: Literal["created_at", "last_run_completion", "last_message_at"] = "created_at",
) -> list[ConversationJson]:
    """Everybody's, unless a user is named or `owner_only` is set."""
    if owner_only and call.audience:
        raise Invalid("owner_only can't be combined with a user_id.")
    where = conversation_store.where(call.store, agent_id, archive_status, summary_search, session_key)
    if owner_only or call.audience is not None:
        conversation_store.of_audience(call.store, where, call.audience or OWNER)
    column = order_by if order_by == "created_at" else "active_at"
    if title_search:
        return await conversations_json(call.store, await _with_title(call, page, where, column, title_search))
    return await conversations_json(call.store, await CONVERSATIONS.page(call.store, page, where, column))


@router.get("/{conversation_id}", users=True)
async def retrieve_conversation(
    call: Call, conversation_id: ConversationId, agent_id: str | None = None
) -> ConversationJson:
    return await _shown(call, await conversation_of(call, conversation_id, agent_id))


@router.patch("/{conversation_id}", users=True)
async def update_conversation(
    call: Call, conversation_id: ConversationId, body: ConversationFields, agent_id: str | None = None
) -> ConversationJson:
    found = await conversation_of(call, conversation_id, agent_id)
    fields = await _checked_model(call, body, found.agent_id)

    async def work(tx: Tx) -> Conversation:
        old = await lock_conversation(tx, found)
        new = replace(fields.applied_to(old, (await AGENTS.get(tx, old.agent_id)).model_settings), updated_at=now())
        await CONVERSATIONS.update(tx, new)
        return new

    return await _shown(call, await call.store.write(work))


@router.delete("/{conversation_id}", users=True)
async def delete_conversation(call: Call, conversation_id: ConversationId, agent_id: str | None = None) -> None:
    found = await conversation_of(call, conversation_id, agent_id)
    if found.is_default:
        raise Invalid("A default conversation can't be deleted. Reset its messages, or delete the agent or the user.")
    await deletion.delete_conversation(call.node.engine, call.store, found.id)


@router.post("/{conversation_id}/fork", users=True)
async def fork_conversation(
    call: Call,
    conversation_id: ConversationId,
    body: ForkBody,
    agent_id: str | None = None,
    message_id: str | None = None,
    hidden: bool = False,
) -> ConversationJson:
    source = await conversation_of(call, conversation_id, agent_id or body.agent_id)

    async def work(tx: Tx) -> Conversation:
        await lock_conversation(tx, source)
        up_to = message_id or body.message_id
        fork = await conversations.fork_conversation(tx, source.id, up_to=up_to, hidden=hidden, author=call.caller.name)
        await system_messages.take_snapshot(call.node.directory, tx, fork)
        return fork

    return await _shown(call, await call.store.write(work))


@router.post("/{conversation_id}/recompile", users=True)
async def recompile_conversation(
    call: Call, conversation_id: ConversationId, body: Recompile, agent_id: str | None = None, dry_run: bool = False
) -> str:
    if body.compaction_settings:
        raise Invalid("Recompiling compacts nothing. Send compaction_settings to the compact route.")
    conversation = await conversation_of(call, conversation_id, agent_id or body.agent_id)
    return await system_messages.recompile(call.node.directory, call.store, conversation, dry_run)
