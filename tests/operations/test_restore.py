"""A restore revives no revoked access, and repeats nothing that acts on the world."""

import asyncio
import gzip
import json
import subprocess
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import apsw
import pytest

from tests.support import platforms
from tests.support.histories import TOUCH, assert_calls_are_paired, history, touches
from tests.support.postgres import fresh_url, migrated_url, programs
from tests.support.server import MODEL, Server
from tests.support.waiting import until, wait_for

RELEASED = Path(__file__).parents[1] / "store" / "released"
ENV = {"SCRUBJAY_API_KEY": "k" * 32, "BOT": platforms.Telegram.token}
JAY = f'[agents.jay]\nmodel = "{MODEL}"\n'
WARNING = "may work again"


class Site:
    """A server, backed up and restored as the manual says for its database."""

    def __init__(self, server, folder):
        self.server, self.folder, self.on_postgres = server, folder, "://" in server.db

    def post(self, path, **body):
        return self.server.http.post(f"/v1{path}", json=body).raise_for_status().json()

    def get(self, path, **query):
        return self.server.http.get(f"/v1{path}", params=query).raise_for_status().json()

    def delete(self, path):
        self.server.http.delete(f"/v1{path}").raise_for_status()

    def say(self, agent, text):
        return self.post(f"/agents/{agent}/messages", input=text)["messages"][-1]

    def admits(self, secret, agent):
        headers = {"authorization": f"Bearer {secret}", "origin": "https://app.test"} if secret[2] == "t" else None
        reply = self.server.http.get(f"/v1/agents/{agent}", headers=headers or {"authorization": f"Bearer {secret}"})
        assert reply.status_code in (200, 401, 403, 404), reply.text
        return reply.status_code in (200, 404)

    def back_up(self, name="backup"):
        if self.on_postgres:
            subprocess.run([programs() / "pg_dump", "-Fc", "-f", self.folder / name, self.server.db], check=True)
        else:
            assert (done := self.server.run("backup", self.folder / name)).returncode == 0, done.stderr

    def restore(self, name="backup", *, lost=False):
        """Returns what the command said. With `lost`, the store that was in use is gone."""
        server = self.server
        server.kill()
        if self.on_postgres:
            old, server.db = server.db, fresh_url()
            subprocess.run([programs() / "pg_restore", "-d", server.db, self.folder / name], check=True)
            done = server.run("db", "reconcile", server.db, *([] if lost else ["--replaces", old]))
        else:
            for path in server.home.glob("scrubjay.db*") if lost else ():
                path.unlink()
            done = server.run("db", "restore", self.folder / name)
        assert done.returncode == 0, done.stderr
        server.start()
        return done.stderr


@pytest.fixture(params=["sqlite", "postgres"])
def new_site(request, tmp_path, model):
    servers = []

    def start(config=JAY):
        db = migrated_url() if request.param == "postgres" else tmp_path / "home/scrubjay.db"
        servers.append(Server(tmp_path / "home", model.url, config=config, db=db, env=ENV).start())
        return Site(servers[-1], tmp_path)

    yield start
    for server in servers:
        server.kill()


on_sqlite = pytest.mark.parametrize("new_site", ["sqlite"], indirect=True)


def test_revoked_keys_and_deleted_tokens_stay_so(new_site):
    site = new_site()
    agent = site.post("/agents/", model=MODEL)["id"]
    policy = [{"id": agent, "type": "agent", "access": ["read_agent"]}]
    site.back_up("early")
    keys = [site.post("/keys/", name=name, project=name)["key"] for name in ("default", "acme", "other")]
    tokens = [site.post("/client-side-access-tokens", hostname="https://app.test", policy=policy) for _ in range(2)]
    secrets = [*keys, *(token["token"] for token in tokens)]
    site.back_up()
    assert all(site.admits(secret, agent) for secret in secrets)
    assert site.server.run("keys", "revoke", "acme").returncode == 0
    site.delete(f"/client-side-access-tokens/{tokens[0]['id']}")

    said = site.restore()
    assert "Keys revoked: 1" in said and "Access tokens deleted: 1" in said and WARNING not in said
    assert [site.admits(secret, agent) for secret in secrets] == [True, False, True, False, True]
    site.restore("early")  # which never had the key, and must hand its revocation on
    site.restore()
    assert [site.admits(key, agent) for key in keys] == [True, False, True]


async def test_a_revoked_pairing_stays_so_and_an_update_is_not_answered_twice(new_site):
    async with platforms.Telegram() as telegram:
        channel = f'[channels.telegram]\ntoken_env = "BOT"\nbase_url = "{telegram.url}"\n'
        site = await asyncio.to_thread(new_site, JAY + channel)
        for sender in (telegram.ada, telegram.bob):
            await telegram.say(sender, "Hello")
        await telegram.heard(2)
        ada, bob = (site.post("/pairings/approve", code=p["code"]) for p in site.get("/pairings", order="asc"))
        await telegram.heard(4)
        await asyncio.to_thread(site.back_up)
        update = await telegram.say(bob["sender_id"], "SAY once")
        await telegram.heard(5)
        site.delete(f"/pairings/{ada['id']}")

        assert "Pairings revoked: 1" in await asyncio.to_thread(site.restore)
        assert [pairing["id"] for pairing in site.get("/pairings")] == [bob["id"]]
        await telegram.repeat(update)
        await telegram.say(bob["sender_id"], "SAY still here")
        await telegram.say(ada["sender_id"], "SAY let in")
        later = sorted((await telegram.heard(7))[5:])
        assert "pairing code" in later[0] and later[1:] == ["still here"]


