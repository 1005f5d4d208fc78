"""A backup holds workspaces, skills and config, and a restore writes only where they belong."""

import hashlib
import os
import random
import shutil
import stat
from contextlib import closing

import apsw
import pytest

from tests.support.rows import all_rows
from tests.support.server import MODEL, Server

CONFIG = f"""
[defaults]
model = "{MODEL}"
[agents.jay]
[agents.scribe]
workspace = "../notes"
[skills]
extra_dirs = ["../more-skills"]
[hooks]
server_start = "hooks.py:start"
"""
OWN = ("scrubjay.toml", "hooks.py", "skills", "workspace")


def write(path, content="text", mode=0o600):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    path.chmod(mode)


def tree(*roots):
    def facts(path):
        if path.is_symlink():
            return os.readlink(path)
        status = path.stat()
        return status.st_mode, path.is_file() and (hashlib.sha256(path.read_bytes()).digest(), status.st_mtime_ns)

    return {path: facts(path) for root in roots for path in (root, *root.rglob("*")) if os.path.lexists(path)}


def run(server, *args):
    done = server.run(*args)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.fixture
def server(tmp_path, model):
    """Not started. Its files lie in its home folder and beside it."""
    server = Server(home := tmp_path / "home", model.url, config=CONFIG, db=home / "scrubjay.db")
    write(home / "hooks.py", "def start():\n    pass\n")
    write(home / "skills/brew/SKILL.md", "---\nname: brew\ndescription: Brews tea.\n---\nSteep it.")
    write(home / "workspace/SOUL.md", "You love jackdaws.")
    write(tmp_path / "notes/diary.md", "Monday")
    write(tmp_path / "more-skills/readme.txt")
    server.start().stop()
    yield server
    server.kill()


def test_files_come_back_as_they_were_and_what_they_replace_is_kept(server, tmp_path, model):
    home, backup = server.home, tmp_path / "monday.db"
    write(home / "workspace/bin/run", "#!/bin/sh", 0o755)
    write(home / "workspace/caf\udce9/empty", "", 0o400)
    write(home / "workspace/big", random.Random(1).randbytes(20 * 2**20 + 1))
    (home / "workspace/bare").mkdir(0o750)
    write(tmp_path / "private/key", "outside-secret")
    for name, target in {"out": tmp_path / "private", "in": "SOUL.md", "nowhere": "missing", "loop": "."}.items():
        (home / "workspace" / name).symlink_to(target)
    for cache in ("admin.key", "models/weights", "tool-packages/lib.py"):
        write(home / cache, "outside-secret" * 3)
    server.start()
    agent = server.http.post("/v1/agents/", json={"profile": {"workspace": str(tmp_path / "desk")}}).json()["id"]
    write(tmp_path / "desk/draft.md")
    server.client.agents.messages.create(agent, input="Hello")
    roots = [*(home / name for name in OWN), tmp_path / "notes", tmp_path / "more-skills", tmp_path / "desk"]
    before = tree(*roots)
    os.mkfifo(home / "workspace/pipe")
    assert f"Left out {home}/workspace/pipe" in run(server, "backup", backup)
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600 and b"outside-secret" not in backup.read_bytes()

    server.stop()
    write(home / "workspace/SOUL.md", "Tuesday")
    write(tmp_path / "notes/new.md", "Tuesday")
    write(home / "scrubjay.toml", (home / "scrubjay.toml").read_text() + "# Tuesday")
    for gone in (home / "skills", tmp_path / "desk"):
        shutil.rmtree(gone)
    run(server, "db", "restore", backup)
    assert tree(*roots) == before
    [kept] = home.glob("replaced-*")
    assert sorted(os.listdir(kept)) == ["notes", "scrubjay.toml", "workspace"]
    assert (kept / "workspace/SOUL.md").read_text() == (kept / "notes/new.md").read_text() == "Tuesday"
    assert not list(tmp_path.rglob("*.partial*")) and "backup_files" not in all_rows(server.db)
    assert os.path.getsize(server.db) < 2**21
    jay = server.start().client.agents.list(name="jay").items[0].id
    server.client.agents.messages.create(jay, input="Hello")
    assert "jackdaws" in str(model.requests[-1]) and "Brews tea" in str(model.requests[-1])


