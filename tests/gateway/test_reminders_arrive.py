"""A reminder reaches its person whatever the model does, and the owner hears once of a job that fails."""

import json

import pytest

from tests.support.server import MODEL
from tests.support.waiting import until

NO_RETRIES = "[providers.openai]\nretries = 0\n"
PEOPLE = "owner = [41]\nallow_from = [42]"


async def remind_bob(world, telegram, message="Call the vet", more="", **when):
    node = await world.start(more + world.channel(telegram, PEOPLE) + NO_RETRIES)
    await telegram.say("42", f"CALL set_reminder {json.dumps({'message': message, **when})}\nSAY Set.")
    await telegram.heard(1)
    await node.idle()
    telegram.posts.clear()
    return node


async def use_model(node, model):
    [jay] = await node.get("/agents/")
    await node.call("PATCH", f"/agents/{jay['id']}", {"model": model})


def sent(telegram):
    return [(post.chat, post.text) for post in telegram.posts]


@pytest.mark.parametrize(("when", "left"), [({"after": "1h"}, []), ({"every": "1h"}, ["2027-01-04T02:00:00Z"])])
async def test_with_the_provider_down_it_is_tried_three_times_and_then_sent_as_text(world, telegram, when, left):
    node = await remind_bob(world, telegram, **when)
    await use_model(node, "openai/down")
    for count, seconds in enumerate((3600, 30, 60), 1):
        assert not telegram.posts
        await world.advance(seconds=seconds)
        log = await node.log(count)
        await node.stop()  # the tries are counted across restarts
        node = await world.start()
    assert sent(telegram) == [("42", "Reminder: Call the vet")]
    assert [(line["status"], line["delivery_status"]) for line in log[1:]] == [
        ("error", "not-requested"),
        ("error", "delivered"),
    ]
    assert [each["next_run_at"] for each in await node.get("/schedules")] == left


async def test_a_provider_that_comes_back_answers_it_and_reads_it_once(world, telegram):
    node = await remind_bob(world, telegram, "SAY Ring the vet!", after="1h")
    await use_model(node, "openai/down")
    await world.advance(hours=1)
    await node.log(1)
    await use_model(node, MODEL)
    await world.advance(seconds=30)
    await node.log(2)
    assert sent(telegram) == [("42", "Ring the vet!")] and await node.get("/schedules") == []
    assert world.prompts[-1].count("A reminder that you set is due") == 1


async def test_a_failure_that_would_last_sends_the_text_at_once(world, telegram):
    node = await remind_bob(world, telegram, "FAIL 401", after="1h")
    await world.advance(hours=1)
    await node.log(1)
    assert sent(telegram) == [("42", "Reminder: FAIL 401")]


async def test_a_reminder_whose_turn_cannot_start_is_sent_as_text(world, telegram):
    node = await remind_bob(world, telegram, after="1h")
    await node.stop()
    node = await world.start("budget = { daily_usd = 0 }\n" + world.channel(telegram, PEOPLE))
    await world.advance(hours=1)
    [line] = await node.log(1)
    assert (line["status"], line["run_id"]) == ("error", None) and await node.get("/schedules") == []
    assert [text for chat, text in sent(telegram) if chat == "42"] == ["Reminder: Call the vet"]


async def test_a_terminal_gets_the_text_too(world):
    node = await world.start(NO_RETRIES)
    [jay] = await node.get("/agents/")
    path, script = f"/agents/{jay['id']}", 'CALL set_reminder {"message": "FAIL 401", "after": "1h"}'
    await node.http.post(f"/v1{path}/messages", json={"input": script}, headers={"x-scrubjay-entry": "terminal"})
    await world.advance(hours=1)

    async def collected():
        return [each["text"] for each in (await node.call("POST", f"{path}/reminders/collect"))["reminders"]]

    assert await until(collected) == ["Reminder: FAIL 401"] and await node.get("/schedules") == []


@pytest.mark.parametrize(
    ("job", "chats"),
    [
        ({}, ["41"]),
        ({"delivery": {"to": 41}}, ["41"]),
        ({"delivery": {"mode": "none"}}, ["41"]),
        ({"delivery": {"to": 42}}, ["41", "42"]),
        ({"user_id": "ada"}, ["41"]),
    ],
)
async def test_the_owner_hears_once_of_a_failing_job_wherever_it_reports(world, telegram, job, chats):
    node = await world.start(world.channel(telegram, PEOPLE))
    await node.add(every="1h", message="FAIL 400", **job)
    for count in (1, 2):
        await world.advance(hours=1)
        await node.log(count)
    await node.idle()
    assert sorted(post.chat for post in telegram.posts) == chats
    assert all(text.startswith("The job job failed.") for text in telegram.texts)


async def test_the_owner_hears_once_of_a_result_that_does_not_arrive(world, telegram, receiver):
    node = await world.start(world.channel(telegram, PEOPLE))
    receiver.plan = [404, 404]
    await node.add(every="1h", delivery={"to": receiver.url})
    for count in (1, 2):
        await world.advance(hours=1)
        await node.log(count)
    await node.idle()
    [(chat, text)] = sent(telegram)
    assert chat == "41" and text.startswith("The job job failed. Its result could not be delivered.")
