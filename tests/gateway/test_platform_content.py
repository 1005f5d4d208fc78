"""What each platform carries outside the plain text, in both directions."""

import asyncio
from datetime import timedelta

import pytest

from scrubjay.domain.deliveries import Button
from scrubjay.domain.records import now
from scrubjay.gateway.channels.adapter import DownloadError, FileTooLarge, OutboundFile, SendError
from scrubjay.gateway.channels.adapters import telegram as telegram_adapter
from scrubjay.gateway.channels.command_list import COMMANDS
from scrubjay.gateway.channels.drafts import Draft, DraftRateLimit
from scrubjay.gateway.channels.markup.tree import parse
from scrubjay.gateway.platforms import PLATFORMS
from tests.support.adapters import hearing, listening
from tests.support.platforms import Discord, Receiver, Slack
from tests.support.waiting import until


async def test_files_replies_forwards_and_edits_arrive(platform):
    async with hearing(platform) as heard:
        await platform.send_file(platform.ada, "a.pdf", b"%PDF", "application/pdf", "read this")
        message = await heard()
        [file] = message.files
        assert (message.text, file.name, file.kind, file.size) == ("read this", "a.pdf", "document", 4)
        assert platform.downloads == [] and await file.download(4) == b"%PDF"
        with pytest.raises(FileTooLarge):
            await file.download(3)
        assert platform.downloads == [f"Bearer {platform.token}" if platform.kind == "slack" else None]
        await platform.send_file(platform.ada, "v.ogg", b"OggS", "audio/ogg", voice=True)
        assert (await heard()).files[0].kind == "voice"

        sent = await platform.say(platform.ada, "at five")
        first = await heard()
        await platform.say(platform.ada, "that", reply_to=sent)
        quote = (await heard()).reply_to
        assert (quote.text, quote.author, quote.message_id) == ("at five", "User41", first.message_id)
        await platform.edit(sent, "at six")
        edit = await heard()
        assert (edit.text, edit.edits) == ("at six", first.message_id) and edit.id != first.id
        await platform.forward(platform.ada, "I am quitting tomorrow")
        message = await heard()
        [forward] = message.forwarded
        assert (message.text, message.reply_to, forward.text) == ("", None, "I am quitting tomorrow")
        assert forward.author == ("" if platform.kind == "discord" else "Carol")


async def test_buttons_edits_and_files_go_out(platform):
    got, chat = asyncio.Queue(), platform.dm(platform.ada)
    async with listening(platform, got.put) as adapter:
        id = await adapter.send(chat, None, parse("May"), "1")
        for _ in range(2):
            await adapter.edit(chat, None, id, parse("May I?"), [Button("Yes", "approve #1", "primary")])
        [post] = platform.posts
        assert (post.text, post.versions, post.buttons) == ("May I?", ["May"], ["Yes"])
        assert platform.kind != "discord" or post.raw["allowed_mentions"]["parse"] == []
        await platform.press(platform.ada, post, "Yes")
        press = await asyncio.wait_for(got.get(), 30)
        assert (press.text, press.sender_id, press.kind, press.press.message_id) == (
            "approve #1",
            platform.ada,
            "direct",
            id,
        )
        await until(lambda: platform.acknowledged if platform.kind == "slack" else platform.answered)
        await press.press.remove_buttons()
        assert (post.text, post.buttons) == ("May I?", [])
        await adapter.delete(chat, None, id)
        with pytest.raises(SendError) as caught:
            await adapter.edit(chat, None, id, parse("gone"))
        assert caught.value.kind == "refused"
        to = platform.ada if PLATFORMS[platform.kind].sends_to_sender_id else chat
        await adapter.send_file(to, None, OutboundFile("café menu.png", "image/png", b"PNG"), "2")
        assert [(post.chat, post.file) for post in platform.posts] == [(chat, ("café menu.png", b"PNG"))]


@pytest.mark.parametrize(("kind", "field"), [(Slack, "url_private_download"), (Discord, "url")])
async def test_a_file_on_another_host_is_not_fetched(kind, field):
    async with kind() as platform, Receiver() as other, hearing(platform) as heard:
        await platform.send_file(platform.ada, "a.txt", b"a", "text/plain", **{field: f"{other.url}/a"})
        with pytest.raises(DownloadError, match="outside this chat service"):
            await (await heard()).files[0].download(10)


@pytest.mark.parametrize("kind", [Slack, Discord])
async def test_a_native_command_arrives_as_text(kind):
    async with kind() as platform, hearing(platform) as heard:
        await until(lambda: kind is Slack or platform.commands.keys() == COMMANDS.keys())
        await platform.command(platform.ada, "/model big", platform.group)
        message = await heard()
        assert (message.text, message.chat_id, message.mentioned) == ("/model big", platform.group, True)


