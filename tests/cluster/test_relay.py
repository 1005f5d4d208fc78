"""A follower on another node gets a run's tokens before they are stored."""

import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.domain.events import DeltaEvent
from scrubjay.domain.messages import new_message
from scrubjay.domain.prompts import Delta
from scrubjay.domain.runs import TurnOptions
from scrubjay.engine.runs.feed import WANTED, Feed
from tests.support.postgres import migrated_url
from tests.support.server import MODEL

SAID = "Bees dance to tell each other where the flowers are."


async def text_so_far(handle):
    text = ""
    async for event in handle.events():
        if isinstance(event, DeltaEvent) and event.delta.kind == "text" and (text := text + event.delta.text) == SAID:
            return event.seq
    raise AssertionError(text)


async def test_tokens_cross_only_when_they_are_wanted(start_runtime):
    url, config = migrated_url(), f'[agents.jay]\nmodel = "{MODEL}"'
    one, two = await start_runtime(config, db=url), await start_runtime(config, db=url)
    notices = []
    for topic in (WANTED, "run_deltas"):
        one.db.listen(topic, notices.append)
    script = f'CALL memory_insert {{"label": "human", "new_string": "bees"}}\nSTALL {SAID}'
    ctx = await one.build_run_context("jay")
    here = await one.engine.submit(ctx, [new_message("user", script)], TurnOptions(stream_tokens=True))
    last = await text_so_far(here)
    assert notices == []
    # The model never ends its reply, so none of it is stored.
    there = [two.inbox.follow(two.store, here.run) for _ in range(2)]
    assert await asyncio.gather(*map(text_so_far, there)) == [last, last]
    await two.engine.cancel(two.store, here.run.id)
    assert [event async for event in there[0].events(last)][-1].run.status == "cancelled"


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.sampled_from([0, 10]), st.integers(1, 6), st.integers(0, 4))))
def test_lost_and_repeated_notices_leave_no_gap(notices):
    feed = Feed()
    for stored, first, count in notices:
        seqs = range(stored + first, stored + first + count)
        feed.mirror(stored, [DeltaEvent(seq, "message", "step", "agent", None, Delta("text", "x")) for seq in seqs])
        assert [each.seq - feed.mirrored_after for each in feed.mirrored] == list(range(1, len(feed.mirrored) + 1))