def test_on_another_machine_nothing_is_written_outside_the_home_folder(server, tmp_path, model):
    run(server, "backup", backup := tmp_path / "monday.db")
    write(tmp_path / "notes/diary.md", "Somebody else's")
    other = Server(tmp_path / "other", model.url, db=tmp_path / "other/scrubjay.db")
    shutil.rmtree(other.home)
    before = tree(*tmp_path.iterdir())
    said = run(other, "db", "restore", backup)
    assert tree(*(path for path in tmp_path.iterdir() if path != other.home)) == before
    [copy] = other.home.glob("restored-*/*-notes")
    assert str(copy) in said and (copy / "diary.md").read_text() == "Monday"
    assert stat.S_IMODE(other.home.stat().st_mode) == 0o700
    with other:
        assert all((other.home / name).exists() for name in OWN)


def test_a_restore_to_a_new_file_leaves_the_files_in_use_alone(server, tmp_path):
    run(server, "backup", backup := tmp_path / "monday.db")
    write(soul := server.home / "workspace/SOUL.md", "Tuesday")
    run(server, "db", "restore", backup, "--db", tmp_path / "look.db")
    assert soul.read_text() == "Tuesday"
    assert [path.read_text() for path in server.home.glob("restored-*/*/SOUL.md")] == ["You love jackdaws."]


def test_a_config_elsewhere_and_a_backup_inside_a_workspace(tmp_path, start_server):
    config, backup = tmp_path / "app/agents.toml", tmp_path / "app/desk/monday.db"
    text = f'[defaults]\nmodel = "{MODEL}"\n[agents.a]\nworkspace = "desk"\n[agents.b]\nworkspace = "~"\n'
    write(config, text + "[search]\nlocal_embedder = false\n")
    write(note := tmp_path / "app/desk/note.md", "Monday")
    server = start_server(db=tmp_path / "store.db", args=["--config", config])
    assert f"Left out {server.home}: it holds the home" in run(server, "backup", backup)
    server.stop()
    write(note, "Tuesday")
    run(server, "db", "restore", backup, "--db", server.db, "--config", config)
    assert os.listdir(note.parent) == ["note.md"] and note.read_text() == "Monday"
    assert list(server.home.glob("replaced-*/desk/monday.db"))


def test_an_altered_backup_writes_nothing_outside(server, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    write(outside / "precious")
    write(server.home / "admin.key")
    (server.home / "workspace/link").symlink_to(outside)
    run(server, "backup", good := tmp_path / "good.db")
    write(server.home / "skills/newer")

    def restore(statement, *args):
        shutil.copy(good, altered := tmp_path / "altered.db")
        with closing(apsw.Connection(str(altered))) as db:
            db.execute(statement, args)
        return server.run("db", "restore", altered)

    soul = "UPDATE backup_files SET {} = ? WHERE path = CAST('SOUL.md' AS BLOB)"
    after_link = "INSERT INTO backup_files SELECT NULL, CAST('workspace' AS BLOB), ?, 'folder', 448, 0, x''"
    write(server.home / "workspace/newer")
    watched = [outside, *(server.home / name for name in (*OWN, "admin.key", "scrubjay.db"))]
    before = tree(*watched)
    paths = [b"../../outside/new", b"..", b"link/new", b"link", b"a\0", os.fsencode(outside / "new"), b"/new", "text"]
    for done in [
        *(restore(after_link, path) for path in paths),
        restore(soul.format("content"), b"another digest"),
        restore(soul.format("kind"), "device"),
        restore("UPDATE backup_files SET kind = 'link', content = ? WHERE path = x''", os.fsencode(outside)),
    ]:
        assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert tree(*watched) == before and not list(tmp_path.rglob("*.partial*"))

    for root in (outside, "../outside", "workspace/link", "workspace/link/new", "admin.key", ".", "scrubjay.db-wal"):
        done = restore("UPDATE backup_files SET root = ? WHERE root = CAST('skills' AS BLOB)", os.fsencode(root))
        assert done.returncode == 0 and "was left as it is" in done.stderr, (root, done.stderr)
    assert tree(outside, server.home / "admin.key").items() <= before.items()
