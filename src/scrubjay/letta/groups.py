"""Groups in Letta's shape."""

from collections.abc import Sequence
from typing import TypedDict

from scrubjay.domain.groups import Group


class GroupJson(TypedDict):
    id: str
    agent_ids: Sequence[str]
    description: str
    last_processed_message_id: str | None
    manager_type: str
    manager_agent_id: str | None
    shared_block_ids: Sequence[str]
    max_turns: int | None
    sleeptime_agent_frequency: int | None
    turns_counter: int | None


def group_json(group: Group) -> GroupJson:
    return {
        "id": group.id,
        "agent_ids": group.agent_ids,
        "description": group.description,
        "last_processed_message_id": group.last_processed_message_id,
        "manager_type": group.kind,
        "manager_agent_id": group.manager_id,
        "shared_block_ids": group.shared_block_ids,
        "max_turns": group.max_turns,
        "sleeptime_agent_frequency": group.frequency if group.manager_id else None,
        "turns_counter": group.turns if group.manager_id else None,
    }
