"""What a release stored opens whole, and goes on where it was killed. `released/save.py` makes the files."""

import gzip
import json
from pathlib import Path

import pytest

from tests.support.waiting import wait_for

RELEASED = Path(__file__).with_name("released")
DERIVED = {"description", "json_schema"}  # of built-in tools, which a release may reword


def as_in(old, new):
    """`new` without the fields that `old` doesn't have."""
    if isinstance(old, dict) and isinstance(new, dict):
        reworded = DERIVED if str(old.get("tool_type")).startswith("letta_") else ()
        if old.get("embedding_config", {}) is None and "agent_type" in old:  # it now describes the local embedder
            assert new["embedding_config"]["handle"] == "local/all-MiniLM-L6-v2"
            new = new | {"embedding_config": None}
        return {key: old[key] if key in reworded else as_in(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [as_in(*pair) for pair in zip(old, new, strict=True)]
    return new


@pytest.mark.parametrize("version", sorted(path.name[:4] for path in RELEASED.glob("*.db.gz")))
def test_a_released_store_opens_whole(version, tmp_path, start_server, model):
    store, said = (gzip.decompress((RELEASED / f"{version}.{kind}.gz").read_bytes()) for kind in ("db", "json"))
    (tmp_path / "old.db").write_bytes(store)
    known = json.loads(said.decode().replace("{model}", model.url))
    server = start_server(db=tmp_path / "old.db", config="[server]\nevent_retention_seconds = 1e9")
    client, http = server.client, server.http

    for path, old in known["answers"].items():
        assert as_in(old, http.get(path).json()) == old, path

    runs = known["answers"][f"/v1/runs/?agent_id={known['talker']}"]
    (streamed,) = [run for run in runs if run["conversation_id"]]
    pieces = [e for e in client.runs.messages.stream(streamed["id"]) if e.message_type == "assistant_message"]
    assert "".join(piece.content for piece in pieces) == "echo: A word on marmalade."

    model.release("old")
    wait_for(lambda: client.runs.retrieve(known["unfinished"][-1]).status == "completed")
    replies = [list(client.runs.messages.list(run, order="asc"))[-1].content for run in known["unfinished"]]
    assert replies == ["one", "two"]
    call = http.get(f"/v1/agents/{known['waiter']}").json()["pending_approval"]["tool_call"]["tool_call_id"]
    approval = {"type": "approval", "approvals": [{"tool_call_id": call, "approve": True}]}
    assert client.agents.messages.create(known["waiter"], messages=[approval]).messages[-1].content == "done: juniper"
    assert "queen" in client.agents.passages.search(known["talker"], query="queen").results[0].content
    assert http.post("/v1/agents/", json={}, headers={"authorization": f"Bearer {known['key']}"}).status_code == 403
