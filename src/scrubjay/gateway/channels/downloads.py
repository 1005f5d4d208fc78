"""Fetches a file that somebody sent, from the platform's own host and up to a size."""

import os
from collections.abc import Callable, Mapping
from urllib.parse import urljoin

import aiohttp
from yarl import URL

from scrubjay.domain.proxies import proxy_for
from scrubjay.gateway.channels.adapter import DownloadError, FileTooLarge

MAX_REDIRECTS = 3
_TIMEOUT = aiohttp.ClientTimeout(total=60, connect=10)


def own_hosts(base_url: str | None, *hosts: str) -> Callable[[URL], bool]:
    """Accepts HTTPS on `hosts`, and the API address that the channel's config names."""
    origins = {("https", host, 443) for host in hosts}
    if base_url:
        base = URL(base_url)
        origins.add((base.scheme, base.host or "", base.port or 0))
    return lambda url: (url.scheme, url.host, url.port) in origins and url.user is None


async def download(
    url: str,
    max_bytes: int,
    *,
    trusted: Callable[[URL], bool],
    size: int | None = None,
    headers: Mapping[str, str] | None = None,
    check: Callable[[aiohttp.ClientResponse], None] = lambda _: None,
    onward: Callable[[URL], bool] = lambda _: False,
) -> bytes:
    """Only a `trusted` address gets `headers`. It may redirect to another such, or to one that `onward` accepts."""
    if size is not None and size > max_bytes:
        raise FileTooLarge(max_bytes)
    try:
        async with aiohttp.ClientSession(timeout=_TIMEOUT) as http:
            own = False
            for _ in range(MAX_REDIRECTS + 1):
                from_own, own = own, trusted(address := URL(url))
                if not (own or (from_own and onward(address))):
                    raise DownloadError("It is kept outside this chat service, so I did not fetch it.")
                sent, proxy = headers if own else None, proxy_for(url, os.environ)
                async with http.get(address, headers=sent, allow_redirects=False, proxy=proxy) as response:
                    if response.status == 200:
                        check(response)
                        return await _read(response, max_bytes)
                    if "Location" not in response.headers:
                        break
                    url = urljoin(url, response.headers["Location"])
            raise DownloadError(f"The chat service would not hand it over ({response.status}).")
    except (aiohttp.ClientError, TimeoutError, ValueError):  # their texts may hold the URL, and so a token
        raise DownloadError("The download failed. Please send it again.") from None


async def _read(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    if (response.content_length or 0) > max_bytes:
        raise FileTooLarge(max_bytes)
    data = bytearray()
    async for chunk in response.content.iter_chunked(2**16):
        data += chunk
        if len(data) > max_bytes:
            raise FileTooLarge(max_bytes)
    return bytes(data)
