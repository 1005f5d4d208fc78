"""Which of a provider's APIs a model is called through."""

import logging
from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from scrubjay.domain.errors import ModelError
from scrubjay.domain.prompts import Completion, Delta
from scrubjay.models.known_models import base_name, capabilities_of
from scrubjay.models.protocols.fixups import wants_responses
from scrubjay.models.protocols.reply import OnDelta
from scrubjay.models.providers import DIALECTS, Dialect, Endpoint

log = logging.getLogger(__name__)

Ask = Callable[[Dialect, OnDelta | None], Awaitable[Completion]]

_RESPONSES = Dialect(protocol="responses")
_NOT_THE_API = ("rate_limit", "timeout", "billing", "overflow")  # these say nothing about the API


def dialect_for(endpoint: Endpoint, name: str) -> Dialect:
    """How a model is called first. If the result has `responses` set, the other API may be tried too."""
    dialect, reasons = endpoint.dialect, capabilities_of(name).reasons
    if api := endpoint.config.api:
        return _RESPONSES if api == "responses" else replace(dialect, responses=False)
    if endpoint.kind in ("bedrock", "vertex"):
        return DIALECTS["anthropic"] if base_name(name).startswith("claude") else _RESPONSES if reasons else dialect
    if dialect.responses and reasons:
        return replace(_RESPONSES, responses=dialect != DIALECTS["openai"])  # OpenAI itself surely has it
    return dialect


def dialect_used(endpoint: Endpoint, name: str, protocol: str | None) -> Dialect:
    """That of a past call, which may have gone through the provider's other API."""
    first = dialect_for(endpoint, name)
    if protocol in (None, first.protocol):
        return first
    return _RESPONSES if protocol == "responses" else endpoint.dialect


class ApiChooser:
    """Finds out by trying: a gateway may lack the Responses API, and may hide a model that needs it behind any name."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._chat = replace(endpoint.dialect, responses=False)
        self._settled: dict[str, Dialect] = {}

    def dialect(self, name: str) -> Dialect:
        return self._settled.get(name) or dialect_for(self._endpoint, name)

    async def ask(self, name: str, ask: Ask, on_delta: OnDelta | None) -> Completion:
        dialect = self.dialect(name)
        if dialect.protocol != "responses" or not dialect.responses:
            try:
                return await ask(dialect, on_delta)
            except ModelError as error:
                if not (dialect.responses and wants_responses(error)):
                    raise
        return await self._either(name, ask, on_delta)

    async def _either(self, name: str, ask: Ask, on_delta: OnDelta | None) -> Completion:
        streamed = False

        def pass_on(delta: Delta) -> None:
            nonlocal streamed
            streamed = True
            if on_delta:
                on_delta(delta)

        try:
            completion = await ask(_RESPONSES, on_delta and pass_on)
        except ModelError as error:
            refused = error.status or error.kind == "unknown"  # and not, say, a reply that a filter withdrew
            if streamed or not refused or error.kind in _NOT_THE_API:
                raise
            completion = await ask(self._chat, on_delta)
            if error.kind != "server_error" or error.status == 501:  # else it may pass, and is tried again next time
                log.warning("%s/%s is called through chat completions: %s", self._endpoint.name, name, error)
                self._settled[name] = self._chat
        else:
            self._settled[name] = _RESPONSES
        return completion
