"""One model call: retries, then the next key, then the next model."""

import asyncio
import itertools
import random
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from scrubjay.domain.errors import ModelError, PromptRefused
from scrubjay.domain.prompts import Attempt, Completion, Delta, Retry
from scrubjay.models.cooldowns import Cooldowns
from scrubjay.models.failures import may_blame_prompt
from scrubjay.models.protocols.reply import OnDelta
from scrubjay.models.transport import ProviderTimeout, UnstreamedTimeout

T = TypeVar("T")
OnRetry = Callable[[Retry], None]

FIRST_WAIT = 0.25
MAX_WAIT = 60  # a provider that asks for more has failed, as far as this turn is concerned
BUSY_WAITS = (1, 2, 4, 8, 15, 30)  # for a busy provider. They add up to the minute by which rate limits are counted.


class Candidate(NamedTuple):
    """A model with one of its provider's keys."""

    handle: str
    credential: str  # names the address and key without revealing the key
    retries: int
    ask: Callable[[OnDelta | None], Awaitable[Completion]]


def _wait(error: ModelError, tries: int, is_last: bool) -> float | None:
    """Seconds until the next try, or None if there should be none."""
    temporary = error.kind in ("rate_limit", "timeout", "server_error", "empty")
    if not temporary or isinstance(error, UnstreamedTimeout) or (error.retry_after or 0) > MAX_WAIT:
        return None
    slow = error.kind == "rate_limit" or isinstance(error, ProviderTimeout) or error.retry_after
    if not is_last and (slow or tries > 0):
        return None
    return error.retry_after or FIRST_WAIT * 2**tries * random.uniform(0.75, 1.25)


def _busy_wait(error: ModelError, tries: int, waited: float) -> float | None:
    if tries >= len(BUSY_WAITS) or waited >= MAX_WAIT or (error.retry_after or 0) > MAX_WAIT:
        return None
    return error.retry_after or BUSY_WAITS[tries] * random.uniform(0.9, 1.2)


async def with_retries(
    call: Callable[[], Awaitable[T]], retries: int, *, is_last: bool = True, patient: bool = False
) -> T:
    """Unless `is_last`, there is a fallback to go to, so only a quick failure is retried, once.

    With `patient`, a busy provider gets about a minute, unless `retries` is 0.
    """
    waited, busy, failed = 0.0, itertools.count(), itertools.count()
    while True:
        try:
            return await call()
        except ModelError as error:
            if patient and retries and error.kind == "rate_limit":
                wait = _busy_wait(error, next(busy), waited)
            else:
                wait = _wait(error, tries, is_last) if (tries := next(failed)) < retries else None
            if wait is None:
                raise
        waited += wait
        await asyncio.sleep(wait)


class _Retrier:
    """Sends a `restart` delta before the next try, if a failed try has streamed anything."""

    def __init__(self, on_delta: OnDelta | None, on_retry: OnRetry | None) -> None:
        self._on_delta, self._on_retry = on_delta, on_retry
        self._streamed = False

    def _pass_on(self, delta: Delta) -> None:
        self._streamed = delta.kind != "restart"
        if self._on_delta:
            self._on_delta(delta)

    async def ask(self, candidate: Candidate, *, is_last: bool) -> Completion:
        failed: ModelError | None = None

        async def once() -> Completion:
            nonlocal failed
            if failed and self._on_retry:
                self._on_retry(Retry(candidate.handle, failed.kind, failed.status))
            if self._streamed:
                self._pass_on(Delta("restart"))
            try:
                return await candidate.ask(self._pass_on if self._on_delta else None)
            except ModelError as error:
                failed = error
                raise

        return await with_retries(once, candidate.retries, is_last=is_last, patient=is_last)


def _summary(attempts: Sequence[Attempt], errors: Sequence[ModelError]) -> ModelError:
    # The content is to blame only if no model failed for another reason.
    main = next((error for error in reversed(errors) if error.kind != "format"), errors[-1])
    reasons = "; ".join(f"{attempt.model} ({attempt.kind}): {attempt.reason}" for attempt in attempts)
    message = f"Every model failed. {reasons}" if len(attempts) > 1 else f"The model failed. {reasons}"
    failure = PromptRefused if any(map(may_blame_prompt, errors)) else ModelError
    return failure(main.kind, message, status=main.status, retry_after=main.retry_after)


async def first_answer(
    candidates: Sequence[Candidate], cooldowns: Cooldowns, on_retry: OnRetry | None, on_delta: OnDelta | None
) -> Completion:
    retrier = _Retrier(on_delta, on_retry)
    attempts: list[Attempt] = []
    errors: list[ModelError] = []
    for candidate in candidates:
        handle, credential = candidate.handle, candidate.credential
        last = candidate is candidates[-1]  # always tried, so that nobody is locked out by a cooldown
        if not last and (cooling := cooldowns.blocking(credential, handle, probe=handle == candidates[0].handle)):
            attempts.append(Attempt(handle, cooling.kind, "skipped while it cools down"))
            continue
        try:
            completion = await retrier.ask(candidate, is_last=last)
        except ModelError as error:
            attempts.append(Attempt(handle, error.kind, str(error)))
            errors.append(error)
            if error.kind == "overflow":  # this needs a shorter prompt, not another model
                raise _summary(attempts[-1:], [error]) from None
            if len(candidates) > 1:
                cooldowns.failed(credential, handle, error)
        else:
            cooldowns.succeeded(credential, handle)
            return replace(completion, attempts=tuple(attempts)) if attempts else completion
    raise _summary(attempts, errors)
