"""What every turn works with."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from scrubjay.context.builder import ContextBuilder
from scrubjay.context.run_context import RunContext
from scrubjay.domain.messages import Message
from scrubjay.domain.settings import ServerSettings
from scrubjay.engine.handoffs.navigator import Navigator
from scrubjay.engine.loop.prompt_builder import PromptSection
from scrubjay.models.catalog import Models
from scrubjay.store.sql import Store

Recall = Callable[[Store, RunContext, Message], Awaitable[str]]


@dataclass(slots=True)
class Parts:
    models: Models
    contexts: ContextBuilder
    navigator: Navigator
    settings: ServerSettings
    prompt_sections: list[PromptSection] = field(default_factory=list)  # further text for the system message
    recall: Recall | None = None  # finds memories for the user's message, if the agent asks for them
