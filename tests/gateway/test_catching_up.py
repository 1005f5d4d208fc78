"""Discord doesn't send again what no server received, so the server asks for it."""

import pytest

from tests.support.platforms import Discord
from tests.support.waiting import until


@pytest.fixture
async def discord(world):
    async with Discord() as platform:
        platform.clock = lambda: world.now
        yield platform


async def start(world, config=None):
    node = await world.start(config)

    async def connected():
        return [channel["state"] for channel in await node.get("/channels")] == ["connected"]

    await until(connected)
    await node.idle()
    return node


async def test_what_known_people_wrote_meanwhile_is_answered_once(world, discord):
    discord.say_unheard(discord.ada, "SAY before the first start")
    await world.advance(seconds=1)
    discord.unknown_users = {"40"}
    node = await start(world, world.channel(discord, 'allow_from = [40, 41, "ada"]'))
    await discord.say(discord.bob, "hello")
    await discord.heard(1)
    await node.call("POST", "/pairings/approve", {"code": discord.texts[0].split()[-1]})
    await discord.say(discord.ada, "SAY heard")
    await discord.heard(3)
    await node.idle()
    await node.stop()

    await world.advance(hours=1)
    for sender in (discord.bob, discord.ada, "43"):
        discord.say_unheard(sender, f"SAY missed {sender}")
    for _ in range(2):
        await (await start(world)).stop()
    assert len(discord.posts) == 5 and len(world.prompts) == 3
    assert {(post.chat, post.text) for post in discord.posts[3:]} == {("741", "missed 41"), ("742", "missed 42")}


async def test_what_was_refused_or_is_too_old_to_be_told_from_a_repeat_stays_unanswered(world, discord):
    node = await start(world, world.channel(discord, 'dm_policy = "allowlist"\nallow_from = [41]'))
    await discord.say(discord.bob, "SAY refused")
    await world.advance(seconds=1)
    await discord.say(discord.ada, "SAY heard")
    await discord.heard(1)
    await node.idle()
    await node.stop()
    await (await start(world, world.channel(discord))).stop()

    discord.say_unheard(discord.ada, "SAY stale")
    await world.advance(days=8)
    discord.say_unheard(discord.ada, "SAY fresh")
    await start(world)
    assert discord.texts == ["heard", "fresh"] and "stale" not in world.prompts[-1]


@pytest.mark.parametrize(("groups", "answers"), [("[900]", 2), ("[499]", 0)])
async def test_a_servers_channels_and_threads_are_caught_up_on(world, discord, groups, answers):
    await (await start(world, world.channel(discord, f"allow_from = [41]\ngroups = {groups}"))).stop()
    await world.advance(hours=1)
    discord.say_unheard(discord.ada, "chatter", discord.group)
    for chat in (discord.group, discord.thread):
        discord.say_unheard(discord.ada, "hello", chat, mention=True)
    for _ in range(2):
        await (await start(world)).stop()
    assert len(discord.posts) == len({post.thread for post in discord.posts}) == answers
    assert any("chatter" in prompt for prompt in world.prompts) == bool(answers)
