"""Groups in Letta's shape."""

from scrubjay.domain.groups import Group
from scrubjay.domain.records import Json


def group_json(group: Group) -> Json:
    return {
        "id": group.id,
        "manager_type": group.kind,
        "manager_agent_id": group.manager_id,
        "agent_ids": group.agent_ids,
        "description": group.description,
        "shared_block_ids": (),
        "sleeptime_agent_frequency": group.frequency,
        "turns_counter": group.turns,
        "last_processed_message_id": group.last_processed_message_id,
    }
