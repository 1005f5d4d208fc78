"""Resolves a request into a RunContext. Every entry point goes through here."""

from pathlib import Path
from typing import Any

from scrubjay.context.config import Config
from scrubjay.context.hooks import Hooks
from scrubjay.context.run_context import RunContext
from scrubjay.domain.conversations import default_conversation_id
from scrubjay.domain.errors import Invalid
from scrubjay.domain.runs import ContextRequest
from scrubjay.store import agents, conversations, tools
from scrubjay.store.sql import Sql


class ContextBuilder:
    def __init__(self, config: Config, models: Any, toolbox: Any, home: Path) -> None:
        self.config, self._models, self._toolbox, self._home = config, models, toolbox, home

    async def build(self, store: Sql, request: ContextRequest) -> RunContext:
        owner = agent = await agents.resolve(store, request.agent)
        if request.session_key and not request.conversation_id:
            conversation = await conversations.of_session(store, owner.id, request.session_key)
        else:
            wanted = request.conversation_id or default_conversation_id(owner.id)
            conversation = await conversations.CONVERSATIONS.get(store, wanted)
            if conversation.agent_id != owner.id:
                raise conversations.CONVERSATIONS.missing(wanted)
        if conversation and conversation.speaker_id != owner.id:
            agent = await agents.AGENTS.find(store, conversation.speaker_id) or owner
        model = request.requested_model or (conversation and conversation.model) or agent.model
        model = model or self.config.get(("defaults", "model")) or await self._models.default_model()
        if not model:
            raise Invalid("No model is set up.")
        return RunContext(
            request=request,
            owner_id=owner.id,
            conversation=conversation,
            agent=agent,
            instructions=agent.system,
            sections=(),
            model=model,
            fallbacks=(),
            model_settings=(conversation and conversation.model_settings) or agent.model_settings,
            context_window=agent.context_window or self._models.info(model).context_window,
            tools=tuple(self._toolbox.ready(tool) for tool in await tools.of_agent(store, agent.id)),
            hooks=Hooks(),
            timeout=600,
        )
