"""Sends what waits in the outbox. Any node may, once it has claimed the parcel; each lane keeps its order."""

import asyncio
import logging
import random
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial

from msgspec.structs import replace

from scrubjay.context.directory import AgentDirectory
from scrubjay.context.hooks import Hooks
from scrubjay.domain.crash import crash_point
from scrubjay.domain.deliveries import WEBHOOK_TOKEN, OutboxItem
from scrubjay.domain.errors import Unavailable
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Json
from scrubjay.domain.runs import Run
from scrubjay.engine.runs.feed import produced
from scrubjay.gateway.channels.adapter import SendError
from scrubjay.gateway.channels.platforms import Platforms
from scrubjay.gateway.http_post import post_json
from scrubjay.gateway.outcomes import parcel_settled
from scrubjay.gateway.settings import RECORDS_KEPT, Settings
from scrubjay.gateway.worker import BackgroundLoop, Clock, stop
from scrubjay.store import messages, outbox
from scrubjay.store.agents import AGENTS
from scrubjay.store.outbox import OUTBOX
from scrubjay.store.runs import RUNS
from scrubjay.store.sql import Store, Tx

log = logging.getLogger(__name__)

SENDERS = 64
SEND_SECONDS = 45
CLAIM = timedelta(seconds=SEND_SECONDS + 15)
ATTEMPTS = 3
PATIENCE = timedelta(hours=1)
GRACE_SECONDS = 2

DescribeRun = Callable[[Run, Sequence[Message]], Json]  # gives the `result` of a callback


def retry_in(parcel: OutboxItem, error: SendError, now: datetime) -> float | None:
    """Seconds until the next try, or None to give up.

    A try that may have posted the message is repeated only twice. One that surely did not can't make a duplicate, so
    a chat's reply waits out an outage.
    """
    if error.trouble == "refused":
        return None
    if parcel.kind == "chat" and error.trouble in ("limited", "unreachable"):
        if now - (parcel.failing_since or now) > PATIENCE:
            return None
    elif parcel.attempts + 1 >= ATTEMPTS:
        return None
    if error.retry_after is not None:
        return max(error.retry_after, 0.05)
    waited = (now - (parcel.failing_since or now)).total_seconds()
    return min(0.5 + waited, 30) * random.uniform(0.9, 1.1)  # the time waited so far doubles with each try


