"""A runtime that opens the store with no config, or with the wrong one, destroys nothing."""

import pytest

from scrubjay.domain.runs import Delivery
from tests.support.platforms import Receiver, Telegram
from tests.support.server import MODEL
from tests.support.waiting import until

JOB = '[[cron]]\nname = "{}"\nmessage = "SAY done"\n{}\n'
JOBS = "".join(
    JOB.format(*job)
    for job in (("once", 'at = "2027-01-04"'), ("paused", 'every = "1h"'), ("daily", 'cron = "0 1 * * *"\ntz = "UTC"'))
)
either_way = pytest.mark.parametrize("file", [False, True], ids=["no config", "another config"])


async def tried(node):
    async def failing():
        return any(delivery["error"] for delivery in await node.get("/deliveries"))

    await until(failing)


@either_way
async def test_jobs_keep_their_state_and_only_their_own_config_fires_them(world, file):
    node = await world.start(JOBS)
    await node.log(1)
    await node.call("PATCH", "/schedules/paused", {"enabled": False})
    before = await node.get("/schedules")
    await node.stop()
    node = await world.start("", file=file)
    await world.advance(hours=2)
    assert (await node.http.post(f"/v1/schedules/{before[0]['id']}/run")).status_code == 409
    assert await node.get("/schedules") == ([] if file else before) and len(await node.log(1)) == 1
    await node.stop()
    node = await world.start(JOBS)
    assert [line["name"] for line in await node.log(2)] == ["once", "daily"]
    assert not (await node.get("/schedules/paused"))["enabled"]


async def test_dropped_jobs_hold_up_no_other_and_go_after_a_week(world):
    await (await world.start("".join(JOB.format(f"job{n}", 'every = "1m"') for n in range(40)))).stop()
    node = await world.start("")
    await node.add(name="job1", at="2027-01-04T00:05", delete_after_run=True)
    await world.advance(minutes=5)
    assert [line["status"] for line in await node.log(1)] == ["ok"]
    await world.advance(days=8)

    async def gone():
        return not await node.runtime.store.rows("SELECT 1 FROM schedules")

    await until(gone)


@either_way
async def test_a_queued_reply_waits_for_a_config_with_its_channel(world, file):
    async with Telegram() as down:
        config = world.channel(down)
    node = await world.start(config)
    await node.runtime.run_agent_turn(
        await node.runtime.build_run_context("jay"), "SAY one", Delivery("announce", "41")
    )
    await tried(node)
    await node.stop()
    await world.advance(minutes=1)
    node = await world.start("", file=file)
    ctx = await node.runtime.build_run_context("jay", requested_model=MODEL)
    await node.runtime.run_agent_turn(ctx, "SAY two", Delivery("announce", "41", "telegram"))
    await node.stop()
    async with Telegram() as telegram:
        await (await world.start(world.channel(telegram))).idle()
        assert telegram.texts == (["one"] if file else ["one", "two"])


async def test_a_webhook_waits_for_its_token_but_not_for_ever(world):
    async with Receiver() as down:
        delivery = Delivery("webhook", down.url)
    node = await world.start('[webhooks]\ndelivery_token_env = "HOOK"')
    await node.runtime.run_agent_turn(await node.runtime.build_run_context("jay"), "SAY one", delivery)
    await tried(node)
    await node.stop()
    await world.advance(minutes=1)
    node = await world.start(file=False)
    assert await node.runtime.gateway.outbox._heads(1) == []
    await world.advance(days=7)
    assert len(await node.runtime.gateway.outbox._heads(1)) == 1


async def test_a_conversation_is_kept_as_long_as_its_own_config_said(world):
    node = await world.start('[session]\nrun_retention = "500w"')
    await node.add(at=world.now.isoformat())
    [line] = await node.log(1)
    await node.stop()
    node = await world.start(file=False)
    await world.advance(days=300)
    await node.runtime.gateway._sweep()
    assert await node.get(f"/conversations/{line['conversation_id']}")
