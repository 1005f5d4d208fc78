"""Asks a provider which models it has, and reads each service's way of giving their sizes."""

import asyncio
import re
from contextlib import suppress
from typing import Any, Literal
from urllib.parse import urlencode

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.domain.errors import ModelError
from scrubjay.domain.records import Json
from scrubjay.models.providers import Endpoint
from scrubjay.models.transport import Transport

LISTING_SECONDS = 4
_MAX_PAGES = 10

_EMBEDDING = re.compile(r"embed|minilm|(^|[/-])(bge|e5|gte)-", re.IGNORECASE)
_NOT_CHAT = re.compile(
    r"whisper|tts|dall-e|moderation|transcribe|realtime|audio|image|^(sora|veo|davinci|babbage)|rerank|turbo-instruct"
    r"|prompt-guard|orpheus|-ocr|sonic",
    re.IGNORECASE,
)
# vLLM; OpenRouter and Moonshot; Anthropic; Groq; Mistral.
_WINDOW_KEYS = ("max_model_len", "context_length", "max_input_tokens", "context_window", "max_context_length")
_UNREADABLE = (ModelError, LookupError, TypeError, AttributeError)


class ListedModel(Struct, frozen=True, omit_defaults=True):
    use: Literal["chat", "embedding", "other"] = "chat"
    window: int | None = None  # as it is served
    max_window: int | None = None  # as it was trained, where the size is chosen when it is loaded
    model: str | None = None  # the one behind an Azure deployment
    output: int | None = None
    dimensions: int | None = None
    lacks_tools: bool = False


def _size(*values: Any) -> int | None:
    return next((value for value in values if type(value) is int and value > 0), None)


def use_of(name: str) -> Literal["chat", "embedding", "other"]:
    return "embedding" if _EMBEDDING.search(name) else "other" if _NOT_CHAT.search(name) else "chat"


def _listed(name: str, row: Json) -> ListedModel:
    outputs = row.get("max_tokens"), row.get("max_completion_tokens")
    return ListedModel(
        "embedding" if row.get("type") in ("embedding", "embeddings") else use_of(name),
        _size(*map(row.get, _WINDOW_KEYS), (row.get("meta") or {}).get("n_ctx")),
        output=_size(*outputs, (row.get("top_provider") or {}).get("max_completion_tokens")),
    )


