"""Sends one request in the provider's protocol, and sends it again with a fixup if a setting is refused."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from msgspec.structs import replace

from scrubjay.domain.errors import ModelError
from scrubjay.domain.prompts import Completion, ModelInfo, Prompt, RequestForm
from scrubjay.domain.records import Json
from scrubjay.models.images import with_scaled_images
from scrubjay.models.protocols import anthropic, chat_completions, converse, ollama, responses
from scrubjay.models.protocols.addressing import addressed, with_extras
from scrubjay.models.protocols.fixups import STALE_REASONING, RequestFixup, fixups_for, fixups_with, wants_responses
from scrubjay.models.protocols.reply import CompletionBuilder, OnDelta
from scrubjay.models.providers import Dialect, Endpoint
from scrubjay.models.transport import ProviderTimeout, Transport, UnstreamedTimeout

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Quirks:
    """What a model's replies and refusals have shown."""

    fixups: Sequence[RequestFixup] = ()
    starts_in_reasoning: bool | None = None  # its template writes the opening tag; None until a reply tells


LearnedFixups = dict[tuple[str, str | None], Quirks]  # by model and reasoning effort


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
    "ollama": WireProtocol("/api/chat", ollama.encode, ollama.OllamaReader),
    "converse": WireProtocol("/converse", converse.encode, converse.ConverseReader),
}


def _body(
    protocol: WireProtocol, endpoint: Endpoint, model: ModelInfo, prompt: Prompt, fixups: Sequence[RequestFixup]
) -> Json:
    """Asks for a stream even if nobody follows it, as only that tells a long reply from a silent server."""
    dialect = endpoint.dialect
    for fixup in fixups:
        if fixup.prepare:
            prompt, dialect = fixup.prepare(prompt, dialect)
    extras = endpoint.config.extra_body
    body = with_extras(protocol.encode(model, prompt, dialect, extras.get("stream") is not False), extras)
    for fixup in fixups:
        body = fixup.change(body)
    return body


async def past_body(endpoint: Endpoint, model: ModelInfo, prompt: Prompt, form: RequestForm | None) -> Json:
    """What `exchange` sent."""
    protocol, prompt = PROTOCOLS[endpoint.dialect.protocol], await with_scaled_images(prompt, model)
    body = _body(protocol, endpoint, model, prompt, fixups_with(form.fixups if form else ()))
    return addressed(endpoint, protocol.path, body)[1]


async def exchange(
    transport: Transport,
    endpoint: Endpoint,
    key: str | None,
    model: ModelInfo,
    learned: LearnedFixups,
    prompt: Prompt,
    on_delta: OnDelta | None,
) -> Completion:
    protocol = PROTOCOLS[endpoint.dialect.protocol]
    quirks = learned.setdefault((model.name, prompt.settings.reasoning_effort), Quirks())
    prompt = await with_scaled_images(prompt, model)
    applied = list(quirks.fixups)
    body = _body(protocol, endpoint, model, prompt, applied)
    while True:
        reader = protocol.reader(prompt, on_delta)
        reader.reply.expect(model.name, quirks.starts_in_reasoning)
        try:
            whole = await transport.request(
                endpoint, key, *addressed(endpoint, protocol.path, body), on_event=reader.feed
            )
            break
        except ModelError as error:
            error.received = reader.reply.received
            if isinstance(error, ProviderTimeout) and body.get("stream") is False:
                raise UnstreamedTimeout("timeout", str(error)) from None
            if endpoint.dialect.responses and wants_responses(error):  # better than giving up its reasoning
                raise
            untried = () if reader.reply.started else (each for each in fixups_for(error) if each not in applied)
            bodies = ((each, _body(protocol, endpoint, model, prompt, [*applied, each])) for each in untried)
            if (found := next((pair for pair in bodies if pair[1] != body), None)) is None:
                raise
            log.warning("%s refused a request, so it is asked in another way: %s", model.handle, error)
            applied.append(found[0])
            body = found[1]
    if applied:  # remembered only once they have worked
        quirks.fixups = [fixup for fixup in applied if fixup.lasting]
    if reader.reply.started and not (whole or reader.reply.ended):
        cut_off = ModelError("server_error", "the stream ended before the reply did")
        cut_off.received = reader.reply.received
        raise cut_off
    completion = reader.reply.finish(model.handle)
    if reader.reply.started_in_reasoning is not None:
        quirks.starts_in_reasoning = reader.reply.started_in_reasoning
    form = RequestForm(endpoint.dialect.protocol, tuple(fixup.id for fixup in applied))
    return replace(completion, stale_reasoning=STALE_REASONING in applied, form=form)
