from datetime import datetime

import pytest

from scrubjay.domain.errors import ConfigError
from scrubjay.domain.messages import new_message
from scrubjay.domain.runs import Delivery, TurnOptions
from scrubjay.runtime import open_node
from tests.support.platforms import Telegram
from tests.support.server import MODEL, default_database, environment
from tests.support.waiting import until

ANNOUNCE = {"mode": "announce", "channel": "telegram", "to": 41}


async def waiting(node):
    """The delivery that waits for its next try."""

    async def found():
        return [each for each in await node.get("/deliveries") if each["error"] and each["next_attempt_at"]]

    return (await until(found))[0]


async def test_each_mode_sends_once(world, telegram, receiver):
    node = await world.start(world.channel(telegram) + '[webhooks]\ndelivery_token_env = "HOOK"')
    modes = {
        "announce": ANNOUNCE,
        "none": {"mode": "none"},
        "hook": {"mode": "webhook", "to": f"{receiver.url}/s3cret"},
    }
    for name, delivery in modes.items():
        await node.add(name=name, every="1h", message=f"SAY by {name}", delivery=delivery)
    await node.add(name="quiet", every="1h", message="SAY NO_REPLY", delivery=ANNOUNCE)
    await world.advance(hours=1)
    log = {line["name"]: (line["status"], line["delivery_status"]) for line in await node.log(4)}
    assert log["announce"] == log["hook"] == ("ok", "delivered")
    assert log["none"] == log["quiet"] == ("ok", "not-requested")
    assert [(post.chat, post.text) for post in telegram.tries] == [("41", "by announce")]
    [post] = receiver.tries
    assert (post.text, post.raw["name"], post.raw["headers"]["Authorization"]) == (
        "by hook",
        "hook",
        "Bearer hook-secret",
    )
    assert "s3cret" not in str([await node.get("/schedules"), await node.get("/deliveries")])


@pytest.mark.parametrize(("best_effort", "status"), [(False, "error"), (True, "ok")])
async def test_a_refused_send_is_never_logged_as_delivered(world, telegram, best_effort, status):
    node, telegram.plan = await world.start(world.channel(telegram)), [403]
    await node.add(every="10s", delivery=ANNOUNCE | {"best_effort": best_effort})
    await world.advance(seconds=10)
    [line] = await node.log(1)
    assert (line["status"], line["delivery_status"], len(telegram.tries)) == (status, "not-delivered", 1)
    assert "refused by the platform" in line["delivery_error"]
    assert (await node.get("/schedules/job"))["consecutive_errors"] == (status == "error")


async def test_a_send_that_works_on_the_retry_is_no_error(world, telegram):
    node, telegram.plan = await world.start(world.channel(telegram)), [502]
    await node.add(every="10s", delivery=ANNOUNCE)
    await world.advance(seconds=10)
    await waiting(node)
    assert [line["delivery_status"] for line in await node.get("/schedule-runs")] == ["pending"]
    await world.advance(seconds=1)
    [line] = await node.log(1)
    assert (line["status"], line["delivery_status"], telegram.texts) == ("ok", "delivered", ["done"])
    assert (await node.get("/schedules/job"))["next_run_at"] == "2027-01-04T00:00:20Z"


async def test_a_failing_webhook_gets_three_tries_with_one_key(world, receiver):
    node, receiver.plan = await world.start(""), [500] * 9
    await node.add(at=world.now.isoformat(), delivery={"mode": "webhook", "to": receiver.url})
    for tries in (2, 3):
        wait = datetime.fromisoformat((await waiting(node))["next_attempt_at"]) - world.now
        await world.advance(seconds=wait.total_seconds())
        await until(lambda tries=tries: len(receiver.tries) == tries)
    [line] = await node.log(1)
    assert (line["status"], line["error"], len(receiver.tries)) == ("error", "127.0.0.1 answered 500.", 3)
    assert len({post.raw["headers"]["Idempotency-Key"] for post in receiver.tries}) == 1


async def test_announcing_with_no_target_needs_an_owner(world, telegram):
    node = await world.start(world.channel(telegram, 'dm_policy = "open"\nallow_from = ["*", 41]'))
    await node.add(every="1h", delivery={"mode": "announce"})
    await node.call("POST", "/schedules/job/run")
    assert "no owner's chat" in (await node.log(1))[0]["error"]
    await node.stop()
    node = await world.start(world.channel(telegram, 'dm_policy = "open"\nallow_from = ["*"]\nowner = [41]'))
    await telegram.say("41", "SAY hello Ada")
    await telegram.say("99", "SAY hello passer-by")
    await telegram.heard(2)
    await node.call("POST", "/schedules/job/run")
    await node.log(2)
    assert (telegram.posts[-1].chat, telegram.posts[-1].text) == ("41", "done")


