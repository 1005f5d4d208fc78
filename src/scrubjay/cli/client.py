"""A small HTTP client for the API. It uses the standard library because a script pays for every import."""

import http.client
import json
import re
import socket
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from copy import copy
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from scrubjay.cli.errors import UsageError
from scrubjay.domain.client_errors import ApiError, Unreachable

Json = dict[str, Any]

_AGENT_ID = re.compile(r"agent-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_CONNECT_TIMEOUT = 10.0
_PAGE = 100


def segment(text: str) -> str:
    """A name or id as one part of a path."""
    return quote(text, safe="", errors="replace")


class Client:
    """Safe to share between threads: each request has a connection of its own.

    Keyword arguments of the request methods are the query. None is left out, and a list repeats its key.
    """

    def __init__(self, url: str, key: str | None = None, timeout: float | None = 120) -> None:
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"[^!-~]", parts.geturl()):
                raise ValueError
            self._host, self._port = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError:
            raise UsageError(f"{url!r} is not a server's address, such as http://127.0.0.1:8283.") from None
        self._secure, self._prefix = parts.scheme == "https", parts.path.rstrip("/").removesuffix("/v1")
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower()}{self._prefix}"
        self.timeout = timeout
        self._headers = {"X-Scrubjay-Entry": "terminal"}
        if key := (key or "").strip():
            if re.search(r"[^ -~]", key):
                raise UsageError("The API key holds a character that can't be sent in a header.")
            self._headers["Authorization"] = f"Bearer {key}"

    @property
    def identity(self) -> dict[str, str]:
        """The headers with its key and project."""
        return {name: value for name, value in self._headers.items() if name != "X-Scrubjay-Entry"}

    def with_timeout(self, seconds: float | None) -> "Client":
        """A copy with another timeout. None waits however long the answer takes."""
        client = copy(self)
        client.timeout = seconds
        return client

    def with_project(self, project: str | None) -> "Client":
        """A copy that works in that project, if one is named."""
        if project and not re.fullmatch(r"[!-~]+", project):
            raise UsageError(f"{project!r} is not a project's name.")
        client = copy(self)
        client._headers = self._headers | ({"X-Scrubjay-Project": project} if project else {})
        return client

    def checked(self) -> "Client":
        """Makes sure that the address is not another kind of server's, whose answers would be misread."""
        try:
            health = json.loads(self.raw("GET", "/v1/health/", None, ""))
        except ApiError as error:
            if error.status != 404:
                return self  # a proxy may guard this route, and a real fault shows in the next request
            health = None
        except ValueError:
            health = None
        if not (isinstance(health, dict) and health.keys() >= {"status", "version"}):
            raise ApiError(502, f"{self.url} is not a Scrubjay or Letta server, to judge by its /v1/health/.")
        return self

    def get(self, path: str, /, **query: object) -> Any:
        return self.request("GET", path, None, **query)

    def post(self, path: str, body: object = None, /, **query: object) -> Any:
        return self.request("POST", path, body, **query)

    def put(self, path: str, body: object = None, /, **query: object) -> Any:
        return self.request("PUT", path, body, **query)

    def patch(self, path: str, body: object = None, /, **query: object) -> Any:
        return self.request("PATCH", path, body, **query)

    def delete(self, path: str, /, **query: object) -> Any:
        return self.request("DELETE", path, None, **query)

    def request(self, method: str, path: str, body: object = None, /, **query: object) -> Any:
        data = None if body is None else json.dumps(body).encode()
        return self.decode(self.raw(method, path, data, "application/json", **query) or b"null")

    def raw(self, method: str, path: str, data: bytes | None, media_type: str, /, **query: object) -> bytes:
        """Sends and returns bytes, for uploads and downloads."""
        with closing(self._connection()) as connection, self._as_unreachable():
            return self._send(connection, method, path, data, media_type, query).read()

    def find(self, path: str, /, **query: object) -> Any:
        """Like `get`, but None for a 404. Any other failure is still raised: an outage is not an absence."""
        try:
            return self.get(path, **query)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def pages(self, path: str, /, **query: object) -> Iterator[Json]:
        """Every item of a list, fetched a page at a time."""
        after = None
        while True:
            page = self.get(path, limit=_PAGE, after=after, **query)
            yield from page
            if len(page) < _PAGE:
                return
            after = page[-1]["id"]

    def first(self, count: int, path: str, /, **query: object) -> list[Json]:
        """The start of a list, which may be longer than a page."""
        return [item for _, item in zip(range(count), self.pages(path, **query), strict=False)]

    def agent(self, reference: str) -> Json:
        """The agent with this id or name. Letter case counts only where it tells two agents apart."""
        if _AGENT_ID.fullmatch(reference):
            found = [self.get(f"/v1/agents/{reference}")]
        else:
            found = [agent for agent in self.get("/v1/agents/", name=reference) if agent["name"] == reference]
            wanted = reference.casefold()
            found = found or [agent for agent in self.pages("/v1/agents/") if agent["name"].casefold() == wanted]
        if not found:
            raise ApiError(404, f"No agent is named {reference!r}. See: scrubjay agents list")
        if len(found) > 1:
            ids = ", ".join(agent["id"] for agent in found)
            raise UsageError(f"Several agents are named {reference!r}. Give one of these ids: {ids}")
        agent: Json = found[0]
        return agent

    def stream(self, path: str, body: Json) -> "EventStream":
        connection = self._connection()
        try:
            with self._as_unreachable():
                response = self._send(connection, "POST", path, json.dumps(body).encode(), "application/json", {})
        except BaseException:
            connection.close()
            raise
        return EventStream(self, connection, response)

    def _connection(self) -> http.client.HTTPConnection:
        kind = http.client.HTTPSConnection if self._secure else http.client.HTTPConnection
        return kind(self._host, self._port, timeout=min(self.timeout or _CONNECT_TIMEOUT, _CONNECT_TIMEOUT))

    def _send(
        self,
        connection: http.client.HTTPConnection,
        method: str,
        path: str,
        data: bytes | None,
        media_type: str,
        query: Mapping[str, object],
    ) -> http.client.HTTPResponse:
        given = {key: str(v).lower() if isinstance(v, bool) else v for key, v in query.items() if v is not None}
        target = self._prefix + path + (f"?{urlencode(given, doseq=True, errors='replace')}" if given else "")
        connection.connect()
        connection.sock.settimeout(self.timeout)
        connection.request(method, target, data, self._headers | ({} if data is None else {"Content-Type": media_type}))
        response = connection.getresponse()
        if response.status >= 300:
            raise ApiError(response.status, self._error_text(response))
        return response

    def _error_text(self, response: http.client.HTTPResponse) -> str:
        try:
            body = json.loads(response.read())
            detail = body.get("detail") or body["error"]
            text = str(detail["message"] if isinstance(detail, dict) else detail)
        except (ValueError, KeyError, AttributeError):
            moved = response.getheader("Location")
            text = f"{self.url} answered {response.status} {response.reason}" + (f", to {moved}." if moved else ".")
        if response.status == 401 and "llm_" not in text and "SCRUBJAY_API_KEY" not in text:
            text += " (The client sends the key in SCRUBJAY_API_KEY.)"
        return text

    def decode(self, data: bytes) -> Any:
        try:
            return json.loads(data)
        except ValueError:
            raise ApiError(502, f"{self.url} did not answer with JSON. Is that the server's address?") from None

    @contextmanager
    def _as_unreachable(self) -> Iterator[None]:
        try:
            yield
        except (OSError, http.client.HTTPException) as error:
            if isinstance(error, http.client.IncompleteRead):
                raise Unreachable(f"The answer from {self.url} broke off. The server's log may say why.") from error
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise Unreachable(f"No answer from the server at {self.url}: {cause}.") from error


class EventStream:
    """The JSON events of a response, up to `[DONE]`. One that ends sooner raises Unreachable."""

    def __init__(
        self, client: Client, connection: http.client.HTTPConnection, response: http.client.HTTPResponse
    ) -> None:
        self._client, self._connection, self._response = client, connection, response

    def __iter__(self) -> Iterator[Json]:
        with closing(self._connection), closing(self._response):
            while (data := self._next_data()) != b"[DONE]":
                yield self._client.decode(data)

    def _next_data(self) -> bytes:
        with self._client._as_unreachable():
            while (line := self._response.readline()).endswith(b"\n"):
                if line.startswith(b"data:"):
                    return line[5:].strip()
            raise ConnectionError("the stream broke off")

    def abort(self) -> None:
        """Wakes a reader in another thread."""
        with suppress(OSError, AttributeError):
            self._connection.sock.shutdown(socket.SHUT_RDWR)
