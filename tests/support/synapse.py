"""A real Matrix homeserver on loopback, with federation, key servers and statistics off."""

import base64
import fcntl
import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support.waiting import wait_for

PYTHON = Path(__file__).parents[2] / ".tools/synapse/bin/python"
SERVER_NAME, REGISTRATION_SECRET = "localhost", "for tests"
_NO_LIMIT = {"per_second": 1000, "burst_count": 1000}


def _config(folder, port):
    return {
        "server_name": SERVER_NAME,
        "listeners": [
            {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [{"names": ["client"]}]}
        ],
        "report_stats": False,
        "federation_domain_whitelist": [],
        "send_federation": False,
        "trusted_key_servers": [],
        "presence": {"enabled": False},
        "push": {"enabled": False},
        "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
        "media_store_path": str(folder / "media"),
        "pid_file": str(folder / "pid"),
        "signing_key": f"ed25519 a {base64.b64encode(os.urandom(32)).decode().rstrip('=')}",
        "macaroon_secret_key": REGISTRATION_SECRET,
        "registration_shared_secret": REGISTRATION_SECRET,
        "bcrypt_rounds": 4,
        "thumbnail_sizes": [],
        "log_config": str(folder / "log.json"),
        **dict.fromkeys(("rc_message", "rc_registration", "rc_room_creation", "rc_joins_per_room"), _NO_LIMIT),
        "rc_joins": {"local": _NO_LIMIT},
        "rc_invites": dict.fromkeys(("per_room", "per_user", "per_issuer"), _NO_LIMIT),
    }


def _start(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    handlers = {"stderr": {"class": "logging.StreamHandler"}}
    logging = {"version": 1, "handlers": handlers, "root": {"level": "WARNING", "handlers": ["stderr"]}}
    (folder / "log.json").write_text(json.dumps(logging))
    (folder / "homeserver.yaml").write_text(json.dumps(_config(folder, port)))
    with (folder / "log").open("w") as log:
        command = [PYTHON, "-m", "synapse.app.homeserver", "-c", "homeserver.yaml"]
        process = subprocess.Popen(command, cwd=folder, env={}, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    url = f"http://127.0.0.1:{port}"

    def answers():
        assert process.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(answers)
        httpx.get(f"{url}/_matrix/client/versions", trust_env=False, timeout=60).raise_for_status()
    except BaseException:
        process.kill()
        raise
    return {"url": url, "pid": process.pid}


@contextmanager
def _shared_state(folder):
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        file = folder / "state.json"
        state = json.loads(file.read_text()) if file.exists() else {"users": 0}
        yield state
        file.write_text(json.dumps(state))


@contextmanager
def running_synapse(tmp_path_factory):
    """Gives its URL. pytest's workers share it: the first to need it starts it, and the last to leave stops it."""
    if not PYTHON.exists():
        pytest.skip("needs Synapse: run scripts/install-synapse")
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "synapse"
    folder.mkdir(exist_ok=True)
    with _shared_state(folder) as state:
        state |= {} if state["users"] else _start(folder)
        state["users"] += 1
    try:
        yield state["url"]
    finally:
        with _shared_state(folder) as state:
            state["users"] -= 1
            if not state["users"]:
                os.kill(state["pid"], signal.SIGKILL)