async def test_replies_outlive_an_outage_and_a_restart_in_order(world):
    async with Telegram() as down:
        config = world.channel(down)
    node = await world.start(config)
    ctx = await node.runtime.build_run_context("jay")
    for word in ("one", "two", "three"):
        await node.runtime.run_agent_turn(ctx, f"SAY {word}", Delivery("announce", "41"))
    assert (await waiting(node))["error"] == "Telegram can't be reached."
    await node.stop()
    await world.advance(minutes=20)
    async with Telegram() as telegram:
        node = await world.start(world.channel(telegram))
        await node.idle()
        assert telegram.texts == ["one", "two", "three"]


async def test_hooks_see_and_change_what_comes_and_goes(world, telegram):
    (world.home / "hooks.py").write_text(
        "from pathlib import Path\n"
        "def received(text, message): return '' if 'spam' in text else f'{text} from {message.sender_id}'\n"
        "def sending(text): return '' if 'private' in text else text.upper()\n"
        "def sent(text, status):\n"
        "    with Path(__file__).with_name('sent').open('a') as file: print(status, text, file=file)\n"
    )
    names = {"message_received": "received", "message_sending": "sending", "message_sent": "sent"}
    await world.start(
        world.channel(telegram) + "[hooks]\n" + "".join(f'{k} = "hooks.py:{v}"\n' for k, v in names.items())
    )
    sent = world.home / "sent"
    await telegram.say("41", "SAY spam")
    await telegram.say("41", "SAY hello")
    await telegram.heard(1)
    await telegram.say("41", "SAY private")
    await until(lambda: sent.exists() and sent.read_text().count("\n") == 2)
    assert sent.read_text() == "delivered HELLO FROM 41\nnot-delivered private from 41\n"
    assert telegram.texts == ["HELLO FROM 41"] and "spam" not in str(world.prompts)


async def test_the_guard_is_applied_again_when_a_callback_is_sent(world, receiver):
    node = await world.start("")
    ctx, options = await node.runtime.build_run_context("jay"), TurnOptions(callback_url=receiver.url, public_only=True)
    handle = await node.runtime.engine.submit(ctx, [new_message("user", "hello")], options)
    await node.idle()
    run = await node.get(f"/runs/{handle.run.id}")
    assert "private or local address" in run["callback_error"] and run["callback_status_code"] is None
    assert receiver.tries == []


async def test_a_node_with_no_api_sends_a_callback_with_its_result(tmp_path, model, receiver):
    (tmp_path / "scrubjay.toml").write_text(f'[agents.jay]\nmodel = "{MODEL}"')
    async with open_node(default_database(tmp_path), environ=environment(tmp_path, model.url)) as node:
        ctx = await node.build_run_context("jay")
        await node.engine.submit(ctx, [new_message("user", "SAY done")], TurnOptions(callback_url=receiver.url))
        await receiver.heard(1)
    result = receiver.posts[0].raw["metadata"]["result"]
    assert [message["content"] for message in result["messages"]] == ["done"]
    assert result["stop_reason"]["stop_reason"] == "end_turn"


async def test_a_plain_turn_writes_nothing_to_the_outbox(world):
    node = await world.start("")
    await node.runtime.run_agent_turn(await node.runtime.build_run_context("jay"), "hello")
    assert await node.get("/deliveries") == []


@pytest.mark.parametrize(
    ("delivery", "problem"),
    [
        ('mode = "announce", channel = "telegrm", to = "41"', "No channel is named 'telegrm'"),
        ('channel = "telegram", to = "https://a.test/digest"', "a chat's id, or else a webhook"),
        ('mode = "webhook", to = "http://[::1/digest"', "http:// or https://"),
    ],
)
async def test_an_agents_delivery_that_could_never_work_stops_the_start(world, telegram, delivery, problem):
    with pytest.raises(ConfigError, match=f"line 4: agents.jay.delivery.*{problem}"):
        await world.start(f"delivery = {{ {delivery} }}" + world.channel(telegram))


async def test_the_owners_route_ends_with_their_access(world, platform):
    node = await world.start(world.channel(platform, f'owner = ["{platform.ada}"]'))
    await platform.say(platform.ada, "SAY hello")
    await platform.heard(1)
    await node.idle()
    await node.stop()
    node = await world.start(world.channel(platform, f'allow_from = ["{platform.bob}"]'))
    await node.add(at=world.now.isoformat(), message="SAY Your digest")
    await node.log(1)
    assert platform.texts == ["hello"]
