"""A group links agents that work together."""

from scrubjay.domain.records import Record

# In the `details` of a message to a sleep-time agent: the ids of the messages that it copies.
TRANSCRIPT_OF = "transcript_of"


class Group(Record, kw_only=True, frozen=True):
    kind: str  # Letta's manager type, such as "sleeptime"
    manager_id: str | None = None
    agent_ids: tuple[str, ...] = ()  # the members, without the manager; one may have been deleted since
    description: str = ""
    frequency: int = 5  # the manager's turns from one sleep-time pass to the next
    turns: int = 0  # since the last pass
    unread_run_ids: tuple[str, ...] = ()  # runs, not a place in the log: conversations commit in no fixed order
    last_processed_message_id: str | None = None
