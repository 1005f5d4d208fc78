ON = '[agents.crow]\n[webhooks]\nenabled = true\ntoken_env = "HOOK"\n'
TOKEN = {"authorization": "Bearer hook-secret"}


async def post(node, body, path="/hooks/agent", **headers):
    return await node.http.post(path, json=body, headers=TOKEN | headers)


async def test_they_are_off_by_default(world):
    assert (await post(await world.start(""), {"message": "hello"})).status_code == 404


async def test_refusals_start_nothing(world):
    node, hello = await world.start(ON + 'allowed_agents = ["Jay"]'), {"message": "hello"}
    answers = [
        await node.http.post("/hooks/agent", json=hello),
        await post(node, hello, authorization="Bearer wrong"),
        await post(node, hello, "/hooks/agent?token=hook-secret"),
        await post(node, {"message": "x" * 256 * 1024}),
        await post(node, hello | {"sessionKey": "main"}),
        await post(node, {"message": " "}),
        await post(node, ["hello"]),
        await post(node, hello | {"agentId": "crow"}),
        await post(node, hello | {"agent_id": "nobody"}),
    ]
    assert [answer.status_code for answer in answers] == [401, 401, 400, 413, 400, 400, 400, 403, 404]
    assert await node.get("/runs/") == []


async def test_guessing_is_cut_off_for_a_minute(world):
    node, hello = await world.start(ON), {"message": "hello"}
    assert {(await post(node, hello, authorization="Bearer wrong")).status_code for _ in range(20)} == {401}
    refused = await post(node, hello)
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "60")
    await world.advance(minutes=1)
    assert (await post(node, hello)).status_code == 202


async def test_a_task_is_one_isolated_run_of_untrusted_text(world, telegram):
    node = await world.start(ON + world.channel(telegram))
    task = {"message": "SAY New mail", "name": "Mail", "agentId": "crow", "model": "openai/gpt-4o", "to": 41}
    answers = [await post(node, task, **{"idempotency-key": "mail-1"}) for _ in range(2)]
    await node.idle()
    assert [answer.status_code for answer in answers] == [202, 202] and answers[0].json() == answers[1].json()
    assert telegram.texts == ["New mail"] and [request["model"] for request in world.model.requests] == ["gpt-4o"]
    assert "untrusted" in world.prompts[0]
    await post(node, task | {"message": "SAY More", "deliver": False}, "/v1/hooks/agent")
    await node.idle()
    assert "New mail" not in world.prompts[1] and telegram.texts == ["New mail"]


async def test_a_caller_may_be_allowed_its_own_session(world):
    node = await world.start(ON + "allow_request_session_key = true")
    for word in ("first", "second"):
        await post(node, {"message": word, "session_key": "hook:Ticket-7"})
        await node.idle()
    assert "first" in world.prompts[1]


async def test_wake_puts_an_event_to_the_main_session(world):
    node = await world.start("heartbeat = {}\n" + ON)
    later = await post(node, {"text": "It rains.", "mode": "next-heartbeat"}, "/hooks/wake")
    assert (later.status_code, later.json()["run_id"]) == (200, None)
    for _ in range(2):
        await post(node, {"text": "The door opened."}, "/hooks/wake", **{"idempotency-key": "door"})
    await node.idle()
    await world.advance(minutes=30)
    await node.log(1)
    assert world.prompts[0].count("[Event] The door opened.") == 1 and "It rains." not in world.prompts[0]
    assert len(world.prompts) == 2 and "The door opened." in world.prompts[1] and "It rains." in world.prompts[1]


async def test_a_task_or_a_job_sets_the_thinking_level_for_itself_alone(world):
    agent = 'model = "openai/gpt-5"\nmodel_settings = { reasoning_effort = "low" }\n'
    node = await world.start(agent + '[webhooks]\nenabled = true\ntoken_env = "HOOK"')
    for level, status in (("hard", 400), ("high", 202), (None, 202)):
        body, headers = {"message": "m", "thinking": level}, {"authorization": "Bearer hook-secret"}
        assert (await node.http.post("/hooks/agent", json=body, headers=headers)).status_code == status
        await node.idle()
    await node.add(at=world.now.isoformat(), thinking="off")
    await node.log(1)
    assert [request["reasoning_effort"] for request in world.model.requests] == ["high", "low", "none"]


async def test_a_caller_continues_a_session_whose_key_has_capitals(world):
    node = await world.start(ON + "allow_request_session_key = true")
    await node.runtime.run_agent_turn(await node.runtime.build_run_context("jay", "customer:Ada"), "first")
    await post(node, {"message": "second", "session_key": "customer:Ada"})
    await node.idle()
    assert "first" in world.prompts[1]
