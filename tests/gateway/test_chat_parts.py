"""How the outbox settles a draft, and how a file is fetched."""

import pytest
from aiohttp import web

from scrubjay.domain.deliveries import Button, OutboxItem
from scrubjay.domain.records import new_id
from scrubjay.domain.runs import Delivery
from scrubjay.gateway.channels.adapter import DownloadError, FileTooLarge
from scrubjay.gateway.channels.downloads import download, own_hosts
from scrubjay.store import outbox
from tests.support.platforms import Local
from tests.support.scripted_model import Step
from tests.support.waiting import until


async def test_a_draft_is_replaced_deleted_or_posted_anew(world, platform):
    node = await world.start(world.channel(platform))
    chat = Delivery("announce", platform.group, platform.kind)

    async def send(**content):
        item = OutboxItem(
            id=new_id("delivery"), created_at=world.now, due_at=world.now, kind="chat", delivery=chat, **content
        )
        await node.runtime.store.write(lambda tx: outbox.post(tx, item))
        await node.idle()

    await send(text="so far")
    [draft] = platform.posts
    await send(text=f"first\n\n{'word ' * 900}", draft=draft.id, buttons=(Button("Yes", "yes"),))
    assert draft.versions == ["so far"] and draft.text.startswith("first")
    assert [post.buttons for post in platform.posts] == [[]] * (len(platform.posts) - 1) + [["Yes"]]
    await send(draft=draft.id)
    assert draft not in platform.posts
    await send(text="anew", draft=draft.id)
    assert platform.texts[-1] == "anew"
    assert {each["status"] for each in await node.get("/deliveries")} == {"delivered"}


async def test_a_download_stays_on_its_host_and_within_its_size():
    home, other = Local(), Local()

    async def elsewhere(request):
        other.tries.append(request.path)
        return web.Response()

    async def redirect(request):
        raise web.HTTPFound(f"{other.url}/file")

    async def unmeasured(request):
        response = web.StreamResponse()
        await response.prepare(request)
        await response.write(bytes(100))
        return response

    home.app.add_routes([web.get("/moved", redirect), web.get("/stream", unmeasured)])
    other.app.router.add_get("/file", elsewhere)
    async with home, other:
        trusted = own_hosts(home.url)
        with pytest.raises(DownloadError, match="outside"):
            await download(f"{home.url}/moved", 99, trusted=trusted, headers={"Authorization": "secret"})
        with pytest.raises(FileTooLarge):
            await download(f"{home.url}/stream", 99, trusted=trusted)
        with pytest.raises(DownloadError, match="404"):
            await download(f"{home.url}/gone", 99, trusted=trusted)
    assert other.tries == []


async def test_a_file_that_the_platform_refuses_is_named_in_the_chat(world, telegram):
    node = await world.start(world.channel(telegram))
    telegram.plan = [None, 413]
    await telegram.say("41", 'CALL send_file {"name": "__init__.py", "text": "x = 1"}\nSAY Here it is.')
    notice = "I could not send __init__.py. Telegram answered 413: refused by the platform"
    assert await telegram.heard(2) == ["Here it is.", notice]
    await node.idle()
    assert [each["status"] for each in await node.get("/deliveries")] == ["not-delivered"]


async def test_a_bad_file_is_named_as_it_is(world, telegram):
    await world.start(world.channel(telegram))
    await telegram.send_file("41", "__init__ *new*.py", b"", "text/plain", "SAY Hello.")
    assert await telegram.heard(2) == ["__init__ *new*.py could not be read. It is empty.", "Hello."]


@pytest.mark.parametrize("later", [4, 8])
async def test_a_retry_cuts_the_text_as_before_though_max_lines_has_changed(world, telegram, later):
    lines = [f"line {number}" for number in range(14)]
    world.model.answer = lambda _: Step(text="\n".join(lines))
    telegram.plan = [None, (429, 60)]
    node = await world.start(world.channel(telegram) + "max_lines = 6")
    await telegram.say("41", "Count")

    async def postponed():
        return [each for each in await node.get("/deliveries") if each["error"]]

    await until(postponed)
    await node.stop()
    node = await world.start(world.channel(telegram) + f"max_lines = {later}")
    await world.advance(seconds=61)
    await node.idle()
    assert "\n".join(telegram.texts).splitlines() == lines
