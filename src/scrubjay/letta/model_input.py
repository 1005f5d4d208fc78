"""Reads the ways in which a request can name a model: a handle, `llm_config` or `embedding_config`."""

from msgspec.structs import replace

from scrubjay.agents.model_lookup import ModelLookup, ModelUpdate, check_endpoint
from scrubjay.domain.errors import Invalid
from scrubjay.letta.agent_input import AgentFields
from scrubjay.letta.model_settings import EmbeddingConfig, LlmConfig


def _served_handle(
    models: ModelLookup, name: str, handle: str | None, endpoint: str | None, provider: str | None
) -> str | None:
    """The handle of a config's model, or None if no configured provider is at its endpoint."""
    if handle and (model := models.describe(handle)).name == name and model.endpoint == endpoint:
        return None if model.provider == "custom" else handle
    if endpoint:
        provider = models.provider_at(endpoint)
        return provider and f"{provider}/{name}"
    return handle or f"{provider or 'openai'}/{name}"


async def _from_llm_config(models: ModelLookup, config: LlmConfig, admin: bool) -> ModelUpdate:
    url, provider = config.model_endpoint, config.provider_name or config.model_endpoint_type
    if handle := _served_handle(models, config.model, config.handle, url, provider):
        return ModelUpdate(await models.resolve_chat(handle))
    await check_endpoint(url or "", "llm_config.model_endpoint", admin=admin)
    if config.model_endpoint_type == "anthropic":
        raise Invalid(f"No provider is set up at {url}. Set ANTHROPIC_API_KEY, or add one to scrubjay.toml.")
    return ModelUpdate(f"custom/{config.model}", url, public_only=not admin)


async def embedding_handle(models: ModelLookup, handle: str | None, config: EmbeddingConfig | None) -> str | None:
    if not handle and config:
        if config.handle == models.describe_embedder(None).handle:  # shown by default, even while it is turned off
            return config.handle
        url = config.embedding_endpoint
        handle = _served_handle(models, config.embedding_model, config.handle, url, config.embedding_endpoint_type)
        if not handle:
            raise Invalid("No provider is set up at embedding_config.embedding_endpoint. Add one to scrubjay.toml.")
    return await models.resolve(handle) if handle else None


async def model_update(models: ModelLookup, body: AgentFields, *, admin: bool) -> ModelUpdate:
    if body.llm_config and body.model in (None, body.llm_config.handle, body.llm_config.model):
        update = await _from_llm_config(models, body.llm_config, admin)
    else:
        update = ModelUpdate(body.model and await models.resolve_chat(body.model))
    return replace(update, embedding=await embedding_handle(models, body.embedding, body.embedding_config))
