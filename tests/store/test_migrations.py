"""Migrations that rewrite data, on the database under test. `test_released.py` opens real SQLite stores."""

import os

from scrubjay.store.migrate import FOLDER
from tests.support.postgres import fresh_url
from tests.support.server import MODEL, Server
from tests.support.waiting import wait_for

# A server that stores terms and streams as format 0011 did.
BEFORE = """
import json, msgspec, runpy, types
from scrubjay.memory.search import indexer
from scrubjay.store import events, migrate

async def nothing(store):
    return False

def undated(tx, run_id, *stream):
    def later(query, *args):
        entries = [entry[:7] if entry[0] == "pieces" else entry for entry in json.loads(args[-1])]
        tx.later(query, *args[:-1], msgspec.json.encode(entries).decode())

    append(types.SimpleNamespace(later=later), run_id, *stream)

LATER = ("snowball", "piece_times", "chunks")
files, append, events.append = migrate._files, events.append, undated
migrate._files = lambda dialect: [path for path in files(dialect) if path.name[5:].split(".")[0] not in LATER]
indexer.stem, indexer.reindex_some = lambda word: word[:5], nothing
runpy.run_module("scrubjay", run_name="__main__")
"""


def test_older_terms_and_streams_are_rewritten(tmp_path, model):
    empty = fresh_url() if os.environ.get("SCRUBJAY_TEST_DB") == "postgres" else str(tmp_path / "old.db")
    server = Server(tmp_path, model.url, db=empty)
    server.start(launcher=("-c", BEFORE))
    try:
        said = [{"role": "user", "content": f"Занимаюсь перевозками {n}"} for n in range(120)]
        agent = server.client.agents.create(model=MODEL, initial_message_sequence=said).id
        server.client.agents.passages.create(agent, text="Нужны переводчики")
        stream = server.client.agents.messages.stream(agent, input='SAY one "two"', stream_tokens=True, background=True)
        run = [event.run_id for event in stream if event.message_type == "assistant_message"][-1]

        def found(query):
            body = {"agent_id": agent, "query": query, "limit": 200, "search_mode": "fts"}
            return [hit for hit in server.http.post("/v1/messages/search", json=body).json() if "пер" in str(hit)]

        assert not found("перевозка")
        server.restart()

        wait_for(lambda: len(found("перевозка")) == 120)
        assert not found("перев")
        wait_for(lambda: server.client.agents.passages.search(agent, query="переводчик").results)
        pieces = [e.content for e in server.client.runs.messages.stream(run) if e.message_type == "assistant_message"]
        assert "".join(pieces) == 'one "two"'
    finally:
        server.stop()


def test_a_new_migration_has_a_number_of_its_own():
    """Else it could sort before one that a store has run, and old and new stores would run the two in other orders."""
    names = sorted({path.name.partition(".")[0] for path in FOLDER.glob("0*")})
    numbers = [name[:4] for name in names]
    assert [name for name in names if numbers.count(name[:4]) > 1] == [
        *("0008_keys", "0008_rates", "0023_search_scopes", "0023_shared_removals", "0032_assistants", "0032_chunks")
    ]
