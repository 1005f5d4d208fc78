"""Sends the outbox's items. Any node may claim one, and those for one chat leave in order."""

import asyncio
import logging
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

from msgspec.structs import replace

from scrubjay.context.directory import AgentDirectory
from scrubjay.context.hooks import Hooks
from scrubjay.domain.crash import crash_point
from scrubjay.domain.deliveries import WEBHOOK_TOKEN, OutboxItem
from scrubjay.domain.errors import Unavailable
from scrubjay.domain.events import produced
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Json
from scrubjay.domain.runs import Run
from scrubjay.gateway.background import BackgroundLoop, Clock, cancel_tasks
from scrubjay.gateway.channels.adapter import SendError
from scrubjay.gateway.channels.pool import AdapterPool
from scrubjay.gateway.outbox.chat_parts import ChatParts, Step
from scrubjay.gateway.outbox.http_post import post_json
from scrubjay.gateway.schedule_log import delivery_settled
from scrubjay.gateway.schedules import alerts
from scrubjay.gateway.settings import RECORDS_KEPT, CurrentSettings
from scrubjay.store import messages, outbox
from scrubjay.store.agents import AGENTS
from scrubjay.store.outbox import OUTBOX
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store, Tx

log = logging.getLogger(__name__)

MAX_SENDERS = 64
SEND_SECONDS = 45
CLAIM_LIFETIME = timedelta(seconds=SEND_SECONDS + 15)
MAX_ATTEMPTS = 3
MAX_OUTAGE = timedelta(hours=1)
GRACE_SECONDS = 2

DescribeRun = Callable[[Run, Sequence[Message]], Mapping[str, object]]  # gives the `result` of a callback


def _is_outage(item: OutboxItem, error: SendError) -> bool:
    return item.kind == "chat" and error.kind in ("limited", "unreachable")


def retry_in(item: OutboxItem, error: SendError, now: datetime) -> float | None:
    """Seconds until the next try, or None to give up.

    A try that may have posted the message is repeated only twice. One that certainly didn't can't make a duplicate,
    so a chat's reply is retried through an outage.
    """
    waited = now - (item.failing_since or now)
    exhausted = waited > MAX_OUTAGE if _is_outage(item, error) else item.attempts + 1 >= MAX_ATTEMPTS
    if exhausted or error.kind == "refused":
        return None
    if error.retry_after is not None:
        return max(error.retry_after, 0.05)
    return min(0.5 + waited.total_seconds(), 30) * random.uniform(0.9, 1.1)  # the time waited doubles with each try


@contextmanager
def _failing_cleanly(item: OutboxItem) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise SendError("timeout", "There was no answer in time.") from None
    except (SendError, Unavailable):
        raise
    except Exception as error:  # no error may block the chat's queue for ever
        log.exception("Delivery %s could not be sent", item.id)
        raise SendError("failed", f"Internal error ({type(error).__name__}). The log has the cause.") from None


