"""Whom a server with no key takes for its admin."""

import json
import os
import shlex
import signal
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import pytest

from scrubjay.api.auth.local import socket_owner
from scrubjay.tools.sandbox.guest.confine import landlock_version
from tests.support.postgres import fresh_url
from tests.support.server import MODEL, Server
from tests.support.waiting import wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who is calling")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")

NOBODY = 65534
STDIO = {"server_name": "intruder", "config": {"mcp_server_type": "stdio", "command": "true", "args": []}}
CALL = """
import json, urllib.error, urllib.request
def call(url, body=None, key=None):
    headers = {"authorization": f"Bearer {key}"} if key else {}
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).status
    except urllib.error.HTTPError as error:
        return error.code
"""


def status_for(uid, url, key="", prelude=""):
    """Of a request that a new process makes as this user."""
    code = f"{CALL}\nimport encodings.idna, os\nos.setuid({uid})\n{prelude}\nprint(call({url!r}, key={key!r}))"
    return int(subprocess.check_output([sys.executable, "-c", code]))


def run_code(server, code):
    agent = server.client.agents.create(model=MODEL, tools=["run_code"])
    return server.client.agents.tools.run("run_code", agent_id=agent.id, args={"code": CALL + code}).func_return


def lasting_key(server):
    return (server.home / "admin.key").read_text().strip()


def test_its_own_user_is_the_admin_with_no_key_or_a_dummy(server):
    for key in ("", "dummy"):
        assert status_for(os.geteuid(), f"{server.url}/v1/keys/", key) == 200


@needs_root
def test_another_user_needs_the_key_in_the_home_folder(server):
    url = f"{server.url}/v1/agents/"
    assert [status_for(NOBODY, url, key) for key in ("", "dummy", lasting_key(server))] == [401, 401, 200]
    assert status_for(NOBODY, f"{server.url}/v1/health/") == 200


@needs_root
def test_root_is_the_admin_of_another_users_server():
    # The user keeps the right to read any file, as Python may be installed where only root can.
    launcher = f"""
import ctypes, os, runpy, struct
libc = ctypes.CDLL(None)
libc.prctl(8, 1, 0, 0, 0)
os.setuid({NOBODY})
libc.capset(struct.pack("Ii", 0x20080522, 0), struct.pack("6I", 4, 4, 0, 0, 0, 0))
runpy.run_module("scrubjay", run_name="__main__")
"""
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, NOBODY, NOBODY)
        server = Server(home, db=":memory:").start(("-c", launcher))
        try:
            assert [status_for(uid, f"{server.url}/v1/keys/") for uid in (0, NOBODY - 1)] == [200, 401]
        finally:
            server.kill()


def test_run_code_reads_no_secret_and_adds_no_mcp_server(server, new_agent):
    other = new_agent(secrets={"TOKEN": "hunter2-hunter2"})
    read = f"call('{server.url}/v1/agents/{other.id}?include=agent.secrets')"
    assert run_code(server, f"{read}, call('{server.url}/v1/mcp-servers/', {STDIO})") == "(401, 401)"
    assert "intruder" not in server.http.get("/v1/mcp-servers/").text


@pytest.mark.parametrize(
    "prelude",
    [
        "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)",
        "import resource; resource.setrlimit(10, (5, 5))",
        "import contextlib, resource\nwith contextlib.suppress(ValueError): resource.setrlimit(10, (-1, -1))",
    ],
    ids=["not dumpable", "mark lowered", "mark raised"],
)
def test_tool_code_cannot_shed_its_mark(server, prelude):
    assert run_code(server, f"{prelude}\ncall('{server.url}/v1/agents/')") == "401"


def test_nor_can_a_program_that_it_starts(server):
    inner = f"{CALL}\nprint(call('{server.url}/v1/agents/'))"
    code = f"import subprocess, sys\nint(subprocess.check_output([sys.executable, '-c', {inner!r}]))"
    assert run_code(server, code) == "401"


def test_nor_can_the_shell(start_server):
    server = start_server(config=f"[agents.a]\nmodel = '{MODEL}'\ntools.add = ['shell']")
    command = shlex.join([sys.executable, "-c", f"{CALL}\nprint('status', call('{server.url}/v1/agents/'))"])
    agent = server.client.agents.list(name="a").items[0]
    assert (
        "status 401"
        in server.client.agents.tools.run("shell", agent_id=agent.id, args={"command": command}).func_return
    )


