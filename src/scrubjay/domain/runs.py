"""A run is one accepted turn; a step is one model call within it."""

from datetime import datetime
from typing import Literal

from msgspec.structs import force_setattr

from scrubjay.domain.budgets import Limit
from scrubjay.domain.chats import ChatMark
from scrubjay.domain.messages import Message
from scrubjay.domain.navigation import Handoff
from scrubjay.domain.omissions import Omissions
from scrubjay.domain.prompts import Attempt, ModelSettings, RequestForm, Retry, ToolSpec, Usage
from scrubjay.domain.records import DEFAULT_PROJECT, Json, Record, Value
from scrubjay.domain.tool_rules import CallHistory

RunStatus = Literal["created", "running", "completed", "failed", "cancelled"]

StopReason = Literal[
    "end_turn",
    "max_steps",
    "requires_approval",
    "tool_rule",
    "cancelled",
    "error",
    "llm_api_error",
    "invalid_llm_response",
    "invalid_tool_call",
    "no_tool_call",
    "max_tokens_exceeded",
    "context_window_overflow_in_system_prompt",
    "insufficient_credits",
]

# How the turn was started. `subagent` is a task in a fresh conversation; `agent` is a message from another agent.
Entry = Literal["api", "terminal", "embedded", "cron", "heartbeat", "webhook", "channel", "agent", "subagent", "upkeep"]
INTERNAL_ENTRIES: tuple[Entry, ...] = ("agent", "subagent", "upkeep")  # no person reads the replies of these

Thinking = Literal["off", "minimal", "low", "medium", "high", "xhigh"]


class Sender(Value, frozen=True):
    """A person in a chat, with all that decides whether they may write there."""

    channel: str
    id: str
    chat_id: str
    direct: bool
    guild_id: str | None = None
    owner: bool = False  # the channel's owner wrote all of the turn's input
    user_id: str | None = None  # None for the owner
    name: str = ""  # as the platform shows it


class ContextRequest(Value, frozen=True):
    """The arguments of `build_run_context`. A run keeps them, so any node can build its context again."""

    agent: str  # id or name
    project: str = DEFAULT_PROJECT
    conversation_id: str | None = None  # with neither this nor a session key: the audience's main one
    session_key: str | None = None
    workspace: str | None = None
    requested_model: str | None = None
    allow_skills: bool = True
    entry: Entry = "api"
    audience: str | None = None  # None: the conversation's, or for a new one the owner
    thinking: Thinking | None = None  # in place of the agent's level
    sender: Sender | None = None  # on whose behalf the turn runs, if it comes from a chat
    key_id: str | None = None  # the named key that pays for the turn
    key_unlimited: bool = False  # that key is known to have no budget, so it needn't be read
    facts_off: bool = False  # the agent is known not to extract facts, so the turn's end needn't read it
    for_agents: tuple[str, ...] = ()  # the agents whose work led to this turn, and whose budgets pay for it too


DeliveryMode = Literal["announce", "webhook", "none"]


def mode_for(to: object, channel: object, thread: object) -> DeliveryMode:
    """For a delivery that names no mode: a URL alone is a webhook, and anything else is a chat."""
    return "webhook" if "://" in str(to) and channel is None and thread is None else "announce"


class Delivery(Value, frozen=True):
    """Where the reply goes, besides to the caller. With no `mode`, it follows from the address."""

    mode: DeliveryMode | None = None
    to: str | None = None  # a chat's id, or a URL
    channel: str | None = None
    thread: str | None = None
    best_effort: bool = False

    def __post_init__(self) -> None:
        if self.mode is None:
            address = (self.to, self.channel, self.thread)
            force_setattr(self, "mode", "none" if address == (None, None, None) else mode_for(*address))


class ClientSkill(Value, frozen=True):
    name: str
    description: str
    location: str


