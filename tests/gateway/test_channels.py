import json
import re
from datetime import datetime

import pytest

from tests.support.platforms import units
from tests.support.scripted_model import Step
from tests.support.waiting import until

ASKING = 'tools = { ask = ["memory_insert"] }'
REMEMBER = 'CALL memory_insert {"label": "human", "new_string": "Keeps bees"}'
OWNED = "owner = [41]\nallow_from = [42]"


async def exchange(platform, sender, text, *place, **more):
    """Sends a message and returns the next post."""
    before = len(platform.posts)
    await platform.say(sender, text, *place, **more)
    return (await platform.heard(before + 1))[before]


async def test_each_sender_has_a_conversation_and_a_repeat_makes_no_turn(world, platform):
    node = await world.start(world.channel(platform))
    update = await platform.say(platform.ada, "WAIT gate\nSAY Ada's secret")
    await until(lambda: platform.typing)
    await platform.repeat(update)
    assert await exchange(platform, platform.bob, "SAY hello Bob") == "hello Bob"
    world.model.release("gate")
    await node.idle()
    ada, bob = platform.dm(platform.ada), platform.dm(platform.bob)
    assert [(post.chat, post.text) for post in platform.posts] == [(bob, "hello Bob"), (ada, "Ada's secret")]
    assert sorted(prompt.count("secret") for prompt in world.prompts) == [0, 1] and platform.typing[0] == ada

    async def connected():
        return [(c["state"], c["detail"]) for c in await node.get("/channels")] == [("connected", "@jay_bot")]

    await until(connected)


async def test_unmentioned_talk_is_only_context(world, platform):
    keys = f'groups = ["{platform.group}"]\ngroup_allow_from = ["*"]\nhistory_limit = 2'
    node, thread = await world.start(world.channel(platform, keys)), getattr(platform, "thread", "17")
    for line in ("long ago", "Lunch is at noon", "in the garden"):
        await platform.say(platform.bob, line, platform.group, thread=thread)
    await platform.say(platform.ada, "When is lunch?", platform.group, mention=True, thread=thread)
    await platform.heard(1)
    await node.idle()
    [post], [prompt] = platform.posts, world.prompts
    assert (post.chat, post.thread) == (platform.group, thread)
    assert f"({platform.bob}): Lunch is at noon" in prompt and "When is lunch?" in prompt and "long ago" not in prompt


async def test_a_long_reply_arrives_whole_and_only_the_limited_piece_is_repeated(world, platform):
    node, platform.plan = await world.start(world.channel(platform)), [None, (429, 40)]
    text = " ".join(f"🐝word{n:04}" for n in range(900))
    await platform.say(platform.ada, f"SAY {text}")

    async def waiting():
        return [each for each in await node.get("/deliveries") if each["error"]]

    [delivery] = await until(waiting)
    assert (datetime.fromisoformat(delivery["next_attempt_at"]) - world.now).total_seconds() == 40
    assert (len(platform.tries), delivery["pieces_sent"]) == (2, 1)
    await world.advance(seconds=40)
    await node.idle()
    assert " ".join(platform.texts) == text and all(units(piece) <= platform.limit for piece in platform.texts)
    assert [post.text for post in platform.tries] == [*platform.texts[:2], *platform.texts[1:]]


async def test_an_approval_is_answered_in_the_chat(world, platform):
    node = await world.start(
        ASKING + world.channel(platform, f'owner = ["{platform.ada}"]\nallow_from = ["{platform.bob}"]')
    )
    question = await exchange(platform, platform.ada, REMEMBER)
    assert "May I run this?" in question and "Keeps bees" in question
    assert await exchange(platform, platform.bob, "approve") == "echo: approve"
    assert (await exchange(platform, platform.ada, "Is it raining?")).endswith(question)
    assert "Keeps bees" not in str(await node.get("/blocks/"))
    await platform.say(platform.ada, "Approve")
    done, held = (await platform.heard(5))[3:]
    assert done.startswith("done:") and held == "echo: Is it raining?"
    assert "Keeps bees" in str(await node.get("/blocks/"))


async def test_a_denial_carries_its_reason_and_stop_withdraws_the_question(world, telegram):
    node = await world.start(ASKING + world.channel(telegram, OWNED))
    await exchange(telegram, "41", REMEMBER)
    assert "that is private" in await exchange(telegram, "41", "/deny that is private")
    await exchange(telegram, "41", REMEMBER)
    assert await exchange(telegram, "41", "/stop") == "Stopped."
    assert "was withdrawn" in await exchange(telegram, "41", "approve")
    assert "Keeps bees" not in str(await node.get("/blocks/"))


