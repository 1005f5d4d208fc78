"""HTTP to providers, on kept-alive connections. Whatever goes wrong comes out as a ModelError with no key in it."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from scrubjay.domain.errors import Forbidden, Malformed, ModelError
from scrubjay.domain.pacing import import_in_thread
from scrubjay.domain.text import parse_json
from scrubjay.models.aws_events import AwsEventParser
from scrubjay.models.failures import http_error, without_secrets
from scrubjay.models.providers import Endpoint
from scrubjay.models.public_addresses import public_connector

if TYPE_CHECKING:
    import aiohttp

MAX_REPLY_BYTES = 64 << 20
_CONNECT_SECONDS = 10
_TOKEN_HEADER = re.compile(r"authorization|token", re.IGNORECASE)


class ProviderTimeout(ModelError):
    """The provider sent nothing for the whole timeout."""


class UnstreamedTimeout(ProviderTimeout):
    """A model that can't stream is silent while it writes, so asking again would only pay for the reply twice."""


def _decode(raw: bytes) -> Any:
    try:
        return msgspec.json.decode(raw)
    except (ValueError, RecursionError, msgspec.DecodeError):
        import json

        # Half a surrogate pair must survive until the next chunk brings the other half.
        return json.loads(raw.decode(errors="replace").removeprefix("\ufeff"), strict=False)


async def _chunks(response: "aiohttp.ClientResponse") -> AsyncIterator[bytes]:
    size = 0
    while chunk := await response.content.readany():
        if (size := size + len(chunk)) > MAX_REPLY_BYTES:
            raise ModelError("unknown", f"the reply is larger than {MAX_REPLY_BYTES >> 20} MiB")
        yield chunk


async def _read_events(response: "aiohttp.ClientResponse", on_event: Callable[[Any], None]) -> bool:
    """Passes on each event of a server-sent stream. True if it ended with `[DONE]`."""
    data: list[bytes] = []
    done = False

    def take(lines: list[bytes]) -> None:
        nonlocal done
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line[5:])
            elif data and line in (b"", b"\r"):
                payload = b"\n".join(data).strip()
                data.clear()
                if payload == b"[DONE]":
                    done = True
                elif payload:
                    on_event(_decode(payload))

    rest = b""
    async for chunk in _chunks(response):
        *lines, rest = (rest + chunk).split(b"\n")
        take(lines)
    with suppress(ValueError):  # cut off inside an event: the caller finds that the reply has no end
        take([rest, b""])
    return done


async def _read_lines(response: "aiohttp.ClientResponse", on_event: Callable[[Any], None]) -> bool:
    """Passes on each line of JSON. Only the last one's content tells that the reply is complete."""
    rest = b""
    async for chunk in _chunks(response):
        *lines, rest = (rest + chunk).split(b"\n")
        for line in filter(bytes.strip, lines):
            on_event(_decode(line))
    with suppress(ValueError):
        on_event(_decode(rest))
    return False


async def _read_frames(response: "aiohttp.ClientResponse", on_event: Callable[[Any], None]) -> bool:
    parser = AwsEventParser()
    async for chunk in _chunks(response):
        for event in parser.feed(chunk):
            on_event(event)
    return False


_STREAMS = {
    "text/event-stream": _read_events,
    "application/x-ndjson": _read_lines,
    "application/vnd.amazon.eventstream": _read_frames,
}


class Transport:
    def __init__(self) -> None:
        # Two pools, or a connection that was opened unchecked could serve a request that needs the check.
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    def _session(self, public_only: bool) -> "aiohttp.ClientSession":
        if public_only not in self._sessions:
            import aiohttp

            # No cap on the pool: each stream holds a connection for as long as the model writes.
            connector = (public_connector if public_only else aiohttp.TCPConnector)(limit=0, keepalive_timeout=30)
            self._sessions[public_only] = aiohttp.ClientSession(
                connector=connector, cookie_jar=aiohttp.DummyCookieJar()
            )
        return self._sessions[public_only]

    async def request(
        self,
        endpoint: Endpoint,
        key: str | None,
        url: str,
        body: Any = None,
        *,
        on_event: Callable[[Any], None] | None = None,
        deadline: float | None = None,
    ) -> Any:
        """The JSON that a GET, or a POST of `body`, returns. An `aiohttp.FormData` is sent as a form.

        With `on_event`, that gets each event of the stream, or the whole body if the server doesn't stream, and the
        result is whether the reply is known to be complete.
        """
        await import_in_thread("aiohttp")
        import aiohttp

        read_timeout = endpoint.config.timeout
        signed: dict[str, str] = {}
        try:
            method, headers = "GET" if body is None else "POST", endpoint.headers(key)
            if is_form := isinstance(body, aiohttp.FormData):
                del headers["content-type"]
            data = None if body is None or is_form else msgspec.json.encode(body)
            if endpoint.sign:
                signed = await endpoint.sign(method, url, data)
            async with self._session(endpoint.public_only).request(
                method,
                url,
                data=body if is_form else data,
                headers=headers | signed,
                proxy=endpoint.proxy,
                allow_redirects=False,  # a key goes only to the address that it was set up for
                timeout=aiohttp.ClientTimeout(deadline, sock_connect=_CONNECT_SECONDS, sock_read=read_timeout),
            ) as response:
                return await self._read(response, on_event)
        except ModelError as error:
            tokens = (value.removeprefix("Bearer ") for name, value in signed.items() if _TOKEN_HEADER.search(name))
            raise without_secrets(error, (*endpoint.keys, *endpoint.config.headers.values(), *tokens)) from None
        except Forbidden as error:
            raise ModelError("model_not_found", str(error)) from None
        except TimeoutError:
            raise ProviderTimeout("timeout", f"timed out waiting for {endpoint.public_url}") from None
        except aiohttp.ClientConnectorError as error:
            reason = error.os_error.strerror or type(error.os_error).__name__
            raise ModelError("server_error", f"nothing answers at {endpoint.public_url} ({reason})") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            # The error's own text can hold the request's headers.
            reason = type(error).__name__
            raise ModelError("server_error", f"the connection to {endpoint.public_url} broke ({reason})") from None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            reason = type(error).__name__
            raise ModelError("unknown", f"the reply from {endpoint.public_url} can't be read ({reason})") from None

    async def _read(self, response: "aiohttp.ClientResponse", on_event: Callable[[Any], None] | None) -> Any:
        if response.status < 300 and on_event and (read_stream := _STREAMS.get(response.content_type)):
            return await read_stream(response, on_event)
        raw = b"".join([chunk async for chunk in _chunks(response)])
        if response.status >= 300:
            raise http_error(response.status, response.headers, raw)
        if on_event is None:
            try:
                return parse_json(raw)
            except Malformed:
                raise ModelError("unknown", "the reply is not JSON") from None
        if raw.strip():
            on_event(_decode(raw))
        return True

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()
