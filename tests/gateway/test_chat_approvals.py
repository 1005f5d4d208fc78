"""Answering an approval request with a button, or with a plain yes."""

import pytest

from tests.gateway.test_channels import ASKING, OWNED, REMEMBER, exchange
from tests.support.waiting import until


async def has_run(node):
    await node.idle()
    return "Keeps bees" in str(await node.get("/blocks/"))


async def press(platform, sender, post, label):
    before = len(platform.posts)
    await platform.press(sender, post, label)
    return (await platform.heard(before + 1))[before]


async def announce(world, node, telegram, message):
    before = len(telegram.posts)
    await node.add(at=world.now.isoformat(), name=f"job{before}", message=message, delivery={"to": 41})
    await telegram.heard(before + 1)
    await node.idle()


async def test_a_button_answers_once_and_only_for_the_owner(world, platform):
    keys = f'owner = ["{platform.ada}"]\nallow_from = ["{platform.bob}"]\ngroups = ["{platform.group}"]'
    node = await world.start(ASKING + world.channel(platform, keys))
    await exchange(platform, platform.ada, REMEMBER)
    question = platform.posts[0]
    assert question.buttons == ["Approve", "Deny"]
    kept = type(question)(**vars(question))
    assert "Only my owner" in await press(platform, platform.bob, question, "Approve")
    assert not await has_run(node)
    assert (await press(platform, platform.ada, question, "Approve")).startswith("done:")
    assert await has_run(node)
    await until(lambda: not question.buttons)
    await exchange(platform, platform.ada, REMEMBER)
    assert "answered already" in await press(platform, platform.ada, kept, "Approve")
    assert len(await node.get("/approvals")) == 1


async def test_another_persons_request_has_buttons_only_in_the_owners_chat(world, telegram):
    node = await world.start(ASKING + world.channel(telegram, OWNED))
    await telegram.say("42", REMEMBER)
    await telegram.heard(2)
    posts = {post.chat: post for post in telegram.posts}
    assert not posts["42"].buttons
    await exchange(telegram, "42", "/stop")
    await node.idle()
    assert "was withdrawn" in await press(telegram, "41", posts["41"], "Approve")


@pytest.mark.parametrize(("word", "runs"), [("Yes!", True), ("no thanks", False)])
async def test_a_plain_word_answers_the_request_that_was_just_put(world, telegram, word, runs):
    node = await world.start(ASKING + world.channel(telegram, OWNED))
    assert await exchange(telegram, "41", word) == f"echo: {word}"
    await exchange(telegram, "41", REMEMBER)
    assert (await exchange(telegram, "41", word)).startswith("done:")
    assert await has_run(node) == runs and not await node.get("/approvals")
    assert await exchange(telegram, "41", word) == f"echo: {word}"


async def test_a_yes_that_may_mean_something_else_approves_nothing(world, telegram):
    node = await world.start(ASKING + world.channel(telegram, OWNED))
    await exchange(telegram, "41", "SAY Would you like a poem?")
    await announce(world, node, telegram, REMEMBER)
    question = telegram.posts[-1]
    assert "can't be sure" in await exchange(telegram, "41", "yes")
    await node.idle()
    await exchange(telegram, "41", "SAY Or a story?")
    assert await exchange(telegram, "41", "yes") == "echo: yes"
    before = len(telegram.posts)
    await telegram.forward("41", "approve")
    await telegram.heard(before + 1)
    assert not await has_run(node)
    assert (await exchange(telegram, "41", "yes", reply_to=question)).startswith("done:")
    assert await has_run(node)


async def test_a_yes_answers_a_jobs_request_in_a_quiet_chat_but_not_one_of_two(world, telegram):
    node = await world.start(ASKING + world.channel(telegram, OWNED))
    await exchange(telegram, "41", "SAY Would you like a poem?")
    await world.advance(hours=1)
    await announce(world, node, telegram, REMEMBER)
    assert (await exchange(telegram, "41", "yes")).startswith("done:")
    await world.advance(hours=1)
    await announce(world, node, telegram, REMEMBER)
    await announce(world, node, telegram, REMEMBER)
    assert "more than one" in await exchange(telegram, "41", "yes")
    assert len(await node.get("/approvals")) == 2


@pytest.mark.parametrize("caption", ["no", "deny, take this one"])
async def test_a_file_whose_caption_reads_like_an_answer_is_not_lost(world, telegram, caption):
    node = await world.start(ASKING + world.channel(telegram, OWNED))
    await exchange(telegram, "41", REMEMBER)
    await telegram.send_file("41", "hives.txt", b"Three hives by the wall", "text/plain", text=caption)
    assert "First I need your decision" in (await telegram.heard(2))[1]
    await exchange(telegram, "41", "deny")
    await node.idle()
    assert "Three hives by the wall" in world.prompts[-1]
