"""The models on offer, the health of their providers, and downloads of local ones."""

from collections.abc import AsyncGenerator
from typing import Annotated, Literal, TypedDict

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.api.routing import Call, Router
from scrubjay.api.sse import EventStream, frames
from scrubjay.domain.errors import NotFound
from scrubjay.domain.masking import SecretMask
from scrubjay.domain.prompts import ModelInfo, ModelSettings
from scrubjay.domain.records import Value
from scrubjay.letta.fields import given
from scrubjay.letta.model_settings import embedding_config_json, llm_config_json
from scrubjay.letta.model_types import EmbeddingConfigJson, LlmConfigJson
from scrubjay.models.endpoints import key_variable
from scrubjay.models.local.child import Progress, State
from scrubjay.models.provider_check import check_provider
from scrubjay.models.providers import Provider
from scrubjay.models.remote import ProviderStatus

router = Router("/v1/models")


class Pull(Value, frozen=True):
    handle: str | None = None  # None: the server's default


class ProviderTrial(Value, frozen=True, forbid_unknown_fields=True):
    """What is left out is as the server has it."""

    name: Annotated[str, Meta(min_length=1, max_length=200)]
    key: str | None = None
    base_url: str | None = None
    region: str | None = None
    project: str | None = None


class ChatModelJson(LlmConfigJson):
    name: str
    model_type: Literal["llm"]
    provider_type: str
    max_context_window: int
    is_default: bool


class EmbeddingModelJson(EmbeddingConfigJson):
    name: str
    display_name: str
    provider_name: str
    model_type: Literal["embedding"]
    provider_type: str


class DefaultModelJson(TypedDict):
    handle: str | None
    context_window: int | None


class ProviderCheckJson(TypedDict):
    ok: bool
    error: str | None
    models: list[str]
    default: str | None
    key_variable: str


class DownloadJson(TypedDict):
    handle: str
    state: State
    done: int
    total: int
    message: str


def _chat_model_json(model: ModelInfo, default: str | None) -> ChatModelJson:
    return {
        **llm_config_json(model, ModelSettings(), None),
        "name": model.name,
        "model_type": "llm",
        "provider_type": model.kind,
        "max_context_window": model.context_window,
        "is_default": model.handle == default,
    }


def _embedding_model_json(model: ModelInfo) -> EmbeddingModelJson:
    return {
        **embedding_config_json(model, None),
        "name": model.name,
        "display_name": model.name,
        "provider_name": model.provider,
        "model_type": "embedding",
        "provider_type": "openai",
    }


def _progress_json(handle: str, at: Progress) -> DownloadJson:
    return {"handle": handle, "state": at.state, "done": at.done, "total": at.total, "message": at.message}


async def _default(call: Call) -> ModelInfo | None:
    if not (handle := await call.node.model_names.default_model()):
        return None
    await call.models.prepare([handle])
    return call.models.describe(handle)


async def _named_or_default(call: Call, reference: str | None) -> str:
    model_names = call.node.model_names
    if handle := model_names.handle(reference) if reference else await model_names.default_model():
        return call.node.models.info(handle).handle
    raise NotFound("The server has no default model, so give a handle.")


@router.get("/")
async def list_models(
    call: Call,
    provider_name: str | None = None,
    provider_type: str | None = None,
    provider_category: list[str] | None = None,
) -> list[ChatModelJson]:
    models, default = await call.node.models.chat_models(), await _default(call)
    if default and default.handle not in {model.handle for model in models}:
        models.insert(0, default)  # the config names it, though its provider is down or lists it under another name
    return [
        _chat_model_json(model, default.handle if default else None)
        for model in models
        if provider_name in (None, model.provider)
        and provider_type in (None, model.kind)
        and "base" in (provider_category or ["base"])
    ]


@router.get("/embedding")
async def list_embedding_models(call: Call) -> list[EmbeddingModelJson]:
    return [_embedding_model_json(model) for model in await call.node.models.embedding_models()]


@router.get("/default")
async def get_default_model(call: Call) -> DefaultModelJson:
    model = await _default(call)
    return {"handle": model.handle if model else None, "context_window": model.context_window if model else None}


@router.get("/providers")
async def check_providers(call: Call) -> list[ProviderStatus]:
    """Asks each provider for its models now."""
    return await call.node.models.check_providers()


@router.post("/providers/check", admin=True)
async def try_provider(call: Call, body: ProviderTrial) -> ProviderCheckJson:
    """Asks a provider for its models with this key and address, and saves neither. It costs no tokens."""
    config = call.node.config
    table = replace(config.providers.get(body.name, Provider()), **given(body, "base_url", "region", "project"))
    variable = key_variable(body.name, table)
    keys = {variable: body.key} if body.key else {}
    table = replace(table, api_key_env=variable) if keys else table
    found = await check_provider(body.name, table, {**config.environ, **keys})
    mask = SecretMask(keys.items(), config.snapshot.known_secrets)
    return {
        "ok": found.ok,
        "error": found.error and mask(found.error),
        "models": list(found.models),
        "default": found.default,
        "key_variable": variable,
    }


@router.get("/pull")
async def get_download(call: Call, handle: str | None = None) -> DownloadJson:
    """Whether a model needs a download, and its size. Starts nothing."""
    handle = await _named_or_default(call, handle)
    return _progress_json(handle, call.node.models.download_status(handle))


@router.post("/pull")
async def pull_model(call: Call, body: Pull) -> EventStream[DownloadJson]:
    """Fetches and loads a local model, as a stream of progress that ends with `ready` or `failed`."""
    handle = await _named_or_default(call, body.handle)

    async def events() -> AsyncGenerator[bytes, None]:
        async for report in call.node.models.pull(handle):
            yield frames([_progress_json(handle, report)])

    return EventStream(events())
