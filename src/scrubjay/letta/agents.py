"""Agents as the API shows them."""

from scrubjay.domain.agents import Agent, LastRun
from scrubjay.domain.files import view_limits
from scrubjay.domain.prompts import ModelInfo
from scrubjay.domain.records import Json, fields_of
from scrubjay.letta.agent_input import MASK
from scrubjay.letta.model_settings import compaction_json, embedding_config_json, llm_config_json, settings_json
from scrubjay.letta.tool_rules import rule_json


def secrets_json(agent: Agent, admin: bool) -> list[Json]:
    return [{"agent_id": agent.id, "key": key, "value": text if admin else MASK} for key, text in agent.secrets.items()]


def memory_json(agent: Agent, blocks: object) -> Json:
    return {"agent_type": agent.agent_type, "blocks": blocks, "file_blocks": (), "git_enabled": False}


def own_fields_json(agent: Agent, model: ModelInfo, embedding: ModelInfo | None, last_run: LastRun) -> Json:
    """The agent's own fields, without its blocks, tools and other attached records."""
    files, characters = view_limits(agent, agent.context_window or model.context_window)
    return {
        **fields_of(agent, "id", "name", "description", "agent_type", "system"),
        **fields_of(agent, "embedding", "metadata", "hidden", "enable_sleeptime"),
        "timezone": agent.zone,
        **fields_of(agent, "project_id", "template_id", "base_template_id", "created_at", "profile"),
        "model": model.handle or None,
        "model_settings": settings_json(agent.model_settings, model),
        "llm_config": llm_config_json(model, agent.model_settings, agent.context_window),
        "response_format": agent.model_settings.response_format,
        "embedding_config": embedding and embedding_config_json(embedding, agent.embedding_chunk_size),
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
        "sources": (),
        "identities": (),
        "identity_ids": (),
        "managed_group": None,
        "multi_agent_group": None,
    }
