"""One request for a reply, in the provider's protocol, and what to give up when it refuses an optional setting."""

import logging
from typing import Any

from scrubjay.domain.errors import ModelError
from scrubjay.domain.prompts import Completion, ModelInfo, Prompt
from scrubjay.models import anthropic, chat_completions, responses
from scrubjay.models.fixups import RequestFixup, concession_for
from scrubjay.models.providers import Endpoint
from scrubjay.models.reply import OnDelta
from scrubjay.models.traits import traits_of
from scrubjay.models.transport import Transport

log = logging.getLogger(__name__)

Conceded = dict[tuple[str, str | None], list[RequestFixup]]  # by model and effort, as it may refuse only some efforts


def _protocol(endpoint: Endpoint, model: ModelInfo) -> Any:
    if endpoint.dialect.protocol == "anthropic":
        return anthropic
    return responses if endpoint.dialect.responses and traits_of(model.name).reasons else chat_completions


async def exchange(
    transport: Transport,
    endpoint: Endpoint,
    key: str | None,
    model: ModelInfo,
    conceded: Conceded,
    prompt: Prompt,
    on_delta: OnDelta | None,
) -> Completion:
    protocol = _protocol(endpoint, model)
    body = protocol.encode(model, prompt, endpoint.dialect, on_delta is not None) | endpoint.config.extra_body
    asked = model.name, prompt.settings.reasoning_effort
    made = list(conceded.get(asked, ()))
    for earlier in made:
        body = earlier.change(body)
    while True:
        reader = protocol.Reader(prompt, on_delta)
        try:
            whole = await transport.request(
                endpoint, key, endpoint.base_url + protocol.PATH, body, on_event=reader.feed
            )
            break
        except ModelError as error:
            if reader.reply.started or (concession := concession_for(error, body, made)) is None:
                raise
            log.warning("%s refused a request, so it is asked in another way: %s", model.handle, error)
            made.append(concession)
            body = concession.change(body)
    if made:  # only now that they have worked
        conceded[asked] = [concession for concession in made if concession.lasting]
    if reader.reply.started and not (whole or reader.reply.ended):
        raise ModelError("timeout", "the stream ended before the reply did")
    completion: Completion = reader.reply.finish(model.handle)
    return completion
