"""A real, throwaway PostgreSQL server, on loopback.

`fresh_url()` gives an empty database on a server that the whole test process shares. A test that stops or restarts
the server makes a `Postgres` of its own.
"""

import asyncio
import atexit
import functools
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.waiting import wait_for

ROOT = Path(__file__).resolve().parents[2]
MISSING = "PostgreSQL is not installed; run scripts/install-postgres"


def _has_pgvector(folder):
    prefix = folder.parent
    shares = [prefix / "share", prefix / "share/postgresql", Path("/usr/share/postgresql", prefix.name)]
    return any((share / "extension/vector.control").exists() for share in shares)


@functools.cache
def programs():
    """The folder that holds the server's programs, or None. One with pgvector comes first."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda folder: -float(folder.parent.name))
    places = [*map(Path, os.get_exec_path()), ROOT / ".tools/postgres/bin", *debian]
    folders = [(place / "initdb").resolve().parent for place in places if os.path.exists(place / "initdb")]
    return max(folders, key=_has_pgvector, default=None)


def unprivileged():
    """PostgreSQL refuses to run as root."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Postgres:
    def __init__(self, *, durable=False, standby_of=None, port=None):
        """Without `durable` there is no fsync, which only a crash of the whole machine could show.

        With `standby_of` it is that server's synchronous standby.
        """
        if programs() is None:
            if os.environ.get("SCRUBJAY_TEST_DB") == "postgres":
                raise RuntimeError(MISSING)
            pytest.skip(MISSING)
        self._account = unprivileged()
        self._names = (f"test_{n}" for n in itertools.count(1))
        self._settings = ["max_connections=200", "unix_socket_directories=", "listen_addresses=127.0.0.1"]
        if not durable:
            self._settings += ["fsync=off", "full_page_writes=off", "shared_buffers=32MB"]
        self.process = None
        self.folder = Path(tempfile.mkdtemp(prefix="scrubjay-postgres-"))
        self.log = self.folder / "log"
        if self._account:
            os.chown(self.folder, self._account["user"], self._account["group"])
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = port or probe.getsockname()[1]
        try:
            if standby_of:
                self._follow(standby_of)
            else:
                command = [programs() / "initdb", "-D", "data", "-U", "scrubjay", "-A", "trust", "-E", "UTF8"]
                locale = "C.UTF-8" if os.uname().sysname == "Linux" else "en_US.UTF-8"
                self._run([*command, "--no-sync", "--locale", locale])
                self.start()
        except BaseException:
            self.close()
            raise

    def _follow(self, primary):
        self._run([programs() / "pg_basebackup", "-D", "data", "-d", primary.url(), "-R", "-c", "fast", "--no-sync"])
        self.start()
        primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        primary.sql("SELECT pg_reload_conf()")
        wait_for(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication") == "sync")

    def promote(self):
        assert self.sql("SELECT pg_promote()") == "t"

    def _run(self, command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **self._account)
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed: {done.stderr}")
        return done.stdout

    def url(self, database="postgres"):
        return f"postgresql://scrubjay@127.0.0.1:{self.port}/{database}"

    def sql(self, statement, url=None):
        """Runs a statement through psql, and returns what it prints."""
        return self._run([programs() / "psql", "-XAtq", "-c", statement, url or self.url()]).strip()

    def new_database(self, template="template1"):
        name = next(self._names)
        self.sql(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY FILE_COPY")
        return self.url(name)

    def start(self):
        command = [programs() / "postgres", "-D", "data", "-p", str(self.port), *(f"--{s}" for s in self._settings)]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **self._account)
        deadline = time.monotonic() + 90
        while subprocess.run([programs() / "pg_isready", "-q", "-d", self.url()]).returncode:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"PostgreSQL didn't start:\n{self.log.read_text()[-2000:]}")
            time.sleep(0.05)

    def stop(self, *, crash=True):
        """A crash stops every process at once, and the next start replays the log."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()


@functools.cache
def shared():
    server = Postgres()
    atexit.register(server.close)
    return server


def fresh_url():
    """The URL of a new, empty database. Skips the test if PostgreSQL is not installed."""
    return shared().new_database()


@functools.cache
def _template():
    from scrubjay.store.connect import open_database

    async def migrate(url):
        await (await open_database(url)).close()

    url = fresh_url()
    with ThreadPoolExecutor() as thread:  # the caller's may have a running event loop
        thread.submit(asyncio.run, migrate(url)).result()
    return url.rpartition("/")[2]


def migrated_url():
    """The URL of a new database that has its tables already."""
    return shared().new_database(_template())
