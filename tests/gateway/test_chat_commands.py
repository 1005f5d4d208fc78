"""The commands that show or change what the agent holds."""

from scrubjay.gateway.channels.command_list import COMMANDS
from scrubjay.gateway.channels.commands import OWNER_ONLY
from tests.gateway.test_channels import exchange
from tests.gateway.test_forgetting import tables_holding
from tests.support.server import MODEL

GROUP = "-100500"
EVERYBODY = f'owner = [41]\nallow_from = [42, 43]\ngroups = ["{GROUP}"]'
PERSONA = 'memory = { persona = "I am a spy." }'


def note(text):
    return f'Note it.\nCALL memory_insert {{"label": "human", "new_string": "{text}"}}\nSAY noted'


async def in_group(telegram, sender, text):
    return await exchange(telegram, sender, text, GROUP, mention=True)


async def test_help_and_status_call_no_model(world, platform):
    await world.start(world.channel(platform))
    prefix = "!" if platform.kind == "slack" else "/"
    listed = await exchange(platform, platform.ada, "!help")
    assert all(f"{prefix}{name}" in listed for name in COMMANDS)
    status = await exchange(platform, platform.ada, "/STATUS")
    assert all(each in status for each in ("jay", MODEL, "Context: empty", "idle")) and not world.prompts
    assert await exchange(platform, platform.ada, "!status of the build?") == "echo: !status of the build?"
    assert "Context: about" in await exchange(platform, platform.ada, "!status")


async def test_memory_shows_only_the_chats_own(world, telegram):
    await world.start(PERSONA + world.channel(telegram, EVERYBODY))
    await exchange(telegram, "41", note("Keeps bees"))
    await exchange(telegram, "42", note("Plays chess"))
    await in_group(telegram, "41", note("Lunch on Fridays"))
    shown = [
        *[await exchange(telegram, sender, "/memory") for sender in ("41", "42", "43")],
        *[await in_group(telegram, sender, "/memory") for sender in ("41", "42")],
        await exchange(telegram, "41", "/memory BEES"),
    ]
    known = [[word for word in ("spy", "bees", "chess", "Lunch") if word in text] for text in shown]
    assert known == [["spy", "bees"], ["chess"], [], ["Lunch"], ["Lunch"], ["bees"]]


async def test_a_guest_in_the_owners_conversation_sees_and_changes_nothing(world, telegram):
    await world.start(world.channel(telegram, EVERYBODY) + '[session]\ndm_scope = "main"')
    await exchange(telegram, "41", note("Keeps bees"))
    for command in ("/memory", "/forget bees", "/compact", "/model gpt-4o"):
        assert await exchange(telegram, "42", command) == OWNER_ONLY
    assert "Context" not in await exchange(telegram, "42", "/status")


async def test_only_the_owner_changes_the_model(world, telegram):
    await world.start(world.channel(telegram, EVERYBODY))
    other = f"{MODEL.partition('/')[0]}/gpt-4.1"
    assert await exchange(telegram, "42", f"/model {other}") == OWNER_ONLY
    assert "nowhere" in await exchange(telegram, "41", "/model nowhere/none")
    assert "nowhere" not in await in_group(telegram, "41", "/model nowhere/none")
    assert MODEL in await exchange(telegram, "42", "/model")
    assert other in await exchange(telegram, "41", "/model gpt-4.1")
    await exchange(telegram, "42", "hello")
    assert [request["model"] for request in world.model.requests] == ["gpt-4.1"]


async def test_forget_asks_first_and_erases_only_the_senders_own(world, telegram):
    node = await world.start(world.channel(telegram, EVERYBODY))
    [agent], shared = await node.get("/agents/"), await node.call("POST", "/archives/", {"name": "handbook"})
    await node.call("POST", f"/archives/{shared['id']}/passages", {"text": "A locker costs a florin."})
    await node.call("PATCH", f"/agents/{agent['id']}/archives/attach/{shared['id']}")
    assert "florin" in await exchange(telegram, "41", "/forget locker")
    await exchange(telegram, "41", "My locker is by the gym.\nSAY ok")
    await exchange(telegram, "42", "My locker code is zugzwang.\nSAY ok")
    assert await in_group(telegram, "42", "/forget locker") == OWNER_ONLY
    assert "nothing" in await in_group(telegram, "41", "/forget locker")
    assert "few words" in await exchange(telegram, "42", "/forget")
    asked = await exchange(telegram, "42", "/forget locker")
    assert "zugzwang" in asked and "gym" not in asked and "florin" not in asked
    await exchange(telegram, "42", "The locker is blue.\nSAY ok")
    again = await exchange(telegram, "42", asked[asked.rindex("/forget") :])
    assert "have changed" in again and "messages" in await tables_holding(node, "zugzwang")
    await node.idle()
    assert (await exchange(telegram, "42", again[again.rindex("/forget") :])).startswith("Erased.")
    assert not await tables_holding(node, "zugzwang") and "messages" in await tables_holding(node, "gym")


async def test_compact(world, telegram):
    await world.start(world.channel(telegram, EVERYBODY))
    assert "not enough" in await exchange(telegram, "42", "/compact")
    assert await in_group(telegram, "42", "/compact") == OWNER_ONLY
    for number in range(4):
        await exchange(telegram, "42", f"line {number}")
    await telegram.say("42", "WAIT gate\nSAY late")
    assert "middle of a turn" in await exchange(telegram, "42", "/compact")
    count = len(telegram.posts)
    world.model.release("gate")
    await telegram.heard(count + 1)
    assert (await exchange(telegram, "42", "/compact")).startswith("Summarized: ")
    await exchange(telegram, "42", "and now")
    assert "summary_of_earlier_messages" in world.prompts[-1]
