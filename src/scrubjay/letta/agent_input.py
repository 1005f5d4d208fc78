"""The bodies that create and change an agent."""

import random
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.domain.agents import Agent, AgentType, LastRun
from scrubjay.domain.blocks import Block
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.messages import Message
from scrubjay.domain.prompts import ModelSettings
from scrubjay.domain.records import Json, Value, new_id
from scrubjay.domain.runs import StopReason
from scrubjay.domain.templates import filled
from scrubjay.letta.blocks import BlockCreate
from scrubjay.letta.fields import MAX_ITEMS, MAX_NAME_LENGTH, Count, Name, Names, Positive, given, in_utc
from scrubjay.letta.message_input import MessageInput, messages_from
from scrubjay.letta.model_settings import (
    THINKING_BUDGET,
    CompactionInput,
    EmbeddingConfig,
    LlmConfig,
    ResponseFormat,
    SettingsInput,
)
from scrubjay.letta.tool_rules import RuleInput, rules_from

MASK = "********"  # what a caller without admin rights sees of a secret; sent back, it keeps the stored value

# letta-code marks its short-lived helpers with this tag, and expects lists to leave them out.
_SUBAGENT_TAG = "role:subagent"
_VARIABLE = re.compile(r"[^=\s]+")
_TRAITS = ("Amber", "Brisk", "Clever", "Dusky", "Eager", "Gentle", "Hardy", "Keen", "Merry", "Nimble", "Quiet", "Wry")
_BIRDS = ("Avocet", "Bunting", "Curlew", "Dipper", "Egret", "Finch", "Heron", "Jay", "Kestrel", "Lark", "Rook", "Wren")
_COPIED = (
    *("system", "description", "tags", "metadata", "hidden", "profile", "message_buffer_autoclear", "enable_sleeptime"),
    *("max_files_open", "per_file_view_window_char_limit", "template_id", "base_template_id", "project_id"),
)


def _checked_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid(f"{name!r} is not a time zone. Use a name such as Europe/Oslo.") from None


def _secrets(sent: dict[str, str], stored: dict[str, str]) -> dict[str, str]:
    for key in sent:
        if not _VARIABLE.fullmatch(key):
            raise Malformed("A secret's name can't be empty or hold a space or an equals sign.")
    return {key: stored.get(key, value) if value == MASK else value for key, value in sent.items()}


def first_messages(sequence: Sequence[MessageInput] | None) -> list[Message]:
    messages = messages_from(sequence or ())
    if any(message.role == "approval" for message in messages):
        raise Invalid("initial_message_sequence can't hold an approval or a tool's result.")
    return messages


