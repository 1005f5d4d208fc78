"""What tool code can do on a real server. Every address that it dials is this test's own, on loopback."""

import json
import os
import shutil
import socket
import sqlite3
import stat
import subprocess
import sys
import tempfile
import uuid
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from scrubjay.tools.sandbox.guest.confine import landlock_version
from tests.support.postgres import fresh_url
from tests.support.server import MODEL, Server

pytestmark = pytest.mark.skipif(not landlock_version(), reason="this system has no Landlock")
has_namespaces = shutil.which("unshare") and not subprocess.run(["unshare", "-Urmn", "true"]).returncode
namespaces = pytest.mark.skipif(not has_namespaces, reason="this system allows no user namespaces")

KEYED = {"SCRUBJAY_API_KEY": "the admin's key, for tests"}
DIAL = '''
import socket
def dial(port: int, host: str = "127.0.0.1"):
    """Connects."""
    socket.create_connection((host, port), 20).close()
    return "connected"
'''
JAY = f'[agents.jay]\nmodel = "{MODEL}"\n[agents.jay.tools]\nadd = ["shell", "run_code"]\n'
# Runs the server in a user namespace of its own, inside which no other can be made.
NO_NAMESPACES = """
import os, sys
forbid = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
os.execvp("unshare", ["unshare", "-Ur", "sh", "-c", forbid, "sh", sys.executable, "-m", "scrubjay", *sys.argv[1:]])
"""


def ok(response):
    assert response.is_success, response.text
    return response.json()


def run(http, source, **args):
    return ok(http.post("/v1/tools/run", json={"source_code": source, "args": args}))["tool_return"]


def turn(http, agent_id, tool, **args):
    body = {"input": f"CALL {tool} {json.dumps(args)}"}
    messages = ok(http.post(f"/v1/agents/{agent_id}/messages", json=body))["messages"]
    return next(each["tool_return"] for each in messages if each["message_type"] == "tool_return_message")


def jay(server):
    return ok(server.http.get("/v1/agents/", params={"name": "jay"}))[0]["id"]


def key_for(server, project):
    made = ok(server.http.post("/v1/keys/", json={"name": project, "project": project}))
    return httpx.Client(base_url=server.url, headers={"authorization": f"Bearer {made['key']}"}, timeout=60)


def agent_with(http, *tools):
    return ok(http.post("/v1/agents/", json={"model": MODEL, "tools": tools}))["id"]


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def outside():
    """A folder that is not under /tmp."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


def test_the_database_is_out_of_reach_and_nothing_else_is(start_server, port):
    server = start_server(db=(url := fresh_url()))
    for host in ("127.0.0.1", "localhost", "::ffff:127.0.0.1"):
        assert "can't reach the server's database" in run(server.http, DIAL, port=urlsplit(url).port, host=host)
    assert run(server.http, DIAL, port=port) == "connected"
    fast_open = (
        "import socket\ndef f(port: int): socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', port))"
    )
    assert "PermissionError" in run(server.http, fast_open, port=port)
    own_sockets = """
import socket
def f():
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as near:
        near.connect(listener.getsockname())
        far = listener.accept()[0]
        near.sendall(b"tcp")
    socket.create_server(far.getsockname()).close()
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        udp.connect(udp.getsockname())
        udp.send(b"udp")
        return (far.makefile("rb").read() + udp.recv(9)).decode()
"""
    assert run(server.http, own_sockets) == "tcpudp"


def test_a_keys_code_reaches_the_api_and_what_the_admin_granted(start_server, port):
    server = start_server(env=KEYED, config=f'[sandbox.allow_private]\nours = ["127.0.0.1:{port}"]')
    with key_for(server, "theirs") as theirs, key_for(server, "ours") as ours:
        assert "allow_private" in run(theirs, DIAL, port=port)
        assert run(ours, DIAL, port=port) == run(server.http, DIAL, port=port) == "connected"
        many = """
import asyncio
async def f(port: int):
    async def ask():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"GET /v1/health/ HTTP/1.1\\r\\nHost: localhost\\r\\nConnection: close\\r\\n\\r\\n")
        return b" 200 " in await reader.read()
    return sum(await asyncio.gather(*(ask() for _ in range(150))))
