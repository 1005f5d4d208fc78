"""After an upgrade each person goes on with their own history. `tests/store/released/save_chats.py` fills the store."""

import asyncio
import gzip
import importlib
import io
import itertools
import json
import re
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.store.released.save_chats import ADA, BOB, CY, GROUP, SOLE, TOKENS, ask, call, config, fill
from tests.support import platforms
from tests.support.server import Server, with_test_defaults
from tests.support.waiting import until

TESTS = Path(__file__).parents[1]
RELEASE = "b349159"
MARKER = re.compile(r"\b(?:owner|ada|bob|cy|group|sole|apart)(?:word|passage|block|earlier|fork|task|billing|pass)\b")
SEARCH = call("conversation_search", query="secret", limit=50) + call("archival_memory_search", query="secret")


@pytest.fixture
async def chats():
    async with platforms.Telegram() as telegram, platforms.Slack() as slack:
        yield telegram, slack


def saved_store(version, tmp_path, chats):
    db = tmp_path / "old.db"
    db.write_bytes(gzip.decompress((TESTS / f"store/released/chats/{version}.db.gz").read_bytes()))
    for platform in chats:
        platform.ids = itertools.count(5000)  # the store has seen the lower ones
    return db


async def postgres_store(tmp_path, chats, model):
    from tests.support.postgres import fresh_url

    source = subprocess.run(["git", "archive", RELEASE, "src"], cwd=TESTS.parent, capture_output=True)
    if source.returncode:
        pytest.skip(f"git doesn't have the released commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(source.stdout)) as archive:
        archive.extractall(tmp_path, filter="data")
    env = TOKENS | {"PYTHONPATH": str(tmp_path / "src")}
    released = Server(tmp_path / "old", model.url, db=fresh_url(), env=env)
    # That release refuses the [facts] table, which a test's server is given.
    (released.home / "scrubjay.toml").write_text(f"{config(*chats)}\n[search]\nlocal_embedder = false\n")
    with released:
        await fill(released, *chats, model)
    return released.db


async def finish_old_turn(telegram, model):
    model.release("upgrade")
    await until(lambda: "adaunfinished" in telegram.texts)
    assert telegram.posts[-1].chat == ADA


def markers(model):
    """Those in all that the model was sent since the last look."""
    found = set(MARKER.findall(json.dumps(model.requests).replace("\\n", " ")))
    model.reset()
    return found


@pytest.mark.parametrize("store", ["0009", "0011", "postgres"])
async def test_each_person_goes_on_with_their_own_history(store, tmp_path, chats, model, start_server):
    telegram, slack = chats
    db = await postgres_store(tmp_path, chats, model) if store == "postgres" else saved_store(store, tmp_path, chats)
    server = start_server(db=db, config=config(*chats), env=TOKENS)
    client, http = server.client, server.http
    jay, shop = (next(iter(client.agents.list(name=name))).id for name in ("jay", "shop"))
    await finish_old_turn(telegram, model)

    def passages(agent, **user):
        found = http.get(f"/v1/agents/{agent}/archival-memory/search", params={"query": "secret", **user}).json()
        return {result["content"].removeprefix("A secret: ") for result in found["results"]}

    for user, own in ((f"telegram:{ADA}", "ada"), (f"telegram:{BOB}", "bob"), ("cy", "cy")):
        await until(lambda user=user, own=own: passages(jay, user_id=user) == {f"{own}passage"})
    await until(lambda: passages(jay) == {"ownerpassage", "solepassage", "unsigned"})
    await until(lambda: passages(shop, user_id="anybody") == {"openinghours"})

    blocks = {block["label"]: block["scope"] for block in http.get(f"/v1/agents/{jay}/core-memory/blocks").json()}
    assert blocks == {"persona": "agent", "rules": "agent", "human": "user", "notes": "user", "diary": "user"}
    owners = {(each["sender_id"], each["owner"]) for each in http.get("/v1/pairings").json()}
    assert owners == {(ADA, False), (BOB, False), (SOLE, True)}
    assert [id for channel in http.get("/v1/channels").json() for id in channel["owner"]] == [SOLE]

    # The group waits for an approval that only the owner can give now.
    (waiting,) = http.get("/v1/approvals").json()
    assert "list_reminders" in str(waiting)
    model.reset()
    await ask(telegram, ADA, "approve", GROUP)
    assert http.get("/v1/approvals").json() == [waiting]
    denial = {"type": "approval", "approval_request_id": waiting["id"], "approve": False}
    list(client.conversations.messages.create(waiting["conversation_id"], messages=[denial]))
    await until(lambda: not http.get("/v1/runs/active").json())
    client.agents.update(jay, enable_sleeptime=False)

    for platform, sender, chat, own in (
        (telegram, ADA, None, {"adaword", "adapassage", "adaearlier", "adafork"}),
        (telegram, BOB, None, {"bobword", "bobpassage", "bobtask", "bobpass"}),
        (telegram, CY, None, {"cyword", "cypassage", "cybilling"}),
        (telegram, BOB, GROUP, {"groupword", "grouppassage", "groupearlier"}),
        (slack, SOLE, None, {"soleword", "solepassage", "ownerword", "ownerpassage", "ownerblock"}),
    ):
        model.reset()
        await until(lambda: not http.get("/v1/deliveries", params={"status": "pending"}).json())
        assert await ask(platform, sender, f"Look.{SEARCH}\nSAY Found.", chat) == "Found."
        assert ("diary" in json.dumps(model.requests[0]["messages"][0])) == (sender == SOLE)
        assert markers(model) == own

    for name, platform, chat in (("ada", telegram, ADA), ("group", telegram, GROUP), ("sole", slack, f"D{SOLE}")):
        reminder = next(each for each in http.get("/v1/schedules").json() if f"{name}reminder" in str(each))
        count = len(platform.posts) + 1
        http.post(f"/v1/schedules/{reminder['id']}/run").raise_for_status()
        assert (await platform.heard(count))[-1] == f"{name}reminder"
        assert platform.posts[-1].chat == chat
        seen = markers(model)
        assert f"{name}word" in seen
        assert all(marker.startswith((name, "owner") if name == "sole" else name) for marker in seen)

    # The owner's next sleep-time pass reads neither Bob's unread turns nor the transcript of his earlier ones.
    client.agents.update(jay, enable_sleeptime=True)
    for _ in range(5):
        client.agents.messages.create(jay, input="SAY Hello.")
    await until(lambda: any("<transcript>" in json.dumps(request) for request in model.requests))
    assert not {marker for marker in markers(model) if not marker.startswith(("owner", "sole"))}


@pytest.mark.parametrize("store", ["0011", "postgres"])
async def test_whoever_is_named_as_the_owner_gets_their_chat_back(store, tmp_path, chats, model, start_server):
    telegram, _ = chats
    db = await postgres_store(tmp_path, chats, model) if store == "postgres" else saved_store(store, tmp_path, chats)
    server = start_server(db=db, config=config(*chats), env=TOKENS)
    await finish_old_turn(telegram, model)
    await until(lambda: not server.http.get("/v1/deliveries", params={"status": "pending"}).json())
    (server.home / "scrubjay.toml").write_text(with_test_defaults(config(*chats, f'owner = ["{ADA}"]')))
    await asyncio.to_thread(server.restart)

    model.reset()
    await ask(telegram, ADA, f"{SEARCH}\nSAY Found.")
    assert "adaword" in json.dumps(model.requests[0])
    found = markers(model)
    assert found >= {"adapassage", "adaearlier", "adafork", "ownerword", "ownerblock"}
    assert all(marker.startswith(("ada", "owner", "sole")) for marker in found)

    reminder = next(each for each in server.http.get("/v1/schedules").json() if "adareminder" in str(each))
    server.http.post(f"/v1/schedules/{reminder['id']}/run").raise_for_status()
    await until(lambda: "adareminder" in telegram.texts[-1:])
    assert markers(model) >= {"adaword", "ownerblock"}
    await ask(telegram, BOB, f"{SEARCH}\nSAY Found.")
    assert all(marker.startswith("bob") for marker in markers(model))


@pytest.mark.parametrize(
    ("key", "platform", "senders", "audience"),
    [
        ("slack:direct:u42", "slack", [("slack", "U42")], "user:slack:U42"),
        ("slack:work:direct:u42", "slack", [("work", "U42")], "user:slack:U42"),
        ("direct:42", "discord", [("discord", "42")], "user:discord:42"),
        ("direct:bob", None, [("slack", "U42"), ("telegram", "42")], "user:bob"),
        ("direct:42", None, [("discord", "42"), ("telegram", "42")], ""),  # two people shared it
        ("direct:ada", None, [("slack", "U41"), ("telegram", "41")], ""),  # the owner, under a linked name
        ("telegram:direct:42", None, [], ""),  # nobody wrote in it
        ("slack:channel:c500:thread:17.1", "slack", [("slack", "U42")], "group:slack:channel:c500"),
    ],
)
def test_every_form_of_session_key_gets_its_audience(key, platform, senders, audience):
    migration = importlib.import_module("scrubjay.store.migrations.0029_users")
    assert migration._chat_audience(key, platform, set(senders), migration.Chats({("telegram", "41")})) == audience
