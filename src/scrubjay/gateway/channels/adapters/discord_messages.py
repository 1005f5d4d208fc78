"""Reads what a Discord message shows: its text with mentions written out, its files, embeds and forwards."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import aiohttp
import discord
from msgspec.structs import replace

from scrubjay.domain.text import clean
from scrubjay.gateway.channels import downloads
from scrubjay.gateway.channels.adapter import Inbound, InboundFile, Press, Quote, kind_of

log = logging.getLogger(__name__)

FAILURES = (discord.DiscordException, aiohttp.ClientError, OSError)

_Content = discord.Message | discord.MessageSnapshot
_TAG = re.compile(r"<(@&|@!?|#|a?:\w+:|t:)(-?\d{1,20})(?::[a-zA-Z])?>")


class Reader:
    def __init__(self, client: discord.Client, base_url: str | None) -> None:
        assert client.user
        self._client, self._bot_id = client, client.user.id
        self._trusted = downloads.own_hosts(base_url, "cdn.discordapp.com", "media.discordapp.net")

    def read(self, message: discord.Message, *, edited: bool = False) -> Inbound | None:
        try:
            return self._read(message, edited)
        except (KeyError, TypeError, AttributeError):  # or each catch-up would stop at it
            log.warning("Discord message %s has an unknown shape and is left out.", message.id)
            return None

    def _read(self, message: discord.Message, edited: bool) -> Inbound | None:
        if message.author.bot or message.is_system():
            return None
        guild, channel = message.guild, message.channel
        # Typing the bot's name often picks the role of the same name, which Discord made for it.
        names = rf"<@!?{self._bot_id}>" + (rf"|<@&{guild.self_role.id}>" if guild and guild.self_role else "")
        replied = message.reference.resolved if message.reference and not message.message_snapshots else None
        reply_to = self._quote(replied) if isinstance(replied, discord.Message) else None
        in_thread = isinstance(channel, discord.Thread) and channel.id != message.id
        read = replace(
            _place(message.id, channel, message.author, guild),
            message_id=str(message.id),
            text=self._text(re.sub(rf"^\s*(?:{names})[,:]?", "", message.content).strip() or message.content, message),
            files=tuple(self._files(message)),
            notes=tuple(self._notes(message, message)),
            reply_to=reply_to,
            forwarded=tuple(self._forward(snapshot, message) for snapshot in message.message_snapshots),
            thread_start=partial(self._thread_start, channel) if in_thread else None,
            mentioned=bool(reply_to and reply_to.from_bot) or re.search(names, message.content) is not None,
        )
        if edited and message.edited_at:
            read = replace(read, id=f"{message.id}:{message.edited_at.timestamp()}", edits=read.message_id)
        return read if read.text or read.files or read.notes or read.forwarded else None

    def read_interaction(self, interaction: discord.Interaction) -> Inbound:
        place = replace(
            _place(interaction.id, interaction.channel, interaction.user, interaction.guild), mentioned=True
        )
        if interaction.message is None:
            return replace(place, text=command_text(interaction))
        data: Any = interaction.data
        remove = partial(_remove_buttons, interaction.message)
        press = Press(value=clean(data["custom_id"]), message_id=str(interaction.message.id), remove_buttons=remove)
        return replace(place, text=press.value, press=press)

    async def _thread_start(self, thread: Any) -> Quote | None:
        """A thread has the id of the message that it grew from. A forum's post keeps that message inside itself."""
        home = thread.id if isinstance(thread.parent, discord.ForumChannel) else thread.parent_id
        try:
            chat = self._client.get_partial_messageable(home, guild_id=thread.guild.id)
            quote = self._quote(await chat.fetch_message(thread.id))
        except FAILURES:
            return Quote(text=f"[Thread: {clean(thread.name)}]")
        return replace(quote, text=f"[Post: {clean(thread.name)}]\n{quote.text}") if home == thread.id else quote

    def _quote(self, message: discord.Message) -> Quote:
        forwards = [self._forward(snapshot, message) for snapshot in message.message_snapshots]
        lines = [self._shown(message, message), *(f"[Forwarded: {each.text}]" for each in forwards)]
        return Quote(
            text="\n".join(lines).strip(),
            author=clean(message.author.display_name),
            author_id=str(message.author.id),
            message_id=str(message.id),
            from_bot=message.author.id == self._bot_id,
            files=(*self._files(message), *(file for each in forwards for file in each.files)),
        )

    def _forward(self, snapshot: discord.MessageSnapshot, message: discord.Message) -> Quote:
        """Discord doesn't say who wrote it. The origin is named only within one server, whose members can see it."""
        origin = message.guild and message.reference and message.guild.get_channel(message.reference.channel_id)
        author = f"#{clean(origin.name)}" if origin else ""
        return Quote(text=self._shown(snapshot, message), author=author, files=tuple(self._files(snapshot)))

    def _shown(self, content: _Content, message: discord.Message) -> str:
        notes = (f"[{note}]" for note in self._notes(content, message))
        return "\n".join([self._text(content.content, message), *notes]).strip()

    def _text(self, text: str, message: discord.Message) -> str:
        def written(found: re.Match[str]) -> str:
            kind, id, guild = found[1], int(found[2]), message.guild
            if kind == "t:":
                with suppress(ValueError, OverflowError, OSError):
                    return f"{datetime.fromtimestamp(id, UTC):%Y-%m-%d %H:%M} UTC"
                return found[0]
            if kind.endswith(":"):  # a server's own emoji
                return kind.removeprefix("a")
            if kind in ("@", "@!"):
                user = discord.utils.get(message.mentions, id=id) or self._client.get_user(id)
                return f"@{user.display_name if user else id}"
            named = guild and (guild.get_role(id) if kind == "@&" else guild.get_channel_or_thread(id))
            return f"{kind[0]}{named.name if named else id}"

        return clean(_TAG.sub(written, text))

    def _notes(self, content: _Content, message: discord.Message) -> Iterator[str]:
        for embed in content.embeds:
            fields = (f"{field.name}: {field.value}" for field in embed.fields)
            parts = (embed.author.name, embed.title, embed.url, embed.description, *fields, embed.footer.text)
            if text := "\n".join(filter(None, parts)):
                yield f"Embed: {self._text(text, message)}"
        components = getattr(content, "components", ())  # the library sets it only if Discord sent it
        yield from (f"Also shown: {self._text(text, message)}" for text in _component_texts(components))
        yield from (f"Sticker: {clean(sticker.name)}" for sticker in content.stickers)
        for file in content.attachments:
            if file.description:
                yield clean(f"Description of {file.filename}: {file.description}")
        if isinstance(content, discord.Message) and (poll := content.poll):
            yield clean(f"Poll: {poll.question} Options: {'; '.join(answer.text for answer in poll.answers)}")

    def _files(self, content: _Content) -> Iterator[InboundFile]:
        for file in content.attachments:
            media_type = (file.content_type or "").partition(";")[0]
            yield InboundFile(
                name=clean(file.filename),
                media_type=media_type,
                size=file.size,
                kind="voice" if content.flags.voice else kind_of(media_type),
                # The address is signed, so no token goes with it.
                download=partial(downloads.download, file.url, trusted=self._trusted, size=file.size),
            )


def command_text(interaction: discord.Interaction) -> str:
    data: Any = interaction.data
    return clean(" ".join([f"/{data['name']}", *(str(option.get("value", "")) for option in data.get("options", ()))]))


def _place(id: int, channel: Any, sender: discord.User | discord.Member, guild: discord.Guild | None) -> Inbound:
    parent_id = channel.parent_id if isinstance(channel, discord.Thread) else None
    return Inbound(
        id=str(id),
        chat_id=str(parent_id or channel.id),
        thread=str(channel.id) if parent_id else None,
        kind="direct" if isinstance(channel, discord.DMChannel) else "channel",
        sender_id=str(sender.id),
        sender_name=clean(sender.display_name),
        text="",
        guild_id=str(guild.id) if guild else None,
        roles=tuple(str(role.id) for role in getattr(sender, "roles", ())),
    )


def _component_texts(components: Iterable[object]) -> Iterator[str]:
    for component in components:
        if text := getattr(component, "content", None):
            yield text
        yield from _component_texts(getattr(component, "children", ()))


async def _remove_buttons(message: discord.Message) -> None:
    with suppress(*FAILURES):
        await message.edit(view=None, suppress=True)