"""
        assert run(theirs, many, port=server.port) == "150"
        for other_way in ("socket(type=socket.SOCK_DGRAM)", "socket(proto=262)", "create_server(('127.0.0.1', 0))"):
            assert "Error" in run(theirs, f"import socket\ndef f(): socket.{other_way}")
        agent = agent_with(theirs, "run_code")
        assert "allow_private" in turn(theirs, agent, "run_code", code=f"{DIAL}\ndial({port})")


def test_a_tool_is_its_last_authors_whoever_calls_it(start_server, port):
    server = start_server(env=KEYED, config=JAY)
    admin, shell = server.http, {"command": f"echo > /dev/tcp/127.0.0.1/{port} && echo connected"}
    assert turn(admin, jay(server), "shell", **shell) == "connected"
    with key_for(server, "default") as key:
        assert "allow_private" in turn(admin, jay(server), "shell", **shell)
        path = f"/v1/tools/{ok(admin.put('/v1/tools/', json={'source_code': DIAL}))['id']}"
        agent = agent_with(admin, "dial")
        ok(key.patch(path, json={"tags": ["seen"]}))
        assert turn(key, agent, "dial", port=port) == "connected"
        ok(key.patch(path, json={"source_code": DIAL + "\n"}))
        ok(admin.patch(path, json={"description": "Dials."}))
        assert "allow_private" in turn(admin, agent, "dial", port=port)
        ok(admin.patch(path, json={"source_code": DIAL}))
        assert turn(admin, agent, "dial", port=port) == "connected"
    with key_for(server, "other") as other:
        file = {"file": ("a.af", admin.get(f"/v1/agents/{agent}/export").content)}
        [imported] = ok(other.post("/v1/agents/import", files=file))["agent_ids"]
        assert "allow_private" in turn(other, imported, "dial", port=port)
        file = {"file": ("a.af", other.get(f"/v1/agents/{imported}/export").content)}
    ok(admin.delete(path))
    [back] = ok(admin.post("/v1/agents/import", files=file))["agent_ids"]
    assert "allow_private" in turn(admin, back, "dial", port=port)


@pytest.mark.parametrize("had_key", [False, True])
def test_an_earlier_releases_tool_is_a_keys_if_its_project_had_one(start_server, port, tmp_path, had_key):
    server = start_server(env=KEYED, db=tmp_path / "old.db")
    ok(server.http.put("/v1/tools/", json={"source_code": DIAL}))
    agent = agent_with(server.http, "dial")
    key_for(server, "default" if had_key else "other").close()
    server.stop()
    with closing(sqlite3.connect(server.db)) as db, db:
        db.execute("DELETE FROM scrubjay_migrations WHERE name LIKE '0013%'")
    assert (turn(server.start().http, agent, "dial", port=port) == "connected") != had_key


@namespaces
def test_a_keys_code_resolves_names(tmp_path):
    """On a network of its own, whose name server is the test's."""
    (tmp_path / "resolv.conf").write_text("nameserver 127.0.0.53\n")
    script = f"""
import fcntl, socket, struct, subprocess, threading
from tests.tools.test_sandbox_defaults import KEYED, Server, key_for, run
with socket.socket() as any_socket:
    fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 1))  # brings loopback up
subprocess.run(["mount", "--bind", "{tmp_path}/resolv.conf", "/etc/resolv.conf"], check=True)
listener = socket.create_server(("127.0.0.53", 53))
def answer():
    connection = listener.accept()[0]
    query = connection.recv(512)[2:]
    record = struct.pack(">HHHIH4B", 0xC00C, 1, 1, 60, 4, 127, 0, 0, 7)
    reply = query[:2] + struct.pack(">5H", 0x8180, 1, 1, 0, 0) + query[12:] + record
    connection.sendall(len(reply).to_bytes(2) + reply)
threading.Thread(target=answer, daemon=True).start()
with Server("{tmp_path}/home", env=KEYED, db=":memory:") as server:
    print(run(key_for(server, "theirs"), "import socket\\ndef f(): return socket.gethostbyname('shop.test')"))
"""
    command = ["unshare", "-Urmn", sys.executable, "-c", script]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.stdout == "127.0.0.7\n", done.stderr


def test_a_bad_grant_stops_the_start(tmp_path):
    done = Server(tmp_path, config='[sandbox.allow_private]\nours = ["db.internal"]').run("serve", "--port", "0")
    assert done.returncode and "'db.internal' is not like 10.0.0.5" in done.stderr and "Traceback" not in done.stderr


@namespaces
def test_tmp_is_the_calls_own(server):
    use = "def f(path: str): open(path, 'a').write('mine'); return open(path).read()"
    with tempfile.NamedTemporaryFile("w+", dir="/tmp") as theirs:
        theirs.write("theirs")
        theirs.flush()
        assert run(server.http, use, path=theirs.name) == run(server.http, use, path=theirs.name) == "mine"
        assert Path(theirs.name).read_text() == "theirs"
    pool = "import multiprocessing\ndef f(): return multiprocessing.get_context('fork').Pool(2).map(abs, [-1, -2])"
    assert run(server.http, pool) == "[1, 2]"


