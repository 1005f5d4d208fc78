import asyncio
from datetime import datetime

import pytest

from scrubjay.domain.errors import ConfigError
from scrubjay.gateway import schedule_log
from tests.support.waiting import until

DAILY = '[[cron]]\nname = "job"\nmessage = "SAY done"\ntz = "UTC"\ncron = "{}"\n'


def times(log, key="created_at"):
    return [line[key][11:16] for line in log]


async def seconds_to_next(world, node, name="job"):
    return (datetime.fromisoformat((await node.get(f"/schedules/{name}"))["next_run_at"]) - world.now).total_seconds()


async def test_a_new_schedule_wakes_the_sleeping_scheduler(world):
    node = await world.start("")
    await node.add(at=world.now.isoformat())
    [line] = await node.log(1)
    assert (line["status"], line["summary"], line["delivery_status"]) == ("ok", "done", "not-requested")
    assert "Scheduled job job (schedule-" in world.prompts[0]
    assert (await node.get(f"/conversations/{line['conversation_id']}"))["title"] == "job: SAY done"


async def test_listing_an_overdue_job_does_not_move_it(world):
    node = await world.start(DAILY.format("0 1 * * *"))
    await node.runtime.gateway.scheduler.loop.close()
    world.now = world.now.replace(hour=1, minute=1)
    for job in [*await node.get("/schedules"), await node.get("/schedules/job")]:
        assert (job["next_run_at"], job["last_run"]) == ("2027-01-04T01:00:00Z", None)
    await world.advance()
    assert times(await node.log(1), "slot") == ["01:00"]
    assert (await node.get("/schedules/job"))["next_run_at"] == "2027-01-05T01:00:00Z"


async def test_a_restart_keeps_the_rest_of_the_day(world):
    node = await world.start(DAILY.format("0 9-23/2 * * *"))
    for count, hours in enumerate((9, 2), 1):
        await world.advance(hours=hours)
        await node.log(count)
    await node.stop()
    await world.advance(minutes=116)
    node = await world.start()
    for count, minutes in enumerate((4, *[120] * 5), 3):
        await world.advance(minutes=minutes)
        log = await node.log(count)
    assert times(log) == [f"{hour:02}:00" for hour in range(9, 24, 2)]


async def test_missed_slots_make_one_run(world):
    node = await world.start("")
    await node.add(every="1h")
    await node.stop()
    await world.advance(hours=5, minutes=20)
    node = await world.start()
    await node.log(1)
    await world.advance(minutes=40)
    assert times(await node.log(2)) == ["05:20", "06:00"]


async def test_a_clock_set_back_repeats_no_slot(world):
    node = await world.start(DAILY.format("0 1 * * *"))
    await world.advance(hours=1)
    await node.log(1)
    await world.advance(minutes=-30)
    for enabled in (False, True):
        await node.call("PATCH", "/schedules/job", {"enabled": enabled})
    await world.advance(hours=1)
    assert len(await node.log(1)) == len(world.prompts) == 1


async def test_a_run_cut_off_by_a_restart_goes_on_once(world):
    node = await world.start("")
    await node.add(every="1h", message="WAIT gate\nSAY done")
    await world.advance(hours=1)
    await until(lambda: world.prompts)
    await node.stop()
    world.model.release("gate")
    node = await world.start()
    [line] = await node.log(1)
    assert (line["status"], line["interruptions"]) == ("ok", 1)
    await node.stop()
    node = await world.start()
    await world.advance()
    assert await node.log(1) == [line] and len(world.prompts) == 2


async def test_a_job_never_overlaps_itself(world):
    node = await world.start("")
    await node.add(every="1m", message="WAIT gate\nSAY done")
    await world.advance(minutes=1)
    await world.advance(minutes=1)
    assert (await node.http.post("/v1/schedules/job/run")).status_code == 409
    world.model.release("gate")
    assert [line["status"] for line in await node.log(2)] == ["ok", "skipped"]


async def test_overdue_jobs_take_turns(world):
    node = await world.start("[session]\nmax_concurrent_jobs = 2")
    for number in range(5):
        await node.add(name=f"job{number}", every="1h", message="WAIT gate\nSAY done")
    await node.stop()
    await world.advance(hours=1)
    node = await world.start()
    await until(lambda: len(world.prompts) >= 2)
    await world.advance()
    assert len(await node.get("/schedule-runs")) == 2
    world.model.release("gate")
    assert [line["status"] for line in await node.log(5)] == ["ok"] * 5


async def test_errors_back_off_and_a_success_restores_the_pace(world):
    node = await world.start("")
    await node.add(every="10s", message="FAIL 400")
    waits = [10]
    for count in range(1, 8):
        if count == 7:
            await node.call("PATCH", "/schedules/job", {"message": "SAY done"})
        await world.advance(seconds=waits[-1])
        log = await node.log(count)
        waits.append(await seconds_to_next(world, node))
    assert waits[1:] == [30, 60, 300, 900, 3600, 3600, 10]
    assert [line["status"] for line in log] == ["error"] * 6 + ["ok"] and "400" in log[0]["error"]


