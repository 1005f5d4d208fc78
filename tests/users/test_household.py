"""What changes in a household over time: owners, links, revoked pairings and requests that wait."""

import json

import pytest

from tests.gateway.conftest import telegram, world  # noqa: F401
from tests.support.waiting import until
from tests.users.test_chats import ASKING, GROUP, HOUSEHOLD, REMEMBER, by_chat, pair, remind, send

# ruff: noqa: F811


async def test_erasure_takes_a_persons_tool_use_and_reminders_out_of_a_group(world, telegram):
    node = await world.start(world.channel(telegram, HOUSEHOLD))
    await send(node, telegram, "43", remind("Feed the cat", after="2d"), GROUP)
    for text in (remind("Pills", after="2d"), remind("Dentist\nSAY Due."), "Please.\nCALL list_reminders {}"):
        await send(node, telegram, "42", f"{text}\nSAY Fine.", GROUP)
    await world.advance(hours=1)
    await node.log(1)
    await node.call("DELETE", "/users/telegram:42")
    await send(node, telegram, "41", "hello", GROUP)
    prompt = json.dumps(world.model.requests[-1])
    assert "Feed the cat" in prompt and "Pills" not in prompt and "Dentist" not in prompt
    assert not any(word in path.read_bytes() for path in world.home.glob("*.db*") for word in (b"Pills", b"Dentist"))


async def test_a_second_owner_must_be_asked_for_and_ownership_can_be_taken_back(world, telegram):
    node = await world.start(world.channel(telegram, "owner = [41]"))
    await send(node, telegram, "41", REMEMBER)
    code = (await pair(node, telegram, "42"))["code"]
    for more, status, hint in (({"owner": True}, 409, "--another-account"), ({}, 404, "--no-owner")):
        refused = await node.http.post("/v1/pairings/approve", json={"code": code, **more})
        assert refused.status_code == status and hint in refused.text
    for owner in (True, False):
        await node.call("POST", "/pairings/approve", {"code": code, "owner": owner, "another_account": owner})
        assert await node.get("/schedules") == []
        await send(node, telegram, "42", remind("Tea"))
        assert ("Keeps bees" in json.dumps(world.model.requests[-1])) == owner


async def test_a_linked_name_covers_what_was_stored_before_the_link(world, telegram, caplog):
    node = await world.start(config := world.channel(telegram, HOUSEHOLD))
    for text in (REMEMBER, remind("Tea")):
        await send(node, telegram, "42", text)
    await node.stop()
    node = await world.start(config + '[session]\nidentity_links = { bob = ["telegram:42"] }')
    assert "stays under the old id" in caplog.text and "telegram:42" not in caplog.text
    assert (await node.get("/channels"))[0]["ids_left_behind"] == ["telegram:42"]
    await send(node, telegram, "42", "hello")
    assert "Keeps bees" in json.dumps((await node.get("/users/bob/export"))["linked_users"][0]["blocks"])
    await node.call("DELETE", "/users/bob")
    assert await node.get("/users/") == await node.get("/schedules") == []
    assert (await node.get("/channels"))[0]["ids_left_behind"] == []


@pytest.mark.parametrize("ending", ["revoke", "/stop", "/new"])
async def test_the_owner_is_told_of_a_withdrawn_request_and_cannot_approve_it(world, telegram, ending):
    node = await world.start(ASKING + world.channel(telegram, "owner = [41]"))
    pairing = await pair(node, telegram, "42")
    for text in (REMEMBER, "SAY later"):
        await send(node, telegram, "42", text)
    if ending == "revoke":
        await node.call("DELETE", f"/pairings/{pairing['id']}")
        await node.idle()
    else:
        await send(node, telegram, "42", ending)
    assert "was withdrawn" in by_chat(telegram.posts)["41"]
    assert "was withdrawn" in (await send(node, telegram, "41", "approve"))["41"]
    assert len(world.model.requests) == 1 and await node.get("/approvals") == []


@pytest.mark.parametrize(("sender", "chat"), [("41", None), ("42", None), ("43", GROUP)])
async def test_messages_sent_while_a_request_waits_are_answered_once_it_is_settled(world, telegram, sender, chat):
    node = await world.start(ASKING + world.channel(telegram, HOUSEHOLD))
    await send(node, telegram, "42" if chat else sender, REMEMBER, chat)
    for text in ("Still there?", "Well?\nSAY Soup."):
        assert "once the open request is settled" in (await send(node, telegram, sender, text, chat))[chat or sender]
    await node.stop()
    node = await world.start()
    assert (await send(node, telegram, "41", "approve"))[chat or sender] == "done: Keeps bees\nSoup."
    assert len(world.model.requests) == 3 and "Still there?" in world.prompts[-1]


async def test_a_users_job_with_no_chat_asks_the_owner(world, telegram):
    node = await world.start(ASKING + world.channel(telegram, HOUSEHOLD))
    await node.add(at=world.now.isoformat(), message=REMEMBER, user_id="ada")
    await until(lambda: telegram.posts)
    assert "user:ada needs your approval" in by_chat(telegram.posts)["41"]
    assert await send(node, telegram, "41", "approve") == {"41": "Approved."}
    assert (await node.log(1))[0]["summary"] == "done: Keeps bees"
