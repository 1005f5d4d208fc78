"""Asks a provider which models it has, and reads each service's way of giving their sizes."""

import asyncio
import re
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.domain.errors import ModelError
from scrubjay.domain.records import Json
from scrubjay.models.providers import Endpoint
from scrubjay.models.transport import Transport

LISTING_SECONDS = 4
_OLLAMA_WINDOW = 4096  # Ollama's default; it silently truncates a longer prompt

_EMBEDDING = re.compile(r"embed|minilm|(^|[/-])(bge|e5|gte)-", re.IGNORECASE)
_NOT_CHAT = re.compile(
    r"whisper|tts|dall-e|moderation|transcribe|realtime|audio|image|^(sora|veo|davinci|babbage)|rerank|turbo-instruct",
    re.IGNORECASE,
)
# vLLM; LM Studio's loaded size; OpenRouter; Anthropic; Groq; Mistral.
_WINDOW_KEYS = (
    "max_model_len",
    "loaded_context_length",
    "context_length",
    "max_input_tokens",
    "context_window",
    "max_context_length",
)
_UNREADABLE = (ModelError, LookupError, TypeError, AttributeError)


class ListedModel(Struct, frozen=True, omit_defaults=True):
    use: Literal["chat", "embedding", "other"] = "chat"
    window: int | None = None
    output: int | None = None
    dimensions: int | None = None
    lacks_tools: bool = False


def _size(*values: Any) -> int | None:
    return next((value for value in values if type(value) is int and value > 0), None)


def _listed(name: str, row: Json) -> ListedModel:
    embeds = row.get("type") == "embeddings" or _EMBEDDING.search(name)
    return ListedModel(
        "embedding" if embeds else "other" if _NOT_CHAT.search(name) else "chat",
        _size(*map(row.get, _WINDOW_KEYS), (row.get("meta") or {}).get("n_ctx")),
        _size(row.get("max_tokens"), (row.get("top_provider") or {}).get("max_completion_tokens")),
    )


async def _ask(transport: Transport, endpoint: Endpoint, path: str, body: Json | None = None) -> Any:
    url = endpoint.base_url.removesuffix("/v1") + path if path.startswith("/api/") else endpoint.base_url + path
    return await transport.request(endpoint, next(iter(endpoint.keys), None), url, body, deadline=LISTING_SECONDS)


async def _ollama_details(transport: Transport, endpoint: Endpoint, name: str, entry: ListedModel) -> ListedModel:
    with suppress(*_UNREADABLE):
        shown = await _ask(transport, endpoint, "/api/show", {"model": name})
        sizes = {key.partition(".")[2]: value for key, value in shown["model_info"].items()}
        abilities = shown.get("capabilities") or ()
        if "embedding" in abilities or entry.use == "embedding":
            return ListedModel(
                "embedding", _size(sizes.get("context_length")), None, _size(sizes.get("embedding_length"))
            )
        chosen = re.search(r"^num_ctx\s+(\d{1,9})", shown.get("parameters") or "", re.MULTILINE)
        max_window = _size(sizes.get("context_length"))
        window = int(chosen[1]) if chosen else max_window if max_window and name.endswith("cloud") else _OLLAMA_WINDOW
        window = min(window, max_window or window)
        return ListedModel("chat", window, lacks_tools=bool(abilities) and "tools" not in abilities)
    return entry


async def running_window(transport: Transport, endpoint: Endpoint, name: str, entry: ListedModel) -> ListedModel:
    """Ollama tells a model's real window only while the model is loaded."""
    if endpoint.kind == "ollama":
        with suppress(*_UNREADABLE):
            for row in (await _ask(transport, endpoint, "/api/ps"))["models"]:
                if row["name"] in (name, f"{name}:latest"):
                    return replace(entry, window=_size(row.get("context_length"), entry.window))
    return entry


async def _rows(transport: Transport, endpoint: Endpoint) -> list[Json]:
    if endpoint.kind == "lmstudio":  # only its own listing has the sizes
        with suppress(*_UNREADABLE):
            return list((await _ask(transport, endpoint, "/api/v0/models"))["data"])
    reply = await _ask(transport, endpoint, "/models?limit=1000" if endpoint.kind == "anthropic" else "/models")
    return list(reply if isinstance(reply, list) else reply["data"] or ())


async def list_models(transport: Transport, endpoint: Endpoint) -> dict[str, ListedModel]:
    if endpoint.config.models:
        return {
            name: ListedModel("embedding" if _EMBEDDING.search(name) else "chat") for name in endpoint.config.models
        }
    prefix = "models/" if endpoint.kind == "gemini" else ""
    try:
        rows = await _rows(transport, endpoint)
        listed = {row["id"].removeprefix(prefix): _listed(row["id"].removeprefix(prefix), row) for row in rows}
    except (LookupError, TypeError, AttributeError):
        raise ModelError("unknown", "the reply is not a list of models") from None
    if endpoint.kind == "ollama":
        details = [_ollama_details(transport, endpoint, name, entry) for name, entry in listed.items()]
        listed = dict(zip(listed, await asyncio.gather(*details), strict=True))
    return listed