async def test_telegram_entities_albums_and_the_rest(telegram, monkeypatch):
    monkeypatch.setattr(telegram_adapter, "ALBUM_SECONDS", 0)
    for text in ("both", ""):
        await telegram.send_file("41", "", b"big", "image/jpeg", text, media_group_id="9")
    async with hearing(telegram) as heard:
        assert telegram.commands.keys() == COMMANDS.keys()
        album = await heard()
        assert (album.text, [await file.download(9) for file in album.files]) == ("both", [b"big", b"big"])
        link = {"type": "text_link", "offset": 3, "length": 4, "url": "https://a.example"}
        marks = [
            link,
            {"type": "strikethrough", "offset": 3, "length": 2},
            {"type": "blockquote", "offset": 8, "length": 3},
        ]
        sent = await telegram.say("41", "🐝 here\na\nb", entities=marks)
        assert (await heard()).text == "🐝 [~~he~~re](https://a.example)\n> a\n> b"
        await telegram.edit(sent, sent["message"]["text"])  # as after a reaction
        await telegram.say("41", "why?", reply_to=sent, quote={"text": "here", "is_manual": True})
        quote = (await heard()).reply_to
        assert (quote.text, quote.partial) == ("here", True)
        for more, note in [
            ({"location": {"latitude": 52.5, "longitude": 13.4}}, "Location: 52.5, 13.4"),
            ({"contact": {"first_name": "Cy", "phone_number": "+1"}}, "Contact: Cy, +1"),
            ({"poll": {"question": "Tea?", "options": [{"text": "y"}, {"text": "n"}]}}, "Poll: Tea? Options: y; n"),
            ({"sticker": {"file_id": "s", "emoji": "👍", "is_animated": True}}, "Sticker 👍"),
        ]:
            await telegram.say("41", "", **more)
            assert (await heard()).notes == (note,)


async def test_telegram_anonymous_senders_and_moves(telegram):
    async with hearing(telegram) as heard:
        for id, kind in ((-100500, "admin"), (-7, "channel")):
            fake = {"from": {"id": 41, "is_bot": True}, "sender_chat": {"id": id, "title": "Hive"}}
            await telegram.say("41", "hello", telegram.group, **fake)
            message = await heard()
            assert (message.anonymous, message.sender_id, message.sender_name) == (kind, f"chat{id}", "Hive")
        await telegram.say("41", "", "-5", migrate_to_chat_id=-100500)
        await telegram.say("41", "", "-100500", migrate_from_chat_id=-5)
        assert [(move.chat_id, move.moved_to) for move in (await heard(), await heard())] == [("-5", "-100500")] * 2


async def test_a_send_follows_a_group_that_has_moved(world, telegram):
    telegram.moved["-5"] = telegram.group
    node = await world.start(world.channel(telegram, 'allow_from = [41]\ngroups = ["-5"]'))
    await telegram.say("41", "SAY one", "-5", mention=True)
    await telegram.heard(1)
    await telegram.say("41", "SAY two", telegram.group, mention=True)
    await telegram.heard(2)
    await node.idle()
    assert [post.chat for post in telegram.posts] == [telegram.group] * 2 and "SAY one" in world.prompts[-1]


async def test_slack_names_blocks_previews_and_the_message_above_a_thread():
    async with Slack() as slack, hearing(slack) as heard:
        table = {"type": "table", "rows": [[{"type": "raw_text", "text": cell} for cell in "ab"]]}
        event = {"type": "message", "user": "U41", "channel": "C500", "ts": "1.1"}
        event["text"] = "<@U42> <#C1|general> <!here> <https://a.example?a&amp;b|this>"
        event["attachments"] = [{"from_url": "u", "title": "Bees"}, {"blocks": [table]}]
        slack.written["1.1"] = event
        await slack.repeat(event)
        message = await heard()
        assert message.text == "@User42 #general @here [this](https://a.example?a&b)"
        assert message.notes == ("Link preview: Bees", "Attachment: a | b")
        changed = {"subtype": "message_changed", "message": event, "previous_message": event}
        await slack.repeat({"type": "message", "channel": "C500", **changed})  # a preview is no edit
        await slack.say("U42", "why?", "C500", thread="1.1")
        start = await (await heard()).thread_start()
        assert start.author == "User41" and start.text.startswith(message.text)
        slack.scopes.remove("files:read")
        await slack.send_file("U41", "a.txt", b"a", "text/plain")
        with pytest.raises(DownloadError, match="files:read"):
            await (await heard()).files[0].download(99)


async def test_discord_mentions_embeds_and_the_start_of_a_thread():
    async with Discord() as discord, hearing(discord) as heard:
        bob = {"id": "42", "username": "bob", "discriminator": "0", "avatar": None}
        more = {"mentions": [bob], "embeds": [{"title": "Bees", "fields": [{"name": "n", "value": "3"}]}]}
        more["sticker_items"] = [{"id": "1", "name": "wave", "format_type": 1}]
        await discord.say("41", "<@42> <@&77> <#500> <:bee:1> <t:0:R>", discord.group, **more)
        message = await heard()
        assert message.text == "@bob @staff #general :bee: 1970-01-01 00:00 UTC"
        assert message.notes == ("Embed: Bees\nn: 3", "Sticker: wave")
        discord.written[0] |= {"id": discord.thread, "content": "the topic"}
        await discord.say("41", "why?", discord.group, thread=discord.thread)
        assert (await (await heard()).thread_start()).text == "the topic\n[Embed: Bees\nn: 3]\n[Sticker: wave]"


@pytest.mark.parametrize("kind", ["telegram", "slack", "discord"])
async def test_drafts_keep_their_pace_and_stop_when_settled(kind):
    time, written, failures = now(), [], []
    platform = PLATFORMS[kind]
    rate_limit = DraftRateLimit(platform, lambda: time)

    async def first_part(markdown):
        return parse(markdown)

    async def write(id, text):
        if failures:
            raise failures.pop()
        written.append((id, text.children[0].text))
        return "7"

    draft, other = (Draft(chat, rate_limit, first_part, write) for chat in "ab")
    for each, text in ((draft, "a"), (draft, "too soon"), (other, "too soon")):
        await each.show(text)
    failures.append(SendError("limited", "", 60))
    for seconds, text in ((platform.draft_seconds, "limited"), (59, "too soon"), (1, "ab")):
        time += timedelta(seconds=seconds)
        await draft.show(text)
    await draft.stop()
    time += timedelta(seconds=60)
    await draft.show("too late")
    assert written == [(None, "a"), ("7", "ab")]
