"""An adapter that is connected to a stand-in, with no server behind it."""

import asyncio
from contextlib import asynccontextmanager
from pkgutil import resolve_name

from scrubjay.domain.records import now
from scrubjay.gateway.background import cancel_tasks
from scrubjay.gateway.channels.adapter import Account
from scrubjay.gateway.platforms import PLATFORMS
from tests.support.platforms import Slack
from tests.support.waiting import until


class NothingMissed:
    async def unread(self):
        return now(), []

    def covers(self, *ids):
        return False

    async def move(self, to):
        pass


async def admits_all(sender_id, group_id, *, to_pair=False):
    return True


def connect(platform, token=None):
    make = resolve_name(f"scrubjay.gateway.channels.adapters.{PLATFORMS[platform.kind].adapter}")
    return make(Account(token or platform.token, Slack.app_token, platform.url, NothingMissed(), admits_all))


@asynccontextmanager
async def listening(platform, receive):
    adapter, names = connect(platform), []
    task = asyncio.create_task(adapter.listen(receive, names.append))
    try:
        await until(lambda: names or (task.done() and task.result()))
        assert names[0] == "@jay_bot"
        yield adapter
    finally:
        await cancel_tasks([task])
        await adapter.close()
        if not task.cancelled():
            task.result()


@asynccontextmanager
async def hearing(platform):
    """Gives a function that waits for the next message."""
    got = asyncio.Queue()
    async with listening(platform, got.put):
        yield lambda: asyncio.wait_for(got.get(), 30)
