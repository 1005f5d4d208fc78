"""One request for a reply, in the provider's protocol, and what to give up when it refuses an optional setting."""

import logging
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from scrubjay.domain.errors import ModelError
from scrubjay.domain.prompts import Completion, ModelInfo, Prompt
from scrubjay.domain.records import Json
from scrubjay.models import anthropic, chat_completions, responses
from scrubjay.models.providers import Endpoint
from scrubjay.models.reply import OnDelta
from scrubjay.models.traits import traits_of
from scrubjay.models.transport import Transport

log = logging.getLogger(__name__)


class Concession(NamedTuple):
    complaint: str  # a pattern in the provider's refusal
    change: Callable[[Json], Json]
    lasting: bool = True  # it holds for the model, not just for this prompt


def _without(*keys: str) -> Callable[[Json], Json]:
    return lambda body: {key: value for key, value in body.items() if key not in keys}


def _renamed(old: str, new: str) -> Callable[[Json], Json]:
    return lambda body: {new if key == old else key: value for key, value in body.items()}


# Which model takes which setting changes faster than a table could follow, but the refusals name the setting.
_CONCESSIONS = (
    Concession(r"set reasoning_effort to 'none'", lambda body: body | {"reasoning_effort": "none"}),
    Concession(
        r"reasoning.effort|support thinking|think value|'minimal' is not", _without("reasoning_effort", "reasoning")
    ),
    Concession(r"temperature.{0,80}(support|deprecated)|support.{0,40}temperature", _without("temperature")),
    Concession(r"use 'max_completion_tokens'", _renamed("max_tokens", "max_completion_tokens")),
    Concession(r"stream_options", _without("stream_options")),
    Concession(r"parallel_tool_calls", _without("parallel_tool_calls")),
    Concession(r"verbosity", _without("verbosity")),
    Concession(r"tool_choice.{0,80}not supported|support.{0,40}tool_choice", _without("tool_choice")),
    Concession(r"thinking.type.disabled", _without("thinking")),
    # Claude ties a thinking block to the model and the prompt that it came from, and compaction changes the prompt.
    Concession(r"signature.{0,40}thinking|bound to a different", anthropic.without_thinking, lasting=False),
    Concession(r"encrypted.content|of type 'reasoning'", responses.without_reasoning, lasting=False),
)

Conceded = dict[str, list[Concession]]  # by model


def _protocol(endpoint: Endpoint, model: ModelInfo) -> Any:
    if endpoint.dialect.protocol == "anthropic":
        return anthropic
    return responses if endpoint.dialect.responses and traits_of(model.name).reasons else chat_completions


def _concession_for(error: ModelError, body: Json, made: list[Concession]) -> Concession | None:
    if error.kind != "format":
        return None
    fitting = (c for c in _CONCESSIONS if c not in made and re.search(c.complaint, str(error), re.IGNORECASE))
    return next((concession for concession in fitting if concession.change(body) != body), None)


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
    made = list(conceded.get(model.name, ()))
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
            if reader.reply.started or (concession := _concession_for(error, body, made)) is None:
                raise
            log.warning("%s refused a setting, so it is asked without it: %s", model.handle, error)
            made.append(concession)
            body = concession.change(body)
    if made:  # only now that they have worked
        conceded[model.name] = [concession for concession in made if concession.lasting]
    if reader.reply.started and not (whole or reader.reply.ended):
        raise ModelError("timeout", "the stream ended before the reply did")
    completion: Completion = reader.reply.finish(model.handle)
    return completion
