"""`scrubjay serve`: listens, announces itself in the home folder, and drains on SIGTERM."""

import asyncio
import contextlib
import gc
import json
import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from pathlib import Path

import uvicorn

from scrubjay.api.app import create_app
from scrubjay.api.origins import is_loopback
from scrubjay.domain.errors import ConfigError
from scrubjay.runtime import Runtime, open_runtime

log = logging.getLogger(__name__)

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8283


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=4096)
    except (OSError, OverflowError) as error:
        raise ConfigError(f"Can't listen on {host}:{port}: {error}. Choose another --host or --port.") from error


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _raise_file_limit() -> None:
    """Each open stream takes two descriptors, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536) if hard > 0 else 10240), hard))


@contextlib.contextmanager
def _announced(home: Path, url: str) -> Iterator[None]:
    """Tells clients where the server that owns the home folder is."""
    notice, draft = home / "server.json", home / f"server.{os.getpid()}.json"
    text = json.dumps({"url": url, "pid": os.getpid()})
    with contextlib.suppress(OSError):
        draft.write_text(text)
        draft.replace(notice)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            if notice.read_text() == text:
                notice.unlink()


class _Server(uvicorn.Server):
    def __init__(self, runtime: Runtime, key: str | None) -> None:
        config = uvicorn.Config(
            create_app(runtime, key),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=4096,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=int(runtime.settings.drain_seconds) + 2,
        )
        super().__init__(config)
        self._runtime = runtime

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        # Uvicorn's own raises the signal again at the end, which would skip closing the store.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Together, because open requests end only when their turns do.
        await asyncio.gather(super().shutdown(sockets), self._runtime.drain())


async def _serve(listener: socket.socket, db: str | None, config: Path | None, key: str | None) -> None:
    url = _url(listener)
    async with open_runtime(db, config, loopback=is_loopback(listener.getsockname()[0])) as runtime:
        server = _Server(runtime, key)
        if warning := runtime.toolbox.sandbox.warning:
            log.warning("%s", warning)
        gc.freeze()  # what start-up made lives for good, so collections needn't look at it
        gc.set_threshold(20_000)
        with _announced(runtime.home, url):
            log.info("Scrubjay is listening on %s", url)
            await server.serve([listener])


def serve(
    host: str | None = None,
    port: int | None = None,
    db: str | None = None,
    config: str | Path | None = None,
    workers: int | None = None,
) -> None:
    host = host or DEFAULT_HOST
    key = os.environ.get("SCRUBJAY_API_KEY") or os.environ.get("LETTA_SERVER_PASSWORD") or None
    if not key and not is_loopback(host):
        raise ConfigError(f"Listening on {host} opens the server to other machines. Set SCRUBJAY_API_KEY first.")
    if workers not in (None, 1):
        raise ConfigError("--workers needs a PostgreSQL database.")
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("scrubjay").setLevel(logging.INFO)
    _raise_file_limit()
    if sys.platform == "win32":
        from asyncio import run
    else:
        from uvloop import run
    with _listen(host, DEFAULT_PORT if port is None else port) as listener:
        run(_serve(listener, db, Path(config) if config else None, key))
