"""The Matrix channel against a real Synapse: what is said."""

import json

import pytest
from aiohttp import web

from scrubjay.domain.errors import ConfigError
from scrubjay.domain.scopes import group_audience, is_direct_session
from scrubjay.gateway.channels.adapter import DownloadError
from scrubjay.gateway.channels.adapters.matrix import sync
from scrubjay.gateway.channels.downloads import download, own_hosts
from scrubjay.gateway.channels.markup.tree import parse
from tests.support.platforms import Local
from tests.support.waiting import until


async def start(world, matrix, more=""):
    keys = f'owner = ["{matrix.ada}"]\nallow_from = ["{matrix.bob}"]\ngroups = ["*"]'
    return await (await world.start(more + world.channel(matrix, keys))).connected()


async def adapter_of(node):
    return await node.runtime.gateway._pool.adapter("matrix")


async def test_a_group_gets_answers_to_mentions_and_replies_in_their_threads(world, matrix):
    await start(world, matrix)
    room = await matrix.new_room(matrix.ada, matrix.bob, matrix.bot)
    root = await matrix.say(matrix.bob, "Lunch is at noon", room)
    await matrix.post(matrix.bob, {"msgtype": "m.notice", "body": f"{matrix.bot} I am a bot"}, room)
    await matrix.say(matrix.ada, "when?", room, mention=True)
    await matrix.heard(1)
    assert f"Bob ({matrix.bob}): Lunch is at noon" in world.prompts[0] and "I am a bot" not in world.prompts[0]
    assert world.prompts[0].endswith(f"Ada ({matrix.ada}): when?")

    await matrix.say(matrix.bob, "thanks", room, reply_to=matrix.posts[0])
    await matrix.heard(2)
    await matrix.say(matrix.ada, "move it", room, mention=True, thread=root.id)
    await matrix.heard(3)
    assert "[In a thread under a message from Bob]\\n> Lunch is at noon" in repr(world.prompts[2])
    assert "when?" not in world.prompts[2] and "In reply to" not in world.prompts[2]
    await matrix.say(matrix.ada, "!new", room, mention=True)
    assert (await matrix.heard(4))[3].startswith("This is a new conversation.")
    assert [(post.chat, post.thread) for post in matrix.posts] == [(room, at) for at in (None, None, root.id, None)]


async def test_what_an_event_carries_outside_its_text_reaches_the_model(world, matrix):
    node = await start(world, matrix)
    first = await matrix.say(matrix.ada, "Tea at 3")
    linked = '<mx-reply><a href="https://a.test/old">x</a></mx-reply>see <a href="https://a.test/menu">the menu</a>'
    reply = {
        "body": f"> <{matrix.ada}> copied\n\nsee the menu",
        "m.relates_to": {"m.in_reply_to": {"event_id": first.id}},
    }
    events = [
        ({"msgtype": "m.text", "formatted_body": linked, **reply}, "see the menu (https://a.test/menu)"),
        ({"msgtype": "m.location", "body": "Home", "geo_uri": "geo:52.5,13.4"}, "Location: 52.5,13.4 (Home)"),
        ({"msgtype": "m.emote", "body": "waves"}, "* Ada waves"),
        ({"msgtype": "m.text", "body": "odd", "m.relates_to": {"m.in_reply_to": 7}, "formatted_body": []}, "odd"),
        ({"msgtype": "m.text", "body": "nested", "x": json.loads("[" * 100 + "]" * 100)}, "nested"),
        ({"msgtype": "m.file", "body": "a.txt", "url": "mxc://../x", "info": "big"}, "not stored on a Matrix server"),
    ]
    for content, shown in events:
        await matrix.post(matrix.ada, content)
        await until(lambda shown=shown: any(shown in prompt for prompt in world.prompts))
    await matrix.edit(first, "Tea at 4")
    await until(lambda: "Tea at 4" in world.prompts[-1])
    assert "the sender has edited it" in world.prompts[-1]
    assert not any(text in world.prompts[-1] for text in ("copied", "a.test/old", "* Tea"))

    await matrix.send_file(matrix.ada, "Voice message.ogg", b"OggS" + bytes(64), "audio/ogg", voice=True)
    await until(lambda: any("transcri" in text for text in matrix.texts))
    await node.idle()


async def test_nobody_can_edit_anothers_message(world, matrix):
    await start(world, matrix)
    room = await matrix.new_room(matrix.ada, matrix.bob, matrix.bot)
    await matrix.edit(await matrix.say(matrix.ada, "I stay", room), "I quit", sender=matrix.bob)
    await matrix.say(matrix.ada, "well?", room, mention=True)
    await matrix.heard(1)
    assert "I stay" in world.prompts[0] and "I quit" not in world.prompts[0]


