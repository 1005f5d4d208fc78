"""Finds the server that owns the home folder, starts one if there is none, and stops it."""

import json
import os
import socket
import sys
import time
from pathlib import Path
from typing import NamedTuple

from scrubjay.cli.client import Client
from scrubjay.cli.errors import EXIT_STORE_IN_USE, UsageError
from scrubjay.cli.output import note
from scrubjay.cli.service_managers import Service, installed_service
from scrubjay.domain.client_errors import ApiError, Unreachable
from scrubjay.domain.errors import ScrubjayError
from scrubjay.domain.home import home_folder, store_address

_USUAL_PORT = 8283
_START_TIMEOUT = 120
_STOP_TIMEOUT = 60
_RIVAL_TIMEOUT = 10
_SERVICE_TIMEOUT = 15

SERVE = (sys.executable, "-P", "-m", "scrubjay", "serve")  # -P keeps the working folder off the import path


class LocalServer(NamedTuple):
    url: str
    pid: int
    key: str | None = None  # the session key of a server that has no SCRUBJAY_API_KEY

    def client(self) -> Client:
        return Client(self.url, api_key() or self.key)


def api_key() -> str | None:
    return os.environ.get("SCRUBJAY_API_KEY") or os.environ.get("LETTA_SERVER_PASSWORD")


def given_url(url: str | None) -> str | None:
    return url or os.environ.get("SCRUBJAY_URL") or None


def connect(url: str | None) -> Client:
    home = home_folder(os.environ)
    if url := given_url(url):
        client, own = Client(url, api_key()), _read_server_file(home)
        return (own.client() if own and own.url == client.url else client).checked()
    return own_server(home).client()


def own_server(home: Path) -> LocalServer:
    return running(home) or start(home)


def _read_server_file(home: Path) -> LocalServer | None:
    try:
        record = json.loads((home / "server.json").read_bytes())
        return LocalServer(Client(str(record["url"])).url, int(record["pid"]), str(record.get("key") or "") or None)
    except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError, UsageError):
        return None


def running(home: Path) -> LocalServer | None:
    """The server named in `server.json`, if it is still there. After a crash, its port and pid may be another's."""
    if (server := _read_server_file(home)) is None:
        return None
    try:
        health = Client(server.url, timeout=30).get("/v1/health/")
    except (Unreachable, ApiError):
        return None
    return server if isinstance(health, dict) and health.get("pid") == server.pid else None


def start(home: Path) -> LocalServer:
    from filelock import FileLock

    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(home / "server.start.lock"):
        return running(home) or _launch(home)


def stop(home: Path) -> LocalServer | None:
    """Returns the server that was stopped, once it has exited."""
    import signal

    server = running(home)
    if server is None:
        return None
    os.kill(server.pid, signal.SIGTERM)
    deadline = time.monotonic() + _STOP_TIMEOUT
    while _alive(server.pid):
        if time.monotonic() > deadline:
            raise ScrubjayError(f"The server (pid {server.pid}) was told to stop, but still runs.")
        time.sleep(0.02)
    return server


def _alive(pid: int) -> bool:
    if sys.platform == "win32":
        return False  # SIGTERM ends a process at once there, and signal 0 is no probe
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    try:
        # Where nothing reaps orphans, as in many containers, a process that has ended still takes signals.
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return True


def start_service(home: Path, service: Service) -> LocalServer | None:
    service.start()
    return _await_server(home, _SERVICE_TIMEOUT)


def free_port() -> int:
    return _USUAL_PORT if _is_free(_USUAL_PORT) else 0


def _launch(home: Path) -> LocalServer:
    log = home / "server.log"
    try:
        if (service := installed_service(home)) and (server := start_service(home, service)):
            note(f"Started the service at {server.url}.")
            return server
    except ScrubjayError as error:  # as in a session that has no service manager
        note(str(error))
    if _is_free(_USUAL_PORT):
        try:
            return _spawn(home, log, _USUAL_PORT)
        except ScrubjayError:
            if _is_free(_USUAL_PORT):
                raise
            # Another home's server took the port in the meantime.
    return _spawn(home, log, 0)


def _spawn(home: Path, log: Path, port: int) -> LocalServer:
    import subprocess

    env = {**os.environ, "SCRUBJAY_HOME": str(home)}
    env["SCRUBJAY_DB"] = store_address(env)  # the server runs in another folder
    with open(log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
        offset = output.tell()
        process = subprocess.Popen(
            [*SERVE, "--port", str(port)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=home,
            env=env,
            start_new_session=True,
        )
    deadline = time.monotonic() + _START_TIMEOUT
    while not (server := running(home)):
        if process.poll() is not None or time.monotonic() > deadline:
            process.terminate()
            # A `scrubjay serve` that has just been started holds its store a moment before it answers.
            if process.returncode == EXIT_STORE_IN_USE and (server := _await_server(home, _RIVAL_TIMEOUT)):
                return server
            cause = log.read_bytes()[offset:].decode(errors="replace").strip().splitlines()[-12:]
            raise ScrubjayError("\n".join([f"The server did not start. From {log}:", *cause]))
        time.sleep(0.02)
    if server.pid == process.pid or sys.platform == "win32":  # there, a launcher stands between the two
        note(f"Started a server at {server.url}. To end it: scrubjay stop")
    else:
        process.terminate()  # with another store it would stay, and take the folder over after `scrubjay stop`
    return server


def _await_server(home: Path, seconds: float) -> LocalServer | None:
    deadline = time.monotonic() + seconds
    while not (server := running(home)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return server


def _is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True
