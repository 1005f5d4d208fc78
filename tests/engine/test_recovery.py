import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.histories import assert_calls_are_paired, history, texts, touches
from tests.support.scripted_model import Step
from tests.support.server import MODEL
from tests.support.waiting import until, wait_for


@pytest.fixture
def own(start_server):
    server = start_server(config="[server]\nlease_seconds = 1\ndrain_seconds = 20")
    if server.db == ":memory:":
        pytest.skip("nothing outlives a restart in memory")
    return server


def ended(server, run):
    return wait_for(lambda: (now := server.client.runs.retrieve(run.id)).stop_reason and now)


@pytest.mark.parametrize(("idempotent", "runs", "said"), [(False, 1, "outcome is unknown"), (True, 2, "touched m")])
def test_a_tool_in_flight_runs_again_only_if_it_is_idempotent(own, model, new_touch, idempotent, runs, said):
    tool = new_touch(own.client, idempotent=idempotent)
    agent = own.client.agents.create(model=MODEL, tools=[tool])
    run = own.client.agents.messages.create_async(agent.id, input=f'CALL {tool} {{"mark": "m", "gate": "g"}}')
    wait_for(lambda: touches(model)["m"])
    own.restart(signal.SIGKILL)
    model.release("g")
    assert (ended(own, run).status, ended(own, run).recoveries, touches(model)["m"]) == ("completed", 1, runs)
    assert said in texts(history(own.http, agent.id), "assistant")[0]
    assert own.client.agents.messages.create(agent.id, input="hi").messages[-1].content == "echo: hi"


def test_a_stream_is_rejoined_after_a_restart(own, model):
    agent = own.client.agents.create(model=MODEL, memory_blocks=[{"label": "human", "value": ""}])
    script = 'CALL memory_insert {"label": "human", "new_string": "x"}\nWAIT g\nSAY all done'
    stream = own.client.agents.messages.stream(agent.id, input=script, stream_tokens=True, background=True)
    seen = next(chunk for chunk in stream if chunk.message_type == "tool_return_message")
    own.restart(signal.SIGKILL)
    model.release("g")
    rest = list(own.client.runs.messages.stream(seen.run_id, starting_after=seen.seq_id, include_pings=False))
    assert [getattr(chunk, "content", chunk.message_type) for chunk in rest] == [
        "all ",
        "done",
        "stop_reason",
        "usage_statistics",
    ]
    own.restart()
    whole = [chunk.seq_id for chunk in own.client.runs.messages.stream(seen.run_id) if getattr(chunk, "seq_id", None)]
    assert (whole[0], whole[-2:], sorted(set(whole))) == (1, [rest[0].seq_id, rest[1].seq_id], whole)


def test_sigterm_lets_the_running_turn_end_and_keeps_the_queued_one(own, model):
    agent = own.client.agents.create(model=MODEL)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(own.client.agents.messages.create, agent.id, input="WAIT g\nSAY one")
        wait_for(lambda: model.requests)
        second = own.client.agents.messages.create_async(agent.id, input="SAY two")
        own.process.terminate()
        model.release("g")
    assert (first.result().messages[-1].content, own.stop()) == ("one", 0)
    assert ended(own.start(), second).status == "completed"
    assert texts(history(own.http, agent.id), "assistant") == ["one", "two"]


def test_an_approval_survives_a_crash(own, new_touch, model):
    tool = new_touch(own.client, default_requires_approval=True)
    agent = own.client.agents.create(model=MODEL, tools=[tool])
    asked = own.client.agents.messages.create(agent.id, input=f'CALL {tool} {{"mark": "m"}}').messages[-1]
    own.restart(signal.SIGKILL)
    answer = {"type": "approval", "approvals": [{"tool_call_id": asked.tool_call.tool_call_id, "approve": True}]}
    assert own.client.agents.messages.create(agent.id, messages=[answer]).messages[-1].content == "done: touched m"


async def test_ten_idle_recoveries_fail_a_run_but_not_those_queued_behind_it(start_runtime, model, tmp_path):
    from scrubjay.domain.messages import new_message

    async def reopen():
        return await start_runtime(f'[agents.a]\nmodel = "{MODEL}"', db=tmp_path / "runs.db")

    runtime = await reopen()
    ctx = await runtime.build_run_context("a")
    stuck, queued = [
        (await runtime.engine.submit(ctx, [new_message("user", text)])).run for text in ("WAIT never", "hi")
    ]
    for calls in range(1, 12):
        await until(lambda calls=calls: len(model.bodies) == calls)
        await runtime.engine.stop(0)
        await runtime.db.close()
        runtime = await reopen()
    failed, answered = [await runtime.inbox.follow(runtime.store, run).result() for run in (stuck, queued)]
    assert (failed.run.status, failed.run.recoveries, answered.text) == ("failed", 10, "echo: hi")
    assert "10 times" in failed.error


def test_a_rate_limit_after_a_result_leaves_a_valid_history(client, http, new_agent, model):
    agent = new_agent()
    model.answer = lambda request: Step(fail=429) if request["messages"][-1]["role"] == "tool" else None
    edit = "CALL memory_insert " + json.dumps({"label": "human", "new_string": "x"})
    assert http.post(f"/v1/agents/{agent.id}/messages", json={"input": edit}).status_code == 429
    assert client.agents.messages.create(agent.id, input="hi").messages[-1].content == "echo: hi"
    assert_calls_are_paired(history(http, agent.id))
