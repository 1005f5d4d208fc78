"""Secrets for a whole project, and the rotation of the key that encrypts all secrets."""

import signal
import subprocess
import sys
from pathlib import Path

import apsw
import pytest

from tests.support.postgres import fresh_url
from tests.support.server import MODEL
from tests.support.terminal import call

BACKWARDS = '''
def backwards(name: str) -> str:
    """A variable, spelled so that it is not masked."""
    import os
    return os.environ.get(name, "unset")[::-1]
'''
NO_KEY = {"SCRUBJAY_SECRET_KEY": None}
# Dies just before, or just after, the Nth write of the key file.
CRASHING = """
import os, runpy, signal, sys
from scrubjay.store import key_rotation as rotation
write, left = rotation.write_key, [int(sys.argv.pop(1))]
def step():
    left[0] -= 1
    if not left[0]:
        os.kill(os.getpid(), signal.SIGKILL)
rotation.write_key = lambda *args: (step(), write(*args), step())
runpy.run_module("scrubjay", run_name="__main__")
"""


def make_agent(server, headers=None, **secrets):
    tool = server.http.put("/v1/tools/", json={"source_code": BACKWARDS}, headers=headers).json()["id"]
    body = {"model": MODEL, "tool_ids": [tool], "secrets": secrets}
    return server.http.post("/v1/agents", json=body, headers=headers).json()["id"]


def sees(server, agent, name, headers=None):
    reply = server.http.post(
        f"/v1/agents/{agent}/messages", json={"input": call("backwards", name=name)}, headers=headers
    )
    return reply.json()["messages"][-1]["content"].removeprefix("done: ")[::-1]


def fill(server):
    agent = make_agent(server, OWN="own-value-1")
    server.http.put("/v1/secrets/SHARED", json={"value": "shared-value-1"}).raise_for_status()
    config = {"mcp_server_type": "stdio", "command": "true", "args": [], "env": {"K": "mcp-value-1"}}
    return agent, server.client.mcp_servers.create(server_name="desk", config=config).id


def check(server, agent, mcp_server):
    assert server.client.agents.retrieve(agent, include=["agent.secrets"]).secrets[0].value == "own-value-1"
    assert server.client.mcp_servers.retrieve(mcp_server).env == {"K": "mcp-value-1"}
    assert sees(server, agent, "SHARED") == "shared-value-1"


def test_every_agent_of_the_project_gets_them_and_only_the_admin_reads_them(start_server):
    server = start_server(env={"SCRUBJAY_API_KEY": "the admin key"})
    http = server.http
    member = {"authorization": f"Bearer {http.post('/v1/keys', json={'name': 'm', 'project': 'shop'}).json()['key']}"}
    plain, own, elsewhere = make_agent(server, member), make_agent(server, member, PAY="own-0001"), make_agent(server)
    assert sees(server, plain, "PAY", member) == "unset"
    assert server.run("secrets", "set", "PAY", "--project", "shop", input="first-0001\n").returncode == 0
    assert [sees(server, agent, "PAY", member) for agent in (plain, own)] == ["first-0001", "own-0001"]
    assert sees(server, elsewhere, "PAY") == "unset" and http.get("/v1/secrets").json() == []

    for sent in ("second-0002", "********"):
        assert http.put("/v1/secrets/PAY", json={"value": sent}, headers=member).json()["value"] == "********"
    assert sees(server, plain, "PAY", member) == "second-0002"
    assert http.get("/v1/secrets/PAY", headers={"x-scrubjay-project": "shop"}).json()["value"] == "second-0002"
    listing = server.run("secrets", "list", "--project", "shop", "--json").stdout
    shown = [http.get(path, headers=member).text for path in ("/v1/secrets", f"/v1/agents/{plain}/export")]
    stored = [file.read_text("latin-1") for file in server.home.glob("scrubjay.db*") if "shm" not in file.name]
    assert "PAY" in listing and "backwards" in shown[1]
    assert not any("second-0002" in text for text in (listing, *shown, *stored))

    assert server.run("secrets", "delete", "PAY", "--project", "shop").returncode == 0
    assert sees(server, plain, "PAY", member) == "unset"
    assert http.delete("/v1/secrets/PAY", headers=member).status_code == 404


