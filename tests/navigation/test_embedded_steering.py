import asyncio

import pytest

import scrubjay
from scrubjay.store.runs import waiting_to_steer
from tests.support.server import MODEL


@pytest.mark.parametrize("streams", [False, True])
async def test_a_message_steers_the_running_turn(open_embedded, streams):
    runtime, working, go_on = await open_embedded(""), asyncio.Event(), asyncio.Event()

    async def work() -> str:
        """Works."""
        working.set()
        await go_on.wait()
        return "worked"

    async def steer():
        if streams:
            return [event.kind async for event in runtime.stream_agent_turn(ctx, "SAY steered", steer=True)]
        result = await runtime.run_agent_turn(ctx, "SAY steered", steer=True)
        return result.steered, result.text

    await runtime.create_agent("jay", model=MODEL, tools=[work])
    ctx = await runtime.build_run_context("jay")
    first = asyncio.create_task(runtime.run_agent_turn(ctx, "CALL work {}\nSAY unsteered"))
    await working.wait()
    second = asyncio.create_task(steer())
    while not await waiting_to_steer(runtime._store, (await runtime._stored(ctx)).id) and not second.done():
        await asyncio.sleep(0.01)
    go_on.set()
    assert ((await first).text, (await first).steered) == ("steered", False)
    assert await second == (["done"] if streams else (True, ""))

    alone = await runtime.run_agent_turn(ctx, "SAY alone", steer=True)
    assert (alone.text, alone.steered) == ("alone", False)
    with pytest.raises(scrubjay.ScrubjayError, match="True or False"):
        await runtime.run_agent_turn(ctx, "hello", steer="no")
