"""A turn reads the same in its streams, its steps and the history."""

import json

from tests.support.histories import history, touches
from tests.support.scripted_model import Step, tool_call
from tests.support.server import MODEL
from tests.support.waiting import wait_for


def test_a_reply_tool_of_another_name_speaks_in_a_token_stream_too(client, new_agent, new_touch):
    agent = new_agent(tools=[name := new_touch()])
    view = {"assistant_message_tool_name": name, "assistant_message_tool_kwarg": "mark"}
    script = f'CALL {name} {{"mark": "Hello."}}\nSAY Bye.'
    events = client.agents.messages.create(agent.id, input=script, streaming=True, stream_tokens=True, **view)
    assert [event.content for event in events if event.message_type.endswith("_message")] == ["Hello.", "Bye."]


def test_a_streamed_completion_has_what_is_sent_beside_the_text(http, new_agent, model):
    agent = new_agent(tools=["send_message"])
    both = Step(text="One moment.", calls=[tool_call("send_message", {"message": "Hello."})])
    model.answer = lambda request: both if request["messages"][-1]["role"] == "user" else Step(text="Bye.")
    body = {"model": agent.id, "messages": [{"role": "user", "content": "Hi"}]}
    whole = http.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]["content"]
    lines = http.post("/v1/chat/completions", json=body | {"stream": True}).text.splitlines()
    deltas = [json.loads(line[6:])["choices"][0]["delta"] for line in lines if line.startswith("data: {")]
    assert "".join(delta.get("content", "") for delta in deltas) == whole
    assert "One moment.\nHello." in whole


def test_a_step_whose_tool_is_cancelled_says_so(client, new_agent, new_touch, model):
    agent = new_agent(tools=[name := new_touch()])
    run = client.agents.messages.create_async(agent.id, input=f'CALL {name} {{"mark": "a", "gate": "never"}}')
    wait_for(lambda: touches(model))
    client.agents.messages.cancel(agent.id)
    assert [(step.status, step.stop_reason) for step in client.runs.steps.list(run.id).items] == [("cancelled",) * 2]


def test_a_repeat_whose_stream_has_expired_is_not_replayed_as_silence(start_server):
    server = start_server(config="[server]\nevent_retention_seconds = 0.5\n")
    agent, http, key = server.client.agents.create(model=MODEL), server.http, {"idempotency-key": "k"}
    route, chat = f"/v1/agents/{agent.id}/messages", [{"role": "user", "content": "SAY Once."}]
    http.post(route, json={"messages": chat}, headers=key).raise_for_status()
    wait_for(lambda: http.post(f"{route}/stream", json={"messages": chat}, headers=key).status_code == 410)
    completion = {"model": agent.id, "messages": chat, "stream": True}
    assert http.post("/v1/chat/completions", json=completion, headers=key).status_code == 410
    assert http.post(route, json={"messages": chat}, headers=key).json()["messages"] == history(http, agent.id)[-1:]


def test_a_completion_that_allows_one_call_gets_one(http, new_agent, model):
    chat = [{"role": "user", "content": 'PARALLEL [{"name": "camera"}, {"name": "camera"}]'}]
    body = {"messages": chat, "tools": [{"type": "function", "function": {"name": "camera"}}]}
    body |= {"model": new_agent().id, "parallel_tool_calls": False}
    reply = http.post("/v1/chat/completions", json=body).json()
    assert len(reply["choices"][0]["message"]["tool_calls"]) == 1
    assert model.requests[-1]["parallel_tool_calls"] is False


def test_a_step_that_waited_lists_its_result(client, http, new_agent):
    agent, send = new_agent(), client.agents.messages.create
    (asked,) = send(agent.id, input="CALL camera {}", client_tools=[{"name": "camera"}]).messages
    result = {"type": "tool", "tool_call_id": asked.tool_call.tool_call_id, "status": "success", "tool_return": "ok"}
    send(agent.id, messages=[{"type": "approval", "approvals": [result]}])
    listed = http.get(f"/v1/steps/{asked.step_id}/messages").json()
    assert listed[1:] == [each for each in history(http, agent.id) if each["step_id"] == asked.step_id]
    assert listed[-1]["tool_return"] == "ok"