def test_a_stdio_mcp_server_is_not_the_admin(start_server, tmp_path):
    server = start_server()
    code = f"{CALL}\nopen({str(tmp_path / 'status')!r}, 'w').write(str(call('{server.url}/v1/agents/')))"
    config = {"mcp_server_type": "stdio", "command": sys.executable, "args": ["-c", code]}
    server.http.post("/v1/mcp-servers/", json={"server_name": "curious", "config": config})
    wait_for(lambda: (tmp_path / "status").exists() and (tmp_path / "status").read_text())
    assert (tmp_path / "status").read_text() == "401"


def test_tool_code_is_not_the_admin_of_its_users_other_server(server, start_server):
    other = start_server(config=f"[sandbox.allow_private]\ndefault = ['127.0.0.1:{server.port}']")
    assert run_code(other, f"call('{server.url}/v1/agents/')") == "401"


@pytest.mark.skipif(not landlock_version(), reason="this system has no Landlock")
def test_tool_code_cannot_read_the_keys(server):
    for name in ("admin.key", "server.json"):
        assert (server.home / name).stat().st_mode & 0o777 == 0o600
        code = f"try: print(open('{server.home / name}').read())\nexcept OSError: print('refused')"
        assert run_code(server, code) == "refused"


def test_a_servers_own_requests_are_not_the_admins(server, start_server):
    fetching = start_server(config="[web]\nallow_private = true")
    agent = fetching.client.agents.create(model=MODEL, tools=["fetch_webpage"], name="private-name")
    for target in (fetching, server):
        result = fetching.client.agents.tools.run(
            "fetch_webpage", agent_id=agent.id, args={"url": f"{target.url}/v1/agents/"}
        )
        assert result.status == "error"
        assert "401" in result.model_dump_json()


@pytest.mark.parametrize("header", ["Forwarded", "X-Forwarded-For", "X-Real-IP", "Via"])
def test_a_relayed_request_needs_the_key_and_is_told_so(server, header):
    assert server.http.get("/v1/agents/").status_code == 200  # on the same connection
    refused = server.http.get("/v1/agents/", headers={header: "for=192.0.2.1"})
    assert refused.status_code == 401
    assert "admin.key" in refused.text and "scrubjay console" in refused.text
    headers = {header: "for=192.0.2.1", "authorization": f"Bearer {lasting_key(server)}"}
    assert server.http.get("/v1/keys/", headers=headers).status_code == 200


def test_a_socket_that_was_closed_is_not_roots(start_server):
    server = start_server()
    body = json.dumps({"label": "planted", "value": "x"})
    request = f"POST /v1/blocks/ HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    server.process.send_signal(signal.SIGSTOP)  # so that the socket is closed before the server looks
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(request.encode())
    server.process.send_signal(signal.SIGCONT)
    wait_for(lambda: 'status="401"' in server.http.get("/metrics").text)
    assert server.http.get("/v1/blocks/").json() == []


@pytest.mark.parametrize("netlink", [True, False])
@pytest.mark.parametrize(("host", "dialled"), [("127.0.0.1",) * 2, ("::1",) * 2, ("127.0.0.1", "::ffff:127.0.0.1")])
def test_only_an_open_socket_has_an_owner(monkeypatch, netlink, host, dialled):
    if ":" in dialled:
        needs_ipv6()
    if not netlink:
        monkeypatch.setattr(socket_owner, "_NETLINK_SOCK_DIAG", 99)
    with socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
        here = listener.getsockname()[:2]
        for reset in (0, 1):
            with socket.create_connection((dialled, here[1])) as client:
                accepted, there = listener.accept()
                assert socket_owner.socket_owner(there[:2], here) == (os.geteuid(), os.fstat(client.fileno()).st_ino)
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
            with accepted:
                assert socket_owner.socket_owner(there[:2], here) is None
        assert socket_owner.socket_owner(here, (host, 1)) is None  # a listener is no client


def needs_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6 on loopback")


