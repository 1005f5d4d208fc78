"""Keeps web pages from driving the server through their visitors' browsers."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from scrubjay.domain.errors import Forbidden
from scrubjay.domain.settings import ServerSettings


def is_loopback(host: str) -> bool:
    if host in ("127.0.0.1", "localhost"):
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=64)
def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def check_origin(headers: Headers, settings: ServerSettings, *, keyed: bool) -> None:
    host, origin = headers.get("host", "localhost").lower(), headers.get("origin")
    # A page can point a name of its own at loopback, but it doesn't know the key.
    if not keyed and not is_loopback(name := _host_name(host)) and name not in settings.allowed_hosts:
        raise Forbidden(f"This server has no key, so it doesn't answer to the name {host!r}. See server.allowed_hosts.")
    if origin and origin.lower().partition("://")[2] != host and origin not in settings.allowed_origins:
        raise Forbidden(f"Pages from {origin!r} may not call this server. See server.allowed_origins.")
