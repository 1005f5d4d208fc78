"""Discord, by its gateway socket."""

import asyncio
import hashlib
import logging
import os
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress

import aiohttp
import discord
import yarl
from discord.gateway import DiscordWebSocket
from discord.http import Route

from scrubjay.domain.errors import Unavailable
from scrubjay.domain.proxies import proxy_for
from scrubjay.domain.text import clean
from scrubjay.gateway.channels import adapter
from scrubjay.gateway.channels.adapter import Account, Inbound, Receive, SendError
from scrubjay.gateway.channels.bookmark import Bookmark

log = logging.getLogger(__name__)
logging.getLogger("discord").setLevel(logging.WARNING)  # at DEBUG it logs every message

_FAILURES = (discord.DiscordException, aiohttp.ClientError, OSError)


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
        self.events: asyncio.Queue[discord.Message | None] = asyncio.Queue()  # None: connected

    async def on_connect(self) -> None:
        self.events.put_nowait(None)

    async def on_message(self, message: discord.Message) -> None:
        self.events.put_nowait(message)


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
                tasks.create_task(_forward(client, self._bookmark, receive, connected))
                await client.connect()
                raise SendError("failed", "Discord closed the connection.")
        except* (SendError, Unavailable, *_FAILURES) as group:
            error = group.exceptions[0]
            raise (error if isinstance(error, SendError | Unavailable) else _translated(error)) from None

    async def send(self, chat_id: str, thread: str | None, text: str, key: str) -> None:
        try:
            # Discord drops a message whose nonce it has just seen, so a retry can't post twice.
            nonce = hashlib.sha256(key.encode()).hexdigest()[:24]
            # A link's preview would fetch it, and so hand its host whatever the model was led to put in it.
            await (await self._chat(chat_id, thread)).send(text, nonce=nonce, suppress_embeds=True)
        except _FAILURES as error:
            raise _translated(error) from None

    def typing(self, message: Inbound) -> AbstractAsyncContextManager[None]:
        async def signal() -> None:
            await (await self._chat(message.chat_id, message.thread)).typing()

        return adapter.repeating(signal, every=8)

    async def close(self) -> None:
        if self._sender:
            await self._sender.close()


async def _forward(client: _Client, bookmark: Bookmark, receive: Receive, connected: Callable[[str], None]) -> None:
    assert client.user
    while True:
        event = await client.events.get()
        for each in [event] if event else await _missed(client, bookmark):
            while message := _read(each, client.user.id):
                with suppress(Unavailable):
                    await receive(message)
                    if message.kind == "direct":
                        await bookmark.move(each.created_at)
                    break
                await asyncio.sleep(2)  # Discord won't send it again, so wait for the store to come back
        if event is None:
            connected(f"@{client.user.name}")


async def _missed(client: _Client, bookmark: Bookmark) -> list[discord.Message]:
    """What known people wrote while nobody listened. It is in order across chats, as one bookmark serves them all."""
    since, people = await bookmark.unread()
    after, missed = discord.Object(discord.utils.time_snowflake(since) - 1), []
    for person in filter(str.isdecimal, people):
        try:
            chat = await client.create_dm(discord.Object(person))
            missed += [message async for message in chat.history(limit=None, after=after)]
        except discord.HTTPException as error:
            if adapter.failure_for(error.status) != "refused":
                raise
            log.warning("Discord won't show the direct messages of one person: %s", error.text[:200])
    return sorted(missed, key=lambda message: message.id)


def _read(message: discord.Message, bot_id: int) -> Inbound | None:
    if message.author.bot or message.is_system() or not (message.content or message.attachments):
        return None
    channel, guild = message.channel, message.guild
    parent_id = channel.parent_id if isinstance(channel, discord.Thread) else None
    replied = message.reference.resolved if message.reference else None
    answers_bot = isinstance(replied, discord.Message) and replied.author.id == bot_id
    # Typing the bot's name often picks the role of the same name, which Discord made for it.
    names = rf"<@!?{bot_id}>" + (rf"|<@&{guild.self_role.id}>" if guild and guild.self_role else "")
    text = clean(message.content)
    return Inbound(
        id=str(message.id),
        chat_id=str(parent_id or channel.id),
        thread=str(channel.id) if parent_id else None,
        kind="direct" if isinstance(channel, discord.DMChannel) else "channel",
        sender_id=str(message.author.id),
        sender_name=clean(message.author.display_name),
        text=re.sub(rf"^\s*(?:{names})[,:]?", "", text).strip() or text,
        attachments=tuple(clean(file.filename) for file in message.attachments),
        mentioned=answers_bot or re.search(names, text) is not None,
        guild_id=str(guild.id) if guild else None,
        roles=tuple(str(role.id) for role in getattr(message.author, "roles", ())),
    )
