"""The approval requests that wait. They are answered by sending a message."""

from collections.abc import Sequence
from datetime import datetime

from scrubjay.api.routes.letta.agent_states import IDS_PER_QUERY
from scrubjay.api.routing import Call, Router
from scrubjay.domain.conversations import Conversation, PendingApproval
from scrubjay.domain.messages import Message
from scrubjay.letta.message_types import ApprovalRequestMessageJson
from scrubjay.letta.messages import approval_request_json
from scrubjay.store import conversations
from scrubjay.store.messages import MESSAGES
from scrubjay.store.paging import Page
from scrubjay.store.sql import batches

router = Router("/v1/approvals")


class ApprovalJson(ApprovalRequestMessageJson):
    speaker_id: str
    audience: str
    conversation_id: str
    user_id: str | None
    client_tool_call_ids: Sequence[str]
    created_at: datetime
    expires_at: datetime | None


def _request_json(asked: Message, conversation: Conversation, pending: PendingApproval) -> ApprovalJson:
    request = approval_request_json(asked)
    assert request, "a conversation waits only on a message that has such calls"
    return {
        **request,
        "agent_id": conversation.agent_id,
        "speaker_id": asked.agent_id,
        "audience": conversation.scope.audience or "owner",
        "conversation_id": conversation.id,
        "user_id": conversation.scope.user_id,
        "run_id": pending.run_id,
        "client_tool_call_ids": asked.client_calls,
        "created_at": asked.created_at,
        "expires_at": pending.expires_at,
    }


@router.get(users=True)
async def list_approvals(call: Call, page: Page, agent_id: str | None = None) -> list[ApprovalJson]:
    """The requests that wait now, newest first. One that has been answered still serves as a cursor."""
    found = await MESSAGES.page(call.store, page, conversations.waiting_requests(call.store, agent_id, call.audience))
    shown = []
    for some in batches(found, IDS_PER_QUERY):
        asked = {message.id: message for message in some}
        paused = await conversations.paused_on(call.store, list(asked))
        waits = {each.pending.message_id: (each, each.pending) for each in paused if each.pending}
        shown += [_request_json(message, *waits[id]) for id, message in asked.items() if id in waits]
    return shown