async def test_a_scheduled_run_asks_in_the_chat_that_it_announces_in(world, telegram):
    node = await world.start(ASKING + world.channel(telegram, OWNED))
    await node.add(at=world.now.isoformat(), message=REMEMBER, delivery={"to": 41})
    assert "May I run this?" in (await telegram.heard(1))[0]
    assert (await exchange(telegram, "41", "approve")).startswith("done:")
    assert "Keeps bees" in str(await node.get("/blocks/"))


async def test_a_new_conversation_withdraws_the_question(world, telegram):
    node = await world.start(ASKING + world.channel(telegram, OWNED))
    await exchange(telegram, "41", REMEMBER)
    await exchange(telegram, "41", "/new")
    assert "was withdrawn" in await exchange(telegram, "41", "approve")
    assert "Keeps bees" not in str(await node.get("/blocks/"))


async def test_a_jobs_log_and_chat_tell_of_a_failure_after_an_approval(world, telegram):
    node = await world.start(ASKING + world.channel(telegram, OWNED))
    await node.add(at=world.now.isoformat(), message=f"{REMEMBER}\n{REMEMBER}", delivery={"to": 41})
    assert (await node.log(1))[0]["summary"] == "Waiting for approval of a tool call."
    assert "May I run this?" in await exchange(telegram, "41", "approve")
    world.model.answer = lambda request: Step(fail=400)  # whatever form of the conversation is tried
    assert (await exchange(telegram, "41", "approve")).startswith("Sorry, I could not finish")
    (line,) = await node.log(1)
    assert (line["status"], line["summary"]) == ("error", None) and "Scripted failure" in line["error"]


async def test_a_job_that_is_approved_over_http_is_still_that_job(world, receiver):
    node = await world.start(ASKING)
    job = await node.add(every="1h", message=REMEMBER, delivery={"mode": "webhook", "to": receiver.url})
    await world.advance(hours=1)
    messages = f"/conversations/{(await node.log(1))[0]['conversation_id']}/messages"
    call_id = (await node.get(messages, order="asc"))[-1]["tool_call"]["tool_call_id"]
    answer = {"type": "approval", "approvals": [{"type": "approval", "tool_call_id": call_id, "approve": True}]}
    await node.call("POST", messages, {"messages": [answer], "streaming": False})
    (line,) = await node.log(1)
    assert (line["summary"], line["delivery_status"]) == ("done: Keeps bees", "delivered")
    assert [(post.raw["schedule_id"], post.raw["run_id"]) for post in receiver.posts] == [(job["id"], line["run_id"])]

    await world.advance(hours=1)
    await node.call("POST", f"/conversations/{(await node.log(2))[1]['conversation_id']}/cancel")
    assert [line["error"] for line in await node.log(2)] == [None, "The run ended with cancelled."]


async def test_a_question_that_was_asked_elsewhere_is_put_to_the_chat_before_it_can_be_answered(world, telegram):
    node = await world.start(ASKING + world.channel(telegram, OWNED) + '[session]\ndm_scope = "main"')
    await node.runtime.run_agent_turn(await node.runtime.build_run_context("jay"), REMEMBER)
    assert "May I run this?" in await exchange(telegram, "41", "approve")
    assert "Keeps bees" not in str(await node.get("/blocks/"))
    assert (await exchange(telegram, "41", "approve")).startswith("done:")


async def test_pairing(world, telegram):
    node = await world.start(world.channel(telegram, "allow_from = [42]"))
    code = re.search(r"code is ([A-HJ-NP-Z2-9]{8}),", await exchange(telegram, "41", "hello"))[1]
    await telegram.say("41", "hello again")
    await until(lambda: not telegram.updates)
    await node.idle()
    assert len(telegram.posts) == 1 and world.prompts == []
    assert [(p["code"], p["sender_id"], p["status"]) for p in await node.get("/pairings")] == [(code, "41", "pending")]
    pairing = await node.call("POST", "/pairings/approve", {"code": code.lower()})
    await telegram.heard(2)
    assert await exchange(telegram, "41", "SAY welcome") == "welcome"
    await node.call("DELETE", f"/pairings/{pairing['id']}")
    assert "pairing code" in await exchange(telegram, "41", "SAY welcome")


