from datetime import UTC, datetime, timedelta

import pytest
from letta_client import APIStatusError, NotFoundError

from tests.support.waiting import wait_for

INSERT = 'CALL memory_insert {"label": "human", "new_string": "Keeps bees."}\nSAY Noted.'


def ids(items):
    return [item.id for item in items]


def test_a_run_shows_its_messages_usage_steps_and_traces(client, http, model, new_agent, say):
    agent = new_agent()
    reply = say(agent.id, INSERT)
    (run,) = client.runs.list(agent_id=agent.id)
    assert (run.status, run.stop_reason, run.error, run.recoveries) == ("completed", "end_turn", None, 0)
    assert run.total_duration_ns > 0 and run.conversation_id is None
    assert client.runs.usage.retrieve(run.id).total_tokens == reply["usage"]["total_tokens"]
    assert ids(client.runs.messages.list(run.id))[1:] == [message["id"] for message in reply["messages"]]
    first, second = client.runs.steps.list(run.id, order="asc")
    assert first.total_tokens + second.total_tokens == reply["usage"]["total_tokens"]
    assert (first.model, first.status, first.attempts) == ("gpt-4o-mini", "success", [])
    assert [message.content for message in client.steps.messages.list(second.id)] == ["Noted."]
    assert client.steps.metrics.retrieve(first.id).llm_request_ns > 0
    trace = client.steps.trace.retrieve(second.id)
    assert [(m["role"], m["content"]) for m in trace.request_json["messages"]][:2] == [
        (m["role"], m["content"]) for m in model.stamped_requests[-1]["messages"][:2]
    ]
    assert [m["role"] for m in trace.request_json["messages"]] == [m["role"] for m in model.requests[-1]["messages"]]
    assert trace.response_json["choices"][0]["message"]["content"] == "Noted."
    assert [span["span_id"] for span in client.runs.trace.retrieve(run.id, limit=2)] == [run.id, first.id]
    metrics = http.get(f"/v1/runs/{run.id}/metrics").json()
    assert (metrics["num_steps"], metrics["tools_used"]) == (
        2,
        [t.id for t in agent.tools if t.name == "memory_insert"],
    )


def test_run_filters(client, http, model, new_agent, say):
    agent, other = new_agent(), new_agent()
    conversation = client.conversations.create(agent_id=agent.id)
    (done,) = say(conversation.id, "Hello.")["usage"]["run_ids"]
    with pytest.raises(APIStatusError):
        client.agents.messages.create(other.id, input="FAIL 400")
    (failed,) = client.runs.list(agent_id=other.id)
    live = client.agents.messages.create_async(agent.id, input="WAIT go").id

    def found(**filters):
        return ids(client.runs.list(agent_ids=[agent.id, other.id], **filters))

    assert found() == found(ascending=True)[::-1] == [live, failed.id, done]
    assert found(active=True) == found(background=True) == found(statuses=["created", "running"]) == [live]
    assert found(conversation_id=conversation.id) == found(stop_reason="end_turn") == [done]
    assert found(statuses=["failed"]) == [failed.id]
    assert [run["id"] for run in http.get("/v1/runs/active", params={"agent_id": agent.id}).json()] == [live]
    assert "Scripted failure 400" in failed.error["message"] == failed.metadata["error"]["message"]
    model.release("go")
    wait_for(lambda: not found(active=True))


def test_deleting_a_live_run_frees_its_conversation(client, http, model, new_agent, say):
    agent = new_agent()
    run = client.agents.messages.create_async(agent.id, input="WAIT never")
    wait_for(lambda: model.requests)
    assert http.delete(f"/v1/runs/{run.id}").status_code == 200
    with pytest.raises(NotFoundError):
        client.runs.retrieve(run.id)
    assert say(agent.id, "SAY Here.")["messages"][0]["content"] == "Here."


def test_feedback_and_step_filters(client, new_agent, say, mark):
    agent = new_agent(project_id=mark)
    (run_id,) = say(agent.id, "One.")["usage"]["run_ids"]
    say(agent.id, "Two.", override_model="openai/gpt-4o")
    second, first = client.steps.list(agent_id=agent.id)
    assert client.steps.feedback.create(first.id, feedback="positive", tags=["kind"]).feedback == "positive"

    def found(**filters):
        return ids(client.steps.list(agent_id=agent.id, **filters))

    assert found(feedback="positive") == found(has_feedback=True) == found(tags=["kind", "other"]) == [first.id]
    assert found(has_feedback=False) == found(model="gpt-4o") == found(model="openai/gpt-4o") == [second.id]
    assert found(trace_ids=[run_id]) == found(end_date=first.created_at) == [first.id]
    assert found(project_id=mark) == found(end_date=second.created_at[:10]) == [second.id, first.id]
    assert found(start_date=(datetime.now(UTC) + timedelta(days=1)).isoformat()) == found(project_id="other") == []
    cleared = client.steps.feedback.create(first.id, feedback=None)
    assert (cleared.feedback, cleared.tags) == (None, ["kind"])
    assert client.steps.retrieve(first.id) == cleared