class Lister:
    def __init__(self, transport: Transport, endpoint: Endpoint) -> None:
        self._transport, self._endpoint = transport, endpoint
        self._root = endpoint.base_url.removesuffix("/v1")

    async def key_problem(self) -> str | None:
        """Why the key is refused, for the providers whose `models` wouldn't show that."""
        endpoint = self._endpoint
        try:
            if endpoint.kind == "openrouter":  # it lists its models to anyone
                await self.ask(f"{endpoint.base_url}/key")
            elif endpoint.config.models and endpoint.keys:
                await self._served()
        except ModelError as error:
            return str(error) if error.status == 401 else None  # it need not have a listing
        return None

    async def models(self) -> dict[str, ListedModel]:
        """With `models` in the config, only a provider that must be asked what they are is asked."""
        kind, named = self._endpoint.kind, self._endpoint.config.models
        listed = {name: ListedModel("embedding" if _EMBEDDING.search(name) else "chat") for name in named}
        if not named:
            listed = await self._served()
        elif kind in ("azure", "lmstudio"):
            with suppress(ModelError):
                listed |= {name: entry for name, entry in (await self._served()).items() if name in listed}
        if kind == "ollama":
            details = await asyncio.gather(*(self._ollama_details(name, entry) for name, entry in listed.items()))
            listed = dict(zip(listed, details, strict=True))
        return listed

    async def _served(self) -> dict[str, ListedModel]:
        own = {"lmstudio": self._lm_studio, "azure": self._azure, "bedrock": self._bedrock, "vertex": self._vertex}
        try:
            return await own.get(self._endpoint.kind, self._standard)()
        except (LookupError, TypeError, AttributeError):
            raise ModelError("unknown", "the reply is not a list of models") from None

    async def ask(self, url: str, body: Json | None = None) -> Any:
        key = next(iter(self._endpoint.keys), None)
        return await self._transport.request(self._endpoint, key, url, body, deadline=LISTING_SECONDS)

    async def _standard(self) -> dict[str, ListedModel]:
        kind = self._endpoint.kind
        reply = await self.ask(self._endpoint.base_url + ("/models?limit=1000" if kind == "anthropic" else "/models"))
        rows = reply if isinstance(reply, list) else reply["data"] or ()
        named = {row["id"].removeprefix("models/" if kind == "gemini" else ""): row for row in rows}
        return {name: _listed(name, row) for name, row in named.items()}

    async def _ollama_details(self, name: str, entry: ListedModel) -> ListedModel:
        with suppress(*_UNREADABLE):
            shown = await self.ask(f"{self._root}/api/show", {"model": name})
            sizes = {key.partition(".")[2]: value for key, value in (shown.get("model_info") or {}).items()}
            abilities, trained = shown.get("capabilities") or (), _size(sizes.get("context_length"))
            if "embedding" in abilities or entry.use == "embedding":
                return ListedModel("embedding", trained, dimensions=_size(sizes.get("embedding_length")))
            chosen = re.search(r"^num_ctx\s+([1-9]\d{0,8})", shown.get("parameters") or "", re.MULTILINE)
            window = int(chosen[1]) if chosen else trained if name.endswith("cloud") else None
            return ListedModel("chat", window, trained, lacks_tools=bool(abilities) and "tools" not in abilities)
        return entry

    async def _lm_studio(self) -> dict[str, ListedModel]:
        """Only its own listings have the sizes, and only a model that is loaded has a window."""

        def sized(name: str, row: Json, loaded: Any) -> ListedModel:
            return replace(_listed(name, row), window=_size(loaded), max_window=_size(row.get("max_context_length")))

        with suppress(*_UNREADABLE):
            listed = {}
            for row in (await self.ask(f"{self._root}/api/v1/models"))["models"]:
                loaded = {each["id"]: each["config"].get("context_length") for each in row["loaded_instances"]}
                for name, size in ({row["key"]: next(iter(loaded.values()), None)} | loaded).items():
                    listed[name] = sized(name, row, size)
            return listed
        with suppress(*_UNREADABLE):  # before version 0.4
            rows = (await self.ask(f"{self._root}/api/v0/models"))["data"]
            return {row["id"]: sized(row["id"], row, row.get("loaded_context_length")) for row in rows}
        return await self._standard()

    async def _azure(self) -> dict[str, ListedModel]:
        """A request names a deployment. `/models` is Azure's whole catalogue, and only this old version lists them."""
        try:
            rows = (await self.ask(f"{self._root}/deployments?api-version=2023-03-15-preview"))["data"]
        except ModelError as error:
            if error.status not in (400, 404):
                raise
            await self._standard()  # which still tells whether the key is right
            return {}
        return {row["id"]: ListedModel(use_of(row["model"]), model=row["model"]) for row in rows}

    async def _bedrock(self) -> dict[str, ListedModel]:
        """Newer models are called only through an inference profile, and older ones by their own ids."""
        root = self._endpoint.base_url.replace("bedrock-runtime", "bedrock")
        profiles = await self.ask(f"{root}/inference-profiles?maxResults=1000&type=SYSTEM_DEFINED")
        models = await self.ask(f"{root}/foundation-models?byInferenceType=ON_DEMAND&byOutputModality=TEXT")
        names = [row["inferenceProfileId"] for row in profiles.get("inferenceProfileSummaries", ())]
        names += [row["modelId"] for row in models.get("modelSummaries", ())]
        return {name: ListedModel() for name in names if use_of(name) == "chat" and "stability." not in name}

    async def _vertex(self) -> dict[str, ListedModel]:
        root, names = self._endpoint.base_url.rpartition("/v1/projects/")[0], list[str]()
        for publisher in ("google", "anthropic"):
            query: Json = {"pageSize": 100}
            for _ in range(_MAX_PAGES):
                page = await self.ask(f"{root}/v1beta1/publishers/{publisher}/models?{urlencode(query)}")
                names += [row["name"].rpartition("/")[2] for row in page.get("publisherModels", ())]
                if not (token := page.get("nextPageToken")):
                    break
                query["pageToken"] = token
        chat = (name for name in names if use_of(name) == "chat")
        return {name: ListedModel() for name in chat if name.startswith(("gemini", "claude"))}
