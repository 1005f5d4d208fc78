"""Sends an outbox item to its chat, a message at a time: its text in parts, and then its files."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from scrubjay.domain.deliveries import OutboxItem
from scrubjay.domain.messages import Attachment
from scrubjay.gateway.channels import moves
from scrubjay.gateway.channels.adapter import Adapter, OutboundFile, SendError
from scrubjay.gateway.channels.markup.tree import Node, literal
from scrubjay.gateway.channels.pool import AdapterPool
from scrubjay.gateway.settings import CurrentSettings
from scrubjay.store import attachments, chat_moves
from scrubjay.store.sql import Store

Step = Callable[[], Awaitable[int | None]]  # one send; a webhook's gives the HTTP status


class ChatParts:
    def __init__(self, store: Store, settings: CurrentSettings, pool: AdapterPool, item: OutboxItem) -> None:
        self._store, self._settings, self._pool, self._item = store, settings, pool, item
        self._channel, self._thread = item.delivery.channel or "", item.delivery.thread

    async def steps(self) -> list[Step]:
        """The same on each try, so that `sent` tells where to resume."""
        item = self._item
        split = partial(self._pool.split, self._channel, max_lines=item.max_lines)
        texts = [part for piece in item.pieces or () for part in await split(piece)]
        if item.draft:
            await self._pool.stop_draft(item.delivery, item.draft)
        sends: list[Callable[[Adapter, str], Awaitable[None]]] = [
            partial(self._text, text, at, at == len(texts) - 1) for at, text in enumerate(texts)
        ]
        if item.draft and not texts:
            sends.append(partial(self._delete, item.draft))
        sends += [partial(self._file, file) for file in item.files]
        return [partial(self._following_moves, send) for send in sends]

    async def _following_moves(self, send: Callable[[Adapter, str], Awaitable[None]]) -> None:
        adapter = await self._pool.adapter(self._channel)
        to = await chat_moves.current_id(self._store, self._channel, self._item.delivery.to or "")
        try:
            await send(adapter, to)
        except SendError as error:
            if (new_id := error.moved_to) is None:
                raise
            await self._store.write(lambda tx: moves.follow(tx, self._settings(), self._channel, to, new_id))
            await send(adapter, new_id)

    async def _text(self, text: Node, at: int, is_last: bool, adapter: Adapter, to: str) -> None:
        item = self._item
        buttons = item.buttons if is_last else ()
        if item.draft and at == 0:
            try:
                return await adapter.edit(to, self._thread, item.draft, text, buttons)
            except SendError as error:  # somebody may have deleted it
                if error.kind != "refused" or error.moved_to:
                    raise
            await self._delete(item.draft, adapter, to)
        await adapter.send(to, self._thread, text, f"{item.id}:{at}", buttons)
        return None

    async def _delete(self, draft: str, adapter: Adapter, to: str) -> None:
        try:
            await adapter.delete(to, self._thread, draft)
        except SendError as error:
            if error.kind != "refused":
                raise

    async def _file(self, file: Attachment, adapter: Adapter, to: str) -> None:
        if (data := await attachments.load(self._store, file.id)) is None:  # it was erased meanwhile
            return
        key = f"{self._item.id}:{file.id}"
        try:
            await adapter.send_file(to, self._thread, OutboundFile(file.name, file.media_type, data), key)
        except SendError as error:
            if error.kind == "refused" and not error.moved_to:  # the text has promised a file
                with suppress(SendError):
                    await adapter.send(to, self._thread, literal(f"I could not send {file.name}. {error}"), f"{key}:no")
            raise
