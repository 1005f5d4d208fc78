"""Templates as clients send and see them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal, TypedDict

from msgspec import Meta

from scrubjay.domain.records import Json, Value
from scrubjay.domain.templates import Template
from scrubjay.letta.fields import Name, Names
from scrubjay.letta.message_input import MessageInput


class TemplateCreate(Value, frozen=True):
    type: Literal["agent", "agent_file"]
    agent_id: str | None = None
    agent_file: Json | None = None
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,100}\Z")] | None = None
    update_existing_tools: bool = False
    trust: bool = False


class TemplateUpdate(Value, frozen=True):
    agent_file_json: Json
    save_existing_changes: bool = False
    update_existing_tools: bool = False
    trust: bool = False


class TemplateRollback(Value, frozen=True):
    version: str


class RolloutRequest(Value, frozen=True, forbid_unknown_fields=True):
    """A misspelt `dry_run` or `tags` would change every agent, so unknown fields are refused."""

    dry_run: bool = False
    tags: Names = ()
    match_all_tags: bool = False
    block_reconciliation_strategy: Literal["reconcile-all", "preserve-deleted"] | None = None
    preserve_core_memories_on_migration: bool = True
    preserve_environment_variables_on_migration: bool = True
    preserve_sources_on_migration: bool = True


class TemplateSave(RolloutRequest, frozen=True):
    message: str | None = None
    migrate_agents: bool = False


class AgentOutcome(Value, frozen=True):
    agent_id: str
    name: str
    status: Literal["updated", "unchanged", "failed"]
    changes: list[str]
    kept: list[str]  # where it goes on differing from the template, and why
    error: str | None


class Rollout(Value, frozen=True):
    dry_run: bool
    updated: int
    unchanged: int
    failed: int
    not_selected: int
    agents: list[AgentOutcome]
    warnings: list[str]


class AgentsCreate(Value, frozen=True):
    agent_name: Name | None = None
    tags: Names = ()
    identity_ids: Names = ()
    memory_variables: dict[str, str] = {}
    tool_variables: dict[Annotated[str, Meta(pattern=r"^[^=\s]+\Z")], str] = {}
    initial_message_sequence: Annotated[list[MessageInput], Meta(max_length=10_000)] | None = None


class TemplateJson(TypedDict):
    id: str
    name: str
    description: str | None
    latest_version: str
    project_id: str
    project_slug: str
    template_deployment_slug: str
    updated_at: datetime


class DeploymentJson(TypedDict):
    agent_ids: Sequence[str]
    deployment_id: str
    group_id: str | None


def template_json(template: Template, project: str) -> TemplateJson:
    return {
        "id": template.id,
        "name": template.name,
        "description": template.description,
        "latest_version": str(template.latest),
        "project_id": project,
        "project_slug": project,
        "template_deployment_slug": f"{project}/{template.name}:{template.latest}",
        "updated_at": template.updated_at or template.created_at,
    }
