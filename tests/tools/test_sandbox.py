import ast
import asyncio
import os
import re
import signal
import socket
import sys
from pathlib import Path

import pytest

from scrubjay.domain.errors import Forbidden
from scrubjay.tools.sandbox.guest.confine import landlock_version
from scrubjay.tools.settings import SandboxSettings
from tests.support.waiting import until

confining = pytest.mark.skipif(not landlock_version(), reason="this system has no Landlock")
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# Under /tmp a file that isn't granted is absent too, where the system gives tool code its own mounts.
UNREADABLE = re.compile("Permission denied|No such file")
READ = "def f(path: str): return open(path).read()"
CONNECT = """
import socket
def f(address: Any):
    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as s:
        s.connect(address if isinstance(address, str) else tuple(address))
"""
LINGER = """
import os, subprocess, time
def f():
    helper = subprocess.Popen(["sleep", "100"], start_new_session=True)
    with open("pids.new", "w") as file:
        print(os.getpid(), helper.pid, os.getppid(), file=file)
    os.rename("pids.new", "pids")
    time.sleep(100)
"""


async def pids_in(folder):
    await until(lambda: (folder / "pids").exists())
    return [int(pid) for pid in (folder / "pids").read_text().split()]


def gone(*pids):
    def ended(pid):
        try:
            return ") Z " in Path(f"/proc/{pid}/stat").read_text()
        except OSError:
            return True

    return until(lambda: all(map(ended, pids)))


async def test_the_environment_is_clean_and_nothing_carries_over(bench, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "server-secret")
    source = "import os, json\ndef f():\n json.seen = hasattr(json, 'seen'); return [dict(os.environ), json.seen]"
    first, _ = ast.literal_eval((await bench.run(source, env={"KEY": "mine"})).text)
    assert first.keys() == {"PATH", "HOME", "LANG", "TMPDIR", "KEY"} | {
        f"LETTA_{name}_ID" for name in ("AGENT", "TOOL", "PROJECT")
    }
    second, seen = ast.literal_eval((await bench.run(source)).text)
    assert "KEY" not in second and not seen
    await until(lambda: not os.path.exists(first["HOME"]))


async def test_the_time_limit(make_bench):
    outcome = await make_bench(sandbox=SandboxSettings(timeout=0.2)).run("def f():\n while True: pass")
    assert not outcome.ok and "timed out after 0.2 seconds" in outcome.text


@linux
async def test_the_memory_and_output_limits(make_bench):
    bench = make_bench(sandbox=SandboxSettings(memory_mb=100, max_output_bytes=1000))
    assert "memory limit" in (await bench.run("def f(): bytearray(200 << 20)")).text
    assert "output limit" in (await bench.run("def f():\n while True: print('x' * 999)")).text
    outcome = await bench.run("def f():\n print('x' * 4999); return 'é' * 5000")
    assert outcome.ok and outcome.stdout == ("x" * 1000 + "\n[truncated: 5000 bytes, limit 1000]",)
    assert outcome.text == "é" * 1000 + "\n[truncated: 5000 characters, limit 1000]"


@confining
async def test_cancelling_kills_the_tool_and_what_it_started(bench):
    task = asyncio.create_task(bench.run(LINGER))
    tool, helper, _ = await pids_in(bench.workspace)
    task.cancel()
    await gone(tool, helper)
    assert (await bench.run("def f(): return 1")).text == "1"


@confining
async def test_a_dead_worker_is_replaced(bench):
    task = asyncio.create_task(bench.run(LINGER))
    pids = await pids_in(bench.workspace)
    os.kill(pids[2], signal.SIGKILL)
    assert "worker stopped" in (await task).text
    await gone(*pids)
    worker = int((await bench.run("import os\ndef f(): return os.getppid()")).text)
    os.kill(worker, signal.SIGKILL)
    await gone(worker)
    assert (await bench.run("def f(): return 1")).text == "1"


@confining
async def test_children_die_with_the_server(tmp_path):
    script = f"""
import asyncio, pathlib
from scrubjay.tools.sandbox.host import Sandbox, ToolSettings
here = pathlib.Path({str(tmp_path)!r})
asyncio.run(Sandbox(here / "home", ToolSettings()).run({{"snippet": {LINGER + "f()"!r}}}, here / "work", {{}}))
"""
    server = await asyncio.create_subprocess_exec(sys.executable, "-c", script)
    pids = await pids_in(tmp_path / "work")
    server.kill()
    await server.wait()
    await gone(*pids)


async def test_many_calls_at_once_each_get_their_own_answer(make_bench):
    bench = make_bench(sandbox=SandboxSettings(max_running=8))
    outcomes = await asyncio.gather(*(bench.run("def f(n: int): return n", {"n": n}) for n in range(30)))
    assert [outcome.text for outcome in outcomes] == [str(n) for n in range(30)]


