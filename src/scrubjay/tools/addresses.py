"""Checks that a URL from a user or a model doesn't point at this machine or its private network."""

import asyncio
import socket
from contextlib import suppress
from urllib.parse import urlsplit

from scrubjay.domain.errors import Invalid
from scrubjay.domain.urls import is_web_address
from scrubjay.models.public_addresses import check_address


def host_of(url: str) -> str:
    """Raises Invalid unless `url` is an http or https URL."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if is_web_address(url) and parts.hostname and "\\" not in parts.netloc:
            parts.hostname.encode("idna")
            return parts.hostname
    raise Invalid("The URL must start with http:// or https:// and name a host.")


async def resolve_public(host: str) -> list[str]:
    """The host's addresses. Raises Forbidden if any of them is private, and OSError if it has none."""
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    addresses = list(dict.fromkeys(str(info[4][0]) for info in found))
    for address in addresses:
        check_address(host, address)
    return addresses


async def check_url(url: str) -> None:
    """An early check only. DNS can change, so make the request through `public_connector`."""
    with suppress(OSError):
        await resolve_public(host_of(url))
