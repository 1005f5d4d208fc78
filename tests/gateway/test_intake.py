"""While a file is read, only its own chat waits, and nothing is lost or reordered."""

import asyncio
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.domain.errors import Unavailable
from scrubjay.engine import attachments
from scrubjay.gateway.channels.adapter import Inbound, InboundFile
from scrubjay.gateway.channels.adapters import telegram as telegram_adapter
from scrubjay.gateway.channels.intake import open_intake
from tests.gateway.test_contract import chat, new_platform  # noqa: F401
from tests.support.waiting import until

FILE = InboundFile(name="a.txt", media_type="", download=None)


def inbound(id, chat_id, has_file=False, **more):
    return Inbound(id=id, chat_id=chat_id, kind="group", sender_id="", text="", files=(FILE,) * has_file, **more)


@pytest.mark.parametrize("restart", [False, True])
async def test_another_chat_is_answered_while_a_file_is_read(world, chat, monkeypatch, restart):  # noqa: F811
    reading, finish = asyncio.Event(), asyncio.Event()

    async def slowly(raw, *_, **__):
        reading.set()
        await finish.wait()
        return raw.decode()

    monkeypatch.setattr(attachments, "read_document", slowly)
    monkeypatch.setattr(telegram_adapter, "BUSY_POLL_SECONDS", 0.02)
    chat.clock = lambda: world.now  # by which Discord finds what was missed
    node = await (await world.start(world.channel(chat))).connected()
    first = await chat.send_file(chat.ada, "plan.txt", b"split the hive", "text/plain", "first")
    await until(reading.is_set)
    second = await chat.say(chat.ada, "second\nSAY Both read.")
    for text in ("Hello.", "Again."):
        await chat.say(chat.bob, f"SAY {text}")
        await until(lambda text=text: text in chat.texts)
    await node.idle()
    assert chat.texts == ["Hello.", "Again."]
    if restart:
        await node.stop()
        node = await (await world.start()).connected()
        if chat.kind == "slack":  # which sends again what was not acknowledged
            assert len(chat.acknowledged) == 2
            for event in (first, second):
                await chat.repeat(event)
    finish.set()
    await until(lambda: "Both read." in chat.texts)
    await node.idle()
    prompt = world.prompts[-1]
    assert [prompt.count(text) for text in ("first", "second")] in ([1, 1], [2, 1])  # the first may have been echoed
    assert prompt.index("split the hive") < prompt.index("second")
    assert [post.text for post in chat.posts if post.chat == chat.dm(chat.bob)] == ["Hello.", "Again."]


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.booleans(), st.integers(0, 20)), min_size=1, max_size=12),
    st.integers(0, 20),
)
def test_no_message_or_checkpoint_overtakes_one_that_is_slow_or_fails(plan, failing):
    stored, confirmed = [], []

    async def receive(message):
        for _ in range(plan[at := int(message.id)][2]):
            await asyncio.sleep(0)
        if at == failing:
            raise Unavailable("The store is down.")
        assert all(before in stored for before in range(at) if plan[before][0] == message.chat_id)
        stored.append(at)

    async def confirm(at):
        assert set(range(at + 1)) <= set(stored) and confirmed == list(range(at))
        confirmed.append(at)

    async def listen():
        async with open_intake(receive) as intake:
            for at, (chat_id, has_file, _) in enumerate(plan):
                await intake.put(inbound(str(at), chat_id, has_file))
                await intake.checkpoint(partial(confirm, at))
            await intake.settle(30)

    if failing < len(plan):
        with pytest.raises(Unavailable):
            asyncio.run(listen())
    else:
        asyncio.run(listen())
        assert len(stored) == len(confirmed) == len(plan)


async def test_a_group_that_moves_keeps_its_order():
    stored, finish = [], asyncio.Event()

    async def receive(message):
        if message.files:
            await finish.wait()
        stored.append(message.id)

    async with open_intake(receive) as intake:
        for message in (inbound("file", "old", True), inbound("move", "old", moved_to="new"), inbound("text", "new")):
            await intake.put(message)
        finish.set()
    assert stored == ["file", "move", "text"]
