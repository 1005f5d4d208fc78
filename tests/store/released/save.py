"""Saves a store that holds one of most things, with what the API said of it, for `test_released.py`.

    python -m tests.store.released.save [SRC]

Run it at each release that adds a migration. SRC is the `src` folder of a release other than the one installed.
"""

import gzip
import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import apsw

from tests.support.scripted_model import ScriptedModel
from tests.support.server import MODEL, Server
from tests.support.waiting import wait_for

SECRET_TOOL = 'def reveal() -> str:\n    """Reads a secret."""\n    import os\n    return os.environ["WORD"]\n'


def fill(server):
    """Returns the paths to record, and the ids that the test goes on with."""
    client, http = server.client, server.http

    def post(path, **body):
        return http.post(path, json=body).raise_for_status().json()

    def new_agent(name, **fields):
        return post("/v1/agents/", name=name, model=MODEL, **fields)["id"]

    tool = client.tools.create(source_code=SECRET_TOOL, default_requires_approval=True)
    blocks = [{"label": "human", "value": "Name: Åda."}]
    talker = new_agent("talker", memory_blocks=blocks, tools=["memory_insert"], tags=["old"], enable_sleeptime=True)
    waiter, busy = new_agent("waiter", tool_ids=[tool.id], secrets={"WORD": "juniper"}), new_agent("busy")
    folder = client.folders.create(name="papers")
    client.folders.files.upload(folder.id, file=("hive.txt", b"Inspect the hive in May."))
    wait_for(lambda: next(iter(client.folders.files.list(folder.id))).processing_status == "completed")
    client.agents.folders.attach(folder.id, agent_id=talker)
    client.agents.passages.create(talker, text="The queen is marked blue.", tags=["bees"])
    client.agents.messages.create(talker, input='CALL memory_insert {"label": "human", "new_string": "Keeps bees."}')
    side = client.conversations.create(agent_id=talker).id
    list(client.conversations.messages.create(side, input="A word on marmalade.", stream_tokens=True))
    client.agents.messages.create(waiter, input="CALL reveal")
    post("/v1/schedules", name="far", agent=talker, message="Wake up.", at="2999-01-01T00:00:00Z")
    post("/v1/identities/", identifier_key="ada", name="Ada", identity_type="user", agent_ids=[talker])
    key = post("/v1/keys/", name="reader", rights="read")["key"]
    runs = [post(f"/v1/agents/{busy}/messages/async", input=text)["id"] for text in ("WAIT old\nSAY one", "SAY two")]
    parts = ("", "/messages", "/core-memory/blocks", "/archival-memory", "/files")
    paths = [f"/v1/agents/{agent}{part}" for agent in (talker, waiter) for part in parts]
    paths += [f"/v1/{kind}/?agent_id={talker}" for kind in ("runs", "steps", "conversations")]
    paths += [f"/v1/conversations/{side}/messages", f"/v1/tools/{tool.id}", f"/v1/folders/{folder.id}/files"]
    paths += ["/v1/schedules", "/v1/identities/", "/v1/keys/", "/v1/groups/"]
    return paths, {"talker": talker, "waiter": waiter, "unfinished": runs, "key": key}


def main(source=None):
    with tempfile.TemporaryDirectory() as home, ScriptedModel() as model:
        env = {"PYTHONPATH": source, "SCRUBJAY_API_KEY": "admin"}
        with Server(home, model.url, db=f"{home}/scrubjay.db", env=env) as server:
            paths, known = fill(server)
            answers = {path: server.http.get(path).raise_for_status().json() for path in paths}
        with closing(apsw.Connection(server.db)) as killed:
            killed.execute("VACUUM INTO ?", (f"{home}/whole.db",))
            version = killed.execute("SELECT max(name) FROM scrubjay_migrations").get[:4]
        said = json.dumps(known | {"answers": answers}).replace(model.url, "{model}").encode()
        for suffix, content in {"db": Path(home, "whole.db").read_bytes(), "json": said}.items():
            Path(__file__).with_name(f"{version}.{suffix}.gz").write_bytes(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
