"""A long reply appears while it is written, and ends as one message."""

import pytest

from scrubjay.domain.events import DeltaEvent
from scrubjay.domain.prompts import Delta
from scrubjay.gateway.channels import draft_writer
from scrubjay.gateway.channels.drafts import Draft
from scrubjay.store.runs import RUNS
from tests.gateway.test_channels import exchange
from tests.support.scripted_model import Step, tool_call
from tests.support.waiting import until

OPENING = " ".join(["Bees dance."] * 30)


@pytest.fixture(autouse=True)
def slow_reply(world, monkeypatch):
    """The model writes the opening, calls a tool, and waits at the gate before it ends."""
    monkeypatch.setattr(draft_writer, "POLL_SECONDS", 0.01)
    first = Step(text=f"{OPENING}\nNO_REPLY", calls=[tool_call("list_reminders", {})])
    last = Step(text="The end.", gate="gate")
    world.model.answer = lambda request: last if request["messages"][-1]["role"] == "tool" else first


async def drafted(node, platform):
    assert await exchange(platform, platform.ada, "Tell me") == OPENING
    await until(lambda: node.runtime.store.rows("SELECT 1 FROM drafts"))


async def test_the_draft_becomes_the_reply(world, platform):
    node = await world.start(world.channel(platform))
    await drafted(node, platform)
    world.model.release("gate")
    await node.idle()
    assert platform.texts == [f"{OPENING}\n\nThe end."] and "NO_" not in str(platform.posts[0].versions)


async def test_a_restart_posts_nothing_twice(world, telegram):
    node = await world.start(world.channel(telegram))
    await drafted(node, telegram)
    await node.stop()
    world.model.release("gate")
    await (await world.start()).idle()
    assert telegram.texts == [f"{OPENING}\n\nThe end."]


async def test_a_reply_waits_only_briefly_for_a_writer_that_died(world, telegram, monkeypatch):
    async def dead(*_):
        pass

    monkeypatch.setattr(draft_writer.DraftWriter, "_hand_over", dead)
    node = await world.start(world.channel(telegram))
    await drafted(node, telegram)
    world.model.release("gate")
    await until(lambda: node.get("/deliveries"))
    assert telegram.texts == [OPENING]
    await world.advance(seconds=draft_writer.HANDOVER.total_seconds())
    await node.idle()
    assert telegram.texts == [f"{OPENING}\n\nThe end."]


async def test_a_draft_that_is_posted_as_the_turn_ends_is_removed(world, telegram, monkeypatch):
    show = Draft.show

    async def slow_show(draft, text):
        await show(draft, text)
        world.model.release("gate")
        await telegram.heard(2)

    monkeypatch.setattr(Draft, "show", slow_show)
    await world.start(world.channel(telegram))
    await telegram.say("41", "Tell me")
    await until(lambda: telegram.texts == [f"{OPENING}\n\nThe end."])
    assert len(telegram.tries) == 2


async def test_stop_removes_the_draft(world, telegram):
    node = await world.start(world.channel(telegram))
    await drafted(node, telegram)
    await telegram.say("41", "/stop")
    await until(lambda: telegram.texts == ["Stopped."])


async def test_nothing_is_shown_before_a_hook_has_seen_it(world, telegram):
    (world.home / "censor.py").write_text("def hide(text):\n    return text.replace('Bees', 'Ants')\n")
    node = await world.start(world.channel(telegram) + '[hooks]\nmessage_sending = ["censor:hide"]')
    await telegram.say("41", "Tell me")
    await until(lambda: len(world.model.requests) == 2)
    world.model.release("gate")
    await telegram.heard(1)
    await node.idle()
    [run] = await RUNS.all(node.runtime.store)
    assert "Bees" not in str(telegram.tries) and not run.options.stream_tokens


def test_a_try_that_failed_and_reasoning_leave_no_text():
    reply = draft_writer.PartialReply()
    deltas = [("a", "text", "Lost "), ("b", "reasoning", "Hmm "), ("b", "text", "Kept.\n"), ("b", "text", "**NO_RE")]
    reply.add([DeltaEvent(0, id, "step", "agent", None, Delta(kind, text)) for id, kind, text in deltas])
    assert reply.text == "Kept."


async def test_a_draft_on_matrix_becomes_the_reply_across_a_restart(world, matrix):
    node = await (await world.start(world.channel(matrix))).connected()
    await drafted(node, matrix)
    await node.stop()
    world.model.release("gate")
    await (await world.start()).idle()
    await until(lambda: matrix.posts[0].versions)
    [post] = matrix.posts
    assert (post.versions, post.text) == ([OPENING], f"{OPENING}\n\nThe end.")
