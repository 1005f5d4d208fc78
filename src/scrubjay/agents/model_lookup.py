"""Looks up and checks the models that an agent may be given."""

from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from msgspec.structs import replace

from scrubjay.context.model_names import ModelNames
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Forbidden, Invalid, NotFound
from scrubjay.domain.prompts import ModelInfo
from scrubjay.domain.records import Value
from scrubjay.domain.urls import is_web_address
from scrubjay.memory.search.indexer import LOCAL, model_for
from scrubjay.memory.service import Memory
from scrubjay.models.catalog import Models
from scrubjay.models.windows import DEFAULT_WINDOW
from scrubjay.tools.addresses import check_url


class ModelUpdate(Value, frozen=True):
    """A change of an agent's models. None keeps what the agent has."""

    model: str | None = None
    endpoint: str | None = None  # of a `custom/` model
    embedding: str | None = None
    public_only: bool = False

    def applied_to(self, agent: Agent) -> Agent:
        if self.model and self.model != agent.model:
            # The window, the output limit and the settings' shape were those of the old model.
            settings = replace(agent.model_settings, endpoint=None, provider_type=None, max_output_tokens=None)
            agent = replace(agent, model=self.model, model_settings=settings, context_window=None)
        if self.endpoint:
            settings = replace(agent.model_settings, endpoint=self.endpoint, public_only=self.public_only)
            agent = replace(agent, model_settings=settings)
        if (agent.model or "").startswith("custom/") and not agent.model_settings.endpoint:
            raise Invalid(f"The model {agent.model} needs an address: give llm_config.model_endpoint.")
        return replace(agent, embedding=self.embedding or agent.embedding)


class ModelLookup:
    """A reference is a handle, an alias from the config or a bare model name."""

    def __init__(self, models: Models, model_names: ModelNames, memory: Memory) -> None:
        self._models, self._model_names, self._memory = models, model_names, memory

    async def resolve(self, reference: str) -> str:
        """The model's handle. Raises NotFound or Invalid if no provider serves it."""
        return (await self._models.resolve(self._model_names.handle(reference))).handle

    async def resolve_chat(self, reference: str) -> str:
        """Like `resolve`, and Invalid for an embedding model."""
        return (await self._models.resolve_chat(self._model_names.handle(reference))).handle

    async def prepare(self, references: Iterable[str]) -> None:
        """Asks the providers, so that `describe` gives these models' real windows. Never raises."""
        for reference in set(references):
            with suppress(NotFound, Invalid):
                await self._models.prepare(self._model_names.handle(reference))

    def describe(self, reference: str) -> ModelInfo:
        """Never raises: a stored handle can outlive its provider, and its agent must still be listed."""
        try:
            return self._models.info(self._model_names.handle(reference))
        except (NotFound, Invalid):
            provider, _, name = reference.partition("/")
            return ModelInfo(reference, provider, name, "openai", None, DEFAULT_WINDOW)

    def describe_embedder(self, handle: str | None) -> ModelInfo:
        if model_for(handle) == LOCAL:
            return self._memory.vector_search.embedders.local_info
        return self.describe(handle or "")

    def provider_at(self, url: str) -> str | None:
        return self._models.provider_at(url)


async def check_endpoint(url: str, what: str, *, admin: bool) -> None:
    """Raises unless the caller may have conversations sent to this address."""
    if not is_web_address(url) or urlsplit(url).username is not None:
        raise Invalid(f"{what} must be an http(s) URL with no user name or password in it.")
    if not admin:
        if urlsplit(url).scheme != "https":
            raise Forbidden(f"{what} must be an https URL, unless you use the admin key.")
        await check_url(url)