class Outbox:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        directory: AgentDirectory,
        platforms: Platforms,
        describe: DescribeRun,
        clock: Clock,
    ) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self._directory, self._platforms, self._describe = directory, platforms, describe
        self._sending: dict[str, asyncio.Task[None]] = {}
        self.worker = BackgroundLoop("outbox", self._step, self._clock)
        self._store.db.listen(outbox.TOPIC, self.worker.wake)

    async def start(self) -> None:
        store = self._store
        if store.dialect == "sqlite":  # the file has one owner, so any claim is a dead process's
            for project, id, _ in await self._heads(10_000):
                parcel = await OUTBOX.get(store.within(project), id)
                if parcel.claimed:
                    await self._release(store.within(project), parcel)
        self.worker.start()

    async def close(self) -> None:
        await self.worker.close()
        if self._sending:  # a send that is cut off may have arrived, and would be repeated
            await asyncio.wait(self._sending.values(), timeout=GRACE_SECONDS)
        await stop(self._sending.values())

    async def _heads(self, limit: int) -> list[tuple[str, str, datetime]]:
        """What this node's config can't send is left for a node, or a later start, whose config can."""
        settings = self._settings
        offered = ["", *settings.usable_channels, *([WEBHOOK_TOKEN] if settings.delivery_token else [])]
        return await outbox.heads(self._store, limit, offered, self._clock() - RECORDS_KEPT)

    async def _step(self) -> datetime | None:
        store = self._store
        for project, id, due_at in await self._heads(2 * SENDERS):
            if id in self._sending:
                continue
            if due_at > self._clock():
                return due_at
            if len(self._sending) >= SENDERS:
                break
            self._sending[id] = asyncio.create_task(self._handle(store.within(project), id))
        return None

    async def _handle(self, store: Store, id: str) -> None:
        try:
            if parcel := await store.write(partial(self._claim, id)):
                await self._send(store, parcel)
        except Exception as error:
            log.error("Delivery %s has to wait: %s", id, error, exc_info=not isinstance(error, Unavailable))
            await asyncio.sleep(GRACE_SECONDS)
        finally:
            del self._sending[id]
            self.worker.wake()

    async def _claim(self, id: str, tx: Tx) -> OutboxItem | None:
        now = self._clock()
        parcel = await outbox.lock_if_there(tx, id)
        if parcel is None or parcel.due_at is None or parcel.due_at > now:
            return None
        claimed = replace(parcel, claimed=True, due_at=now + CLAIM, epoch=parcel.epoch + 1)
        await OUTBOX.update(tx, claimed)
        return claimed

    async def _release(self, store: Store, parcel: OutboxItem, after: float = 0) -> None:
        due_at = self._clock() + timedelta(seconds=after)
        await store.write(lambda tx: outbox.save_claimed(tx, replace(parcel, claimed=False, due_at=due_at)))

    async def _send(self, store: Store, parcel: OutboxItem) -> None:
        hooks = await self._hooks(store, parcel)
        status = None
        try:
            if parcel.pieces is None:
                parcel = replace(parcel, pieces=await self._pieces(parcel, hooks))
            while parcel.sent < len(parcel.pieces or ()):
                parcel = replace(parcel, due_at=self._clock() + CLAIM)
                if not await store.write(partial(outbox.save_claimed, parcel=parcel)):
                    return
                status = await self._send_piece(store, parcel)
                crash_point("piece_sent")
                parcel = replace(parcel, sent=parcel.sent + 1, attempts=0, failing_since=None, error=None)
            parcel = replace(parcel, status="delivered")
        except SendError as error:
            now, status = self._clock(), error.status
            wait = retry_in(parcel, error, now)
            counted = parcel.kind != "chat" or error.trouble not in ("limited", "unreachable")
            since = parcel.failing_since or now
            parcel = replace(parcel, attempts=parcel.attempts + counted, failing_since=since, error=str(error))
            if wait is not None:
                await self._release(store, parcel, wait)
                return
            parcel = replace(parcel, status="unknown" if error.trouble == "timeout" else "not-delivered")
            log.warning("Delivery %s of run %s failed: %s", parcel.id, parcel.run_id, error)
        if await store.write(partial(self._settle, parcel, status)):
            await _tell(hooks, parcel)

    async def _hooks(self, store: Store, parcel: OutboxItem) -> Hooks:
        """A turn's reply passes its agent's hooks. Callbacks and the gateway's own notices pass none."""
        agent = await AGENTS.find(store, parcel.agent_id) if parcel.agent_id and parcel.kind != "callback" else None
        return self._directory.settings_of(agent).hooks if agent else Hooks()

    async def _pieces(self, parcel: OutboxItem, hooks: Hooks) -> tuple[str, ...]:
        try:
            changed = await hooks.call(
                "message_sending", text=parcel.text, delivery=parcel.delivery, run_id=parcel.run_id
            )
        except Exception as error:  # it may be there to censor, so its failure stops the message
            log.exception("A message_sending hook failed")
            raise SendError("refused", f"A message_sending hook raised {type(error).__name__}.") from None
        text = changed if isinstance(changed, str) else parcel.text
        if parcel.kind != "callback" and not text.strip():
            raise SendError("refused", "A message_sending hook held it back.")
        return self._platforms.split(parcel.delivery.channel, text) if parcel.kind == "chat" else (text,)

    async def _send_piece(self, store: Store, parcel: OutboxItem) -> int | None:
        """Returns a webhook's HTTP status."""
        text, to = (parcel.pieces or ())[parcel.sent], parcel.delivery.to or ""
        try:
            async with asyncio.timeout(SEND_SECONDS):
                if parcel.kind == "chat":
                    adapter = self._platforms.adapter(parcel.delivery.channel)
                    await adapter.send(to, parcel.delivery.thread, text, f"{parcel.id}:{parcel.sent}")
                    return None
                if parcel.kind == "callback":
                    body = await self._callback(store, parcel.run_id or "")
                    return await post_json(to, body, parcel.id, seconds=5, public_only=parcel.public_only)
                token = self._settings.delivery_token if parcel.signed else None
                body = parcel.event | {"summary": text}
                return await post_json(to, body, parcel.id, seconds=10, public_only=parcel.public_only, token=token)
        except TimeoutError:
            raise SendError("timeout", "There was no answer in time.") from None
        except (SendError, Unavailable):
            raise
        except Exception as error:  # whatever it is, it must not block the lane for ever
            log.exception("Delivery %s could not be sent", parcel.id)
            raise SendError("failed", f"Internal error ({type(error).__name__}). The log has the cause.") from None

    async def _callback(self, store: Store, run_id: str) -> Json:
        run = await RUNS.find(store, run_id)
        if run is None:
            raise SendError("refused", "The run was deleted first.")
        metadata = dict(run.options.metadata)
        if run.error:
            metadata["error"] = run.error.message
        metadata["result"] = self._describe(run, produced(await messages.of_run(store, run.id)))
        return {"run_id": run.id, "status": run.status, "completed_at": run.completed_at, "metadata": metadata}

    async def _settle(self, parcel: OutboxItem, status: int | None, tx: Tx) -> bool:
        now = self._clock()
        settled = replace(parcel, claimed=False, due_at=None, pieces=None, updated_at=now)
        if not await outbox.save_claimed(tx, settled):
            return False
        if parcel.kind == "callback" and await RUNS.find(tx, parcel.run_id or ""):
            run = await RUNS.lock(tx, parcel.run_id or "")
            error = None if status else parcel.error  # an answer of any status is no error, as in Letta
            await RUNS.update(tx, replace(run, callback_sent_at=now, callback_status_code=status, callback_error=error))
        await parcel_settled(tx, parcel, now)
        return True


async def _tell(hooks: Hooks, parcel: OutboxItem) -> None:
    text = "\n".join(parcel.pieces or [parcel.text])
    try:
        await hooks.call(
            "message_sent",
            text=text,
            delivery=parcel.delivery,
            run_id=parcel.run_id,
            status=parcel.status,
            error=parcel.error,
        )
    except Exception:
        log.exception("A message_sent hook failed")
