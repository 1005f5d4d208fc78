import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.postgres import fresh_url, shared
from tests.support.rows import all_rows
from tests.support.scripted_model import embed
from tests.support.server import MODEL
from tests.support.waiting import wait_for

SYNONYMS = {"physician": "doctor", "automobile": "car"}


class Embedder(ThreadingHTTPServer):
    """A provider whose vectors know two synonyms. It answers only while `open` is set, and refuses "poison"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.seen, self.dimensions, self.open = [], 768, threading.Event()
        self.open.set()
        url = f"http://127.0.0.1:{self.server_port}/v1"
        self.config = f'[search]\nlocal_embedder = false\n[providers.lab]\nkind = "openai"\nbase_url = "{url}"\n'

    def handle_error(self, *details):
        pass  # a killed server's connection


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {"data": [{"id": "embed-a"}, {"id": "embed-b"}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.open.wait()
        if "poison" in body["input"]:
            return self.answer(400, {"error": {"message": "Invalid input."}})
        self.server.seen += [(body["model"], text) for text in body["input"]]
        texts = [" ".join(SYNONYMS.get(word, word) for word in text.split()) for text in body["input"]]
        vectors = [{"index": n, "embedding": embed(text, self.server.dimensions)} for n, text in enumerate(texts)]
        return self.answer(200, {"data": vectors})

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *details):
        pass


@pytest.fixture
def embedder():
    with Embedder() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.open.set()
        server.shutdown()


def agent_with(server, texts, **fields):
    sequence = [{"role": "user", "content": text} for text in texts]
    return server.client.agents.create(model=MODEL, initial_message_sequence=sequence, **fields)


def best(server, agent, query, **fields):
    return [hit.content for hit in server.client.messages.search(query=query, agent_id=agent.id, limit=1, **fields)]


def caught_up(server):
    wait_for(lambda: not server.http.get("/v1/search/status").json()["waiting"])


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_the_agents_own_embedder_serves_it_and_can_be_changed(start_server, own_model, embedder, database):
    db = fresh_url() if database == "postgres" else None
    server = start_server(config=embedder.config, db=db, env={"OPENAI_BASE_URL": own_model.url})
    if not server.http.get("/v1/search/status").json()["vectors"]:
        pytest.skip("this PostgreSQL has no pgvector")
    tools = ["archival_memory_insert", "archival_memory_search"]
    agent = agent_with(server, ["my doctor", "poison", "my car", "my house"], embedding="lab/embed-a", tools=tools)
    script = 'CALL archival_memory_insert {"content": "red car"}\nCALL archival_memory_search {"query": "automobile"}'
    assert "red car" in server.client.agents.messages.create(agent.id, input=script).messages[-1].content
    assert not own_model.embedding_requests
    caught_up(server)
    assert best(server, agent, "physician") == ["my doctor"]
    assert best(server, agent, "physician", search_mode="fts") == []
    assert best(server, agent, "physician", search_mode="vector", end_date="2001-01-01") == []

    assert best(server, agent, "xylqua brrzt") == []

    long = "\n\n".join([*["Rain fell on roofs. " * 25] * 20, "A doctor came. " * 35, *["Wind blew. " * 50] * 20])
    reader = agent_with(server, [long, "Snow lay deep"], embedding="lab/embed-a")
    caught_up(server)
    [hit] = server.http.post("/v1/messages/search", json={"query": "physician", "agent_id": reader.id}).json()
    assert hit["content"] == long and hit["snippet"].count("doctor") > 20
    held = len(all_rows(server.db)["search_vectors"])
    server.http.post("/v1/forget", json={"id": hit["message_id"]}).raise_for_status()
    assert len(all_rows(server.db)["search_vectors"]) == held - 41

    server.client.agents.update(agent.id, embedding="lab/embed-b")
    wait_for(lambda: {("embed-b", "my doctor"), ("embed-b", "red car")} <= set(embedder.seen))
    caught_up(server)
    embedder.dimensions = 64  # another model behind the same name
    wait_for(lambda: best(server, agent, "physician") == ["my doctor"])

    # What the agent saved is private, so it is no duplicate of these two.
    [twin], [copy] = (server.client.agents.passages.create(agent.id, text=t) for t in ("red automobile", "red car"))
    path = f"/v1/archives/{twin.archive_id}/duplicates"
    wait_for(
        lambda: (
            [[each["text"] for each in group] for group in server.http.get(path).json()]
            == [["red automobile", "red car"]]
        )
    )
    for passage in (twin, copy):
        server.client.agents.passages.delete(passage.id, agent_id=agent.id)
    assert [each.content for each in server.client.agents.passages.search(agent.id, query="automobile").results] == [
        "red car"
    ]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_message_like_the_best_hits_rises(start_server, embedder, database):
    server = start_server(config=embedder.config, db=fresh_url() if database == "postgres" else None)
    if not server.http.get("/v1/search/status").json()["vectors"]:
        pytest.skip("this PostgreSQL has no pgvector")
    alike, bills = "garden roses bloom red", [f"garden bill number {n}" for n in range(30)]
    texts = [*bills, alike, *bills, *["nothing"] * 3, *["garden garden roses bloom"] * 7]
    agent = agent_with(server, texts, embedding="lab/embed-a")
    caught_up(server)
    hits = server.client.messages.search(query="garden", agent_id=agent.id)
    assert [hit.content for hit in hits[:8]] == [*texts[-7:], alike]


def test_an_english_question_about_a_speaker_is_put_to_them(start_server, embedder):
    server = start_server(config=embedder.config)
    agent = agent_with(server, ["Ada: hello", "Ada: my dog barks", "Ada: bye"], embedding="lab/embed-a")
    caught_up(server)
    for query in ("Does Ada walk Ada's dog?", "Hat Ada einen Hund?", "Ada"):
        best(server, agent, query)
    assert [text for _, text in embedder.seen[-2:]] == ["Hat  einen Hund?", "Ada"]
    assert ("embed-a", "Does you walk your dog?") in embedder.seen


def test_a_stalled_embedder_holds_up_nothing_and_the_work_survives_a_crash(start_server, embedder):
    server = start_server(config=embedder.config)
    client = server.client
    agent = agent_with(server, ["my doctor", *(f"line {n}" for n in range(150))], embedding="lab/embed-a")
    folder = client.folders.create(name="docs", embedding="lab/embed-a")
    embedder.open.clear()
    file = client.folders.files.upload(folder.id, file=("a.txt", b"Some words.\n" * 300))

    def progress():
        found = client.folders.files.retrieve(file.id, folder_id=folder.id)
        return found.processing_status, found.chunks_embedded, found.total_chunks

    wait_for(lambda: progress() == ("embedding", 0, 5))
    assert client.agents.messages.create(agent.id, input="SAY hi").messages[-1].content == "hi"
    assert best(server, agent, "doctor") == ["my doctor"]
    server.kill()
    embedder.open.set()
    server.start()
    caught_up(server)
    assert progress() == ("completed", 5, 5)
    assert best(server, agent, "physician") == ["my doctor"]


def test_many_long_openings_that_might_be_names_are_embedded(start_server, embedder):
    server = start_server(config=embedder.config)
    texts = ["".join(chr(0x4E00 + 30 * n + i) for i in range(30)) + "：好" for n in range(64)]
    agent_with(server, texts, embedding="lab/embed-a")
    caught_up(server)
    assert [text for _, text in embedder.seen[-64:]] == texts


def test_with_no_network_full_text_serves(start_server):
    server = start_server(config="[search]\nlocal_embedder = true\n")
    agent = agent_with(server, ["my doctor", "my car"])
    assert best(server, agent, "doctor", search_mode="vector") == ["my doctor"]
    wait_for(lambda: server.http.get("/v1/search/status").json()["embedders"][0]["problem"])
    assert "Traceback" not in server.log and server.log.count("full text only") == 1


def test_without_pgvector_full_text_serves(start_server, embedder):
    url = fresh_url()
    name = urlsplit(url).path.strip("/")
    # A role that may not create extensions, as on a managed server.
    shared().sql(
        f"CREATE ROLE r{name}; GRANT ALL ON SCHEMA public TO r{name}; ALTER DATABASE {name} SET role = r{name}", url
    )
    server = start_server(config=embedder.config, db=url)
    assert best(server, agent_with(server, ["my doctor", "my car"], embedding="lab/embed-a"), "doctor") == ["my doctor"]
    assert "pgvector" in server.log and ("embed-a", "doctor") not in embedder.seen


@pytest.mark.skipif(
    not os.environ.get("SCRUBJAY_TEST_EMBEDDER"), reason="set SCRUBJAY_TEST_EMBEDDER=1 to fetch the model"
)
def test_the_real_local_model(start_server):
    hub = {name: value for name, value in os.environ.items() if name.startswith("HF_")}
    server = start_server(
        config="[search]\nlocal_embedder = true\n", env={"HOME": str(Path.home()), "HF_HUB_OFFLINE": None, **hub}
    )
    agent = agent_with(server, ["Shares fell sharply", "My puppy chews shoes", "It rained all week"])
    wait_for(lambda: best(server, agent, "young dog", search_mode="vector") == ["My puppy chews shoes"])
    for nonsense in ("zzzzqqq", "blorf wibble snark", "8f3k2j9x"):
        assert best(server, agent, nonsense) == []


def test_a_filter_finds_its_few_among_many_nearer_passages(start_server, embedder):
    client = start_server(config=embedder.config).client
    embedder.dimensions = 64
    archive = client.archives.create(name="large", embedding="lab/embed-a")
    passages = [{"text": "old rusty blue car parked", "tags": ["rare"]}]
    passages += [{"text": f"car {n}", "tags": ["even" if n % 2 == 0 else "odd"]} for n in range(2200)]
    client.archives.passages.create_many(archive.id, passages=passages)

    def search(query, tag):
        return [hit.passage for hit in client.passages.search(query=query, archive_id=archive.id, tags=[tag])]

    wait_for(lambda: ("embed-a", "car 2199") in embedder.seen)
    for query in ("car", "automobile"):
        assert [each.text for each in search(query, "rare")] == ["old rusty blue car parked"]
        assert [each.tags for each in search(query, "odd")] == [["odd"]] * 5


def test_two_nodes_share_the_index_and_embed_nothing_twice(start_server, embedder):
    url = fresh_url()
    first, second = (start_server(config=embedder.config, db=url) for _ in range(2))
    agent = agent_with(first, [f"line {n}" for n in range(300)], embedding="lab/embed-a")
    assert best(second, agent, "line 299", search_mode="fts") == ["line 299"]
    if first.http.get("/v1/search/status").json()["vectors"]:
        caught_up(first)
        assert sorted(text for _, text in embedder.seen if "line" in text) == sorted(f"line {n}" for n in range(300))
