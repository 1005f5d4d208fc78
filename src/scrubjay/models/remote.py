"""One provider over HTTP: its model list, completions, embeddings and transcripts."""

import asyncio
import hashlib
import logging
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.domain.errors import ModelError, NotFound
from scrubjay.domain.prompts import Completion, ModelInfo, Prompt, RequestForm
from scrubjay.domain.records import Json
from scrubjay.models.api_choice import ApiChooser, dialect_for, dialect_used
from scrubjay.models.cloud_credentials import CloudCredentials
from scrubjay.models.fallback import Candidate, with_retries
from scrubjay.models.json_cache import JsonCache
from scrubjay.models.known_models import capabilities_of
from scrubjay.models.listing import ListedModel, Lister, use_of
from scrubjay.models.metering import OnEmbedded
from scrubjay.models.model_data import ModelData, ModelEntry
from scrubjay.models.protocols import embeddings, transcriptions
from scrubjay.models.protocols.exchange import LearnedFixups, exchange, past_body
from scrubjay.models.protocols.reply import OnDelta
from scrubjay.models.providers import CLOUDS, SELF_HOSTED, Dialect, Endpoint
from scrubjay.models.transport import ProviderTimeout, Transport
from scrubjay.models.windows import SMALLEST_LOADED, configured_window, rough_tokens, served_window

log = logging.getLogger(__name__)

_FRESH_SECONDS = 60
_RECHECK_SECONDS = 2  # for a listing that failed, or that lacks a model which may have just been added
_STALE_SECONDS = 3600
_NEVER = -float("inf")
_IMPLIED = re.compile(r":latest|-\d{8}")
_UNLISTED = ListedModel()
_EMBEDDING_BATCH = 96  # Gemini takes at most 100


class ProviderStatus(Struct, frozen=True):
    name: str
    kind: str
    base_url: str
    ok: bool
    models: int
    error: str | None


