"""Text that is erased after a restore or an upgrade leaves the file, as in any other store."""

import gzip
from contextlib import closing
from pathlib import Path

import apsw

from tests.support.server import MODEL, Server

FAILS = 'def boom():\n    """Fails."""\n    raise ValueError("bad " + "Okapi" + "word-998877")'


def test_a_restore_leaves_no_copy_that_no_row_holds(tmp_path, model):
    store, backup = tmp_path / "home/scrubjay.db", tmp_path / "backup.db"
    with Server(store.parent, model.url, db=store) as server:
        server.client.tools.upsert(source_code=FAILS)
        agent = server.client.agents.create(model=MODEL, name="a", tools=["boom"], secrets={"K": "abcdefgh123"}).id
        for text in ["CALL boom {}", *(f"Pangolinword story {number}" for number in range(12))]:
            server.client.agents.messages.create(agent, input=text)
        assert server.run("backup", backup).returncode == 0
        server.stop()
        assert server.run("db", "restore", backup).returncode == 0
        with closing(apsw.Connection(str(store))) as db:
            db.execute("PRAGMA secure_delete=ON; VACUUM INTO ?", [str(tmp_path / "live.db")]).fetchall()
        assert store.read_bytes().count(b"Okapiword") == (tmp_path / "live.db").read_bytes().count(b"Okapiword") > 0
        server.start()
        assert server.run("agents", "delete", agent, "--yes").returncode == 0
    assert b"Okapiword" not in store.read_bytes()


def test_an_upgrade_and_a_backup_drop_what_a_released_store_left_in_free_pages(tmp_path, model):
    store, backup = tmp_path / "home/scrubjay.db", tmp_path / "backup.db"
    server = Server(store.parent, model.url, db=store)
    store.write_bytes(gzip.decompress(Path(__file__).with_name("released").joinpath("0011.db.gz").read_bytes()))
    with closing(apsw.Connection(str(store))) as db:
        db.execute(
            "PRAGMA secure_delete=OFF; CREATE TABLE t AS SELECT ?; DROP TABLE t", ["Okapiword " * 200_000]
        ).fetchall()
    assert b"Okapiword" in store.read_bytes()
    assert server.run("backup", backup).returncode == 0 and b"Okapiword" not in backup.read_bytes()
    with server:
        assert not any(b"Okapiword" in path.read_bytes() for path in store.parent.glob("scrubjay.db*"))
