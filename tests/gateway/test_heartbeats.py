import asyncio

from tests.support.waiting import until


async def start(world, telegram, prompt, keys="", checklist="- Look at the bees\n"):
    (world.home / "workspace").mkdir()
    (world.home / "workspace" / "HEARTBEAT.md").write_text(checklist)
    table = f'[agents.jay.heartbeat]\ntarget = "telegram"\nto = 41\nprompt = "{prompt}"\n{keys}'
    return await world.start(table + world.channel(telegram))


async def beat(world, node, count, minutes=30):
    await world.advance(minutes=minutes)
    return (await node.log(count))[-1]


async def test_an_all_quiet_answer_is_not_sent(world, telegram):
    node = await start(world, telegram, "SAY HEARTBEAT_OK " + "x" * 300)
    line = await beat(world, node, 1)
    assert (line["status"], line["delivery_status"], telegram.tries) == ("ok", "not-requested", [])


async def test_an_alert_is_sent_without_the_token_and_once_a_day(world, telegram):
    node = await start(world, telegram, "SAY HEARTBEAT_OK " + "x" * 301)
    await beat(world, node, 1)
    await beat(world, node, 2, minutes=23 * 60)
    assert telegram.texts == ["x" * 301]
    await beat(world, node, 3, minutes=60)
    assert telegram.texts == ["x" * 301] * 2


async def test_an_empty_checklist_costs_no_model_call_but_holds_up_no_reminder(world, telegram):
    node = await start(world, telegram, "SAY checked", checklist="\ufeff# Checklist\r\n\r\n- [ ]\r\n*\r\n")
    assert (await beat(world, node, 1))["status"] == "skipped" and world.prompts == []
    await node.add(at=world.now.isoformat(), session="main", message="SAY Feed the bees")
    await node.log(2)
    assert len(world.prompts) == 1 and "Feed the bees" in world.prompts[0] and telegram.texts == ["Feed the bees"]


async def test_a_queued_event_gets_the_next_heartbeat_whatever_the_checklist_says(world, telegram):
    node = await start(world, telegram, "SAY checked", checklist="# Nothing\n")
    await node.add(at=world.now.isoformat(), session="main", wake_mode="next-heartbeat", message="The honey came.")
    await node.log(1)
    assert world.prompts == []
    assert (await beat(world, node, 2))["status"] == "ok" and "[Event] The honey came." in world.prompts[0]
    assert (await beat(world, node, 3))["status"] == "skipped"


async def test_an_event_gets_its_own_turn_if_there_is_no_heartbeat(world):
    node = await world.start('heartbeat = { every = "0m" }')
    await node.add(at=world.now.isoformat(), session="main", wake_mode="next-heartbeat")
    assert (await node.log(1))[0]["summary"] == "done"


async def test_an_event_is_not_stranded_when_its_heartbeat_goes(world):
    node = await world.start("heartbeat = {}")
    await node.add(at=world.now.isoformat(), session="main", wake_mode="next-heartbeat", message="The honey came.")
    await node.log(1)
    await node.stop()
    await world.start("")
    await world.advance(minutes=1)
    assert "[Event] The honey came." in (await until(lambda: world.prompts))[0]


async def test_active_hours(world, telegram):
    hours = 'active_hours = { start = "02:00", end = "02:30", tz = "Europe/Oslo" }'
    node = await start(world, telegram, "SAY checked", hours)
    assert [(await beat(world, node, count))["status"] for count in (1, 2, 3)] == ["skipped", "ok", "skipped"]


async def test_it_waits_for_a_busy_session(world, telegram):
    node = await start(world, telegram, "SAY checked")
    ctx = await node.runtime.build_run_context("jay")
    turn = asyncio.create_task(node.runtime.run_agent_turn(ctx, "WAIT gate\nSAY first"))
    await until(lambda: world.prompts)
    await world.advance(minutes=30)
    assert await node.get("/schedule-runs") == []
    world.model.release("gate")
    await turn
    assert (await beat(world, node, 1, minutes=1))["summary"] == "checked"


async def test_only_agents_with_a_table_of_their_own_beat_if_any_has_one(world):
    shared = '[agents.crow]\n[defaults.heartbeat]\nevery = "2h"\n'
    node = await world.start(shared)
    assert {job["name"] for job in await node.get("/schedules")} == {"heartbeat:jay", "heartbeat:crow"}
    await node.stop()
    node = await world.start('heartbeat = { prompt = "Look." }\n' + shared)
    assert [(j["name"], j["every"], j["message"]) for j in await node.get("/schedules")] == [
        ("heartbeat:jay", "2h", "Look.")
    ]


async def test_an_empty_checklist_counts_in_any_letter_case(world):
    (world.home / "workspace").mkdir()
    (world.home / "workspace" / "Heartbeat.md").write_text("# Checklist\n")
    node = await world.start("heartbeat = {}")
    assert (await beat(world, node, 1))["status"] == "skipped"


async def test_an_agent_that_has_handed_its_history_over_still_goes_through_its_checklist(world, telegram):
    node = await start(world, telegram, "SAY The bees swarm.", "[agents.other]\n")
    jay = next(agent["id"] for agent in await node.get("/agents/") if agent["name"] == "jay")
    await node.call("POST", f"/conversations/{jay}/navigation", {"to": "other"})
    assert (await beat(world, node, 1))["status"] == "ok"
    assert telegram.texts == ["The bees swarm."] and "Look at the bees" in str(world.model.requests[-1])
    assert (await node.get(f"/conversations/{jay}/navigation"))["active_agent_id"] != jay
