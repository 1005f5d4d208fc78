"""Who the owner is in a chat, and what reaches whom."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st
from msgspec.structs import replace

from scrubjay.config.file import Config
from scrubjay.domain.errors import ConfigError
from scrubjay.domain.records import now
from scrubjay.domain.runs import Sender
from scrubjay.gateway.channels import routing
from scrubjay.gateway.channels.adapter import Inbound
from scrubjay.gateway.settings import read_settings
from scrubjay.store import scopes
from tests.gateway.conftest import platform, telegram, world  # noqa: F401
from tests.support.waiting import until

# ruff: noqa: F811

ASKING = 'tools = { ask = ["memory_insert"] }'
REMEMBER = 'Note this.\nCALL memory_insert {"label": "human", "new_string": "Keeps bees"}'
GROUP = "-100500"
HOUSEHOLD = f'owner = [41]\nallow_from = [42, 43]\ngroups = ["{GROUP}"]'
MAIN = '[session]\ndm_scope = "main"'


async def send(node, telegram, sender, text, chat=None, *, mention=True, wait=True):
    """Returns what was posted in answer, by chat."""
    before = len(telegram.posts)
    await telegram.say(sender, text, chat, mention=bool(chat and mention))
    await until(lambda: not telegram.updates)
    if wait:
        await node.idle()
    return by_chat(telegram.posts[before:])


def by_chat(posts):
    return {post.chat: "\n".join(each.text for each in posts if each.chat == post.chat) for post in posts}


async def pair(node, telegram, sender, **more):
    code = re.search(r"code is (\w+),", (await send(node, telegram, sender, "hello"))[sender])[1]
    pairing = await node.call("POST", "/pairings/approve", {"code": code, **more})
    await node.idle()
    return pairing


def remind(text, **when):
    return "Please.\nCALL set_reminder " + json.dumps({"message": text, **(when or {"after": "20m"})})


async def test_the_owner_a_user_and_a_group_each_have_their_own_memory(world, telegram):
    node = await world.start(world.channel(telegram, HOUSEHOLD))
    await send(node, telegram, "41", REMEMBER)
    for sender, chat in (("42", None), ("41", GROUP)):
        await send(node, telegram, sender, "hello", chat)
        assert "Keeps bees" not in json.dumps(world.model.requests[-1])
    terminal = await node.runtime.build_run_context("jay")
    await node.runtime.run_agent_turn(terminal, "hello")
    assert "Keeps bees" in json.dumps(world.model.requests[-1])
    rows = await node.runtime.store.rows("SELECT audience FROM conversations WHERE session_key IS NOT NULL")
    assert sorted(row[0] for row in rows) == ["", f"group:telegram:group:{GROUP}", "user:telegram:42"]


async def test_a_display_name_fills_only_an_empty_name(world, telegram):
    links = '[session]\nidentity_links = { Bob = ["telegram:42"] }'
    node = await world.start(world.channel(telegram, HOUSEHOLD) + links)
    store = node.runtime.store
    await send(node, telegram, "42", "hello")
    user = await scopes.find_user(store, "bob")
    assert user.name == "User42"
    await store.write(lambda tx: scopes.USERS.update(tx, replace(user, name="Robert")))
    await send(node, telegram, "42", "hello")
    assert (await scopes.find_user(store, "bob")).name == "Robert"


def settings(session="", keys=""):
    tables = f'telegram = {{ token_env = "T"{keys} }}\ndiscord = {{ token_env = "T" }}'
    return read_settings(Config(Path("scrubjay.toml"), f"[session]\n{session}\n[channels]\n{tables}"), {}, now())


PEOPLE = st.tuples(st.sampled_from(["telegram", "discord"]), st.text("aA1", min_size=1, max_size=2))


@seed(1)
@given(PEOPLE, PEOPLE, st.sampled_from(["per-peer", "per-channel-peer", "per-account-channel-peer"]))
def test_two_people_never_share_a_conversation(one, other, dm_scope):
    known = settings(f'dm_scope = "{dm_scope}"\nidentity_links = {{ a = ["discord:a1"] }}')

    def conversation(account, id):
        key = routing.session_key(known, account, Inbound(id="1", chat_id="c", kind="direct", sender_id=id, text=""))
        return key, routing.audience(key, Sender(account, id, "c", True, user_id=routing.user_id(known, account, id)))

    assert (conversation(*one) == conversation(*other)) == (one == other)


@pytest.mark.parametrize(
    ("session", "keys", "cause"),
    [
        ("", ', owner = ["*"]', "Everybody can't be the owner"),
        ('identity_links = { Ada = ["telegram:1"], ada = ["telegram:2"] }', "", "two people"),
        ('identity_links = { ada = ["telegram:1"], bob = ["telegram:1"] }', "", "two people"),
        ('identity_links = { " " = ["telegram:1"] }', "", "user_id is empty"),
    ],
)
def test_a_config_that_confuses_people_is_refused(session, keys, cause):
    with pytest.raises(ConfigError, match=cause):
        settings(session, keys)


async def test_what_names_no_destination_goes_to_the_owner_and_not_to_whoever_wrote_last(world, telegram):
    config = '[agents.jay.heartbeat]\nprompt = "SAY beat"\n[webhooks]\nenabled = true\ntoken_env = "HOOK"'
    node = await world.start(config + world.channel(telegram, HOUSEHOLD))
    await send(node, telegram, "42", "SAY hello")
    for session in ("isolated", "main"):
        await node.add(name=session, at="2028-01-01T00:00", message=f"SAY {session}", session=session)
        await node.call("POST", f"/schedules/{session}/run")
        await node.idle()
    await node.call("POST", "/schedules/heartbeat:jay/run")
    for route, body in (("agent", {"message": "\nSAY hook"}), ("wake", {"text": "\nSAY wake"})):
        await node.idle()
        await node.http.post(f"/hooks/{route}", json=body, headers={"authorization": "Bearer hook-secret"})
    await node.idle()
    assert by_chat(telegram.posts) == {"42": "hello", "41": "isolated\nmain\nbeat\nhook\nwake"}


async def test_nobody_is_the_owner_until_one_is_named(world, telegram):
    node = await world.start(world.channel(telegram, ""))
    pairing = await pair(node, telegram, "41")
    await send(node, telegram, "41", "hello")
    await node.add(every="1h", message="SAY digest")
    await world.advance(hours=1)
    [line] = await node.log(1)
    assert (line["status"], line["delivery_status"]) == ("ok", "not-delivered")
    assert "pairing approve CODE --owner" in line["delivery_error"] and "digest" not in telegram.texts
    assert (await node.get("/channels"))[0]["owner"] == []

    assert (await node.call("POST", "/pairings/approve", {"code": pairing["code"], "owner": True}))["owner"]
    await world.advance(hours=1)
    await node.log(2)
    assert by_chat(telegram.posts[-1:]) == {"41": "digest"} and (await node.get("/channels"))[0]["owner"] == ["41"]


@pytest.mark.parametrize(("chat", "session"), [(None, ""), (GROUP, ""), (None, MAIN)])
async def test_only_the_owner_approves_and_the_reply_goes_to_the_asker(world, telegram, chat, session):
    node, asker = await world.start(ASKING + world.channel(telegram, HOUSEHOLD) + session), chat or "42"
    posted = await send(node, telegram, "42", REMEMBER, chat)
    assert "User42 (telegram:42)" in posted["41"] and "Keeps bees" in posted["41"]
    assert "owner's approval" in posted[asker] and "May I" not in posted[asker]
    posted = await send(node, telegram, "42", "approve", chat)
    assert list(posted) == [asker] and "can't answer" in posted[asker] and len(world.model.requests) == 1
    assert await send(node, telegram, "41", "approve") == {"41": "Approved.", asker: "done: Keeps bees"}


async def test_the_owner_is_asked_on_every_platform(world, platform):
    keys = f'owner = ["{platform.ada}"]\nallow_from = ["{platform.bob}"]'
    node = await world.start(ASKING + world.channel(platform, keys))
    for sender, text, count in ((platform.ada, "hi", 1), (platform.bob, REMEMBER, 3), (platform.ada, "deny No.", 5)):
        await platform.say(sender, text)
        await platform.heard(count)
    await node.idle()
    posted = by_chat(platform.posts[3:])
    assert posted[platform.dm(platform.ada)] == "Denied." and "No." in posted[platform.dm(platform.bob)]


async def test_an_answer_is_never_taken_for_a_request_that_the_owner_did_not_mean(world, telegram):
    node = await world.start(ASKING + world.channel(telegram, HOUSEHOLD))
    code = re.search(r"approve (#\w+)", (await send(node, telegram, "42", REMEMBER))["41"])[1]
    await send(node, telegram, "43", REMEMBER)
    posted = await send(node, telegram, "41", "approve")
    assert list(posted) == ["41"] and "more than one request" in posted["41"]
    assert "No request" in (await send(node, telegram, "41", "approve #000000"))["41"]
    assert await send(node, telegram, "41", f"approve {code}") == {"41": "Approved.", "42": "done: Keeps bees"}
    for text in ("/stop", REMEMBER.replace("bees", "wasps")):
        await send(node, telegram, "43", text)
    assert list(await send(node, telegram, "41", "approve")) == ["41"]


async def test_with_no_owner_a_request_is_answered_over_http(world, telegram):
    node = await world.start(ASKING + '\ndelivery = { to = "43" }' + world.channel(telegram))
    assert "over HTTP" in (await send(node, telegram, "42", REMEMBER))["42"]
    [(id,)] = await node.runtime.store.rows("SELECT id FROM conversations WHERE audience = 'user:telegram:42'")
    messages = f"/conversations/{id}/messages"
    call_id = (await node.get(messages, order="asc"))[-1]["tool_call"]["tool_call_id"]
    answer = {"type": "approval", "approvals": [{"type": "approval", "tool_call_id": call_id, "approve": True}]}
    await node.call("POST", messages, {"messages": [answer], "streaming": False})
    await node.idle()
    assert by_chat(telegram.posts[1:]) == {"42": "done: Keeps bees"}


async def test_a_job_that_announces_elsewhere_asks_the_owner(world, telegram):
    node = await world.start(ASKING + world.channel(telegram, HOUSEHOLD))
    await node.add(at=world.now.isoformat(), message=REMEMBER, delivery={"to": 42})
    assert (await node.log(1))[0]["status"] == "waiting" and list(by_chat(telegram.posts)) == ["41"]
    assert await send(node, telegram, "42", "approve") == {"42": "echo: approve"}
    assert await send(node, telegram, "41", "approve") == {"41": "Approved.", "42": "done: Keeps bees"}


@pytest.mark.parametrize(("chat", "session"), [(GROUP, ""), (None, MAIN)])
async def test_only_the_owner_ends_another_persons_turn(world, telegram, chat, session):
    node = await world.start(ASKING + world.channel(telegram, HOUSEHOLD) + session)
    for stopper in ("42", "41"):
        await send(node, telegram, "42", REMEMBER, chat)
        assert "Only the person who asked" in str(await send(node, telegram, "43", "/stop", chat))
        assert "still open" in str(await send(node, telegram, "43", "/new", chat))
        posted = await send(node, telegram, stopper, "/stop", chat)
        assert posted[chat or stopper].endswith("Stopped.") and "was withdrawn" in posted["41"]


async def test_each_line_of_a_group_keeps_its_sender_and_a_turn_has_the_least_rights(world, telegram):
    node = await world.start(world.channel(telegram, HOUSEHOLD))
    await send(node, telegram, "41", "Hello.\nWAIT gate", GROUP, wait=False)
    for sender, text, mention in (("41", "a", True), ("42", "b", True), ("43", "c", False), ("41", "d", True)):
        await send(node, telegram, sender, text, GROUP, mention=mention, wait=False)
    world.model.release("gate")
    await node.idle()
    runs = [json.loads(row[0]) for row in await node.runtime.store.rows("SELECT data FROM runs ORDER BY seq")]
    senders = [(run["request"]["sender"]["id"], run["request"]["sender"].get("owner", False)) for run in runs]
    assert senders == [("41", True), ("41", True), ("42", False), ("41", False)]
    stored = await node.get(f"/conversations/{runs[0]['conversation_id']}/messages", order="asc")
    lines = [(m["content"][-1], m["sender_id"]) for m in stored if m["message_type"] == "user_message"]
    assert lines[1:] == [("a", "telegram:41"), ("b", "telegram:42"), ("c", "telegram:43"), ("d", "telegram:41")]


@pytest.mark.parametrize(("chat", "session"), [(GROUP, ""), (None, MAIN), (None, "")])
async def test_a_reminder_is_its_setters_and_in_their_time_zone(world, telegram, chat, session):
    node = await world.start(world.channel(telegram, HOUSEHOLD) + session)

    async def move(tx):
        await scopes.USERS.update(tx, replace(await scopes.lock_user(tx, "telegram:42"), timezone="Asia/Tokyo"))

    await node.runtime.store.write(move)
    hour, zone = ("01:00", "UTC") if chat else ("10:00", "Asia/Tokyo")
    done = str(await send(node, telegram, "42", remind("SAY Tea", at=f"2027-01-04T{hour}"), chat))
    assert f"{hour} ({zone})" in done
    cancel = "Please.\nCALL cancel_reminder " + json.dumps({"id": re.search(r"schedule-\S+", done)[0]})
    for other in ("41", "43"):
        assert "no reminders" in str(await send(node, telegram, other, "Please.\nCALL list_reminders {}", chat))
        assert "has no reminder" in str(await send(node, telegram, other, cancel, chat))
    assert "Tea" in str(await send(node, telegram, "42", "Please.\nCALL list_reminders {}", chat))
    await world.advance(hours=1)
    await node.log(1)
    assert by_chat(telegram.posts[-1:]) == {chat or "42": "Tea"} and "set_reminder" in world.prompts[-1]
    assert ("Tokyo" in json.dumps(world.model.requests)) == (not chat)


async def test_an_api_users_reminder_job_and_scheduled_message_stay_theirs(world, telegram):
    node = await world.start('delivery = { to = "41" }' + world.channel(telegram, HOUSEHOLD))
    [agent] = await node.get("/agents/")
    path = f"/agents/{agent['id']}"
    await node.call("POST", f"{path}/messages", {"input": remind("SAY one"), "user_id": "ada"})
    job = await node.add(every="1h", message="SAY two", user_id="ada")
    when = {"type": "recurring", "cron_expression": "30 0 * * *"}
    body = {"messages": [{"role": "user", "content": "SAY three"}], "schedule": when, "user_id": "ada"}
    message = await node.call("POST", f"{path}/schedule", body)
    assert job["user_id"] == "ada" and len(await node.get("/schedules", user_id="ada")) == 3
    assert await node.get("/schedules", user_id="bob") == []
    assert (await node.http.get(f"/v1{path}/schedule/{message['id']}?user_id=bob")).status_code == 404
    await world.advance(hours=1)
    assert sorted(line["summary"] for line in await node.log(3)) == ["one", "three", "two"]
    query = "SELECT c.audience, f.audience FROM firings f JOIN runs r ON r.id = f.run_id JOIN conversations c"
    rows = await node.runtime.store.rows(f"{query} ON c.id = r.conversation_id")
    assert {tuple(row) for row in rows} == {("user:ada", "user:ada")} and telegram.posts == []


@pytest.mark.parametrize(
    "keys",
    [
        {"user_id": ""},
        {"user_id": "a" * 201},
        {"user_id": "ada", "session": "main", "wake_mode": "next-heartbeat"},
        {"user_id": "ada", "delivery": {"mode": "announce"}},
    ],
)
async def test_a_job_that_cannot_be_a_users_is_refused(world, keys):
    node = await world.start("")
    response = await node.http.post("/v1/schedules", json={"message": "m", "every": "1h", **keys})
    assert response.is_client_error and "user" in response.text


async def test_revoking_drops_the_replies_that_wait_and_those_to_come(world, telegram):
    node = await world.start(world.channel(telegram, ""))
    pairing = await pair(node, telegram, "42")
    telegram.plan = [(429, 40)]
    await send(node, telegram, "42", "SAY first", wait=False)
    await until(lambda: not telegram.plan)
    await send(node, telegram, "42", "WAIT gate\nSAY second", wait=False)
    await node.call("DELETE", f"/pairings/{pairing['id']}")
    world.model.release("gate")
    await world.advance(seconds=60)
    await node.idle()
    assert {each["text"] for each in await node.get("/deliveries", status="not-delivered")} == {"first"}
    assert not {"first", "second"} & set(telegram.texts)


async def test_a_former_owner_gets_neither_jobs_nor_the_owners_reminders(world, telegram):
    node = await world.start(world.channel(telegram, "owner = [41]"))
    await send(node, telegram, "41", remind("SAY secret"))
    await node.add(every="1h", message="SAY secret")
    await node.stop()
    node = await world.start(world.channel(telegram, "allow_from = [41]"))
    await world.advance(hours=1)
    await node.log(2)
    assert "secret" not in telegram.texts
