"""Turns the ways in which a client can name a model into a handle."""

from urllib.parse import urlsplit

from msgspec.structs import replace

from scrubjay.api.routing import Call
from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Forbidden, Invalid, NotFound
from scrubjay.domain.prompts import ModelInfo
from scrubjay.domain.records import Value
from scrubjay.domain.urls import is_web_address
from scrubjay.letta.agent_input import AgentFields
from scrubjay.letta.model_settings import EmbeddingConfig, LlmConfig
from scrubjay.models.traits import DEFAULT_WINDOW
from scrubjay.tools.addresses import check_url


class ModelChoice(Value, frozen=True):
    """None keeps what the agent has."""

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


def described(call: Call, handle: str) -> ModelInfo:
    """A stored handle can outlive its provider, and its agent must still be listed."""
    try:
        return call.node.models.info(call.node.contexts.handle(handle))
    except (NotFound, Invalid):
        provider, _, name = handle.partition("/")
        return ModelInfo(handle, provider, name, "openai", None, DEFAULT_WINDOW)


async def checked(call: Call, handle: str) -> str:
    return (await call.node.models.resolve(call.node.contexts.handle(handle))).handle


def _configured(call: Call, name: str, handle: str | None, endpoint: str | None, provider: str | None) -> str | None:
    """The handle of an older config's model, if a provider that is set up serves it."""
    if handle and (model := described(call, handle)).name == name and model.endpoint == endpoint:
        return None if model.provider == "custom" else handle
    if endpoint:
        provider = call.node.models.provider_at(endpoint)
        return provider and f"{provider}/{name}"
    return handle or f"{provider or 'openai'}/{name}"


async def check_endpoint(call: Call, url: str, what: str) -> None:
    """Raises unless the caller may have conversations sent to this address."""
    if not is_web_address(url) or urlsplit(url).username is not None:
        raise Invalid(f"{what} must be an http(s) URL with no user name or password in it.")
    if not call.caller.admin:
        if urlsplit(url).scheme != "https":
            raise Forbidden(f"{what} must be an https URL, unless you use the admin key.")
        await check_url(url)


async def _from_llm_config(call: Call, config: LlmConfig) -> ModelChoice:
    url = config.model_endpoint
    if handle := _configured(
        call, config.model, config.handle, url, config.provider_name or config.model_endpoint_type
    ):
        return ModelChoice(await checked(call, handle))
    await check_endpoint(call, url or "", "llm_config.model_endpoint")
    if config.model_endpoint_type == "anthropic":
        raise Invalid(f"No provider is set up at {url}. Set ANTHROPIC_API_KEY, or add one to scrubjay.toml.")
    return ModelChoice(f"custom/{config.model}", url, public_only=not call.caller.admin)


async def embedding_handle(call: Call, handle: str | None, config: EmbeddingConfig | None) -> str | None:
    if not handle and config:
        url = config.embedding_endpoint
        handle = _configured(call, config.embedding_model, config.handle, url, config.embedding_endpoint_type)
        if not handle:
            raise Invalid("No provider is set up at embedding_config.embedding_endpoint. Add one to scrubjay.toml.")
    return await checked(call, handle) if handle else None


async def choose_models(call: Call, body: AgentFields) -> ModelChoice:
    if body.llm_config and body.model in (None, body.llm_config.handle, body.llm_config.model):
        choice = await _from_llm_config(call, body.llm_config)
    else:
        choice = ModelChoice(body.model and await checked(call, body.model))
    return replace(choice, embedding=await embedding_handle(call, body.embedding, body.embedding_config))
