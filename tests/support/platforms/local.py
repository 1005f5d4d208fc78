"""What the stand-ins share."""

import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

from aiohttp import web

from tests.support.waiting import until


def units(text):
    return len(text.encode("utf-16-le")) // 2


class File(NamedTuple):
    name: str
    data: bytes


@dataclass
class Post:
    chat: str
    thread: str | None
    text: str  # as a reader sees it
    raw: dict
    id: str = ""
    buttons: list[str] = field(default_factory=list)  # their labels
    file: File | None = None
    versions: list[str] = field(default_factory=list)  # the texts that edits replaced


class Local:
    """`plan` holds the answers to the coming sends: None accepts, a status refuses, and (429, wait) limits."""

    def __init__(self):
        self.app = web.Application(client_max_size=60 * 2**20)
        self.tries, self.posts, self.plan, self.typing = [], [], [], []
        self.files, self.downloads, self.commands = {}, [], {}
        self.ids = itertools.count(1000)

    async def __aenter__(self):
        self._runner = web.AppRunner(self.app, shutdown_timeout=0.01, handler_cancellation=True, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    @property
    def texts(self):
        return [post.text for post in self.posts]

    async def heard(self, count):
        await until(lambda: len(self.posts) >= count)
        return self.texts

    def find(self, chat, id):
        return next((post for post in self.posts if post.id == id and chat in (post.chat, post.thread)), None)

    def change(self, post, text, raw, buttons):
        if text != post.text:
            post.versions.append(post.text)
        post.text, post.raw, post.buttons = text, raw, buttons

    def keep(self, data):
        self.files[id := f"F{next(self.ids)}"] = data
        return id

    def hand_over(self, request):
        self.downloads.append(request.headers.get("Authorization"))
        data = self.files.get(request.match_info["file"])
        return web.Response(status=404) if data is None else web.Response(body=data)

    def attempt(self, post):
        """The planned status and wait, or (200, None) once the post is taken."""
        self.tries.append(post)
        step = self.plan.pop(0) if self.plan else None
        if step is None:
            self.posts.append(post)
        return step if isinstance(step, tuple) else (step or 200, None)


class Receiver(Local):
    def __init__(self):
        super().__init__()
        self.app.router.add_post("/{path:.*}", self._post)

    async def _post(self, request):
        body = await request.json()
        status, _ = self.attempt(Post(request.path, None, body.get("summary", ""), body | {"headers": request.headers}))
        return web.Response(status=status)
