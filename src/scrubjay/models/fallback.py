"""One model call: retries, then the next key, then the next model."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from scrubjay.domain.errors import ModelError
from scrubjay.domain.prompts import Attempt, Completion, Delta
from scrubjay.models.cooldowns import Cooldowns
from scrubjay.models.reply import OnDelta
from scrubjay.models.transport import Silence

T = TypeVar("T")

FIRST_WAIT = 0.25
LONGEST_WAIT = 60  # a provider that asks for more has failed, as far as this turn is concerned


class Candidate(NamedTuple):
    """A model with one of its provider's keys."""

    handle: str
    credential: str  # names the address and key without revealing the key
    retries: int
    ask: Callable[[OnDelta | None], Awaitable[Completion]]


def _wait(error: ModelError, tries: int, patient: bool) -> float | None:
    """Seconds until the next try, or None if there should be none."""
    if error.kind not in ("rate_limit", "timeout", "empty") or (error.retry_after or 0) > LONGEST_WAIT:
        return None
    slow = error.kind == "rate_limit" or isinstance(error, Silence) or error.retry_after
    if not patient and (slow or tries > 0):
        return None
    return error.retry_after or FIRST_WAIT * 2**tries * random.uniform(0.75, 1.25)


async def with_retries(call: Callable[[], Awaitable[T]], retries: int, *, patient: bool = True) -> T:
    """Without `patient`, another model is waiting its turn, so only a quick fault is retried, once."""
    for tries in range(retries):
        try:
            return await call()
        except ModelError as error:
            if (wait := _wait(error, tries, patient)) is None:
                raise
        await asyncio.sleep(wait)
    return await call()


class _Asker:
    """Withdraws the pieces of a failed try before the next one starts."""

    def __init__(self, on_delta: OnDelta | None) -> None:
        self._on_delta = on_delta
        self._spoke = False

    def _pass_on(self, delta: Delta) -> None:
        self._spoke = delta.kind != "restart"
        if self._on_delta:
            self._on_delta(delta)

    async def ask(self, candidate: Candidate, *, patient: bool) -> Completion:
        def once() -> Awaitable[Completion]:
            if self._spoke:
                self._pass_on(Delta("restart"))
            return candidate.ask(self._pass_on if self._on_delta else None)

        return await with_retries(once, candidate.retries, patient=patient)


def _summary(attempts: Sequence[Attempt], errors: Sequence[ModelError]) -> ModelError:
    # The content is to blame only if no model failed for another reason.
    chief = next((error for error in reversed(errors) if error.kind != "format"), errors[-1])
    reasons = "; ".join(f"{attempt.model} ({attempt.kind}): {attempt.reason}" for attempt in attempts)
    message = f"Every model failed. {reasons}" if len(attempts) > 1 else f"The model failed. {reasons}"
    return ModelError(chief.kind, message, status=chief.status, retry_after=chief.retry_after)


async def first_answer(candidates: Sequence[Candidate], cooldowns: Cooldowns, on_delta: OnDelta | None) -> Completion:
    asker = _Asker(on_delta)
    attempts: list[Attempt] = []
    errors: list[ModelError] = []
    for candidate in candidates:
        handle, credential = candidate.handle, candidate.credential
        last = candidate is candidates[-1]  # always tried, so that nobody is locked out by a cooldown
        if not last and (cooling := cooldowns.blocking(credential, handle, probe=handle == candidates[0].handle)):
            attempts.append(Attempt(handle, cooling.kind, "skipped while it cools down"))
            continue
        try:
            completion = await asker.ask(candidate, patient=last)
        except ModelError as error:
            attempts.append(Attempt(handle, error.kind, str(error)))
            errors.append(error)
            if error.kind == "overflow":  # the cure is a shorter prompt, not another model
                raise _summary(attempts[-1:], [error]) from None
            if len(candidates) > 1:
                cooldowns.failed(credential, handle, error)
        else:
            cooldowns.succeeded(credential, handle)
            return replace(completion, attempts=tuple(attempts)) if attempts else completion
    raise _summary(attempts, errors)
