"""Export and erasure of a user, through a real server. Afterwards every file and table is searched."""

import json
import os
from urllib.parse import quote

import pytest

from scrubjay.store.erasure import users
from tests.gateway.conftest import telegram, world  # noqa: F401
from tests.support.postgres import fresh_url
from tests.support.remains import marker, tables_with
from tests.support.server import MODEL
from tests.support.waiting import until, wait_for

# ruff: noqa: F811

JAY = '[agents.jay]\ntools = { add = ["archival_memory_insert", "workspace_write"] }\n'
GROUP = "-100500"


def call(tool, **arguments):
    return f"CALL {tool} {json.dumps(arguments)}"


def remains(server, text):
    """The tables, and the files under the home folder, that hold the text."""
    files = {each for each in server.home.rglob("*") if each.is_file() and text.encode() in each.read_bytes()}
    return files | tables_with(server, text)


def path(user, rest=""):
    return f"/users/{quote(user, safe='')}{rest}"


class Site:
    def __init__(self, server):
        self.server = server
        self.jay = self.api("GET", "/agents/?name=jay")[0]["id"]

    def api(self, method, address, **body):
        response = self.server.http.request(method, f"/v1{address}", json=body or None)
        assert response.is_success, response.text
        return response.json()

    def say(self, user, text, to=None):
        to = to or self.jay
        kind = "agents" if to.startswith("agent-") else "conversations"
        reply = self.api("POST", f"/{kind}/{to}/messages", input=text, streaming=False, user_id=user)
        assert all(each.get("status") != "error" for each in reply["messages"]), reply
        wait_for(lambda: not self.api("GET", "/runs/active"))

    def plant(self, user, text):
        self.say(user, call("memory_insert", label="human", new_string=f"block {text}"))
        self.say(user, call("archival_memory_insert", content=f"passage {text}"))
        self.say(user, call("workspace_write", path="notes/a.md", content=f"file {text}"))
        self.say(user, call("set_reminder", message=f"reminder {text}", after="20m"))
        self.api("PATCH", path(user), name=f"Name {text}", timezone="europe/oslo")

    def totals(self):
        [interval] = self.api("GET", f"/runs/stats?agent_id={self.jay}&interval=86400&count=1")
        return interval["runs"], interval["prompt_tokens"], interval["completion_tokens"]


@pytest.fixture
def site(start_server):
    return Site(start_server(config=f"[telemetry]\nlog_requests = true\nlog_runs = true\n{JAY}"))


def test_export_has_everything_and_erasure_leaves_no_byte(site):
    name, secret, kept = marker(), marker(), marker()
    ada = f"a//{name}:é 🙂/export"
    site.plant("bo", kept)
    site.plant(ada, secret)
    isolated = site.api("POST", f"/conversations/?agent_id={site.jay}", user_id=ada, isolated_block_labels=["human"])
    site.say(ada, call("memory_insert", label="human", new_string=f"isolated {secret}"), isolated["id"])
    blocks = [{"label": "human", "value": ""}]
    specialist = site.api("POST", "/agents/", model=MODEL, memory_blocks=blocks)["id"]
    sleeper = site.api("POST", "/agents/", model=MODEL, memory_blocks=blocks, enable_sleeptime=True)["id"]
    site.api("PATCH", f"/agents/{sleeper}/sleeptime", sleeptime_agent_frequency=2)
    site.api("POST", f"/agents/{sleeper}/navigation", to=specialist, name="pass_on", emit_message="Hi.")
    for text in (
        secret,
        secret,
        call("pass_on"),
        call("memory_insert", label="human", new_string=f"desk {secret}"),
        "Hi",
    ):
        site.say(ada, text, sleeper)
    site.api("POST", "/identities/", identifier_key=ada, name=f"identity {secret}", identity_type="user")
    policy = [{"type": "agent", "id": site.jay, "access": ["read_messages"]}]
    site.api("POST", "/client-side-access-tokens", policy=policy, hostname="https://example.com", user_id=ada)

    exported = site.api("GET", path(ada, "/export"))
    shown = {key: json.dumps(value) for key, value in exported.items()}
    places = {"block": "blocks", "isolated": "blocks", "desk": "blocks", "passage": "passages", "file": "files"}
    for word, key in (places | {"reminder": "schedules", "identity": "identities", "Name": "name"}).items():
        assert f"{word} {secret}" in shown[key], word
    assert secret in shown["conversations"] and kept not in str(shown)
    assert len(exported["access_tokens"]) == 1 and "digest" not in shown["access_tokens"]

    before, totals = site.api("GET", path("bo", "/export")), site.totals()
    assert site.api("DELETE", path(ada)) == {"id": ada, "erased": True}
    assert not remains(site.server, secret) and not remains(site.server, name)
    assert site.api("GET", path("bo", "/export")) == before and site.totals() == totals
    assert [user["id"] for user in site.api("GET", "/users/")] == ["bo"]
    assert site.server.http.delete(f"/v1{path(ada)}").status_code == 404
    site.say(ada, "I am back")
    assert len(site.api("GET", path(ada, "/export"))["conversations"]) == 1