@pytest.mark.parametrize(("name", "value"), [("A=B", "x"), ("1A", "x"), ("A", ""), ("A", "x" * 32_001), ("A", None)])
def test_bad_secrets_are_refused(http, name, value):
    assert http.put(f"/v1/secrets/{name}", json={"value": value}).status_code == 422


def test_they_move_to_postgres_with_the_store(start_server, tmp_path):
    source, url = start_server(db=tmp_path / "s.db"), fresh_url()
    made = fill(source)
    source.stop()
    assert source.run("db", "copy", source.db, url).returncode == 0
    check(start_server(db=url), *made)


def ciphertexts(path):
    connection = apsw.Connection(path)
    query = " UNION ".join(f"SELECT sealed FROM {table}" for table in ("agents", "mcp_servers", "project_secrets"))
    found = [sealed.encode() for (sealed,) in connection.execute(query) if sealed]
    connection.close()
    return found


def test_a_key_file_is_replaced_and_no_old_ciphertext_stays(start_server, tmp_path):
    server, key = start_server(db=tmp_path / "s.db", env=NO_KEY), tmp_path / "s.db.key"
    made = fill(server)
    for number in range(30):
        server.http.put(f"/v1/secrets/S{number}", json={"value": "v" * 20 * (number + 1)})
    old_key = key.read_text()
    assert server.run("secrets", "rotate-key").returncode == 1 and key.read_text() == old_key  # it is in use
    server.stop()
    old = ciphertexts(server.db)
    assert "new key: 33." in server.run("secrets", "rotate-key", "--db", server.db).stderr
    left = b"".join(file.read_bytes() for file in tmp_path.glob("s.db*"))
    assert not any(each[:24] in left for each in (*old, old_key.encode())) and key.stat().st_mode & 0o777 == 0o600
    check(server.start(), *made)


@pytest.mark.parametrize("step", [2, 3])
def test_a_crash_during_a_rotation_loses_nothing(start_server, tmp_path, step):
    server = start_server(db=tmp_path / "s.db", env=NO_KEY)
    made = fill(server)
    server.stop()
    rotate = ["secrets", "rotate-key", "--db", server.db]
    assert (
        subprocess.run([sys.executable, "-c", CRASHING, str(step), *rotate], env=server.env).returncode
        == -signal.SIGKILL
    )
    check(server.start(), *made)
    server.stop()
    assert server.run(*rotate).returncode == 0 and len(Path(f"{server.db}.key").read_text()) == 64
    check(server.start(), *made)


def test_the_variable_is_rotated_only_with_the_right_old_key(start_server):
    server = start_server(env={"SCRUBJAY_SECRET_KEY": "old"})
    if server.db == ":memory:":
        pytest.skip("a store in memory has no key to keep")
    made = fill(server)
    server.stop()
    for fallback, status, said in (
        ("", 2, "to the old one"),
        ("wrong", 1, "Nothing was changed"),
        ("old", 0, "key: 3."),
    ):
        server.env |= {"SCRUBJAY_SECRET_KEY": "new", "SCRUBJAY_FALLBACK_SECRET_KEY": fallback}
        done = server.run("secrets", "rotate-key", "--db", server.db)
        assert done.returncode == status and said in done.stderr
    del server.env["SCRUBJAY_FALLBACK_SECRET_KEY"]
    check(server.start(), *made)


def test_nodes_go_on_working_through_a_rotation(start_server):
    url = fresh_url()
    behind, ahead = (
        start_server(db=url, env={"SCRUBJAY_SECRET_KEY": key, "SCRUBJAY_FALLBACK_SECRET_KEY": fallback})
        for key, fallback in (("old", "new"), ("new", "old"))
    )
    made = fill(behind)
    ahead.http.put("/v1/secrets/SHARED", json={"value": "shared-value-1"})
    for node in (behind, ahead):
        check(node, *made)
    behind.stop()
    assert ahead.run("secrets", "rotate-key", "--db", url).returncode == 0
    for node in (ahead, start_server(db=url, env={"SCRUBJAY_SECRET_KEY": "new"})):
        check(node, *made)