class RemoteProvider:
    def __init__(
        self, endpoint: Endpoint, transport: Transport, learned: JsonCache[ListedModel], data: ModelData
    ) -> None:
        self.endpoint = endpoint
        self._signed = replace(endpoint, sign=CloudCredentials(endpoint).headers) if endpoint.signs_in else endpoint
        self._transport, self._data = transport, data
        self._lister, self._apis = Lister(transport, self._signed), ApiChooser(endpoint)
        self._turn_windows: dict[str, int] = {}  # by model, that of its latest turn
        self._learned = learned  # of the models in use, so that `info` is right straight after a restart
        self._listed: dict[str, ListedModel] | None = None
        self._listed_at = _NEVER
        self._listing: asyncio.Task[None] | None = None
        self._fixups = defaultdict[str, LearnedFixups](dict)  # by protocol
        self.problem: str | None = None  # why the last listing failed
        self._hangs = False
        self._public_url = endpoint.public_url
        self._credentials = [
            (key, hashlib.sha256(f"{endpoint.base_url} {key}".encode()).hexdigest()[:12])
            for key in endpoint.keys or (None,)
        ]

    def info(self, name: str) -> ModelInfo:
        endpoint, listed = self.endpoint, self._entry(name)
        model = listed.model or name
        known, window = capabilities_of(model), configured_window(endpoint, name)
        window = window or served_window(endpoint, model, listed, self._data)
        kind = "anthropic" if dialect_for(endpoint, model).protocol == "anthropic" else "openai"
        sizes = window, listed.output or known.output, listed.dimensions or known.dimensions
        return ModelInfo(f"{endpoint.name}/{name}", endpoint.name, name, kind, self._public_url, *sizes)

    def as_called(self, name: str) -> tuple[ModelInfo, Dialect]:
        """What a request is written for. At Azure that is the model behind the deployment."""
        model = replace(self.info(name), name=self._entry(name).model or name)
        return model, self._apis.dialect(model.name)

    def embeds(self, name: str) -> bool:
        """By what the provider has said of the model, or else by its name."""
        entry = self._entry(name)
        return (use_of(name) if entry is _UNLISTED else entry.use) == "embedding"

    def _entry(self, name: str) -> ListedModel:
        learned = self._learned.entries.get(f"{self.endpoint.name}/{name}")
        listed = self._listed and (self._listed.get(name) or self._under_another_name(name, self._listed))
        if not (listed and learned):
            return listed or learned or _UNLISTED
        # LM Studio will most likely load a model at the size that it had before.
        window = listed.window or (learned.window if self.endpoint.kind == "lmstudio" else None)
        return replace(listed, window=window, dimensions=listed.dimensions or learned.dimensions)

    def _remember(self, name: str, entry: ListedModel) -> None:
        handle = f"{self.endpoint.name}/{name}"
        if self._learned.entries.get(handle, _UNLISTED) != entry:
            self._learned.entries[handle] = entry
            self._learned.save()

    async def _load_data(self) -> None:
        if self.endpoint.kind not in SELF_HOSTED:
            await self._data.load()

    async def prepare(self, name: str) -> None:
        """Finds out what `info` needs. Once the model is known, the provider is asked again in the background."""
        kind = self.endpoint.kind
        await self._load_data()
        if kind in ("bedrock", "vertex"):  # their listings have only names
            return
        near = kind in SELF_HOSTED
        if kind == "lmstudio":  # it loads and unloads models by itself
            await self._list(_RECHECK_SECONDS)
        elif self._listed_at == _NEVER or (near and (self.problem or self._entry(name) is _UNLISTED)):
            await self._list(_FRESH_SECONDS)
        elif time.monotonic() - self._listed_at > (_FRESH_SECONDS if near or self.problem else _STALE_SECONDS):
            self._start_listing()
        self._remember(name, self._entry(name))

    def expect_window(self, name: str, window: int) -> None:
        if self.endpoint.kind == "ollama":
            self._turn_windows[name] = window

    async def price_entry(self, name: str) -> ModelEntry | None:
        endpoint = self.endpoint
        if endpoint.kind in SELF_HOSTED:
            return None
        await (self.prepare(name) if endpoint.kind == "azure" else self._data.load())
        service = endpoint.dialect.service or self._data.service_at(self._public_url)
        return self._data.find(service, self._entry(name).model or name)

    async def names(self, use: str) -> list[str]:
        return [name for name, entry in (await self._list(_FRESH_SECONDS) or {}).items() if entry.use == use]

    async def models(self, use: str) -> list[ModelInfo]:
        await self._load_data()
        return [self.info(name) for name in await self.names(use)]

    async def default_model(self) -> str | None:
        endpoint, favourites = self.endpoint, self.endpoint.dialect.favourites
        listed = self._listed or await self._list(_FRESH_SECONDS) or {}
        names = [name for name, entry in listed.items() if entry.use == "chat"]
        if not names and favourites and (endpoint.kind in CLOUDS or endpoint.base_url == endpoint.dialect.base_url):
            names = [favourites[0]]  # so that a turn reports the real error, such as a wrong key
        for favourite in favourites:
            if matches := [name for name in names if name.startswith(favourite)]:
                return f"{endpoint.name}/{favourite if favourite in matches else matches[0]}"
        return f"{endpoint.name}/{min(names, key=lambda name: listed[name].lacks_tools)}" if names else None

    async def resolve(self, name: str) -> ModelInfo:
        """Raises NotFound only if the provider's list could be read and lacks the model."""
        handle = f"{self.endpoint.name}/{name}"
        await self._load_data()
        if self.endpoint.kind in ("bedrock", "vertex"):
            if "embed" in name:
                raise NotFound(f"Handle {handle} not found: only the chat models of {self.endpoint.kind} can be used.")
            if not self.endpoint.config.models:
                return self.info(name)
        if self.endpoint.name == "openai" and name.startswith("text-embedding-") and capabilities_of(name).dimensions:
            return self.info(name)  # proxies often list only their chat models
        for max_age in (_FRESH_SECONDS, _RECHECK_SECONDS):
            if (listed := await self._list(max_age)) is None or (self.problem and name not in listed):
                return self.info(name)
            if name in listed or self._under_another_name(name, listed):
                entry = self._entry(name)
                if entry.use == "embedding" and not self.info(name).dimensions:
                    with suppress(ModelError):
                        entry = replace(entry, dimensions=len((await self._embed_batch(name, ["size"]))[0]))
                self._remember(name, entry)
                return self.info(name)
        if not (self.endpoint.dialect.lists_all or self.endpoint.config.models):
            return self.info(name)
        from difflib import get_close_matches

        nearest = get_close_matches(name, listed or (), 1)
        hint = f" Did you mean {self.endpoint.name}/{nearest[0]}?" if nearest else ""
        raise NotFound(f"Handle {handle} not found: the provider doesn't list it.{hint}")

    def _under_another_name(self, name: str, listed: dict[str, ListedModel]) -> ListedModel | None:
        """Ollama's implied tag, an alias of a dated model, or OpenRouter's routing suffix."""
        if self.endpoint.kind == "openrouter":
            return listed.get(name.partition(":")[0])
        stem = name.removesuffix("-latest").removesuffix("-0")
        others = (other for other in listed if other.startswith(stem) and _IMPLIED.fullmatch(other, len(stem)))
        return next((listed[other] for other in others), None)

    async def check(self) -> ProviderStatus:
        listed, endpoint = await self._list(0) or {}, self.endpoint
        problem = self.problem or await self._lister.key_problem()
        return ProviderStatus(endpoint.name, endpoint.kind, self._public_url, not problem, len(listed), problem)

    async def _list(self, max_age: float) -> dict[str, ListedModel] | None:
        age = time.monotonic() - self._listed_at
        if age > (min(max_age, _RECHECK_SECONDS) if self.problem else max_age):
            listing = self._start_listing()
            # Having waited once for a provider that hangs, callers go on without it while it is asked again.
            if not (self._hangs and max_age):
                await asyncio.shield(listing)
        return self._listed

    def _start_listing(self) -> asyncio.Task[None]:
        if self._listing is None or self._listing.done():
            self._listing = asyncio.create_task(self._refresh())
        return self._listing

    async def _refresh(self) -> None:
        try:
            self._listed, self.problem = await self._lister.models(), None
        except ModelError as error:
            if self.problem is None:
                log.warning("Provider %s gave no list of models: %s", self.endpoint.name, error)
            self.problem, self._hangs = str(error), isinstance(error, ProviderTimeout)
        else:
            self._hangs = False
        self._listed_at = time.monotonic()

    def candidates(self, name: str, prompt: Prompt) -> list[Candidate]:
        handle, retries = f"{self.endpoint.name}/{name}", self.endpoint.config.retries
        return [
            Candidate(handle, credential, retries, partial(self._ask, key, name, prompt))
            for key, credential in self._credentials
        ]

    async def _ask(self, key: str | None, name: str, prompt: Prompt, on_delta: OnDelta | None) -> Completion:
        kind = self.endpoint.kind
        if kind in ("ollama", "lmstudio", "azure"):
            await self.prepare(name)
        if kind == "lmstudio":
            await self._check_loaded_size(key, name, prompt)
        model, endpoint = self._target(self._signed, name, prompt)

        def ask(dialect: Dialect, on_delta: OnDelta | None) -> Awaitable[Completion]:
            speaking, fixups = replace(endpoint, dialect=dialect), self._fixups[dialect.protocol]
            return exchange(self._transport, speaking, key, model, fixups, prompt, on_delta)

        return await self._apis.ask(model.name, ask, on_delta)

    async def request_body(
        self, name: str, prompt: Prompt, form: RequestForm | None, *, with_extras: bool
    ) -> tuple[str, Json]:
        await self._load_data()
        config = self.endpoint.config if with_extras else replace(self.endpoint.config, extra_body={})
        model, endpoint = self._target(replace(self.endpoint, config=config), name, prompt)
        dialect = dialect_used(endpoint, model.name, form.protocol if form else None)
        return dialect.protocol, await past_body(replace(endpoint, dialect=dialect), model, prompt, form)

    def _target(self, endpoint: Endpoint, name: str, prompt: Prompt) -> tuple[ModelInfo, Endpoint]:
        model, kind = self.info(name), endpoint.kind
        if kind == "ollama":
            model = replace(model, context_window=prompt.context_window or self._window_beside_turns(model, prompt))
        elif kind == "azure" and (deployed := self._entry(name).model):
            # The request is written for the model, and sent to the deployment.
            config = replace(endpoint.config, extra_body={"model": name} | endpoint.config.extra_body)
            model, endpoint = replace(model, name=deployed), replace(endpoint, config=config)
        return model, endpoint

    def _window_beside_turns(self, model: ModelInfo, prompt: Prompt) -> int:
        """Ollama loads a model anew for each other size, so a summary or the like keeps to that of the turns."""
        window = self._turn_windows.get(model.name, model.context_window)
        return window if rough_tokens(prompt) < window // 2 else max(window, model.context_window)

    async def _check_loaded_size(self, key: str | None, name: str, prompt: Prompt) -> None:
        """LM Studio cuts the middle out of a long prompt, and picks a model's size only when a request loads it."""
        tokens, listed = rough_tokens(prompt), (self._listed or {}).get(name)
        if not listed or tokens < (listed.window or SMALLEST_LOADED) or configured_window(self.endpoint, name):
            return
        if not listed.window and listed.max_window:
            body = {"model": name, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
            await self._transport.request(self.endpoint, key, f"{self.endpoint.base_url}/chat/completions", body)
            await self._list(0)
            self._remember(name, self._entry(name))
        if tokens > (window := self._entry(name).window or tokens):
            raise ModelError("overflow", f"the prompt has about {tokens} tokens, and the model is loaded with {window}")

    async def embed(self, name: str, texts: Sequence[str], on_embedded: OnEmbedded) -> list[list[float]]:
        vectors: list[list[float]] = []
        for start in range(0, len(texts), _EMBEDDING_BATCH):
            batch = partial(self._embed_batch, name, texts[start : start + _EMBEDDING_BATCH], on_embedded)
            vectors += await with_retries(batch, self.endpoint.config.retries)
        return vectors

    async def _embed_batch(
        self, name: str, texts: Sequence[str], on_embedded: OnEmbedded | None = None
    ) -> list[list[float]]:
        vectors, usage = await embeddings.embed(self._transport, self._signed, self._credentials[0][0], name, texts)
        if on_embedded:
            await on_embedded(texts, usage)
        return vectors

    async def transcribe(self, name: str, audio: bytes, file_name: str, media_type: str) -> tuple[str, object]:
        """The text, and the `usage` of the reply."""
        key = self._credentials[0][0]
        ask = partial(transcriptions.transcribe, self._transport, self._signed, key, name, audio, file_name, media_type)
        return await with_retries(ask, self.endpoint.config.retries)

    def close(self) -> None:
        if self._listing:
            self._listing.cancel()