def test_a_running_turn_is_cancelled_and_writes_nothing(site, model):
    secret = marker()
    script = f"WAIT gate\n{call('memory_insert', label='human', new_string=secret)}"
    site.api("POST", f"/agents/{site.jay}/messages/async", input=script, user_id="ada")
    wait_for(lambda: model.requests)
    site.api("DELETE", path("ada"))
    model.release("gate")
    site.say("bo", "Hello")
    assert not remains(site.server, secret) and site.totals()[0] == 2


def test_listing_pages_by_id_and_bad_input_is_refused(site):
    http, ids = site.server.http, ["a", "a/b", "telegram:42", "Ωμέγα"]
    for id in ids:
        site.api("PATCH", path(id), timezone="asia/tokyo")
    first = site.api("GET", "/users/?order=asc&limit=2")
    assert [(user["id"], user["timezone"]) for user in first] == [("a", "Asia/Tokyo"), ("a/b", "Asia/Tokyo")]
    site.api("DELETE", path("a/b"))
    assert [user["id"] for user in site.api("GET", "/users/?order=asc&after=a%2Fb")] == ids[2:]
    for bad, cause in (("a%00", "NUL"), ("a%FF", "UTF-8"), ("a" * 201, "at most 200"), ("%20", "empty")):
        refused = http.delete(f"/v1/users/{bad}")
        assert refused.status_code == 422 and cause in refused.text
    assert "not a time zone" in http.patch("/v1/users/a", json={"timezone": "Mars"}).text
    for fields, status in (({"rights": "read"}, 403), ({"project": "other"}, 404)):
        key = site.api("POST", "/keys/", name=f"k{status}", **fields)["key"]
        assert http.delete("/v1/users/a", headers={"authorization": f"Bearer {key}"}).status_code == status
    assert site.api("GET", path("a"))["timezone"] == "Asia/Tokyo"


def test_the_command_asks_first(site):
    site.say("a/da", "I sail")
    run = site.server.run
    assert "a/da" in run("users", "list").stdout and "I sail" in run("users", "export", "a/da").stdout
    assert "--yes" in run("users", "erase", "a/da").stderr and site.api("GET", "/users/")
    assert run("users", "erase", "a/da", "--yes").returncode == 0 and not site.api("GET", "/users/")


@pytest.mark.skipif("SCRUBJAY_TEST_DB" in os.environ, reason="`db restore` is for a SQLite file")
def test_a_restore_erases_again_only_what_came_before_the_erasure(start_server, tmp_path):
    site, secret, later = Site(server := start_server(config=JAY)), marker(), marker()

    def restore(name):
        server.stop()
        assert (done := server.run("db", "restore", tmp_path / name)).returncode == 0, done.stderr
        server.start()

    site.plant("ada", secret)
    site.plant("bo", "stays")
    assert server.run("backup", tmp_path / "old").returncode == 0
    site.api("DELETE", path("ada"))
    site.plant("ada", later)
    assert server.run("backup", tmp_path / "new").returncode == 0
    for _ in range(2):
        restore("old")
        assert [user["id"] for user in site.api("GET", "/users/")] == ["bo"] and not remains(server, secret)
    restore("new")
    assert site.api("GET", path("ada", "/export"))["files"][0]["text"] == f"file {later}"


