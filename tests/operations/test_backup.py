"""`scrubjay backup`, `db restore` and `db copy`, as the documentation describes them."""

import itertools
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import apsw
import pytest

from scrubjay.domain.errors import Unavailable
from scrubjay.store.backup import postgres_copy
from scrubjay.store.connect import open_database, open_sqlite
from tests.attachments.files import image, picture
from tests.support.postgres import fresh_url, programs, shared
from tests.support.server import MODEL, Server
from tests.support.waiting import wait_for

READS_SECRET = 'def reveal() -> str:\n    """Shows it."""\n    import os\n    return os.environ["PIN"][::-1]'


@pytest.fixture
def server(tmp_path, model):
    """On the home folder's own store, with the secret key that it makes for itself."""
    home = tmp_path / "home"
    with Server(home, model.url, db=home / "scrubjay.db", env={"SCRUBJAY_SECRET_KEY": None}) as server:
        yield server


@pytest.fixture
def agent(server):
    tool = server.client.tools.create(source_code=READS_SECRET).id
    blocks = [{"label": "human", "value": "Ada keeps bees 🐝"}]
    agent = server.client.agents.create(model=MODEL, memory_blocks=blocks, tool_ids=[tool], secrets={"PIN": "4711x"}).id
    say(server, agent, "The hives stand by the orchard.")
    say(server, agent, [{"type": "text", "text": "This is one."}, image(picture())])  # a history shows its bytes
    return agent


def say(server, agent, text):
    return server.client.agents.messages.create(agent, input=text).messages[-1].content


def history(server, agent):
    return server.http.get(f"/v1/agents/{agent}/messages", params={"order": "asc", "limit": 10_000}).json()


def test_a_backup_taken_under_load_restores_on_another_machine(server, agent, model, tmp_path):
    backup, enough, answered = tmp_path / "night.db", threading.Event(), []

    def talk():
        for number in itertools.takewhile(lambda _: not enough.is_set(), range(150)):
            answered.append(say(server, agent, f"message {number}"))

    with ThreadPoolExecutor(1) as pool:
        talking = pool.submit(talk)
        acknowledged = wait_for(lambda: list(answered))
        done = server.run("backup", backup)
        enough.set()
        talking.result()
    assert done.returncode == 0, done.stderr
    assert {path.name: path.stat().st_mode & 0o777 for path in tmp_path.glob("*night*")} == {
        "night.db": 0o600,
        "night.db.key": 0o600,
    }
    assert b"4711x" not in backup.read_bytes()

    other = Server(tmp_path / "other", model.url, db=tmp_path / "other/scrubjay.db", env={"SCRUBJAY_SECRET_KEY": None})
    assert other.run("db", "restore", backup).returncode == 0
    with other:
        restored = [message.get("content") for message in history(other, agent)]
        assert not [reply for reply in acknowledged if reply not in restored]
        assert "x1174" in say(other, agent, "CALL reveal {}")


def test_a_backup_is_of_the_store_that_the_server_was_given(start_server, tmp_path):
    server = start_server(db=tmp_path / "elsewhere.db")
    assert f"Copied {server.db} to" in server.run("backup", tmp_path / "backup.db").stderr


def test_restoring_after_a_crash_keeps_the_old_store_and_ignores_its_log(server, agent, tmp_path):
    server.run("backup", backup := tmp_path / "backup.db")
    before = history(server, agent)
    say(server, agent, "after the backup")
    assert "Stop it" in server.run("db", "restore", backup).stderr
    server.kill()
    assert server.run("db", "restore", backup).returncode == 0
    assert history(server.start(), agent) == before
    server.stop()
    server.db = str(min(server.home.glob("scrubjay.db.replaced-*")))
    assert history(server.start(), agent)[-1]["content"] == "echo: after the backup"


