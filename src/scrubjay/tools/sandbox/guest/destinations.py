"""The rule for where one call's code may connect."""

import ipaddress
import socket
from collections.abc import Callable, Sequence
from typing import NamedTuple

from scrubjay.models.public_addresses import is_public, parse_destination

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def _plain(address: str) -> Address:
    ip = ipaddress.ip_address(address.partition("%")[0])
    return (ip.ipv4_mapped or ip) if isinstance(ip, ipaddress.IPv6Address) else ip


def is_this_machine(ip: Address) -> bool:
    if ip.is_loopback or ip.is_unspecified:
        return True
    try:
        with socket.socket(socket.AF_INET if ip.version == 4 else socket.AF_INET6, socket.SOCK_DGRAM) as probe:
            probe.connect((str(ip), 9))  # this only chooses a route, and sends nothing
            return _plain(probe.getsockname()[0]) == ip
    except OSError:
        return False


def resolve(host: str) -> list[Address]:
    return [_plain(str(info[4][0])) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


class Destinations(NamedTuple):
    public_only: bool
    allowed: Sequence[str] = ()  # for `parse_destination`
    database: Sequence[tuple[str, int]] = ()  # hosts and ports

    def allows(
        self,
        address: str,
        port: int,
        is_local: Callable[[Address], bool] = is_this_machine,
        addresses_of: Callable[[str], list[Address]] = resolve,
    ) -> bool:
        ip = _plain(address)
        granted = {only for network, only in map(parse_destination, self.allowed) if ip in network}
        if hosts := [host for host, its_port in self.database if its_port == port]:
            own = [each for host in hosts for each in addresses_of(host)]
            if ip in own or (is_local(ip) and any(map(is_local, own))):
                return False
            # A database often has a second private address, as in a container whose port is published.
            if not is_public(str(ip)):
                return port in granted
        if not self.public_only or granted & {None, port}:
            return True
        return is_public(str(ip)) and not is_local(ip)