@confining
async def test_private_files_cannot_be_read(bench):
    config, theirs = bench.home / "scrubjay.toml", bench.home / "workspaces" / "theirs" / "notes"
    for path in (config, theirs, bench.workspace / "notes"):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("text")
    (bench.workspace / "link").symlink_to(config)
    process = [f"/proc/{os.getpid()}/{name}" for name in ("environ", "cmdline", f"root{config}")]
    for path in [bench.home / "scrubjay.db", config, theirs, "link", *process]:
        assert UNREADABLE.search((await bench.run(READ, {"path": str(path)})).text), path
    assert (await bench.run(READ, {"path": "notes"})).text == "text"
    assert UNREADABLE.search((await bench.run("import os\ndef f(): return os.listdir('../theirs')")).text)
    done = await bench.toolbox.sandbox.shell(f"cat {config} || ln {config} x || echo >{config} || ls", bench.workspace)
    assert (done.stdout, config.read_text()) == ("link\nnotes\n", "text")


@confining
async def test_a_workspace_that_holds_the_store_does_not_reveal_it(make_bench, tmp_path):
    for name in ("my.db", "my.db.key", "notes"):
        (tmp_path / name).write_text("text")
    bench = make_bench(private_paths=(tmp_path / "my.db",))
    for path in ("my.db", "my.db.key", "home/scrubjay.db"):
        assert UNREADABLE.search((await bench.run(READ, {"path": path}, workspace=tmp_path)).text)
    assert not (await bench.run("def f(): open('new', 'w')", workspace=tmp_path)).ok
    assert (await bench.run(READ, {"path": "notes"}, workspace=tmp_path)).text == "text"


@confining
async def test_a_declared_workspace_is_open_to_its_own_agent_alone(make_bench, tmp_path):
    mine, theirs = tmp_path / "team" / "mine", tmp_path / "team" / "theirs"
    sandbox = make_bench(
        sandbox=SandboxSettings(read=(str(tmp_path / "team"),)), private_paths=(mine, theirs)
    ).toolbox.sandbox
    assert (await sandbox.shell("echo text > notes; cat notes", theirs)).stdout == "text\n"
    assert UNREADABLE.search((await sandbox.shell("cat ../theirs/notes", mine)).stderr)


@confining
async def test_only_python_tools_share_the_temporary_folder_and_only_by_choice(make_bench, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (tmp_path / "marks").mkdir()
    mark = tmp_path / "marks" / "mark"
    write = f"def f(): print('x', file=open({str(mark)!r}, 'a'), flush=True)"
    sharing = make_bench(sandbox=SandboxSettings(shared_tmp=True))
    assert (await sharing.run(write)).ok
    assert not (await make_bench().run(write)).ok
    assert not (await sharing.call("run_code", {"code": write + "\nf()"})).ok
    assert mark.read_text() == "x\n"


async def test_large_arguments_and_results(bench):
    assert (await bench.run("def f(text: str): return len(text)", {"text": "é" * 3_000_000})).text == "3000000"
    outcome = await bench.python("def f(): return '😀' * 1_000_000").run(bench.invocation({}))
    assert outcome.text == "😀" * 1_000_000


@confining
async def test_the_network_can_be_turned_off_and_unix_sockets_always_are(make_bench, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("s") / "s")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.create_server(path, family=socket.AF_UNIX):
        online, offline = make_bench(), make_bench(sandbox=SandboxSettings(network=False))
        assert (await online.run(CONNECT, {"address": tcp.getsockname()})).ok
        assert "PermissionError" in (await online.run(CONNECT, {"address": path})).text
        assert "PermissionError" in (await offline.run(CONNECT, {"address": tcp.getsockname()})).text
        assert (await offline.run("async def f(): return 1")).text == "1"


@pytest.mark.skipif(landlock_version() < 6, reason="needs Landlock's signal scope")
async def test_the_server_cannot_be_signalled(bench):
    assert "PermissionError" in (await bench.run(f"import os\ndef f(): os.kill({os.getpid()}, 0)")).text


async def test_shell(bench, tmp_path):
    (tmp_path / "skill").mkdir()
    (tmp_path / "skill" / "say").write_text("echo $WORD")
    command = f"sh {tmp_path}/skill/say > out; yes | head -1 >&2; exit 3"
    done = await bench.toolbox.sandbox.shell(command, bench.workspace, {"WORD": "hi"}, read=[tmp_path / "skill"])
    assert (done.code, done.stderr, done.problem) == (3, "y\n", None)
    assert (bench.workspace / "out").read_text() == "hi\n"


async def test_without_confinement_only_admins_add_code(make_bench):
    toolbox = make_bench(sandbox=SandboxSettings(confine=False)).toolbox
    assert "not confined" in toolbox.sandbox.warning
    toolbox.check_may_add_code(admin=True)
    with pytest.raises(Forbidden):
        toolbox.check_may_add_code(admin=False)
    offline = make_bench(sandbox=SandboxSettings(confine=False, network=False))
    assert "network is off" in (await offline.run("def f(): pass")).text


@confining
async def test_a_granted_folder_may_hold_a_name_that_is_not_utf8(make_bench, tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9")).write_text("menu")
    bench = make_bench(sandbox=SandboxSettings(read=(str(tmp_path),)))
    source = "def f(folder: str): return open(folder.encode() + b'/caf\\xe9').read()"
    assert (await bench.run(source, {"folder": str(tmp_path)})).text == "menu"
