"""The configured channels' adapters. A platform's library is imported only if it is used."""

import asyncio
from functools import partial
from itertools import islice
from pkgutil import resolve_name
from weakref import WeakSet

from scrubjay.domain.runs import Delivery, Sender
from scrubjay.gateway.background import Clock
from scrubjay.gateway.channels import adapters
from scrubjay.gateway.channels.access import access_level
from scrubjay.gateway.channels.adapter import Account, Adapter, SendError
from scrubjay.gateway.channels.bookmark import Bookmark
from scrubjay.gateway.channels.drafts import Draft, DraftRateLimit
from scrubjay.gateway.channels.markup.tree import Node, parse
from scrubjay.gateway.channels.splitting import split
from scrubjay.gateway.settings import Channel, CurrentSettings, GatewaySettings
from scrubjay.store import chat_moves
from scrubjay.store.sql import Store


def _account(settings: GatewaySettings, name: str) -> tuple[str, str, str, str | None] | None:
    """All that an adapter is made from. None if the channel can't be used."""
    if name not in settings.usable_channels:
        return None
    channel, secrets = settings.channels[name], settings.secrets
    app_token = secrets.get(channel.app_token_env or "", "")
    return channel.platform.adapter, secrets[channel.token_env], app_token, channel.base_url


class AdapterPool:
    def __init__(self, store: Store, settings: CurrentSettings, clock: Clock) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self._adapters: dict[str, Adapter] = {}
        self._accounts: dict[str, object] = {}
        self._draft_limits: dict[str, DraftRateLimit] = {}
        self._drafts: WeakSet[Draft] = WeakSet()

    def _channel(self, name: str | None) -> Channel:
        settings = self._settings()
        if name is None or name not in settings.channels:
            raise SendError("refused", f"The channel {name!r} is no longer configured.")
        if problem := settings.missing_token(name):
            raise SendError("refused", problem)
        return settings.channels[name]

    async def _admits(self, name: str, sender_id: str, group_id: str | None, *, to_pair: bool = False) -> bool:
        sender = Sender(name, sender_id, group_id or sender_id, direct=group_id is None)
        level = await access_level(self._store, self._channel(name), sender)
        return level != "refused" and (to_pair or level != "stranger")

    async def adapter(self, name: str | None) -> Adapter:
        name = name or ""
        while self._channel(name) and name not in self._adapters:
            account = _account(self._settings(), name)
            assert account  # or `_channel` would have raised
            # In a thread, as the import of a platform's library would hold up the event loop.
            make = await asyncio.to_thread(resolve_name, f"{adapters.__name__}.{account[0]}")
            # Meanwhile another task may have made it, or the config may have changed.
            if name not in self._adapters and account == _account(self._settings(), name):
                bookmark = Bookmark(self._store, name, partial(self._channel, name), self._clock)
                made = make(Account(*account[1:], bookmark, partial(self._admits, name)))
                self._adapters[name], self._accounts[name] = made, account
        return self._adapters[name]

    def outdated(self) -> list[str]:
        """The channels whose adapters were made for an account that the config no longer has."""
        return [name for name in self._adapters if self._accounts[name] != _account(self._settings(), name)]

    async def discard(self, name: str) -> None:
        del self._accounts[name]
        await self._adapters.pop(name).close()

    def max_lines(self, name: str | None) -> int | None:
        channel = self._channel(name)
        return channel.max_lines or channel.platform.max_lines

    async def split(
        self, name: str | None, markdown: str, max_lines: int | None = None, max_parts: int | None = None
    ) -> list[Node]:
        """The same arguments always give the same parts."""
        fits = partial((await self.adapter(name)).fits, max_lines=max_lines)
        return await asyncio.to_thread(lambda: list(islice(split(parse(markdown), fits), max_parts)))

    def draft(self, chat: Delivery, key: str) -> Draft:
        name, chat_id = chat.channel or "", chat.to or ""

        async def first_part(markdown: str) -> Node | None:
            return next(iter(await self.split(name, markdown, self.max_lines(name), 1)), None)

        async def write(message_id: str | None, text: Node) -> str:
            adapter, to = await self.adapter(name), await chat_moves.current_id(self._store, name, chat_id)
            if message_id is None:
                return await adapter.send(to, chat.thread, text, key)
            await adapter.edit(to, chat.thread, message_id, text)
            return message_id

        rate_limit = self._draft_limits.setdefault(name, DraftRateLimit(self._channel(name).platform, self._clock))
        self._drafts.add(draft := Draft(chat_id, rate_limit, first_part, write))
        return draft

    async def stop_draft(self, chat: Delivery, message_id: str) -> None:
        """So that no late edit replaces the finished reply."""
        for draft in list(self._drafts):
            if (draft.chat_id, draft.message_id) == (chat.to, message_id):
                await draft.stop()

    async def close(self) -> None:
        for adapter in self._adapters.values():
            await adapter.close()
