"""The configured channels' adapters. A platform's library is imported only if it is used."""

import asyncio
from importlib import import_module

from scrubjay.gateway.channels.adapter import Adapter, SendError
from scrubjay.gateway.channels.bookmark import Bookmark
from scrubjay.gateway.channels.splitting import split
from scrubjay.gateway.settings import Channel, Settings
from scrubjay.gateway.worker import Clock
from scrubjay.store.sql import Store


class Platforms:
    def __init__(self, store: Store, settings: Settings, clock: Clock) -> None:
        self._store, self._settings, self._clock = store, settings, clock
        self._adapters: dict[str, Adapter] = {}

    def _channel(self, name: str | None) -> Channel:
        if name is None or name not in self._settings.channels:
            raise SendError("refused", f"The channel {name!r} is no longer configured.")
        if problem := self._settings.missing_token(name):
            raise SendError("refused", problem)
        return self._settings.channels[name]

    async def load(self, name: str) -> Adapter:
        """Like `adapter`, without holding up the event loop for the import."""
        await asyncio.to_thread(import_module, f"{__package__}.{self._channel(name).kind}")
        return self.adapter(name)

    def adapter(self, name: str | None) -> Adapter:
        if name not in self._adapters:
            self._adapters[name or ""] = self._make(name or "", self._channel(name))
        return self._adapters[name or ""]

    def _make(self, name: str, channel: Channel) -> Adapter:
        token = self._settings.secrets[channel.token_env]
        if channel.kind == "slack":
            from scrubjay.gateway.channels.slack import Slack

            return Slack(token, self._settings.secrets[channel.app_token_env or ""], channel.base_url)
        if channel.kind == "discord":
            from scrubjay.gateway.channels.discord import Discord

            return Discord(token, channel.base_url, Bookmark(self._store, name, channel.allow_from, self._clock))
        from scrubjay.gateway.channels.telegram import Telegram

        return Telegram(token, channel.base_url)

    def split(self, name: str | None, text: str) -> tuple[str, ...]:
        channel = self._channel(name)
        limit, lines = (2000, 17) if channel.kind == "discord" else (4000, None)
        return tuple(split(text, limit, channel.max_lines or lines))

    async def close(self) -> None:
        for adapter in self._adapters.values():
            await adapter.close()