async def test_one_time_jobs_end(world):
    node = await world.start('[[cron]]\nname = "declared"\nmessage = "SAY done"\nat = 2027-01-04T01:00:00Z')
    good = await node.add(name="good", at="2027-01-04T01:00", delete_after_run=True)
    await node.add(name="bad", at="2027-01-04T01:00", message="FAIL 400")
    await node.add(name="kept", at="2027-01-04T01:00", delete_after_run=False)
    await world.advance(hours=1)
    await node.log(4)
    await node.stop()
    node = await world.start()
    await world.advance(days=1)
    left = {job["name"]: (job["next_run_at"], job["last_run"]["status"]) for job in await node.get("/schedules")}
    assert left == {"declared": (None, "ok"), "bad": (None, "error"), "kept": (None, "ok")}
    assert not (await node.get("/schedules/bad"))["enabled"]
    assert len(await node.log(4)) == 4 and len(await node.get(f"/schedules/{good['id']}/runs")) == 1


async def test_the_latest_done_jobs_stay_and_can_be_used_again(world, monkeypatch):
    monkeypatch.setattr(schedule_log, "DONE_KEPT", 2)
    node = await world.start("")
    for count, name in enumerate(["kept", "a", "b", "c"], 1):
        await node.add(name=name, at=world.now.isoformat(), **({"delete_after_run": False} if count == 1 else {}))
        await node.log(count)
        await world.advance(minutes=1)
    assert [job["name"] for job in await node.get("/schedules") if job["done_at"]] == ["c", "b", "kept"]
    assert len(await node.get("/schedules/b/runs")) == 1

    again = await node.call("PATCH", "/schedules/b", {"at": "2027-02-01T00:00"})
    assert again["next_run_at"] and not again["done_at"]
    await node.add(name="c", every="1d")
    for name in ("kept", "b", "c"):
        taken = await node.http.post("/v1/schedules", json={"name": name, "message": "Hi.", "every": "1d"})
        assert taken.status_code == 409


async def test_isolated_runs_share_no_history_and_main_ones_do(world):
    node = await world.start("")
    await node.add(name="isolated", every="1h", message="SAY alpha")
    await node.add(name="main", every="1h", message="SAY beta", session="main")
    for count, name in enumerate(("isolated", "main") * 2, 1):
        await node.call("POST", f"/schedules/{name}/run")
        await node.log(count)
    assert [(p.count("SAY alpha"), p.count("SAY beta")) for p in world.prompts] == [(1, 0), (0, 1), (1, 0), (0, 2)]
    assert await seconds_to_next(world, node, "main") == 3600


async def test_old_isolated_conversations_are_cleared_away_and_the_log_stays(world):
    node = await world.start("")
    await node.add(at=world.now.isoformat(), delete_after_run=False)
    [line] = await node.log(1)
    query = "SELECT 1 FROM conversations WHERE id = ?"
    assert await node.runtime.store.rows(query, line["conversation_id"])
    await world.advance(days=36_500)

    async def gone():
        return not await node.runtime.store.rows(query, line["conversation_id"])

    await until(gone)
    assert await node.log(1) == [line]


async def test_a_jobs_model_is_for_that_job_alone(world):
    node = await world.start('model = "openai/gpt-4o"\n[models]\nallow = ["openai/gpt-4.1"]')
    await node.add(at=world.now.isoformat(), model="openai/gpt-4.1", session="main")
    await node.log(1)
    await node.runtime.run_agent_turn(await node.runtime.build_run_context("jay"), "hello")
    assert [request["model"] for request in world.model.requests] == ["gpt-4.1", "gpt-4o"]
    refused = await node.http.post("/v1/schedules", json={"message": "m", "every": "1h", "model": "openai/down"})
    assert refused.status_code == 422 and "openai/down" in refused.text


async def test_a_job_waits_while_its_conversation_is_full(world):
    node = await world.start("[server]\nqueue_depth = 0")
    ctx = await node.runtime.build_run_context("jay")
    turn = asyncio.create_task(node.runtime.run_agent_turn(ctx, "WAIT gate\nSAY first"))
    await until(lambda: world.prompts)
    await node.add(at="2027-01-04T00:01", session="main")
    await world.advance(minutes=1)
    assert (await node.get("/schedules/job"))["postponed"]
    world.model.release("gate")
    await turn
    await world.advance(seconds=10)
    assert [line["status"] for line in await node.log(1)] == ["ok"] and (await node.get("/schedules/job"))["done_at"]