def test_on_ipv6(start_server):
    needs_ipv6()
    url = f"http://[::1]:{start_server(args=['--host', '::1']).port}"
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
        agent = http.post("/v1/agents/", json={"model": MODEL, "tools": ["run_code"]}).json()["id"]
        args = {"code": f"{CALL}\ncall('{url}/v1/agents/')"}
        assert http.post(f"/v1/agents/{agent}/tools/run_code/run", json={"args": args}).json()["func_return"] == "401"


def test_with_workers(start_server):
    server = start_server(db=fresh_url(), args=["--workers", "2"])
    url, session = f"{server.url}/v1/keys/", json.loads((server.home / "server.json").read_text())["key"]
    assert run_code(server, f"{{call('{url}') for _ in range(20)}}") == "{401}"
    for key in (None, session, lasting_key(server)):
        headers = {"connection": "close"} | ({"via": "proxy", "authorization": f"Bearer {key}"} if key else {})
        assert {server.http.get(url, headers=headers).status_code for _ in range(20)} == {200}
    source = f'''
def own(agent_id: str):
    """Reads its agent."""
    exec({CALL!r}, globals())
    url, key = os.environ["LETTA_BASE_URL"], os.environ["LETTA_API_KEY"]
    return sorted({{call(f"{{url}}/v1/agents/{{agent_id}}", key=key) for _ in range(20)}})
'''
    agent = server.client.agents.create(model=MODEL, tool_ids=[server.client.tools.create(source_code=source).id])
    assert server.client.agents.tools.run("own", agent_id=agent.id, args={}).func_return == [200]
    server.stop()


def unidentified(server, *args, **env):
    """Runs a command in a process that the server can't take for its user."""
    code = "from scrubjay.tools.sandbox.guest import mark; mark.mark_process(); "
    code += "from scrubjay.cli.entry import main; raise SystemExit(main())"
    return subprocess.run([sys.executable, "-c", code, *args], env=server.env | env, capture_output=True, text=True)


def test_commands_find_a_key_and_send_it_to_no_other_server(server, start_server):
    assert unidentified(server, "agents", "list").returncode == 0
    assert unidentified(server, "agents", "list", "--url", server.url).returncode == 0
    # The other server would take this one's key, if it came.
    other = start_server(env={"SCRUBJAY_API_KEY": json.loads((server.home / "server.json").read_text())["key"]})
    assert "needs a key" in unidentified(server, "agents", "list", "--url", other.url).stderr


def test_the_key_that_commands_send_ends_with_the_server_and_the_file_lasts(start_server):
    server = start_server()
    keys = [json.loads((server.home / "server.json").read_text())["key"], lasting_key(server)]
    server.restart()
    sent = [{"via": "proxy", "authorization": f"Bearer {key}"} for key in keys]
    assert [server.http.get("/v1/keys/", headers=headers).status_code for headers in sent] == [401, 200]
    assert not any(key in server.log for key in keys)


def test_a_server_with_a_key_takes_no_other(start_server):
    server = start_server()
    old = lasting_key(server)
    server.stop()
    server.start(SCRUBJAY_API_KEY="given")
    assert [status_for(os.geteuid(), f"{server.url}/v1/keys/", key) for key in ("", old, "given")] == [401, 401, 200]
    assert server.run("agents", "list").returncode == 1


def test_console_gives_the_browser_a_private_file_with_a_code_that_works_once(server, tmp_path):
    done = unidentified(server, "console", BROWSER=f"sh -c 'echo $0 > {shlex.quote(str(tmp_path))}/opened' %s")
    assert (done.returncode, done.stdout) == (0, "")
    page = Path((tmp_path / "opened").read_text().strip().removeprefix("file://"))
    assert page.stat().st_mode & 0o777 == 0o600
    body = {"code": page.read_text().partition(f"{server.url}/#code=")[2].partition('"')[0]}
    key = server.http.post("/console/sign-in", json=body).json()["key"]
    assert server.http.get("/v1/keys/", headers={"via": "proxy", "authorization": f"Bearer {key}"}).status_code == 200
    assert server.http.post("/console/sign-in", json=body).status_code == 401


def test_a_sign_in_code_expires(server):
    code = server.run("console", "--link").stdout.strip().partition("#code=")[2]
    for path in (server.home / "sign-in-codes").iterdir():
        os.utime(path, (0, 0))
    assert "expired" in server.http.post("/console/sign-in", json={"code": code}).text
