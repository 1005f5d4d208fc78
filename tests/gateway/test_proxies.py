"""Channels and web search go through the proxy that the environment names. The proxy here is the only thing dialled."""

import asyncio
import os
from pkgutil import resolve_name

import pytest

from scrubjay.domain.errors import Invalid
from scrubjay.domain.proxies import proxy_for
from scrubjay.gateway.channels.adapter import Account, SendError
from scrubjay.gateway.channels.markup.tree import parse
from scrubjay.gateway.platforms import PLATFORMS
from scrubjay.tools.builtins.web_search import WebQuery, _exa
from scrubjay.tools.settings import WebSettings
from tests.support.platforms import Slack


@pytest.fixture
async def asked(monkeypatch):
    """The first line of each request to a proxy that refuses them all."""
    lines = []

    async def refuse(reader, writer):
        lines.append((await reader.readuntil(b"\r\n\r\n")).decode().partition(" HTTP/")[0])
        writer.write(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        yield lines


async def send(kind, token, url):
    adapter = resolve_name(f"scrubjay.gateway.channels.adapters.{PLATFORMS[kind].adapter}")(
        Account(token, "", url, None, None)
    )
    try:
        await adapter.send("1", None, parse("Hi"), "key")
    finally:
        await adapter.close()


@pytest.mark.parametrize("kind", ["telegram", "slack", "discord"])
async def test_a_channel_uses_the_proxy(asked, kind):
    with pytest.raises(SendError):
        await send(kind, "token", "https://chat.invalid/")
    assert set(asked) == {"CONNECT chat.invalid:443"}


async def test_slack_is_called_directly_where_the_proxy_is_not_to_be_used(asked):
    async with Slack() as slack:
        await send("slack", slack.token, slack.url)
        assert (slack.texts, asked) == (["Hi"], [])


async def test_web_search_uses_the_proxy(asked):
    with pytest.raises(Invalid, match="can't be reached"):
        await _exa(WebSettings(exa_url="https://search.invalid"), "key", WebQuery("jays"))
    assert asked == ["CONNECT search.invalid:443"]


@pytest.mark.parametrize(
    ("url", "more", "proxy"),
    [
        ("https://a.example/x", {}, "http://secure:1"),
        ("wss://a.example", {}, "http://secure:1"),
        ("http://a.example", {}, None),
        ("http://a.example", {"HTTP_PROXY": "plain:2"}, "http://plain:2"),
        ("https://a.example", {"https_proxy": "http://lower:3"}, "http://lower:3"),
        ("https://user:word@in.a.example:8443", {"NO_PROXY": "b.example, .a.example"}, None),
        ("https://nota.example", {"NO_PROXY": "a.example"}, "http://secure:1"),
        ("https://a.example", {"no_proxy": "*"}, None),
        ("https://127.0.0.2", {}, None),
        ("https://[::1]:8", {}, None),
    ],
)
def test_which_proxy(url, more, proxy):
    assert proxy_for(url, {"HTTPS_PROXY": "http://secure:1"} | more) == proxy
