"""Agents as the API shows them."""

from collections.abc import Sequence
from datetime import datetime
from typing import TypedDict

from scrubjay.domain.agents import Agent, AgentType, LastRun
from scrubjay.domain.files import view_limits
from scrubjay.domain.prompts import ModelInfo
from scrubjay.domain.records import Json
from scrubjay.letta.agent_input import MASK
from scrubjay.letta.blocks import BlockJson
from scrubjay.letta.encoded import Encoded
from scrubjay.letta.groups import GroupJson
from scrubjay.letta.identities import IdentityJson
from scrubjay.letta.memory import FolderJson
from scrubjay.letta.message_types import ApprovalRequestMessageJson
from scrubjay.letta.model_settings import compaction_json, embedding_config_json, llm_config_json, settings_json
from scrubjay.letta.model_types import CompactionSettingsJson, EmbeddingConfigJson, LlmConfigJson, ModelSettingsJson
from scrubjay.letta.tool_rules import ToolRuleJson, rule_json
from scrubjay.letta.tools import ToolJson


class AgentSecretJson(TypedDict):
    agent_id: str
    key: str
    value: str


class MemoryJson(TypedDict):
    agent_type: AgentType
    blocks: Encoded[list[BlockJson]]
    file_blocks: Sequence[BlockJson]
    git_enabled: bool


class AgentFieldsJson(TypedDict):
    id: str
    name: str
    description: str | None
    agent_type: AgentType
    system: str
    embedding: str | None
    metadata: Json | None
    hidden: bool
    enable_sleeptime: bool
    timezone: str
    project_id: str | None
    template_id: str | None
    base_template_id: str | None
    created_at: datetime
    profile: Json
    model: str | None
    model_settings: ModelSettingsJson
    llm_config: LlmConfigJson
    response_format: Json | None
    embedding_config: EmbeddingConfigJson | None
    compaction_settings: CompactionSettingsJson
    tool_rules: Sequence[ToolRuleJson]
    message_buffer_autoclear: bool
    max_files_open: int
    per_file_view_window_char_limit: int
    deployment_id: str | None
    entity_id: str | None
    updated_at: datetime
    created_by_id: str | None
    last_updated_by_id: str | None
    last_run_completion: datetime | None
    last_run_duration_ms: int | None
    last_stop_reason: str | None


class AgentRelationsJson(TypedDict):
    sources: Sequence[FolderJson]
    identities: Sequence[IdentityJson]
    identity_ids: Sequence[str]
    managed_group: GroupJson | None
    multi_agent_group: GroupJson | None


class AgentJson(AgentFieldsJson, AgentRelationsJson):
    blocks: Encoded[list[BlockJson]]
    memory: MemoryJson
    tools: Sequence[Encoded[ToolJson]]
    tags: Sequence[str]
    secrets: Sequence[AgentSecretJson]
    tool_exec_environment_variables: Sequence[AgentSecretJson]
    message_ids: Sequence[str]
    pending_approval: ApprovalRequestMessageJson | None
    declared_as: str | None


def secrets_json(agent: Agent, admin: bool) -> list[AgentSecretJson]:
    return [{"agent_id": agent.id, "key": key, "value": text if admin else MASK} for key, text in agent.secrets.items()]


def memory_json(agent: Agent, blocks: Encoded[list[BlockJson]]) -> MemoryJson:
    return {"agent_type": agent.agent_type, "blocks": blocks, "file_blocks": (), "git_enabled": False}


def own_fields_json(agent: Agent, model: ModelInfo, embedding: ModelInfo | None, last_run: LastRun) -> AgentFieldsJson:
    """The agent's own fields, without its blocks, tools and other attached records."""
    files, characters = view_limits(agent, agent.context_window or model.context_window)
    return {
        "id": agent.id,
        "name": agent.name,
        "description": agent.description,
        "agent_type": agent.agent_type,
        "system": agent.system,
        "embedding": agent.embedding,
        "metadata": agent.metadata,
        "hidden": agent.hidden,
        "enable_sleeptime": agent.enable_sleeptime,
        "timezone": agent.zone,
        "project_id": agent.project_id,
        "template_id": agent.template_id,
        "base_template_id": agent.base_template_id,
        "created_at": agent.created_at,
        "profile": agent.profile,
        "model": model.handle or None,
        "model_settings": settings_json(agent.model_settings, model),
        "llm_config": llm_config_json(model, agent.model_settings, agent.context_window),
        "response_format": agent.model_settings.response_format,
        "embedding_config": embedding_config_json(embedding, agent.embedding_chunk_size) if embedding else None,
        "compaction_settings": compaction_json(agent.compaction),
        "tool_rules": [rule_json(rule) for rule in agent.tool_rules],
        "message_buffer_autoclear": agent.forgets_each_turn,
        "max_files_open": files,
        "per_file_view_window_char_limit": characters,
        "deployment_id": None,
        "entity_id": None,
        "updated_at": agent.updated_at or agent.created_at,
        "created_by_id": agent.created_by,
        "last_updated_by_id": None,
        "last_run_completion": last_run.completed_at,
        "last_run_duration_ms": last_run.duration_ms,
        "last_stop_reason": last_run.stop_reason,
    }
