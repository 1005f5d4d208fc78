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
