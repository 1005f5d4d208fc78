"""Connects a chat channel, and pairs its owner."""

import os
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from scrubjay.cli.client import Client, Json
from scrubjay.cli.config_edits import change_config, saved_config
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import note
from scrubjay.cli.setup import slack_app
from scrubjay.cli.setup.questions import Questions
from scrubjay.config.editor import Changes
from scrubjay.config.stored_keys import read_keys
from scrubjay.domain.errors import ScrubjayError
from scrubjay.gateway.platforms import PLATFORMS

_CONNECT_SECONDS = 30


class ChannelStep:
    def __init__(self, client: Client, home: Path, agent: str, options: Namespace, questions: Questions) -> None:
        self._client, self._home, self._agent = client, home, agent
        self._options, self._questions = options, questions
        self._given: str | None = options.channel

    def run(self) -> None:
        channel = self._questions.until_right(self._attempt)
        if channel and not channel["owner"]:
            note("Write to the bot now. It answers with a code, which makes that chat yours.")
            self._questions.until_right(self._pair)

    def _attempt(self) -> Json | None:
        given, self._given = self._given, None
        options = dict.fromkeys(["none", *PLATFORMS], "")
        if (kind := given or self._questions.choose("A chat channel to reach it from", options, "none")) == "none":
            return None
        old = saved_config().get(("channels", kind)) or {}
        if kind == "slack" and not old:
            note(slack_app.instructions())
        platform = next(platform for name, platform in PLATFORMS.items() if name == kind)
        url = self._homeserver(old.get("base_url", "")) if platform.has_homeserver else self._options.channel_url
        table: dict[str, Any] = {"token_env": old.get("token_env", f"{kind.upper()}_BOT_TOKEN")}
        keys = {table["token_env"]: self._token("Bot token", table["token_env"])}
        if platform.has_app_token:
            table["app_token_env"] = old.get("app_token_env", f"{kind.upper()}_APP_TOKEN")
            keys[table["app_token_env"]] = self._token("App token", table["app_token_env"])
        table |= {"agent": old.get("agent", self._agent), "base_url": url}
        table["owner"] = self._options.owner and [self._options.owner]
        changes: Changes = {("channels", kind, key): value for key, value in table.items() if value}
        change_config(changes, keys, verify=lambda: note(f"{kind} is connected as {self._connected(kind)['detail']}."))
        return self._connected(kind)

    def _homeserver(self, known: str) -> str:
        if url := self._questions.text("The homeserver's address", self._options.channel_url or known):
            return url if "://" in url else f"https://{url}"
        raise UsageError("Matrix needs the homeserver's address. A script gives it with --channel-url.")

    def _token(self, label: str, variable: str) -> str:
        known = os.environ.get(variable, "").strip() or read_keys(self._home).get(variable)
        if token := self._questions.secret(f"{label} (hidden{f'; Enter keeps {variable}' if known else ''})") or known:
            return token
        raise UsageError(f"The channel needs a {label.lower()}. A script sets {variable}.")

    def _connected(self, name: str) -> Json:
        deadline, cause = time.monotonic() + _CONNECT_SECONDS, f"No connection after {_CONNECT_SECONDS} seconds"
        while time.monotonic() < deadline:
            channel: Json = next((each for each in self._client.get("/v1/channels") if each["name"] == name), {})
            if channel.get("state") == "connected":
                return channel
            if channel.get("state") == "error":
                cause = channel["detail"]
                break
            time.sleep(0.1)
        raise ScrubjayError(f"{cause.rstrip('.')}. Check the token and the network, and try again.")

    def _pair(self) -> None:
        if code := self._questions.text("The code (Enter to do this later)"):
            paired = self._client.post("/v1/pairings/approve", {"code": code, "owner": True})
            note(f"{paired['sender_name'] or paired['sender_id']} is now the owner on {paired['channel']}.")
        else:
            note("When you have the code: scrubjay pairing approve CODE --owner")
