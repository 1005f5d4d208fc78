"""Every model that this server can reach, by handle: `provider/name`."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import lru_cache, partial
from pathlib import Path

from msgspec.structs import replace

from scrubjay.domain.errors import Invalid, ModelError, NotFound
from scrubjay.domain.prompts import Completion, ModelInfo, ModelSettings, Prompt, RequestForm
from scrubjay.domain.records import Json
from scrubjay.domain.urls import is_web_address
from scrubjay.models import sampling
from scrubjay.models.cooldowns import Cooldowns
from scrubjay.models.endpoints import find_endpoints, how_to_set_up
from scrubjay.models.fallback import Candidate, OnRetry, first_answer
from scrubjay.models.json_cache import JsonCache
from scrubjay.models.listing import ListedModel
from scrubjay.models.local.child import Progress
from scrubjay.models.local.provider import DEFAULT, LocalProvider
from scrubjay.models.metering import charge_embedding, charge_transcript, priced_completion
from scrubjay.models.model_data import ModelData, ModelEntry
from scrubjay.models.prices import FREE, Price, listed_price, runs_here
from scrubjay.models.protocols.reply import OnDelta
from scrubjay.models.providers import PLAIN, Endpoint, Provider
from scrubjay.models.remote import ProviderStatus, RemoteProvider
from scrubjay.models.transport import Transport
from scrubjay.models.windows import prompt_window

Embed = Callable[[Sequence[str]], Awaitable[list[list[float]]]]

# Names that agents exported from Letta carry.
_OLD_NAMES = {"openai-proxy": "openai", "google_ai": "gemini", "lmstudio_openai": "lmstudio"}


def _failing(handle: str, reason: str) -> Candidate:
    async def ask(_: OnDelta | None) -> Completion:
        raise ModelError("model_not_found", reason)

    return Candidate(handle, "", 0, ask)


class Models:
    """Making one does no I/O: a provider is first asked for anything when it is needed."""

    def __init__(self, providers: Mapping[str, Provider], home: Path, environ: Mapping[str, str]) -> None:
        self._transport = Transport()
        self._cooldowns = Cooldowns(home / "models" / "cooldowns.json")
        self._learned = JsonCache(home / "models" / "listed.json", ListedModel)
        self._data = ModelData()
        self._remotes: dict[str, RemoteProvider] = {}
        self._custom = lru_cache(maxsize=256)(self._new_custom)  # kept for what their replies have shown
        self._local = LocalProvider(self._transport, home, environ)
        self._embedders: dict[str, tuple[ModelInfo, Embed]] = {}
        self.configure(providers, environ)

    def configure(self, providers: Mapping[str, Provider], environ: Mapping[str, str]) -> None:
        """A provider that has not changed keeps what it has learned."""
        old, remotes = self._remotes, {}
        for name, endpoint in find_endpoints(providers, environ).items():
            unchanged = name in old and old[name].endpoint == endpoint
            remotes[name] = old[name] if unchanged else self._remote(endpoint)
        self._remotes = remotes
        self._pinned: Models = copy(self)
        self._pinned._pinned = self._pinned

    def pinned(self) -> "Models":
        """The same models, with the providers as they are now, whatever is configured later."""
        return self._pinned

    def add_embedder(self, model: ModelInfo, embed: Embed) -> None:
        """Offers an embedding model that runs in this process."""
        self._embedders[model.handle] = model, embed

    async def chat_models(self) -> list[ModelInfo]:
        return [*await self._listed("chat"), *self._local.models()]

    async def embedding_models(self) -> list[ModelInfo]:
        return [*(model for model, _ in self._embedders.values()), *await self._listed("embedding")]

    async def default_model(self) -> str | None:
        """The choice of the first provider that has one, else the model on this computer.

        A provider that the user set up and that is down gives None, not a download of gigabytes.
        """
        remotes = self._remotes.values()
        for remote in remotes:
            if choice := await remote.default_model():
                return choice
        keyless = all(remote.endpoint.discovered for remote in remotes)
        return f"local/{DEFAULT}" if keyless and self._local.installed else None

    async def check_providers(self) -> list[ProviderStatus]:
        return await asyncio.gather(*(remote.check() for remote in self._remotes.values()))

    def provider_at(self, url: str) -> str | None:
        """The name of the provider that is set up at this address."""
        root = url.strip().rstrip("/").removesuffix("/v1")
        named = (name for name, each in self._remotes.items() if each.endpoint.public_url.removesuffix("/v1") == root)
        return next(named, None)

    def download_status(self, handle: str) -> Progress:
        model = self.info(handle)
        return self._local.status(model.name) if self._is_local(model) else Progress("ready", "Nothing to download.")

    async def pull(self, handle: str) -> AsyncIterator[Progress]:
        """Fetches and loads a local model, with progress. It carries on if the caller stops listening."""
        model = self.info(handle)
        if not self._is_local(model):
            yield self.download_status(handle)
            return
        async for report in self._local.pull(model.name):
            yield report

    def info(self, handle: str) -> ModelInfo:
        """What is known of a model without asking. NotFound if its provider is not set up."""
        if handle in self._embedders:
            return self._embedders[handle][0]
        provider, _, name = handle.partition("/")
        if provider == "local":
            return self._local.info(name)
        if provider == "custom" and name:
            return ModelInfo(handle, provider, name, "openai", None, prompt_window(name, self._data.window(None, name)))
        remote, name = self._find(handle)
        return remote.info(name)

    async def prepare(self, handle: str) -> ModelInfo:
        """Like `info`, once the provider has been asked for the model's window. It may be down, or lack the model."""
        provider, _, name = handle.partition("/")
        if provider == "custom":
            await self._data.load()
        elif provider != "local" and handle not in self._embedders:
            remote, name = self._find(handle)
            await remote.prepare(name)
        return self.info(handle)

    def unsent(self, handle: str, settings: ModelSettings, names: Sequence[str]) -> list[str]:
        """Those of the named settings that the model, or its provider's API, has no place for."""
        model = self.info(handle)
        remote = self._remotes.get(model.provider)
        return sampling.unsent(*(remote.as_called(model.name) if remote else (model, PLAIN)), settings, names)

    def expect_window(self, model: ModelInfo, window: int) -> None:
        """Tells the model's provider the window of a turn that is about to run."""
        if remote := self._remotes.get(model.provider):
            remote.expect_window(model.name, window)

    async def price(self, handle: str, prompt_tokens: int = 0) -> Price | None:
        """What a call with a prompt of this length costs now. None if that is not known."""
        if handle.startswith("local/"):
            return FREE
        try:
            remote, name = self._find(handle)
        except NotFound:
            return None
        endpoint = remote.endpoint
        if own := endpoint.config.prices.get(name) or endpoint.config.prices.get(name.removesuffix(":latest")):
            return own
        if runs_here(endpoint.kind, endpoint.base_url, name):
            return FREE
        entry = await self.price_entry(handle)
        return listed_price(entry, prompt_tokens) if entry else None

    async def price_entry(self, handle: str) -> ModelEntry | None:
        """The entry in `genai-prices` that gives this model's prices. None for a model on the user's own machines."""
        try:
            remote, name = self._find(handle)
        except NotFound:
            return None
        return await remote.price_entry(name)

    async def resolve(self, handle: str) -> ModelInfo:
        """Like `info`, but NotFound also if the provider says that it has no such model."""
        model = self.info(handle)
        remote = self._remotes.get(model.provider)
        return await (remote.resolve(model.name) if remote else self.prepare(handle))

    def why_not_for_chat(self, handle: str) -> str | None:
        embeds = handle in self._embedders
        with suppress(NotFound):
            remote, name = self._find(handle)
            embeds = remote.embeds(name)
        return f"{handle} is an embedding model, which can't chat. Choose a chat model." if embeds else None

    async def resolve_chat(self, handle: str) -> ModelInfo:
        """Like `resolve`, and Invalid for an embedding model."""
        model = await self.resolve(handle)
        if problem := self.why_not_for_chat(model.handle):
            raise Invalid(problem)
        return model

    async def complete(
        self, chain: Sequence[str], prompt: Prompt, on_delta: OnDelta | None = None, on_retry: OnRetry | None = None
    ) -> Completion:
        """The answer of the first model in `chain` that gives one."""
        candidates = self._candidates(chain[0], prompt) if chain else []
        for fallback in chain[1:]:  # the turn's window was chosen for the first model
            candidates += self._candidates(fallback, replace(prompt, context_window=None))
        if not candidates:
            raise ModelError("model_not_found", "No model is set up.")
        priced = [
            each._replace(ask=partial(priced_completion, self.price, each.handle, prompt, each.ask))
            for each in candidates
        ]
        return await first_answer(priced, self._cooldowns, on_retry, on_delta)

    async def request_body(
        self, handle: str, prompt: Prompt, form: RequestForm | None, *, with_extras: bool
    ) -> tuple[str, Json] | None:
        """The protocol and the body of a past call. None for a local model, or a provider that is gone."""
        provider, _, name = handle.partition("/")
        if provider == "custom" and is_web_address(url := (prompt.settings.endpoint or "").rstrip("/")):
            remote = self._custom(url, prompt.settings.public_only, name)
        else:
            try:
                remote, name = self._find(handle)
            except NotFound:
                return None
        return await remote.request_body(name, prompt, form, with_extras=with_extras)

    async def embed(self, handle: str, texts: Sequence[str]) -> list[list[float]]:
        if handle in self._embedders:
            return await self._embedders[handle][1](texts)
        remote, name = self._find(handle)
        return await remote.embed(name, texts, partial(charge_embedding, self.price, handle))

    async def transcribe(self, handle: str, audio: bytes, file_name: str, media_type: str) -> str:
        remote, name = self._find(handle)
        text, usage = await remote.transcribe(name, audio, file_name, media_type)
        await charge_transcript(self.price, handle, text, usage)
        return text

    async def close(self) -> None:
        for remote in self._remotes.values():
            remote.close()
        await self._local.close()
        await self._transport.close()

    def _remote(self, endpoint: Endpoint) -> RemoteProvider:
        return RemoteProvider(endpoint, self._transport, self._learned, self._data)

    def _new_custom(self, url: str, public_only: bool, name: str) -> RemoteProvider:
        """One for each model's name, so that the cache's size bounds what clients can make it hold."""
        return self._remote(Endpoint("custom", "openai", url, public_only=public_only))

    def _is_local(self, model: ModelInfo) -> bool:
        return model.provider == "local" and model.handle not in self._embedders

    async def _listed(self, use: str) -> list[ModelInfo]:
        lists = await asyncio.gather(*(remote.models(use) for remote in self._remotes.values()))
        return [model for models in lists for model in models]

    def _find(self, handle: str) -> tuple[RemoteProvider, str]:
        provider, _, name = handle.partition("/")
        if not name:
            raise NotFound(f"Handle {handle} not found: a handle has the form provider/model.")
        if provider not in self._remotes:
            provider = _OLD_NAMES.get(provider, provider)
        if remote := self._remotes.get(provider):
            return remote, name
        if provider in ("local", "custom"):
            raise NotFound(f"Handle {handle} not found: there is no such embedding or transcription model.")
        raise NotFound(f"Handle {handle} not found: {how_to_set_up(provider)}.")

    def _candidates(self, handle: str, prompt: Prompt) -> list[Candidate]:
        provider, _, name = handle.partition("/")
        if provider == "custom":
            url = (prompt.settings.endpoint or "").rstrip("/")
            if not is_web_address(url):
                return [_failing(handle, "a custom/ model needs an http(s) endpoint in its settings")]
            return self._custom(url, prompt.settings.public_only, name).candidates(name, prompt)
        try:
            if provider == "local":
                return self._local.candidates(name, prompt)
            remote, name = self._find(handle)
        except NotFound as error:
            return [_failing(handle, str(error))]
        return remote.candidates(name, prompt)
