"""`scrubjay serve`: listens, announces itself in the home folder, and drains on SIGTERM."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from scrubjay.api.app import create_app
from scrubjay.api.auth.local.admin_keys import LocalKeys, new_session_key, persistent_key
from scrubjay.api.auth.local.peers import PeerProtocol
from scrubjay.api.auth.origins import is_loopback
from scrubjay.api.discovery import announced
from scrubjay.api.supervisor import supervise
from scrubjay.api.telemetry.logs import configure_logs
from scrubjay.api.telemetry.observer import Observer
from scrubjay.config.file import load_config
from scrubjay.config.stored_keys import read_keys
from scrubjay.config.telemetry import TelemetrySettings, telemetry_settings
from scrubjay.context.known_secrets import known_secrets
from scrubjay.domain.errors import ConfigError
from scrubjay.domain.home import home_folder, store_address
from scrubjay.runtime import Node, make_home, open_node
from scrubjay.store.connect import is_postgres
from scrubjay.tools.sandbox.guest.mark import mark_process

log = logging.getLogger(__name__)

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8283
_ACCEPTS_PER_PASS = 16


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=4096)
    except (OSError, OverflowError, TypeError) as error:  # TypeError: a name that can't be encoded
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


class _Server(uvicorn.Server):
    def __init__(self, node: Node, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            interface="asgi3",
            http=PeerProtocol,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=4096,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=int(node.settings.drain_seconds) + 2,
        )
        super().__init__(config)
        self._node = node

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        # Uvicorn's own raises the signal again at the end, which would skip closing the store.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # Together, because open requests end only when their turns do.
        await asyncio.gather(super().shutdown(sockets), self._node.drain())


@dataclass(frozen=True)
class ParentProcess:
    """What a worker knows of the `--workers` parent that started it."""

    pid: int
    metrics_folder: Path
    session_key: str
    report_ready: Callable[[], None]

    @contextlib.contextmanager
    def announced(self) -> Iterator[None]:
        self.report_ready()
        yield


def _admin_key() -> str | None:
    # Stripped, as a key read from a file often ends with a newline, which no header can carry.
    return (os.environ.get("SCRUBJAY_API_KEY") or os.environ.get("LETTA_SERVER_PASSWORD") or "").strip() or None


def _announced(
    listener: socket.socket, db: str | None, config: Path | None, session_key: str
) -> contextlib.AbstractContextManager[None]:
    """If the server was given a key, commands need that one."""
    return announced(_url(listener), db, config, None if _admin_key() else session_key)


def _start_logs(config: Path | None, db: str | None) -> TelemetrySettings:
    """Before the runtime opens, so that its first lines have the chosen format too."""
    home = home_folder(os.environ)
    loaded, stored = load_config(config, home), [("key", key) for key in read_keys(home).values()]
    settings = telemetry_settings(loaded, os.environ)
    configure_logs(settings, known_secrets(loaded, os.environ, ("database", db or ""), *stored), home)
    return settings


async def _serve(listener: socket.socket, db: str | None, config: Path | None, parent: ParentProcess | None) -> None:
    telemetry = _start_logs(config, db)
    key, pid = _admin_key(), parent.pid if parent else os.getpid()
    session_key = parent.session_key if parent else new_session_key()
    keys = LocalKeys(session_key, None if key else persistent_key(make_home(os.environ)))
    loopback, own_keys = is_loopback(listener.getsockname()[0]), (keys.session, keys.persistent or "")
    url, observer = _url(listener), Observer(telemetry, parent.metrics_folder if parent else None)
    async with (
        open_node(
            db, config, loopback=loopback, api_url=url, admin_keys=own_keys, finish_hooks=[observer.run_ending]
        ) as node,
        observer.running(node.store),
    ):
        # Again, to mask the keys that are added later too.
        configure_logs(telemetry, lambda text: node.snapshot.known_secrets(text), node.home)
        server = _Server(node, create_app(node, key, observer, pid, keys))
        if warning := node.toolbox.sandbox.warning:
            log.warning("%s", warning)
        gc.freeze()  # objects from start-up never die, so collections can skip them
        gc.set_threshold(20_000)
        # Beside a busy thread, the loop waits this long for the GIL after each SQL statement and each read of a socket.
        sys.setswitchinterval(0.0002)
        with server.capture_signals(), parent.announced() if parent else _announced(listener, db, config, keys.session):
            # uvloop accepts one connection a descriptor in each pass, and a busy loop makes few passes.
            await server.serve([listener, *(listener.dup() for _ in range(_ACCEPTS_PER_PASS - 1))])


def run_node(listener: socket.socket, db: str | None, config: Path | None, parent: ParentProcess | None = None) -> None:
    if sys.platform == "win32":
        from asyncio import run
    else:
        from uvloop import run
    run(_serve(listener, db, config, parent))


def _run_workers(count: int, listener: socket.socket, db: str | None, config: Path | None) -> None:
    db = store_address(os.environ, db)
    if not is_postgres(db):
        raise ConfigError("--workers needs a PostgreSQL database, as one process owns a SQLite file.")
    if sys.platform == "win32":
        raise ConfigError("--workers is not available on Windows. Run a server on each of several ports.")
    _start_logs(config, db)
    session_key = new_session_key()
    supervise(count, listener, db, config, session_key, _announced(listener, db, config, session_key))


def serve(
    host: str | None = None,
    port: int | None = None,
    db: str | None = None,
    config: str | Path | None = None,
    workers: int | None = None,
) -> None:
    host, config = host or DEFAULT_HOST, Path(config) if config else None
    if not _admin_key() and not is_loopback(host):
        raise ConfigError(f"Listening on {host} opens the server to other machines. Set SCRUBJAY_API_KEY first.")
    _raise_file_limit()
    mark_process()  # so that no keyless server takes this one's requests, or its MCP servers', for its owner's
    with _listen(host, DEFAULT_PORT if port is None else port) as listener:
        if workers and workers > 1:
            _run_workers(workers, listener, db, config)
        else:
            run_node(listener, db, config)