@pytest.mark.parametrize("lost", [False, True], ids=["replaced", "lost"])
def test_unfinished_runs_and_answered_approvals_come_back_cancelled(new_site, model, lost):
    site = new_site()
    touch = site.post("/tools/", source_code=TOUCH.format(name="touch", url=model.url))["id"]
    gated = site.post("/tools/", source_code=TOUCH.format(name="pay", url=model.url), default_requires_approval=True)
    agents = [site.post("/agents/", model=MODEL, tool_ids=[touch, gated["id"]])["id"] for _ in range(4)]
    thinking, calling, answered, waiting = agents
    scripts = [
        (thinking, 'WAIT go\nCALL touch {"mark": "thinking"}'),
        (calling, 'CALL touch {"mark": "calling", "gate": "go"}\nCALL touch {"mark": "next"}'),
        (calling, 'CALL touch {"mark": "queued"}'),
    ]
    runs = [site.post(f"/agents/{agent}/messages/async", input=text)["id"] for agent, text in scripts]
    calls = {a: site.say(a, f'CALL pay {{"mark": "{a}"}}')["tool_call"]["tool_call_id"] for a in (answered, waiting)}

    def approve(agent):
        answer = {"type": "approval", "approvals": [{"tool_call_id": calls[agent], "approve": True}]}
        site.server.http.post(f"/v1/agents/{agent}/messages", json={"messages": [answer]})

    wait_for(lambda: touches(model)["calling"])
    site.back_up()
    model.release("go")
    approve(answered)
    wait_for(lambda: all(site.get(f"/runs/{run}")["status"] == "completed" for run in runs))
    once = touches(model)

    said = site.restore(lost=lost)
    assert f"Runs cancelled: {4 + lost}" in said and (WARNING in said) == lost
    assert [site.get(f"/runs/{run}")["status"] for run in runs] == ["cancelled"] * 3
    told = str(history(site.server.http, answered))
    assert "outcome is unknown" in told and "did not run" not in told
    approve(answered)
    approve(waiting)
    for agent in agents:
        assert site.say(agent, "SAY usable")["content"] == "usable"
        assert_calls_are_paired(history(site.server.http, agent))
    assert touches(model) == once | ({} if lost else {waiting: 1}) and set(once.values()) == {1}


@pytest.mark.parametrize("lost", [False, True], ids=["replaced", "lost"])
async def test_deliveries_and_jobs_are_not_repeated(new_site, model, lost):
    async with platforms.Telegram() as telegram:
        channel = f'[channels.telegram]\ntoken_env = "BOT"\nbase_url = "{telegram.url}"\nallow_from = [41]\n'
        site = await asyncio.to_thread(new_site, JAY + channel)

        def add(name, **job):
            delivery = {"channel": "telegram", "to": name}
            return site.post("/schedules", **{"name": name, "message": f"SAY {name}", "delivery": delivery, **job})

        far = "2999-01-01T00:00:00Z"
        telegram.plan += [(429, 1)] * 10_000
        pending, running, moved_up = add("1", at=far), add("2", at=far, message="WAIT job\nSAY 2"), add("3", at=far)
        future = add("4", at=far)
        for job in (pending, running):
            site.server.http.patch(f"/v1/schedules/{job['id']}", json={"at": datetime.now(UTC).isoformat()})
        await until(lambda: telegram.tries and len(site.get("/schedule-runs")) == 2)
        soon = (datetime.now(UTC) + timedelta(seconds=4)).isoformat()
        add("5", at=soon)
        agent = site.get("/agents/")[0]["id"]
        site.say(agent, f'CALL set_reminder {{"message": "SAY reminded", "at": "{soon}"}}')
        await asyncio.to_thread(site.back_up)
        telegram.plan.clear()
        model.release("job")
        site.server.http.patch(f"/v1/schedules/{moved_up['id']}", json={"at": datetime.now(UTC).isoformat()})
        await until(lambda: [job["id"] for job in site.get("/schedules") if not job["done_at"]] == [future["id"]])
        assert sorted(telegram.texts) == ["1", "2", "3", "5"]

        await asyncio.to_thread(site.restore, lost=lost)
        asked = len(model.requests)
        add("6", at=datetime.now(UTC).isoformat())
        await until(lambda: "6" in telegram.texts and all(line["ended_at"] for line in site.get("/schedule-runs")))
        assert (sorted(telegram.texts), len(model.requests)) == (["1", "2", "3", "5", "6"], asked + 1)
        assert site.get("/deliveries", order="asc")[0]["status"] == ("unknown" if lost else "delivered")
        planned = {job["name"] for job in site.get("/schedules") if job["next_run_at"]}
        assert planned == ({"3", "4"} if lost else {"4"})