@namespaces
def test_without_namespaces_files_stay_closed_and_the_error_names_the_fix(tmp_path, port):
    server = Server(tmp_path, env=KEYED).start(launcher=("-c", NO_NAMESPACES))
    try:
        said = run(server.http, "def f(path: str): open(path, 'w')", path=f"/tmp/{uuid.uuid4()}")
        assert "TMPDIR" in said and "shared_tmp" in said
        read = "def f(path: str): return open(path).read()"
        assert "PermissionError" in run(server.http, read, path=str(tmp_path / "scrubjay.toml"))
        with key_for(server, "theirs") as theirs:
            assert "allow_private" in run(theirs, DIAL, port=port)
            assert run(theirs, DIAL, port=server.port) == "connected"
    finally:
        server.kill()


@namespaces
def test_other_files_keep_their_modes_and_dates(server, outside):
    (file := outside / "file").touch(0o600)
    before = file.stat()
    for change in ("chmod(path, 0o666)", "utime(path, (1, 1))"):
        source = f"import os\ndef f(path: str = 'own'): open('own', 'w'); os.{change}; return 'changed'"
        assert "Read-only" in run(server.http, source, path=str(file))
        assert run(server.http, source) == "changed"
    assert "PermissionError" in run(server.http, "def f(path: str): open(path)", path=str(file))
    assert file.stat() == before


def test_disk_use_is_limited(start_server):
    server = start_server(config=f"[sandbox]\ndisk_mb = 2\ntimeout = 30\n{JAY}")
    assert "disk_mb" in run(server.http, "def f(): open('big', 'wb').write(bytes(3 << 20))")
    for opening in ("open(str(n), 'wb')", "tempfile.TemporaryFile()"):
        many = f"import tempfile, time\ndef f():\n files = [{opening} for n in range(4)]\n"
        assert "disk_mb" in run(server.http, many + " [file.write(bytes(1 << 20)) for file in files]; time.sleep(60)")
    agent = jay(server)
    said = [turn(server.http, agent, "shell", command=f"head -c 1100000 /dev/zero > {n}") for n in range(3)]
    assert "disk_mb" not in said[0] and "disk_mb" in said[2]
    assert turn(server.http, agent, "shell", command="rm 0 1 2; echo cleared") == "cleared"
    assert turn(server.http, agent, "shell", command="echo room > 0; cat 0") == "room"


def test_processes_and_threads_are_limited(start_server):
    server = start_server(config="[sandbox]\nmax_processes = 8\ntimeout = 30")
    for start in ("subprocess.Popen(['sleep', '60'])", "threading.Thread(target=time.sleep, args=[60]).start()"):
        source = f"import subprocess, threading, time\ndef f(n: int, wait: int):\n for _ in range(n): {start}\n"
        assert run(server.http, source + " time.sleep(wait); return 'ran'", n=4, wait=0) == "ran"
        assert "max_processes" in run(server.http, source + " time.sleep(wait)", n=12, wait=60)
    in_turn = "import subprocess\ndef f(): return sum(subprocess.call(['true']) == 0 for _ in range(40))"
    assert run(server.http, in_turn) == "40"


def test_nothing_in_an_open_home_is_readable_to_others(tmp_path, model):
    previous = os.umask(0o022)
    try:
        server = Server(tmp_path / "home", model.url, config=JAY)
        (old := server.home / "workspace-old").mkdir()
        with server:
            turn(server.http, jay(server), "shell", command="mkdir by-shell; echo > by-shell/file")
            turn(server.http, jay(server), "workspace_write", path="by-tool/file", content="text")
            made = [path for path in server.home.rglob("*") if "tool-scratch" not in path.parent.parts]
            assert {"by-shell", "by-tool", "AGENTS.md", old.name} <= {path.name for path in made}
            open_to_others = {path.name for path in made if stat.S_IMODE(path.stat().st_mode) & 0o077}
            assert open_to_others == {"scrubjay.toml"}
    finally:
        os.umask(previous)


def test_a_workspace_that_a_request_named_is_hidden_inside_grants(start_server, outside):
    (outside / "data").write_text("for all")
    server = start_server(config=f'[sandbox]\nread = ["{outside}"]')
    agent = agent_with(server.http)
    ok(server.http.get(f"/v1/agents/{agent}/run-context", params={"workspace": str(outside / "theirs")}))
    assert (outside / "theirs" / "AGENTS.md").exists()
    read = "def f(path: str): return open(path).read()"
    assert "PermissionError" in run(server.restart().http, read, path=str(outside / "theirs" / "AGENTS.md"))
    assert run(server.http, read, path=str(outside / "data")) == "for all"
