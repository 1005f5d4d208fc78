"""A group links agents that work together."""

from scrubjay.domain.records import Record

# In the `details` of a message to a sleep-time agent: the ids of the messages that it copies.
TRANSCRIPT_OF = "transcript_of"


class Backlog(Record, kw_only=True, frozen=True):
    """The turns that no sleep-time pass has read yet."""

    turns: int = 0
    unread_run_ids: tuple[str, ...] = ()  # runs, not a place in the log: conversations commit in no fixed order
    last_processed_message_id: str | None = None


class ScopeBacklog(Backlog, kw_only=True, frozen=True):
    scope_id: str


class Group(Backlog, kw_only=True, frozen=True):
    """It holds the backlog of its manager's home scope."""

    kind: str  # Letta's manager type, such as "sleeptime"
    manager_id: str | None = None
    agent_ids: tuple[str, ...] = ()  # the members, without the manager; one may have been deleted since
    description: str = ""
    shared_block_ids: tuple[str, ...] = ()  # round-robin only; one may have been deleted since
    max_turns: int | None = None  # round-robin only
    frequency: int = 5  # the manager's turns in one scope, from one sleep-time pass to the next
