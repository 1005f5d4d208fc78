"""An erased user's words and files also go from the messages in which others quoted them."""

import base64

import pytest

from scrubjay.store import scopes
from scrubjay.store.backup.reconcile import erased_since
from scrubjay.store.backup.replaced import Replaced
from tests.gateway.conftest import telegram, world  # noqa: F401
from tests.gateway.test_chat_content import GROUP, IN_GROUP, answered, png
from tests.gateway.test_forgetting import tables_holding
from tests.support.scripted_model import Step
from tests.support.waiting import until

# ruff: noqa: F811

WORDS = "My locker code is zugzwang.\nDo not tell anybody at all."
BOB = {"id": 42, "first_name": "Bob"}


async def erase_bob(node):
    assert await tables_holding(node, "zugzwang")
    store = node.runtime.store  # as a backup, from which a restore has to erase him again
    later = Replaced(erasures=[("erasure-1", store.project, scopes.row_id(store, "telegram:42"))])
    assert await erased_since(store, later) == [(store.project, "telegram:42")]
    assert (await node.http.delete("/v1/users/telegram:42")).is_success
    assert not await tables_holding(node, "zugzwang") and not await tables_holding(node, "telegram:42")
    assert not await node.runtime.store.rows("SELECT 1 FROM attachments")


@pytest.mark.parametrize("state", ["answered", "in the backlog", "queued"])
async def test_a_reply_loses_the_quote_and_keeps_its_own_words(world, telegram, state):
    node = await world.start(world.channel(telegram, IN_GROUP))
    world.model.answer = lambda request: Step(text="Noted.", gate="gate" if state == "queued" else None)
    photo = await telegram.send_file("42", "a.png", png(), "image/png", WORDS, GROUP)
    if state == "queued":
        await telegram.say("41", "Hello", GROUP, mention=True)
        await until(lambda: world.model.requests)
    await telegram.say("41", "Is that wise?", GROUP, mention=state != "in the backlog", reply_to=photo)
    await until(lambda: tables_holding(node, "Is that wise?"))
    if state == "answered":
        await node.idle()
    await erase_bob(node)
    world.model.release("gate")
    await node.idle()
    await answered(node, telegram, telegram.say("41", "Well?", GROUP, mention=True))
    assert "Is that wise?" in world.prompts[-1] and "zugzwang" not in world.prompts[-1]


async def test_a_forward_goes_with_its_copies_though_its_author_never_wrote_to_the_bot(world, telegram):
    node = await world.start(world.channel(telegram, IN_GROUP))
    world.model.answer = lambda request: Step(text=f"He wrote: {WORDS}")
    origin = {"type": "user", "sender_user": BOB}
    await answered(node, telegram, telegram.say("41", WORDS, forward_origin=origin))
    world.model.answer = None
    await answered(node, telegram, telegram.say("41", "/new"))
    await answered(node, telegram, telegram.say("41", 'CALL conversation_search {"query": "locker"}\nSAY Found.'))
    assert "zugzwang" in world.prompts[-1]
    await erase_bob(node)


async def test_quotes_are_still_theirs_after_an_export_and_import(world, telegram):
    node = await world.start(world.channel(telegram, IN_GROUP))
    world.model.answer = lambda request: Step(text="Noted.")
    photo = await telegram.send_file("42", "a.png", png(), "image/png", WORDS, GROUP)
    await answered(node, telegram, telegram.say("41", "Is that wise?", GROUP, mention=True, reply_to=photo))
    [agent] = await node.get("/agents/")
    document = (await node.http.get(f"/v1/agents/{agent['id']}/export")).content
    (await node.http.post("/v1/agents/import", files={"file": ("a.af", document)})).raise_for_status()
    await erase_bob(node)


async def test_their_export_has_the_files_that_wait_in_a_group(world, telegram):
    node = await world.start(world.channel(telegram, IN_GROUP))
    await telegram.send_file("42", "a.png", png(), "image/png", WORDS, GROUP)
    await until(lambda: tables_holding(node, "zugzwang"))
    [exported] = (await node.get("/users/telegram:42/export"))["attachments"]
    assert base64.b64decode(exported["base64"]) == png()
