"""One provider over HTTP: its model list, completions and embeddings."""

import asyncio
import base64
import hashlib
import logging
import re
import time
from array import array
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.domain.errors import ModelError, NotFound
from scrubjay.domain.prompts import ModelInfo, Prompt
from scrubjay.models.fallback import Candidate, with_retries
from scrubjay.models.json_cache import JsonCache
from scrubjay.models.known_models import DEFAULT_WINDOW, capabilities_of
from scrubjay.models.listing import ListedModel, list_models, running_window
from scrubjay.models.protocols.exchange import LearnedFixups, exchange
from scrubjay.models.providers import Endpoint
from scrubjay.models.transport import ProviderTimeout, Transport

log = logging.getLogger(__name__)

_FRESH_SECONDS = 60
_RECHECK_SECONDS = 2  # for a listing that failed, or that lacks a model which may have just been added
_EMBEDDING_BATCH = 96  # Gemini takes at most 100


class ProviderStatus(Struct, frozen=True):
    name: str
    kind: str
    base_url: str
    ok: bool
    models: int
    error: str | None


def _vector(value: Any) -> list[float]:
    return array("f", base64.b64decode(value) if isinstance(value, str) else value).tolist()


class RemoteProvider:
    def __init__(self, endpoint: Endpoint, transport: Transport, learned: JsonCache[ListedModel]) -> None:
        self.endpoint = endpoint
        self._transport = transport
        self._learned = learned  # of the models in use, so that `info` is right straight after a restart
        self._listed: dict[str, ListedModel] | None = None
        self._listed_at = -float("inf")
        self._listing: asyncio.Task[None] | None = None
        self._fixups: LearnedFixups = {}
        self.problem: str | None = None  # why the last listing failed
        self._hangs = False
        self._public_url = endpoint.public_url
        self._credentials = [
            (key, hashlib.sha256(f"{endpoint.base_url} {key}".encode()).hexdigest()[:12])
            for key in endpoint.keys or (None,)
        ]

    def info(self, name: str) -> ModelInfo:
        endpoint, known = self.endpoint, capabilities_of(name)
        handle = f"{endpoint.name}/{name}"
        config = endpoint.config
        learned, listed = self._learned.entries.get(handle), (self._listed or {}).get(name)
        if endpoint.kind == "ollama":  # its listing gives only a guess at the window
            listed = learned or listed or ListedModel()
            reported = config.context_window or listed.window
        else:
            listed = listed if listed and listed.window else learned or ListedModel()
            reported = listed.window
        window = config.context_windows.get(name) or reported or known.window or config.context_window
        output, dimensions = listed.output or known.output, listed.dimensions or known.dimensions
        protocol = endpoint.dialect.protocol
        window = window or DEFAULT_WINDOW
        return ModelInfo(handle, endpoint.name, name, protocol, self._public_url, window, output, dimensions)

    async def models(self, use: str) -> list[ModelInfo]:
        listed = await self._list(_FRESH_SECONDS) or {}
        return [self.info(name) for name, entry in listed.items() if entry.use == use]

    async def default_model(self) -> str | None:
        endpoint, favourites = self.endpoint, self.endpoint.dialect.favourites
        listed = self._listed or await self._list(_FRESH_SECONDS) or {}
        names = [name for name, entry in listed.items() if entry.use == "chat"]
        if not names and favourites and endpoint.base_url == endpoint.dialect.base_url:
            names = [favourites[0]]  # so that a turn reports the real error, such as a wrong key
        for favourite in favourites:
            if matches := [name for name in names if name.startswith(favourite)]:
                return f"{endpoint.name}/{favourite if favourite in matches else matches[0]}"
        return f"{endpoint.name}/{min(names, key=lambda name: listed[name].lacks_tools)}" if names else None

    async def resolve(self, name: str) -> ModelInfo:
        """Raises NotFound only if the provider's list could be read and lacks the model."""
        handle = f"{self.endpoint.name}/{name}"
        if self.endpoint.name == "openai" and name.startswith("text-embedding-") and capabilities_of(name).dimensions:
            return self.info(name)  # proxies often list only their chat models
        for max_age in (_FRESH_SECONDS, _RECHECK_SECONDS):
            if (listed := await self._list(max_age)) is None or (self.problem and name not in listed):
                return self.info(name)
            if entry := listed.get(name) or self._under_another_name(name, listed):
                entry = await running_window(self._transport, self.endpoint, name, entry)
                if entry.use == "embedding" and not (entry.dimensions or self.info(name).dimensions):
                    with suppress(ModelError):
                        entry = replace(entry, dimensions=len((await self._embed_batch(name, ["size"]))[0]))
                if (entry.window or entry.dimensions) and self._learned.entries.get(handle) != entry:
                    self._learned.entries[handle] = entry
                    self._learned.save()
                return self.info(name)
        from difflib import get_close_matches

        nearest = get_close_matches(name, listed or (), 1)
        hint = f" Did you mean {self.endpoint.name}/{nearest[0]}?" if nearest else ""
        raise NotFound(f"Handle {handle} not found: the provider doesn't list it.{hint}")

    def _under_another_name(self, name: str, listed: dict[str, ListedModel]) -> ListedModel | None:
        """Ollama's implied tag, an alias of a dated model, or OpenRouter's routing suffix."""
        if self.endpoint.kind == "openrouter":
            return listed.get(name.partition(":")[0])
        pattern = re.compile(re.escape(re.sub(r"-(latest|0)$", "", name)) + r"(:latest|-\d{8})")
        return next((entry for other, entry in listed.items() if pattern.fullmatch(other)), None)

    async def check(self) -> ProviderStatus:
        listed, endpoint = await self._list(0) or {}, self.endpoint
        return ProviderStatus(
            endpoint.name, endpoint.kind, self._public_url, not self.problem, len(listed), self.problem
        )

    async def _list(self, max_age: float) -> dict[str, ListedModel] | None:
        age = time.monotonic() - self._listed_at
        if age > (min(max_age, _RECHECK_SECONDS) if self.problem else max_age):
            if self._listing is None or self._listing.done():
                self._listing = asyncio.create_task(self._refresh())
            # Having waited once for a provider that hangs, callers go on without it while it is asked again.
            if not (self._hangs and max_age):
                await asyncio.shield(self._listing)
        return self._listed

    async def _refresh(self) -> None:
        try:
            self._listed, self.problem = await list_models(self._transport, self.endpoint), None
        except ModelError as error:
            if self.problem is None:
                log.warning("Provider %s gave no list of models: %s", self.endpoint.name, error)
            self.problem, self._hangs = str(error), isinstance(error, ProviderTimeout)
        else:
            self._hangs = False
        self._listed_at = time.monotonic()

    def candidates(self, name: str, prompt: Prompt) -> list[Candidate]:
        model, retries = self.info(name), self.endpoint.config.retries
        ask = partial(exchange, self._transport, self.endpoint)
        return [
            Candidate(model.handle, credential, retries, partial(ask, key, model, self._fixups, prompt))
            for key, credential in self._credentials
        ]

    async def embed(self, name: str, texts: Sequence[str]) -> list[list[float]]:
        vectors: list[list[float]] = []
        for start in range(0, len(texts), _EMBEDDING_BATCH):
            batch = partial(self._embed_batch, name, texts[start : start + _EMBEDDING_BATCH])
            vectors += await with_retries(batch, self.endpoint.config.retries)
        return vectors

    async def _embed_batch(self, name: str, texts: Sequence[str]) -> list[list[float]]:
        endpoint, key = self.endpoint, self._credentials[0][0]
        body = {"model": name, "input": [text or " " for text in texts]}  # OpenAI refuses an empty string
        reply = await self._transport.request(endpoint, key, f"{endpoint.base_url}/embeddings", body)
        try:
            vectors = [_vector(row["embedding"]) for row in sorted(reply["data"], key=lambda row: row.get("index", 0))]
        except (LookupError, TypeError, ValueError, AttributeError):
            vectors = []
        if len(vectors) != len(texts) or len({len(vector) for vector in vectors}) != 1 or not vectors[0]:
            raise ModelError("unknown", f"{endpoint.name}/{name} did not return one vector for each text")
        return vectors

    def close(self) -> None:
        if self._listing:
            self._listing.cancel()
