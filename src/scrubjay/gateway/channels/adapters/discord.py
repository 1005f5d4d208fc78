"""Discord, by its gateway socket."""

import asyncio
import hashlib
import io
import logging
import os
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

import discord
import yarl
from discord.gateway import DiscordWebSocket
from discord.http import Route

from scrubjay.domain.deliveries import Button
from scrubjay.domain.errors import Unavailable
from scrubjay.domain.proxies import proxy_for
from scrubjay.gateway.channels import adapter
from scrubjay.gateway.channels.adapter import Account, Inbound, OutboundFile, Receive, SendError
from scrubjay.gateway.channels.adapters.discord_history import missed
from scrubjay.gateway.channels.adapters.discord_messages import FAILURES, Reader, command_text
from scrubjay.gateway.channels.bookmark import Bookmark
from scrubjay.gateway.channels.command_list import COMMANDS
from scrubjay.gateway.channels.intake import open_intake
from scrubjay.gateway.channels.markup.discord import to_markdown
from scrubjay.gateway.channels.markup.tree import Node, literal
from scrubjay.gateway.channels.splitting import within
from scrubjay.gateway.platforms import PLATFORMS

T = TypeVar("T")

log = logging.getLogger(__name__)
logging.getLogger("discord").setLevel(logging.WARNING)  # at DEBUG it logs every message

_Event = discord.Message | discord.RawMessageUpdateEvent | discord.Interaction | None  # None: connected


def _translated(error: Exception) -> SendError:
    if isinstance(error, discord.RateLimited):
        return SendError("limited", "Discord answered 429.", error.retry_after)
    if isinstance(error, discord.HTTPException):
        wait = adapter.parse_retry_after(error.response.headers.get("Retry-After"))
        problem = f"Discord answered {error.status}: {error.text[:200]}"
        return SendError(adapter.failure_for(error.status), problem, wait)
    if isinstance(error, discord.LoginFailure):
        return SendError("refused", "Discord refused the bot's token.")
    if isinstance(error, discord.PrivilegedIntentsRequired):
        return SendError("refused", "Turn on the bot's Message Content intent in Discord's developer portal.")
    return adapter.network_error("Discord", error)


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        raise _translated(error) from None


class _Client(discord.Client):
    def __init__(self) -> None:
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False  # we use no voice
        intents = discord.Intents(guilds=True, messages=True, message_content=True)
        # The library sits out short rate limits itself. Longer ones go back to the outbox.
        super().__init__(
            intents=intents,
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
            max_ratelimit_timeout=30,
            proxy=proxy_for(Route.BASE, os.environ),  # for the socket too
        )
        self.events: asyncio.Queue[_Event] = asyncio.Queue()

    async def on_connect(self) -> None:
        self.events.put_nowait(None)

    async def on_message(self, message: discord.Message) -> None:
        self.events.put_nowait(message)

    async def on_raw_message_edit(self, update: discord.RawMessageUpdateEvent) -> None:
        if update.message.edited_at:  # else only a link's preview has arrived
            self.events.put_nowait(update)

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        """Discord wants a response within 3 seconds. The real answer follows as an ordinary message."""
        with suppress(*FAILURES):
            if interaction.type is discord.InteractionType.component:
                self.events.put_nowait(interaction)
                await interaction.response.defer()
            elif interaction.type is discord.InteractionType.application_command:
                text = command_text(interaction)
                if text.split()[0][1:] in COMMANDS:
                    self.events.put_nowait(interaction)
                    echo = to_markdown(literal(text[:500]))
                    await interaction.response.send_message(echo, ephemeral=True, suppress_embeds=True)


