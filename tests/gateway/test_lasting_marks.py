"""What a run and a message show of their delivery and their edit later on."""

from datetime import timedelta

from scrubjay.store import outbox
from tests.gateway.test_channels import exchange
from tests.gateway.test_chat_content import answered


async def test_a_run_stays_undelivered_when_its_delivery_is_dropped(world, receiver):
    node = await world.start("")
    receiver.plan.append(404)
    for count, name in enumerate(("lost", "sent"), 1):
        await node.add(name=name, at=world.now.isoformat(), delivery={"to": receiver.url})
        lines = await node.log(count)
    await node.runtime.store.write(lambda tx: outbox.drop_settled(tx, world.now + timedelta(days=36_500)))
    assert await node.get("/deliveries") == []
    runs = [await node.get(f"/runs/{line['run_id']}") for line in lines]
    assert [run["delivery_status"] for run in runs] == ["not-delivered", None]


async def test_the_note_before_an_edit_is_not_searched_or_offered_for_forgetting(world, telegram):
    node = await world.start(world.channel(telegram))
    first = await telegram.say("41", "We meet at five\nSAY ok")
    await telegram.heard(1)
    await answered(node, telegram, telegram.edit(first, "We meet at the lighthouse\nSAY ok"))
    assert "has edited it" in world.prompts[-1]
    assert "I found:\n" in (asked := await exchange(telegram, "41", "/forget lighthouse"))
    assert "We meet at the lighthouse" in asked and "earlier message" not in asked
    assert "nothing" in await exchange(telegram, "41", "/forget sender edited")
