"""Prices each model call, and adds it to the charges of whoever made it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from scrubjay.domain.errors import ModelError
from scrubjay.domain.messages import Message, Reasoning, Text, ToolCall, ToolResult
from scrubjay.domain.prompts import Completion, Delta, Prompt, Usage
from scrubjay.domain.spending import Charge, current_charges
from scrubjay.domain.text import to_json
from scrubjay.models.prices import Price, plausible
from scrubjay.models.protocols.reply import OnDelta

PriceOf = Callable[[str, int], Awaitable[Price | None]]  # by a model's handle, and the tokens of the prompt
OnEmbedded = Callable[[Sequence[str], object], Awaitable[None]]  # the texts, and the `usage` of the reply

CHARS_PER_TOKEN = 4


def _chars(message: Message | Completion) -> int:
    texts = (part.text for part in message.parts if isinstance(part, Text | Reasoning | ToolResult))
    return sum(map(len, texts)) + sum(len(part.arguments) for part in message.parts if isinstance(part, ToolCall))


def _estimate(prompt: Prompt, reply_chars: int) -> Usage:
    chars = len(prompt.system) + len(to_json(prompt.tools)) + sum(map(_chars, prompt.messages))
    return Usage(chars // CHARS_PER_TOKEN, reply_chars // CHARS_PER_TOKEN)


async def charge(price_of: PriceOf, model: str, reported: Usage, estimate: Callable[[], Usage]) -> Usage:
    """The usage with its cost. If the provider reported no tokens, the cost is that of the estimate."""
    usage = plausible(reported)
    if price := await price_of(model, usage.prompt_tokens):
        usage = replace(usage, cost_usd=price.cost(usage if usage != Usage() else estimate()))
    if (charges := current_charges.get()) is not None:
        charges.append(Charge(model, usage))
    return usage


async def charge_embedding(price_of: PriceOf, model: str, texts: Sequence[str], usage: object) -> None:
    tokens = usage.get("prompt_tokens", usage.get("total_tokens")) if isinstance(usage, dict) else None
    reported = Usage(tokens if isinstance(tokens, int) else 0)
    await charge(price_of, model, reported, lambda: Usage(sum(map(len, texts)) // CHARS_PER_TOKEN))


async def charge_transcript(price_of: PriceOf, model: str, text: str, usage: object) -> None:
    """A model that bills by the second reports no tokens, so only its text is counted."""
    match usage:
        case {"input_tokens": int(heard), "output_tokens": int(written)}:
            reported = Usage(heard, written)
        case _:
            reported = Usage()
    await charge(price_of, model, reported, lambda: Usage(0, len(text) // CHARS_PER_TOKEN))


async def priced_completion(
    price_of: PriceOf,
    model: str,
    prompt: Prompt,
    ask: Callable[[OnDelta | None], Awaitable[Completion]],
    on_delta: OnDelta | None,
) -> Completion:
    """One try of a call. A provider bills even one that is cancelled, breaks off or comes back empty."""
    streamed = 0

    def count(delta: Delta) -> None:
        nonlocal streamed
        streamed += len(delta.text)
        if on_delta:
            on_delta(delta)

    try:
        done = await ask(count if on_delta else None)
    except (asyncio.CancelledError, ModelError) as error:
        received = max(streamed, error.received) if isinstance(error, ModelError) else streamed
        if received or not isinstance(error, ModelError) or error.kind == "empty":
            await charge(price_of, model, Usage(), lambda: _estimate(prompt, received))
        raise
    return replace(done, usage=await charge(price_of, done.model, done.usage, lambda: _estimate(prompt, _chars(done))))