def test_bad_files_are_refused_and_nothing_is_changed(server, agent, tmp_path):
    server.run("backup", good := tmp_path / "good.db")
    server.stop()
    (notes := tmp_path / "notes.txt").write_text("my notes\n" * 500)
    (empty := tmp_path / "empty.db").touch()
    (cut := tmp_path / "cut.db").write_bytes(good.read_bytes()[:-8192])
    (torn := tmp_path / "torn.db").write_bytes(good.read_bytes()[:-4096] + b"\xff" * 4096)

    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.suffix in (".db", ".txt", ".partial")}

    before = files()
    refusals = {
        ("backup", notes): "exists already",
        ("backup", tmp_path / "no/folder.db"): "Can't write",
        ("backup", tmp_path / "new.db", "--db", torn): "damaged",
        ("backup", tmp_path / "new.db", "--db", "postgresql://127.0.0.1/x"): "pg_dump",
        ("db", "restore", tmp_path / "missing.db"): "no store",
        ("db", "restore", notes): "not a Scrubjay store",
        ("db", "restore", empty): "not a Scrubjay store",
        ("db", "restore", cut): "damaged",
        ("db", "restore", server.db): "itself",
        ("db", "copy", tmp_path / "new.db"): "postgresql://",
    }
    for command, cause in refusals.items():
        done = server.run(*command)
        assert done.returncode and cause in done.stderr and "Traceback" not in done.stderr, (command, done.stderr)
    assert files() == before


def test_a_store_moves_to_postgres_and_through_pg_dump(server, agent, model, start_server):
    url, deleted = fresh_url(), server.client.blocks.create(label="last", value="").id
    server.client.blocks.delete(deleted)
    server.client.agents.passages.create(agent, text="Honey is harvested in August.")
    before = history(server, agent)
    unfinished = server.client.agents.messages.create_async(agent, input="WAIT moved\nSAY carried on").id
    assert "Stop it" in server.run("db", "copy", url).stderr
    server.kill()
    done = server.run("db", "copy", url)
    assert done.returncode == 0 and "SCRUBJAY_SECRET_KEY" in done.stderr, done.stderr
    assert "already has" in server.run("db", "copy", server.db, url).stderr

    restored = fresh_url()
    dump = subprocess.run([programs() / "pg_dump", "-Fc", url], capture_output=True, check=True).stdout
    subprocess.run([programs() / "pg_restore", "-d", restored], input=dump, check=True)
    model.release("moved")
    moved = start_server(db=restored, env={"SCRUBJAY_SECRET_KEY": (server.home / "scrubjay.db.key").read_text()})
    wait_for(lambda: moved.client.runs.retrieve(unfinished).status == "completed")
    assert history(moved, agent)[: len(before)] == before
    assert "x1174" in say(moved, agent, "CALL reveal {}")
    assert "orchard" in say(moved, agent, 'CALL conversation_search {"query": "hives"}')
    assert "August" in moved.client.agents.passages.search(agent, query="honey").results[0].content
    newer = moved.client.blocks.create(label="newer", value="").id
    assert [block.id for block in moved.client.blocks.list(after=deleted, order="asc").items] == [newer]


async def test_a_copy_that_differs_is_undone(tmp_path):
    url = fresh_url()
    source, target = await open_sqlite(str(tmp_path / "store.db")), await open_database(url)
    insert = "INSERT INTO tombstones (id, project, created_at, seq) VALUES ('a', 'default', 1, 1)"
    await source.write("default", lambda tx: tx.rows(insert))
    shared().sql("ALTER TABLE tombstones ALTER project TYPE CHAR(20)", url)  # which pads what it is given
    with pytest.raises(Unavailable, match="tombstones differs"):
        await postgres_copy.copy_store(source, target)
    assert await target.read("SELECT * FROM tombstones", ()) == []
    await source.close()
    await target.close()


async def test_no_table_or_column_is_left_behind_unawares(tmp_path):
    source, target = await open_sqlite(":memory:"), await open_database(fresh_url())
    tables = "SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    held = await source.read(f"SELECT t.name, c.name FROM ({tables}) t, pragma_table_info(t.name) c", ())
    wanted = await target.read("SELECT table_name, column_name FROM information_schema.columns", ())
    assert {table for table, _ in set(held) - set(wanted)} <= {"search_vectors"}
    await source.close()
    await target.close()


def test_a_wrong_secret_key_is_named_at_the_start_and_a_lost_one_costs_only_the_secrets(server, agent):
    server.stop()
    server.env["SCRUBJAY_SECRET_KEY"] = "another"
    (warning,) = [line for line in server.start().log.splitlines() if "SCRUBJAY_SECRET_KEY" in line]
    assert "SCRUBJAY_SECRET_KEY" in server.http.get(f"/v1/agents/{agent}").text
    assert server.http.post("/v1/agents/", json={"model": MODEL}).status_code == 200
    server.stop()
    with closing(apsw.Connection(server.db)) as store:
        store.execute(warning.rpartition(": ")[2])
    assert "orchard" in str(history(server.start(), agent))
    assert server.client.agents.retrieve(agent, include=["agent.secrets"]).secrets == []
