"""The configured channels' adapters. A platform's library is imported only if it is used."""

import asyncio
from pkgutil import resolve_name

from scrubjay.gateway.background import Clock
from scrubjay.gateway.channels import adapters
from scrubjay.gateway.channels.adapter import Account, Adapter, SendError
from scrubjay.gateway.channels.bookmark import Bookmark
from scrubjay.gateway.channels.splitting import split
from scrubjay.gateway.settings import Channel, GatewaySettings
from scrubjay.store.sql import Store


class AdapterPool:
    def __init__(self, store: Store, settings: GatewaySettings, clock: Clock) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self._adapters: dict[str, Adapter] = {}

    def _channel(self, name: str | None) -> Channel:
        if name is None or name not in self._settings.channels:
            raise SendError("refused", f"The channel {name!r} is no longer configured.")
        if problem := self._settings.missing_token(name):
            raise SendError("refused", problem)
        return self._settings.channels[name]

    async def adapter(self, name: str | None) -> Adapter:
        name, channel = name or "", self._channel(name)
        if name not in self._adapters:
            # In a thread, as the import of a platform's library would hold up the event loop.
            make = await asyncio.to_thread(resolve_name, f"{adapters.__name__}.{channel.platform.adapter}")
            secrets, listed = self._settings.secrets, (*channel.owner, *channel.allow_from)
            bookmark = Bookmark(self._store, name, listed, self._clock)
            token, app_token = secrets[channel.token_env], secrets.get(channel.app_token_env or "", "")
            if name not in self._adapters:  # another task may have made it meanwhile
                self._adapters[name] = make(Account(token, app_token, channel.base_url, bookmark))
        return self._adapters[name]

    def split(self, name: str | None, text: str) -> tuple[str, ...]:
        channel = self._channel(name)
        return tuple(split(text, channel.platform.max_length, channel.max_lines or channel.platform.max_lines))

    async def close(self) -> None:
        for adapter in self._adapters.values():
            await adapter.close()
