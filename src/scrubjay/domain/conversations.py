"""A conversation: one log, one window and one queue of turns."""

from datetime import datetime

from scrubjay.domain.messages import Part
from scrubjay.domain.omissions import LearnedLimits
from scrubjay.domain.prompts import ModelSettings
from scrubjay.domain.records import Record, Value
from scrubjay.domain.scopes import OWNER, Scope


class PendingApproval(Value, frozen=True):
    message_id: str
    run_id: str
    expires_at: datetime | None = None


class Conversation(Record, kw_only=True, frozen=True):
    agent_id: str  # the agent that it was opened with
    audience: str = OWNER  # whom it serves, for good
    scope_agent_id: str | None = None  # set if it works in another agent's scope, as a sleep-time pass does
    session_key: str | None = None
    active_agent_id: str | None = None  # set after a handoff
    stack: tuple[str, ...] = ()  # agents entered by handoffs
    route: tuple[str, ...] = ()  # those entered since the user last wrote: the guard against loops
    summary: str | None = None
    description: str | None = None
    hidden: bool = False
    archived_at: datetime | None = None
    model: str | None = None
    model_settings: ModelSettings | None = None
    context_window: int | None = None
    isolated_block_ids: tuple[str, ...] = ()  # private copies that hide the agent's blocks of the same label
    isolation: str | None = None  # with those: the conversation whose private history it shares, if not its own
    pending: PendingApproval | None = None
    generation: int = 1  # goes up whenever messages leave the window
    last_message_at: datetime | None = None
    # Set when a text is forgotten while a turn runs here, until that turn's next commit: the hashes of its phrases.
    forgotten: tuple[int, ...] | None = None
    limits: LearnedLimits | None = None
    has_long_documents: bool = False  # one was sent that its message shows only in part

    def limits_of(self, model: str) -> LearnedLimits:
        """Another model gets the whole window again."""
        return self.limits if self.limits and self.limits.model == model else LearnedLimits(model)

    @property
    def scope(self) -> Scope:
        agent_id, borrowed = self.scope_agent_id or self.agent_id, self.scope_agent_id is not None
        if not self.isolated_block_ids:
            return Scope(agent_id, self.audience)
        isolation = self.isolation or self.id
        return Scope(agent_id, self.audience, isolation, self.isolated_block_ids, isolated_only=borrowed)

    @property
    def is_default(self) -> bool:
        """Whether it is its audience's main conversation with the agent."""
        return self.id == self.scope.main_conversation_id

    @property
    def speaker_id(self) -> str:
        """The agent that answers the next message."""
        return self.active_agent_id or self.agent_id


def default_conversation_id(agent_id: str) -> str:
    """The id of the owner's main conversation with the agent, which the API calls `default`."""
    return "conv-" + agent_id.removeprefix("agent-")


class MemoryView(Value, frozen=True):
    """What one agent's model has been shown of its memory in one conversation."""

    text: str  # the memory section of the system message, frozen so that the prompt's prefix stays stable
    seen: dict[str, tuple[str, int]]  # block id: label and version, as shown there or in a later note or result
    note_chars: int = 0  # size of the notes since `text` was rendered
    digest: str = ""  # of the newest stored system message and tool list
    token_offset: int = 0  # the provider's count of a recent prompt, less our estimate of it
    last_removals: dict[str, int] = {}  # of each block shown since `text` was rendered, as it was first shown
    masks: dict[str, tuple[Part, ...]] = {}  # by message id: what the model reads in place of its parts