async def test_the_bot_types_and_its_reply_is_html_that_pings_nobody(world, matrix):
    await start(world, matrix)
    await matrix.say(matrix.ada, "WAIT gate\nSAY **Hi** @room, see [this](https://a.test/) <b>")
    await until(lambda: matrix.typing)
    world.model.release("gate")
    assert await matrix.heard(1) == ["Hi @room, see this (https://a.test/) <b>"]
    sent = matrix.posts[0].raw
    assert sent["formatted_body"] == '<strong>Hi</strong> @room, see <a href="https://a.test/">this</a> &lt;b&gt;'
    assert sent["m.mentions"] == {}


async def test_a_repeated_send_posts_once_and_the_longest_draft_can_be_edited_and_deleted(world, matrix):
    node = await start(world, matrix)
    adapter = await adapter_of(node)
    [id] = {await adapter.send(matrix.ada, None, parse("One"), "key") for _ in range(2)}
    longest, *rest = await node.runtime.gateway._pool.split("matrix", '"<語>" ' * 4000)
    await adapter.edit(matrix.ada, None, id, longest)
    await until(lambda: matrix.posts and matrix.posts[0].versions == ["One"])
    assert len(matrix.posts) == 1 and rest
    await adapter.delete(matrix.ada, None, id)
    await until(lambda: not matrix.posts)


async def test_a_rate_limit_delays_a_reply_by_what_the_homeserver_asks(world, matrix):
    node = await start(world, matrix)
    await matrix.say(matrix.ada, "SAY one")
    await matrix.heard(1)
    await matrix.limit_bot(per_second=1, burst=1)
    await matrix.say(matrix.ada, f"SAY {'word ' * 7000}")

    async def limited():
        return [each for each in await node.get("/deliveries", status="pending") if "429" in (each["error"] or "")]

    async def arrived():
        await world.advance(seconds=1)
        return " ".join(matrix.texts[1:]).count("word") >= 7000

    await until(limited)
    await until(arrived)
    assert " ".join(matrix.texts[1:]).count("word") == 7000


async def test_it_catches_up_after_downtime_but_not_on_what_came_before_its_first_start(world, matrix, monkeypatch):
    monkeypatch.setattr(sync, "PAGE", 2)
    await matrix.say(matrix.ada, "ancient")
    node = await start(world, matrix)
    await matrix.say(matrix.ada, "SAY heard")
    await matrix.heard(1)
    await node.idle()
    await node.stop()
    for number in range(5):
        await matrix.say(matrix.ada, f"missed {number}")
    for number in range(3):  # in a room that the bot is only invited to
        await matrix.say(matrix.bob, f"waited {number}")
    node = await world.start()
    await until(lambda: all(any(last in each for each in world.prompts) for last in ("missed 4", "waited 2")))
    await node.idle()
    for word, count in (("missed", 5), ("waited", 3)):
        sent = next(r["messages"] for r in reversed(world.model.requests) if f"{word} {count - 1}" in str(r))
        said = [line for m in sent if m["role"] == "user" for line in m["content"].splitlines() if word in line]
        assert said == [f"{word} {number}" for number in range(count)]
    assert "ancient" not in "".join(world.prompts) and matrix.texts.count("heard") == 1


async def test_a_download_follows_a_homeserver_to_its_cdn_without_the_token():
    async def redirect(_):
        raise web.HTTPTemporaryRedirect(cdn.url)

    async def serve(request):
        return web.Response(text=request.headers.get("Authorization", "no token"))

    homeserver, cdn = Local(), Local()
    homeserver.app.router.add_get("/", redirect)
    cdn.app.router.add_get("/", serve)
    async with homeserver, cdn:
        rules = {"trusted": own_hosts(homeserver.url), "headers": {"Authorization": "secret"}, "onward": bool}
        assert await download(homeserver.url, 100, **rules) == b"no token"
        with pytest.raises(DownloadError, match="outside this chat service"):
            await download(cdn.url, 100, **rules)


async def test_a_wrong_token_is_named_in_the_channels_state(world, matrix):
    matrix.token = "wrong"
    node = await world.start(world.channel(matrix))

    async def failed():
        return [channel["detail"] for channel in await node.get("/channels") if channel["state"] == "error"]

    assert (await until(failed))[0].startswith("Matrix answered 401: Invalid access token")


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ("", "homeserver's address"),
        ('base_url = "http://127.0.0.1:1"\nowner = ["ada"]', "whole Matrix ids"),
        ('base_url = "http://127.0.0.1:1"\ngroups = ["#team:example.org"]', "room ids"),
    ],
)
async def test_a_wrong_table_is_refused(world, keys, named):
    with pytest.raises(ConfigError, match=named):
        await world.start(f'[channels.matrix]\ntoken_env = "HOOK"\n{keys}')


@pytest.mark.parametrize("room", ["!abc:example.org", "!abc:evil.example:8448", "!abc", "!abc:thread:80"])
def test_a_rooms_memory_goes_by_its_whole_id(room):
    key = f"matrix:group:{room}"
    assert group_audience(key) == group_audience(f"{key}:thread:$root") == f"group:{key}"
    assert is_direct_session("matrix:direct:@ada:example.org") and not is_direct_session(key)
