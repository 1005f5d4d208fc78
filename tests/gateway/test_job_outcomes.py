"""A job's log tells how its run ended, and an approved job is still that job."""

from datetime import UTC, datetime

import pytest

import scrubjay
from scrubjay.domain.errors import Invalid
from scrubjay.domain.messages import Decider
from scrubjay.store import messages
from tests.support.server import MODEL, environment
from tests.support.waiting import until

ASKING = 'tools = { ask = ["memory_insert"] }\n'
REMEMBER = 'CALL memory_insert {"label": "human", "new_string": "Keeps bees."}'
LOOK = "CALL list_reminders {}"


async def approve(node, **body):
    (request,) = await node.get("/approvals")
    approvals = [{"tool_call_id": request["tool_call"]["tool_call_id"], "approve": True}]
    body |= {"messages": [{"type": "approval", "approvals": approvals}], "streaming": False}
    return await node.call("POST", f"/conversations/{request['conversation_id']}/messages", body)


async def test_a_job_that_runs_out_of_steps_is_an_error_and_its_chat_is_told_once(world, telegram):
    node = await world.start(world.channel(telegram))
    await node.add(every="1h", message=f"{LOOK}\n{LOOK}", max_steps=1, delivery={"to": 41})
    for count in (1, 2):
        await world.advance(hours=1)
        line = (await node.log(count))[-1]
        assert (line["status"], line["stop_reason"]) == ("error", "max_steps") and "max_steps of 1" in line["error"]
    (alert,) = await node.get("/deliveries")
    assert (alert["to"], alert["text"]) == ("41", f"The job job failed. {line['error']}")
    assert (await node.get("/schedules/job"))["consecutive_errors"] == 2


async def test_a_failed_jobs_chat_is_not_sent_the_providers_error(world, telegram):
    node = await world.start(world.channel(telegram))
    await node.add(at=world.now.isoformat(), message="FAIL 400", delivery={"to": 41})
    (line,) = await node.log(1)
    (alert,) = await node.get("/deliveries")
    assert alert["text"] == f"The job job failed. The server's owner can look up {line['run_id']}."


async def test_an_approved_job_keeps_its_model_limits_and_delivery(world, receiver):
    node = await world.start(f'delivery = {{ to = "{receiver.url}/agent" }}\n{ASKING}')
    job = {"model": "openai/gpt-4.1", "max_steps": 7, "delivery": {"to": f"{receiver.url}/job"}}
    await node.add(at=world.now.isoformat(), message=f"{REMEMBER}\nSAY Saved.", **job)
    (line,) = await node.log(1)
    assert (line["status"], line["stop_reason"], line["error"]) == ("waiting", "requires_approval", None)
    assert not (await node.get("/schedules/job"))["done_at"]

    run_id = (await approve(node))["usage"]["run_ids"][0]
    await node.idle()
    assert [request["model"] for request in world.model.requests] == ["gpt-4.1"] * 2
    assert world.model.requests[0]["tools"] == world.model.requests[1]["tools"]
    assert (await node.get(f"/runs/{run_id}"))["entry"] == "cron"
    assert [(post.chat, post.text) for post in receiver.posts] == [("/job", "Saved.")]
    assert [(line["status"], line["summary"]) for line in await node.log(1)] == [("ok", "Saved.")]
    assert (await node.get("/schedules/job"))["done_at"]


async def test_an_approved_job_keeps_its_limit_of_steps(world):
    node = await world.start(ASKING)
    await node.add(at=world.now.isoformat(), message=f"{REMEMBER}\n{LOOK}\n{LOOK}", max_steps=1)
    await node.log(1)
    assert (await approve(node))["stop_reason"]["stop_reason"] == "max_steps"
    assert (await node.log(1))[0]["status"] == "error"


async def test_a_job_that_nobody_approves_is_an_error(world):
    node = await world.start(f"{ASKING}[server]\napproval_timeout = 0.05")
    await node.add(at=world.now.isoformat(), message=REMEMBER)

    async def failed():
        return [line for line in await node.log(1) if line["status"] == "error"]

    assert "nobody approved it in time" in (await until(failed))[0]["error"]


async def test_a_reset_ends_a_jobs_wait(world):
    node = await world.start(ASKING)
    await node.add(at=world.now.isoformat(), message=REMEMBER, session="main")
    (line,) = await node.log(1)
    await node.call("PATCH", f"/agents/{line['agent_id']}/reset-messages", {})
    (line,) = await node.log(1)
    assert line["status"] == "error" and "was reset" in line["error"]


async def test_a_job_that_is_left_waiting_until_its_conversation_goes_is_an_error(world):
    world.now = datetime.now(UTC)
    node = await world.start(ASKING)
    await node.add(at=world.now.isoformat(), message=REMEMBER)
    await node.log(1)
    await world.advance(days=2)

    async def failed():
        return (await node.log(1))[0]["status"] == "error"

    await until(failed)


async def test_an_approval_in_a_chat_names_its_sender(world, telegram):
    node = await world.start(ASKING + world.channel(telegram, "owner = [41]"))
    await node.add(at=world.now.isoformat(), message=REMEMBER, delivery={"to": 41})
    (line,) = await node.log(1)
    await telegram.say("41", "approve")
    await telegram.heard(2)
    listed = await node.get(f"/conversations/{line['conversation_id']}/messages")
    assert [m["decided_by"] for m in listed if "decided_by" in m] == [{"type": "channel", "id": "telegram:41"}]


async def test_a_python_turn_keeps_its_workspace_and_model_when_approved_over_http(world, tmp_path):
    node = await world.start(ASKING)
    (folder := tmp_path / "project").mkdir()
    (folder / "AGENTS.md").write_text("Mind the bees.")
    ctx = await node.runtime.build_run_context("jay", None, str(folder), "openai/gpt-4.1")
    await node.runtime.run_agent_turn(ctx, REMEMBER)
    await approve(node)
    after = world.model.requests[1]
    assert after["model"] == "gpt-4.1" and "Mind the bees." in after["messages"][0]["content"]


@pytest.mark.parametrize("delivery", [{"to": "a.test/hook"}, {"to": "https://a.test/hook", "channel": "telegram"}])
async def test_a_delivery_that_could_be_either_is_refused(world, telegram, delivery):
    node = await world.start(world.channel(telegram))
    response = await node.http.post("/v1/schedules", json={"message": "hi", "every": "1h", "delivery": delivery})
    assert response.status_code == 422 and "a chat's id, or else a webhook" in response.text


async def test_python_infers_a_deliverys_mode_and_is_named_as_the_decider(tmp_path, model, receiver, monkeypatch):
    for name, value in environment(tmp_path, model.url).items():
        monkeypatch.setenv(name, value)
    (tmp_path / "scrubjay.toml").write_text(f'[agents.jay]\nmodel = "{MODEL}"\n{ASKING}')
    async with scrubjay.open(":memory:") as runtime:
        ctx = await runtime.build_run_context("jay")
        with pytest.raises(Invalid, match="a chat's id, or else a webhook"):
            await runtime.run_agent_turn(ctx, "hi", scrubjay.Delivery(to=receiver.url, channel="telegram"))
        await runtime.run_agent_turn(ctx, f"{REMEMBER}\nSAY Saved.", scrubjay.Delivery(to=receiver.url))
        result = await runtime.answer_approval(ctx, True)
        written = await messages.of_run(runtime._store, result.run.id)
        assert written[0].decided_by == Decider("python")
        await until(lambda: receiver.posts)
    assert [post.text for post in receiver.posts] == ["Saved."]
