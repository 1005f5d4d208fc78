"""Everything that a turn needs to know, resolved once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from scrubjay.context.hooks import Hooks
from scrubjay.context.skills.selection import SkillsSnapshot
from scrubjay.context.workspace.bootstrap import BootstrapFile
from scrubjay.domain.agents import Agent
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.masking import NO_SECRETS, SecretMask
from scrubjay.domain.prompts import ModelSettings
from scrubjay.domain.runs import ContextRequest, Delivery
from scrubjay.domain.scopes import OWNER, Scope, User
from scrubjay.models.catalog import Models
from scrubjay.tools.runnable import RunnableTool


@dataclass(frozen=True, slots=True)
class RunContext:
    request: ContextRequest
    owner_id: str  # the agent that the conversation was, or will be, opened with
    conversation: Conversation | None  # None until a new session's first turn is accepted
    agent: Agent = field(repr=False)  # the one that answers: the owner, or the target of a handoff
    instructions: str  # the agent's system text, which may hold {CORE_MEMORY}
    sections: tuple[str, ...]  # further parts of the system message: bootstrap files and the list of skills
    model: str
    fallbacks: tuple[str, ...]
    model_settings: ModelSettings
    context_window: int
    tools: tuple[RunnableTool, ...]  # those that policy allows, in a stable order
    hooks: Hooks
    models: Models = field(repr=False, compare=False)  # with the providers that the config had at the build
    workspace: Path | None = None  # outside the agent's home scope, the scope's own folder, which may not exist yet
    shared_workspace: Path | None = None  # then the agent's, whose instructions and skills can be read
    user: User | None = None
    env: Mapping[str, str] = field(default_factory=dict, repr=False)  # secrets, for this run's tools only
    mask: SecretMask = field(default=NO_SECRETS, repr=False, compare=False)  # of those secrets and the server's
    delivery: Delivery | None = None  # for turns that name none
    timeout: float | None = None  # seconds that a turn may run
    recall: int = 0  # how many memories are recalled for each turn
    bootstrap_files: tuple[BootstrapFile, ...] = ()
    skills: SkillsSnapshot = field(default_factory=SkillsSnapshot)
    removed_tools: Mapping[str, str] = field(default_factory=dict)  # name: why policy took it away
    origins: Mapping[str, str] = field(default_factory=dict)  # where each value came from
    warnings: tuple[str, ...] = ()

    @property
    def user_id(self) -> str | None:
        """None for the owner and for a group."""
        return self.scope.user_id

    @property
    def timezone(self) -> str:
        return (self.user and self.user.timezone) or self.agent.zone

    @property
    def scope(self) -> Scope:
        """All that the turn reads or writes of an agent's memory goes through this."""
        return self.conversation.scope if self.conversation else Scope(self.owner_id, self.request.audience or OWNER)
