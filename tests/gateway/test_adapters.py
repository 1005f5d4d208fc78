"""Each adapter, with its real client library, against a local stand-in for the platform."""

import asyncio

import pytest

from scrubjay.gateway.channels.adapter import SendError
from scrubjay.gateway.channels.markup.tree import parse
from tests.support.adapters import connect, listening
from tests.support.platforms import Discord, Slack, Telegram
from tests.support.waiting import until


async def test_messages_arrive_in_order_with_their_place(platform):
    got, thread = asyncio.Queue(), getattr(platform, "thread", "17")
    async with listening(platform, got.put):
        await platform.say(platform.ada, "a < b & c")
        await platform.say(platform.bob, "chatter", platform.group)
        await platform.say(platform.bob, "hello", platform.group, mention=True, thread=thread)
        direct, chatter, mention = [await asyncio.wait_for(got.get(), 30) for _ in range(3)]
    assert (direct.kind, direct.text, direct.peer) == ("direct", "a < b & c", platform.ada)
    assert direct.chat_id == platform.dm(platform.ada)
    assert (chatter.chat_id, chatter.thread, chatter.mentioned) == (platform.group, None, False)
    assert (mention.chat_id, mention.thread, mention.mentioned, mention.text) == (platform.group, thread, True, "hello")


async def test_a_reply_to_the_bot_is_a_mention_and_other_bots_are_ignored(platform):
    reply, from_a_bot = {
        "telegram": lambda: (
            {"reply_to_message": {"from": platform.bot, "message_id": 1}},
            {"from": {"id": 9, "is_bot": True}},
        ),
        "slack": lambda: ({"parent_user_id": "UBOT", "thread_ts": "1.1"}, {"bot_id": "B9"}),
        "discord": lambda: (
            {
                "type": 19,
                "message_reference": {"channel_id": platform.group, "message_id": "1"},
                "referenced_message": {"id": "1", "type": 0, "content": "", "author": platform.bot},
            },
            {"author": platform.bot | {"id": "9"}},
        ),
    }[platform.kind]()
    got = asyncio.Queue()
    async with listening(platform, got.put):
        await platform.say(platform.ada, "beep", platform.group, **from_a_bot)
        await platform.say(platform.ada, "thanks", platform.group, **reply)
        message = await asyncio.wait_for(got.get(), 30)
    assert (message.text, message.mentioned) == ("thanks", True)


async def test_discord_gives_the_senders_roles_and_knows_the_bots_own():
    got = asyncio.Queue()
    async with Discord() as platform, listening(platform, got.put):
        for text in ("<@&77> hello", "<@&78> hello"):
            await platform.say(platform.ada, text, platform.group, roles=[platform.role])
        other, own = [await asyncio.wait_for(got.get(), 30) for _ in range(2)]
    assert (other.mentioned, own.mentioned, own.text) == (False, True, "hello")
    assert own.guild_id == platform.guild and platform.role in own.roles


async def test_sent_text_notifies_nobody(platform):
    adapter, text = connect(platform), "@everyone <!channel> <@41> <b>bold</b>"
    await adapter.send(platform.group, None, parse(text), "key")
    await adapter.close()
    [post] = platform.posts
    assert post.text == text
    if platform.kind == "discord":
        assert post.raw["allowed_mentions"]["parse"] == [] and post.raw["enforce_nonce"]
        assert post.raw["flags"] & 4  # SUPPRESS_EMBEDS
    elif platform.kind == "telegram":
        assert not post.raw.keys() & {"parse_mode", "entities"}
    else:
        assert "<" not in post.raw["text"] and not post.raw.get("link_names")


@pytest.mark.parametrize(
    ("answer", "trouble", "wait"), [(403, "refused", None), (503, "failed", None), ((429, 40), "limited", 40)]
)
async def test_refusals_are_classed(platform, answer, trouble, wait):
    adapter, platform.plan = connect(platform), [answer]
    with pytest.raises(SendError) as caught:
        await adapter.send(platform.group, None, parse("hello"), "key")
    await adapter.close()
    assert (caught.value.kind, caught.value.retry_after, len(platform.tries)) == (trouble, wait, 1)


async def test_a_wrong_token_is_reported_without_the_token(platform):
    adapter = connect(platform, "wrong-secret")
    with pytest.raises(SendError) as caught:
        await adapter.listen(None, None)
    await adapter.close()
    assert caught.value.kind == "refused" and "secret" not in str(caught.value)


@pytest.mark.parametrize("kind", [Telegram, Slack, Discord])
async def test_a_platform_that_is_down_is_unreachable(kind):
    async with kind() as platform:
        adapter = connect(platform)
    with pytest.raises(SendError) as caught:
        await adapter.send(platform.group, None, parse("hello"), "key")
    await adapter.close()
    assert caught.value.kind == "unreachable" and "secret" not in str(caught.value)


async def test_telegram_markup_that_is_refused_is_sent_plain():
    async with Telegram() as platform:
        adapter, platform.refuse_markup = connect(platform), True
        await adapter.send("41", None, parse("**Hi** <you>"), "key")
        await adapter.close()
    assert platform.texts == ["Hi <you>"] and "entities" not in platform.posts[0].raw


@pytest.mark.parametrize("kind", [Telegram, Slack])
async def test_an_update_is_confirmed_only_once_it_is_stored(kind):
    arrived, stored = asyncio.Event(), asyncio.Event()

    async def receive(message):
        arrived.set()
        await stored.wait()

    def confirmed():
        return not platform.updates if kind is Telegram else platform.acknowledged

    async with kind() as platform, listening(platform, receive) as adapter:
        await platform.say(platform.ada, "hello")
        await arrived.wait()
        await adapter.send(
            platform.group, None, parse("a round trip, in which a confirmation would have arrived"), "key"
        )
        assert not confirmed()
        stored.set()
        await until(confirmed)
