"""What the bot posts on Matrix."""

import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from html import escape

from scrubjay.domain.deliveries import Button
from scrubjay.domain.records import Json
from scrubjay.domain.text import to_json
from scrubjay.gateway.channels.adapter import Account, Inbound, OutboundFile, Receive, SendError, kind_of, repeating
from scrubjay.gateway.channels.adapters.matrix import reactions
from scrubjay.gateway.channels.adapters.matrix.client import Client, path
from scrubjay.gateway.channels.adapters.matrix.rooms import Rooms
from scrubjay.gateway.channels.adapters.matrix.sync import Sync
from scrubjay.gateway.channels.intake import open_intake
from scrubjay.gateway.channels.markup.html import to_html
from scrubjay.gateway.channels.markup.lines import to_plain
from scrubjay.gateway.channels.markup.tree import Node

MAX_CONTENT_BYTES = 30_000  # an event may have 65,536, and an edit holds its text twice
_MESSAGE_TYPES = {"image": "m.image", "audio": "m.audio", "video": "m.video"}


class Matrix:
    def __init__(self, account: Account) -> None:
        self._account, self._client = account, Client(account.base_url or "", account.token)
        self._rooms = Rooms(self._client)

    async def listen(self, receive: Receive, connected: Callable[[str], None]) -> None:
        async with open_intake(receive) as intake:
            await Sync(self._account, self._client, self._rooms, await self._client.user_id(), intake).run(connected)

    def fits(self, text: Node, max_lines: int | None) -> bool:
        content = _content(text)
        short = max_lines is None or content["body"].count("\n") < max_lines
        return short and len(to_json(content).encode()) <= MAX_CONTENT_BYTES

    async def send(self, chat_id: str, thread: str | None, text: Node, key: str, buttons: Sequence[Button] = ()) -> str:
        room_id = await self._rooms.address(chat_id)
        event_id = await self._post(chat_id, room_id, thread, _content(text, buttons), key)
        await reactions.offer(self._client, room_id, event_id, buttons)
        return event_id

    async def edit(
        self, chat_id: str, thread: str | None, message_id: str, text: Node, buttons: Sequence[Button] = ()
    ) -> None:
        room_id, new = await self._rooms.address(chat_id), _content(text, buttons)
        if not (await self._client.event(room_id, message_id)).get("content"):  # clients would hide the edit
            raise SendError("refused", "The message to edit is gone.")
        relation = {"rel_type": "m.replace", "event_id": message_id}
        content = {"msgtype": "m.text", "body": f"* {new['body']}", "m.mentions": {}, "m.new_content": new}
        await self._client.post(room_id, "m.room.message", content | {"m.relates_to": relation}, uuid.uuid4().hex)
        await reactions.offer(self._client, room_id, message_id, buttons)

    async def delete(self, chat_id: str, thread: str | None, message_id: str) -> None:
        await self._client.redact(await self._rooms.address(chat_id), message_id)

    async def send_file(self, chat_id: str, thread: str | None, file: OutboundFile, key: str) -> None:
        room_id = await self._rooms.address(chat_id)
        content = {
            "msgtype": _MESSAGE_TYPES.get(kind_of(file.media_type), "m.file"),
            "body": file.name,
            "filename": file.name,
            "url": await self._client.upload(file),
            "info": {"mimetype": file.media_type, "size": len(file.data)},
            "m.mentions": {},
        }
        await self._post(chat_id, room_id, thread, content, key)

    async def _post(self, chat_id: str, room_id: str, thread: str | None, content: Json, key: str) -> str:
        # A person's thread may be in a room that is no longer their direct chat.
        if thread and (chat_id == room_id or await self._client.event(room_id, thread)):
            fallback = {"is_falling_back": True, "m.in_reply_to": {"event_id": thread}}
            content = content | {"m.relates_to": {"rel_type": "m.thread", "event_id": thread, **fallback}}
        return await self._client.post(room_id, "m.room.message", content, key)

    @asynccontextmanager
    async def typing(self, message: Inbound) -> AsyncIterator[None]:
        where = ""

        async def show() -> None:
            nonlocal where
            room_id = await self._rooms.address(message.chat_id)
            where = path("rooms", room_id, "typing", await self._client.user_id())
            await self._client.call("PUT", where, {"typing": True, "timeout": 30_000})

        async with repeating(show, every=20):
            yield
        if where:  # unlike on other platforms, a message doesn't end it
            with suppress(SendError):
                await self._client.call("PUT", where, {"typing": False})

    async def close(self) -> None:
        await self._client.close()


def _content(text: Node, buttons: Sequence[Button] = ()) -> Json:
    """With an empty `m.mentions`, neither `@room` nor a name in the text pings anybody."""
    plain, marked, content = to_plain(text), to_html(text), dict[str, object](msgtype="m.text")
    if offered := reactions.keyed(buttons):
        legend = "Or react: " + ", ".join(f"{key} {button.label}" for key, button in offered.items())
        plain, marked = f"{plain}\n\n{legend}", f"{marked}<p>{escape(legend)}</p>"
        content[reactions.VALUES] = {key: button.value for key, button in offered.items()}
    if marked != escape(plain, quote=False):
        content |= {"format": "org.matrix.custom.html", "formatted_body": marked}
    return content | {"body": plain, "m.mentions": {}}
