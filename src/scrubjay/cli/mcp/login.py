"""An OAuth login in the browser. The server runs the flow; this catches the redirect and hands it over."""

import os
import queue
import select
import sys
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from scrubjay.cli.client import Client, Json
from scrubjay.domain.errors import Invalid

_WAIT_SECONDS = 600


def _state(url: str) -> list[str] | None:
    with suppress(ValueError):
        return parse_qs(urlsplit(url).query).get("state")
    return None


@contextmanager
def _listening(port: int, arrived: "queue.Queue[str]") -> Iterator[int]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200 if _state(self.path) else 404)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"You can close this tab, and go back to Scrubjay.")
            arrived.put(f"http://127.0.0.1{self.path}")

        def log_message(self, *_: object) -> None:
            """The address holds the code."""

    try:
        listener = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        raise Invalid(f"The login needs port {port} on this machine: {error.strerror}.") from None
    with listener:
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield listener.server_port
        finally:
            listener.shutdown()


def _callback(url: str, arrived: "queue.Queue[str]", tell: Callable[[str], None], may_paste: bool) -> str:
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        with suppress(queue.Empty):
            if _state(found := arrived.get(timeout=0.1)) == _state(url):
                return found
        if may_paste and select.select([sys.stdin], [], [], 0)[0]:
            may_paste = bool(line := sys.stdin.readline())
            if _state(line.strip()) == _state(url):
                return line.strip()
            if line.strip():
                tell("That is not the address where this login ended. It has code= and state= in it.")
    raise Invalid("The login was not finished in ten minutes.")


def log_in(client: Client, server: Json, tell: Callable[[str], None], may_paste: bool = True) -> Json:
    """Returns the server as it is afterwards."""
    path, arrived = f"/v1/mcp-servers/{server['id']}/login", queue.Queue[str]()
    fixed = urlsplit((server.get("oauth") or {}).get("redirect_uri") or "")
    with _listening((fixed.port or 0) if fixed.hostname in ("localhost", "127.0.0.1") else 0, arrived) as port:
        url = client.post(path, {"redirect_uri": f"http://127.0.0.1:{port}/callback"})["authorization_url"]
        tell(f"To log in to {server['server_name']}, open this address:\n{url}")
        if may_paste:
            tell("If your browser is on another machine, paste the address where it ends up.")
        # With no display, Python would start a text browser in this terminal.
        if sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        callback_url = _callback(url, arrived, tell, may_paste)
    after: Json = client.post(f"{path}/callback", {"callback_url": callback_url})
    return after
