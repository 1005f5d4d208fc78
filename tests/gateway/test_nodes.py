"""Two nodes that share nothing but a PostgreSQL database."""

import asyncio
from datetime import timedelta

import pytest

from scrubjay.domain.runs import Delivery
from tests.support.postgres import fresh_url
from tests.support.waiting import until


@pytest.fixture
def world(world):
    world.db = fresh_url()
    return world


async def test_each_slot_fires_and_is_delivered_once(world, receiver):
    job = '[[cron]]\nname = "{0}"\nmessage = "SAY {0}"\nevery = "1h"\ndelivery = {{ mode = "webhook", to = "{1}" }}\n'
    names = [f"job{number}" for number in range(12)]
    config = "".join(job.format(name, receiver.url) for name in names)
    nodes = await asyncio.gather(world.start(config), world.start(config))
    for hour in (1, 2):
        world.now += timedelta(hours=1)
        await asyncio.gather(*(node.runtime.gateway.scheduler.tick() for node in nodes))
        log = await nodes[0].log(hour * len(names))
    assert [line["status"] for line in log] == ["ok"] * 24
    assert sorted(receiver.texts) == sorted(names * 2) and len(world.prompts) == 24


async def test_a_chats_replies_keep_their_order_whoever_sends_them(world, telegram):
    nodes = [await world.start(world.channel(telegram)), await world.start()]
    texts = [letter * 4500 for letter in "abcdef"]
    for number, text in enumerate(texts):
        runtime = nodes[number % 2].runtime
        ctx = await runtime.build_run_context("jay", session_key=f"s{number}")
        await runtime.run_agent_turn(ctx, f"SAY {text}", Delivery("announce", "41"))
    await nodes[0].idle()
    assert "".join(telegram.texts) == "".join(texts) and len(telegram.posts) == 12


async def test_one_node_polls_and_the_other_takes_over(world, telegram):
    first, second = await world.start(world.channel(telegram)), await world.start()
    update = await telegram.say("41", "SAY one")
    await until(lambda: telegram.posts and telegram.pollers)
    await second.idle()
    assert telegram.most_pollers == 1
    await first.stop()
    await telegram.say("41", "SAY two")
    await telegram.heard(2)
    await telegram.repeat(update)
    await telegram.say("41", "SAY three")
    assert await telegram.heard(3) == ["one", "two", "three"]


async def test_the_lease_of_a_node_that_has_stalled_runs_out(world, telegram):
    first = await world.start(world.channel(telegram))
    await until(lambda: telegram.pollers)
    keeper = first.runtime.gateway._listeners.loop
    await keeper.close()
    await world.start()
    await world.advance(seconds=31)
    await until(lambda: telegram.pollers == 2)
    await telegram.say("41", "SAY once")
    await until(lambda: not telegram.updates)
    keeper.start()
    await until(lambda: telegram.pollers == 1)
    await first.idle()
    assert telegram.texts == ["once"]
