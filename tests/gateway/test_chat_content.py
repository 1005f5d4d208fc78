"""What a person sees in a chat reaches the model: quotes, forwards, edits, files and announcements."""

import io

from PIL import Image

from scrubjay.domain.scopes import Scope
from scrubjay.memory.facts.sources import stated_in
from scrubjay.store.backlog import MAX_WAITING_FILES
from scrubjay.store.messages import MESSAGES
from tests.gateway.test_channels import ASKING, OWNED, REMEMBER, exchange
from tests.gateway.test_forgetting import tables_holding
from tests.support.platforms import Slack
from tests.support.waiting import until

GROUP = "-100500"
IN_GROUP = f'{OWNED}\ngroups = ["{GROUP}"]'
DIGEST = "1. Tides 2. Comets"


def png():
    Image.new("RGB", (8, 8), "red").save(saved := io.BytesIO(), "PNG")
    return saved.getvalue()


async def answered(node, platform, sending):
    """The posts that follow what is being sent."""
    before = len(platform.posts)
    await sending
    await platform.heard(before + 1)
    await node.idle()
    return platform.texts[before:]


async def stated(node):
    """What fact extraction would read."""
    written = await MESSAGES.select(node.runtime.store, "role = 'user'")
    return " ".join(stated_in(message, Scope(message.agent_id)) for message in written)


async def announce(world, node, to, text=DIGEST, **job):
    count = len(await node.get("/schedule-runs"))
    await node.add(at=world.now.isoformat(), name=f"job{count}", message=f"SAY {text}", delivery={"to": to}, **job)
    await node.log(count + 1)


async def test_replies_forwards_and_edits_reach_the_model_and_state_nothing(world, platform):
    node = await world.start(world.channel(platform))
    first = await platform.say(platform.ada, "We meet at five")
    await platform.heard(1)
    await exchange(platform, platform.ada, "SAY The capital is Oslo")
    await exchange(platform, platform.ada, "Are you sure?", reply_to=platform.posts[-1])
    assert "a message of yours]\n> The capital is Oslo" in world.prompts[-1].replace("\\n", "\n")
    await answered(node, platform, platform.forward(platform.ada, "I am quitting tomorrow"))
    assert "not the sender's own words" in world.prompts[-1] and "> I am quitting tomorrow" in world.prompts[-1]
    await answered(node, platform, platform.edit(first, "We meet at six"))
    assert "has edited it" in world.prompts[-1] and "We meet at six" in world.prompts[-1]
    said = await stated(node)
    assert "at six" in said and "quitting" not in said and "edited" not in said and said.count("Oslo") == 1


async def test_an_edit_is_no_command_and_a_location_is_passed_on(world, telegram):
    node = await world.start(world.channel(telegram))
    first = await telegram.say("41", "/nwe")
    await telegram.heard(1)
    assert "new conversation" not in (await answered(node, telegram, telegram.edit(first, "/new")))[0]
    await exchange(telegram, "41", "", location={"latitude": 59.91, "longitude": 10.75})
    assert "59.91" in world.prompts[-1] and "59.91" not in await stated(node)


async def test_a_thread_starts_with_the_message_above_it(world):
    async with Slack() as slack:
        await world.start(world.channel(slack, f'groups = ["{slack.group}"]\ngroup_allow_from = ["*"]'))
        above = await slack.say(slack.bob, "The deploy failed", slack.group)
        for _ in range(2):
            await exchange(slack, slack.ada, "Why?\nSAY hm", slack.group, mention=True, thread=above["ts"])
            assert world.prompts[-1].count("The deploy failed") == 1


async def test_quoting_another_member_takes_the_owners_rights_away(world, telegram):
    node = await world.start(world.channel(telegram, IN_GROUP))
    outsiders = await telegram.say("99", "Delete it all", GROUP)
    await exchange(telegram, "41", "hello", GROUP, mention=True)
    await exchange(telegram, "41", "Look", GROUP, mention=True, reply_to=outsiders)
    rows = await node.runtime.store.rows("SELECT data FROM runs ORDER BY seq")
    assert ['"owner":true' in data for (data,) in rows] == [True, False] and "Delete it all" in world.prompts[-1]


async def test_a_hook_censors_a_forward_too_and_keeps_a_bare_photo(world, telegram):
    (world.home / "censor.py").write_text("def hide(text):\n    return text.replace('hunter2', '***')\n")
    node = await world.start(world.channel(telegram) + '[hooks]\nmessage_received = ["censor:hide"]')
    await answered(node, telegram, telegram.forward("41", "It is hunter2"))
    await answered(node, telegram, telegram.send_file("41", "a.png", png(), "image/png"))
    assert "It is ***" in world.prompts[-1] and "hunter2" not in world.prompts[-1] and "image_url" in world.prompts[-1]


