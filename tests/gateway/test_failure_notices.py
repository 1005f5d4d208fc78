"""A chat that would have got a result is told when there is none."""

from tests.support.server import MODEL


async def test_a_heartbeat_that_keeps_failing_says_so_once(world, telegram):
    table = '[agents.jay.heartbeat]\ntarget = "telegram"\nto = 41\nprompt = "FAIL 400"\n'
    (world.home / "workspace").mkdir()
    (world.home / "workspace" / "HEARTBEAT.md").write_text("- Look at the bees\n")
    node = await world.start(table + world.channel(telegram))
    for count, told in enumerate([0, 0, 1, 1], 1):
        await world.advance(hours=1)
        log = await node.log(count)
        assert (log[-1]["status"], len(telegram.posts)) == ("error", told)
    owner = f"The server's owner can look up {log[2]['run_id']}."
    assert telegram.texts == [f"My heartbeat failed 3 times in a row. {owner}"]


async def test_a_job_that_cannot_start_tells_its_agents_chat_once(world, telegram):
    config = 'delivery = { to = "41" }\n' + world.channel(telegram)
    node = await world.start(config)
    job = await node.add(every="1h", model="openai/gpt-4.1")
    await node.stop()
    node = await world.start(f'{config}[models]\nallow = ["{MODEL}"]\n')
    for count in (1, 2):
        await world.advance(hours=1)
        line = (await node.log(count))[-1]
        assert (line["status"], line["run_id"]) == ("error", None)
    await node.idle()
    assert telegram.texts == [f"The job job failed. It could not start. The server's owner can look up {job['id']}."]


async def test_a_webhooks_failed_turn_tells_its_chat(world, telegram):
    hooks = '[webhooks]\nenabled = true\ntoken_env = "HOOK"\n'
    node = await world.start('delivery = { to = "41" }\n' + world.channel(telegram) + hooks)
    sent = await node.http.post(
        "/hooks/agent", json={"message": "FAIL 400"}, headers={"authorization": "Bearer hook-secret"}
    )
    sent.raise_for_status()
    (text,) = await telegram.heard(1)
    assert text.startswith("I could not deal with an event from a webhook.") and "400" not in text.partition("run-")[0]
