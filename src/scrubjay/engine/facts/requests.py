"""Extraction that somebody asks for: of what waits, or of a whole history, and an estimate of that."""

from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import TypedDict

from scrubjay.domain.errors import Invalid
from scrubjay.domain.facts import SourceState
from scrubjay.domain.prompts import Usage
from scrubjay.domain.scopes import Scope
from scrubjay.engine.facts.worker import BATCH_SIZES, FactWorker, Outcome
from scrubjay.memory.facts import sources
from scrubjay.store import fact_queue, scopes
from scrubjay.store.fact_queue import Source
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store, Tx

_PAGE = 500
# What an estimate assumes, in tokens: the instructions of both calls, and what each message adds to them.
_BATCH_PROMPT, _MESSAGE_PROMPT, _MESSAGE_ANSWER = 1200, 100, 40


class CostJson(TypedDict):
    prompt_tokens: int
    completion_tokens: int
    cost_usd: float | None


class ExtractionResultJson(TypedDict):
    messages: int
    facts: int
    waiting: int
    failed: int
    error: str | None
    usage: CostJson


class ExtractionEstimateJson(CostJson):
    model: str
    messages: int
    failed: int
    calls: int


async def _scopes(store: Store, ids: Sequence[str]) -> list[Scope]:
    return [scope for id in ids if (scope := await scopes.find(store, id))]


async def _history(store: Store, scope: Scope) -> AsyncIterator[list[tuple[Source, SourceState | None]]]:
    """The people's own messages that have not been read, a page at a time."""
    after = 0
    while page := await fact_queue.unread(store, scope.id, after, _PAGE):
        after = page[-1][0].seq
        runs = await RUNS.by_ids(store, {each.message.run_id for each, _ in page if each.message.run_id})
        others = {id for id, run in runs.items() if run.request.entry not in sources.PERSONAL_ENTRIES}
        yield [(each, s) for each, s in page if each.message.run_id not in others and sources.is_personal(each.message)]


async def _queue(scope: Scope, seqs: Sequence[int], tx: Tx) -> None:
    await fact_queue.lock_job(tx, scope)
    await fact_queue.add(tx, scope.id, seqs)


async def extract(
    worker: FactWorker, store: Store, agent_id: str, within: Sequence[Scope] | None, *, history: bool, wait: bool
) -> ExtractionResultJson:
    """`within` is None for all of the agent's scopes. Without `wait`, the workers go on with it in the background."""
    if history and not await worker.is_on(store, agent_id):
        raise Invalid("Facts are off for this agent. Set `facts` to true in its profile or in scrubjay.toml.")
    if history:
        for scope in within or await _scopes(store, await fact_queue.scope_ids(store, agent_id)):
            async for page in _history(store, scope):
                if new := [each.seq for each, state in page if state is None]:
                    await store.write(partial(_queue, scope, new))
                    await worker.make_due(store, scope)
    outcome, waiting, failed = Outcome(), 0, 0
    for scope in within or await _scopes(store, await fact_queue.scopes_with_unread(store, agent_id)):
        if await fact_queue.waiting_messages(store, [scope.id], 1):
            await (worker.catch_up(store, scope, outcome) if wait else worker.make_due(store, scope))
            waiting += await fact_queue.count(store, scope.id)
            failed += await fact_queue.count(store, scope.id, "failed")
    worker.wake()
    if outcome.error and failed and not outcome.messages:
        raise outcome.error
    return {
        "messages": outcome.messages,
        "facts": outcome.facts,
        "waiting": waiting,
        "failed": failed,
        "error": str(outcome.error) if failed and outcome.error else None,
        "usage": {
            "prompt_tokens": outcome.usage.prompt_tokens,
            "completion_tokens": outcome.usage.completion_tokens,
            "cost_usd": outcome.usage.cost_usd,
        },
    }


async def estimate(
    worker: FactWorker, store: Store, agent_id: str, within: Sequence[Scope] | None, *, history: bool
) -> ExtractionEstimateJson:
    """What `extract` would take. No model is called."""
    reader = await worker.reader(store, within[0] if within else Scope(agent_id))
    messages = failed = batches = size = 0
    every = fact_queue.scope_ids if history else fact_queue.scopes_with_unread
    for scope in within or await _scopes(store, await every(store, agent_id)):
        async for page in _history(store, scope):
            chosen = [each for each, state in page if history or state]
            messages += len(chosen)
            failed += sum(state == "failed" for _, state in page)
            for batch in sources.batches(
                chosen, partial(sources.stated_in, scope=scope), BATCH_SIZES[0], reader.max_chars
            ):
                batches += 1
                size += sum(len(piece.text.encode()) for piece in batch)
    usage = Usage(
        prompt_tokens=batches * _BATCH_PROMPT + messages * _MESSAGE_PROMPT + size // 4,
        completion_tokens=messages * _MESSAGE_ANSWER + size // 40,
    )
    price = await reader.models.price(reader.ctx.model)
    return {
        "model": reader.ctx.model,
        "messages": messages,
        "failed": failed,
        "calls": 2 * batches,
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "cost_usd": price.cost(usage) if price else None,
    }