async def test_codes_are_few_and_last_an_hour(world, telegram):
    node = await world.start(world.channel(telegram, ""))
    for sender in "1234":
        await telegram.say(sender, "hello")
    await until(lambda: not telegram.updates)
    await node.idle()
    assert sorted(post.chat for post in telegram.posts) == ["1", "2", "3"]
    code = (await node.get("/pairings"))[0]["code"]
    await world.advance(minutes=61)
    assert (await node.http.post("/v1/pairings/approve", json={"code": code})).status_code == 404
    assert "pairing code" in await exchange(telegram, "4", "hello")


@pytest.mark.parametrize(
    ("keys", "answered"),
    [
        ('dm_policy = "allowlist"\nallow_from = [41]', {"Ada"}),
        ('dm_policy = "disabled"\nallow_from = [41]\ngroups = [-100500]', {"Ada in the group"}),
        ('dm_policy = "disabled"\ngroups = ["*"]\ngroup_allow_from = [42]', {"Bob in the group"}),
        ('dm_policy = "open"\nallow_from = ["*"]\ngroups = ["*"]\ngroup_policy = "disabled"', {"Ada", "Bob"}),
        ('dm_policy = "disabled"\ngroup_policy = "open"', {"Ada in the group", "Bob in the group"}),
    ],
)
async def test_policies(world, telegram, keys, answered):
    node = await world.start(world.channel(telegram, keys))
    for sender, name in (("41", "Ada"), ("42", "Bob")):
        await telegram.say(sender, f"hello\nSAY {name}")
        await telegram.say(sender, f"hello\nSAY {name} in the group", telegram.group, mention=True, thread=sender)
    await until(lambda: not telegram.updates)
    await node.idle()
    assert set(telegram.texts) == answered


async def test_messages_that_arrive_during_a_turn_get_one_answer(world, telegram):
    node = await world.start(world.channel(telegram))
    for text in ("WAIT gate\nSAY first", "two", "three", "SAY second"):
        await telegram.say("41", text)
    await until(lambda: not telegram.updates)
    world.model.release("gate")
    await node.idle()
    assert telegram.texts == ["first", "second"] and re.search("two.*three.*SAY second", world.prompts[1], re.DOTALL)


@pytest.mark.parametrize("scope", ["main", "per-channel-peer"])
async def test_new_and_idleness_start_afresh(world, telegram, scope):
    await world.start(world.channel(telegram) + f'[session]\ndm_scope = "{scope}"\nidle_minutes = 60')
    await exchange(telegram, "41", "alpha")
    assert "new conversation" in await exchange(telegram, "41", "/new@jay_bot")
    await exchange(telegram, "41", "beta")
    await world.advance(minutes=59)
    await exchange(telegram, "41", "gamma")
    await world.advance(minutes=60)
    await exchange(telegram, "41", "delta")
    seen = [sorted(set(re.findall("alpha|beta|gamma|delta", prompt))) for prompt in world.prompts]
    assert seen == [["alpha"], ["beta"], ["beta", "gamma"], ["delta"]]


async def test_trouble_is_told_and_holds_up_nobody(world, telegram):
    await world.start(world.channel(telegram))
    telegram.updates.append({"update_id": 1, "message": {"from": {"id": 41}, "text": "no chat"}})
    assert "Sorry" in await exchange(telegram, "41", "FAIL 400")
    await telegram.send_file("41", "v.ogg", b"OggS" + bytes(40), "audio/ogg", "SAY heard", voice=True)
    _, notice, reply = await telegram.heard(3)
    assert "transcri" in notice and reply.startswith("heard")


async def test_a_wrong_token_shows_in_the_status_and_not_in_the_log(world, telegram, caplog):
    config = world.channel(telegram)
    telegram.token = "another"
    node = await world.start(config)

    async def failed():
        return [channel["detail"] for channel in await node.get("/channels") if channel["state"] == "error"]

    assert await until(failed) == ["Telegram answered 401: Unauthorized"] and "telegram-secret" not in caplog.text


