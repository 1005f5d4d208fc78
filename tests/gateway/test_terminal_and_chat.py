"""Steering from a chat, and reminders that go to the terminal or else to a chat."""

from tests.support.waiting import until

LOOK = "CALL list_reminders {}"


async def test_only_the_turns_own_sender_steers_it(world, telegram):
    node = await world.start(world.channel(telegram) + '[session]\ndm_scope = "main"')
    await telegram.say("41", f"WAIT gate\n{LOOK}\nSAY unsteered")
    await telegram.say("42", "SAY for Bob")
    await telegram.say("41", "SAY steered")
    await until(lambda: not telegram.updates)
    world.model.release("gate")
    await node.idle()
    assert sorted((post.chat, post.text) for post in telegram.posts) == [("41", "steered"), ("42", "for Bob")]


async def test_a_terminals_reminder_reaches_it_or_else_the_owners_chat(world, telegram):
    node = await world.start(world.channel(telegram, 'owner = ["41"]'))
    await telegram.say("41", "SAY hello")
    await telegram.heard(1)
    [agent] = await node.get("/agents/")
    path, script = f"/agents/{agent['id']}", 'CALL set_reminder {"message": "SAY Tea", "every": "1h"}'
    await node.http.post(f"/v1{path}/messages", json={"input": script}, headers={"x-scrubjay-entry": "terminal"})
    assert await node.call("POST", f"{path}/reminders/collect") == {"reminders": [], "next_in": 3600}

    async def collected():
        return [each["text"] for each in (await node.call("POST", f"{path}/reminders/collect"))["reminders"]]

    await world.advance(hours=1)
    assert await until(collected) == ["Tea"]
    await world.advance(hours=1)
    await until(lambda: node.get("/deliveries", status="pending"))
    assert telegram.texts == ["hello"]
    await world.advance(seconds=10)
    assert [line["status"] for line in await node.log(2)] == ["ok", "ok"]
    assert (telegram.texts, await collected()) == (["hello", "Tea"], [])


async def test_a_terminal_keeps_asking_while_a_one_time_reminder_is_answered(world):
    node = await world.start("")
    [agent] = await node.get("/agents/")
    path, script = f"/agents/{agent['id']}", 'CALL set_reminder {"message": "WAIT gate\\nSAY Tea", "after": "1h"}'
    await node.http.post(f"/v1{path}/messages", json={"input": script}, headers={"x-scrubjay-entry": "terminal"})
    asked = len(world.model.requests)
    await world.advance(hours=1)
    await until(lambda: len(world.model.requests) > asked)
    assert await node.call("POST", f"{path}/reminders/collect") == {"reminders": [], "next_in": 0}
    world.model.release("gate")
    await node.idle()
    found = await node.call("POST", f"{path}/reminders/collect")
    assert ([each["text"] for each in found["reminders"]], found["next_in"]) == (["Tea"], None)
