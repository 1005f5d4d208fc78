"""The models on offer, the health of their providers, and downloads of local ones."""

from collections.abc import AsyncGenerator
from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict, replace

from scrubjay.api.routing import Call, Router
from scrubjay.api.sse import EventStream, frames
from scrubjay.domain.errors import NotFound
from scrubjay.domain.masking import SecretMask
from scrubjay.domain.prompts import ModelInfo, ModelSettings
from scrubjay.domain.records import Json, Value, fields_of
from scrubjay.letta.fields import given
from scrubjay.letta.model_settings import embedding_config_json, llm_config_json
from scrubjay.models.endpoints import key_variable
from scrubjay.models.local.child import Progress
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


def _chat_model_json(model: ModelInfo, default: str | None) -> Json:
    return llm_config_json(model, ModelSettings(), None) | {
        "name": model.name,
        "model_type": "llm",
        "provider_type": model.kind,
        "max_context_window": model.context_window,
        "is_default": model.handle == default,
    }


def _embedding_model_json(model: ModelInfo) -> Json:
    names = {"name": model.name, "display_name": model.name, "provider_name": model.provider}
    return embedding_config_json(model, None) | {"model_type": "embedding", "provider_type": "openai"} | names


def _progress_json(handle: str, report: Progress) -> Json:
    return {"handle": handle, **fields_of(report, "state", "done", "total", "message")}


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
) -> list[Json]:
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
async def list_embedding_models(call: Call) -> list[Json]:
    return [_embedding_model_json(model) for model in await call.node.models.embedding_models()]


@router.get("/default")
async def get_default_model(call: Call) -> Json:
    model = await _default(call)
    return {"handle": model and model.handle, "context_window": model and model.context_window}


@router.get("/providers")
async def check_providers(call: Call) -> list[ProviderStatus]:
    """Asks each provider for its models now."""
    return await call.node.models.check_providers()


@router.post("/providers/check", admin=True)
async def try_provider(call: Call, body: ProviderTrial) -> Json:
    """Asks a provider for its models with this key and address, and saves neither. It costs no tokens."""
    config = call.node.config
    table = replace(config.providers.get(body.name, Provider()), **given(body, "base_url", "region", "project"))
    variable = key_variable(body.name, table)
    keys = {variable: body.key} if body.key else {}
    table = replace(table, api_key_env=variable) if keys else table
    found = await check_provider(body.name, table, {**config.environ, **keys})
    mask = SecretMask(keys.items(), config.snapshot.known_secrets)
    return asdict(found) | {"error": found.error and mask(found.error), "key_variable": variable}


@router.get("/pull")
async def get_download(call: Call, handle: str | None = None) -> Json:
    """Whether a model needs a download, and its size. Starts nothing."""
    handle = await _named_or_default(call, handle)
    return _progress_json(handle, call.node.models.download_status(handle))


@router.post("/pull")
async def pull_model(call: Call, body: Pull) -> EventStream:
    """Fetches and loads a local model, as a stream of progress that ends with `ready` or `failed`."""
    handle = await _named_or_default(call, body.handle)

    async def events() -> AsyncGenerator[bytes, None]:
        async for report in call.node.models.pull(handle):
            yield frames([_progress_json(handle, report)])

    return EventStream(events())
