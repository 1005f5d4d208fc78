"""Conversations as clients send and see them."""

from collections.abc import Sequence
from datetime import datetime
from typing import TypedDict

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from scrubjay.domain.conversations import Conversation
from scrubjay.domain.prompts import ModelSettings
from scrubjay.domain.records import Json, Value, now
from scrubjay.letta.fields import Name, Names, Positive, given, in_utc
from scrubjay.letta.message_types import ApprovalRequestMessageJson
from scrubjay.letta.model_settings import SettingsInput, settings_json
from scrubjay.letta.model_types import ModelSettingsJson


class ConversationFields(Value, kw_only=True, frozen=True):
    """Null leaves a text as it is. It clears a choice of model, so that the agent's own setting holds again."""

    summary: str | None = None
    description: str | None = None
    model: Name | UnsetType | None = UNSET
    model_settings: SettingsInput | UnsetType | None = UNSET
    context_window_limit: Positive | UnsetType | None = UNSET
    hidden: bool | None = None
    archived: bool | None = None
    last_message_at: datetime | None = None

    def applied_to(self, conversation: Conversation, agent_settings: ModelSettings) -> Conversation:
        sent: Json = {
            "model": self.model,
            "context_window": self.context_window_limit,
            "model_settings": self.model_settings,
        }
        changes = {name: value for name, value in sent.items() if value is not UNSET}
        changes |= given(self, "summary", "description", "hidden")
        if isinstance(self.model_settings, SettingsInput):
            changes["model_settings"] = self.model_settings.over(conversation.model_settings or agent_settings)
        if self.archived is not None:
            changes["archived_at"] = (conversation.archived_at or now()) if self.archived else None
        if self.last_message_at:
            changes["last_message_at"] = in_utc("last_message_at", self.last_message_at)
        return replace(conversation, **changes)


class ConversationCreate(ConversationFields, kw_only=True, frozen=True):
    isolated_block_labels: Names | None = None
    session_key: Name | None = None
    user_id: str | None = None


class ConversationJson(TypedDict):
    id: str
    agent_id: str
    summary: str | None
    description: str | None
    model: str | None
    isolated_block_ids: Sequence[str]
    hidden: bool
    archived_at: datetime | None
    last_message_at: datetime | None
    created_at: datetime
    session_key: str | None
    stack: Sequence[str]
    title: str | None
    is_default: bool
    user_id: str | None
    audience: str
    model_settings: ModelSettingsJson | None
    context_window_limit: int | None
    in_context_message_ids: Sequence[str]
    archived: bool
    updated_at: datetime
    created_by_id: str | None
    last_updated_by_id: str | None
    active_agent_id: str
    pending_approval: ApprovalRequestMessageJson | None


def conversation_json(
    conversation: Conversation,
    message_ids: Sequence[str],
    approval_request: ApprovalRequestMessageJson | None,
    title: str | None,
) -> ConversationJson:
    return {
        "id": conversation.id,
        "agent_id": conversation.agent_id,
        "summary": conversation.summary,
        "description": conversation.description,
        "model": conversation.model,
        "isolated_block_ids": conversation.isolated_block_ids,
        "hidden": conversation.hidden,
        "archived_at": conversation.archived_at,
        "last_message_at": conversation.last_message_at,
        "created_at": conversation.created_at,
        "session_key": conversation.session_key,
        "stack": conversation.stack,
        "title": title,
        "is_default": conversation.is_default,
        "user_id": conversation.scope.user_id,
        "audience": conversation.audience or "owner",
        "model_settings": settings_json(conversation.model_settings) if conversation.model_settings else None,
        "context_window_limit": conversation.context_window,
        "in_context_message_ids": message_ids,
        "archived": conversation.archived_at is not None,
        "updated_at": conversation.updated_at or conversation.created_at,
        "created_by_id": None,
        "last_updated_by_id": None,
        "active_agent_id": conversation.speaker_id,
        "pending_approval": approval_request,
    }