class TurnOptions(Value, frozen=True):
    max_steps: int = 50
    stream_tokens: bool = False
    background: bool = False
    steer: bool = False  # join the conversation's running turn at its next step, if there is one
    client_tools: tuple[ToolSpec, ...] = ()
    require_client_tool: bool = False  # the first step offers only those, and must call one
    shadow_tools: bool = True  # a client tool takes the place of the agent's tool of the same name
    client_skills: tuple[ClientSkill, ...] = ()
    client_instructions: str = ""  # ends the system message, for this turn only
    user_instructions: str = ""  # the same from an access token, which the model reads as the user's words
    override_system: str | None = None
    sampling: Json = {}  # fields of ModelSettings, for this turn only
    callback_url: str | None = None
    public_only: bool = False  # the callback may not reach a private address
    approval_timeout: float | None = None  # seconds until an unanswered approval counts as denied
    timeout: float | None = None  # seconds that the turn may run
    parent_run_id: str | None = None  # cancelling the parent cancels this run
    chain: tuple[str, ...] = ()  # the agents whose turns led to this one, outermost first
    handoff: Handoff | None = None  # made at the start of the turn, in place of a message
    reply_tool: str | None = None  # besides send_message, a tool whose calls speak to the user and so arrive whole
    chat: ChatMark | None = None  # its place in a front end's chat, until it is taken back
    continues_reply: bool = False  # it adds to the reply of that chat's last turn, and is taken back with that turn
    view: Json = {}  # how the API shows this run's messages; the engine never reads it
    metadata: Json = {}  # for whoever started the turn


class RunError(Value, frozen=True):
    kind: str  # a model's FailureKind, or "reply", "refused", "budget", "deadline", "interrupted" or "internal"
    message: str
    status: int | None = None
    budget: Limit | None = None  # the one that is spent


class Run(Record, kw_only=True, frozen=True):
    agent_id: str  # the conversation's own agent
    conversation_id: str
    request: ContextRequest
    options: TurnOptions = TurnOptions()
    delivery: Delivery | None = None
    key: str | None = None  # the otid or Idempotency-Key that repeats of this turn carry
    fingerprint: str | None = None  # of a keyless request whose response has not been delivered
    status: RunStatus = "created"
    stop_reason: StopReason | None = None
    error: RunError | None = None
    inbox: tuple[Message, ...] = ()  # input that has not joined the history yet
    answers: str | None = None  # id of the approval request that this run answers
    steered_run_id: str | None = None  # the run that took this one's input in, and answers it
    epoch: int = 0  # the fencing number: goes up with every commit, so a stale holder can write nothing
    recoveries: int = 0
    idle_recoveries: int = 0  # in a row, with nothing committed
    in_flight: tuple[str, ...] = ()  # calls that may have reached outside the store
    holder_has_reply: bool = False  # it was cancelled on another node than the one that has its unfinished reply
    history: CallHistory = CallHistory()
    speaker_id: str | None = None  # the agent that spoke last
    steps: int = 0
    usage: Usage = Usage()
    context_tokens: int = 0
    last_seq: int = 0  # of its stream
    started_at: datetime | None = None
    completed_at: datetime | None = None
    ttft_ns: int | None = None
    callback_sent_at: datetime | None = None
    callback_status_code: int | None = None
    callback_error: str | None = None
    dropped_delivery: Literal["not-delivered", "unknown"] | None = None  # the worst that failed and is no longer kept

    @property
    def finished(self) -> bool:
        return self.status not in ("created", "running")

    @property
    def stopped_by_budget(self) -> Limit | None:
        """The budget that ran out after the turn had made a start. What it did until then is its reply."""
        return self.error.budget if self.error and self.steps else None


def status_for(reason: StopReason) -> RunStatus:
    if reason == "cancelled":
        return "cancelled"
    return "completed" if reason in ("end_turn", "max_steps", "requires_approval", "tool_rule") else "failed"


class PromptTrace(Value, frozen=True):
    """Enough to rebuild what the model was sent, without storing the prompt again."""

    digest: str  # names the system message, the tools and the run context
    generation: int
    last_seq: int
    require_tool: bool = False
    settings: ModelSettings = ModelSettings()
    timezone: str | None = None  # of the stamps. Steps of earlier releases had none.
    omissions: Omissions = Omissions()


class Step(Record, kw_only=True, frozen=True):
    run_id: str
    agent_id: str
    first_agent_id: str | None = None  # after a handoff: the agent that the conversation was opened with
    conversation_id: str
    model: str  # the handle that answered
    context_window: int = 0
    usage: Usage = Usage()
    attempts: tuple[Attempt, ...] = ()
    retries: tuple[Retry, ...] = ()
    form: RequestForm | None = None
    error: RunError | None = None
    stop_reason: StopReason | None = None
    model_ns: int = 0
    tools_ns: int = 0
    trace: PromptTrace | None = None
    feedback: Literal["positive", "negative"] | None = None
    tags: tuple[str, ...] = ()
