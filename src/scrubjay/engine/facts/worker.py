"""Works through the scopes whose messages are due. One worker at a time, on any node, holds a scope's job."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import datetime

from scrubjay.context.budgets import Budgets
from scrubjay.context.builder import ContextBuilder
from scrubjay.context.snapshot import CurrentConfig
from scrubjay.domain.crash import crash_point
from scrubjay.domain.errors import ModelError, ScrubjayError, Unavailable
from scrubjay.domain.facts import FactSettings, SourceState
from scrubjay.domain.prompts import Usage
from scrubjay.domain.records import micros, new_id
from scrubjay.domain.runs import ContextRequest
from scrubjay.domain.scopes import Scope
from scrubjay.domain.spending import Payer
from scrubjay.engine.facts.batch import NO_USAGE, Reader, Reading
from scrubjay.engine.facts.queueing import DUE, POLL_SECONDS
from scrubjay.memory.facts.sources import Piece
from scrubjay.models.catalog import Models
from scrubjay.store import fact_queue, scopes, spending
from scrubjay.store.agents import AGENTS
from scrubjay.store.erasure.find import newest_seq
from scrubjay.store.fact_queue import Job
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store, Tx

log = logging.getLogger(__name__)

BATCH_SIZES = (10, 3, 1)  # by how often the messages have failed, so that one bad message ends up alone
_SCOPES_AT_ONCE = 4
_LEASE_SECONDS = 30
_FIRST_RETRY_SECONDS = 15
_MAX_RETRY_SECONDS = 900  # while new messages arrive
_MAX_QUIET_RETRY_SECONDS = 6 * 3600
_SUSPECT_EVERY = 5  # outages in a row after which the batch may be the cause, as when it always times out
_LOCAL = ("local/", "ollama/", "lmstudio/")
_LULL_SECONDS = 60  # after a turn, before a local model is given a batch
_SESSION = "upkeep:facts"  # no conversation has it, so no handoff or override of one applies


@dataclass(slots=True)
class Outcome:
    messages: int = 0
    facts: int = 0
    usage: Usage = NO_USAGE
    error: ScrubjayError | None = None  # the latest


def _micros(seconds: float) -> int:
    return int(seconds * 1e6)


def _blames_batch(error: ScrubjayError) -> bool:
    return isinstance(error, ModelError) and error.kind in ("format", "overflow", "empty")


def _may_blame_batch(error: ScrubjayError) -> bool:
    return isinstance(error, ModelError) and error.kind in ("timeout", "server_error", "unknown")


def _unexpected(error: Exception, *, in_batch: bool) -> ScrubjayError:
    problem = f"Extraction failed with {type(error).__name__}. The server's log has the details."
    return ModelError("format", problem) if in_batch else Unavailable(problem)


async def _payer(store: Store, scope: Scope, pieces: list[Piece]) -> Payer:
    """The scope pays, and so does a key that sent these messages."""
    runs = await RUNS.by_ids(store, {id for piece in pieces if (id := piece.source.message.run_id)})
    return Payer(scope.agent_id, scope.audience, next(filter(None, (r.request.key_id for r in runs.values())), None))


class FactWorker:
    def __init__(
        self,
        store: Store,
        current: CurrentConfig,
        settings: Callable[[], FactSettings],
        contexts: ContextBuilder,
        models: Models,
        budgets: Budgets,
        clock: Callable[[], datetime],
        busy: Callable[[], bool],
    ) -> None:
        """`busy` says whether turns are running on this node."""
        self._store, self._current, self._contexts, self._models = store, current, contexts, models
        self._settings, self._clock, self._busy, self._budgets = settings, clock, busy, budgets
        self._woken = asyncio.Event()
        self._loop: asyncio.Task[None] | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}  # by scope
        self._local_model = asyncio.Lock()

    async def start(self) -> None:
        # On SQLite no other process is alive, so nobody need wait for a lease to end.
        if self._store.dialect == "sqlite" and (holders := await fact_queue.held(self._store)):
            await self._store.write(lambda tx: fact_queue.drop_holders(tx, holders))
        self._store.db.listen(DUE, lambda _: self._woken.set())
        self._loop = asyncio.create_task(self._keep_working())

    async def close(self) -> None:
        tasks = [task for task in (self._loop, *self._tasks.values()) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def reader(self, store: Store, scope: Scope) -> Reader:
        request = ContextRequest(
            scope.agent_id,
            store.project,
            session_key=_SESSION,
            allow_skills=False,
            entry="upkeep",
            audience=scope.audience,
        )
        ctx, snapshot = await self._contexts.build(store, request), self._current()
        if named := snapshot.of(ctx.agent).keys.profile.facts_model:
            model = snapshot.model_aliases.handle(named, ctx.model)
            window = (await self._models.prepare(model)).context_window
            ctx = replace(ctx, model=model, fallbacks=(), context_window=window)
        return Reader(store, self._models, ctx, scope)

    async def is_on(self, store: Store, agent_id: str) -> bool:
        return self._current().of(await AGENTS.get(store, agent_id)).keys.profile.facts

    async def make_due(self, store: Store, scope: Scope) -> None:
        """Has the scope's unread messages read at once, those that were set aside included."""

        async def work(tx: Tx) -> None:
            job = await fact_queue.lock_job(tx, scope)
            await fact_queue.retry_failed(tx, scope.id)
            waiting = await fact_queue.count(tx, scope.id, limit=self._settings().after_messages)
            job = Job(waiting, 0, 0, job.holder, job.blocked_until if job.holder else 0)
            await fact_queue.save_job(tx, scope.id, job, self._now())

        await store.write(work)

    def wake(self) -> None:
        self._woken.set()

    async def catch_up(self, store: Store, scope: Scope, outcome: Outcome) -> None:
        """Reads what waits now. Raises if the model can't be reached. Messages that it fails on are set aside."""
        up_to = await newest_seq(store)
        await self.make_due(store, scope)
        while await fact_queue.next_up(store, scope.id, 1, up_to):
            if not await self._step(store, scope, outcome, up_to):
                await asyncio.sleep(0.25)  # somebody else is reading a batch
            elif outcome.error and not _blames_batch(outcome.error):
                raise outcome.error

    def _now(self) -> int:
        return micros(self._clock())

    async def _keep_working(self) -> None:
        while True:
            self._woken.clear()
            pause = POLL_SECONDS
            try:
                now = self._now()
                for project, id in await fact_queue.due(self._store, now, 2 * _SCOPES_AT_ONCE):
                    if id not in self._tasks and len(self._tasks) < _SCOPES_AT_ONCE:
                        self._tasks[id] = asyncio.create_task(self._work_on(self._store.within(project), id))
                if due := await fact_queue.next_due(self._store, now):
                    pause = min(pause, (due - now) / 1e6)
            except Exception as error:
                log.warning("Fact extraction has to wait: %s", error, exc_info=not isinstance(error, Unavailable))
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._woken.wait()

    async def _work_on(self, store: Store, scope_id: str) -> None:
        """One batch, so that a long history takes turns with other scopes."""
        try:
            if scope := await scopes.find(store, scope_id):
                await self._step(store, scope, Outcome(), None)
        except Exception as error:
            log.warning("Fact extraction has to wait: %s", error, exc_info=not isinstance(error, ScrubjayError))
            await asyncio.sleep(POLL_SECONDS)
        finally:
            del self._tasks[scope_id]
            self._woken.set()

    async def _step(self, store: Store, scope: Scope, outcome: Outcome, up_to: int | None) -> bool:
        """Reads one batch. `up_to` is set when a caller waits for that. False if the job is blocked."""
        holder, asked = new_id("holder"), up_to is not None

        def hold(tx: Tx) -> Awaitable[bool]:
            now = self._now()
            return fact_queue.hold(tx, scope.id, holder, now + _micros(_LEASE_SECONDS), now, asked=asked)

        renewing = asyncio.create_task(self._keep_lease(store, scope.id, holder))
        try:
            if not await store.write(hold):
                return False
            await self._read_batch(store, scope, holder, outcome, up_to)
        except asyncio.CancelledError:
            with suppress(ScrubjayError):
                await store.write(lambda tx: fact_queue.drop_holders(tx, [holder]))
            raise
        finally:
            renewing.cancel()
        return True

    async def _keep_lease(self, store: Store, scope_id: str, holder: str) -> None:
        while True:
            await asyncio.sleep(_LEASE_SECONDS / 3)
            with suppress(Unavailable):
                await store.write(
                    lambda tx: fact_queue.renew(tx, scope_id, holder, self._now() + _micros(_LEASE_SECONDS))
                )

    async def _read_batch(self, store: Store, scope: Scope, holder: str, outcome: Outcome, up_to: int | None) -> None:
        pieces: list[Piece] = []
        reader: Reader | None = None
        reading: Reading | None = None
        failure: ScrubjayError | None = None
        is_on = await self.is_on(store, scope.agent_id)
        waiting = await fact_queue.next_up(store, scope.id, BATCH_SIZES[0], up_to or 2**63 - 1) if is_on else []
        try:
            if waiting:
                reader, tries = await self.reader(store, scope), waiting[0].tries
                local = up_to is None and reader.ctx.model.startswith(_LOCAL)
                if local and await self._yields_to_turns(store, scope, holder):
                    return
                alike = [each for each in waiting if each.tries == tries]
                async with self._local_model if local else nullcontext():
                    pieces = await reader.batch_of(alike, BATCH_SIZES[min(tries, len(BATCH_SIZES) - 1)])
                    payer = await _payer(store, scope, pieces)
                    await self._budgets.check_background(store, payer, (reader.ctx.model, *reader.ctx.fallbacks))
                    async with spending.metered(store, payer):
                        reading = await reader.read(pieces)
        except Exception as error:
            known = isinstance(error, ScrubjayError)
            log.warning("Facts could not be extracted for %s: %s", scope.agent_id, error, exc_info=not known)
            failure = outcome.error = (
                error if isinstance(error, ScrubjayError) else _unexpected(error, in_batch=bool(pieces))
            )

        async def finish(tx: Tx) -> tuple[int, int] | None:
            job = await fact_queue.lock_job_if_exists(tx, scope.id)
            if job is None or job.holder != holder:
                return None
            if failure:
                await self._note_failure(tx, scope, job, pieces, failure, asked=up_to is not None)
                return None
            if not is_on:
                await fact_queue.drop_unread(tx, scope.id)
            added = await reader.save(tx, reading) if reader and reading else 0
            more = any(piece.read_chars for piece in pieces)  # the rest of a long message
            await self._release(tx, scope, job._replace(failures=0), more=more)
            return None if added is None else (sum(piece.read_chars is None for piece in pieces), added)

        crash_point("before_facts")
        done = await store.write(finish) or (0, 0)
        outcome.messages += done[0]
        outcome.facts += done[1]
        outcome.usage += reader.usage if reader else NO_USAGE

    async def _yields_to_turns(self, store: Store, scope: Scope, holder: str) -> bool:
        """Puts the job off if a model on this computer is in use, or soon may be. Such a model serves one at a time."""

        async def work(tx: Tx) -> bool:
            job, now = await fact_queue.lock_job_if_exists(tx, scope.id), self._now()
            if job is None or job.holder != holder:
                return True
            idle = self._settings().after_idle_seconds
            lull_at = job.quiet_at - _micros(max(idle - _LULL_SECONDS, 0))
            if not (self._busy() or self._local_model.locked() or now < lull_at):
                return False
            due_at = max(lull_at, now + _micros(POLL_SECONDS))
            await fact_queue.save_job(tx, scope.id, job._replace(holder=None, blocked_until=0), due_at)
            return True

        return await store.write(work)

    async def _note_failure(
        self, tx: Tx, scope: Scope, job: Job, pieces: list[Piece], error: ScrubjayError, *, asked: bool
    ) -> None:
        failures = job.failures + 1
        if _blames_batch(error) or (_may_blame_batch(error) and failures % _SUSPECT_EVERY == 0):
            # A message is at fault only if the model has just managed another. Otherwise it is tried again.
            alone = len(pieces) == 1 and pieces[0].source.tries >= len(BATCH_SIZES) - 1
            state: SourceState = "failed" if alone and _blames_batch(error) and (asked or failures == 1) else "waiting"
            await fact_queue.update(
                tx, [(state, each.read_chars, each.tries + 1, each.seq) for each in (p.source for p in pieces)]
            )
        wait, now = _FIRST_RETRY_SECONDS * 2 ** min(failures - 1, 20), self._now()
        job = job._replace(failures=failures, holder=None, blocked_until=now + _micros(min(wait, _MAX_RETRY_SECONDS)))
        await fact_queue.save_job(tx, scope.id, job, now + _micros(min(wait, _MAX_QUIET_RETRY_SECONDS)))

    async def _release(self, tx: Tx, scope: Scope, job: Job, *, more: bool) -> None:
        batch, now = min(self._settings().after_messages, BATCH_SIZES[0]), self._now()
        waiting = await fact_queue.count(tx, scope.id, limit=batch)
        due_at = None if not waiting else now if more or waiting >= batch else max(job.quiet_at, now)
        await fact_queue.save_job(tx, scope.id, job._replace(waiting=waiting, holder=None, blocked_until=0), due_at)
