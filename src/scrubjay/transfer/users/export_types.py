"""The type of a user's export."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Required, TypedDict

from scrubjay.domain.records import Json


class UserDataJson(TypedDict, total=False):
    """The lists hold the records as they are stored."""

    id: Required[str]
    name: str | None
    timezone: str | None
    created_at: datetime | None
    updated_at: datetime | None
    conversations: Sequence[Json]
    blocks: Sequence[Json]
    passages: Sequence[Json]
    facts: Sequence[Json]
    files: Sequence[Json]
    attachments: Sequence[Json]
    usage: Sequence[Json]
    group_messages: Sequence[Any]
    waiting_lines: Sequence[Any]
    identities: Sequence[Json]
    schedules: Sequence[Json]
    schedule_runs: Sequence[Json]
    deliveries: Sequence[Json]
    pairings: Sequence[Json]
    access_tokens: Sequence[Json]


class UserExportJson(UserDataJson):
    linked_users: Sequence[UserDataJson]