class AgentFields(Value, kw_only=True, frozen=True):
    name: Annotated[str, Meta(max_length=MAX_NAME_LENGTH)] | None = None  # empty counts as not given
    system: str | None = None
    description: str | None = None
    tags: Names | None = None
    metadata: Json | None = None
    hidden: bool | None = None
    timezone: Name | None = None
    profile: Json | None = None
    model: Name | None = None
    model_settings: SettingsInput | None = None
    llm_config: LlmConfig | None = None
    context_window_limit: Positive | None = None
    max_tokens: Positive | None = None
    parallel_tool_calls: bool | None = None
    response_format: ResponseFormat | None = None
    reasoning: bool | None = None
    enable_reasoner: bool | None = None
    max_reasoning_tokens: Count | None = None
    embedding: Name | None = None
    embedding_config: EmbeddingConfig | None = None
    embedding_chunk_size: Positive | None = None
    compaction_settings: CompactionInput | None = None
    block_ids: Names | None = None
    tool_ids: Names | None = None
    tool_rules: Annotated[list[RuleInput], MAX_ITEMS] | None = None
    folder_ids: Names | None = None
    source_ids: Names | None = None  # the older name
    identity_ids: Names | None = None
    secrets: dict[str, str] | None = None
    tool_exec_environment_variables: dict[str, str] | None = None  # the older name
    message_buffer_autoclear: bool | None = None
    enable_sleeptime: bool | None = None
    max_files_open: Count | None = None
    per_file_view_window_char_limit: Positive | None = None
    template_id: str | None = None
    base_template_id: str | None = None
    project_id: str | None = None

    def applied_to(self, agent: Agent) -> Agent:
        """Everything but the choice of models, which needs the providers."""
        changes = given(self, *_COPIED)
        if self.name:
            changes["name"] = self.name
        if self.timezone:
            changes["timezone"] = _checked_zone(self.timezone)
        if self.tool_rules is not None:
            changes["tool_rules"] = rules_from(self.tool_rules)
        if self.compaction_settings:
            changes["compaction"] = self.compaction_settings.over(agent.compaction)
        if (secrets := self.tool_exec_environment_variables if self.secrets is None else self.secrets) is not None:
            changes["secrets"] = _secrets(secrets, agent.secrets)
        if size := self.embedding_chunk_size or (self.embedding_config and self.embedding_config.embedding_chunk_size):
            changes["embedding_chunk_size"] = size
        if window := self.context_window_limit or (self.llm_config and self.llm_config.context_window):
            changes["context_window"] = window
        return replace(agent, **changes, model_settings=self._settings(agent.model_settings))

    def _settings(self, settings: ModelSettings) -> ModelSettings:
        if self.llm_config:
            settings = replace(self.llm_config.settings(), endpoint=settings.endpoint, public_only=settings.public_only)
        changes = given(self, "parallel_tool_calls")
        if self.max_tokens:
            changes["max_output_tokens"] = self.max_tokens
        if self.response_format:
            changes["response_format"] = self.response_format.stored()
        thinks = self.enable_reasoner if self.reasoning is None else self.reasoning
        if thinks is False:
            changes |= {"thinking_budget": 0, "reasoning_effort": None}
        elif thinks or self.max_reasoning_tokens:
            changes["thinking_budget"] = self.max_reasoning_tokens or settings.thinking_budget or THINKING_BUDGET
        settings = replace(settings, **changes)
        return self.model_settings.over(settings) if self.model_settings else settings


class AgentCreate(AgentFields, kw_only=True, frozen=True):
    agent_type: AgentType | None = None
    memory_blocks: Annotated[list[BlockCreate], MAX_ITEMS] | None = None
    tools: Names | None = None
    include_base_tools: bool | None = None
    include_base_tool_rules: bool | None = None
    include_multi_agent_tools: bool | None = None
    include_default_source: bool | None = None
    initial_message_sequence: Annotated[list[MessageInput], Meta(max_length=10_000)] | None = None
    from_template: str | None = None
    memory_variables: dict[str, str] | None = None

    def blocks(self) -> list[Block]:
        made = [block.block() for block in self.memory_blocks or ()]
        return [replace(block, value=filled(block.value, self.memory_variables or {})) for block in made]

    def blank(self, created_by: str) -> Agent:
        """The agent to apply the fields to."""
        if self.from_template:
            raise Invalid("from_template is not supported here. Use POST /v1/templates/{template_version}/agents.")
        return Agent(
            id=new_id("agent"),
            name=random.choice(_TRAITS) + random.choice(_BIRDS) + str(random.randrange(100, 1000)),
            agent_type=self.agent_type or "letta_v1_agent",
            hidden=_SUBAGENT_TAG in (self.tags or ()),
            created_by=created_by,
        )


class AgentUpdate(AgentFields, kw_only=True, frozen=True):
    message_ids: list[str] | None = None
    last_run_completion: datetime | None = None
    last_run_duration_ms: Count | None = None
    last_stop_reason: StopReason | None = None

    def last_run(self, old: LastRun) -> LastRun:
        return LastRun(
            in_utc("last_run_completion", self.last_run_completion) if self.last_run_completion else old.completed_at,
            old.duration_ms if self.last_run_duration_ms is None else self.last_run_duration_ms,
            self.last_stop_reason or old.stop_reason,
        )