class Discord:
    def __init__(self, account: Account) -> None:
        self._token, self._base_url, self._bookmark = account.token, account.base_url, account.bookmark
        self._sender: _Client | None = None  # never connects to the socket, so any node can send
        self._logging_in = asyncio.Lock()

    async def _login(self) -> _Client:
        if self._base_url:
            Route.BASE = self._base_url.rstrip("/")  # the library has one address for the whole process
        client = _Client()
        try:
            await client.login(self._token)
        except BaseException:
            await client.close()
            raise
        return client

    async def _chat(self, chat_id: str, thread: str | None) -> discord.PartialMessageable:
        if not re.fullmatch(r"[0-9]{1,20}", target := thread or chat_id):
            raise SendError("refused", f"{target!r} is not the id of a Discord channel.")
        async with self._logging_in:
            self._sender = self._sender or await self._login()
        return self._sender.get_partial_messageable(int(target))

    async def listen(self, receive: Receive, connected: Callable[[str], None]) -> None:
        try:
            async with await self._login() as client, asyncio.TaskGroup() as tasks:
                if self._base_url:
                    DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL((await client.http.get_bot_gateway())[1])
                reader = Reader(client, self._base_url)
                tasks.create_task(_forward(client, reader, self._bookmark, receive, connected))
                tasks.create_task(_register_commands(client))
                await client.connect()
                raise SendError("failed", "Discord closed the connection.")
        except* (SendError, Unavailable, *FAILURES) as group:
            error = group.exceptions[0]
            raise (error if isinstance(error, SendError | Unavailable) else _translated(error)) from None

    def fits(self, text: Node, max_lines: int | None) -> bool:
        return within(to_markdown(text), PLATFORMS["discord"].max_length, max_lines)

    async def send(self, chat_id: str, thread: str | None, text: Node, key: str, buttons: Sequence[Button] = ()) -> str:
        with _translating():
            chat = await self._chat(chat_id, thread)
            # A link's preview would fetch it, and so hand its host whatever the model was led to put in it.
            sent = await chat.send(to_markdown(text), nonce=_nonce(key), suppress_embeds=True, view=_view(buttons))
            return str(sent.id)

    async def edit(
        self, chat_id: str, thread: str | None, message_id: str, text: Node, buttons: Sequence[Button] = ()
    ) -> None:
        with _translating():
            message = (await self._chat(chat_id, thread)).get_partial_message(int(message_id))
            await message.edit(content=to_markdown(text), view=_view(buttons))

    async def delete(self, chat_id: str, thread: str | None, message_id: str) -> None:
        with _translating():
            await (await self._chat(chat_id, thread)).get_partial_message(int(message_id)).delete()

    async def send_file(self, chat_id: str, thread: str | None, file: OutboundFile, key: str) -> None:
        with _translating():
            chat = await self._chat(chat_id, thread)
            await chat.send(file=discord.File(io.BytesIO(file.data), file.name), nonce=_nonce(key))

    def typing(self, message: Inbound) -> AbstractAsyncContextManager[None]:
        async def signal() -> None:
            await (await self._chat(message.chat_id, message.thread)).typing()

        return adapter.repeating(signal, every=8)

    async def close(self) -> None:
        if self._sender:
            await self._sender.close()


def _view(buttons: Sequence[Button]) -> discord.ui.View:
    view = discord.ui.View(timeout=None)
    for button in buttons:
        style = discord.ButtonStyle[button.style or "secondary"]
        view.add_item(discord.ui.Button(label=button.label, custom_id=button.value, style=style))
    view.stop()  # presses arrive as events, even after a restart, so the library need not keep it
    return view


def _nonce(key: str) -> str:
    """Discord drops a message whose nonce it has just seen, so a retry can't post twice."""
    return hashlib.sha256(key.encode()).hexdigest()[:24]


async def _register_commands(client: _Client) -> None:
    """Adds those that are missing or have changed, and leaves the application's other commands alone."""
    assert client.application_id
    try:
        known = {
            each["name"]: each["description"] for each in await client.http.get_global_commands(client.application_id)
        }
        for name, (description, argument) in COMMANDS.items():
            if known.get(name) != description:
                options = [{"type": 3, "name": argument, "description": argument.title()}] if argument else []
                command: Any = {"name": name, "description": description, "options": options, "contexts": [0, 1]}
                await client.http.upsert_global_command(client.application_id, command)
    except FAILURES as error:
        log.warning("The commands could not be registered. %s", _translated(error))


async def _forward(
    client: _Client, reader: Reader, bookmark: Bookmark, receive: Receive, connected: Callable[[str], None]
) -> None:
    assert client.user

    async def hand_over(message: Inbound | None, written_at: datetime | None = None) -> None:
        if message is None:
            return
        await intake.put(message)
        if written_at and (message.kind == "direct" or bookmark.covers(message.chat_id, message.guild_id)):
            await intake.checkpoint(partial(_once_available, bookmark.move, written_at))

    async with open_intake(partial(_once_available, receive)) as intake:
        while True:
            match await client.events.get():
                case discord.Message() as message:
                    await hand_over(reader.read(message), message.created_at)
                case discord.RawMessageUpdateEvent() as update:
                    await hand_over(reader.read(update.message, edited=True))
                case discord.Interaction() as interaction:
                    await hand_over(reader.read_interaction(interaction))
                case None:
                    for message in await missed(client, bookmark):
                        await hand_over(reader.read(message), message.created_at)
                    connected(f"@{client.user.name}")


async def _once_available(write: Callable[[T], Awaitable[None]], what: T) -> None:
    """Discord won't send it again, so this waits for the store to come back."""
    while True:
        with suppress(Unavailable):
            return await write(what)
        await asyncio.sleep(2)