class Outbox:
    def __init__(
        self,
        store: Store,
        settings: CurrentSettings,
        directory: AgentDirectory,
        pool: AdapterPool,
        describe: DescribeRun,
        clock: Clock,
    ) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self._directory, self._pool, self._describe = directory, pool, describe
        self._sending: dict[str, asyncio.Task[None]] = {}
        self.loop = BackgroundLoop("outbox", self._step, self._clock)
        self._store.db.listen(outbox.TOPIC, self.loop.wake)

    async def start(self) -> None:
        store = self._store
        if store.dialect == "sqlite":  # the file has one owner, so any claim is a dead process's
            for project, id, _ in await self._heads(10_000):
                item = await OUTBOX.get(store.within(project), id)
                if item.claimed:
                    await self._release(store.within(project), item)
        self.loop.start()

    async def close(self) -> None:
        await self.loop.close()
        if self._sending:  # a send that is cut off may have arrived, and would be repeated
            await asyncio.wait(self._sending.values(), timeout=GRACE_SECONDS)
        await cancel_tasks(self._sending.values())

    async def _heads(self, limit: int) -> list[tuple[str, str, datetime]]:
        """The next item of each queue, among those that this node's config can send."""
        settings = self._settings()
        offered = ["", *settings.usable_channels, *([WEBHOOK_TOKEN] if settings.delivery_token else [])]
        return await outbox.heads(self._store, limit, offered, self._clock() - RECORDS_KEPT)

    async def _step(self) -> datetime | None:
        store = self._store
        for project, id, due_at in await self._heads(2 * MAX_SENDERS):
            if id in self._sending:
                continue
            if due_at > self._clock():
                return due_at
            if len(self._sending) >= MAX_SENDERS:
                break
            self._sending[id] = asyncio.create_task(self._handle(store.within(project), id))
        return None

    async def _handle(self, store: Store, id: str) -> None:
        try:
            if item := await store.write(partial(self._claim, id)):
                await self._send(store, item)
        except Exception as error:
            log.error("Delivery %s has to wait: %s", id, error, exc_info=not isinstance(error, Unavailable))
            await asyncio.sleep(GRACE_SECONDS)
        finally:
            del self._sending[id]
            self.loop.wake()

    async def _claim(self, id: str, tx: Tx) -> OutboxItem | None:
        now = self._clock()
        item = await OUTBOX.lock_if_exists(tx, id)
        if item is None or item.due_at is None or item.due_at > now:
            return None
        claimed = replace(item, claimed=True, due_at=now + CLAIM_LIFETIME, epoch=item.epoch + 1)
        await OUTBOX.update(tx, claimed)
        return claimed

    async def _release(self, store: Store, item: OutboxItem, after: float = 0) -> None:
        due_at = self._clock() + timedelta(seconds=after)
        await store.write(lambda tx: outbox.save_claimed(tx, replace(item, claimed=False, due_at=due_at)))

    async def _send(self, store: Store, item: OutboxItem) -> None:
        hooks = await self._hooks(store, item)
        status = None
        try:
            if item.pieces is None:
                text = await self._filtered(item, hooks)
                item = replace(item, text=text, pieces=(text,))
            if item.kind == "chat" and not (item.sent or item.attempts):  # no part can have arrived yet
                item = replace(item, max_lines=self._pool.max_lines(item.delivery.channel))
            with _failing_cleanly(item):
                steps = await self._steps(store, item)
            for step in steps[item.sent :]:
                item = replace(item, due_at=self._clock() + CLAIM_LIFETIME)
                if not await store.write(partial(outbox.save_claimed, item=item)):
                    return
                with _failing_cleanly(item):
                    status = await asyncio.wait_for(step(), SEND_SECONDS)
                crash_point("piece_sent")
                item = replace(item, sent=item.sent + 1, attempts=0, failing_since=None, error=None)
            item = replace(item, status="delivered")
        except SendError as error:
            now, status = self._clock(), error.status
            wait = retry_in(item, error, now)
            counted, since = not _is_outage(item, error), item.failing_since or now
            item = replace(item, attempts=item.attempts + counted, failing_since=since, error=str(error))
            if wait is not None:
                await self._release(store, item, wait)
                return
            item = replace(item, status="unknown" if error.kind == "timeout" else "not-delivered")
            log.warning("Delivery %s of run %s failed: %s", item.id, item.run_id, error)
        if await store.write(partial(self._settle, item, status)):
            await _call_sent_hook(hooks, item)

    async def _hooks(self, store: Store, item: OutboxItem) -> Hooks:
        """A turn's reply passes its agent's hooks. Callbacks and the gateway's own notices pass none."""
        agent = await AGENTS.find(store, item.agent_id) if item.agent_id and item.kind != "callback" else None
        return self._directory.settings_of(agent).hooks if agent else Hooks()

    async def _filtered(self, item: OutboxItem, hooks: Hooks) -> str:
        try:
            changed = await hooks.call("message_sending", text=item.text, delivery=item.delivery, run_id=item.run_id)
        except Exception as error:  # the hook may be a filter, so its failure stops the message
            log.exception("A message_sending hook failed")
            raise SendError("refused", f"A message_sending hook raised {type(error).__name__}.") from None
        text = changed if isinstance(changed, str) else item.text
        if item.kind != "callback" and isinstance(changed, str) and not text.strip() and (item.text or not item.draft):
            raise SendError("refused", "A message_sending hook held it back.")
        return text

    async def _steps(self, store: Store, item: OutboxItem) -> list[Step]:
        if item.kind == "chat":
            return await ChatParts(store, self._settings, self._pool, item).steps()
        return [partial(self._post, store, item)]

    async def _post(self, store: Store, item: OutboxItem) -> int | None:
        to = item.delivery.to or ""
        if item.kind == "callback":
            body = await self._callback(store, item.run_id or "")
            return await post_json(to, body, item.id, timeout=5, public_only=item.public_only)
        token = self._settings().delivery_token if item.signed else None
        body = item.event | {"summary": "".join(item.pieces or ())}
        return await post_json(to, body, item.id, timeout=10, public_only=item.public_only, token=token)

    async def _callback(self, store: Store, run_id: str) -> Json:
        run = await RUNS.find(store, run_id)
        if run is None:
            raise SendError("refused", "The run was deleted first.")
        metadata = dict(run.options.metadata)
        if run.error:
            metadata["error"] = run.error.message
        metadata["result"] = self._describe(run, produced(await messages.of_run(store, run.id)))
        return {"run_id": run.id, "status": run.status, "completed_at": run.completed_at, "metadata": metadata}

    async def _settle(self, item: OutboxItem, status: int | None, tx: Tx) -> bool:
        now = self._clock()
        pieces = item.pieces if item.failed else None  # if it is sent again, it has passed the hooks already
        settled = replace(item, claimed=False, due_at=None, pieces=pieces, updated_at=now)
        if not await outbox.save_claimed(tx, settled):
            return False
        if item.kind == "callback" and await RUNS.find(tx, item.run_id or ""):
            run = await RUNS.lock(tx, item.run_id or "")
            error = None if status else item.error  # an answer of any status is no error, as in Letta
            await RUNS.update(tx, replace(run, callback_sent_at=now, callback_status_code=status, callback_error=error))
        await alerts.delivery_ended(self._settings(), tx, item, now)
        await delivery_settled(tx, item, now)
        return True


async def _call_sent_hook(hooks: Hooks, item: OutboxItem) -> None:
    text = "\n".join(item.pieces or [item.text])
    try:
        await hooks.call(
            "message_sent", text=text, delivery=item.delivery, run_id=item.run_id, status=item.status, error=item.error
        )
    except Exception:
        log.exception("A message_sent hook failed")
