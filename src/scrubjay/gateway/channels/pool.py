"""The configured channels' adapters. A platform's library is imported only if it is used."""

import asyncio
from functools import partial
from pkgutil import resolve_name

from scrubjay.gateway.background import Clock
from scrubjay.gateway.channels import adapters
from scrubjay.gateway.channels.adapter import Account, Adapter, SendError
from scrubjay.gateway.channels.bookmark import Bookmark
from scrubjay.gateway.channels.splitting import split
from scrubjay.gateway.settings import Channel, CurrentSettings, GatewaySettings, Id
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

    def _channel(self, name: str | None) -> Channel:
        settings = self._settings()
        if name is None or name not in settings.channels:
            raise SendError("refused", f"The channel {name!r} is no longer configured.")
        if problem := settings.missing_token(name):
            raise SendError("refused", problem)
        return settings.channels[name]

    def _listed(self, name: str) -> tuple[Id, ...]:
        channel = self._channel(name)
        return *channel.owner, *channel.allow_from

    async def adapter(self, name: str | None) -> Adapter:
        name = name or ""
        while self._channel(name) and name not in self._adapters:
            account = _account(self._settings(), name)
            assert account  # or `_channel` would have raised
            # In a thread, as the import of a platform's library would hold up the event loop.
            make = await asyncio.to_thread(resolve_name, f"{adapters.__name__}.{account[0]}")
            # Meanwhile another task may have made it, or the config may have changed.
            if name not in self._adapters and account == _account(self._settings(), name):
                bookmark = Bookmark(self._store, name, partial(self._listed, name), self._clock)
                self._adapters[name], self._accounts[name] = make(Account(*account[1:], bookmark)), account
        return self._adapters[name]

    def outdated(self) -> list[str]:
        """The channels whose adapters were made for an account that the config no longer has."""
        return [name for name in self._adapters if self._accounts[name] != _account(self._settings(), name)]

    async def discard(self, name: str) -> None:
        del self._accounts[name]
        await self._adapters.pop(name).close()

    def split(self, name: str | None, text: str) -> tuple[str, ...]:
        channel = self._channel(name)
        return tuple(split(text, channel.platform.max_length, channel.max_lines or channel.platform.max_lines))

    async def close(self) -> None:
        for adapter in self._adapters.values():
            await adapter.close()
