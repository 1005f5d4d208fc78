import signal

import pytest

from tests.support.histories import assert_calls_are_paired, history, texts
from tests.support.server import MODEL
from tests.support.waiting import wait_for

EDIT = 'CALL memory_insert {"label": "human", "new_string": "Likes tea."}'


def send(http, agent, text, **fields):
    response = http.post(f"/v1/agents/{agent.id}/messages/async", json={"input": text, **fields})
    assert response.is_success, response.text
    return response.json()["id"]


def ended(http, run_id):
    return wait_for(lambda: (run := http.get(f"/v1/runs/{run_id}").json())["stop_reason"] and run)


def test_it_joins_at_the_next_step_and_passes_what_is_queued(http, model, new_agent):
    agent = new_agent()
    first = send(http, agent, f"WAIT g\n{EDIT}\nSAY unsteered")
    queued = send(http, agent, "SAY queued")
    steering = [send(http, agent, text, steer=True, otid=text) for text in ("also", "SAY steered")]
    model.release("g")
    ended(http, queued)
    assert [ended(http, id)["steered_run_id"] for id in (*steering, queued)] == [first, first, None]
    assert [message["role"] for message in model.requests[1]["messages"][-3:]] == ["tool", "user", "user"]
    assert texts(history(http, agent.id), "assistant") == ["steered", "queued"]

    again = http.post(f"/v1/agents/{agent.id}/messages", json={"input": "also", "steer": True, "otid": "also"}).json()
    assert (again["messages"], again["stop_reason"]["steered_run_id"], len(model.requests)) == ([], first, 3)


@pytest.mark.parametrize(
    ("script", "fields"),
    [("SAY first", {}), (EDIT, {"max_steps": 1}), ("FAIL 400", {})],
    ids=["reply", "steps", "fail"],
)
def test_it_is_a_turn_of_its_own_if_the_running_one_ends_first(http, model, new_agent, script, fields):
    agent = new_agent()
    send(http, agent, f"WAIT g\n{script}", **fields)
    steering = send(http, agent, "SAY second", steer=True)
    model.release("g")
    assert ended(http, steering)["steered_run_id"] is None
    assert texts(history(http, agent.id), "assistant")[-1] == "second"


def test_it_stays_in_its_conversation(http, model, new_agent):
    agent = new_agent()
    first = send(http, agent, f"WAIT g\n{EDIT}\nSAY unsteered")
    assert ended(http, send(http, agent, "SAY for Ann", steer=True, user_id="ann"))["steered_run_id"] is None
    model.release("g")
    ended(http, first)
    assert texts(history(http, agent.id), "assistant") == ["unsteered"]


def test_it_waits_through_an_approval_and_a_crash(start_server, model):
    server = start_server(config="[server]\nlease_seconds = 1")
    if server.db == ":memory:":
        pytest.skip("nothing outlives a restart in memory")
    agent = server.client.agents.create(model=MODEL)
    paused = server.client.agents.messages.create(agent.id, input="CALL look {}", client_tools=[{"name": "look"}])
    steering = send(server.http, agent, "SAY steered", steer=True)
    server.restart(signal.SIGKILL)
    result = {"tool_call_id": paused.messages[-1].tool_call.tool_call_id, "tool_return": "seen", "status": "success"}
    reply = server.client.agents.messages.create(agent.id, messages=[{"type": "approval", "approvals": [result]}])
    assert reply.messages[-1].content == "steered"
    assert ended(server.http, steering)["steered_run_id"] == reply.messages[-1].run_id
    assert_calls_are_paired(history(server.http, agent.id))
