import json

import pytest

from tests.support.histories import assert_calls_are_paired, history, texts, touches
from tests.support.waiting import wait_for

LOCAL = [{"name": "local", "description": "Runs on the client.", "parameters": {"type": "object", "properties": {}}}]


def answer(*entries, then=()):
    return [{"type": "approval", "approvals": list(entries)}, *then]


def decision(call, approve, **more):
    return {"type": "approval", "tool_call_id": call.tool_call_id, "approve": approve, **more}


@pytest.fixture
def paused(client, new_agent, new_touch):
    """An agent, and the request on which its turn has stopped."""

    def pause(**options):
        tool = new_touch(default_requires_approval=True)
        agent = new_agent(tools=[tool])
        reply = client.agents.messages.create(agent.id, input=f'CALL {tool} {{"mark": "m"}}', **options)
        assert reply.stop_reason.stop_reason == "requires_approval"
        return agent, reply.messages[-1]

    return pause


def test_approving_runs_the_tool_once_however_often_it_is_said(client, paused, model):
    agent, asked = paused()
    assert (client.agents.retrieve(agent.id).pending_approval.id, touches(model)) == (asked.id, {})
    replies = [
        client.agents.messages.create(agent.id, messages=answer(decision(asked.tool_call, True))) for _ in range(2)
    ]
    assert [reply.messages[-1].content for reply in replies] == ["done: touched m"] * 2
    assert (client.agents.retrieve(agent.id).pending_approval, touches(model)) == (None, {"m": 1})


def test_denying_tells_the_model_why(client, paused, model):
    agent, asked = paused()
    result = client.agents.messages.create(
        agent.id, messages=answer(decision(asked.tool_call, False, reason="too dear"))
    ).messages[0]
    assert (result.status, "too dear" in result.tool_return, touches(model)) == ("error", True, {})


def test_the_older_form_of_an_answer_works(client, paused):
    agent, asked = paused()
    old = {"type": "approval", "approve": True, "approval_request_id": asked.id}
    assert client.agents.messages.create(agent.id, messages=[old]).messages[0].status == "success"


def test_refusals_name_their_cause(http, paused, new_agent):
    agent, asked = paused()
    path, stray = f"/v1/agents/{agent.id}/messages", answer({"tool_call_id": "other", "approve": True})
    detail = (plain := http.post(path, json={"input": "hi"})).json()["detail"]
    assert (plain.status_code, detail["code"], detail["pending_request_id"]) == (409, "PENDING_APPROVAL", asked.id)
    assert "waiting for approval" in detail["message"]
    assert "invalid tool call ids" in http.post(path, json={"messages": stray}).json()["detail"].lower()
    assert http.post(f"/v1/agents/{new_agent().id}/messages", json={"messages": stray}).status_code == 400


def test_one_step_can_mix_decisions_client_results_and_ordinary_calls(client, new_agent, new_touch, model):
    risky, plain = new_touch(default_requires_approval=True), new_touch()
    agent = new_agent(tools=[risky, plain])
    wanted = [(risky, "yes"), (risky, "no"), ("local", "client"), (plain, "free")]
    script = "PARALLEL " + json.dumps([{"name": name, "arguments": {"mark": mark}} for name, mark in wanted])
    yes, no, local = client.agents.messages.create(agent.id, input=script, client_tools=LOCAL).messages[-1].tool_calls
    assert not touches(model)
    result = {"type": "tool", "tool_call_id": local.tool_call_id, "status": "success", "tool_return": "from here"}
    follow_up = {"role": "user", "content": "and this"}
    reply = client.agents.messages.create(
        agent.id, messages=answer(decision(no, False), result, decision(yes, True), then=[follow_up])
    )
    assert [each.status for each in reply.messages[0].tool_returns] == ["success", "error", "success", "success"]
    assert (reply.messages[0].tool_returns[2].tool_return, reply.messages[-1].content) == (
        "from here",
        "echo: and this",
    )
    assert touches(model) == {"yes": 1, "free": 1}


def test_a_cancelled_approval_is_denied_for_good(client, http, new_agent, new_touch, model):
    tool = new_touch(default_requires_approval=True)
    agent = new_agent(tools=[tool])
    path = f"/v1/conversations/{client.conversations.create(agent_id=agent.id).id}/messages"
    asked = http.post(path, json={"input": f'CALL {tool} {{"mark": "m"}}', "streaming": False}).json()["messages"][-1]
    assert client.agents.messages.cancel(agent.id, run_ids=[asked["run_id"]]) == {asked["run_id"]: "cancelled"}
    late = answer({"tool_call_id": asked["tool_call"]["tool_call_id"], "approve": True})
    assert http.post(path, json={"messages": late, "streaming": False}).status_code == 400
    assert http.post(path, json={"input": "hi", "streaming": False}).json()["messages"][-1]["content"] == "echo: hi"
    assert ("denied" in str(model.requests[-1]), touches(model)) == (True, {})


def test_an_approval_expires_as_a_denial(http, paused, model):
    agent, _ = paused(extra_body={"approval_timeout": 0.05})
    assert "expired" in wait_for(lambda: texts(history(http, agent.id), "assistant"))[0]
    assert not touches(model)


def test_a_message_queued_before_the_pause_waits_for_the_answer(client, http, new_agent, model):
    agent = new_agent()
    client.agents.messages.create_async(agent.id, input="WAIT g\nCALL local\nSAY first", client_tools=LOCAL)
    client.agents.messages.create_async(agent.id, input="SAY second")
    model.release("g")
    call = wait_for(lambda: client.agents.retrieve(agent.id).pending_approval).tool_call
    result = {"tool_call_id": call.tool_call_id, "status": "success", "tool_return": "ok"}
    client.agents.messages.create(agent.id, messages=[{"type": "tool_return", "tool_returns": [result]}])
    wait_for(lambda: texts(history(http, agent.id), "assistant") == ["first", "second"])


def test_a_reset_denies_what_waits(client, http, paused):
    agent, _ = paused()
    client.agents.messages.reset(agent.id)
    assert client.agents.messages.create(agent.id, input="hi").messages[-1].content == "echo: hi"
    assert_calls_are_paired(history(http, agent.id))
