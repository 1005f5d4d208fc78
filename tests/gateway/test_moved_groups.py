"""A Telegram group that becomes a supergroup, and admins who write in a group's name."""

import pytest

from tests.gateway.test_channels import exchange
from tests.support.waiting import until

OLD, NEW = "-500", "-100500"


def config(world, telegram, group):
    binding = f'[[bindings]]\nagent = "clerk"\nmatch = {{ channel = "telegram", peer = "{group}" }}\n'
    keys = f'agent = "jay"\nallow_from = [41]\ngroups = ["{group}"]'
    return f'[agents.clerk]\nsystem = "You are the clerk."\n{world.channel(telegram, keys)}{binding}'


async def move(telegram):
    await telegram.say("41", "", OLD, migrate_to_chat_id=int(NEW))
    await telegram.say("41", "", NEW, migrate_from_chat_id=int(OLD))


@pytest.mark.parametrize("named", [OLD, NEW])
async def test_history_reminders_access_and_waiting_replies_follow_the_group(world, telegram, named):
    node = await world.start(config(world, telegram, OLD))
    remind = 'We like tea.\nCALL set_reminder {"message": "Tea\\nSAY Tea time", "after": "1h"}\nSAY set'
    await exchange(telegram, "41", remind, OLD, mention=True)
    telegram.plan = [(429, 40)]
    await telegram.say("41", "Hi\nSAY held up", OLD, mention=True)

    async def limited():
        return any(each["error"] for each in await node.get("/deliveries"))

    await until(limited)
    await move(telegram)
    await until(lambda: node.runtime.store.rows("SELECT 1 FROM chat_moves"))
    await node.stop()
    node = await world.start(config(world, telegram, named))
    await world.advance(hours=1)
    await node.log(1)
    await exchange(telegram, "41", "Hi\nSAY still here", NEW, mention=True)
    after = [(post.chat, post.text) for post in telegram.posts[1:]]
    assert after == [(NEW, "held up"), (NEW, "Tea time"), (NEW, "still here")]
    assert "We like tea" in world.prompts[-1] and "the clerk" in str(world.model.requests[-1]["messages"][0])


async def test_a_move_that_is_found_out_late_keeps_the_newer_memory(world, telegram):
    await world.start(config(world, telegram, NEW))
    await exchange(telegram, "41", "We like coffee.", NEW, mention=True)
    await move(telegram)
    await exchange(telegram, "41", "And now?", NEW, mention=True)
    assert "We like coffee" in world.prompts[-1]


@pytest.mark.parametrize(
    ("keys", "heard"),
    [(f'groups = ["{NEW}"]', True), ('groups = ["*"]', False), (f'groups = ["{NEW}"]\ngroup_allow_from = [41]', False)],
)
async def test_an_anonymous_admin_is_let_into_a_group_that_the_config_names(world, telegram, keys, heard):
    node = await world.start(world.channel(telegram, f"allow_from = [41]\n{keys}"))
    disguise = {
        "from": {"id": 1087968824, "is_bot": True, "first_name": "Group"},
        "sender_chat": {"id": int(NEW), "type": "supergroup", "title": "Club"},
    }
    await telegram.say("42", "Hi\nSAY hello admin", NEW, mention=True, **disguise)
    await exchange(telegram, "41", "SAY hello")
    await node.idle()
    assert ("hello admin" in telegram.texts) == heard
