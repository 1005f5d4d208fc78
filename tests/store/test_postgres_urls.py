"""URLs as hosting services hand them out."""

import shutil
import socket
import subprocess

import pytest

from scrubjay.domain.errors import ConfigError
from scrubjay.store.backends.postgres import PostgresDatabase
from scrubjay.store.backends.postgres_address import parse
from scrubjay.store.backends.postgres_hosts import tcp_endpoints
from scrubjay.store.backup.reconcile import is_served
from scrubjay.store.sql import Store, value
from scrubjay.store.vault import Vault
from tests.support.postgres import Postgres, fresh_url, shared
from tests.support.waiting import until


async def ask(url, query):
    db = PostgresDatabase(url, Vault(lambda: None))
    try:
        await db.start()
        return (await db.read(query, ()))[0]
    finally:
        await db.close()


async def test_the_usual_parameters_take_effect():
    query = (
        "connect_timeout=10&channel_binding=prefer&gssencmode=disable&sslsni=1&client_encoding=UTF8&keepalives=1"
        "&keepalives_idle=11&keepalives_count=3&application_name=shop&target_session_attrs=read-write"
        "&options=-c%20work_mem%3D5MB"
    )
    names = ("application_name", "tcp_keepalives_idle", "tcp_keepalives_count", "work_mem", "statement_timeout")
    settings = ", ".join(f"current_setting('{name}')" for name in names)
    assert await ask(f"{shared().url()}?{query}", f"SELECT {settings}") == ("shop", "11", "3", "5MB", "30s")


@pytest.mark.parametrize(
    "option",
    [
        "connect_timeout=soon",
        "channel_binding=yes",
        "channel_binding=require&sslmode=disable",
        "gssencmode=require",
        "target_session_attrs=standby",
        "hostaddr=127.0.0.1",
        "require_auth=scram-sha-256",
        "statement_timeout=0",
        "pgbouncer=true",
    ],
)
async def test_what_cannot_take_effect_is_refused_by_name(option):
    with pytest.raises(ConfigError, match=option.partition("=")[0]):
        await ask(f"{shared().url()}?{option}", "SELECT 1")


async def test_a_silent_host_costs_only_its_time_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = shared().url().replace("@", f"@127.0.0.1:{silent.getsockname()[1]},")
        assert await ask(f"{url}?connect_timeout=1", "SELECT inet_server_port()") == (shared().port,)


def test_the_direct_address_shares_the_rest_of_the_url_and_is_closed_to_tools():
    url = "postgres://u:p%40@pool:6432/app?sslmode=require&direct=a:5432,b:5433/real"
    expected = [f"postgres://u:p%40@{h}/real?sslmode=require&application_name=scrubjay" for h in ("a:5432", "b:5433")]
    assert list(parse(url, {}).direct_urls) == expected
    assert tcp_endpoints(url, {}) == (("pool", 6432), ("a", 5432), ("b", 5433))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, to make a certificate")
async def test_required_channel_binding_needs_a_trusted_certificate(monkeypatch, tmp_path):
    with Postgres() as server:
        data, encrypted = server.folder / "data", "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        make = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout server.key -out server.crt"
        names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run(["openssl", *make.split(), *names], cwd=data, check=True, capture_output=True)
        for name in ("server.key", "server.crt"):
            shutil.chown(data / name, data.stat().st_uid)
        server.sql("ALTER SYSTEM SET ssl = on")
        server.stop(crash=False)
        server.start()
        monkeypatch.setenv("HOME", str(tmp_path))
        url = f"{server.url()}?sslmode=require&channel_binding=require"
        with pytest.raises(ConfigError, match="sslrootcert=FILE"):
            await ask(url, encrypted)
        assert await ask(f"{url}&sslrootcert={data / 'server.crt'}", encrypted) == (True,)
        monkeypatch.setenv("SSL_CERT_FILE", str(data / "server.crt"))
        assert await ask(url, encrypted) == await ask(f"{server.url()}?sslrootcert=system", encrypted) == (True,)


async def test_a_restore_sees_a_server_under_any_application_name():
    url = fresh_url()
    own, server = (PostgresDatabase(f"{url}?application_name={name}", Vault(lambda: None)) for name in ("cli", "shop"))
    await own.start()
    assert not await is_served(Store(own, "default"))
    await server.start()
    assert await is_served(Store(own, "default"))
    for db in (own, server):
        db.publish("topic", "so that its last statement is no longer LISTEN")
    await until(
        lambda: value(
            Store(own, "default"),
            "SELECT count(*) = 0 FROM pg_stat_activity WHERE query ~ '^LISTEN' AND datname = current_database()",
        )
    )
    assert await is_served(Store(own, "default"))
    await own.close()
    await server.close()
