"""An agent's stored settings."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from scrubjay.domain.prompts import ModelSettings
from scrubjay.domain.records import Json, Record, Value
from scrubjay.domain.timing import host_zone
from scrubjay.domain.tool_rules import ToolRule

AgentType = Literal[
    "letta_v1_agent",
    "memgpt_v2_agent",
    "memgpt_agent",
    "react_agent",
    "workflow_agent",
    "split_thread_agent",
    "sleeptime_agent",
    "voice_convo_agent",
    "voice_sleeptime_agent",
]

CompactionMode = Literal["sliding_window", "all", "self_compact_all", "self_compact_sliding_window"]


class CompactionSettings(Value, frozen=True):
    mode: CompactionMode = "sliding_window"
    model: str | None = None  # an unknown handle means the agent's own model
    model_settings: ModelSettings | None = None
    prompt: str | None = None
    prompt_acknowledgement: bool = False
    clip_chars: int | None = 50_000
    sliding_window_percentage: float = 0.3


class Agent(Record, kw_only=True, frozen=True):
    name: str
    agent_type: AgentType = "letta_v1_agent"
    system: str = ""  # empty: the stock instructions for its type
    description: str | None = None
    model: str | None = None  # None: the config's choice
    model_settings: ModelSettings = ModelSettings()
    context_window: int | None = None  # None: the model's own
    embedding: str | None = None
    embedding_chunk_size: int | None = None
    compaction: CompactionSettings = CompactionSettings()
    tool_rules: tuple[ToolRule, ...] = ()
    tags: tuple[str, ...] = ()
    secrets: dict[str, str] = {}
    metadata: Json | None = None
    timezone: str | None = None  # None: the server's
    hidden: bool = False
    message_buffer_autoclear: bool = False
    enable_sleeptime: bool = False
    max_files_open: int | None = None
    per_file_view_window_char_limit: int | None = None
    template_id: str | None = None
    base_template_id: str | None = None
    project_id: str | None = None  # a label of the client's; what confines an agent is the store's project
    created_by: str | None = None
    profile: Json = {}  # keys of an [agents.NAME] config table, set over HTTP

    @property
    def zone(self) -> str:
        return self.timezone or host_zone()

    @property
    def uses_heartbeats(self) -> bool:
        """Whether every step must call a tool, and the turn goes on only when asked to."""
        return self.agent_type not in ("letta_v1_agent", "sleeptime_agent")

    @property
    def shows_blocks(self) -> bool:
        return self.agent_type not in ("react_agent", "workflow_agent")

    @property
    def forgets_each_turn(self) -> bool:
        return self.message_buffer_autoclear or self.agent_type == "workflow_agent"


class LastRun(Value, frozen=True):
    completed_at: datetime | None = None
    duration_ms: int | None = None
    stop_reason: str | None = None


_SEARCH = ("conversation_search", "archival_memory_search")
_EDIT = ("memory_insert", "memory_replace")
_CLASSIC_EDIT = ("core_memory_append", "core_memory_replace", "memory", "memory_apply_patch")
_ENDS_TURN = ("send_message", "send_message_to_agent_async", "memory_finish_edits")
_CONTINUES_TURN = (*_SEARCH, *_EDIT, *_CLASSIC_EDIT, "memory_rethink", "archival_memory_insert")

MULTI_AGENT_TOOLS = (
    "send_message_to_agent_and_wait_for_reply",
    "send_message_to_agents_matching_tags",
    "send_message_to_agent_async",
)


def base_tool_names(agent: Agent) -> tuple[str, ...]:
    """The built-in tools that an agent of this type starts with."""
    if not agent.shows_blocks:
        return ()
    voice = ("send_message",) if agent.uses_heartbeats else ()
    if agent.agent_type in ("sleeptime_agent", "voice_sleeptime_agent"):
        return (*_EDIT, "memory_rethink", "memory_finish_edits")
    if agent.enable_sleeptime or agent.agent_type == "voice_convo_agent":
        return ("send_message", *_SEARCH)
    if agent.agent_type in ("letta_v1_agent", "memgpt_v2_agent"):
        return (*voice, "conversation_search", *_EDIT)
    return (*voice, "conversation_search", *_CLASSIC_EDIT)


def base_tool_rules(tool_names: Iterable[str]) -> list[ToolRule]:
    ruled = (name for name in tool_names if name in _ENDS_TURN or name in _CONTINUES_TURN)
    return [ToolRule("exit_loop" if name in _ENDS_TURN else "continue_loop", name) for name in ruled]
