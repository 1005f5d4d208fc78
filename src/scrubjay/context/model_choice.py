"""Which model a turn asks first, and which it falls back to."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from scrubjay.context.model_aliases import fallbacks_after
from scrubjay.context.snapshot import AgentSettings, ConfigSnapshot
from scrubjay.domain.agents import Agent
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.prompts import ModelSettings
from scrubjay.domain.runs import ContextRequest
from scrubjay.models.catalog import Models


@dataclass(slots=True)
class ModelChoice:
    model: str = ""
    fallbacks: tuple[str, ...] = ()
    settings: ModelSettings = field(default_factory=ModelSettings)
    context_window: int = 0
    origins: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ModelChooser:
    snapshot: ConfigSnapshot
    models: Models
    agent: Agent
    own: AgentSettings
    conversation: Conversation | None
    request: ContextRequest

    async def choose(self) -> ModelChoice:
        choice, keys, request = ModelChoice(), self.own.keys, self.request
        agent_model, choice.origins["model"] = self._agent_model()
        listed = [self.snapshot.model_aliases.handle(name, agent_model) for name in keys.profile.fallbacks or ()]
        override = await self._override(choice, agent_model, listed)
        model = override or agent_model or await self.models.default_model()
        if model is None:
            raise Invalid(
                "No model is set up. Set OPENAI_API_KEY or ANTHROPIC_API_KEY, start Ollama, "
                "or name a model under [defaults] in scrubjay.toml."
            )
        info = await self.models.prepare(model)
        choice.model, choice.context_window = model, info.context_window
        # Letta's clients expect an error when their override fails, so an agent of theirs falls back only if asked.
        if self.own.name or keys.profile.fallbacks is not None:
            choice.fallbacks = fallbacks_after(model, agent_model, listed, "fallbacks" in keys.own)
        for fallback in choice.fallbacks:
            try:
                self.models.info(fallback)
            except NotFound as error:
                choice.warnings.append(f"The fallback {fallback} can't answer. {error}")
        choice.origins["fallbacks"] = keys.origin("fallbacks")
        self._apply_settings(choice, agent_model)
        self.models.expect_window(info, choice.context_window)
        if request.thinking:
            effort, budget = ("none", 0) if request.thinking == "off" else (request.thinking, None)
            choice.settings = replace(choice.settings, reasoning_effort=effort, thinking_budget=budget)
            choice.origins["model_settings"] += ", with the request's thinking level"
        return choice

    def _agent_model(self) -> tuple[str | None, str]:
        aliases, default, keys = self.snapshot.model_aliases, self.snapshot.default_model, self.own.keys
        handle = aliases.handle(keys.profile.model, default) if isinstance(keys.profile.model, str) else None
        if self.agent.model and (stored := aliases.handle(self.agent.model, default)) != handle:
            return stored, "the agent's record"
        return handle, keys.origins.get("model", "the first provider that is set up")

    async def _override(self, choice: ModelChoice, agent_model: str | None, listed: list[str]) -> str | None:
        """Raises if the request's model can't be used. A hook's or a conversation's is skipped with a warning."""
        if requested := self.request.requested_model:
            choice.origins["model"] = "the request"
            return await self._usable(requested, agent_model, listed)
        hooked = await self.own.hooks.call_or_refuse("before_model_resolve", agent=self.agent, request=self.request)
        stored = self.conversation and self.conversation.model
        for origin, reference in (("the before_model_resolve hook", hooked), ("the conversation", stored)):
            if not reference:
                continue
            try:
                model = await self._usable(str(reference), agent_model, listed)
            except (Invalid, NotFound) as error:
                choice.warnings.append(f"The model that {origin} chose is passed over. {error}")
            else:
                choice.origins["model"] = origin
                return model
        return None

    async def _usable(self, reference: str, agent_model: str | None, listed: list[str]) -> str:
        beside = agent_model or (None if "/" in reference else await self.models.default_model())
        model = self.snapshot.model_aliases.handle(reference, beside)
        self.snapshot.model_aliases.check(model, exempt=(agent_model, *listed))
        self.models.info(model)
        if problem := self.models.why_not_for_chat(model):
            raise Invalid(problem)
        return model

    def _apply_settings(self, choice: ModelChoice, agent_model: str | None) -> None:
        agent, keys, conversation = self.agent, self.own.keys, self.conversation
        if conversation and conversation.model_settings:
            choice.settings, origin = conversation.model_settings, "the conversation"
            if (theirs := agent.model_settings).endpoint:  # a conversation can't set one, so its own is a stale copy
                choice.settings = replace(choice.settings, endpoint=theirs.endpoint, public_only=theirs.public_only)
        elif agent.model_settings not in (choice.settings, keys.profile.model_settings):
            choice.settings, origin = agent.model_settings, "the agent's record"
        else:
            choice.settings, origin = keys.profile.model_settings or choice.settings, keys.origin("model_settings")
        choice.origins["model_settings"] = origin

        if conversation and conversation.context_window:
            window, origin = conversation.context_window, "the conversation"
            meant_for = conversation.model or agent_model
        elif agent.context_window not in (None, keys.profile.context_window):
            window, origin, meant_for = agent.context_window or 0, "the agent's record", agent_model
        else:
            window, origin, meant_for = keys.profile.context_window or 0, keys.origin("context_window"), agent_model
        # A window that was set for one model may be more than another can hold.
        if not window or (meant_for not in (None, choice.model) and window > choice.context_window):
            window, origin = choice.context_window, "the model"
        choice.context_window, choice.origins["context_window"] = window, origin
