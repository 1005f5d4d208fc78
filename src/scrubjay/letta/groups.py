"""Groups in Letta's shape."""

from scrubjay.domain.groups import Group
from scrubjay.domain.records import Json, fields_of


def group_json(group: Group) -> Json:
    return {
        **fields_of(group, "id", "agent_ids", "description", "last_processed_message_id"),
        "manager_type": group.kind,
        "manager_agent_id": group.manager_id,
        **fields_of(group, "shared_block_ids", "max_turns"),
        "sleeptime_agent_frequency": group.frequency if group.manager_id else None,
        "turns_counter": group.turns if group.manager_id else None,
    }
