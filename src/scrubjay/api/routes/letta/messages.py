"""Reading and resetting histories."""

from msgspec.structs import replace

from scrubjay.api.lookup import conversation_of, is_stored, lock_conversation
from scrubjay.api.routes.letta.agent_states import agent_json
from scrubjay.api.routes.letta.message_pages import listed, message_page
from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import Invalid
from scrubjay.domain.openings import opening_messages
from scrubjay.domain.records import Value
from scrubjay.domain.scopes import OWNER
from scrubjay.domain.text import clean
from scrubjay.engine.history import reset
from scrubjay.gateway.schedule_log import request_dropped
from scrubjay.letta.agents import AgentJson
from scrubjay.letta.fields import AgentId, ConversationId, MessageId
from scrubjay.letta.memory import OrderBy
from scrubjay.letta.message_types import MessageJson
from scrubjay.letta.messages import MessageType, View, message_json
from scrubjay.letta.system_messages import with_rendered_prompts
from scrubjay.store import attachments, message_pages, messages
from scrubjay.store.agents import AGENTS
from scrubjay.store.conversations import CONVERSATIONS
from scrubjay.store.messages import MESSAGES
from scrubjay.store.paging import MAX_PAGE_ITEMS, Page
from scrubjay.store.sql import Tx

router = Router("/v1")

Types = tuple[MessageType, ...] | None


def _view(types: Types, compactions: bool, handoffs: bool) -> View:
    """Asking for a type of message is enough to get it."""
    return View(
        include_return_message_types=types,
        include_compaction_messages=compactions or "summary_message" in (types or ()),
        include_handoff_messages=handoffs or "event_message" in (types or ()),
    )


@router.get("/agents/{agent_id}/messages", users=True)
async def list_agent_messages(
    call: Call,
    agent_id: AgentId,
    page: Page = Page(limit=100),
    conversation_id: str | None = None,
    group_id: str | None = None,
    use_assistant_message: bool = True,
    assistant_message_tool_name: str = "send_message",
    assistant_message_tool_kwarg: str = "message",
    include_return_message_types: Types = None,
    include_compaction_messages: bool = False,
    include_handoff_messages: bool = False,
    include_image_data: bool = True,
    order_by: OrderBy = "created_at",
) -> list[MessageJson]:
    """Cursors mean earlier and later, `order` picks the end to cut the page from, and the page is oldest first."""
    conversation = await conversation_of(call, conversation_id or "default", agent_id)
    scope = call.scope(agent_id)
    if conversation.agent_id not in (agent_id, scope.agent_id):
        raise CONVERSATIONS.missing(conversation.id)
    if conversation_id:
        sources = message_pages.of_conversation(conversation.id)
    else:
        sources = message_pages.of_scope(scope, all_isolated=call.caller.scope is None)
    view = replace(
        _view(include_return_message_types, include_compaction_messages, include_handoff_messages),
        use_assistant_message=use_assistant_message,
        assistant_message_tool_name=assistant_message_tool_name,
        assistant_message_tool_kwarg=assistant_message_tool_kwarg,
    )
    asked = int(float(clean(call.request.query_params.get("limit") or "0")))  # `page` has it cut to one page
    if page.order == "desc" and asked > page.limit and call.from_sdk and not page.before:
        # The SDK asks for what follows each page, so it gets all that it asked for only by starting at the oldest.
        page = replace(page, order="asc", limit=asked)
        start = await message_pages.before_newest(call.store, sources, listed(call, view, group_id), page)
        page = replace(page, after=start, limit=MAX_PAGE_ITEMS)
    if page.order == "asc":
        return await message_page(call, sources, page, view, group_id=group_id, image_data=include_image_data)
    backwards = replace(page, after=page.before, before=page.after)
    return (await message_page(call, sources, backwards, view, group_id=group_id, image_data=include_image_data))[::-1]


@router.get("/conversations/{conversation_id}/messages", users=True)
async def list_conversation_messages(
    call: Call,
    conversation_id: ConversationId,
    page: Page = Page(limit=100),
    agent_id: str | None = None,
    group_id: str | None = None,
    include_return_message_types: Types = None,
    include_compaction_messages: bool = False,
    include_handoff_messages: bool = False,
    include_image_data: bool = True,
    order_by: OrderBy = "created_at",
) -> list[MessageJson]:
    conversation = await conversation_of(call, conversation_id, agent_id)
    view = _view(include_return_message_types, include_compaction_messages, include_handoff_messages)
    sources = message_pages.of_conversation(conversation.id)
    return await message_page(call, sources, page, view, group_id=group_id, image_data=include_image_data)


@router.get("/messages/", users=True, sdk_iterates=False)
async def list_messages(
    call: Call,
    page: Page = Page(limit=100),
    conversation_id: str | None = None,
    include_return_message_types: Types = None,
) -> list[MessageJson]:
    if conversation_id == "default":
        raise Invalid("Every agent has a default conversation. List /v1/agents/{agent_id}/messages instead.")
    if conversation_id:
        sources = message_pages.of_conversation((await conversation_of(call, conversation_id)).id)
    else:
        sources = message_pages.of_audience(call.store.project, call.audience or OWNER)
    return await message_page(call, sources, page, _view(include_return_message_types, False, False))


@router.get("/messages/{message_id}", users=True)
async def retrieve_message(call: Call, message_id: MessageId) -> list[MessageJson]:
    stored = await attachments.with_images(call.store, [await MESSAGES.get(call.store, message_id)])
    (message,) = await with_rendered_prompts(call.node.directory, call.store, stored)
    return message_json(message, View(include_handoff_messages=True))


class Reset(Value, frozen=True):
    add_default_initial_messages: bool | None = None


@router.patch("/agents/{agent_id}/reset-messages", users=True)
async def reset_messages(
    call: Call, agent_id: AgentId, body: Reset, add_default_initial_messages: bool = False
) -> AgentJson | None:
    agent, own = await AGENTS.get(call.store, agent_id), await conversation_of(call, "default", agent_id)
    reopen = body.add_default_initial_messages or add_default_initial_messages

    async def work(tx: Tx) -> None:
        conversation = await lock_conversation(tx, own)
        pending = conversation.pending
        await reset(tx, own.id)
        if pending:
            await request_dropped(tx, pending.run_id, call.node.gateway.clock())
        if reopen:
            await messages.append(tx, conversation, opening_messages(agent))

    if reopen or await is_stored(call, own):
        await call.store.write(work)
    return None if call.from_sdk and not reopen else await agent_json(call, agent)
