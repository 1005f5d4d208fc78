"""The types of a run context and of a skill as the API shows them."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from scrubjay.context.skills.selection import Reason
from scrubjay.domain.records import Json
from scrubjay.domain.runs import DeliveryMode


class SkillVerdictJson(TypedDict):
    name: str
    source: str
    eligible: bool
    reason: Reason


class SkillJson(SkillVerdictJson):
    description: str | None
    user_invocable: bool
    model_invocable: bool
    missing: Sequence[str]
    location: str
    warnings: Sequence[str]


class BootstrapFileJson(TypedDict):
    name: str
    path: str | None
    status: Literal["loaded", "truncated", "missing"]
    chars: int


class RunDeliveryJson(TypedDict):
    mode: DeliveryMode | None
    to: str | None
    channel: str | None
    thread: str | None
    best_effort: bool


class ContextFieldsJson(TypedDict):
    agent_id: str
    agent_name: str
    model: str | None
    fallbacks: Sequence[str]
    context_window: int | None
    model_settings: Json
    workspace: str | None
    shared_workspace: str | None
    bootstrap_files: Sequence[BootstrapFileJson]
    skills_version: str | None
    tools: Sequence[str]
    removed_tools: dict[str, str]
    hooks: dict[str, list[str]]
    delivery: RunDeliveryJson | None
    timeout: float | None
    recall: int
    env: Sequence[str]
    origins: dict[str, str]
    warnings: Sequence[str]


class PastRunContextJson(ContextFieldsJson):
    skills: Sequence[SkillVerdictJson]


class RunContextJson(ContextFieldsJson):
    skills: Sequence[SkillJson]
    conversation_id: str | None
    audience: str
    session_key: str | None
    user_id: str | None
