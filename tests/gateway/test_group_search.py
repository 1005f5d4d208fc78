async def test_a_search_from_a_group_chat_finds_nothing_of_other_chats(world, telegram):
    keys = f'allow_from = ["{telegram.ada}"]\ngroups = ["{telegram.group}"]\ngroup_allow_from = ["*"]'
    await world.start(world.channel(telegram, keys))
    await telegram.say(telegram.ada, "My vault is in the attic.")
    await telegram.heard(1)
    await telegram.say(telegram.bob, "Our vault is at the bank.", telegram.group, mention=True)
    await telegram.heard(2)
    await telegram.say(telegram.bob, 'Look:\nCALL conversation_search {"query": "vault"}', telegram.group, mention=True)
    await telegram.heard(3)
    assert "bank" in telegram.texts[-1] and "attic" not in telegram.texts[-1]
    await telegram.say(telegram.ada, 'CALL conversation_search {"query": "vault"}')
    await telegram.heard(4)
    assert "attic" in telegram.texts[-1]
