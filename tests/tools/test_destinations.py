"""The rule for where tool code may connect. Nothing here opens a socket."""

from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.models.public_addresses import is_public
from scrubjay.store.backends.postgres_hosts import tcp_endpoints
from scrubjay.tools.sandbox.guest.destinations import Destinations

OWN = {ip_address("93.184.216.1"), ip_address("192.168.1.2")}
NAMES = {"localhost": "127.0.0.1", "db.example": "93.184.216.7", "db.internal": "10.0.0.7"}


def allows(rules, address, port):
    def is_local(ip):
        return ip.is_loopback or ip.is_unspecified or ip in OWN

    return rules.allows(address, port, is_local, lambda host: [ip_address(NAMES[host])])


@given(st.ip_addresses().filter(lambda ip: ip not in OWN), st.integers(1, 65535))
def test_a_keys_code_reaches_public_addresses_and_the_admins_any(ip, port):
    assert allows(Destinations(True), str(ip), port) == is_public(str(ip))
    assert allows(Destinations(False), str(ip), port)


@pytest.mark.parametrize(
    ("address", "port", "expected"),
    [
        ("10.1.2.3", 80, True),
        ("::ffff:10.1.2.3", 80, True),
        ("10.2.0.1", 80, False),
        ("127.0.0.1", 8283, True),
        ("127.0.0.1", 8284, False),
        ("127.0.0.2", 8283, False),
        ("::1", 53, True),
        ("::1", 54, False),
        ("0.0.0.0", 8283, False),
        ("169.254.169.254", 80, False),
        ("93.184.216.1", 80, False),
        ("93.184.216.2", 80, True),
    ],
)
def test_grants_and_the_machines_own_public_address(address, port, expected):
    assert allows(Destinations(True, ["10.1.0.0/16", "127.0.0.1:8283", "[::1]:53"]), address, port) == expected


@pytest.mark.parametrize("public_only", [False, True])
def test_no_grant_opens_the_database(public_only):
    granted = ["0.0.0.0/0", "127.0.0.0/8:5432", "10.0.0.0/24:5432"]
    local = Destinations(public_only, granted, [("localhost", 5432)])
    for address in ("127.0.0.1", "127.0.0.9", "::1", "::ffff:127.0.0.1", "0.0.0.0", "93.184.216.1", "172.17.0.2"):
        assert not allows(local, address, 5432), address
    assert allows(local, "10.0.0.8", 5432) and allows(local, "93.184.216.7", 5432) and allows(local, "127.0.0.1", 80)
    remote = Destinations(public_only, granted, [("db.example", 5432), ("db.internal", 5432)])
    assert not allows(remote, "93.184.216.7", 5432) and not allows(remote, "10.0.0.7", 5432)
    assert allows(remote, "127.0.0.1", 5432)


@pytest.mark.parametrize(
    ("url", "environ", "expected"),
    [
        ("postgresql://me:p%40ss@db/x", {}, [("db", 5432)]),
        ("postgresql://a:1,[::1]:2,[::2]/x", {}, [("a", 1), ("::1", 2), ("::2", 5432)]),
        ("postgresql:///x?host=/run/postgresql&port=6000", {}, [("localhost", 6000)]),
        ("postgresql://%2Frun%2Fpostgresql/x", {}, [("localhost", 5432)]),
        ("postgresql:///x", {"PGHOST": "db", "PGPORT": "7"}, [("db", 7)]),
    ],
)
def test_where_a_database_url_leads(url, environ, expected):
    assert list(tcp_endpoints(url, environ)) == expected


def test_a_database_named_in_a_service_file(tmp_path):
    (file := tmp_path / "services").write_text("[main]\nhost=db\nport=9\n")
    assert tcp_endpoints("postgresql:///x?service=main", {"PGSERVICEFILE": str(file)}) == (("db", 9),)
