"""Tells public addresses from private ones, and dials only the public."""

import ipaddress
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from scrubjay.domain.errors import Forbidden

if TYPE_CHECKING:
    import aiohttp

_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_UNICAST = ipaddress.IPv6Network("2000::/3")
_WITH_PORT = re.compile(r"\[(.+)\]:(\d{1,5})|([^:]+):(\d{1,5})")


def parse_destination(entry: str) -> tuple[ipaddress.IPv4Network | ipaddress.IPv6Network, int | None]:
    """An address or a network, with or without a port. Raises ValueError."""
    match = _WITH_PORT.fullmatch(entry)
    network, port = (match[1] or match[3], int(match[2] or match[4])) if match else (entry, None)
    if port is not None and not 0 < port < 65536:
        raise ValueError(f"{port} is not a port")
    return ipaddress.ip_network(network, strict=False), port


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        inner = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if inner is None:
            return ip in _UNICAST and ip.is_global
        ip = inner
    return ip.is_global and not ip.is_multicast


def check_address(host: str, address: str, allow: Sequence[str] = ()) -> None:
    """`address` is one of `host`'s. `allow` holds names, addresses and networks that pass although private."""
    if is_public(address):
        return
    for entry in allow:
        with suppress(ValueError):
            if entry.lower() == host.lower() or ipaddress.ip_address(address) in ipaddress.ip_network(entry, False):
                return
    raise Forbidden(f"{host} is a private or local address, which is not allowed here.")


def public_connector(allow: Sequence[str] = (), **options: Any) -> "aiohttp.TCPConnector":
    """A connector that raises Forbidden before it would dial a private address, on any hop of a redirect."""
    import aiohttp
    from aiohttp.abc import ResolveResult

    vouched: set[str] = set()  # addresses of the names in `allow`

    class Resolver(aiohttp.ThreadedResolver):
        async def resolve(
            self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
        ) -> list[ResolveResult]:
            found = await super().resolve(host, port, family)
            for each in found:
                check_address(host, each["host"], allow)
                if not is_public(each["host"]):
                    vouched.add(each["host"])
            return found

    def open_socket(info: "aiohttp.AddrInfoType") -> socket.socket:
        # A literal address never meets the resolver.
        address = str(info[4][0])
        if address not in vouched:
            try:
                check_address(address, address, allow)
            except ValueError:
                raise Forbidden(f"{address} is not an address in its usual form.") from None
        return socket.socket(*info[:3])

    return aiohttp.TCPConnector(resolver=Resolver(), socket_factory=open_socket, **options)
