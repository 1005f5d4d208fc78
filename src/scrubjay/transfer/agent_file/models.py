"""Finds, on this server, the models that an agent file names.

An endpoint URL from the file is used only for a `custom/` model, and only if the file is trusted.
"""

import hashlib
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from scrubjay.agents.model_lookup import ModelLookup, check_endpoint
from scrubjay.domain.agents import Agent
from scrubjay.domain.conversations import Conversation
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.prompts import ModelSettings
from scrubjay.letta.model_settings import LlmConfig
from scrubjay.memory.search.indexer import LOCAL, model_for
from scrubjay.transfer.agent_file.entries import EntryWithEmbedding
from scrubjay.transfer.options import ImportOptions


def digest_of(llm_config: object) -> str:
    return hashlib.sha256(msgspec.json.encode(llm_config, order="sorted")).hexdigest()[:16]


@dataclass
class ModelMapper:
    models: ModelLookup
    admin: bool
    warnings: list[str]
    risks: list[str]
    missing: list[str]  # chat models that this server lacks
    options: ImportOptions

    def named_by(self, config: LlmConfig) -> tuple[str, str | None]:
        """The handle, and the address if it is a `custom/` one."""
        url = config.model_endpoint or ""
        if config.handle in self.options.model_map:
            return config.handle or "", None
        if url and (provider := self.models.provider_at(url)):
            return f"{provider}/{config.model}", None
        if config.handle and not config.handle.startswith("custom/"):
            return config.handle, None
        if config.model_endpoint_type == "openai" and url and not url.startswith("https://api.openai.com/"):
            return f"custom/{config.model}", url
        return f"{config.provider_name or config.model_endpoint_type or 'openai'}/{config.model}", None

    async def for_agent(self, agent: Agent) -> Agent:
        settings = agent.model_settings
        if summarizer := self.options.model_map.get(agent.compaction.model or ""):
            compaction = replace(
                agent.compaction, model=await self.models.resolve_chat(summarizer), model_settings=None
            )
            agent = replace(agent, compaction=compaction)
        if other := self.options.model or self.options.model_map.get(agent.model or ""):
            handle = await self.models.resolve_chat(other)
            if handle != await self._known(agent.model or ""):
                # Limits and thinking were chosen for the other model.
                plain = ModelSettings(parallel_tool_calls=settings.parallel_tool_calls)
                settings = replace(plain, response_format=settings.response_format)
                agent = replace(agent, context_window=None)
            return replace(agent, model=handle, model_settings=await self._checked(handle, settings))
        model = await self.handle(agent.model)
        return replace(agent, model=model, model_settings=await self._checked(model, settings))

    async def for_conversation(self, conversation: Conversation) -> Conversation:
        handle, settings = conversation.model, conversation.model_settings
        if other := self.options.model or self.options.model_map.get(handle or ""):
            own = None if self.options.model else await self.models.resolve_chat(other)
            return replace(conversation, model=own, model_settings=None, context_window=None)
        if settings and settings.endpoint:  # without one, a `custom/` model is at the agent's address
            settings = await self._checked(handle, settings)
        return replace(conversation, model=await self.handle(handle), model_settings=settings)

    async def _checked(self, handle: str | None, settings: ModelSettings) -> ModelSettings:
        if not (handle or "").startswith("custom/"):
            return replace(settings, endpoint=None)
        url = settings.endpoint or ""
        await check_endpoint(url, f"The address of the model {handle}", admin=self.admin)
        self.risks.append(f"send conversations to {url}, where its model {handle} is")
        self.warnings.append(f"The model {handle} is at {url}, so conversations will be sent there.")
        return replace(settings, public_only=not self.admin)

    async def _known(self, handle: str) -> str | None:
        try:
            return await self.models.resolve(handle)
        except (NotFound, Invalid):
            return None

    async def handle(self, handle: str | None, effect: str = "Turns fail", field: str = "model") -> str | None:
        """An unknown handle is kept, as its provider can be set up later."""
        if handle is None:
            return None
        if known := await self._known(handle):
            return known
        lack = f"The model {handle} is not available here. {effect} until you set up its provider"
        if not self.options.preview:
            advice = f"To map it on import: --map-model {handle}=HANDLE (over HTTP: `model_map`)."
            self.warnings.append(f"{lack} or change the agent's `{field}`. {advice}")
        elif field == "model":
            self.missing.append(handle)
        else:
            self.warnings.append(f"{lack}.")
        return handle

    async def embedder(self, entry: EntryWithEmbedding) -> str | None:
        handle, config = entry.embedding, entry.embedding_config
        if handle is None and config:
            provider = self.models.provider_at(config.embedding_endpoint) if config.embedding_endpoint else None
            name = config.embedding_model
            spelled = name and f"{provider or config.embedding_endpoint_type}/{name}"
            handle = spelled if provider and config.handle not in self.options.model_map else config.handle or spelled
        if other := self.options.embedding or self.options.model_map.get(handle or ""):
            return await self.models.resolve(other)
        if model_for(handle) == LOCAL:
            return handle or None
        return await self.handle(handle, "Search goes by words alone", "embedding")
