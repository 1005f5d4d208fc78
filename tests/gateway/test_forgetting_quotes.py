"""Forgetting reaches the copies that the server quotes for a chat's turn, with a mark before each line."""

import json

import pytest

from tests.gateway.test_channels import OWNED, exchange
from tests.gateway.test_chat_content import GROUP, IN_GROUP, answered, png
from tests.gateway.test_forgetting import tables_holding
from tests.support.scripted_model import Step
from tests.support.waiting import until

WORDS = "My locker code is zugzwang.\n\nDo not tell anybody at all."


async def forget_first(node, role, word):
    query = "SELECT id FROM messages WHERE role = ? AND data LIKE ? ORDER BY seq"
    (id,), *_ = await node.runtime.store.rows(query, role, f"%{word}%")
    await node.call("POST", "/forget", {"id": id})


async def test_an_announcement_goes_from_the_chat_that_was_told_of_it(world, telegram):
    node = await world.start(world.channel(telegram, OWNED))
    world.model.answer = lambda request: Step(text=WORDS)
    await node.add(at=world.now.isoformat(), message="Report.", delivery={"to": 41})
    await node.log(1)
    world.model.answer = None
    await exchange(telegram, "41", "Thanks")
    await node.idle()
    assert "unasked" in world.prompts[-1] and "zugzwang" in world.prompts[-1]
    await forget_first(node, "assistant", "zugzwang")
    assert not await tables_holding(node, "zugzwang")


@pytest.mark.parametrize("mention", [True, False])
async def test_a_reply_loses_its_quote_of_the_message_and_keeps_its_own_words(world, telegram, mention):
    node = await world.start(world.channel(telegram, IN_GROUP))
    world.model.answer = lambda request: Step(text="Noted.")
    said = await telegram.say("41", WORDS, GROUP)
    await answered(node, telegram, telegram.say("42", "Hello", GROUP, mention=True))
    await telegram.say("42", "Is that wise?", GROUP, mention=mention, reply_to=said)
    await until(lambda: tables_holding(node, "Is that wise?"))
    await node.idle()
    await forget_first(node, "user", "zugzwang")
    assert not await tables_holding(node, "zugzwang") and await tables_holding(node, "Is that wise?")


async def test_forgetting_a_reply_leaves_other_quotes_of_what_it_answers(world, telegram):
    node = await world.start(world.channel(telegram, OWNED))
    world.model.answer = lambda request: Step(text="Noted.")
    said = await telegram.say("41", WORDS)
    await telegram.heard(1)
    for text in ("First thought", "Second thought"):
        await answered(node, telegram, telegram.say("41", text, reply_to=said))
    await forget_first(node, "user", "First thought")
    await answered(node, telegram, telegram.say("41", "Well?"))
    assert world.prompts[-1].count("zugzwang") == 2


@pytest.mark.parametrize("kind", ["image", "document"])
async def test_a_reply_loses_its_copy_of_the_file_and_a_file_that_was_sent_twice_stays(world, telegram, kind):
    node = await world.start(world.channel(telegram, OWNED))
    world.model.answer = lambda request: Step(text="Noted.")
    file = ("a.png", png(), "image/png") if kind == "image" else ("a.txt", b"Code 4711.", "text/plain")
    first = await telegram.send_file("41", *file, "The first of them")
    await telegram.heard(1)
    await answered(node, telegram, telegram.say("41", "Is that wise?", reply_to=first))
    await answered(node, telegram, telegram.send_file("41", *file, "The same again"))

    async def holders():
        query = "SELECT m.data FROM attachments a JOIN messages m ON m.id = a.message_id ORDER BY m.seq"
        return [data for (data,) in await node.runtime.store.rows(query)]

    assert len(await holders()) == 3
    await forget_first(node, "user", "The first of them")
    [left] = await holders()
    assert "The same again" in left
    await answered(node, telegram, telegram.say("41", "Well?"))
    sent = json.dumps(world.model.requests[-1])
    assert "Is that wise?" in sent and sent.count("data:image/" if kind == "image" else "4711") == 1