def test_users_move_to_postgres_whole(start_server, tmp_path):
    site = Site(server := start_server(config=JAY, db=tmp_path / "store.db"))
    site.plant("ada", secret := marker())
    before = site.api("GET", path("ada", "/export")) | {"files": []}
    server.stop()
    done = server.run("db", "copy", server.db, url := fresh_url())
    assert done.returncode == 0, done.stderr
    moved = Site(start_server(config=JAY, db=url))
    assert moved.api("GET", path("ada", "/export")) == before
    moved.api("DELETE", path("ada"))
    assert not remains(moved.server, secret)


async def test_a_large_erasure_that_was_interrupted_can_be_repeated(world, monkeypatch):
    node, secret = await world.start(""), marker()
    jay = (await node.get("/agents/"))[0]["id"]
    for _ in range(users.BATCH + 5):
        await node.call("POST", f"/agents/{jay}/messages", {"input": secret, "user_id": "ada"})
    with monkeypatch.context() as patch:
        patch.setattr(users, "delete_scope_batch", None)
        assert (await node.http.delete("/v1/users/ada")).status_code == 500
    await node.call("DELETE", "/users/ada")
    assert sum(interval["runs"] for interval in await node.get("/runs/stats")) == users.BATCH + 5
    assert not remains(world, secret) and not remains(world, "user:ada")


@pytest.mark.parametrize(
    ("session", "user"),
    [
        ("idle_minutes = 60", "telegram:987654321"),
        ('dm_scope = "main"', "telegram:987654321"),
        ('identity_links = { Zebedee = ["telegram:987654321"] }', "zebedee"),
    ],
)
async def test_a_person_in_chats_goes_with_their_pairing_and_their_lines_in_groups(world, telegram, session, user):
    keys = f'owner = [41]\ngroups = ["{GROUP}"]'
    node = await world.start(f"{world.channel(telegram, keys)}[session]\n{session}")
    sender, secret, kept = "987654321", marker(), marker()

    async def send(who, text, chat=None, mention=True):
        await telegram.say(who, text, chat, mention=bool(chat and mention))
        await until(lambda: not telegram.updates)
        await node.idle()

    await send(sender, "hello")
    await node.call("POST", "/pairings/approve", {"code": (await node.get("/pairings"))[0]["code"]})
    await send(sender, f"In private I say {secret} to you")
    await send(sender, f"In the group I say {secret} aloud", GROUP)
    await send(sender, f"Unanswered I say {secret} aloud", GROUP, mention=False)
    await send("41", f"The owner says {kept}\nSAY fine", GROUP)
    await send(sender, f"Last of all I say {secret} aloud", GROUP, mention=False)
    exported = await node.get(path(user, "/export"))
    assert "Unanswered" in str(exported["group_messages"]) and exported["waiting_lines"] and exported["pairings"]
    assert kept not in str(exported)

    await node.call("DELETE", path(user))
    (world.home / "scrubjay.toml").unlink()  # which may name them
    assert not remains(world, secret) | remains(world, sender) | remains(world, user)
    await send("41", "What now?", GROUP)
    assert kept in world.prompts[-1] and secret not in world.prompts[-1]


async def test_a_decision_stays_without_the_id_of_who_made_it(world, telegram):
    sender = "987654321"
    node = await world.start('tools = { ask = ["memory_insert"] }' + world.channel(telegram, f"owner = [{sender}]"))
    for text in (f"Note this.\n{call('memory_insert', label='human', new_string='Bees')}", "approve"):
        await telegram.say(sender, text)
        await until(lambda: not telegram.updates)
        await node.idle()
    exported = await node.get(path(f"telegram:{sender}", "/export"))
    assert exported["group_messages"][-1]["decided_by"]["id"] == f"telegram:{sender}"
    await node.call("DELETE", path(f"telegram:{sender}"))
    assert tables_with(world, '"decided_by":{"kind":"channel"}') == {"messages"}
    assert not tables_with(world, f"telegram:{sender}")
