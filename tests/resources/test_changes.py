"""The stream of changes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.changes import ADMIN_KINDS, KINDS, MAX_OF_A_KIND, Change, ChangeSet
from scrubjay.store.changes import statements
from tests.support.changes import ACCEPT, listening
from tests.support.server import MODEL, Server


@pytest.fixture(scope="module")
def keyed(tmp_path_factory, model_server):
    with Server(tmp_path_factory.mktemp("home"), model_server.url, env={"SCRUBJAY_API_KEY": "admin-key"}) as server:
        yield server


def make_agent(http, **headers):
    body = {"model": MODEL, "memory_blocks": [{"label": "human", "value": "canary"}]}
    return http.post("/v1/agents/", json=body, headers=headers).raise_for_status().json()["id"]


def test_it_names_what_changed_and_never_the_content(keyed):
    def did(method, path, **body):
        return keyed.http.request(method, f"/v1{path}", json=body or None).raise_for_status().json()

    def kinds(changes):
        return {change["kind"] for change in changes}

    with listening(keyed.http) as stream:
        assert stream.first == [{"kind": kind} for kind in KINDS]
        agent = make_agent(keyed.http)
        assert "blocks" in kinds(stream.until(kind="agents", action="created", id=agent))
        run = did("POST", f"/agents/{agent}/messages", input="canary", user_id="ada")["usage"]["run_ids"][0]
        turn = stream.until(kind="runs", action="updated", id=run)
        assert {"messages", "conversations", "usage", "users"} <= kinds(turn)
        assert {change.get("action") for change in turn if change["kind"] == "messages"} == {"created"}
        did("POST", f"/agents/{agent}/archival-memory", text="canary")
        stream.until(kind="passages", action="created")
        did("DELETE", "/users/ada")
        assert {"messages", "facts", "blocks"} <= kinds(stream.until(kind="users"))
        turn = did("POST", f"/agents/{agent}/messages", input="canary")
        stream.until(kind="runs", action="updated", id=turn["usage"]["run_ids"][0])
        for removal in (
            lambda: did("PATCH", f"/agents/{agent}/reset-messages"),
            lambda: did("POST", "/forget", id=turn["messages"][0]["id"]),
        ):
            removal()
            assert any(c["kind"] == "messages" and c.get("action") != "created" for c in stream.until(kind="messages"))
        did("POST", "/config/reload")
        stream.until(kind="config")
    assert "canary" not in json.dumps(stream.heard)


def test_it_keeps_to_the_project_and_ends_with_the_key(keyed):
    key = keyed.http.post("/v1/keys/", json={"name": "watcher", "project": "north", "rights": "read"}).json()
    bearer = {"authorization": f"Bearer {key['key']}"}
    with listening(keyed.http, **bearer) as stream:
        assert {change["kind"] for change in stream.first} == set(KINDS) - ADMIN_KINDS
        foreign, own = make_agent(keyed.http), make_agent(keyed.http, **{"x-scrubjay-project": "north"})
        assert foreign not in json.dumps(stream.until(id=own))
        keyed.http.delete(f"/v1/keys/{key['id']}").raise_for_status()
        assert own not in json.dumps(list(stream.events))
    assert keyed.http.get("/v1/changes", headers=ACCEPT | bearer).status_code == 401


def test_it_is_refused_to_tokens_and_to_clients_that_expect_an_end(keyed):
    policy = [{"id": make_agent(keyed.http), "type": "agent", "access": ["read_messages", "read_agent"]}]
    token = keyed.http.post("/v1/client-side-access-tokens", json={"hostname": "https://a.test", "policy": policy})
    bearer = {"authorization": f"Bearer {token.json()['token']}"}
    assert keyed.http.get("/v1/changes", headers=ACCEPT | bearer).status_code == 403
    assert "Accept: text/event-stream" in keyed.http.get("/v1/changes").json()["detail"]


def test_it_does_not_hold_up_a_server_that_stops(start_server):
    server = start_server()
    with listening(server.http) as stream:
        assert server.stop() == 0
        assert not any(stream.events)  # a stream that was cut off would raise


async def test_only_commits_are_told_and_every_watched_table_exists(start_runtime):
    node = await start_runtime()
    for table in {*statements.RECORDS, *statements.AFFECTED, *statements.CASCADES}:
        await node.store.rows(f"SELECT 1 FROM {table} LIMIT 1")

    async def add_folder(tx, id):
        query = "INSERT INTO folders (id, project, created_at, name, data) VALUES (?, ?, ?, ?, ?)"
        await tx.rows(query, id, tx.project, 0, id, "{}")
        if id == "undone":
            raise ValueError

    with node.db.changes.subscribe("default") as subscription:
        await subscription.take(60)
        with pytest.raises(ValueError):
            await node.store.write(lambda tx: add_folder(tx, "undone"))
        await node.store.write(lambda tx: add_folder(tx, "kept"))
        assert await subscription.take(60) == [Change("folders", "created", "kept")]


@pytest.mark.parametrize(
    ("query", "id"),
    [
        ("UPDATE files SET name = ?, data = ? WHERE id = ? AND project || '' = ?", "c"),
        ("UPDATE files SET name = ? WHERE id = ? OR folder_id = ?", None),
        ("DELETE FROM files WHERE folder_id IN (SELECT id FROM folders WHERE id = ?)", None),
        ("UPDATE files SET name = ?2 WHERE id = ?1", None),
    ],
)
def test_an_id_is_given_only_if_the_statement_leaves_no_doubt(query, id):
    journal = statements.Journal()
    journal.note("default", query, "abcd")
    assert next(journal.changes())[1].id == id


@given(st.lists(st.tuples(st.sampled_from(KINDS[:2]), st.integers(0, 3 * MAX_OF_A_KIND))))
def test_a_burst_stays_small_and_covers_every_change(bursts):
    changes = [Change(kind, "updated", str(n)) for kind, count in bursts for n in range(count)]
    gathered = ChangeSet()
    gathered.add(changes)
    told = set(gathered.take())
    assert len(told) <= 2 * MAX_OF_A_KIND and gathered.take() == []
    assert all(change in told or Change(change.kind, "updated") in told for change in changes)
