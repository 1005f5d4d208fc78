"""Sends one request in the provider's protocol, and sends it again with a fixup if a setting is refused."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from scrubjay.domain.errors import ModelError
from scrubjay.domain.prompts import Completion, ModelInfo, Prompt
from scrubjay.domain.records import Json
from scrubjay.models.known_models import capabilities_of
from scrubjay.models.protocols import anthropic, chat_completions, responses
from scrubjay.models.protocols.fixups import RequestFixup, fixup_for
from scrubjay.models.protocols.reply import CompletionBuilder, OnDelta
from scrubjay.models.providers import Dialect, Endpoint
from scrubjay.models.transport import Transport

log = logging.getLogger(__name__)

LearnedFixups = dict[tuple[str, str | None], list[RequestFixup]]  # by model and reasoning effort


class ReplyReader(Protocol):
    reply: CompletionBuilder

    def feed(self, event: Any) -> None:
        """Reads one event of a stream, or a whole response body."""


class WireProtocol(NamedTuple):
    path: str
    encode: Callable[[ModelInfo, Prompt, Dialect, bool], Json]  # the last argument asks for a stream
    reader: Callable[[Prompt, OnDelta | None], ReplyReader]


PROTOCOLS = {
    "openai": WireProtocol("/chat/completions", chat_completions.encode, chat_completions.ChatReader),
    "responses": WireProtocol("/responses", responses.encode, responses.ResponsesReader),
    "anthropic": WireProtocol("/messages", anthropic.encode, anthropic.MessagesReader),
}


async def exchange(
    transport: Transport,
    endpoint: Endpoint,
    key: str | None,
    model: ModelInfo,
    learned: LearnedFixups,
    prompt: Prompt,
    on_delta: OnDelta | None,
) -> Completion:
    use_responses = endpoint.dialect.responses and capabilities_of(model.name).reasons
    protocol = PROTOCOLS["responses" if use_responses else endpoint.dialect.protocol]
    url = endpoint.base_url + protocol.path
    body = protocol.encode(model, prompt, endpoint.dialect, on_delta is not None) | endpoint.config.extra_body
    asked = model.name, prompt.settings.reasoning_effort
    applied = list(learned.get(asked, ()))
    for earlier in applied:
        body = earlier.change(body)
    while True:
        reader = protocol.reader(prompt, on_delta)
        try:
            whole = await transport.request(endpoint, key, url, body, on_event=reader.feed)
            break
        except ModelError as error:
            if reader.reply.started or (fixup := fixup_for(error, body, applied)) is None:
                raise
            log.warning("%s refused a request, so it is asked in another way: %s", model.handle, error)
            applied.append(fixup)
            body = fixup.change(body)
    if applied:  # remembered only once they have worked
        learned[asked] = [fixup for fixup in applied if fixup.lasting]
    if reader.reply.started and not (whole or reader.reply.ended):
        raise ModelError("timeout", "the stream ended before the reply did")
    return reader.reply.finish(model.handle)
