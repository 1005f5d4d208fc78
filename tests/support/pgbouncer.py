"""A real, throwaway PgBouncer in front of a test's PostgreSQL, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.postgres import unprivileged
from tests.support.waiting import wait_for

PROGRAM = shutil.which("pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))


@contextmanager
def pgbouncer(database, mode, sessions=20):
    """Gives its port. All but the mode and the size of its pools is as installed."""
    if PROGRAM is None:
        pytest.skip("PgBouncer is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).chmod(0o755)
        (folder / "users").write_text('"scrubjay" ""\n')
        (folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={database.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = users\npool_mode = {mode}\ndefault_pool_size = {sessions}\n"
        )

        def listening():
            assert process.poll() is None, "PgBouncer didn't start"
            with socket.socket() as attempt:
                return attempt.connect_ex(("127.0.0.1", port)) == 0

        with subprocess.Popen([PROGRAM, "-q", "ini"], cwd=folder, **unprivileged()) as process:
            try:
                wait_for(listening)
                yield port
            finally:
                process.kill()
