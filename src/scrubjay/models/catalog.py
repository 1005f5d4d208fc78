"""Every model that this server can reach, by handle: `provider/name`."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

from scrubjay.domain.errors import ModelError, NotFound
from scrubjay.domain.prompts import Completion, ModelInfo, Prompt
from scrubjay.models.cooldowns import Cooldowns
from scrubjay.models.fallback import Candidate, first_answer
from scrubjay.models.listing import Listed
from scrubjay.models.notes import Notes
from scrubjay.models.providers import DIALECTS, Endpoint, Provider, find_endpoints, is_web_address
from scrubjay.models.remote import Remote
from scrubjay.models.reply import OnDelta
from scrubjay.models.traits import DEFAULT_WINDOW, traits_of
from scrubjay.models.transport import Transport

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
        self._learned = Notes(home / "models" / "sizes.json", Listed)
        self._remotes = {
            name: Remote(endpoint, self._transport, self._learned)
            for name, endpoint in find_endpoints(providers, environ).items()
        }
        self._embedders: dict[str, tuple[ModelInfo, Embed]] = {}

    def add_embedder(self, model: ModelInfo, embed: Embed) -> None:
        """Offers an embedding model that runs in this process."""
        self._embedders[model.handle] = model, embed

    async def chat_models(self) -> list[ModelInfo]:
        return await self._listed("chat")

    async def embedding_models(self) -> list[ModelInfo]:
        return [*(model for model, _ in self._embedders.values()), *await self._listed("embedding")]

    async def default_model(self) -> str | None:
        """The choice of the first provider that has one."""
        choices = await asyncio.gather(*(remote.default_model() for remote in self._remotes.values()))
        return next(filter(None, choices), None)

    def info(self, handle: str) -> ModelInfo:
        """What is known of a model without asking. NotFound if its provider is not set up."""
        if handle in self._embedders:
            return self._embedders[handle][0]
        provider, _, name = handle.partition("/")
        if provider == "custom" and name:
            return ModelInfo(handle, provider, name, "openai", None, traits_of(name).window or DEFAULT_WINDOW)
        remote, name = self._find(handle)
        return remote.info(name)

    async def resolve(self, handle: str) -> ModelInfo:
        """Like `info`, but NotFound also if the provider says that it has no such model."""
        model = self.info(handle)
        remote = self._remotes.get(model.provider)
        return await remote.resolve(model.name) if remote else model

    async def complete(self, chain: Sequence[str], prompt: Prompt, on_delta: OnDelta | None = None) -> Completion:
        """The answer of the first model in `chain` that gives one. Streams only if there is an `on_delta`."""
        candidates = [candidate for handle in chain for candidate in self._candidates(handle, prompt)]
        if not candidates:
            raise ModelError("model_not_found", "No model is set up.")
        return await first_answer(candidates, self._cooldowns, on_delta)

    async def embed(self, handle: str, texts: Sequence[str]) -> list[list[float]]:
        if handle in self._embedders:
            return await self._embedders[handle][1](texts)
        remote, name = self._find(handle)
        return await remote.embed(name, texts)

    async def close(self) -> None:
        for remote in self._remotes.values():
            remote.close()
        await self._transport.close()

    async def _listed(self, use: str) -> list[ModelInfo]:
        lists = await asyncio.gather(*(remote.models(use) for remote in self._remotes.values()))
        return [model for models in lists for model in models]

    def _find(self, handle: str) -> tuple[Remote, str]:
        provider, _, name = handle.partition("/")
        if not name:
            raise NotFound(f"Handle {handle} not found: a handle has the form provider/model.")
        if provider not in self._remotes:
            provider = _OLD_NAMES.get(provider, provider)
        if remote := self._remotes.get(provider):
            return remote, name
        dialect = DIALECTS.get(provider)
        cure = (
            f"set {dialect.url_env if provider in ('ollama', 'vllm', 'lmstudio') else dialect.key_env} or "
            if dialect
            else ""
        )
        raise NotFound(f"Handle {handle} not found: {cure}add [providers.{provider}] to scrubjay.toml.")

    def _candidates(self, handle: str, prompt: Prompt) -> list[Candidate]:
        provider, _, name = handle.partition("/")
        if provider == "custom":
            url = (prompt.settings.endpoint or "").rstrip("/")
            if not is_web_address(url):
                return [_failing(handle, "a custom/ model needs an http(s) endpoint in its settings")]
            return Remote(Endpoint(provider, "openai", url), self._transport, self._learned).candidates(name, prompt)
        try:
            remote, name = self._find(handle)
        except NotFound as error:
            return [_failing(handle, str(error))]
        return remote.candidates(name, prompt)