async def test_a_delivery_that_never_left_is_still_sent(new_site):
    async with platforms.Telegram() as telegram:
        channel = f'[channels.telegram]\ntoken_env = "BOT"\nbase_url = "{telegram.url}"\nallow_from = [41]\n'
        site = await asyncio.to_thread(new_site, JAY + channel)
        telegram.plan += [(429, 1)] * 10_000
        await telegram.say(telegram.ada, "SAY late")
        await until(lambda: telegram.tries)
        await asyncio.to_thread(site.back_up)
        await asyncio.to_thread(site.server.stop)
        telegram.plan.clear()
        await asyncio.to_thread(site.restore)
        assert await telegram.heard(1) == ["late"]


def test_an_event_that_a_heartbeat_has_taken_is_not_told_again(new_site, model):
    site = new_site(JAY + 'heartbeat = { every = "7d" }\n')
    event = {"message": "The parcel came.", "every": "7d", "session": "main", "wake_mode": "next-heartbeat"}
    site.post("/schedules", name="event", **event)

    def beat():
        model.reset()
        line = site.post("/schedules/heartbeat:jay/run")
        wait_for(lambda: site.get(f"/schedule-runs/{line['id']}")["ended_at"])
        return str(model.requests[-1]["messages"])

    site.post("/schedules/event/run")
    site.back_up()
    assert "The parcel came." in beat()
    assert "Heartbeat events dropped: 1" in site.restore()
    assert "[Event]" not in beat()


@on_sqlite
@pytest.mark.parametrize("fault", ["garbage", "another store", "keys", "outbox"])
def test_what_the_replaced_store_cannot_tell_is_said(new_site, fault, start_server):
    site = new_site()
    key, store = site.post("/keys/", name="old")["key"], Path(site.server.db)
    site.back_up()
    site.delete("/keys/old")
    site.server.stop()
    if fault == "garbage":
        store.write_bytes(b"\xff" * 8192)
    elif fault == "another store":
        (other := start_server(db=site.folder / "other.db")).stop()
        Path(other.db).replace(store)
    else:
        with closing(apsw.Connection(str(store))) as db:
            table, size = "api_keys" if fault == "keys" else fault, db.pragma("page_size")
            page = db.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", (table,)).get
        with store.open("r+b") as file:
            file.seek((page - 1) * size)
            file.write(b"\xff" * size)
    before = store.read_bytes()

    said = site.restore()
    assert ("not the store that the backup" if fault == "another store" else "too damaged to read") in said
    assert (WARNING in said) == site.admits(key, "agent-0") == (fault != "outbox")
    assert min(site.server.home.glob("scrubjay.db.replaced-*")).read_bytes() == before


@pytest.mark.parametrize("new_site", ["postgres"], indirect=True)
def test_reconcile_refuses_a_database_in_use_and_a_wrong_address(new_site):
    server, idle = new_site().server, fresh_url()
    for args, cause in {
        (server.db,): "Stop it",
        (idle, "--replaces", idle): "not the restored one",
        (idle, "--replaces", fresh_url()): "not a Scrubjay store",
        ("file.db",): "postgresql://",
    }.items():
        done = server.run("db", "reconcile", *args)
        assert done.returncode and cause in done.stderr and "Traceback" not in done.stderr, (args, done.stderr)


@pytest.mark.parametrize("version", ["0009", "0011"])
def test_a_backup_of_a_released_format_restores_over_a_store_of_that_format(version, tmp_path, model):
    store, said = (gzip.decompress((RELEASED / f"{version}.{kind}.gz").read_bytes()) for kind in ("db", "json"))
    known = json.loads(said)
    server = Server(tmp_path / "home", model.url, db=tmp_path / "home/scrubjay.db", env=ENV)
    for path in (tmp_path / "old.db", Path(server.db)):
        path.write_bytes(store)
    with closing(apsw.Connection(server.db)) as db:
        db.execute("UPDATE api_keys SET revoked = 1, data = json_set(data, '$.revoked_at', '2026-01-01T00:00:00Z')")
    done = server.run("db", "restore", tmp_path / "old.db")
    assert done.returncode == 0 and "holds no workspaces" in done.stderr, done.stderr
    assert (tmp_path / "old.db").read_bytes() == store
    with server:
        site = Site(server, tmp_path)
        runs = [site.get(f"/runs/{run}") for run in known["unfinished"]]
        assert [run["status"] for run in runs] == ["cancelled", "cancelled"]
        assert site.say(runs[0]["agent_id"], "SAY usable")["content"] == "usable"
        assert site.get(f"/agents/{known['waiter']}")["pending_approval"]
        assert not site.admits(known["key"], known["talker"])
