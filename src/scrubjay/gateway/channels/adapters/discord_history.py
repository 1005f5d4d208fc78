"""Fetches what was written on Discord while nobody listened, as Discord doesn't send it again."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import discord

from scrubjay.gateway.channels.adapter import failure_for
from scrubjay.gateway.channels.bookmark import Bookmark

log = logging.getLogger(__name__)

MAX_PER_CHANNEL = 500  # the newest, in a server's channel or thread
SERVERS_SECONDS = 10


async def missed(client: discord.Client, bookmark: Bookmark) -> list[discord.Message]:
    """In order across chats, as one bookmark serves them all."""
    since, people = await bookmark.unread()
    after, found = discord.Object(discord.utils.time_snowflake(since) - 1), []
    for person in filter(str.isdecimal, people):
        with _unless_refused("the direct messages of one person"):
            chat = await client.create_dm(discord.Object(person))
            found += [message async for message in chat.history(limit=None, after=after)]
    # The servers follow the connection one by one. The library's own wait for them always takes 2 seconds.
    for _ in range(SERVERS_SECONDS * 20):
        if not any(guild.unavailable for guild in client.guilds):
            break
        await asyncio.sleep(0.05)
    for guild in client.guilds:
        found += await _in_server(guild, after, bookmark)
    return sorted(found, key=lambda message: message.id)


async def _in_server(guild: discord.Guild, after: discord.Object, bookmark: Bookmark) -> list[discord.Message]:
    found: list[discord.Message] = []
    chats: list[discord.TextChannel | discord.VoiceChannel | discord.Thread]
    chats = [*guild.text_channels, *guild.voice_channels, *guild.threads]
    for chat in chats:
        chat_id = chat.parent_id if isinstance(chat, discord.Thread) else chat.id
        if (chat.last_message_id or 0) > after.id and bookmark.covers(str(chat_id), str(guild.id)):
            with _unless_refused(f"the channel {chat.id}"):
                found += [each async for each in chat.history(limit=MAX_PER_CHANNEL, after=after, oldest_first=False)]
    # Fetched messages lack their senders' roles, which may decide the agent that answers.
    members = {}
    for id in {message.author.id for message in found if not message.author.bot}:
        with suppress(discord.NotFound, discord.Forbidden):
            members[id] = await guild.fetch_member(id)
    for message in found:
        message.author = members.get(message.author.id, message.author)
    return found


@contextmanager
def _unless_refused(what: str) -> Iterator[None]:
    try:
        yield
    except discord.HTTPException as error:
        if failure_for(error.status) != "refused":
            raise
        log.warning("Discord won't show %s: %s", what, error.text[:200])
