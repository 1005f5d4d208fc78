"""A stopped reply keeps its text, and a failed or stopped turn can go on."""

import json
from contextlib import contextmanager

import pytest

from tests.support.histories import history, texts
from tests.support.scripted_model import Step, tool_call
from tests.support.waiting import wait_for

NOTE = tool_call("memory_insert", {"label": "human", "new_string": "Keeps bees."})


def events_of(lines):
    return (json.loads(line[6:]) for line in lines if line.startswith("data: {"))


@contextmanager
def streaming(http, agent_id, text, shown):
    """Sends the text, and waits until the reply has come as far as `shown`. Gives the run's id and the later events."""
    body = {"input": text, "stream_tokens": True}
    with http.stream("POST", f"/v1/agents/{agent_id}/messages/stream", json=body) as response:
        events, seen = events_of(response.iter_lines()), ""
        while seen != shown:
            event = next(events)
            seen += event["content"] if event["message_type"] == "assistant_message" else ""
        yield event["run_id"], events


def cancel(http, agent_id):
    http.post(f"/v1/agents/{agent_id}/messages/cancel", json={}).raise_for_status()


def retried(http, run_id):
    assert http.post(f"/v1/runs/{run_id}/retry").raise_for_status().json()["id"] == run_id
    return list(events_of(http.post(f"/v1/runs/{run_id}/stream", json={}).text.splitlines()))


def prompt(model):
    return [(each["role"], each["content"]) for each in model.requests[-1]["messages"][1:]]


def test_a_stopped_reply_is_listed_replayed_and_sent_to_the_model(http, new_agent, model):
    agent = new_agent().id
    with streaming(http, agent, "STALL Once upon a time", "Once upon a time") as (run_id, later):
        cancel(http, agent)
        assert [each["message_type"] for each in later] == ["stop_reason", "usage_statistics"]
    reply = history(http, agent)[-1]
    assert (reply["content"], reply["stopped"], reply["run_id"]) == ("Once upon a time", True, run_id)
    replay = list(events_of(http.post(f"/v1/runs/{run_id}/stream", json={}).text.splitlines()))
    assert "".join(texts(replay, "assistant")) == "Once upon a time"
    assert [each["stop_reason"] for each in replay if "stop_reason" in each] == ["cancelled"]

    http.post(f"/v1/agents/{agent}/messages", json={"input": "Shorter."}).raise_for_status()
    assert prompt(model)[-2:] == [("assistant", "Once upon a time"), ("user", "Shorter.")]


def test_a_reply_that_began_before_a_forgetting_is_not_kept(http, new_agent):
    agent = new_agent().id
    http.post(f"/v1/agents/{agent}/messages", json={"input": "My safe opens with heron quartz."}).raise_for_status()
    secret = next(each["id"] for each in history(http, agent) if each["message_type"] == "user_message")
    with streaming(http, agent, "STALL You told me", "You told me"):
        http.post("/v1/forget", json={"id": secret}).raise_for_status()
        cancel(http, agent)
    assert "You told me" not in texts(history(http, agent), "assistant")


def test_a_retry_replaces_the_stopped_reply_and_repeats_no_tool(http, new_agent, model):
    agent, steps = new_agent().id, [Step(calls=[NOTE]), Step(text="Half", stall=True), Step(text="Whole.")]
    model.answer = lambda request: steps.pop(0)
    with streaming(http, agent, "I keep bees.", "Half") as (run_id, _):
        cancel(http, agent)
    assert "".join(texts(retried(http, run_id), "assistant")) == "Whole."
    assert [role for role, _ in prompt(model)] == ["user", "assistant", "tool"]
    listed = history(http, agent)
    assert (texts(listed, "user"), texts(listed, "assistant")) == (["I keep bees."], ["Whole."])
    again = http.post(f"/v1/runs/{run_id}/retry")
    assert again.status_code == 409 and "has completed" in again.text


@pytest.mark.parametrize("status", [400, 401])  # the first takes the message out of the window
def test_a_failed_turn_is_retried_with_its_message_once(http, new_agent, model, status):
    agent = new_agent().id
    model.answer = lambda request: Step(fail=status)
    run_id = http.post(f"/v1/agents/{agent}/messages", json={"input": "Hello"}).json()["run_id"]
    model.answer = None
    assert texts(retried(http, run_id), "assistant") == ["echo: Hello"]
    assert (prompt(model), texts(history(http, agent), "user")) == ([("user", "Hello")], ["Hello"])


def test_a_queued_message_shows_on_its_run_and_can_be_retried_after_a_cancel(http, new_agent, model):
    agent = new_agent().id
    _, queued = (http.post(f"/v1/agents/{agent}/messages/async", json={"input": t}).json() for t in ("WAIT x", "Two"))
    assert texts(queued["queued_messages"], "user") == ["Two"]
    assert http.post(f"/v1/runs/{queued['id']}/retry").json()["status"] == "created"
    wait_for(lambda: model.requests)
    cancel(http, agent)
    assert texts(retried(http, queued["id"]), "assistant") == ["echo: Two"]
    assert http.get(f"/v1/runs/{queued['id']}").json()["queued_messages"] == []


def test_denied_and_stopped_calls_are_told_from_failed_ones(http, new_agent):
    agent = new_agent(tool_rules=[{"type": "requires_approval", "tool_name": "memory_insert"}]).id
    address, script = f"/v1/agents/{agent}/messages", 'CALL memory_insert {"label": "absent", "new_string": "x"}'
    for approve in (True, False, None):
        call_id = http.post(address, json={"input": script}).json()["messages"][-1]["tool_call"]["tool_call_id"]
        if approve is None:
            cancel(http, agent)
        else:
            answer = {"type": "approval", "approvals": [{"tool_call_id": call_id, "approve": approve}]}
            http.post(address, json={"messages": [answer]}).raise_for_status()
    results = [result for each in history(http, agent) for result in each.get("tool_returns") or ()]
    assert [(each["status"], each.get("outcome")) for each in results] == [
        ("error", None),
        ("error", "denied"),
        ("error", "stopped"),
    ]


def test_an_edit_of_a_retried_message_reaches_the_copy_that_the_model_reads(http, new_agent, model):
    agent = new_agent().id
    address = f"/v1/agents/{agent}/messages"
    model.answer = lambda request: Step(fail=400)
    run_id = http.post(address, json={"input": "Book Monday."}).json()["run_id"]
    model.answer = lambda request: Step(text="Done.")
    retried(http, run_id)
    sent = next(each["id"] for each in history(http, agent) if each["message_type"] == "user_message")
    http.patch(f"{address}/{sent}", json={"message_type": "user_message", "content": "Book Friday."}).raise_for_status()
    http.post(address, json={"input": "Which day?"}).raise_for_status()
    assert prompt(model) == [("user", "Book Friday."), ("assistant", "Done."), ("user", "Which day?")]
