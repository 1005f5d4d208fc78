"""Commands in bad surroundings: broken streams, full disks, damaged files and a rival server."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from filelock import FileLock

from scrubjay.cli import local_server, main
from tests.support.server import environment, with_test_defaults
from tests.support.terminal import COMMAND, User
from tests.support.waiting import wait_for


def shell(user, script):
    """Runs a script in which "$@" is the command."""
    done = subprocess.run(
        ["sh", "-c", script, "sh", *COMMAND], env=user.env, cwd=user.folder, capture_output=True, text=True, input=""
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ('"$@" models >&-', "Bad file descriptor."),
        ('"$@" models >/dev/full', "No space left on device."),
        ('"$@" --help >/dev/full', "No space left on device."),
        ('rmdir "$PWD"; "$@" -p hi', "The working folder no longer exists. Change to another."),
        ('"$@" import lost.af', "lost.af: No such file or directory."),
    ],
)
def test_a_failure_of_the_system_is_one_line(user, script, cause):
    assert shell(user, script) == (1, "", f"scrubjay: {cause}\n")


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_a_broken_stderr_changes_neither_result_nor_status(user, redirection):
    assert shell(user, f'"$@" -p "SAY Here." --new-agent {redirection}') == (0, "Here.\n", "")


def test_a_reader_that_has_left_is_no_failure(user):
    reading, writing = os.pipe()
    os.close(reading)
    process = user.spawn("--help", stdout=writing)
    os.close(writing)
    assert (process.communicate()[1], process.returncode) == (b"", 0)


def test_an_export_that_fails_leaves_the_earlier_one(user, new_agent):
    agent, file = new_agent(), user.home / "kept.af"
    user.run("export", agent.id, "-o", "~/kept.af")
    earlier = file.read_bytes()
    assert shell(user, f'ulimit -f 1; "$@" export {agent.id} -o ~/kept.af') == (1, "", "scrubjay: File too large.\n")
    assert file.read_bytes() == earlier
    assert "can be imported" in user.run("import", "~/kept.af", "--dry-run").stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_piped_lines_may_come_from_windows(user, model, encoding):
    out = user.run(stdin="SAY It costs 5 €.\r\nSAY Café.\r\n".encode(encoding)).stdout
    assert "● It costs 5 €." in out and "● Café." in out and len(model.requests) == 2


def test_json_loses_nothing_to_a_narrow_encoding(user):
    user.env["PYTHONIOENCODING"] = "ascii"
    assert user.ask("SAY 日本")["result"] == "日本"


def test_broken_links_are_named(user):
    (user.home / "terminal.toml").symlink_to("moved.toml")
    assert "terminal.toml does not exist" in user.run("-p", "hi", status=1).stderr
    (user.folder / "loop").symlink_to("loop")
    user.env["SCRUBJAY_HOME"] = "loop"
    assert "symbolic links" in user.run("-p", "hi", status=1).stderr


@pytest.mark.parametrize(
    "text", ['{"url": "", "pid": 1, "db": null}', '{"url": "", "pid": 1e999}', "[" * 5000], ids=len
)
def test_a_damaged_notice_names_no_server(text, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SCRUBJAY_HOME", str(tmp_path))
    monkeypatch.delenv("SCRUBJAY_DB", raising=False)
    (tmp_path / "server.json").write_text(text)
    assert (main(["stop"]), main(["backup", str(tmp_path / "copy.db")])) == (0, 1)
    said = capsys.readouterr().err
    assert "No server is running" in said and f"no store at {tmp_path / 'scrubjay.db'}" in said


GATE = """
import os, pathlib, time

def wait():
    gate = pathlib.Path(os.environ["GATE"])
    gate.touch()
    while gate.exists():
        time.sleep(0.01)
"""


@pytest.mark.parametrize("store", ["scrubjay.db", "other.db"])
def test_a_command_that_races_serve_uses_that_server(store, tmp_path, monkeypatch, capsys):
    gate, our_gate = tmp_path / "gate", tmp_path / "our-gate"
    with User(tmp_path, GATE=str(gate)) as user, ThreadPoolExecutor() as pool:
        (user.home / "gate.py").write_text(GATE)
        (user.home / "scrubjay.toml").write_text(with_test_defaults('[hooks]\nserver_start = "gate:wait"'))
        rival, log = user.spawn("serve", "--port", "0", "--db", str(user.home / store)), user.home / "server.log"
        wait_for(gate.exists)
        monkeypatch.setattr(os, "environ", environment(user.home, GATE=str(our_gate)))
        monkeypatch.setattr(local_server, "_USUAL_PORT", 0)
        starting = pool.submit(local_server.start, user.home)
        wait_for(lambda: our_gate.exists() or (log.exists() and "is using" in log.read_text()))
        gate.unlink()
        assert starting.result().pid == rival.pid == json.loads((user.home / "server.json").read_text())["pid"]
        assert "Started" not in capsys.readouterr().err
        if store == "other.db":  # the spare server has ended, and so let go of the usual store
            assert FileLock(user.home / "scrubjay.db.lock").acquire(timeout=60)