async def test_the_config_is_followed_and_a_pause_is_kept(world):
    node = await world.start(DAILY.format("0 1 * * *") + DAILY.format("0 2 * * *").replace("job", "other"))
    for method, body in (("DELETE", None), ("PATCH", {"message": "new"})):
        assert (await node.http.request(method, "/v1/schedules/job", json=body)).status_code == 409
    await node.call("PATCH", "/schedules/job", {"enabled": False})
    await node.stop()
    node = await world.start(DAILY.format("0 3 * * *"))
    assert [(job["name"], job["cron"], job["next_run_at"]) for job in await node.get("/schedules")] == [
        ("job", "0 3 * * *", None)
    ]
    assert (await node.call("PATCH", "/schedules/job", {"enabled": True}))["next_run_at"] == "2027-01-04T03:00:00Z"


async def test_a_name_means_one_job(world):
    node = await world.start(DAILY.format("0 1 * * *"))
    await node.add(name="other", every="1h")
    taken = await node.http.post("/v1/schedules", json={"name": "job", "message": "m", "every": "1h"})
    renamed = await node.http.patch("/v1/schedules/other", json={"name": "job"})
    assert (taken.status_code, renamed.status_code) == (409, 409)


async def test_sending_back_a_hidden_url_keeps_the_real_one(world, receiver):
    node = await world.start("")
    shown = await node.add(every="1h", delivery={"mode": "webhook", "to": f"{receiver.url}/s3cret"})
    await node.call("PATCH", "/schedules/job", {"delivery": shown["delivery"] | {"best_effort": True}})
    await world.advance(hours=1)
    await receiver.heard(1)
    assert receiver.posts[0].chat == "/s3cret"


async def test_a_job_can_change_its_kind_of_timing(world):
    node = await world.start("")
    await node.add(cron="0 * * * *", stagger="1m")
    changed = await node.call("PATCH", "/schedules/job", {"every": "5m"})
    assert (changed["cron"], changed["next_run_at"]) == (None, "2027-01-04T00:05:00Z")


@pytest.mark.parametrize(
    ("job", "status", "named"),
    [
        ({"cron": "99 * * * *"}, 422, "bad minute"),
        ({"cron": "* * * * *", "tz": "Oslo"}, 422, "Oslo"),
        ({"every": "1h", "evry": 1}, 422, "evry"),
        ({"every": "1h", "model": "nowhere/big"}, 422, "nowhere"),
        ({"every": "1h", "agent": "nobody"}, 404, "nobody"),
        ({"every": "1h", "delivery": {"channel": "irc", "to": 1}}, 422, "irc"),
    ],
)
async def test_a_bad_job_is_refused_when_it_is_set(world, job, status, named):
    node = await world.start("")
    response = await node.http.post("/v1/schedules", json={"message": "m", **job})
    assert (response.status_code, await node.get("/schedules")) == (status, []) and named in response.text


JOB = '[[cron]]\nname = "a"\nmessage = "m"\n'
BOT = '[channels.telegram]\nbase_url = "http://127.0.0.1:1"\n'


@pytest.mark.parametrize(
    ("config", "key"),
    [
        (JOB + 'cron = "0 25 * * *"', "cron[0].cron"),
        (JOB + 'cron = "0 1 * * *"\ntz = "Oslo"', "cron[0].tz"),
        (JOB + 'every = "1h"\nagent = "nobody"', "cron[0].agent"),
        (JOB + 'every = "1h"\nsesion = "main"', "cron[0].sesion"),
        (JOB + 'every = "1h"\n[[cron]]\nmessage = "m"\nevery = "1h"\nname = "a"', "cron[1].name"),
        ('heartbeat = { every = "soon" }', "agents.jay.heartbeat.every"),
        ('heartbeat = { target = "telegram" }', "agents.jay.heartbeat.target"),
        ('[webhooks]\nenabled = true\ntoken_env = "UNSET"', "webhooks.token_env"),
        (BOT + 'token_env = "123:secret"', "channels.telegram.token_env"),
        (BOT + 'token_env = "TELEGRAM"\ndm_policy = "allowlist"', "channels.telegram.dm_policy"),
        (BOT + 'token_env = "TELEGRAM"\ndm_policy = "open"', "channels.telegram.dm_policy"),
        (BOT + 'token_env = "TELEGRAM"\nagent = "nobody"', "channels.telegram.agent"),
        ('[[bindings]]\nagent = "jay"\nmatch = { channel = "slack" }', "bindings[0].match"),
    ],
)
async def test_a_wrong_config_names_the_file_key_and_line(world, config, key):
    with pytest.raises(ConfigError) as caught:
        await world.start(config)
    assert f"scrubjay.toml, line {len(world.config.splitlines())}: {key}: " in str(caught.value)
    assert "secret" not in str(caught.value)
