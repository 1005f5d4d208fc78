"""The interface between the loop and every kind of tool."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from scrubjay.domain.agents import Agent
from scrubjay.domain.blocks import ShownEdit
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.masking import NO_SECRETS, SecretMask
from scrubjay.domain.messages import Attachment, Image
from scrubjay.domain.navigation import Handoff
from scrubjay.domain.owner import is_for_owner
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.records import Json
from scrubjay.domain.runs import Run
from scrubjay.domain.scopes import OWNER, Scope
from scrubjay.domain.text import clean, clip
from scrubjay.store.sql import Store, Tx


@dataclass(frozen=True, slots=True)
class Invocation:
    """One call of a tool. There is no run when a client calls the tool directly."""

    call_id: str
    args: Json
    store: Store
    agent: Agent | None = None
    conversation: Conversation | None = None
    run: Run | None = None
    workspace: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)  # the project's and agent's secrets, and skills' variables
    mask: SecretMask = NO_SECRETS  # of those secrets and the server's
    in_prompt: tuple[str, ...] = ()  # the texts of the workspace files that the system message shows
    audience: str = OWNER  # of a direct call; in a turn, the conversation has it
    shared_workspace: Path | None = None  # the agent's, where `workspace` is the scope's own folder
    user_timezone: str | None = None
    offered: tuple[str, ...] = ()  # the names of the turn's tools

    @property
    def for_owner(self) -> bool:
        return self.scope.audience == OWNER and (self.run is None or is_for_owner(self.run.request))

    @property
    def timezone(self) -> str:
        """The user's zone, or else the agent's."""
        return self.user_timezone or (self.agent.zone if self.agent else "UTC")

    @property
    def user_env(self) -> dict[str, str]:
        return {"SCRUBJAY_USER_ID": user_id} if (user_id := self.scope.user_id) else {}

    @property
    def scope(self) -> Scope:
        """All that the tool reads or writes of an agent's memory goes through this."""
        if self.conversation:
            return self.conversation.scope
        return Scope(self.agent.id if self.agent else "", self.audience)


@dataclass(frozen=True, slots=True)
class EffectResult:
    """What an effect did. `text` replaces the output's; `shown` are the blocks whose new value it tells."""

    text: str
    shown: tuple[ShownEdit, ...] = ()


@dataclass(frozen=True, slots=True)
class ToolOutput:
    """What a tool returns. To fail with a plain message, a tool can also raise a ScrubjayError.

    A tool changes the store through its `effect`, which runs in the commit that stores the result, so the change is
    made exactly once. If the effect raises a ScrubjayError, its writes are undone and the result is that error.
    """

    text: str = ""
    ok: bool = True
    images: tuple[Image, ...] = ()
    stdout: tuple[str, ...] | None = None
    stderr: tuple[str, ...] | None = None
    effect: Callable[[Tx], Awaitable[EffectResult | None]] | None = None
    data: str | None = None  # what a Python tool that a client called directly returned, as JSON
    handoff: Handoff | None = None
    files: tuple[Attachment, ...] = ()  # for the user

    def masked(self, mask: SecretMask) -> "ToolOutput":
        """Every tool's output passes through here, before it is shortened, stored or shown."""
        data = self.data and mask(self.data)
        if data and data != self.data:
            try:
                json.loads(data)
            except (ValueError, RecursionError):  # the secret was a number
                data = None
        stdout, stderr = (texts and tuple(map(mask, texts)) for texts in (self.stdout, self.stderr))
        return replace(self, text=mask(self.text), stdout=stdout, stderr=stderr, data=data)

    def clipped(self, limit: int) -> "ToolOutput":
        stdout, stderr = (texts and tuple(clip(text, limit) for text in texts) for texts in (self.stdout, self.stderr))
        data = self.data if len(self.text) <= limit else None
        return replace(self, text=clip(clean(self.text), limit), stdout=stdout, stderr=stderr, data=data)


@dataclass(frozen=True, slots=True)
class RunnableTool:
    """A tool that can be offered to a model and run."""

    spec: ToolSpec
    run: Callable[[Invocation], Awaitable[ToolOutput]]
    outside: bool = False  # it has effects outside the store, so its call is committed before it runs
    idempotent: bool = False  # after a crash it runs again, instead of reporting an unknown outcome
    parallel: bool = False  # it may run beside the step's other parallel tools
    return_char_limit: int = 50_000
    available: Callable[[Conversation], Awaitable[bool]] | None = None  # asked before each step
    tool_type: str = "letta_core"  # how the API lists a built-in

    @property
    def name(self) -> str:
        return self.spec.name

    def without_user_id(self) -> "RunnableTool":
        """As others than the owner are offered it. The server fills in the `user_id` of a Python tool or function."""
        schema = self.spec.parameters
        if self.tool_type != "custom" or "user_id" not in (schema.get("properties") or ()):
            return self
        schema = schema | {
            "properties": {name: each for name, each in schema["properties"].items() if name != "user_id"},
            "required": [name for name in schema.get("required") or () if name != "user_id"],
        }
        return replace(self, spec=msgspec.structs.replace(self.spec, parameters=schema))
