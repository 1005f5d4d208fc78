"""The Matrix channel against a real Synapse: which rooms the bot is in, and what they count as."""

import asyncio
import re

from tests.support.matrix import ENCRYPTION
from tests.support.server import with_test_defaults
from tests.support.terminal import User
from tests.support.waiting import until

REMIND = 'CALL set_reminder {"message": "SAY Due.", "after": "1h"}\nSAY Set.'


async def start(world, matrix, keys=""):
    return await (await world.start(world.channel(matrix, f'owner = ["{matrix.ada}"]\n{keys}'))).connected()


async def has_left(matrix, room):
    async def left():
        member = await matrix.call(matrix.ada, "GET", f"rooms/{room}/state/m.room.member/{matrix.bot}")
        return member["membership"] == "leave" and member["reason"]

    return await until(left)


async def test_a_stranger_pairs_and_other_invitations_are_declined(world, matrix):
    node = await start(world, matrix)
    for inviter, other in ((matrix.ada, matrix.bob), (matrix.bob, matrix.ada)):
        room = await matrix.new_room(inviter, other, matrix.bot)
        assert "has not allowed me" in await has_left(matrix, room)
    await matrix.say(matrix.bob, "hello")
    code = re.search(r"code is (\w+)", (await matrix.heard(1))[0])[1]
    await node.call("POST", "/pairings/approve", {"code": code})
    await matrix.say(matrix.bob, "SAY Welcome.")
    assert (await matrix.heard(3))[2] == "Welcome." and len(world.prompts) == 1
    assert [(user["id"], user["name"]) for user in await node.get("/users/")] == [(f"matrix:{matrix.bob}", "Bob")]


async def test_a_room_that_a_third_person_joins_gets_nothing_private_any_more(world, matrix):
    node = await start(world, matrix)
    await matrix.say(matrix.ada, REMIND)
    await matrix.heard(1)
    room = matrix.dm(matrix.ada)
    await matrix.invite(matrix.ada, room, matrix.bob)
    for _ in range(2):
        await matrix.say(matrix.ada, "What is my secret?", mention=True)
    assert "no longer private" in (await matrix.heard(2))[1]
    await world.advance(hours=1)
    assert (await matrix.heard(3))[2] == "Due." and matrix.posts[2].chat != room
    await node.stop()

    await start(world, matrix, f'groups = ["{room}"]')
    await matrix.say(matrix.ada, "And now?", mention=True)
    await matrix.heard(4)
    assert matrix.posts[3].chat == room and "set_reminder" not in world.prompts[-1]
    assert "This is a group chat" in world.model.requests[-1]["messages"][0]["content"]


async def test_an_encrypted_room_is_told_once_where_to_write(world, matrix):
    node = await start(world, matrix)
    room = await matrix.new_room(matrix.ada, matrix.bot, is_direct=True, initial_state=[ENCRYPTION])
    [notice] = await matrix.heard(1)
    assert notice.startswith("I can't read encrypted messages") and matrix.posts[0].chat == room
    await node.stop()
    await world.start()
    await matrix.post(matrix.ada, {"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "x"}, room, "m.room.encrypted")
    await matrix.bot_is("join", other := notice.rpartition("/")[2])
    await matrix.say(matrix.ada, "SAY Readable.", other)
    assert await matrix.heard(2) == [notice, "Readable."] and matrix.posts[1].chat == other


async def test_an_upgraded_room_keeps_its_history_and_reminders_and_an_impostor_gets_neither(world, matrix):
    first = room = await matrix.new_room(matrix.ada, matrix.bob, matrix.bot, room_version="10")
    node = await start(world, matrix, f'groups = ["{room}"]')
    await matrix.say(matrix.ada, f"We keep bees.\n{REMIND}", room, mention=True)
    await matrix.heard(1)
    claim = {"predecessor": {"room_id": first, "event_id": "$x"}}
    await has_left(matrix, await matrix.new_room(matrix.bob, matrix.ada, matrix.bot, creation_content=claim))
    for count in (2, 3):
        upgraded = await matrix.call(matrix.ada, "POST", f"rooms/{room}/upgrade", {"new_version": "12"})
        await matrix.invite(matrix.ada, room := upgraded["replacement_room"], matrix.bot)
        await matrix.say(matrix.ada, "What do we keep?", room, mention=True)  # Bob has not come over yet
        await matrix.heard(count)
        assert matrix.posts[-1].chat == room and "We keep bees." in world.prompts[-1]
    await node.idle()
    await world.advance(hours=1)
    assert (await matrix.heard(4))[3] == "Due." and matrix.posts[3].chat == room


async def test_it_follows_a_public_room_uninvited_and_a_room_of_two_that_is_public_is_a_group(world, matrix):
    room = await matrix.new_room(matrix.ada, matrix.bot, preset="public_chat")
    await start(world, matrix, f'groups = ["{room}"]')
    upgraded = await matrix.call(matrix.ada, "POST", f"rooms/{room}/upgrade", {"new_version": "12"})
    await matrix.bot_is("join", room := upgraded["replacement_room"])
    await matrix.say(matrix.ada, "hello", room, mention=True)
    await matrix.heard(1)
    assert "This is a group chat" in world.model.requests[0]["messages"][0]["content"]


async def test_setup_connects_it_and_doctor_finds_it_well(tmp_path, model, matrix):
    with User(tmp_path, OPENAI_API_KEY="scripted", MATRIX_BOT_TOKEN=matrix.token) as user:
        (user.home / "scrubjay.toml").write_text(with_test_defaults(""))
        setup = ("setup", "--no-service", "--provider", "openai", "--base-url", model.url, "--channel", "matrix")
        try:
            done = await asyncio.to_thread(user.run, *setup, "--channel-url", matrix.url, "--owner", matrix.ada)
            assert f"matrix is connected as {matrix.bot}" in done.stderr
            await matrix.say(matrix.ada, "SAY Hello, Ada.")
            assert await matrix.heard(1) == ["Hello, Ada."]
            assert "matrix: connected" in (await asyncio.to_thread(user.run, "doctor")).stdout
        finally:
            await asyncio.to_thread(user.run, "stop")