async def test_a_reminder_comes_back_to_the_chat_that_it_was_set_in(world, telegram):
    node = await world.start(world.channel(telegram))
    done = await exchange(telegram, "41", 'CALL set_reminder {"message": "SAY Tea is ready", "after": "20m"}')
    assert "Monday 2027-01-04 00:20 (UTC)" in done
    cancel = "CALL cancel_reminder " + json.dumps({"id": re.search(r"schedule-\S+", done)[0]})
    assert "no reminders" in await exchange(telegram, "42", "CALL list_reminders {}")
    assert "has no reminder" in await exchange(telegram, "42", cancel)
    assert "Tea is ready" in await exchange(telegram, "41", "CALL list_reminders {}")
    await world.advance(minutes=20)
    await node.log(1)
    assert (telegram.posts[-1].chat, telegram.posts[-1].text) == ("41", "Tea is ready")
    assert "CALL set_reminder" in world.prompts[-1] and await node.get("/schedules") == []


async def test_reminders_are_checked_and_can_be_cancelled(world):
    node = await world.start('timezone = "Asia/Tokyo"')

    async def call(text):
        return (await node.runtime.run_agent_turn(await node.runtime.build_run_context("jay"), f"CALL {text}")).text

    assert "has passed" in await call('set_reminder {"message": "m", "at": "2027-01-04T08:00"}')
    assert "once a minute" in await call('set_reminder {"message": "m", "cron": "* * * * * *"}')
    assert "exactly one" in await call('set_reminder {"message": "m"}')
    assert "Tuesday 2027-01-05 08:00 (Asia/Tokyo)" in await call('set_reminder {"message": "m", "cron": "0 8 * * *"}')
    [reminder] = await node.get("/schedules")
    assert "cancelled" in await call("cancel_reminder " + json.dumps({"id": reminder["id"]}))
    assert await node.get("/schedules") == []


async def test_a_reminder_goes_with_its_conversation(world):
    node = await world.start("")
    [agent] = await node.get("/agents/")
    path = "/conversations/" + (await node.call("POST", "/conversations/", {}, agent_id=agent["id"]))["id"]
    body = {"input": 'CALL set_reminder {"message": "m", "every": "1h"}', "streaming": False}
    await node.call("POST", f"{path}/messages", body)
    assert len(await node.get("/schedules")) == 1
    await node.call("DELETE", path)
    assert await node.get("/schedules") == []


async def test_reminders_end_with_their_senders_access(world, telegram):
    node = await world.start(world.channel(telegram, "allow_from = [42, 43]"))
    code = re.search(r"code is (\w+),", await exchange(telegram, "41", "hello"))[1]
    pairing = await node.call("POST", "/pairings/approve", {"code": code})
    await telegram.heard(2)
    for sender in ("41", "42", "43"):
        await exchange(telegram, sender, f'CALL set_reminder {{"message": "SAY Tea for {sender}", "every": "1h"}}')
    await node.call("DELETE", f"/pairings/{pairing['id']}")
    assert sorted(job["delivery"]["to"] for job in await node.get("/schedules")) == ["42", "43"]
    await node.idle()
    await node.stop()
    node = await world.start(world.channel(telegram, "allow_from = [42]"))
    told = len(telegram.texts)
    await world.advance(hours=1)
    assert sorted(line["status"] for line in await node.log(2)) == ["ok", "skipped"]
    assert telegram.texts[told:] == ["Tea for 42"]


async def test_a_later_hook_undoes_neither_a_drop_nor_a_redaction(world, telegram):
    (world.home / "mine.py").write_text(
        "def censor(text): return '' if 'secret' in text else text.replace('4711', '****')\n"
        "def sign(text): return text + ' -- Jay'\n"
        "def note(): return True\n"
    )
    hooks = '[hooks]\nmessage_sending = ["mine:censor", "mine:sign", "mine:note"]'
    node = await world.start(hooks + world.channel(telegram))
    await telegram.say("41", "SAY a secret")
    await until(lambda: world.prompts)
    await node.idle()
    await exchange(telegram, "41", "SAY pin 4711")
    assert telegram.texts == ["pin **** -- Jay"]


async def test_chatter_that_is_not_kept_leaves_a_waiting_message_alone(world, telegram):
    keys = f'groups = ["{telegram.group}"]\ngroup_allow_from = ["*"]\nhistory_limit = 0\nowner = [41]'
    await world.start(ASKING + world.channel(telegram, keys))
    for text in (f"Note this.\n{REMEMBER}", "The hive swarmed."):
        await exchange(telegram, "41", text, telegram.group, mention=True)
    await telegram.say("42", "Lunch?", telegram.group)
    for text in ("approve", "What now?"):
        await exchange(telegram, "41", text, telegram.group, mention=True)
    assert "The hive swarmed." in world.prompts[-1] and "Lunch?" not in world.prompts[-1]