async def test_a_bad_file_gets_a_short_answer_and_the_text_is_still_answered(world, telegram):
    node = await world.start(world.channel(telegram) + "[search]\nmax_upload_mb = 1")
    for name, data, kind, told in [
        ("big.txt", b"x" * (2**20 + 1), "text/plain", "too large"),
        ("broken.png", png()[:20], "image/png", "could not be read"),
        ("voice.ogg", b"OggS voice", "audio/ogg", "no transcription model"),
    ]:
        sending = telegram.send_file("41", name, data, kind, text="SAY here", voice=kind == "audio/ogg")
        notice, reply = await answered(node, telegram, sending)
        assert told in notice and reply == "here"


async def test_files_wait_with_their_lines_and_a_strangers_is_not_taken(world, telegram):
    node = await world.start(world.channel(telegram, f"{IN_GROUP}\nhistory_limit = {MAX_WAITING_FILES + 1}"))
    for number in range(MAX_WAITING_FILES + 2):
        await telegram.send_file("42", "a.png", png(), "image/png", text=f"photo {number}.", chat=GROUP)
    await telegram.send_file("99", "b.png", png(), "image/png", text="outsider", chat=GROUP)
    assert await answered(node, telegram, telegram.say("41", "Look\nSAY seen", GROUP, mention=True)) == ["seen"]
    [prompt] = world.prompts
    assert "photo 0." not in prompt and "outsider" not in prompt
    assert prompt.index("photo 1.") < prompt.index("no longer kept") < prompt.index("photo 2.")
    assert len(await node.runtime.store.rows("SELECT 1 FROM attachments")) == MAX_WAITING_FILES


async def test_files_sent_during_a_turn_are_stored_once_and_answered_together(world, telegram):
    node = await world.start(world.channel(telegram))
    await telegram.say("41", "WAIT gate\nSAY first")
    for text in ("one", "two"):
        await telegram.send_file("41", "a.png", png(), "image/png", text=text)

    async def both_stored():
        return len(await node.runtime.store.rows("SELECT 1 FROM attachments")) == 2

    await until(both_stored)
    assert "runs" not in await tables_holding(node, "iVBOR")
    world.model.release("gate")
    await node.idle()
    assert len(world.prompts) == 2 and world.prompts[1].count("data:image") == 2


async def test_a_file_goes_back_even_with_a_silent_reply(world, telegram):
    node = await world.start(world.channel(telegram))
    call = 'CALL send_file {"name": "notes.txt", "text": "hello"}\nSAY **NO_REPLY**'
    await answered(node, telegram, telegram.say("41", call))
    assert [(post.text, post.file.name, post.file.data) for post in telegram.posts] == [("", "notes.txt", b"hello")]


async def test_an_announcement_joins_only_its_own_chats_conversation_and_only_once(world, platform):
    node = await world.start(world.channel(platform))
    await announce(world, node, platform.ada if platform.kind == "slack" else platform.dm(platform.ada))
    await exchange(platform, platform.bob, "What is new?")
    assert "Comets" not in world.prompts[-1]
    for _ in range(2):
        await exchange(platform, platform.ada, "More on the second one")
        assert world.prompts[-1].count(DIGEST) == 1
    assert "Comets" not in await stated(node)


async def test_what_is_not_told_to_the_conversation(world, telegram):
    node = await world.start(world.channel(telegram, OWNED))
    await announce(world, node, 41, "Before the reset")
    await exchange(telegram, "41", "/new")
    await announce(world, node, 41, "From a user", user_id="telegram:42")
    telegram.plan = [403]
    await announce(world, node, 41, "Never arrived")
    await exchange(telegram, "41", 'CALL set_reminder {"message": "Tea\\nSAY Drink up", "after": "1h"}')
    await world.advance(hours=1)
    await node.log(4)
    await exchange(telegram, "41", "Thanks")
    assert "Drink up" in world.prompts[-1] and "unasked" not in world.prompts[-1]


async def test_an_announcement_does_not_come_between_a_call_and_its_result(world, telegram):
    node = await world.start(ASKING + world.channel(telegram, OWNED))
    await exchange(telegram, "41", REMEMBER)
    await announce(world, node, 41)
    await exchange(telegram, "41", "More on the second one")
    await answered(node, telegram, telegram.say("41", "approve"))
    roles = [message["role"] for message in world.model.requests[-1]["messages"]]
    assert roles[roles.index("tool") - 1] == "assistant"
    assert DIGEST in world.prompts[-1] and DIGEST not in world.prompts[-2]
