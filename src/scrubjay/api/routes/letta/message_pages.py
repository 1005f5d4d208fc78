"""Pages of messages. One stored message is shown as none, one or several, which share its id and are never split."""

from collections.abc import Sequence

from scrubjay.api.auth.access_tokens.message_filter import MessageFilter
from scrubjay.api.routing import Call
from scrubjay.domain.messages import Role
from scrubjay.domain.runs import Step
from scrubjay.letta.message_types import MessageJson
from scrubjay.letta.messages import DEFAULT_VIEW, MessageType, View, message_json
from scrubjay.letta.system_messages import with_rendered_prompts
from scrubjay.store import attachments, message_pages
from scrubjay.store.paging import Page, Where

# The stored roles behind each type; any other comes from an assistant's message.
_ROLES: dict[MessageType, tuple[Role, ...]] = {
    "system_message": ("system",),
    "user_message": ("user", "summary"),
    "tool_return_message": ("tool",),
    "approval_response_message": ("approval",),
    "summary_message": ("summary",),
    "event_message": ("system", "summary"),
}


def listed(call: Call, view: View, group_id: str | None = None, step: Step | None = None) -> Where:
    roles = {role for kind in view.include_return_message_types or () for role in _ROLES.get(kind, ("assistant",))}
    return message_pages.only(call.store, sorted(roles), group_id, step)


async def message_page(
    call: Call,
    sources: Sequence[message_pages.Source],
    page: Page,
    view: View = DEFAULT_VIEW,
    *,
    group_id: str | None = None,
    step: Step | None = None,
    image_data: bool = True,
) -> list[MessageJson]:
    """Reads on past messages that show nothing, because a client takes a short page for the last."""
    shown: list[MessageJson] = []
    token, only = call.caller.token, listed(call, view, group_id, step)
    async for batch in message_pages.walk(call.store, sources, only, page):
        if token:
            visible = MessageFilter(token).messages(batch)
        else:
            visible = await with_rendered_prompts(call.node.directory, call.store, batch)
        for message in visible:
            if image_data:
                (message,) = await attachments.with_images(call.store, [message])
            items = message_json(message, view)
            shown += items if page.order == "asc" else reversed(items)
            if len(shown) >= page.limit:
                return shown
    return shown
